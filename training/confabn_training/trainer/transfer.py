"""Transfer learning from a checkpoint: its weights, or its outputs as teacher labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from torch import Tensor

from confabn.checkpoints import torchscript
from confabn.checkpoints.loader import Checkpoint
from confabn.engines.factory import create_engine
from confabn_training.data.dataset import Sample
from confabn_training.data.tables import normalize_text
from confabn_training.evaluate.inference import run_engine
from confabn_training.export.quantization import unpack_state_dict
from confabn_training.network.confabn import ConfABN
from confabn_training.network.pruning import resize_hidden_layers


def has_same_levels(checkpoint: Checkpoint, levels: Sequence[str]) -> bool:
    return list(map(normalize_text, checkpoint.card.levels)) == list(map(normalize_text, levels))


def load_weights(network: ConfABN, checkpoint: Checkpoint, levels: Sequence[str]) -> None:
    """Load the checkpoint's weights. If `levels` differ, the heads keep their initialization."""
    if has_same_levels(checkpoint, levels):
        network.load_state_dict(_read_state(network, checkpoint))
    else:
        load_backbone_weights(network, checkpoint)


def load_backbone_weights(network: ConfABN, checkpoint: Checkpoint) -> None:
    """Load as much of the checkpoint's backbone as `network` has, and none of its heads."""
    state = _read_state(network, checkpoint)
    backbone = {key: state[key] for key in network.state_dict() if ConfABN.is_backbone(key)}
    network.load_state_dict(backbone, strict=False)


def _read_state(network: ConfABN, checkpoint: Checkpoint) -> dict[str, Tensor]:
    """Also resizes the hidden layers of `network` to those of the checkpoint."""
    state = unpack_state_dict(torchscript.deserialize(checkpoint.data).model.state_dict())
    resize_hidden_layers(network, state)
    return state


def add_teacher_labels(
    teacher: Checkpoint, samples: Sequence[Sample], cache_directory: Path
) -> list[Sample]:
    """Return `samples` with the teacher's probabilities, and its map where a mask is missing."""
    size = teacher.card.input_size
    batches = run_engine(
        create_engine(teacher.data, size, precision="half"),
        [sample.photo for sample in samples],
        size,
        "Running the teacher",
    )
    teacher_outputs = (
        row for outputs in batches for row in zip(outputs.p_per, outputs.attention_map, strict=True)
    )
    labeled_samples = []
    for index, (sample, output) in enumerate(zip(samples, teacher_outputs, strict=True)):
        p_per, attention_map = output
        map_path = cache_directory / f"teacher-{index}.png"
        Image.fromarray((attention_map[0] * 255).astype(np.uint8)).save(map_path)
        probabilities, mask = tuple(p_per.tolist()), sample.mask or str(map_path)
        labeled_samples.append(replace(sample, teacher_probabilities=probabilities, mask=mask))
    return labeled_samples
