"""End-to-end runs of `confabn train` and `evaluate`, on a tiny network and synthetic photos."""

import json
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from PIL import Image

from confabn.checkpoints import torchscript
from confabn.checkpoints.loader import read_checkpoint
from confabn_training.data.labels import read_labels
from tests.support.server_process import find_free_port, make_clean_environment, wait_until
from tests.training.synthetic_data import LEVELS, OPTIONS, make_rust_photo, write_photos

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Its `levels.csv` is `labels.csv` without the masks."""
    root = write_photos(tmp_path_factory.mktemp("data"), 40)
    (root / "levels.csv").write_text((root / "labels.csv").read_text().replace("mask", "unused"))
    return root


@pytest.fixture(scope="module")
def trained_model(dataset, confabn, tmp_path_factory):
    output_path = tmp_path_factory.mktemp("out") / "crack.pt"
    completed = confabn(
        "train", dataset / "levels.csv", "--out", output_path, "--data-credit", "Made up.", *OPTIONS
    )
    assert "90% sure, from 18 photos" in completed.stderr
    return output_path


def read_weights(path):
    return torchscript.deserialize(path.read_bytes()).state_dict()


def run_evaluate(confabn, *arguments):
    return json.loads(confabn("evaluate", *arguments, "--format", "json").stdout)


def test_model_learns_levels_and_localizes_without_masks(trained_model, dataset, confabn):
    result = run_evaluate(confabn, trained_model, dataset / "labels.csv")
    assert result["photo_count"] == 18  # Only the test split.
    assert result["macro_f1"] > 0.8
    assert result["attention_auroc"] > 0.7
    table = confabn("evaluate", trained_model, dataset / "photos", "--split", "all").stdout
    assert all(phrase in table for phrase in ("120 photos", "precision", "kappa", "Confusion"))


def test_card_and_run_directory_describe_the_run(trained_model):
    card, run = read_checkpoint(trained_model).card, trained_model.with_suffix(".run")
    assert (card.distress_type, card.levels, card.data_credit) == ("crack", LEVELS, "Made up.")
    last_epoch = json.loads((run / "history.json").read_text())[-1]
    assert card.quality.macro_f1 == pytest.approx(last_epoch["val_macro_f1"], abs=0.06)
    assert {"settings.json", "curves.png", "confidence.png", "attention.jpg"} < {
        path.name for path in run.iterdir()
    }
    examples, _ = read_labels(run / "labels.csv", LEVELS)
    assert {example.split for example in examples} == {"train", "val", "test"}


PLAIN_TORCH_SCRIPT = """
import sys, torch
sys.modules["confabn"] = sys.modules["confabn_training"] = sys.modules["timm"] = None
outputs = torch.jit._serialization.load(sys.argv[1])(torch.zeros(3, 3, 64, 64, dtype=torch.uint8))
print([list(output.shape) for output in outputs])
"""


def test_checkpoint_runs_in_plain_torch_and_contains_no_local_path(trained_model):
    shapes = subprocess.check_output(
        [sys.executable, "-W", "ignore", "-c", PLAIN_TORCH_SCRIPT, trained_model]
    )
    assert json.loads(shapes) == [[3, 3], [3, 3], [3], [3, 1, 4, 4]]
    with zipfile.ZipFile(trained_model) as archive:
        assert not any(b"site-packages" in archive.read(name) for name in archive.namelist())


def test_killed_run_keeps_previous_split_and_resumes_to_identical_weights(
    trained_model, dataset, confabn, tmp_path
):
    (tmp_path / "crack.run").mkdir()
    (split := tmp_path / "crack.run/labels.csv").write_text("An earlier run's.")
    arguments = ["train", dataset / "levels.csv", "--out", tmp_path / "crack.pt", *OPTIONS]
    with subprocess.Popen([sys.executable, "-m", "confabn", *arguments]) as process:
        wait_until((tmp_path / "crack.run/resume.state").exists)
        process.kill()
    assert split.read_text() == "An earlier run's."
    assert "--restart" in confabn(*arguments, "--seed", "1", status=2).stderr
    assert "Resuming" in confabn(*arguments).stderr
    torch.testing.assert_close(
        read_weights(tmp_path / "crack.pt"), read_weights(trained_model), rtol=0, atol=0
    )


def test_small_dataset_uses_cross_validation(dataset, confabn, tmp_path):
    output_path = tmp_path / "few.pt"
    stderr = confabn("train", dataset / "photos", "--out", output_path, *OPTIONS).stderr
    assert "Fold 3 of 3: training on 8" in stderr
    assert "Training on all 120 photos" in stderr
    assert read_checkpoint(output_path).card.calibration.promise.photo_count == 120
    result = run_evaluate(confabn, output_path, dataset / "photos")
    assert result["photo_count"] == 120
    assert result["macro_f1"] > 0.8


def test_torchrun_trains_with_masks_in_two_processes(dataset, confabn, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += ["--master-addr", "127.0.0.1", "--master-port", str(find_free_port())]
    torchrun += ["-m", "confabn"]
    arguments = ["train", dataset / "labels.csv", "--out", tmp_path / "two.pt", *OPTIONS]
    environment = make_clean_environment(CUDA_VISIBLE_DEVICES="", GLOO_SOCKET_IFNAME="lo")
    subprocess.run(
        [*torchrun, *arguments, "--batch-size", "4"], check=True, timeout=600, env=environment
    )
    assert json.loads((tmp_path / "two.run/settings.json").read_text())["processes"] == 2
    quality = read_checkpoint(tmp_path / "two.pt").card.quality
    assert quality.macro_f1 > 0.8
    assert quality.attention_auroc > 0.85


def test_fine_tuning_is_accepted_if_it_beats_the_frozen_network(trained_model, confabn, tmp_path):
    """The new levels are horizontal or vertical faint lines, which the base model never saw."""
    rng, rows = np.random.default_rng(0), ["path,level,split"]
    for index in range(160):
        photo = np.array(make_rust_photo(rng, rng.integers(64))[0])
        (photo if index % 2 else photo.swapaxes(0, 1))[::4] += 12
        Image.fromarray(photo).save(tmp_path / f"{index}.png")
        rows.append(f"{index}.png,{'xy'[index % 2]},{'val' if index < 40 else 'train'}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    options = ["--out", tmp_path / "own.pt", "--from", trained_model, "--levels", "x,y"]
    options += ["--recipe", "paper", "--epochs", "6", "--learning-rate", "0.002"]
    completed = confabn("train", tmp_path / "labels.csv", *options)
    card = read_checkpoint(tmp_path / "own.pt").card
    assert "fine-tuned" in card.origin
    assert "starting model" in completed.stdout
    assert card.quality.macro_f1 > 0.8
    assert (card.distress_type, card.data_credit) == ("crack", "Made up.")


def test_level_without_photos_is_an_error_unless_adapting(
    trained_model, dataset, confabn, tmp_path
):
    for name in "CB":
        shutil.copytree(dataset / "photos" / name, tmp_path / "photos" / name)
    arguments = ["train", tmp_path / "photos", "--out", tmp_path / "own.pt", "--levels", "C,B,A"]
    assert "No training photo is A" in confabn(*arguments, status=2).stderr
    assert "Kept the starting model" in confabn(*arguments, "--from", trained_model).stderr
    assert read_checkpoint(tmp_path / "own.pt").card.levels == LEVELS


def test_student_learns_from_teacher(trained_model, dataset, confabn, tmp_path):
    options = ["--out", tmp_path / "small.pt", "--teacher", trained_model, *OPTIONS]
    confabn("train", dataset / "levels.csv", *options)
    assert read_checkpoint(tmp_path / "small.pt").card.quality.macro_f1 > 0.8
    # The dataset has no masks, so only the teacher's maps can have trained this layer.
    assert read_weights(tmp_path / "small.pt")["model.attention.correction.weight"].any()


def test_all_problems_are_listed_before_training_and_no_photo_is_modified(
    dataset, confabn, tmp_path
):
    jpeg = (dataset / "photos/A/0.jpg").read_bytes()
    files = {"a.jpg": jpeg, "copy.jpg": jpeg, "cut.jpg": jpeg[:-300], "b.jpg": jpeg + b" "}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    rows = "a.jpg,A,\ncopy.jpg,B,\ncut.jpg,A,\ngone.jpg,A,\nb.jpg,Z,\nb.jpg,A,gone.png\n"
    (tmp_path / "labels.csv").write_text(f"path,level,mask\n{rows}")
    errors = confabn(
        "train", "labels.csv", "--out", "x.pt", *OPTIONS, cwd=tmp_path, status=2
    ).stderr
    assert all(
        phrase in errors for phrase in ("5 problems", "same photo", "truncated", "'Z'", "gone.png")
    )
    assert {name: (tmp_path / name).read_bytes() for name in files} == files
