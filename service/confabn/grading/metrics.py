"""The Prometheus counters and histograms. No label takes a value that a caller chose.

The gauges of the server's state are computed at each scrape, in `server/collectors.py`.
"""

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

from confabn.assessment import Assessment, ReviewReason
from confabn.errors import Reason

disable_created_metrics()

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

REQUEST_DURATION = Histogram(
    "confabn_request_duration_seconds",
    "Time from a call's start to its response. In a stream, each photo counts as a call.",
    ["method", "code"],
    buckets=_SECONDS,
)
STAGE_DURATION = Histogram(
    "confabn_stage_duration_seconds",
    "Time that a photo spent in decoding, in the queue, in inference, or being scanned.",
    ["model", "stage"],
    buckets=_SECONDS,
)
BATCH_SIZE = Histogram(
    "confabn_batch_size",
    "Views in each batch that reached the engine.",
    ["model"],
    buckets=(1, 2, 4, 8, 16, 32, 64),
)
VIEWS = Histogram(
    "confabn_views_per_photo",
    "Views that a model ran for each photo: 1 unless it was scanned.",
    ["model"],
    buckets=(1, 2, 4, 8, 16, 32, 64, 128),
)
CONFIDENCE = Histogram(
    "confabn_confidence",
    "The confidence t of each graded photo.",
    ["model"],
    buckets=[tenths / 10 for tenths in range(1, 11)],
)
PHOTOS = Counter(
    "confabn_photos",
    "Photos by outcome: graded, cancelled, or an error's reason in lower case.",
    ["model", "outcome"],
)
LEVELS = Counter("confabn_levels", "Graded photos by level.", ["model", "level"])
REVIEWS = Counter("confabn_reviews", "Graded photos that need review.", ["model"])
REVIEW_REASONS = Counter("confabn_review_reasons", "Reasons for review.", ["model", "reason"])
NOT_APPLICABLE = Counter(
    "confabn_not_applicable",
    "Graded photos of another material. The level, confidence and review series exclude them.",
    ["model"],
)
ENGINE_BUSY_SECONDS = Counter(
    "confabn_engine_busy_seconds",
    "Time in which the device had a batch of the model. Its rate is the device's utilization.",
    ["model", "device"],
)
QUEUE_DEPTH = Gauge(
    "confabn_queue_depth", "Views waiting for the engine.", ["model"], multiprocess_mode="livesum"
)
MODEL_LOAD_FAILURES = Counter(
    "confabn_model_load_failures", "Files that failed to load.", ["model"]
)
PROCESS_RESTARTS = Counter(
    "confabn_process_restarts", "Worker and engine processes that were restarted.", ["role"]
)

NO_MODEL = "none"
"""The model label of a photo that was rejected before its model was resolved."""


class ModelMetrics:
    """One model's series, looked up once. Each starts at 0, so that its first increase is seen."""

    def __init__(self, model: str, levels: tuple[str, ...]) -> None:
        self.view_count = VIEWS.labels(model)
        self.stage_durations = {
            stage: STAGE_DURATION.labels(model, stage)
            for stage in ("decode", "queue", "inference", "scan", "cracks")
        }
        self._graded = PHOTOS.labels(model, "graded")
        self._not_applicable = NOT_APPLICABLE.labels(model)
        self._confidence = CONFIDENCE.labels(model)
        self._reviews = REVIEWS.labels(model)
        self._levels = {level: LEVELS.labels(model, level) for level in levels}
        self._review_reasons = {
            reason: REVIEW_REASONS.labels(model, reason.lower()) for reason in ReviewReason
        }
        for outcome in ("cancelled", Reason.OUTPUT_NOT_FINITE, Reason.INTERNAL):
            PHOTOS.labels(model, outcome.lower())

    def count_assessment(self, assessment: Assessment) -> None:
        self._graded.inc()
        if assessment.not_applicable:  # Its level is meaningless, and would raise the drift alerts.
            self._not_applicable.inc()
            return
        self._levels[assessment.level].inc()
        self._confidence.observe(assessment.confidence)
        if assessment.needs_review:
            self._reviews.inc()
        for reason in assessment.review_reasons:
            self._review_reasons[reason].inc()


def count_failure(model: str, reason: Reason) -> None:
    PHOTOS.labels(model, reason.lower()).inc()
