"""Figures as SVG."""

import io
import re
import warnings
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from scb_dask.audio.clip import RATE
from scb_dask.report.colours import class_colours
from scb_dask.report.findings import Example

# For series, not classes: Okabe and Ito's colours, which colour-blind readers can tell apart, then two of Tol's.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#555555", "#332288", "#999933"]
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "scb",
    # A dollar sign in a label is text.
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "axes.prop_cycle": cycler(color=COLOURS),
}
WIDTH = 5.6
MARKERS = "osD^vP<>"
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")
WAVEFORM_POINTS = 500
LONGEST_NAME = 40
# A scale of percentages spans at least this, or noise would look like an effect.
LEAST_POINTS = 10
ERROR_BARS: Any = {"elinewidth": 1, "capsize": 2}


class Bounded(NamedTuple):
    """Three tables of one shape."""

    values: pd.DataFrame
    low: pd.DataFrame
    high: pd.DataFrame

    @property
    def errors(self) -> np.ndarray:
        """Below and above, by (side, row, column)."""
        low, high = (own.reindex_like(self.values) for own in (self.low, self.high))
        return np.array([self.values - low, high - self.values], float).clip(0)


def as_svg(draw: Callable[..., Figure]) -> Callable[..., str]:
    @wraps(draw)
    def drawn(*arguments: Any, **options: Any) -> str:
        text = io.StringIO()
        # The reader's browser picks the fonts, so a glyph that matplotlib lacks does not matter.
        with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):
            draw(*arguments, **options).savefig(text, format="svg", metadata={"Date": None})
        return NOT_XML.sub(" ", text.getvalue())

    return drawn


def _axes(height: float, width: float = WIDTH) -> tuple[Figure, Any]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.add_subplot()


def _errors(table: pd.DataFrame) -> np.ndarray:
    """From the first columns: a value, and its lower and upper bound."""
    value, low, high = table.to_numpy(float).T[:3]
    return np.array([value - low, high - value]).clip(0)


def _widened(low: float, high: float) -> tuple[float, float]:
    # A correlation is not in percent.
    margin = max((LEAST_POINTS if high > 1.5 else LEAST_POINTS / 100) - (high - low), 0) / 2
    return low - margin, high + margin


@as_svg
def heat_map(table: pd.DataFrame, text: pd.DataFrame | None, scale: tuple[float, float] | None, places: int) -> Figure:
    """`text` is what each cell shows. By default that is its value, and the colours span the values."""
    longest = max(len(str(name)) for name in table.columns)
    figure, axes = _axes(1.0 + 0.3 * len(table) + 0.05 * longest, max(WIDTH, 1.6 + 0.45 * table.shape[1]))
    values = table.to_numpy(float)
    low, high = scale or _widened(np.nanmin(values), np.nanmax(values))
    mesh = axes.pcolormesh(values, cmap="Blues", vmin=low, vmax=high, edgecolors="white", linewidth=1)
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            shown = f"{value:.{places}f}" if text is None else text.iat[row, column]
            ink = "white" if mesh.norm(value) > 0.6 else "black"
            axes.text(column + 0.5, row + 0.5, shown, ha="center", va="center", color=ink, in_layout=False)
    slanted = {"rotation": 35, "ha": "right"} if longest * table.shape[1] > 45 else {}
    axes.set_xticks(np.arange(table.shape[1]) + 0.5, map(str, table.columns), **slanted)
    axes.set_yticks(np.arange(len(table)) + 0.5, map(str, table.index))
    axes.set(xlabel=table.columns.name, ylabel=table.index.name, frame_on=False, ylim=(len(table), 0))
    axes.tick_params(length=0)
    return figure


@as_svg
def curves(lines: Bounded, measure: str, whole_clip: float | None) -> Figure:
    """A line for each row, across the columns."""
    figure, axes = _axes(3.2)
    table, errors = lines.values, lines.errors
    # Side by side, so that the error bars do not hide each other.
    shifts = 0.012 * np.ptp(table.columns) * (np.arange(len(table)) - (len(table) - 1) / 2)
    for index, (name, values) in enumerate(table.iterrows()):
        has = values.notna().to_numpy()
        style = {"marker": MARKERS[index % len(MARKERS)], "label": f"{table.index.name} = {name:g}"}
        axes.errorbar(table.columns[has] + shifts[index], values[has], errors[:, index, has], **style, **ERROR_BARS)
    if whole_clip is not None:
        axes.axhline(whole_clip, color="black", linestyle="--", linewidth=1, label="whole clip")
    axes.set(xlabel=table.columns.name, ylabel=measure, xticks=table.columns, ylim=_widened(*axes.get_ylim()))
    figure.legend(loc="outside right upper")
    return figure


