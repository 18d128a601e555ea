from dataclasses import replace

from confabn.assessment import Outcome, VideoFrame
from confabn.cli.run.table import Table
from confabn.errors import GradingError, Reason
from confabn.results.rows import ModelSpec
from tests.support.fake_grader import ASSESSMENTS, CRACK, THIN_CRACK
from tests.support.fake_reports import LEVELS, make_assessment, make_disputed, make_not_applicable


def format_lines(model_names, *outcomes):
    models = {name: ModelSpec("", LEVELS[name]) for name in model_names}
    table = Table(models, ["a.png"], has_cracks="crack" in models)
    text = "".join(map(table.format_outcome, outcomes))
    return [" ".join(line.replace("0x0", "").split()) for line in text.splitlines()]


def test_not_applicable_levels_and_disputed_probabilities_are_hidden():
    lines = format_lines(
        LEVELS,
        Outcome("a.png", (make_not_applicable("severe"), make_disputed())),
        Outcome("b.png", (make_not_applicable("poor"), make_not_applicable("sound"))),
        Outcome("c.png", (make_assessment("good"), make_assessment("sound"))),
    )
    assert lines[1:] == [
        "a.png corrosion n/a",
        "a.png crack sound disputed 0.0% 1 sound to cracked may be more severe",
        "b.png corrosion n/a unfamiliar",
        "b.png crack n/a unfamiliar",
        "c.png corrosion good 80% 0.0% 0 good",
        "c.png crack sound 80% 0.0% 0 sound",
    ]


def test_cracks_have_total_length_and_largest_width():
    unscaled = make_assessment("cracked", findings=(THIN_CRACK._replace(length_mm=None),))
    header, *rows = format_lines(
        ["crack"], Outcome("a.png", (ASSESSMENTS["crack"],)), Outcome("b.png", (unscaled,))
    )
    assert header.endswith("plausible size length width class review")
    assert rows[0].endswith("64x48 21 mm 0.80 mm moderate width uncertain")
    assert rows[1].endswith("52 px too thin")


def test_video_adds_its_columns_under_a_new_header():
    assessment = replace(ASSESSMENTS["crack"], findings=(CRACK._replace(defect_id=7),))
    blurred = GradingError(Reason.VIDEO_BLURRED, "Blurred.")
    lines = format_lines(
        ["crack"],
        Outcome("a.png", (assessment,)),
        Outcome("v.mp4", (assessment,), frame=VideoFrame(45, 1.5, b"", 43.075, 141.3375)),
        Outcome("v.mp4", error=blurred, frame=VideoFrame(60, 2.0)),
    )
    assert lines[2].endswith("class frame time defects position review")
    assert lines[3].endswith("moderate 45 1.50 s 7 43.07500,141.33750 width uncertain")
    assert lines[4] == "v.mp4 crack failed 60 2.00 s Blurred."
