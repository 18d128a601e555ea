"""Quick in-process runs of the commands. `test_training.py` has the end-to-end tests."""

import json

import pytest

from confabn.checkpoints.loader import read_checkpoint
from confabn.errors import ConfabnError
from confabn_training.commands import evaluate, train
from tests.training.synthetic_data import LEVELS, write_photos


def test_trained_checkpoint_is_evaluated_on_the_test_split(tmp_path, capsys):
    table, output_path = write_photos(tmp_path, 7) / "labels.csv", tmp_path / "rust.pt"
    options = {"backbone": "test_resnet", "pretrained": False, "input_size": 64, "epochs": 1}
    train(table, ",".join(LEVELS), output_path, **options)
    card = read_checkpoint(output_path).card
    assert (card.distress_type, card.levels, card.quality.photo_count) == ("rust", LEVELS, 3)
    assert "Too few photos for a guarantee" in capsys.readouterr().err

    evaluate(str(output_path), table, output_format="json")
    result = json.loads(capsys.readouterr().out)
    assert (result["photo_count"], result["review_rate"]) == (3, 1)


def test_every_invalid_option_is_reported_with_its_flag_and_value(tmp_path):
    with pytest.raises(ConfabnError, match=r"--input-size is 8: .*64\. --batch-size is 1: .*2\."):
        train(tmp_path, "a,b", tmp_path / "model.pt", input_size=8, batch_size=1)
