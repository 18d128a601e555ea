"""The metrics that describe the server's present state, computed at each scrape."""

from collections.abc import Iterator
from contextlib import suppress

import psutil
from prometheus_client import REGISTRY, CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from confabn.grading.metrics import PROCESS_RESTARTS
from confabn.grading.models.repository import ModelRepository
from confabn.server.hosting.host import ServerHost


def create_metrics_registry(host: ServerHost, repository: ModelRepository) -> CollectorRegistry:
    registry = REGISTRY
    if host.admission.load.worker_count > 1:
        registry = CollectorRegistry()
        MultiProcessCollector(registry)
        registry.register(_ProcessTreeCollector())
    for role in ("worker", "engine"):
        PROCESS_RESTARTS.labels(role)
    registry.register(_LoadCollector(host))
    registry.register(_ModelCollector(repository))
    return registry


class _LoadCollector(Collector):
    def __init__(self, host: ServerHost) -> None:
        self._host = host

    def collect(self) -> Iterator[Metric]:
        admission = self._host.admission
        gauges = {
            "pending_photos": ("Admitted photos and scans' views.", admission.pending_count),
            "pending_photos_limit": (
                "Calls are rejected here.",
                admission.limits.max_pending_photos,
            ),
            "pending_bytes": ("Bytes of requests and unsent responses.", admission.pending_bytes),
            "decoding_bytes": ("Bytes reserved for decoding and views.", admission.decoding_bytes),
            "open_streams": ("GradeStream calls in progress.", admission.open_streams.total),
            "workers": ("Front-end processes that are up.", self._host.live_worker_count),
            "workers_limit": ("Front-end processes configured.", admission.load.worker_count),
        }
        for name, (description, value) in gauges.items():
            yield GaugeMetricFamily(f"confabn_{name}", description, value)


class _ModelCollector(Collector):
    def __init__(self, repository: ModelRepository) -> None:
        self._repository = repository

    def collect(self) -> Iterator[Metric]:
        def create_gauge(name: str, description: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"confabn_{name}", description, labels=["model", *labels])

        info = create_gauge("model_info", "1 for each model served.", "version", "engine")
        failing = create_gauge("model_load_failing", "1 while the model's file can't be loaded.")
        confidence = create_gauge("card_confidence", "The card's mean confidence.")
        review_ratio = create_gauge("card_review_ratio", "The card's review rate.")
        level_ratio = create_gauge("card_level_ratio", "The card's fraction by level.", "level")
        for name, is_failing in self._repository.is_load_failing.copy().items():
            failing.add_metric([name], is_failing)
        for name, model in self._repository.models.items():
            info.add_metric([name, model.version, model.engine_name], 1)
            if quality := model.card.quality:
                confidence.add_metric([name], quality.mean_confidence)
                review_ratio.add_metric([name], quality.review_rate)
                for level, fraction in zip(model.card.levels, quality.level_shares, strict=False):
                    level_ratio.add_metric([name, level], fraction)
        yield from (info, failing, confidence, review_ratio, level_ratio)


class _ProcessTreeCollector(Collector):
    """The standard process metrics, with CPU time and resident memory summed over the children."""

    def __init__(self) -> None:
        self._supervisor = ProcessCollector(registry=None)

    def collect(self) -> Iterator[Metric]:
        supervisor = psutil.Process()
        exited = supervisor.cpu_times()
        cpu_seconds, resident_bytes = exited.children_user + exited.children_system, 0
        for child in supervisor.children():
            with suppress(psutil.Error):
                cpu_seconds += sum(child.cpu_times()[:4])  # With that of its own exited children.
                resident_bytes += child.memory_info().rss
        child_totals = {
            "process_cpu_seconds": cpu_seconds,
            "process_resident_memory_bytes": resident_bytes,
        }
        for metric in self._supervisor.collect():
            increment = child_totals.get(metric.name, 0)
            metric.samples = [
                sample._replace(value=sample.value + increment) for sample in metric.samples
            ]
            yield metric
