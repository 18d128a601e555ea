"""The methods that `Client` and `Grader` share, so that either can replace the other."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Self, TypedDict, Unpack, overload

from confabn.assessment import Assessment, Outcome
from confabn.client.inputs import NamedInput, PhotoLike, read_input, read_inputs
from confabn.client.streaming.live import FrameDropper
from confabn.errors import GradingError
from confabn.photo import MAX_PHOTO_BYTES, PhotoInput, WidthLimits, parse_width_limits
from confabn.v1 import grading_pb2 as pb


@dataclass(frozen=True)
class BatchOutcome:
    outcomes: list[Outcome]
    combined_by_model: tuple[Assessment, ...]
    """With `combine`: one assessment per model of all the photos. Empty if none was graded."""

    @property
    def combined(self) -> Assessment | None:
        """The first model's combined assessment."""
        return self.combined_by_model[0] if self.combined_by_model else None


class RequestOptions:
    """The options that apply to every photo of a call."""

    def __init__(
        self,
        model: str | Sequence[str],
        overlay: bool,
        no_scan: bool,
        width_limits: tuple[float, float] | None,
    ) -> None:
        self._is_single_model = model is None or isinstance(model, str)
        self.model_names = [model] if model and isinstance(model, str) else list(model or ())
        """Empty for the default model."""
        self.overlay, self.no_scan = overlay, no_scan
        self.width_limits: WidthLimits | None = (
            None if width_limits is None else parse_width_limits(width_limits)
        )

    def unwrap_assessments(
        self, assessments: tuple[Assessment, ...]
    ) -> Assessment | tuple[Assessment, ...]:
        """What `grade` returns: a tuple only if `model` is a list."""
        return assessments[0] if self._is_single_model else assessments


class GradeArguments(TypedDict, total=False):
    overlay: bool | None
    no_scan: bool
    width_limits: tuple[float, float] | None


def resolve_overlay(overlay: bool | None) -> bool:
    """None means on in a notebook, which displays it."""
    if overlay is not None:
        return overlay
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def read_single_input(photo: PhotoLike, max_bytes: int) -> PhotoInput:
    photo_input = read_input(photo, 0, max_bytes).photo
    if isinstance(photo_input, GradingError):
        raise photo_input
    return photo_input


class GradingInterface(ABC):
    """An instance is thread-safe. A failed call raises `GradingError`.

    `model` is a name, or a list of names, or empty for the default. A photo is decoded once for
    all models. `no_scan` grades only the whole-photo view. `width_limits` are the boundaries
    between a crack's width classes, in millimeters.
    """

    _max_photo_bytes = MAX_PHOTO_BYTES

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @overload
    def grade(
        self, photo: PhotoLike, *, model: str = "", **arguments: Unpack[GradeArguments]
    ) -> Assessment: ...

    @overload
    def grade(
        self,
        photo: PhotoLike,
        *,
        model: list[str] | tuple[str, ...],
        **arguments: Unpack[GradeArguments],
    ) -> tuple[Assessment, ...]: ...

    def grade(
        self,
        photo: PhotoLike,
        *,
        model: str | Sequence[str] = "",
        overlay: bool | None = None,
        no_scan: bool = False,
        width_limits: tuple[float, float] | None = None,
    ) -> Assessment | tuple[Assessment, ...]:
        """Returns one assessment, or a tuple with one per model if `model` is a list.

        By default, `overlay` is on only in a notebook.
        """
        options = RequestOptions(model, resolve_overlay(overlay), no_scan, width_limits)
        photo_input = read_single_input(photo, self._max_photo_bytes)
        return options.unwrap_assessments(self._grade_photo(photo_input, options))

    def grade_batch(
        self,
        photos: Iterable[PhotoLike],
        *,
        model: str | Sequence[str] = "",
        overlay: bool = False,
        no_scan: bool = False,
        width_limits: tuple[float, float] | None = None,
        combine: bool = False,
    ) -> BatchOutcome:
        """With `combine`, also returns one assessment of all `photos`, as one distress."""
        options = RequestOptions(model, overlay, no_scan, width_limits)
        return self._grade_batch(read_inputs(photos, self._max_photo_bytes), options, combine)

    def grade_stream(
        self,
        photos: Iterable[PhotoLike],
        *,
        model: str | Sequence[str] = "",
        overlay: bool = False,
        no_scan: bool = False,
        width_limits: tuple[float, float] | None = None,
        newest_only: bool = False,
        patience: float = 600,
    ) -> Generator[Outcome, None, None]:
        """Yields one outcome per photo, in order.

        `newest_only` is for a live camera: when grading falls behind, a waiting frame is replaced
        by the next, and its outcome has `dropped` set. A client reconnects after a disconnect, and
        raises `GradingError` after `patience` seconds of consecutive failed attempts.
        """
        options = RequestOptions(model, overlay, no_scan, width_limits)
        inputs = self._read_stream_inputs(photos)
        if not newest_only:
            yield from self._grade_stream(inputs, options, patience)
            return
        with (
            closing(dropper := FrameDropper(inputs)),
            closing(self._grade_stream(iter(dropper), options, patience)) as outcomes,
        ):
            for outcome in outcomes:
                yield from dropper.merge_outcome(outcome)

    @abstractmethod
    def list_models(self) -> pb.ListModelsResponse: ...

    @abstractmethod
    def close(self) -> None: ...

    def _read_stream_inputs(self, photos: Iterable[PhotoLike]) -> Iterator[NamedInput]:
        return read_inputs(photos, self._max_photo_bytes)

    @abstractmethod
    def _grade_photo(
        self, photo: PhotoInput, options: RequestOptions
    ) -> tuple[Assessment, ...]: ...

    @abstractmethod
    def _grade_batch(
        self, inputs: Iterator[NamedInput], options: RequestOptions, combine: bool
    ) -> BatchOutcome: ...

    @abstractmethod
    def _grade_stream(
        self, inputs: Iterator[NamedInput], options: RequestOptions, retry_timeout: float
    ) -> Generator[Outcome, None, None]:
        """Must read `inputs` on another thread: it may block until an outcome is consumed."""
