"""A worker process: it admits, decodes and assesses photos, and never imports torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from confabn.errors import ConfabnError
from confabn.grading.admission.limits import Limits
from confabn.grading.admission.load_table import LoadTable
from confabn.grading.core import GradingCore
from confabn.grading.models.registry import ServedModel
from confabn.processes.engine_client import RemoteEngineClient
from confabn.processes.shared_slots import RemoteModel


class WorkerContext(NamedTuple):
    worker_index: int
    limits: Limits
    load: LoadTable
    engine_socket_paths: Sequence[Path]
    decode_timeout: float


class Worker:
    """The supervisor calls its coroutine methods. Subclasses add a source of photos."""

    def __init__(self, context: WorkerContext) -> None:
        self.grader = GradingCore(context.limits, context.load.bind_worker(context.worker_index))
        self._context = context

    async def set_models(self, models: Sequence[RemoteModel], default_name: str) -> None:
        served = {model.info.key: model for model in self.grader.registry.models.values()}
        paths = self._context.engine_socket_paths
        self.grader.registry.set_models(
            [
                served.get(model.info.key)
                or ServedModel(model.info, RemoteEngineClient(model, paths))
                for model in models
            ],
            default_name,
        )

    async def check_health(self) -> bool:
        if fault := self.grader.find_fault(self._context.decode_timeout):
            raise ConfabnError(fault)
        return not self.grader.is_stalled(self._context.decode_timeout)
