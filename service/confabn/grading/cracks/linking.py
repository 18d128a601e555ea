"""Links ridge points into cracks: the forest that has the most evidence for its number of ends."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csgraph
from scipy.spatial import KDTree

from confabn.array_types import Numbers
from confabn.grading.cracks.ridges import RidgePoints

Indices = NDArray[np.intp]

_NEIGHBOR_COUNT = 8
_MAX_STEP = 5
"""The part of a link that is longer than this, in its level's pixels, is a gap."""
_MAX_LINK = 24
_MAX_STRENGTH = 5.5
"""A stronger line is no more likely to be a crack."""
_END_COST = 35
"""The evidence that a branch needs. A separate crack needs twice as much."""
_SCALE_EXPONENT = 0.25
"""Without it, a wide crack would need a length in proportion to its width."""
_MIN_BRIDGE_COSINE = 0.8


class Links(NamedTuple):
    starts: Indices
    ends: Indices


def link_points(points: RidgePoints, thresholds: Numbers, max_gap: float) -> list[list[Indices]]:
    """Returns each connected crack's branches as indices into `points`, with the longest first.

    A line counts as evidence where its strength exceeds `thresholds`, and against it elsewhere.
    """
    count = len(points.positions)
    if count < 2:
        return []
    links = _list_neighbors(points)
    lengths, strengths = _measure_links(points, links)
    links = _find_spanning_forest(links, lengths / (strengths + 0.5) ** 2, count)
    lengths, strengths = _measure_links(points, links)
    evidence = lengths * (strengths - (thresholds[links.starts] + thresholds[links.ends]) / 2)
    weights = np.minimum(points.scales[links.starts], points.scales[links.ends]) ** _SCALE_EXPONENT
    links = _prune_forest(links, weights * evidence, count)
    if not len(links.starts):
        return []
    return _split_branches(_bridge_gaps(links, points, max_gap), points.positions)


def _list_neighbors(points: RidgePoints) -> Links:
    """Finer points are no neighbors, or texture would crowd out a wide crack's sparse points."""
    starts, ends = [], []
    for scale in np.unique(points.scales):
        sources, targets = (
            (points.scales == scale).nonzero()[0],
            (points.scales >= scale).nonzero()[0],
        )
        distances, neighbors = KDTree(points.positions[targets], balanced_tree=False).query(
            points.positions[sources],
            range(2, _NEIGHBOR_COUNT + 2),
            distance_upper_bound=_MAX_LINK * scale,
        )
        is_near = distances < np.inf
        starts.append(sources[is_near.nonzero()[0]])
        ends.append(targets[neighbors[is_near]])
    return Links(np.concatenate(starts), np.concatenate(ends))


def _measure_links(points: RidgePoints, links: Links) -> tuple[Numbers, Numbers]:
    """Returns their lengths in their level's pixels, and the mean strength of a line along them."""
    starts, ends = links
    x, y = (points.positions[ends] - points.positions[starts]).T
    distances = np.sqrt(x * x + y * y) + 1e-3
    lengths = distances / np.sqrt(points.scales[starts] * points.scales[ends])
    strengths = np.zeros_like(lengths)
    for indices in links:
        tangent_x, tangent_y = points.tangents[indices].T
        cosines = (x * tangent_x + y * tangent_y) / distances
        strengths += np.minimum(points.strengths[indices], _MAX_STRENGTH) * cosines**2 / 2
    return lengths, strengths * np.minimum(1, _MAX_STEP / lengths)


def _find_spanning_forest(links: Links, costs: Numbers, count: int) -> Links:
    forest = csgraph.minimum_spanning_tree(coo_array((costs, links), (count, count))).tocoo()
    return Links(forest.row.astype(np.intp), forest.col.astype(np.intp))


