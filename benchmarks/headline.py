"""The eight cases, against stock in each mode, the peers and the floor."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import tensorflow as tf

import tf_onehot

from . import peers
from .cases import CASES, Case
from .timing import (
    LARGE,
    MB,
    Call,
    check_same,
    finish_trials,
    floor,
    geometric_mean,
    print_table,
    race,
    report,
)

Times = dict[str, dict[str, float]]

OURS, STOCK, FLOOR = "tf_onehot", "tf.one_hot", "memset"


def bind(encode: Callable[..., tf.Tensor], case: Case, **function_options: bool) -> Call:
    """`encode` on the case's ids: eagerly, or in a tf.function if given its options."""

    def call(ids: tf.Tensor) -> tf.Tensor:
        return encode(ids, case.depth, axis=case.axis)

    wrapped = tf.function(call, **function_options) if function_options else call
    return partial(wrapped, tf.constant(case.ids()))


def _measure(case: Case) -> dict[str, float]:
    calls = {
        OURS: bind(tf_onehot.one_hot, case),
        f"{OURS}, graph": bind(tf_onehot.one_hot, case, jit_compile=False),
        f"{OURS}, XLA": bind(tf_onehot.one_hot, case, jit_compile=True),
        STOCK: bind(tf.one_hot, case),
        f"{STOCK}, graph": bind(tf.one_hot, case, jit_compile=False),
        f"{STOCK}, XLA": bind(tf.one_hot, case, jit_compile=True),
        **{name: make(case) for name, make in peers.INSTALLED.items()},
    }
    check_same(calls, peers.with_numpy(case)())
    finish_trials(calls[OURS])
    return race({**calls, FLOOR: floor(case.bytes)})


def run() -> Times:
    if peers.MISSING:
        print(f"Not installed, so not raced: {', '.join(peers.MISSING)}. `make peers` adds them.")
    times = {case.name: _measure(case) for case in CASES}
    names = list(times[CASES[0].name])
    gain = {name: row[STOCK] / row[OURS] for name, row in times.items()}
    rows = [[c.name, c.bytes / MB, *times[c.name].values(), gain[c.name]] for c in CASES]
    print_table("Microseconds per call", ["case", "MB", *names, "× stock"], rows)

    large = [times[case.name] for case in CASES if case.bytes >= LARGE]
    medium = [times[case.name] for case in CASES if case.bytes >= 16 * MB]
    rivals = [name for name in names if not name.startswith(OURS) and name != FLOOR]
    mean, least = geometric_mean(gain.values()), min(gain.values())
    over_floor = max(row[OURS] / row[FLOOR] for row in large)
    in_graph = min(row[f"{STOCK}, graph"] / row[f"{OURS}, graph"] for row in large)
    lead = min(row[name] / row[OURS] for row in medium for name in rivals)
    print()
    report("geometric mean at least 3.5× stock", mean, mean >= 3.5)
    report("no case slower than stock", least, least >= 1)
    report("within 1.3× of the floor from 32 MB", over_floor, over_floor <= 1.3)
    report("at least 4× stock in a graph from 32 MB", in_graph, in_graph >= 4)
    report("ahead of every peer from 16 MB", lead, lead > 1)
    return times


def plot(times: Times, path: Path, onednn: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4.2), layout="constrained")
    axes = figure.subplots()
    names = [OURS, f"{STOCK}, XLA", *peers.INSTALLED]
    width = 0.84 / len(names)
    for i, name in enumerate(names):
        places = [x + (i - (len(names) - 1) / 2) * width for x in range(len(times))]
        gains = [row[STOCK] / row[name] for row in times.values()]
        bars = axes.bar(places, gains, width, label=name, alpha=1 if name == OURS else 0.55)
        if name == OURS:
            axes.bar_label(bars, fmt="%.1f×", fontsize=9)
    axes.axhline(1, color="black", linewidth=0.8)
    labels = [f"{c.name.replace(', ', chr(10))}\n{c.bytes / MB:.3g} MB" for c in CASES]
    axes.set_xticks(range(len(times)), labels, fontsize=8)
    axes.set(yscale="log", ylabel=f"Times faster than eager tf.one_hot, oneDNN {onednn}")
    axes.yaxis.set_major_formatter("{x:g}×")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(ncols=len(names), frameon=False, loc="outside upper center")
    figure.savefig(path, dpi=110)
