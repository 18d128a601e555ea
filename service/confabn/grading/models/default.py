"""Resolves the model for requests that name none, when `--default-model` is not given."""

from collections.abc import Collection
from pathlib import Path

from confabn.checkpoints.loader import BUNDLED_MODELS, DEFAULT_BUNDLED_MODEL
from confabn.errors import ConfabnError

DEFAULT_MODEL_FILE = ".default-model"


def resolve_default_model(directory: Path, checkpoint_names: Collection[str]) -> str:
    """Returns the default model's name, or "" if there is none. Call it once, at start.

    `checkpoint_names` includes the files that fail to load: otherwise a half-copied file would
    pass its callers to the model of another distress.
    """
    if name := _read_model_name(directory / DEFAULT_MODEL_FILE):
        return name
    if len(checkpoint_names) == 1:
        return next(iter(checkpoint_names))
    return DEFAULT_BUNDLED_MODEL if directory.resolve() == BUNDLED_MODELS.resolve() else ""


def _read_model_name(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig").strip()
    except FileNotFoundError:
        return ""
    except (OSError, UnicodeError) as error:
        raise ConfabnError(
            f"Can't read the default model's name from {path}: {error}. "
            "Write the name there in UTF-8, or give --default-model."
        ) from error
