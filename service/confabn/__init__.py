"""Grades photos of corrosion, cracks and efflorescence on bridges and roads.

with confabn.Grader() as grader:  # Or confabn.Client("localhost:50051").
    print(grader.grade("girder.jpg").level)

Each name is imported on first use, so that `import confabn` is quick.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from confabn.client import (
        Assessment,
        AsyncClient,
        BatchOutcome,
        Client,
        Finding,
        GradingError,
        Outcome,
        Photo,
        Reason,
        Region,
        ReviewReason,
        WidthClass,
    )
    from confabn.errors import ConfabnError
    from confabn.local.grader import Grader

__all__ = [
    "Assessment",
    "AsyncClient",
    "BatchOutcome",
    "Client",
    "ConfabnError",
    "Finding",
    "Grader",
    "GradingError",
    "Outcome",
    "Photo",
    "Reason",
    "Region",
    "ReviewReason",
    "WidthClass",
]

_MODULES = dict.fromkeys(__all__, "confabn.client") | {
    "ConfabnError": "confabn.errors",
    "Grader": "confabn.local.grader",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # A type checker would accept any misspelled name.

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'confabn' has no attribute {name!r}")
        if name == "Grader" and not find_spec("confabn.local"):
            raise ImportError(
                "confabn.Grader needs the package confabn, and only confabn-client is installed. "
                "Install confabn in its place, or grade on a server with confabn.Client."
            )
        return getattr(import_module(_MODULES[name]), name)