@as_svg
def grouped_bars(heights: Bounded, measure: str, perfect: float) -> Figure:
    """A group for each row, and a bar for each column that it has."""
    figure, axes = _axes(3.2)
    table, errors = heights.values, heights.errors
    present = table.notna().to_numpy()
    width = 0.8 / present.sum(axis=1).max()
    positions = np.arange(len(table))[:, None] + width * (
        present.cumsum(axis=1) - (present.sum(axis=1)[:, None] + 1) / 2
    )
    for index, (name, values) in enumerate(table.items()):
        bars = axes.bar(
            positions[:, index], values, 0.92 * width, yerr=errors[:, :, index], error_kw=ERROR_BARS, label=name
        )
        if present.sum() <= 16:
            axes.bar_label(bars, fmt="%.0f" if perfect > 1 else "%.2f", fontsize=8, label_type="center", color="white")
    axes.set_xticks(range(len(table)), table.index)
    axes.set(xlabel=table.index.name, ylabel=measure, ylim=(min(table.min().min(), 0), 1.05 * perfect))
    figure.legend(loc="outside upper center", ncols=4)
    return figure


@as_svg
def ranked_bars(values: pd.Series, measure: str, form: str) -> Figure:
    figure, axes = _axes(0.8 + 0.22 * len(values))
    axes.bar_label(axes.barh(range(len(values)), values), fmt=form, padding=2, fontsize=8)
    axes.set_yticks(range(len(values)), values.index, fontsize=8)
    axes.set(xlabel=measure, ylim=(len(values) - 0.4, -0.6), xlim=(0, 1.15 * values.max() or 1))
    return figure


@as_svg
def intervals(table: pd.DataFrame, measure: str) -> Figure:
    """A dot and its interval for each row."""
    figure, axes = _axes(0.9 + 0.28 * len(table))
    axes.errorbar(table.iloc[:, 0], range(len(table)), xerr=_errors(table), fmt="o", **ERROR_BARS)
    axes.set_yticks(range(len(table)), [str(name)[:LONGEST_NAME] for name in table.index])
    axes.set(xlabel=measure, ylim=(len(table) - 0.4, -0.6), xlim=_widened(*axes.get_xlim()))
    axes.grid(axis="x", color="#dde2e7")
    return figure


@as_svg
def learning_curve(table: pd.DataFrame, measure: str) -> Figure:
    figure, axes = _axes(3.2)
    axes.errorbar(table.index, table.iloc[:, 0], _errors(table), marker="o", **ERROR_BARS)
    axes.set(xscale="log", xlabel=table.index.name, ylabel=measure, ylim=_widened(*axes.get_ylim()))
    axes.set_xticks(table.index, [f"{size:g}" for size in table.index])
    axes.minorticks_off()
    return figure


@as_svg
def scatter(true: np.ndarray, predicted: np.ndarray, name: str) -> Figure:
    figure, axes = _axes(4.2)
    axes.plot(true, predicted, ".", alpha=float(np.clip(300 / len(true), 0.2, 0.8)), markeredgewidth=0)
    ends = [min(true.min(), predicted.min()), max(true.max(), predicted.max())]
    axes.plot(ends, ends, color="black", linestyle="--", linewidth=1)
    axes.set(xlabel=f"true {name}", ylabel=f"predicted {name}", aspect="equal")
    return figure


@as_svg
def roc(by_class: Mapping[str, pd.DataFrame]) -> Figure:
    figure, axes = _axes(4.2)
    lines = [axes.plot(100 - curve["specificity"], curve["sensitivity"])[0] for curve in by_class.values()]
    axes.plot([0, 100], [0, 100], color="black", linestyle="--", linewidth=1)
    axes.set(xlabel="100 - specificity, %", ylabel="sensitivity, %", aspect="equal")
    names = [f"{name[:LONGEST_NAME]}, AUC {curve['AUC'].iloc[0]:.2f}" for name, curve in by_class.items()]
    axes.legend(lines, names, loc="lower right")
    return figure


@as_svg
def subclips(example: Example, classes: list[str]) -> Figure:
    figure = Figure((WIDTH, 1.8 + 0.3 * len(example.labels)), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=[1.2, 0.3 * len(example.labels)])
    peaks = [np.abs(part).max() for part in np.array_split(example.signal, WAVEFORM_POINTS)]
    seconds = len(example.signal) / RATE
    above.fill_between(np.linspace(0, seconds, len(peaks)), np.negative(peaks), peaks, color="#555555", linewidth=0)
    above.set_axis_off()
    colours = class_colours(classes)
    for row, (start, end) in enumerate(example.windows / RATE):
        label = example.labels[row]
        below.barh(row, end - start, left=start, color=colours[label], alpha=0.45)
        below.text(
            (start + end) / 2, row, f"{label} {example.strengths[row]:.2f}", ha="center", va="center", fontsize=9
        )
    below.set_yticks(range(len(example.labels)), range(1, len(example.labels) + 1))
    below.set(xlabel="seconds", ylabel="sub-clip", xlim=(0, seconds), ylim=(len(example.labels) - 0.4, -0.6))
    return figure
