"""Serves a model's recorded outputs: all of the host's work, and none of the network's."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from confabn.checkpoints.outputs import Outputs
from confabn.grading.model import load_model
from confabn.imaging.decoding import decode_photo
from confabn.photo import PhotoInput
from tests.support.server_process import ServerProcess


def record_outputs(
    checkpoint: Path, photos: Sequence[bytes], directory: Path, batch_seconds: float = 0.01
) -> Path:
    """Writes the model's outputs for `photos`, and a copy of `checkpoint`, to `directory`."""
    model, recording = load_model(checkpoint), directory / "outputs.npz"
    views = [decode_photo(PhotoInput(photo), model.card.input_size) for photo in photos]
    outputs = Outputs.concatenate(model.engine.run([view]) for view in views)
    np.savez(recording, batch_seconds=batch_seconds, **outputs._asdict())
    shutil.copy(checkpoint, directory)
    return recording


def start_fake_server(mode: str, recording: Path, **settings: object) -> ServerProcess:
    """`mode` is `replay` or `rpcs`, as in tests/support/fake_server.py."""
    command = [sys.executable, "-m", "tests.support.fake_server", f"{mode}={recording}", "serve"]
    return ServerProcess(command, models=recording.parent, **settings)
