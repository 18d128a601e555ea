"""Divides a cluster's cores and GPUs among the actors."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

_MAX_CPUS_PER_ACTOR = 8
"""On a CPU engine. With more, an actor's Python threads can't keep its engine busy."""
_MIN_UTILIZATION = 0.9

NodeResources = Mapping[str, float]


class ActorPlan(NamedTuple):
    actor_count: int
    cpu_count: int
    """The cores that each actor computes on."""
    gpu_count: int
    """Of each actor: 0 or 1."""

    @property
    def reserved_cpu_count(self) -> int:
        """One less than it uses. If actors held every CPU, no read or write task could start."""
        return self.cpu_count - 1


def plan_actors(nodes: Sequence[NodeResources]) -> ActorPlan:
    """The actors on a node never compute on more cores than it has."""
    if gpu_nodes := [node for node in nodes if node.get("GPU", 0) >= 1]:
        cpu_count = min(int(node.get("CPU", 0) // node["GPU"]) for node in gpu_nodes)
        return ActorPlan(sum(int(node["GPU"]) for node in gpu_nodes), max(1, cpu_count), 1)
    plans = [
        ActorPlan(sum(int(node.get("CPU", 0)) // cpu_count for node in nodes), cpu_count, 0)
        for cpu_count in range(_MAX_CPUS_PER_ACTOR, 0, -1)
    ]
    # Each actor holds a copy of the models, so the largest that use most of the cores are best.
    min_used_count = _MIN_UTILIZATION * plans[-1].actor_count
    return next(plan for plan in plans if plan.actor_count * plan.cpu_count >= min_used_count)
