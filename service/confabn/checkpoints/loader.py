"""Finds and reads checkpoints: one TorchScript file with its model card inside."""

import hashlib
import io
import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from confabn.checkpoints.card import FORMAT_VERSION, ModelCard
from confabn.errors import ConfabnError
from confabn.imaging.discovery import is_system_file
from confabn.validation import format_validation_error

BUNDLED_MODELS = Path(__file__).with_name("bundled")
DEFAULT_BUNDLED_MODEL = "corrosion"
CARD_FILE = "card.json"


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint's bytes, read once, so that `version` identifies exactly what runs."""

    name: str
    version: str
    card: ModelCard
    data: bytes = field(repr=False)


def list_checkpoints(directory: Path) -> list[Path]:
    paths = (path for path in directory.iterdir() if path.suffix.lower() == ".pt")
    return sorted(path for path in paths if path.is_file() and not is_system_file(path.name))


def find_checkpoint(name_or_path: str | None) -> Path:
    """Resolves a path or a bundled model's name. None means `DEFAULT_BUNDLED_MODEL`."""
    bundled = {path.stem: path for path in list_checkpoints(BUNDLED_MODELS)}
    name_or_path = name_or_path or DEFAULT_BUNDLED_MODEL
    if Path(name_or_path).is_file():
        return Path(name_or_path)
    if name_or_path in bundled:
        return bundled[name_or_path]
    raise ConfabnError(
        f"There is no model {name_or_path!r}. Give the path of a .pt file, "
        f"or a bundled model's name: {', '.join(bundled)}."
    )


def read_checkpoint(path: Path) -> Checkpoint:
    """Validates the archive's checksums, format version and card. Runs none of its code."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ConfabnError(f"Can't read {path}: {error.strerror}. Check the path.") from error
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if corrupt_name := archive.testzip():
                raise zipfile.BadZipFile(corrupt_name)
            root = archive.namelist()[0].partition("/")[0]
            fields = json.loads(archive.read(f"{root}/extra/{CARD_FILE}"))
        is_newer = fields["format_version"] > FORMAT_VERSION
    except Exception as error:  # A corrupt archive can raise almost any exception.
        raise ConfabnError(
            f"{path} is corrupt, incomplete or not a confabn checkpoint. "
            "Copy it again, or make one with `confabn train`."
        ) from error
    if is_newer:
        raise ConfabnError(
            f"{path} has format version {fields['format_version']}, and this confabn reads up to "
            f"{FORMAT_VERSION}. Upgrade confabn."
        )
    try:
        card = ModelCard.model_validate(fields)
    except ValidationError as error:
        raise ConfabnError(
            f"{path} has an invalid model card. {format_validation_error(error)} "
            "Export it again with `confabn train`."
        ) from error
    return Checkpoint(path.stem, compute_version(data), card, data)


def compute_version(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]
