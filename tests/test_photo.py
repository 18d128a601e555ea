import os
from pathlib import Path

import pytest

from confabn.errors import GradingError, Reason
from confabn.photo import Region, parse_region, read_photo


@pytest.mark.parametrize(
    "text",
    ["0,2,3,4", " 0 , 2, 3 ,4\n", "0 2 3 4", "(0, 2, 3, 4)", "[0,+2,3,4]", "\uff10\uff0c2,3,4"],
)
def test_parse_region_accepts_common_notations(text):
    assert parse_region(text) == Region(0, 2, 3, 4)


@pytest.mark.parametrize(
    "text",
    ["", "1,2,3", "1,2,3,4,5", "1,,3,4", "1.5,2,3,4", "-1,2,3,4", "1,2,0,4", f"0,0,{2**31},1"],
)
def test_parse_region_error_includes_value(text):
    with pytest.raises(GradingError) as raised:
        parse_region(text)
    assert raised.value.reason is Reason.REGION_INVALID
    assert repr(text) in raised.value.message


def test_pipe_and_endless_device_do_not_block_reading(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    assert read_photo(tmp_path / "pipe.jpg") == b""
    with pytest.raises(GradingError, match="limit is 100 "):
        read_photo(Path("/dev/zero"), 100)
