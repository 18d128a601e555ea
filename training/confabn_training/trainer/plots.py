"""Draws a run's curves, its distribution of t, and a sheet of attention overlays."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from confabn.checkpoints.outputs import Outputs
from confabn.imaging.decoding import decode_photo
from confabn.imaging.overlay import draw_overlay
from confabn.photo import PhotoInput, read_photo
from confabn_training.data.labels import Example
from confabn_training.trainer.loop import CONFIDENCE_BINS, EpochStats


def draw_plots(
    directory: Path, history: Sequence[EpochStats], examples: Sequence[Example], outputs: Outputs
) -> None:
    """`history` is empty for a model that was refitted on a frozen network."""
    curves_path, confidence_path = directory / "curves.png", directory / "confidence.png"
    if history:
        _plot_curves(history).savefig(curves_path)
        _plot_confidence(history, outputs).savefig(confidence_path)
    else:
        curves_path.unlink(missing_ok=True)
        confidence_path.unlink(missing_ok=True)
    _draw_overlays(examples, outputs).save(directory / "attention.jpg", quality=88)


def _plot_curves(history: Sequence[EpochStats]) -> Figure:
    figure = Figure((10, 3), layout="constrained")
    curves: dict[str, list[Any]] = {
        "Training loss": [epoch["loss"] for epoch in history],
        "Validation cross-entropy": [epoch["val_loss"] for epoch in history],
        "Validation macro-F1": [epoch["val_macro_f1"] for epoch in history],
    }
    curves = {title: values for title, values in curves.items() if None not in values}
    for index, (title, values) in enumerate(curves.items(), start=1):
        axes = figure.add_subplot(1, len(curves), index)
        axes.plot(range(1, len(values) + 1), values, marker="o")
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _plot_confidence(history: Sequence[EpochStats], outputs: Outputs) -> Figure:
    """With 60 epochs, these are the paper's: 1, 10, 20, 30 and 60."""
    epochs = sorted({max(1, len(history) * sixths // 6) for sixths in (0, 1, 2, 3, 6)})
    counts = {f"Epoch {epoch}": np.array(history[epoch - 1]["t_histogram"]) for epoch in epochs}
    counts["Held out"] = np.histogram(outputs.t.clip(0, 1), CONFIDENCE_BINS)[0]
    figure = Figure((1.7 * len(counts) + 0.6, 2.4), layout="constrained")
    panels = figure.subplots(1, len(counts), sharey=True)
    for axes, (title, count) in zip(panels, counts.items(), strict=True):
        axes.bar(CONFIDENCE_BINS[:-1], count / count.sum(), 0.09, align="edge")
        axes.set(title=title, xlabel="confidence t", xlim=(0, 1))
    panels[0].set_ylabel("fraction of photos")
    return figure


def _draw_overlays(
    examples: Sequence[Example], outputs: Outputs, size: int = 224, pairs_per_row: int = 4
) -> Image.Image:
    """Return one row per true level, least severe first, with each photo next to its overlay."""
    level_count = outputs.p_per.shape[1]
    sheet = Image.new("RGB", (2 * pairs_per_row * size, level_count * size), "white")
    for level in range(level_count):
        indices = [index for index, example in enumerate(examples) if example.level == level]
        step = max(1, len(indices) // pairs_per_row)
        for column, index in enumerate(indices[::step][:pairs_per_row]):
            photo = Image.fromarray(
                decode_photo(PhotoInput(read_photo(Path(examples[index].path))), size)
            )
            overlay = draw_overlay(photo, outputs.attention_map[index, 0])
            sheet.paste(photo, (2 * column * size, level * size))
            sheet.paste(overlay, ((2 * column + 1) * size, level * size))
    return sheet
