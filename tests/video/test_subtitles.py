"""The subtitle formats of DJI's drones."""

import pytest

from confabn.video.sources.subtitles import SubtitlePositions, parse_position


@pytest.mark.parametrize(
    "text",
    [
        '<font size="28">FrameCnt: 1\n[iso: 100] [latitude: -33.85] [longitude: 18.4] [rel_alt: 1]',
        "[iso : 110] [latitude : -33.85] [longtitude : 18.4] [altitude: 14.6] </font>",
        "HOME(18.3,-33.9) 2026.05.04 13:20:07\nGPS(18.4,-33.85,16) BAROMETER:1.9",
        "F/2.8, SS 206.14, ISO 150, EV 0, GPS (18.4, -33.85, 10), D 2.80m, H 0.00m",
        "F/6.3, SS 60, RTK (18.4, -33.85, 28), HOME (18.3, -33.9, 103.55m), D 75.36m",
        "2026.05.04 13:20:07\nGPS(-33.85,18.4,0.0M) BAROMETER:0.3M",
    ],
    ids=["Mavic 3", "Mavic 2", "Mavic Pro", "Mini", "Phantom 4 RTK", "Matrice 300"],
)
def test_position_formats(text):
    assert parse_position(text) == (-33.85, 18.4)


@pytest.mark.parametrize(
    "text", ["[latitude: 0.000000] [longitude: 0.000000]", "GPS (n/a, n/a, 0)", "GPS(200,95,3)", ""]
)
def test_cue_without_a_fix_has_no_position(text):
    assert parse_position(text) == (None, None)


@pytest.mark.parametrize(("name", "encoding"), [("a.SRT", "utf-8-sig"), ("a.srt", "utf-16")])
def test_position_is_the_current_cue(tmp_path, name, encoding):
    (tmp_path / name).write_text(
        "1\n00:00:59,000 --> 00:00:60,000\nGPS(1,2,9)\n\n"
        "2\n00:01:00,000 --> 00:01:01,000\nGPS(3,4,9)",
        encoding,
        newline="\r\n",
    )
    positions = SubtitlePositions(tmp_path / "a.mp4")
    assert [positions.get_position(time) for time in (10, 59.9, 60, 61.5, 70)] == [
        (None, None),
        (2, 1),
        (4, 3),
        (4, 3),
        (None, None),
    ]


def test_first_cue_at_one_second_applies_to_the_first_frame(tmp_path):
    (tmp_path / "a.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nGPS(1,2,9)")
    assert SubtitlePositions(tmp_path / "a.mp4").get_position(0) == (2, 1)
