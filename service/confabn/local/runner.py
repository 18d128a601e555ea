"""Grades one photo on the grading core, in the caller's process or in a worker."""

from typing import NamedTuple

from confabn.assessment import Result
from confabn.errors import GradingError
from confabn.grading.admission.limits import Limits
from confabn.grading.admission.semaphore import WeightedSemaphore
from confabn.grading.core import GradingCore
from confabn.grading.pipeline import GradingOptions
from confabn.local.deferred_file import DeferredFile
from confabn.photo import MIB, PhotoInput, WidthLimits

LIMITS = Limits(max_pending_photos=2**30)
"""A local caller is never rejected as overloaded. It waits in `PhotoRunner`."""

_MAX_ACTIVE_BYTES = 256 * MIB


class Job(NamedTuple):
    photo: PhotoInput
    model_names: tuple[str, ...]
    overlay: bool
    scan: bool
    width_limits: WidthLimits | None


class PhotoRunner:
    """Starts only enough photos to saturate the engine."""

    def __init__(self, core: GradingCore) -> None:
        self._core = core
        self._active_bytes = WeightedSemaphore(_MAX_ACTIVE_BYTES, overcommit=True)

    async def grade_photo(self, job: Job) -> Result:
        options = self._core.make_options(
            job.model_names, overlay=job.overlay, scan=job.scan, width_limits=job.width_limits
        )
        photo = job.photo
        size = photo.state.size if isinstance(photo, DeferredFile) else photo.byte_count
        # A minimum weight makes one semaphore limit both the bytes and the number of photos.
        weight = max(size, _MAX_ACTIVE_BYTES // self._get_max_active_count(options))
        try:
            async with (
                self._active_bytes.reserve(weight),
                self._core.open_request("Grader", {}) as request,
            ):
                if isinstance(photo, DeferredFile):
                    photo = photo.read_photo()
                return await request.grade(photo, options)
        except GradingError as error:
            return error.copy_without_traceback()

    def _get_max_active_count(self, options: GradingOptions) -> int:
        depth = max(model.engine_client.target_queue_depth for model in options.models)
        return 2 * self._core.pipeline.cpu_count + depth
