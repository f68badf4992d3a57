"""Whole training steps: time and memory, against the fastest plain way to write each in stock."""

import multiprocessing
from pathlib import Path
from typing import Any

from .job_cases import JOBS, OURS
from .memory import peak_growth
from .timing import check_close, print_cases, race


def _memory(job: str, way: str) -> float:
    step = JOBS[job][way]()
    return peak_growth(lambda: [step() for _ in range(3)])


def _measure(job: str) -> dict[str, Any]:
    calls = {way: make() for way, make in JOBS[job].items()}
    for _ in range(2):  # The second loss follows from the first gradient.
        check_close(calls, "Keras", error=1e-4)
    times = {way: time / 1000 for way, time in race(calls, rounds=7).items()}
    best = min(times.keys() - {OURS}, key=times.__getitem__)
    # Each in a process of its own, since an allocator may keep what it frees.
    with multiprocessing.get_context("spawn").Pool(2, maxtasksperchild=1) as pool:
        ours, stock = pool.starmap(_memory, [(job, OURS), (job, best)], chunksize=1)
    return {
        "best stock way": best,
        "ours, ms": times[OURS],
        "stock, ms": times[best],
        "× stock": times[best] / times[OURS],
        "ours, MB": ours,
        "stock, MB": stock,
    }


def run() -> dict[str, dict[str, Any]]:
    results = {job: _measure(job) for job in JOBS}
    print_cases("A training step, and the peak's growth over a new process's first three", results)
    return results


def plot(results: dict[str, dict[str, Any]], path: Path, onednn: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 2.8), layout="constrained")
    axes = figure.subplots()
    jobs = sorted(results, key=lambda job: results[job]["× stock"])
    rows = [results[job] for job in jobs]
    bars = axes.barh(jobs, [row["× stock"] for row in rows])
    labels = [f"{x['× stock']:.1f}×  ({x['stock, ms']:.3g} → {x['ours, ms']:.3g} ms)" for x in rows]
    axes.bar_label(bars, labels, padding=4)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.margins(x=0.35)
    axes.set_xlabel(f"Speed of a training step over the best plain Keras, oneDNN {onednn}")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
