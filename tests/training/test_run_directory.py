import pytest

from confabn.checkpoints.loader import compute_version
from confabn.errors import ConfabnError
from confabn_training.data.labels import Example
from confabn_training.run_directory import RunDirectory


def publish_checkpoint(output_path, checkpoint, split):
    run = RunDirectory.from_checkpoint_path(output_path)
    run.publish(output_path, checkpoint, [Example("a.jpg", 0, split=split)], ["good"], None)
    return run


def test_replaced_checkpoint_keeps_its_split_after_being_restored(tmp_path):
    publish_checkpoint(output_path := tmp_path / "ours.pt", b"first", "train")
    run = publish_checkpoint(output_path, b"second", "test")
    (backup_path,) = run.path.glob("replaced/*.pt")
    assert (backup_path.read_bytes(), output_path.read_bytes()) == (b"first", b"second")
    assert "train" in RunDirectory.from_checkpoint_path(backup_path).labels_path.read_text()
    assert (
        "train"
        in RunDirectory.from_checkpoint_version(
            output_path, compute_version(b"first")
        ).labels_path.read_text()
    )
    assert (
        "test"
        in RunDirectory.from_checkpoint_version(
            output_path, compute_version(b"second")
        ).labels_path.read_text()
    )


def test_unfinished_fold_is_discarded_only_with_restart(tmp_path):
    run = RunDirectory(tmp_path)
    run.initialize({"seed": 0}, restart=False)
    (state_path := run.create_fold(1).state_path).touch()
    with pytest.raises(ConfabnError, match="--restart"):
        run.initialize({"seed": 1}, restart=False)
    run.initialize({"seed": 1}, restart=True)
    assert not state_path.exists()
