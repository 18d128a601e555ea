"""Loads a checkpoint into an engine, and checks that it runs."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from confabn.checkpoints.card import ModelCard
from confabn.checkpoints.loader import Checkpoint, read_checkpoint
from confabn.engines.factory import create_engine
from confabn.engines.interface import Engine
from confabn.engines.options import EngineChoice, Precision
from confabn.errors import ConfabnError
from confabn.grading.scan.planning import ScanPlan, plan_scan
from confabn.grading.scan.scanner import Scanner
from confabn.imaging.decoding import DecodedImage
from confabn.photo import Region


@dataclass(frozen=True, eq=False)
class ModelInfo:
    """All of a loaded model but its engine, which may be in another process."""

    name: str
    version: str
    card: ModelCard
    engine_name: str

    @property
    def key(self) -> str:
        return make_model_key(self.name, self.version)

    def plan_scan(self, size: tuple[int, int], *, enabled: bool) -> ScanPlan:
        return plan_scan(size, self.card, enabled=enabled)

    def start_scan(self, image: DecodedImage, region: Region, plan: ScanPlan) -> Scanner:
        return Scanner(image, region, plan.layout, self.card)


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    version: str
    card: ModelCard
    engine: Engine

    @cached_property
    def info(self) -> ModelInfo:
        return ModelInfo(self.name, self.version, self.card, self.engine.name)


def make_model_key(name: str, version: str) -> str:
    """Identifies a model during a reload, when two versions of it are loaded."""
    return f"{name}@{version}"


def load_model(path: Path, engine: EngineChoice = "auto", precision: Precision = "auto") -> Model:
    """Any fault in the file is raised as a `ConfabnError`."""
    return create_model(read_checkpoint(path), path, engine, precision)


def create_model(
    checkpoint: Checkpoint, path: Path, engine_choice: EngineChoice, precision: Precision
) -> Model:
    """`path` is only for error messages."""
    card, size = checkpoint.card, checkpoint.card.input_size
    try:
        engine = create_engine(
            checkpoint.data, size, engine_choice, precision, int8=card.allows_int8
        )
        outputs = engine.run([np.full((size, size, 3), 128, np.uint8)])
    except ConfabnError:
        raise
    except Exception as error:
        cause = str(error).strip().rpartition("\n")[2]
        raise ConfabnError(f"{path} can't be run: {cause}. Export it again.") from error
    if outputs.p_per.shape != (1, len(card.levels)):
        raise ConfabnError(
            f"{path}: p_per has shape {outputs.p_per.shape}, expected (1, {len(card.levels)}) from "
            "card.levels. Export it again."
        )
    for name, output in outputs._asdict().items():
        if not np.isfinite(output).all():
            raise ConfabnError(f"{path}: the output {name} is not finite. Train it again.")
    return Model(checkpoint.name, checkpoint.version, card, engine)
