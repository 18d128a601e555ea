"""End-to-end runs of `confabn train --from`, on a checkpoint of format 1."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import entropy

from confabn.checkpoints import torchscript
from confabn.checkpoints.loader import read_checkpoint
from confabn.errors import ConfabnError
from confabn_training.commands import train
from tests.training.synthetic_data import make_rust_photo

BASE_MODEL = Path(__file__).parents[2] / "checkpoints/format_1/rust.pt"
RUST_SIZES = (8, 32, 56)
"""The sizes of the rust patches that the base model grades C, B and A."""


def write_corrections(directory, levels, count=40):
    """Write a table as the review sheet saves it, with `levels` for the three `RUST_SIZES`."""
    rng, rows = np.random.default_rng(1), [("path", "level", "graded_level", "model_version")]
    for index in range(count):
        path = directory / f"{index}.jpg"
        make_rust_photo(rng, RUST_SIZES[index % 3] + rng.integers(-4, 5))[0].save(path)
        rows.append((path, levels[index % 3], "CBA"[index % 3], "947f0e573d85"))
    text = "".join(",".join(f'"{cell}"' for cell in row) + "\r\n" for row in rows)
    (directory / "corrections.csv").write_text(text, encoding="utf-8-sig", newline="")
    return directory / "corrections.csv"


def run_checkpoint(path):
    """Return the outputs for ten new photos of each of `RUST_SIZES`."""
    rng = np.random.default_rng(2)
    photos = [make_rust_photo(rng, size)[0].resize((64, 64)) for size in np.repeat(RUST_SIZES, 10)]
    network = torchscript.deserialize(path.read_bytes())
    with torch.no_grad():
        return network(torch.tensor(np.stack(photos)).permute(0, 3, 1, 2))


@pytest.fixture(scope="module")
def two_level_run(confabn, tmp_path_factory):
    directory = tmp_path_factory.mktemp("two")
    table = write_corrections(directory, ("sound", "bad", "bad"))
    output_path = directory / "ours.pt"
    return output_path, confabn(
        "train", table, "--from", BASE_MODEL, "--levels", "sound,bad", "--out", output_path
    )


@pytest.mark.slow
def test_refit_maps_both_branches_and_cells_to_new_levels(two_level_run):
    p_per, p_att, t, maps, _ = run_checkpoint(two_level_run[0])
    expected = [0] * 10 + [1] * 20
    assert p_per.argmax(1).tolist() == p_att.argmax(1).tolist() == expected
    np.testing.assert_allclose(t, 1 - entropy(p_att, axis=1, base=2), atol=1e-4)
    np.testing.assert_allclose(maps[:, 1:].sum(1), 1, atol=1e-4)
    assert (maps[:, 2].amax((1, 2)) > 0.5).tolist() == expected


@pytest.mark.slow
def test_refit_preserves_weights_map_novelty_and_card(two_level_run):
    old, new = (read_checkpoint(path) for path in (BASE_MODEL, two_level_run[0]))
    weights = [
        torchscript.deserialize(checkpoint.data).model.state_dict() for checkpoint in (old, new)
    ]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    before, after = run_checkpoint(BASE_MODEL), run_checkpoint(two_level_run[0])
    torch.testing.assert_close(before[3], after[3][:, :1])
    torch.testing.assert_close(before[4], after[4])
    assert new.card.calibration.max_novelty == old.card.calibration.max_novelty
    assert (new.card.distress_type, new.card.data_credit) == ("rust", "Made up.")
    assert (new.card.format_version, new.card.calibration.promise.photo_count) == (3, 40)
    assert old.version in new.card.origin


@pytest.mark.slow
def test_train_prints_comparison_and_evaluate_reports_cross_validation(two_level_run, confabn):
    output_path, completed = two_level_run
    assert all(words in completed.stdout for words in ("40 photos", "starting model", "new model"))
    completed = confabn(
        "evaluate", output_path, output_path.with_name("corrections.csv"), "--format", "json"
    )
    assert "cross-validation" in completed.stderr
    quality, result = read_checkpoint(output_path).card.quality, json.loads(completed.stdout)
    assert (result["photo_count"], result["review_rate"]) == (40, quality.review_rate)


@pytest.mark.slow
def test_in_place_refit_backs_up_the_previous_checkpoint(two_level_run, confabn, tmp_path):
    (output_path := tmp_path / "ours.pt").write_bytes(previous := two_level_run[0].read_bytes())
    table = write_corrections(tmp_path, "xyz")
    completed = confabn(
        "train", table, "--from", output_path, "--levels", "x,y,z", "--out", output_path
    )
    predicted = run_checkpoint(output_path)[0].argmax(1)
    assert (predicted == torch.arange(30) // 10).float().mean() >= 0.9
    (backup_path,) = (tmp_path / "ours.run/replaced").glob("*.pt")
    assert backup_path.read_bytes() == previous
    assert str(backup_path) in completed.stderr


@pytest.mark.slow
def test_harmful_fine_tuning_keeps_the_base_model(confabn, tmp_path):
    arguments = ["--from", BASE_MODEL, "--levels", "C,B,A", "--out", tmp_path / "ours.pt"]
    harmful_options = ["--epochs", "1", "--learning-rate", "0.3"]
    stderr = confabn(
        "train", write_corrections(tmp_path, "CBA"), *arguments, *harmful_options
    ).stderr
    assert "Fine-tuning is not clearly better" in stderr
    assert "Kept the starting model" in stderr
    assert (tmp_path / "ours.pt").read_bytes() == BASE_MODEL.read_bytes()


def run_train(table, levels, **options):
    output_path = table.with_name("ours.pt")
    train(table, levels, output_path, base_model_name=str(BASE_MODEL), **options)
    return output_path


@pytest.mark.parametrize("epochs", [None, 1])
def test_labels_of_one_level_keep_the_base_model(tmp_path, capsys, epochs):
    output_path = run_train(write_corrections(tmp_path, "BBB", 20), "C,B,A", epochs=epochs)
    assert output_path.read_bytes() == BASE_MODEL.read_bytes()
    printed = " ".join("".join(capsys.readouterr()).split())
    assert "Kept the starting model. The labels cover too few levels" in printed
    assert "0 C, 20 B, 0 A" in printed
    assert "Macro-F1" not in printed
    assert ("Skipped fine-tuning" in printed) == bool(epochs)


@pytest.mark.parametrize(
    ("labels", "levels", "message"),
    [
        ("CBA", "a,b,c", "contradicts the order"),
        ("zyx", "x,y,z", "reverse order"),
        ("ABC", "C,B,A", "reverse order"),
        ("yyy", "x,y,z", "too few levels"),
        ("yyy", "x,y", "too few levels"),
    ],
)
def test_levels_that_would_change_meaning_are_rejected(tmp_path, labels, levels, message):
    with pytest.raises(ConfabnError, match=message):
        run_train(write_corrections(tmp_path, labels, 20), levels)
    assert not (tmp_path / "ours.pt").exists()
