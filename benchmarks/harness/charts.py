"""The bar charts in the docs."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure


def draw_bars(
    path: Path,
    label: str,
    values: Mapping[str, float],
    intervals: Mapping[str, tuple[float, float]] | None = None,
) -> None:
    """The first bar is confabn's, and is highlighted."""
    figure = Figure((6.4, 0.8 + 0.36 * len(values)), layout="constrained")
    axes, lengths = figure.subplots(), list(values.values())
    errors = np.abs(np.array(list(intervals.values())).T - lengths) if intervals else None
    colors = ["#1f56c9"] + ["#a9b3c1"] * (len(values) - 1)
    axes.bar_label(
        axes.barh(list(values), lengths, xerr=errors, color=colors), fmt="%.3g", padding=4
    )
    axes.set(xlabel=label, yinverted=True, xmargin=0.15)
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
