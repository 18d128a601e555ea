"""Runs `confabn grade` in this process, in a temporary directory, with a fake grader."""

from pathlib import Path

import pytest
from typer import Exit

import confabn
from confabn.cli.grade import grade
from confabn.errors import GradingError, Reason
from tests.support.color_model import make_numbered_photo
from tests.support.fake_grader import FakeGrader

PATH_OPTIONS = ("files_from", "output", "report", "summary")


class RecordingGrader(FakeGrader):
    def __init__(self):
        super().__init__()
        self.graded_ids, self.failing_ids = [], set()
        self.before_photo = lambda photo_id: None

    def grade_input(self, named, model_names):
        self.before_photo(named.id)
        self.graded_ids.append(named.id)
        if named.id in self.failing_ids:
            named = named._replace(photo=GradingError(Reason.ENGINE_FAILED, "The engine failed."))
        return super().grade_input(named, model_names)


@pytest.fixture
def grader(monkeypatch):
    fake = RecordingGrader()

    def select_models(models, **_):
        fake.model_names, fake.graded_ids = tuple(models), []
        return fake

    monkeypatch.setattr(confabn, "Grader", select_models)
    return fake


@pytest.fixture
def write_photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_files(*names):
        for name in names:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(make_numbered_photo(0))
        return list(names)

    return write_files


@pytest.fixture
def run_grade(grader, write_photos):
    """Takes the command's parameters, with both models by default. Returns the exit status."""

    def run_command(*photos, **options):
        options |= {name: Path(options[name]) for name in PATH_OPTIONS if name in options}
        try:
            grade(list(map(Path, photos)), **{"model": ["corrosion", "crack"]} | options)
        except Exit as exit_request:
            return exit_request.exit_code
        return 0

    return run_command
