"""Keeps the served models in sync with the checkpoint files in their directory."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from confabn.checkpoints.loader import list_checkpoints
from confabn.errors import ConfabnError
from confabn.grading import metrics
from confabn.grading.model import ModelInfo
from confabn.grading.models.default import resolve_default_model

log = logging.getLogger(__name__)


class ModelHost(Protocol):
    """Where models run: this process, or a group of engine and worker processes."""

    async def load_model(self, path: Path) -> ModelInfo:
        """Raises a `ConfabnError` if the file can't be served."""

    async def publish_models(self, models: Sequence[ModelInfo], default_name: str) -> None:
        """Serves exactly these loaded models, and unloads the others."""


class _FileState(NamedTuple):
    path: Path
    inode: int
    size: int
    change_time_ns: int


class ModelRepository:
    def __init__(self, directory: Path, host: ModelHost, default_name: str | None) -> None:
        self.models: dict[str, ModelInfo] = {}
        self.is_load_failing: dict[str, bool] = {}
        """By model name: whether its present file failed to load."""
        self._directory, self._host = directory, host
        self._requested_default, self._default_name = default_name, ""
        self._listed_files: dict[str, _FileState] = {}
        self._applied_files: dict[str, _FileState] = {}

    async def load(self) -> None:
        self._listed_files = self._list_files()
        # Fixed for the server's lifetime, so that callers never pass to another distress's model.
        self._default_name = self._requested_default or resolve_default_model(
            self._directory, self._listed_files
        )
        if self._default_name:
            log.info("Default model chosen.", extra={"model": self._default_name})
        else:
            log.warning("Callers that name no model are refused. Give --default-model.")
        await self.refresh()
        if not self.models:
            raise ConfabnError(
                f"{self._directory} holds no model that loads. Put a .pt file from `confabn train` "
                "in it, or omit --models to serve the bundled ones."
            )
        if self._requested_default and self._requested_default not in self.models:
            raise ConfabnError(
                f"The default model {self._requested_default!r} is not loaded. Give "
                f"--default-model one of these: {', '.join(sorted(self.models))}."
            )

    async def refresh(self) -> None:
        """Applies each change that is stable since the last call, so not a copy in progress."""
        previous, listed = self._listed_files, await asyncio.to_thread(self._list_files)
        self._listed_files = listed
        changed_names = [
            name
            for name in sorted(listed.keys() | self._applied_files.keys())
            if listed.get(name) == previous.get(name) != self._applied_files.get(name)
        ]
        for name in changed_names:
            await (self._load_model(name) if name in listed else self._remove_model(name))
        if changed_names and self._default_name and self._default_name not in self.models:
            log.warning("The default model is not loaded.", extra={"model": self._default_name})

    def _list_files(self) -> dict[str, _FileState]:
        try:
            paths = list_checkpoints(self._directory)
        except OSError as error:  # A briefly unavailable volume must not unload the models.
            log.warning("The model directory can't be listed.", extra={"cause": error.strerror})
            return self._listed_files
        files = {}
        for path in paths:
            with suppress(OSError):
                stat = path.stat()
                files[path.stem] = _FileState(path, stat.st_ino, stat.st_size, stat.st_ctime_ns)
        return files

    async def _load_model(self, name: str) -> None:
        file = self._applied_files[name] = self._listed_files[name]
        failure_count = metrics.MODEL_LOAD_FAILURES.labels(name)
        try:
            model = await self._host.load_model(file.path)
        except ConfabnError as error:
            self.is_load_failing[name] = True
            log.error("Model failed to load.", extra={"model": name, "cause": str(error)})
            failure_count.inc()
            return
        self.is_load_failing[name] = False
        await self._publish_models(self.models | {name: model})
        fields = {"model": name, "version": model.version, "engine": model.engine_name}
        log.info("Model loaded.", extra=fields)

    async def _remove_model(self, name: str) -> None:
        del self._applied_files[name], self.is_load_failing[name]
        await self._publish_models({key: info for key, info in self.models.items() if key != name})
        log.info("Model removed.", extra={"model": name})

    async def _publish_models(self, models: dict[str, ModelInfo]) -> None:
        await self._host.publish_models(list(models.values()), self._default_name)
        self.models = models
