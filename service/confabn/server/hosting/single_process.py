"""The `ServerHost` for `--workers 1`: the transports and the engines run in this process."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from confabn.errors import ConfabnError
from confabn.grading.core import GradingCore
from confabn.grading.inference.batcher import Batcher
from confabn.grading.model import ModelInfo, load_model
from confabn.grading.models.registry import ServedModel
from confabn.server.hosting.frontend import Frontend, FrontendConfig
from confabn.system.memory import trim_heap

_HEALTH_CHECK_SECONDS = 0.5
_HEAP_PER_CHECKPOINT_BYTE = 16
"""Loading unpacks 8-bit weights to 32 bits, and holds up to four copies of them."""


class SingleProcess:
    live_worker_count = 1

    def __init__(self, config: FrontendConfig) -> None:
        self._settings = config.settings
        self._grader = GradingCore(config.settings)
        self._frontend = Frontend(config, self._grader)
        self._models: dict[str, tuple[ServedModel, Batcher]] = {}
        self.admission = self._grader.admission
        self.port = self._frontend.bind_grpc_port(config.settings.port)

    @property
    def is_responsive(self) -> bool:
        return not self._grader.is_stalled(self._settings.decode_timeout)

    async def supervise(self) -> NoReturn:
        while not (fault := self._find_fault()):
            await asyncio.sleep(_HEALTH_CHECK_SECONDS)
        self._frontend.is_alive = False
        raise ConfabnError(fault)

    async def load_model(self, path: Path) -> ModelInfo:
        file_size = 0
        with suppress(OSError):  # `load_model` reports it.
            file_size = path.stat().st_size
        with self._grader.uploads.allow_heap_growth(_HEAP_PER_CHECKPOINT_BYTE * file_size):
            model = await asyncio.to_thread(
                load_model, path, self._settings.engine, self._settings.precision
            )
        batcher = Batcher(model.engine, model.name)
        self._models[model.info.key] = ServedModel(model.info, batcher), batcher
        return model.info

    async def publish_models(self, models: Sequence[ModelInfo], default_name: str) -> None:
        self._models = {model.key: self._models[model.key] for model in models}
        served_models = [model for model, _ in self._models.values()]
        self._grader.registry.set_models(served_models, default_name)
        await asyncio.to_thread(trim_heap)

    async def start_serving(self) -> None:
        await self._frontend.start_serving()

    async def set_ready(self, is_ready: bool) -> None:
        await self._frontend.set_ready(is_ready)

    async def retire_connections(self) -> None:
        self._frontend.retire_connections()

    async def drain(self, timeout: float) -> int:
        is_hung = (self._find_fault() or "").startswith("hung")
        return await self._frontend.drain(0 if is_hung else timeout)

    def close(self) -> None:
        """Everything ends with the process."""

    def _find_fault(self) -> str | None:
        for _, batcher in self._models.values():
            if fault := batcher.find_fault(self._settings.engine_timeout):
                return fault
        return self._grader.find_fault(self._settings.decode_timeout)
