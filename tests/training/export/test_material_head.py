"""The material head: its threshold, and what slimming and adaptation keep of it."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.special import expit

from confabn.checkpoints import torchscript
from confabn.checkpoints.card import Calibration, ModelCard
from confabn.checkpoints.loader import Checkpoint
from confabn.engines.reference import ReferenceEngine
from confabn.errors import ConfabnError
from confabn_training.adapt.applicability import (
    attach_material_head,
    list_other_material_photos,
    update_material_head,
)
from confabn_training.adapt.frozen_model import read_material_head
from confabn_training.augmentation.degradations import DEGRADATIONS
from confabn_training.config import TrainingConfig
from confabn_training.data.labels import Example
from confabn_training.data.preparation import PreparedData
from confabn_training.export.checkpoint import ExportedCheckpoint, serialize_with_card
from confabn_training.export.input_checks import Novelty
from confabn_training.export.material_head import FittedHead, choose_threshold
from confabn_training.export.serving_module import ServingModule
from confabn_training.network.confabn import ConfABN
from confabn_training.recipes import Recipe
from confabn_training.trainer.distributed import DistributedContext
from tests.training.synthetic_data import LEVELS, make_rust_photo, write_photos

RECIPE = Recipe(backbone="test_convnext", pretrained=False, input_size=64)


def create_timber_photo(rng):
    grain = rng.integers(0, 110, (1, 48, 1)) + np.array([110, 130, 10])
    return Image.fromarray(grain.astype(np.uint8)).resize((96, 96), Image.Resampling.NEAREST)


def write_timber_photos(directory, count):
    directory.mkdir(parents=True)
    rng = np.random.default_rng(0)
    for index in range(count):
        create_timber_photo(rng).save(directory / f"{index}.png")
    return directory


def run_checkpoint(data, photos):
    return ReferenceEngine(data, 64, 1).run(
        [np.asarray(photo.resize((64, 64))) for photo in photos]
    )


def get_rejected_fraction(checkpoint, photos):
    probabilities = run_checkpoint(checkpoint.data, photos).checks[:, 3]
    return (probabilities > checkpoint.card.calibration.max_other_material).mean()


def assert_rejects_only_timber(checkpoint):
    rng = np.random.default_rng(1)
    severe = [make_rust_photo(rng, 64)[0] for _ in range(2)]
    severe += [degrade(severe[0], rng) for degrade in DEGRADATIONS.values()]
    assert get_rejected_fraction(checkpoint, severe) == 0
    assert get_rejected_fraction(checkpoint, [create_timber_photo(rng) for _ in range(5)]) >= 0.8


def finish_checkpoint(checkpoint, examples, *, is_frozen=False, **config_fields):
    """Run the last step of `confabn train` on a checkpoint that has just been calibrated."""
    card = checkpoint.card.model_copy(update={"calibration": Calibration()})
    photos = [Image.open(example.path) for example in examples]
    outputs = run_checkpoint(checkpoint.data, photos) if is_frozen else None
    config = TrainingConfig(
        data_path=Path(),
        levels=LEVELS,
        output_path=Path("out.pt"),
        recipe=RECIPE,
        distress_type="rust",
        **config_fields,
    )
    exported = update_material_head(
        ExportedCheckpoint(checkpoint.data, card, outputs, None),
        config,
        PreparedData(examples, [], len(LEVELS), ""),
        DistributedContext(torch.device("cpu")),
        is_frozen=is_frozen,
    )
    return Checkpoint("out", "", exported.card, exported.data)


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    photos = write_photos(tmp_path_factory.mktemp("steel"), 20) / "photos"
    return [
        Example(str(path), LEVELS.index(path.parent.name), split="train")
        for path in sorted(photos.glob("*/*.jpg"))
    ]


@pytest.fixture(scope="module")
def timber_paths(tmp_path_factory):
    directory = write_timber_photos(tmp_path_factory.mktemp("other") / "timber", 20)
    return tuple(list_other_material_photos(directory))


@pytest.fixture(scope="module")
def checkpoint(examples, timber_paths):
    """An untrained network, whose features separate the two materials, with a fitted head."""
    torch.manual_seed(0)
    network = ConfABN(RECIPE, len(LEVELS), download=False).eval().requires_grad_(False)
    features = network(torch.randint(256, (4, 3, 64, 64), dtype=torch.uint8)).features
    card = ModelCard(distress_type="rust", levels=LEVELS, input_size=64, recipe=RECIPE.model_dump())
    data = serialize_with_card(
        torchscript.trace(ServingModule(network, Novelty(features)), 64), card
    )
    return finish_checkpoint(
        Checkpoint("rust", "", card, data), examples, other_material_paths=timber_paths
    )


def test_threshold_exceeds_every_serious_view_and_ignores_a_mild_outlier():
    logits, levels = np.full(400, -6.0), np.repeat([0, 1, 2, 3], 100)
    logits[[0, 250]] = 5, -2
    assert expit(-2) < choose_threshold(logits, levels, 4) < 0.5


def test_fitted_head_rejects_only_the_other_material(checkpoint):
    assert_rejects_only_timber(checkpoint)


def test_slimming_keeps_the_head_and_never_lowers_its_threshold(checkpoint, examples):
    slimmed = finish_checkpoint(checkpoint, examples[::6], base_model=checkpoint, is_slimming=True)
    before, after = (model.card.calibration.max_other_material for model in (checkpoint, slimmed))
    assert before <= after < 1


def test_frozen_adaptation_keeps_the_threshold(checkpoint, examples):
    adapted = finish_checkpoint(checkpoint, examples[::6], base_model=checkpoint, is_frozen=True)
    expected = checkpoint.card.calibration.max_other_material
    assert adapted.card.calibration.max_other_material == expected < 1


def test_adaptation_to_the_other_material_disables_the_head(checkpoint, timber_paths):
    examples = [Example(path, 0, split="train") for path in timber_paths[:4]]
    adapted = finish_checkpoint(checkpoint, examples, base_model=checkpoint, is_frozen=True)
    assert adapted.card.calibration.max_other_material == 1


def test_attaching_a_head_changes_no_other_output_and_runs_in_fp16(checkpoint):
    head = read_material_head(torchscript.deserialize(checkpoint.data))
    head.bias += 2
    data, card = attach_material_head(checkpoint, FittedHead(head, 0.5))
    photos = [make_rust_photo(np.random.default_rng(4), 32)[0]]
    *before, checks_before = run_checkpoint(checkpoint.data, photos)
    *after, checks_after = run_checkpoint(data, photos)
    assert all(map(np.array_equal, before, after))
    assert np.array_equal(checks_before[:, :3], checks_after[:, :3])
    assert checks_after[0, 3] > checks_before[0, 3]
    assert card.calibration.max_other_material == 0.5

    batch = torch.tensor(np.asarray(photos[0].resize((64, 64)))).permute(2, 0, 1)[None]
    with torch.no_grad():
        half_checks = torchscript.deserialize(data).half()(batch)[-1]
    assert half_checks[0, 3].item() == pytest.approx(checks_after[0, 3], abs=0.03)


def test_too_few_or_unreadable_photos_are_errors(tmp_path):
    with pytest.raises(ConfabnError, match=r"at least 20 photos.* has 3"):
        list_other_material_photos(write_timber_photos(tmp_path / "few", 3))
    with pytest.raises(ConfabnError, match="expected a directory"):
        list_other_material_photos(tmp_path / "few/0.png")
    directory = write_timber_photos(tmp_path / "enough", 20)
    (directory / "broken.jpg").write_text("not a photo")
    with pytest.raises(ConfabnError, match=r"broken\.jpg"):
        list_other_material_photos(directory)
