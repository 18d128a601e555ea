"""Grades one admitted photo: reserve memory, decode, run the views, and trace any cracks."""

import asyncio
import time
from collections.abc import Awaitable
from dataclasses import replace
from typing import NamedTuple

from PIL import Image

from confabn.assessment import Assessment
from confabn.errors import GradingError, Reason
from confabn.grading.admission.controller import AdmissionController
from confabn.grading.admission.semaphore import WeightedSemaphore
from confabn.grading.cracks.stage import needs_tracing, plan_tracing, trace_photo
from confabn.grading.decode_plan import OVERLAY_SIZE, DecodePlan, plan_decoding
from confabn.grading.executors import (
    BurstExecutor,
    Executor,
    InlineExecutor,
    LimitedExecutor,
    ThreadExecutor,
)
from confabn.grading.inference.client import ZOOM_STAGE, ScanStage
from confabn.grading.models.registry import ServedModel
from confabn.grading.scan.scanner import Scanner
from confabn.grading.tracing import Trace
from confabn.imaging.orientation import Size
from confabn.imaging.overlay import draw_overlay, encode_jpeg
from confabn.photo import MIB, Frame, PhotoInput, WidthLimits
from confabn.system.cpu import get_cpu_count
from confabn.system.memory import tune_allocator

SMALL_PHOTOS_BYTES = 256 * MIB
"""The memory for all small photos together, in addition to `Limits.max_decoding_bytes`."""

_MAX_SMALL_BYTES, _MAX_SMALL_VIEWS = 32 * MIB, 8
_MAX_SMALL_TRACING_BYTES = 48 * MIB
_MAX_INLINE_JPEG_BYTES, _MAX_INLINE_PIXELS = MIB // 4, 1_000_000
_INLINE = InlineExecutor()


class GradingOptions(NamedTuple):
    models: tuple[ServedModel, ...]
    overlay: bool = False
    scan: bool = True
    width_limits: WidthLimits = WidthLimits()


class GradedPhoto(NamedTuple):
    assessments: tuple[Assessment, ...]
    """One per model, in the order of the options."""
    max_view_count: int


class _ModelInput(NamedTuple):
    scanner: Scanner
    max_view_count: int
    photo_size: Size
    overlay_background: Image.Image | None


class Pipeline:
    """Large photos have their own memory and threads, so a small one never waits behind them."""

    def __init__(self, admission: AdmissionController) -> None:
        tune_allocator()
        self._limits, self._extra_views = admission.limits, admission.extra_views
        load = admission.load
        self._small_memory = WeightedSemaphore(
            SMALL_PHOTOS_BYTES, load.get_semaphore_counters("small_photo_bytes")
        )
        self._large_memory = WeightedSemaphore(
            self._limits.max_decoding_bytes, load.get_semaphore_counters("large_photo_bytes")
        )
        self.cpu_count = cpu_count = get_cpu_count()
        self._small_threads = ThreadExecutor("decode", cpu_count)
        self._large_threads = ThreadExecutor("decode-large", cpu_count)
        decode_slots = WeightedSemaphore(cpu_count, load.get_semaphore_counters("decodes"))
        self._large_decode_executor: Executor = LimitedExecutor(self._large_threads, decode_slots)
        self._scan_threads = ThreadExecutor("scan", cpu_count)
        # With several workers, the processes give the parallelism and a supervisor detects a hang.
        self._short_decode_executor = (
            BurstExecutor() if load.worker_count > 1 else self._small_threads
        )

    @property
    def reserved_bytes(self) -> int:
        """In this process."""
        return self._small_memory.used.local + self._large_memory.used.local

    def get_stuck_fraction(self, seconds: float) -> float:
        """Of the small or the large photos' threads: those on one photo for over `seconds`."""
        executors = (self._small_threads, self._large_threads)
        return max(executor.get_stuck_fraction(seconds) for executor in executors)

    async def grade_photo(
        self, photo: PhotoInput, options: GradingOptions, trace: Trace
    ) -> GradedPhoto:
        """If any model fails, the photo fails."""
        header_executor = _INLINE if _has_short_header(photo) else self._small_threads
        graded = await self._run_models(photo, options, header_executor, trace)
        cracked = {
            model: assessment
            for model, assessment in zip(options.models, graded.assessments, strict=True)
            if needs_tracing(assessment, model.info.card)
        }
        if not cracked:
            return graded
        started_at = time.perf_counter()
        results = await self._trace_cracks(photo, list(cracked.values()), options, header_executor)
        traced, ended_at = dict(zip(cracked, results, strict=True)), time.perf_counter()
        trace.record_stage("cracks", started_at, ended_at)
        for model in traced:
            model.metrics.stage_durations["cracks"].observe(ended_at - started_at)
        assessments = tuple(map(traced.get, options.models, graded.assessments))
        return graded._replace(assessments=assessments)

    async def _run_models(
        self, photo: PhotoInput, options: GradingOptions, header_executor: Executor, trace: Trace
    ) -> GradedPhoto:
        models = [model.info for model in options.models]
        plan = await header_executor.run(
            plan_decoding,
            photo,
            models,
            self._limits.max_photo_pixels,
            options.scan,
            options.overlay,
        )
        memory, decode_executor = self._select_resources(photo, plan, options)
        self._extra_views.local += plan.extra_view_count
        try:
            async with memory.reserve(plan.peak_bytes) as reservation:
                inputs = await decode_executor.run(_decode_photo, plan, options, trace)
                reservation.resize(plan.view_bytes)
                scan_executor = (
                    self._scan_threads if plan.extra_view_count or options.overlay else _INLINE
                )
                assessments = await _gather_assessments(
                    [
                        _run_model(model, model_input, scan_executor, trace)
                        for model, model_input in zip(options.models, inputs, strict=True)
                    ]
                )
        finally:
            self._extra_views.local -= plan.extra_view_count
        return GradedPhoto(assessments, 1 + plan.extra_view_count)

    async def _trace_cracks(
        self,
        photo: PhotoInput,
        assessments: list[Assessment],
        options: GradingOptions,
        header_executor: Executor,
    ) -> list[Assessment]:
        """The first stage's reservation is released by now, so waiting here can't deadlock."""
        limits, mm_per_pixel = self._limits, photo.mm_per_pixel
        max_bytes = max(limits.max_decoding_bytes, _MAX_SMALL_TRACING_BYTES)
        plan = await header_executor.run(plan_tracing, photo, limits.max_photo_pixels, max_bytes)
        memory, executor = self._large_memory, self._large_decode_executor
        if plan.peak_bytes <= _MAX_SMALL_TRACING_BYTES:
            memory, executor = self._small_memory, self._small_threads
        async with memory.reserve(plan.peak_bytes):
            return await executor.run(
                trace_photo, plan, assessments, mm_per_pixel, options.width_limits
            )

    def _select_resources(
        self, photo: PhotoInput, plan: DecodePlan, options: GradingOptions
    ) -> tuple[WeightedSemaphore, Executor]:
        is_small = (
            plan.peak_bytes + photo.byte_count <= _MAX_SMALL_BYTES
            and plan.extra_view_count < _MAX_SMALL_VIEWS
        )
        if is_small and self._small_memory.has_capacity(plan.peak_bytes):
            is_short = (
                _has_short_header(photo)
                and plan.pixel_count <= _MAX_INLINE_PIXELS
                and not (plan.extra_view_count or options.overlay)
            )
            return (
                self._small_memory,
                self._short_decode_executor if is_short else self._small_threads,
            )
        if plan.peak_bytes <= self._limits.max_decoding_bytes:
            return self._large_memory, self._large_decode_executor
        if is_small:
            return self._small_memory, self._small_threads
        raise GradingError(
            Reason.PHOTO_TOO_MANY_PIXELS,
            f"Decoding the photo may take {plan.peak_bytes:,} bytes and the limit is "
            f"{self._limits.max_decoding_bytes:,} (max_decoding_bytes). "
            "Send a smaller one, or a JPEG.",
        )


