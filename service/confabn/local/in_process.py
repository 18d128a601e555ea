"""The `Backend` whose engines and grading core run in the caller's process."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from confabn.assessment import Result
from confabn.checkpoints.loader import Checkpoint
from confabn.engines.options import EngineChoice, Precision
from confabn.grading.core import GradingCore
from confabn.grading.inference.batcher import Batcher
from confabn.grading.model import ModelInfo, create_model
from confabn.grading.models.registry import ServedModel
from confabn.local.runner import LIMITS, Job, PhotoRunner


class InProcessBackend:
    def __init__(self, engine: EngineChoice, precision: Precision) -> None:
        self._engine, self._precision = engine, precision
        self._core = GradingCore(LIMITS)
        self._runner = PhotoRunner(self._core)
        # Closing a loop waits for its default executor, which would delay Ctrl-C by a conversion.
        self._loader = ThreadPoolExecutor(1, "confabn-loader")
        self.read_ahead_count = 4 * self._core.pipeline.cpu_count

    async def load_model(self, checkpoint: Checkpoint, path: Path) -> ModelInfo:
        model = await asyncio.get_running_loop().run_in_executor(
            self._loader, create_model, checkpoint, path, self._engine, self._precision
        )
        batcher, registry = Batcher(model.engine, model.name), self._core.registry
        registry.set_models([*registry.models.values(), ServedModel(model.info, batcher)], "")
        self.read_ahead_count += 2 * batcher.target_queue_depth
        return model.info

    async def grade_photo(self, job: Job) -> Result:
        return await self._runner.grade_photo(job)

    def close(self) -> None:
        """The engines are freed once this is unreferenced."""
        self._loader.shutdown(wait=False, cancel_futures=True)