def _label_trees(links: Links, count: int) -> Indices:
    graph = coo_array((np.ones(len(links.starts)), links), (count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def _root_forest(links: Links, roots: Indices, count: int) -> tuple[Indices, Indices]:
    """Returns the nodes with parents first, and each node's parent. That of `roots` is `count`."""
    starts, ends = np.append(links.starts, roots), np.append(links.ends, np.full(len(roots), count))
    graph = coo_array((np.ones(len(starts)), (starts, ends)), (count + 1, count + 1))
    order, parents = csgraph.breadth_first_order(graph, count, directed=False)
    return order[1:], parents


def _prune_forest(links: Links, evidence: Numbers, count: int) -> Links:
    """Returns the links that maximize the sum of `evidence`, less `_END_COST` for each end.

    This drops spurs and texture, and keeps a faint stretch between two clear ones. It is solved
    exactly, by dynamic programming from the leaves.
    """
    roots = np.unique(_label_trees(links, count), return_index=True)[1]
    order, parent_array = _root_forest(links, roots, count)
    children = np.where(parent_array[links.starts] == links.ends, links.starts, links.ends)
    gain_array = np.full(count, -np.inf)
    gain_array[children] = evidence
    nodes, parents, gains = order.tolist(), parent_array.tolist(), gain_array.tolist()

    # A node's gain is what the link to its parent adds. `rest` sums its other children's.
    best, second, rest = [-math.inf] * (count + 1), [-math.inf] * (count + 1), [0.0] * (count + 1)
    for node in reversed(nodes):
        first_gain, second_gain = best[node], second[node]
        linked = max(-_END_COST, first_gain + max(second_gain, 0) + rest[node])
        unlinked = max(0, first_gain - _END_COST, first_gain + second_gain + rest[node])
        gains[node] = gain = gains[node] + linked - unlinked
        parent = parents[node]
        if gain > best[parent]:
            gain, best[parent] = best[parent], gain
        if gain > second[parent]:
            gain, second[parent] = second[parent], gain
        if gain > 0:
            rest[parent] += gain

    is_linked = [False] * (count + 1)
    for node in nodes:
        parent = parents[node]
        if parent == count:
            continue
        first_gain, second_gain = best[parent], second[parent]
        through = first_gain + second_gain + rest[parent]
        if is_linked[parent]:
            min_gain = min(first_gain, 0) if first_gain > -_END_COST else math.inf
        elif through > max(0, first_gain - _END_COST):
            min_gain = min(second_gain, 0)
        else:
            min_gain = first_gain if first_gain > _END_COST else math.inf
        is_linked[node] = gains[node] >= min_gain
    kept = np.flatnonzero(is_linked)
    return Links(kept, parent_array[kept].astype(np.intp))


def _bridge_gaps(links: Links, points: RidgePoints, max_gap: float) -> Links:
    """Joins each end to the nearest other crack that lies ahead of it, within `max_gap`."""
    positions, count = points.positions, len(points.positions)
    degrees = np.bincount(np.concatenate(links), minlength=count)
    nodes, labels = np.flatnonzero(degrees), _label_trees(links, count)
    tips = np.flatnonzero(degrees == 1)
    bridges = []
    nearby = KDTree(positions[nodes]).query_ball_point(positions[tips], max_gap)
    for tip, indices in zip(tips, nearby, strict=True):
        neighbors = nodes[indices]
        offsets, is_own = positions[neighbors] - positions[tip], labels[neighbors] == labels[tip]
        heading, distances = -offsets[is_own].mean(axis=0), np.hypot(*offsets.T)
        is_ahead = offsets @ heading > _MIN_BRIDGE_COSINE * distances * np.hypot(*heading)
        distances[is_own | ~(is_ahead | (distances < max_gap / 3))] = np.inf
        if distances.min() < np.inf:
            bridges.append((tip, neighbors[distances.argmin()], 2 + distances.min()))
    if not bridges:
        return links
    starts, ends, costs = zip(*bridges, strict=True)
    joined = Links(np.append(links.starts, starts), np.append(links.ends, ends))
    return _find_spanning_forest(joined, np.append(np.ones(len(links.starts)), costs), count)


def _split_branches(links: Links, positions: Numbers) -> list[list[Indices]]:
    """Splits each tree into its longest path, and the longest paths that branch off.

    A branch runs from its tip to its junction.
    """
    count = len(positions)
    labels, nodes = _label_trees(links, count), np.unique(np.concatenate(links))
    order, _ = _root_forest(links, nodes[np.unique(labels[nodes], return_index=True)[1]], count)
    # The last node of a breadth-first search is an end of its tree's longest path.
    roots = order[::-1][np.unique(labels[order[::-1]], return_index=True)[1]]
    order, parent_array = _root_forest(links, roots, count)
    parents, tails = parent_array.tolist(), dict[int, list[int]]()
    cracks: dict[int, list[list[int]]] = {label: [] for label in labels[roots]}
    for node in order[::-1].tolist():
        path, parent = tails.pop(node, []), parents[node]
        path.append(node)
        if parent == count:
            cracks[labels[node]].insert(0, path)
        elif parent in tails:
            shorter, tails[parent] = sorted((path, tails[parent]), key=len)
            cracks[labels[node]].append([*shorter, parent])
        else:
            tails[parent] = path
    return [[np.array(path) for path in paths] for paths in cracks.values()]
