import pytest

from confabn.checkpoints.loader import BUNDLED_MODELS
from confabn.errors import ConfabnError, GradingError
from confabn.grading.models.default import DEFAULT_MODEL_FILE, resolve_default_model
from confabn.grading.models.registry import ModelRegistry, ServedModel
from confabn.grading.models.repository import ModelRepository
from tests.grading.test_model_independence import build_model


class Replica:
    """A model directory's follower. A checkpoint loads if its text is "complete"."""

    def __init__(self, directory, default_model=None):
        self.registry = ModelRegistry()
        self.repository = ModelRepository(directory, self, default_model)

    async def load_model(self, path):
        if path.read_text() != "complete":
            raise ConfabnError(f"{path} is half written.")
        return build_model(path.stem, 32).info

    async def publish_models(self, models, default_name):
        self.registry.set_models([ServedModel(model, None) for model in models], default_name)

    async def refresh(self):
        for _ in range(2):  # A change is applied once two scans agree.
            await self.repository.refresh()

    def get_default(self):
        """The model that grades a request without a name, or the error's reason."""
        try:
            return self.registry.find_models([])[0].info.name
        except GradingError as error:
            return error.reason


async def start_replica(directory, default_model=None):
    replica = Replica(directory, default_model)
    await replica.repository.load()
    return replica


def write_checkpoints(directory, *names):
    for name in names:
        (directory / f"{name}.pt").write_text("complete")


async def test_option_takes_precedence_over_file(tmp_path):
    write_checkpoints(tmp_path, "crack", "rust")
    (tmp_path / DEFAULT_MODEL_FILE).write_text("rust\n")
    assert (await start_replica(tmp_path)).get_default() == "rust"
    assert (await start_replica(tmp_path, "crack")).get_default() == "crack"


async def test_default_survives_emptied_and_refilled_directory(tmp_path):
    write_checkpoints(tmp_path, "rust")
    replica = await start_replica(tmp_path)
    assert replica.get_default() == "rust"
    (tmp_path / "rust.pt").unlink()
    await replica.refresh()
    write_checkpoints(tmp_path, "crack")
    await replica.refresh()
    assert replica.get_default() == "MODEL_NOT_FOUND"
    write_checkpoints(tmp_path, "rust")
    await replica.refresh()
    assert replica.get_default() == "rust"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["crack.pt", "rust.pt"]


async def test_half_copied_file_at_start_leaves_no_default(tmp_path):
    write_checkpoints(tmp_path, "crack")
    (tmp_path / "corrosion.pt").write_text("comp")
    replica = await start_replica(tmp_path)
    assert replica.get_default() == "MODEL_NOT_NAMED"
    (tmp_path / "corrosion.pt").unlink()
    await replica.refresh()
    assert replica.get_default() == "MODEL_NOT_NAMED"


async def test_replica_started_during_swap_waits_for_named_default(tmp_path, caplog):
    write_checkpoints(tmp_path, "crack")
    (tmp_path / DEFAULT_MODEL_FILE).write_text("rust\n")
    replica = await start_replica(tmp_path)
    assert replica.get_default() == "MODEL_NOT_FOUND"
    assert "default model is not loaded" in caplog.text
    write_checkpoints(tmp_path, "rust")
    await replica.refresh()
    assert replica.get_default() == "rust"


def test_unreadable_default_model_file_is_an_error(tmp_path):
    (tmp_path / DEFAULT_MODEL_FILE).write_text("rust", "utf-16")
    with pytest.raises(ConfabnError, match="--default-model"):
        resolve_default_model(tmp_path, ["crack"])


def test_corrosion_is_default_only_of_bundled_directory(tmp_path):
    assert resolve_default_model(BUNDLED_MODELS, ["corrosion", "crack"]) == "corrosion"
    assert resolve_default_model(tmp_path, ["corrosion", "crack"]) == ""