def _has_short_header(photo: PhotoInput) -> bool:
    """Whether opening it is quick for any content. Other formats may decompress metadata."""
    content = photo.content
    return isinstance(content, Frame) or (
        len(content) <= _MAX_INLINE_JPEG_BYTES and content.startswith(b"\xff\xd8")
    )


def _decode_photo(plan: DecodePlan, options: GradingOptions, trace: Trace) -> list[_ModelInput]:
    """Returns each model's first views. The full-size image is freed before the next pass."""
    started_at, inputs = time.perf_counter(), {}
    for decoder, input_size, min_size, scan_plans in plan.passes:
        image = decoder.load(input_size, min_size)
        background = image.resize_to_fit(OVERLAY_SIZE) if options.overlay else None
        for index, scan_plan in scan_plans.items():
            scanner = options.models[index].info.start_scan(image, plan.region, scan_plan)
            inputs[index] = _ModelInput(scanner, scan_plan.max_view_count, decoder.size, background)
        del image
    ended_at = time.perf_counter()
    trace.record_stage("decoding", started_at, ended_at)
    for model in options.models:
        model.metrics.stage_durations["decode"].observe(ended_at - started_at)
    return [inputs[index] for index in range(len(inputs))]


async def _run_model(
    model: ServedModel, model_input: _ModelInput, executor: Executor, trace: Trace
) -> Assessment:
    def record_stage(stage: str, span_name: str, start: float, end: float) -> None:
        model.metrics.stage_durations[stage].observe(end - start)
        trace.record_stage(span_name, start, end, model.info.name)

    scanner, queued_at = model_input.scanner, time.perf_counter()
    views = scanner.take_first_views()
    stage = ScanStage(max_later_view_count=model_input.max_view_count - len(views))
    outputs, started_at = await model.engine_client.infer(views, stage)
    del views
    record_stage("queue", "queue", queued_at, started_at)
    record_stage("inference", "engine", started_at, time.perf_counter())
    scanner.add_outputs(outputs)

    if scanner.needs_zooms:
        zoom_views = await executor.run(scanner.build_zoom_views)
        scanner.add_outputs((await model.engine_client.infer(zoom_views, ZOOM_STAGE)).outputs)

    assessment = await executor.run(_build_assessment, model, model_input)
    model.metrics.view_count.observe(scanner.view_count)
    if scanner.view_count > 1:
        record_stage("scan", "scan", started_at, time.perf_counter())
    return assessment


def _build_assessment(model: ServedModel, model_input: _ModelInput) -> Assessment:
    scanner, _, (width, height), background = model_input
    assessment = scanner.build_assessment(model.info.name, model.info.version)
    assessment = replace(assessment, photo_width=width, photo_height=height)
    if background is None:
        return assessment
    overlay = encode_jpeg(draw_overlay(background, assessment.attention_map))
    return replace(assessment, overlay=overlay)


async def _gather_assessments(runs: list[Awaitable[Assessment]]) -> tuple[Assessment, ...]:
    """Waits for every run even if one fails, as the photo's reservation covers all their views."""
    if len(runs) == 1:  # It needs no task.
        return (await runs[0],)
    assessments = []
    for result in await asyncio.gather(*runs, return_exceptions=True):
        if isinstance(result, GradingError):  # Raising the original would form a reference cycle.
            raise result.copy_without_traceback()
        if isinstance(result, BaseException):
            raise result
        assessments.append(result)
    return tuple(assessments)
