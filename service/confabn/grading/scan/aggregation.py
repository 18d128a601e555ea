"""Aggregates the results of a photo's views into one assessment."""

import math

import numpy as np

from confabn.assessment import Assessment, ReviewReason
from confabn.checkpoints.card import ModelCard
from confabn.errors import GradingError, Reason
from confabn.grading.review_rules import apply_review_rules
from confabn.grading.scan.findings import (
    build_findings,
    compute_extent,
    convert_to_region,
    find_boxes,
)
from confabn.grading.scan.scan_result import ScanResult
from confabn.grading.scan.view_results import ViewResult
from confabn.photo import Region

_CERTAIN_OTHER_MATERIAL = 0.9
"""Concrete is gray and has a high black level, as does steel in grayscale or haze. So such a photo
needs this probability of another material, and not only the card's `max_other_material`."""


def assess_scan(
    scan: ScanResult, region: Region, card: ModelCard, name: str, version: str
) -> Assessment:
    """`region` is the part of the upright photo that the first view shows."""
    for view in (scan.first, *scan.extra_views):
        if not np.isfinite(np.concatenate(view.outputs, axis=None)).all():
            raise GradingError(
                Reason.OUTPUT_NOT_FINITE,
                "The model's output for this photo is not a number. Tell the server's operator.",
            )
    view, suspected_level = _select_decisive_view(scan, card)
    levels, outputs = card.levels, view.outputs
    checks = _merge_checks(scan)
    plausible, reasons, is_other_material = apply_review_rules(
        view.probabilities,
        checks,
        card.calibration,
        is_disputed=suspected_level > view.level,
    )
    if is_other_material and (scan.lacks_color or scan.is_hazy):
        is_other_material = checks[3] > _CERTAIN_OTHER_MATERIAL
    if scan.lacks_color and not is_other_material:
        reasons += (ReviewReason.NO_COLOR,)
    if scan.is_hazy and not is_other_material and ReviewReason.TOO_BRIGHT not in reasons:
        reasons += (ReviewReason.TOO_BRIGHT,)

    # There are no findings if only the mildest level is plausible.
    maps, max_level = scan.build_maps(), plausible[-1]
    boxes = find_boxes(maps, _compute_max_box_size(region, card)) if max_level else []
    return Assessment(
        model=name,
        model_version=version,
        level=levels[view.level],
        levels=levels,
        perception_probabilities=view.probabilities,
        attention_probabilities=tuple(outputs.p_att[0].tolist()),
        confidence=min(1.0, max(0.0, outputs.t.item())),
        attention_map=maps.attention,
        plausible_levels=levels[plausible.start : plausible.stop],
        review_reasons=reasons,
        findings=build_findings(boxes, region, max(view.level, suspected_level), max_level, levels),
        extent=compute_extent(maps) if boxes else 0.0,
        look=None if view is scan.first else convert_to_region(view.box, region),
        not_applicable=is_other_material,
    )


def _select_decisive_view(scan: ScanResult, card: ModelCard) -> tuple[ViewResult, int]:
    """Returns the view that decides the level, and the level that extra views suggest, or 0.

    The maximum over many views nearly always overestimates severity. So the thresholds are fitted
    to that maximum: `raise_above` to decide the level, and the lower `review_above` to flag.
    """
    if not (scan.tiles or scan.zooms):
        return scan.first, 0
    config, target_level = card.scan, card.scan.get_target_level(len(card.levels))
    flagged_views = [
        view
        for view in scan.extra_views
        if view.get_tail_probability(target_level) > config.review_above
    ]
    confident_views = [
        view
        for view in flagged_views
        if view.get_tail_probability(target_level) > config.raise_above
        and view.level > scan.first.level
    ]
    if config.seeks == "any":
        # A crack continues in the next tile, and a false positive rarely does.
        confident_views = [
            view
            for view in confident_views
            if sum(view.box.intersects(other.box) for other in confident_views) > 1
        ]
    decisive = max(
        confident_views, key=lambda view: (view.level, view.worst_probability), default=scan.first
    )
    return decisive, target_level if flagged_views else 0


def _merge_checks(scan: ScanResult) -> list[float]:
    """The first view's, with novelty capped by the tiles', which resemble training close-ups."""
    checks: list[float] = scan.first.outputs.checks[0].tolist()
    if scan.tiles:
        novelty = np.median([tile.outputs.checks[0, 0] for tile in scan.tiles])
        checks[0] = min(checks[0], float(novelty))
    return checks


def _compute_max_box_size(region: Region, card: ModelCard) -> tuple[float, float]:
    """A finding's maximum width and height, as fractions of `region`. At least a view's pixels."""
    size = max(card.input_size, card.scan.finding_share * math.sqrt(region.width * region.height))
    return min(1, size / region.width), min(1, size / region.height)
