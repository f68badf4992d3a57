"""The headline: each job's step of `fit`, and its export where this package is absent."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .job_cases import JOBS, KERAS, ON_ONE_HOT, OURS, UNFUSED, build
from .job_plot import plot
from .timing import DEVICE, Call, check_agree, memory, print_table, wait_for_device

PLOT = Path("build/jobs.png")
_WITH_HEADS = ["language model", "masked tokens"]
# The others use only our losses and metrics, which no export holds.
_SERVED = [name for name in JOBS if name not in (*_WITH_HEADS, "segmentation")]


def step_times(model: keras.Model, batches: tf.data.Dataset, seconds: float) -> np.ndarray:
    """Milliseconds for each step but the first, of a `fit` that runs for about that long."""
    ends: list[float] = []
    steps = model.steps_per_execution

    def note(batch: int, logs: Any) -> None:
        wait_for_device()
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
    """The most MB that three steps add, to the GPU if there is one. It needs a new process."""
    built, before = build(name, way, xla), memory(at_peak=False)
    step_times(*built, 0)
    print(memory(at_peak=True) - before)


def _peak(*arguments: Any) -> int:
    script = f"from benchmarks.jobs import print_peak; print_peak{arguments!r}"
    return round(float(subprocess.check_output([sys.executable, "-c", script])))


def _serve(name: str) -> dict[str, dict[str, Any]]:
    def ask(*ways: str) -> Any:
        command = [sys.executable, "-m", "benchmarks.serve", folder, *ways]
        on_cpu = os.environ | {"CUDA_VISIBLE_DEVICES": "-1"}
        return json.loads(subprocess.check_output(command, env=on_cpu))

    with tempfile.TemporaryDirectory() as folder:
        for way in (ways := JOBS[name][1]):
            model, batches = build(name, way, xla=False)
            model.export(Path(folder, way), verbose=False)
        rows, _ = next(batches.unbatch().batch(1024).as_numpy_iterator())
        Path(folder, "rows").write_bytes(pickle.dumps(rows))
        # Memory takes a process for each, since an allocator may keep what it frees.
        sizes = {f"{way}, MB": ask(way) for way in ways}
        return {
            f"{name}, {count}": _with_gain(times) | {k: round(v[count]) for k, v in sizes.items()}
            for count, times in ask(*ways).items()
        }


def _announced(stage: str, names: Sequence[str]) -> Iterator[str]:
    for number, name in enumerate(names, 1):
        print(f"{stage}, {number} of {len(names)}: {name}", file=sys.stderr, flush=True)
        yield name


def _main(wanted: str = "") -> None:
    if not (names := [name for name in JOBS if wanted.lower() in name.lower()]):
        raise SystemExit(f"No job is called {wanted!r}. The jobs are: {', '.join(JOBS)}.")
    times, peaks = {}, {}
    for mode, xla in (("without XLA", False), ("with XLA", True)):
        times[mode] = {name: _train(name, xla) for name in _announced(f"Times {mode}", names)}
        print_table(f"Milliseconds for a step of fit on the {DEVICE}, {mode}", times[mode])
        for name in _announced(f"Memory {mode}", [x for x in names if x in _WITH_HEADS]):
            peaks[f"{name}, {mode}"] = {x: _peak(name, x, xla) for x in (OURS, UNFUSED, KERAS)}
    print_table(f"Peak memory of a step of fit on the {DEVICE}, in MB", peaks)
    exported = _announced("Exports", [x for x in names if x in _SERVED])
    served = {case: row for name in exported for case, row in _serve(name).items()}
    print_table(
        "Milliseconds and memory to serve an export on the CPU, without this package", served
    )
    if not wanted:
        plot(times, peaks).savefig(PLOT, dpi=110)
        print(f"\nThe plot is {PLOT}")


if __name__ == "__main__":
    _main(*sys.argv[1:])
