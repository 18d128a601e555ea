"""The checkpoints that a `Grader` may load, by model name."""

import logging
import os
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from confabn.checkpoints.loader import (
    BUNDLED_MODELS,
    Checkpoint,
    find_checkpoint,
    list_checkpoints,
    read_checkpoint,
)
from confabn.errors import ConfabnError
from confabn.grading.models.default import resolve_default_model
from confabn.grading.models.registry import resolve_model_names

log = logging.getLogger(__name__)

ModelSource = str | os.PathLike[str]
"""A bundled model's name, or the path of a checkpoint file."""


class ModelCatalog:
    """Thread-safe. Each file is read once, so that a name keeps its version."""

    def __init__(
        self, models: ModelSource | Iterable[ModelSource] | None, default_name: str | None
    ) -> None:
        """Files that `models` names are read now, and those of a directory on first use."""
        directory = _find_directory(models)
        files = _list_directory(directory) if directory else _find_files(models)
        self.paths = {file.stem: file.absolute() for file in files}
        self._checkpoints = {} if directory else {f.stem: read_checkpoint(f) for f in files}
        self._lock = threading.Lock()
        if default_name and default_name not in self.paths:
            raise ConfabnError(
                f"default_model is {default_name!r}, but must be one of: {', '.join(self.paths)}."
            )
        self.default_name = default_name or _select_default_name(directory, files)

    def resolve_names(self, names: Sequence[str]) -> tuple[str, ...]:
        """Empty `names` selects the default model."""
        return resolve_model_names(names, self.paths, self.default_name)

    def read_checkpoint(self, name: str) -> Checkpoint:
        with self._lock:
            if name not in self._checkpoints:
                self._checkpoints[name] = read_checkpoint(self.paths[name])
            return self._checkpoints[name]

    def read_valid_checkpoints(self) -> list[Checkpoint]:
        """Sorted by name. As on a server, an invalid file is logged and left out."""
        checkpoints = []
        for name in sorted(self.paths):
            try:
                checkpoints.append(self.read_checkpoint(name))
            except ConfabnError as error:
                log.warning("The model %s is unavailable: %s", name, error)
        return checkpoints


def _find_directory(models: ModelSource | Iterable[ModelSource] | None) -> Path | None:
    if models is None:
        return BUNDLED_MODELS
    # A directory of photos may well be named `corrosion`.
    is_bundled_name = isinstance(models, str) and any(
        path.stem == models for path in list_checkpoints(BUNDLED_MODELS)
    )
    if isinstance(models, str | os.PathLike) and not is_bundled_name and os.path.isdir(models):  # noqa: PTH112
        return Path(models)
    return None


def _list_directory(directory: Path) -> list[Path]:
    if not (files := list_checkpoints(directory)):
        raise ConfabnError(
            f"{directory} holds no .pt file. Put one from `confabn train` in it, or omit `models` "
            "to use the bundled ones."
        )
    return files


def _find_files(models: ModelSource | Iterable[ModelSource] | None) -> list[Path]:
    """Each distinct checkpoint, in order."""
    sources = [models] if isinstance(models, str | os.PathLike) else list(models or ())
    if not sources:
        raise ConfabnError("models is empty. Name a model, or omit it to use the bundled ones.")
    found = [find_checkpoint(os.fspath(source)) for source in sources]
    files = list({file.resolve(): file for file in found}.values())
    for name, count in Counter(file.stem for file in files).items():
        if count > 1:
            raise ConfabnError(f"{count} model files are named {name}. Rename one of them.")
    return files


def _select_default_name(directory: Path | None, files: Sequence[Path]) -> str:
    names = [file.stem for file in files]
    if directory or all(file.parent == BUNDLED_MODELS for file in files):
        return resolve_default_model(directory or BUNDLED_MODELS, names)
    return names[0] if len(names) == 1 else ""
