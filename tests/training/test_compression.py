"""`confabn slim`, on a tiny ConvNeXt and synthetic photos."""

import json
from pathlib import Path

import pytest

from confabn.checkpoints import torchscript
from confabn.checkpoints.loader import read_checkpoint
from confabn_training.adapt.frozen_model import open_frozen
from tests.training.synthetic_data import LEVELS, write_photos


def count_mlp_weights(path):
    state = torchscript.deserialize(path.read_bytes()).state_dict()
    return sum(tensor.numel() for name, tensor in state.items() if ".mlp." in name)


@pytest.mark.slow
def test_slimmed_model_is_smaller_accurate_and_adaptable(tmp_path, confabn):
    table = write_photos(tmp_path, 40) / "labels.csv"
    full_path, slim_path = tmp_path / "full.pt", tmp_path / "slim.pt"
    options = ["--backbone", "test_convnext", "--no-pretrained", "--input-size", 64, "--epochs", 10]
    options += ["--batch-size", 8, "--learning-rate", 0.001]
    confabn("train", table, "--levels", ",".join(LEVELS), "--out", full_path, *options)
    confabn("slim", full_path, table, "--out", slim_path, "--keep", 0.25, "--epochs", 3)

    assert count_mlp_weights(slim_path) < 0.4 * count_mlp_weights(full_path)
    checkpoint = read_checkpoint(slim_path)
    assert (checkpoint.card.levels, checkpoint.card.distress_type) == (LEVELS, "full")
    assert (
        json.loads(confabn("evaluate", slim_path, table, "--format", "json").stdout)["macro_f1"]
        > 0.8
    )
    assert open_frozen(checkpoint).model.perception.tail


@pytest.mark.slow
def test_unprunable_backbone_error_suggests_distillation(tmp_path, confabn):
    resnet = next(Path(__file__).parents[1].glob("checkpoints/**/*.pt"))
    completed = confabn("slim", resnet, tmp_path, "--out", tmp_path / "slim.pt", status=2)
    assert "--teacher" in completed.stderr
