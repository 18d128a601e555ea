"""The callable that each Ray actor runs: a `Grader`, from a batch of photos to result rows."""

import os
import sys
import tempfile
import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import ray

from confabn.assessment import Outcome
from confabn.client import Photo
from confabn.engines.options import Precision
from confabn.errors import GradingError
from confabn.imaging.decoding import PhotoDecoder
from confabn.imaging.metadata import Origin, parse_origin
from confabn.local.grader import Grader
from confabn.photo import PhotoInput
from confabn.processes.sizing import get_default_worker_count
from confabn.ray.sizing import ActorPlan
from confabn.ray.storage import PhotoStorage
from confabn.results.parquet import build_table
from confabn.results.rows import RunOptions, SourceFile

_READ_THREAD_COUNT = 16  # They wait on object storage.


class _ReadPhoto(NamedTuple):
    path: str
    content: bytes | GradingError
    source: SourceFile


class GradingActor:
    """Its calls may be concurrent, so that one batch is read while another is graded."""

    def __init__(
        self,
        checkpoints: Mapping[str, "ray.ObjectRef[bytes]"],
        options: RunOptions,
        precision: Precision,
        plan: ActorPlan,
        storage: PhotoStorage,
    ) -> None:
        os.environ["LOKY_MAX_CPU_COUNT"] = str(plan.cpu_count)  # It caps `get_cpu_count`.
        os.environ["OPENCV_FOR_THREADS_NUM"] = "1"  # Its pool would span the whole node.
        if not plan.gpu_count:  # The machine may have a GPU that Ray wasn't given.
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        worker_count = get_default_worker_count(plan.cpu_count, plan.gpu_count)
        with warnings.catch_warnings(action="ignore"):  # Ray uses a deprecated API of its own here.
            was_restarted = ray.get_runtime_context().was_current_actor_reconstructed
        if was_restarted and sys.platform == "linux":
            # Ray repeats a lost batch without limit. If one of its photos crashed this actor, it
            # now crashes only a worker process, and gets an error row.
            worker_count = max(2, worker_count)
        with tempfile.TemporaryDirectory(prefix="confabn-") as directory:
            files = [Path(directory, f"{name}.pt") for name in checkpoints]
            for file, reference in zip(files, checkpoints.values(), strict=True):
                file.write_bytes(ray.get(reference))
            self._grader = Grader(files, precision=precision, workers=worker_count)
        self._options, self._storage = options, storage
        self._readers = ThreadPoolExecutor(_READ_THREAD_COUNT, "confabn-reader")

    def __call__(self, batch: pa.Table) -> pa.Table:
        paths = [os.fsdecode(path or "") for path in batch["path"].to_pylist()]
        if "bytes" in batch.column_names:
            contents = [content or b"" for content in batch["bytes"].to_pylist()]
            photos = list(map(_describe_photo, paths, paths, contents))
        else:
            photos = list(self._readers.map(self._read_photo, paths))
        options = self._options
        stream = self._grader.grade_stream(
            (
                Photo(content, id=path, region=options.region, mm_per_pixel=options.mm_per_pixel)
                for path, content, _ in photos
                if isinstance(content, bytes)
            ),
            model=options.models,
            no_scan=options.no_scan,
            width_limits=options.width_limits,
        )
        graded = iter(list(stream))
        outcomes = [
            next(graded) if isinstance(content, bytes) else Outcome(path, error=content)
            for path, content, _ in photos
        ]
        return build_table(outcomes, options, [photo.source for photo in photos])

    def _read_photo(self, path: str) -> _ReadPhoto:
        real_path = self._storage.get_real_path(path)
        try:
            return _describe_photo(path, real_path, self._storage.read_photo(path))
        except GradingError as error:
            return _ReadPhoto(path, error.copy_without_traceback(), SourceFile(real_path))


def _describe_photo(path: str, real_path: str, content: bytes) -> _ReadPhoto:
    origin = Origin()
    with suppress(GradingError):  # Grading reports it.
        origin = parse_origin(PhotoDecoder(PhotoInput(content)).exif, content)
    return _ReadPhoto(path, content, SourceFile(real_path, len(content), origin))
