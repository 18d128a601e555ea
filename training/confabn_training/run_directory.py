"""The directory next to a checkpoint that holds a run's settings, split, progress and plots."""

import csv
import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from confabn.checkpoints.loader import compute_version
from confabn.errors import ConfabnError
from confabn.system.csv_escaping import escape_cell
from confabn.system.files import write_atomically
from confabn.system.terminal import print_message
from confabn_training.data.labels import Example
from confabn_training.data.tables import COLUMNS

Arrays = Mapping[str, NDArray[Any]]


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.cache_directory = path / "cache"
        self.labels_path = path / "labels.csv"
        self.held_out_path = path / "held-out.npz"
        self.weights_path = path / "best.weights"
        self.state_path = path / "resume.state"
        self.history_path = path / "history.json"
        self._settings_path = path / "settings.json"
        self._folds_directory = path / "folds"
        self._replaced_directory = path / "replaced"

    @classmethod
    def from_checkpoint_path(cls, checkpoint: Path) -> "RunDirectory":
        return cls(checkpoint.absolute().with_suffix(".run"))

    @classmethod
    def from_checkpoint_version(cls, checkpoint: Path, version: str) -> "RunDirectory":
        """The directory with this version's split, even if it was replaced and then restored."""
        run = cls.from_checkpoint_path(checkpoint)
        backup = cls.from_checkpoint_path(run._get_backup_path(checkpoint, version))
        return backup if backup.labels_path.exists() else run

    def create_fold(self, number: int) -> "RunDirectory":
        (path := self._folds_directory / str(number)).mkdir(parents=True, exist_ok=True)
        return RunDirectory(path)

    def initialize(self, settings: Mapping[str, Any], *, restart: bool) -> None:
        """Save `settings`. Keep earlier progress only if its settings are identical."""
        text = json.dumps(settings, indent=2)
        previous = {}
        if self._settings_path.exists():
            previous = json.loads(self._settings_path.read_bytes())
        changed_keys = [
            key for key, value in json.loads(text).items() if previous.get(key) != value
        ]
        fold_states = self._folds_directory.glob(f"*/{self.state_path.name}")
        is_unfinished = self.state_path.exists() or any(fold_states)
        if changed_keys and is_unfinished and not restart:
            raise ConfabnError(
                f"{self.path} holds an unfinished run with other settings "
                f"({', '.join(changed_keys)}). Repeat its command to resume it, or add --restart "
                "to discard it."
            )
        if changed_keys or restart:
            for path in (self.history_path, self.state_path, self.weights_path):
                path.unlink(missing_ok=True)
            shutil.rmtree(self._folds_directory, ignore_errors=True)
        self.write_text(self._settings_path, text)

    def finish_fold(self, outputs: Arrays) -> None:
        """Save a fold's outputs on its held-out photos, and delete its weights."""
        self._save_held_out(outputs)
        for path in (self.state_path, self.history_path, self.weights_path):
            path.unlink()

    def publish(
        self,
        output_path: Path,
        checkpoint: bytes,
        examples: Sequence[Example],
        levels: Sequence[str],
        held_out: Arrays | None,
    ) -> None:
        """Write the checkpoint and its split together, so an interrupted run changes neither."""
        self.path.mkdir(parents=True, exist_ok=True)
        if output_path.exists() and (previous := output_path.read_bytes()) != checkpoint:
            self._back_up(output_path, previous)
        with write_atomically(output_path) as temp_path:
            temp_path.write_bytes(checkpoint)
            self._save_split(examples, levels)
            self.held_out_path.unlink(missing_ok=True)
            if held_out:
                self._save_held_out(held_out)

    def _get_backup_path(self, checkpoint: Path, version: str) -> Path:
        return self._replaced_directory / f"{checkpoint.stem}-{version}.pt"

    def _back_up(self, output_path: Path, checkpoint: bytes) -> None:
        backup_path = self._get_backup_path(output_path, compute_version(checkpoint))
        if not backup_path.exists():
            directory = RunDirectory.from_checkpoint_path(backup_path).path
            directory.mkdir(parents=True, exist_ok=True)
            for path in filter(Path.exists, (self.labels_path, self.held_out_path)):
                shutil.copy(path, directory)
            with write_atomically(backup_path) as temp_path:
                temp_path.write_bytes(checkpoint)
        print_message(
            f"This replaces {output_path}. The earlier checkpoint is kept as {backup_path}."
        )

    def _save_held_out(self, arrays: Arrays) -> None:
        with write_atomically(self.held_out_path) as temp_path, temp_path.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)

    def _save_split(self, examples: Sequence[Example], levels: Sequence[str]) -> None:
        with (
            write_atomically(self.labels_path) as temp_path,
            temp_path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
        ):
            writer = csv.writer(file)
            writer.writerow(COLUMNS)
            for example in examples:
                level = levels[example.level]
                cells = (example.path, level, example.group, example.split, example.mask_path)
                writer.writerow(map(escape_cell, cells))

    def write_text(self, path: Path, text: str) -> None:
        with write_atomically(path) as temp_path:
            temp_path.write_text(text, encoding="utf-8")

    def save_tensors(self, path: Path, tensors: Mapping[str, Any]) -> None:
        with write_atomically(path) as temp_path, temp_path.open("wb") as file:
            torch.save(tensors, file)

    def remove_temp_files(self) -> None:
        """Delete the files that only an unfinished run needs."""
        shutil.rmtree(self.cache_directory, ignore_errors=True)
        for path in (self.state_path, *self.path.glob(".*.part")):
            path.unlink(missing_ok=True)
