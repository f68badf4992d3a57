"""The headline: each job's step of `fit`, and its export where this package is absent."""

import json
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

from .job_cases import EMBEDDING, JOBS, KERAS, ON_ONE_HOT, OURS, UNFUSED, build
from .timing import Call, check_agree, print_table, resident

PLOT = Path("build/jobs.png")
_WITH_HEADS = ["language model", "masked tokens"]
# The others use only our losses and metrics, which no export holds.
_SERVED = [name for name in JOBS if name not in (*_WITH_HEADS, "segmentation")]


def step_times(model: keras.Model, batches: tf.data.Dataset, seconds: float) -> np.ndarray:
    """Milliseconds for each step but the first, of a `fit` that runs for about that long."""
    ends: list[float] = []
    steps = model.steps_per_execution

    def note(batch: int, logs: Any) -> None:
        ends.append(time.perf_counter())
        model.stop_training = len(ends) > 2 and ends[-1] > ends[0] + seconds

    clock = keras.callbacks.LambdaCallback(on_train_batch_end=note)
    model.fit(batches, steps_per_epoch=10**9, shuffle=False, verbose=0, callbacks=[clock])
    return np.diff(ends) * 1000 / steps


def _first_step(model: keras.Model, batches: tf.data.Dataset) -> tuple[Call, np.ndarray]:
    """Its loss and metrics, and which way each weight went."""
    before = [weight.numpy() for weight in model.trainable_weights]
    logs = model.fit(batches, steps_per_epoch=1, shuffle=False, verbose=0).history
    moves = [np.sign(x.numpy() - before[i]) for i, x in enumerate(model.trainable_weights)]
    scores = [logs.pop("loss"), *sorted(logs.values())]
    return scores.copy, np.concatenate(moves, axis=None)


def _train(name: str, xla: bool) -> dict[str, float]:
    ways = {way: build(name, way, xla) for way in JOBS[name][1]}
    firsts = {way: _first_step(*built) for way, built in ways.items()}
    check_agree({way: logs for way, (logs, _) in firsts.items()}, 1e-3)
    for way, (_, moves) in firsts.items():
        if np.sum(moves != firsts[OURS][1]) >= np.count_nonzero(moves) / 20:
            raise SystemExit(f"{name}: {way} and ours take different steps")
    turns = [[step_times(*built, 0.4).mean() for built in ways.values()] for _ in range(7)]
    times = dict(zip(ways, np.median(turns, axis=0).tolist(), strict=True))
    if ON_ONE_HOT in times:
        times[KERAS] = min(times[KERAS], times.pop(ON_ONE_HOT))
    return _with_gain(times)


def _with_gain(row: dict[str, float]) -> dict[str, float]:
    stock = min(row[way] for way in row if way not in (OURS, UNFUSED))
    return row | {"× the faster": stock / row[OURS]}


def print_peak(name: str, way: str, xla: bool) -> None:
    """The most that three steps add to this process's memory, in MB. It must be a new process."""
    built, before = build(name, way, xla), resident("RSS")
    step_times(*built, 0)
    print(resident("HWM") - before)


def _peak(*arguments: Any) -> int:
    script = f"from benchmarks.jobs import print_peak; print_peak{arguments!r}"
    return round(float(subprocess.check_output([sys.executable, "-c", script])))


def _serve(name: str) -> dict[str, dict[str, Any]]:
    def ask(*ways: str) -> Any:
        command = [sys.executable, "-m", "benchmarks.serve", folder, *ways]
        return json.loads(subprocess.check_output(command))

    with tempfile.TemporaryDirectory() as folder:
        for way in (ways := JOBS[name][1]):
            model, batches = build(name, way, xla=False)
            model.export(Path(folder, way), verbose=False)
        rows, _ = next(batches.unbatch().batch(1024).as_numpy_iterator())
        Path(folder, "rows").write_bytes(pickle.dumps(rows))
        # Memory takes a process for each, since an allocator may keep what it frees.
        memory = {f"{way}, MB": ask(way) for way in ways}
        return {
            f"{name}, {count}": _with_gain(times) | {k: round(v[count]) for k, v in memory.items()}
            for count, times in ask(*ways).items()
        }


def _plot(modes: dict[str, dict[str, dict[str, float]]]) -> None:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    panels = figure.subplots(1, len(modes), sharex=True, sharey=True)
    for axes, (mode, rows) in zip(panels, modes.items(), strict=True):
        over_same = [row.get(KERAS, row.get(EMBEDDING, 0)) / row[OURS] for row in rows.values()]
        over_best = [row["× the faster"] for row in rows.values()]
        names = [name + ",\nLazyAdam over Adam" * ("hashed" in name) for name in rows]
        pale = axes.barh(names, over_same, color="#b9d3ea", label="Over Keras's one-hot model")
        axes.barh(names, over_best, color="#1f6fb2", label="Over its fastest, in that mode")
        pairs = zip(over_best, over_same, strict=True)
        axes.bar_label(pale, [f" {a:.1f}×" + f" / {b:.1f}×" * (b > a) for a, b in pairs])
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(
            title=f"A step of fit, {mode}",
            xscale="log",
            xlim=(0.5, 150),
            ylim=(len(rows) - 0.4, -0.6),
        )
        axes.xaxis.set_major_formatter("{x:g}×")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), ncols=2, loc="outside lower center")
    figure.savefig(PLOT, dpi=110)


if __name__ == "__main__":
    modes = {}
    for mode in ("without XLA", "with XLA"):
        modes[mode] = {name: _train(name, mode == "with XLA") for name in JOBS}
        print_table(f"Milliseconds for a step of fit, {mode}", modes[mode])
    _plot(modes)
    peaks = {
        name + ", XLA" * xla: {way: _peak(name, way, xla) for way in (OURS, UNFUSED, KERAS)}
        for name in _WITH_HEADS
        for xla in (False, True)
    }
    print_table("Peak memory of a step of fit, in MB", peaks)
    served = {case: row for name in _SERVED for case, row in _serve(name).items()}
    print_table("Milliseconds and memory to serve an export, without this package", served)
    print(f"\nThe plot is {PLOT}")
