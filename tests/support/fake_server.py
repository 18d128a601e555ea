"""Runs `confabn` with a fake part: python -m tests.support.fake_server MODE COMMAND...

replay=FILE  The engine is a `ReplayEngine` on that recording.
rpcs=FILE    The same, and the grading RPCs return a constant without parsing the request.
flaky        The real engine runs, but fails every batch that has a photo of POISON_COLOR.
"""

import os
import sys
from collections.abc import Callable
from types import SimpleNamespace

import grpc
import numpy as np

from confabn.__main__ import main
from confabn.checkpoints.outputs import Outputs
from confabn.engines.factory import create_engine
from confabn.engines.interface import Engine
from confabn.grading import model
from confabn.server.grpc.servicer import Servicer
from tests.support.replay_engine import ReplayEngine

POISON_COLOR = (0, 255, 255)

_MODE_VARIABLE = "FAKE_SERVER_MODE"
_RESPONSE = bytes(1600)  # About the size of an assessment with an 18×18 attention map.


def create_replay_engine(*_: object, **__: object) -> Engine:
    engine = ReplayEngine(os.environ[_MODE_VARIABLE].partition("=")[2])
    return _wrap_engine(engine, lambda views: Outputs(*engine.replay_rows(len(views))))


def create_flaky_engine(*arguments: object, **options: object) -> Engine:
    engine = create_engine(*arguments, **options)

    def run_batch(views: list[np.ndarray]) -> Outputs:
        if any(tuple(view[0, 0]) == POISON_COLOR for view in views):
            raise RuntimeError(f"The batch has a view of POISON_COLOR={POISON_COLOR}.")
        return engine.run(views)

    return _wrap_engine(engine, run_batch)


def _wrap_engine(engine: Engine | ReplayEngine, run: Callable[[list], Outputs]) -> Engine:
    return SimpleNamespace(
        name=engine.name,
        max_batch_size=engine.max_batch_size,
        max_concurrency=engine.max_concurrency,
        run=run,
    )


def create_noop_handlers(_: Servicer) -> dict:
    async def handle_call(*_: object) -> bytes:
        return _RESPONSE

    async def handle_stream(_: object, context: grpc.aio.ServicerContext) -> None:
        while await context.read() is not grpc.aio.EOF:
            await context.write(_RESPONSE)

    unary = grpc.unary_unary_rpc_method_handler(handle_call)
    stream = grpc.stream_stream_rpc_method_handler(handle_stream)
    return {"Grade": unary, "GradeBatch": unary, "GradeStream": stream}


if __name__ == "__main__":
    os.environ[_MODE_VARIABLE] = sys.argv.pop(1)
if __name__ in ("__main__", "__mp_main__"):  # Worker and engine processes import it again.
    mode = os.environ[_MODE_VARIABLE].partition("=")[0]
    model.create_engine = create_flaky_engine if mode == "flaky" else create_replay_engine
    if mode == "rpcs":
        Servicer.create_handlers = create_noop_handlers
if __name__ == "__main__":
    main()
