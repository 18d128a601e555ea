"""The models that `Grader(models)` offers."""

import pytest

from confabn import ConfabnError, Grader, GradingError, Reason
from tests.support.color_model import make_numbered_photo, write_color_model

PHOTO = make_numbered_photo(6)


@pytest.mark.parametrize(
    ("models", "names", "default_name"),
    [
        (None, ("corrosion", "crack"), "corrosion"),
        ("crack", ("crack",), "crack"),
        (["crack", "corrosion", "crack"], ("crack", "corrosion"), "corrosion"),
    ],
)
def test_bundled_models_are_listed_without_loading(
    tmp_path, monkeypatch, models, names, default_name
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "crack").mkdir()
    with Grader(models) as grader:
        listing = grader.list_models()
    assert (grader.model_names, listing.default_model) == (names, default_name)
    assert {model.name: model.engine for model in listing.models} == dict.fromkeys(names, "")


def test_only_requested_models_are_loaded(tmp_path):
    files = [write_color_model(tmp_path, name) for name in ("first", "second")]
    with Grader(files) as grader:
        with pytest.raises(GradingError) as exc_info:
            grader.grade(PHOTO)
        assert exc_info.value.reason == Reason.MODEL_NOT_NAMED
        assert grader.grade(PHOTO, model="second").model == "second"
        assert [bool(model.engine) for model in grader.list_models().models] == [False, True]
    with Grader(tmp_path, default_model="second") as grader:
        assert grader.grade(PHOTO).model == "second"


def test_invalid_file_in_a_directory_fails_only_its_own_calls(tmp_path, caplog):
    write_color_model(tmp_path)
    (tmp_path / "late.pt").write_bytes(b"junk")
    with Grader(tmp_path) as grader:
        assert [model.name for model in grader.list_models().models] == ["color"]
        assert "late.pt is corrupt" in caplog.text
        with pytest.raises(ConfabnError, match=r"late\.pt is corrupt"):
            list(grader.grade_stream([PHOTO] * 3, model="late"))
        assert grader.grade(PHOTO, model="color").level == "poor"
        write_color_model(tmp_path, "late")
        assert grader.grade(PHOTO, model="late").level == "poor"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": "rust"}, "no model 'rust'.*corrosion, crack"),
        ({"models": []}, "models is empty"),
        ({"models": "empty"}, "holds no .pt file"),
        ({"models": "crack.pt"}, "not a confabn checkpoint"),
        ({"models": ["crack", "crack.pt"]}, "2 model files are named crack"),
        ({"default_model": "rust"}, "default_model is 'rust'"),
        ({"precision": "fp16"}, "precision is 'fp16'.*auto, half, fp32"),
        ({"engine": "gpu"}, "engine is 'gpu'"),
        ({"workers": 0}, "workers is 0"),
    ],
)
def test_invalid_argument_is_rejected_at_once(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "crack.pt").write_bytes(b"junk")
    with pytest.raises(ConfabnError, match=message):
        Grader(**arguments)
