"""Grades videos and live cameras: each surface once, and each defect under one `defect_id`.

for outcome in grade_video(client, "flight.mp4", model="crack"):
    print(outcome.frame_time, outcome.error or outcome.assessment.level)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from confabn.video.grading import grade_frames, grade_video

__all__ = ["VIDEO_SUFFIXES", "grade_frames", "grade_video"]

VIDEO_SUFFIXES = frozenset({".m4v", ".mkv", ".mov", ".mp4"})
"""In lowercase."""


def __getattr__(name: str) -> Any:
    """Imports OpenCV and PyAV on first use, so that listing files needs neither."""
    if name in __all__:
        return getattr(import_module("confabn.video.grading"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
