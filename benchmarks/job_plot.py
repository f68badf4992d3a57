"""Draws the README's picture from the figures of the jobs."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from .job_cases import EMBEDDING, KERAS, OURS

Rows = Mapping[str, Mapping[str, float]]
_PALE, _DARK, _GREY = "#b9d3ea", "#1f6fb2", "#cccccc"


def _draw_speed(axes: Any, mode: str, rows: Rows) -> None:
    over_same = [row.get(KERAS, row.get(EMBEDDING, 0)) / row[OURS] for row in rows.values()]
    over_best = [row["× the faster"] for row in rows.values()]
    names = [name + ",\nLazyAdam over Adam" * ("hashed" in name) for name in rows]
    pale = axes.barh(names, over_same, color=_PALE, label="Over the same model in Keras")
    axes.barh(names, over_best, color=_DARK, label="Over Keras's fastest rewrite of it")
    pairs = zip(over_best, over_same, strict=True)
    axes.bar_label(pale, [f" {a:.1f}×" + f" / {b:.1f}×" * (b > a) for a, b in pairs])
    axes.axvline(1, color="black", linewidth=0.8)
    limits = {"xlim": (0.5, 200), "ylim": (len(rows) - 0.4, -0.6)}
    axes.set(title=f"Speed of a training step, {mode}", xscale="log", **limits)
    axes.xaxis.set_major_formatter("{x:g}×")


def _draw_memory(axes: Any, mode: str, rows: Rows) -> None:
    names = [name.removesuffix(f", {mode}") for name in rows if name.endswith(mode)]
    for way, color in ((KERAS, _GREY), (OURS, _DARK)):
        sizes = [rows[f"{name}, {mode}"][way] for name in names]
        bars = axes.barh(names, sizes, color=color)
        axes.bar_label(bars, [f" {way}: {x:,} MB" for x in sizes])
    largest = max(row[KERAS] for row in rows.values())
    axes.set(title=f"Peak memory, {mode}", xlim=(0, 1.5 * largest), xticks=[])
    axes.set_ylim(len(names) - 0.4, -0.6)


def plot(times: Mapping[str, Rows], peaks: Rows) -> Figure:
    figure = Figure(figsize=(9.5, 5), layout="constrained")
    speed, memory = figure.subplots(2, len(times), sharey="row", height_ratios=[4, 1])
    for i, (mode, rows) in enumerate(times.items()):
        _draw_speed(speed[i], mode, rows)
        _draw_memory(memory[i], mode, peaks)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*speed[0].get_legend_handles_labels(), ncols=2, loc="outside upper center")
    return figure
