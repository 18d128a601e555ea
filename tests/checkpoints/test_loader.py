from contextlib import suppress

import pytest
from hypothesis import given

from confabn.checkpoints.loader import read_checkpoint
from confabn.errors import ConfabnError
from tests.support.color_model import LEVELS, make_color_checkpoint
from tests.support.fuzzing import corrupted_files, seeded


@seeded
@given(data=corrupted_files([make_color_checkpoint()]))
def test_corrupt_file_gives_original_card_or_confabn_error(tmp_path, data):
    (tmp_path / "model.pt").write_bytes(data)
    with suppress(ConfabnError):
        assert read_checkpoint(tmp_path / "model.pt").card.levels == LEVELS


def test_newer_format_version_is_rejected(tmp_path):
    (tmp_path / "model.pt").write_bytes(make_color_checkpoint(format_version=4))
    with pytest.raises(ConfabnError, match="Upgrade confabn"):
        read_checkpoint(tmp_path / "model.pt")
