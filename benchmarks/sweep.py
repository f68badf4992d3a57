"""Looks for cliffs, over kinds of shape. It guards the choice of loop, and when to fuse."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

import tf_onehot
from tf_onehot._runtime import switches

from .timing import MB, Call, check_agree, print_table, race, traced

_Races = Iterator[tuple[str, Call, Call]]
_MOST_MULTIPLIES = 4 * 10**9  # Larger products gain more, and take long unfused.
_rng = np.random.default_rng(0)


def _one_hots() -> _Races:
    for size, depth, suffix, dtype in itertools.product(
        (MB // 2, 13 * MB, 41 * MB),
        (2, 5, 21, 100, 1000, 100000),
        (1, 3, 17, 65, 1001, 65537),
        (tf.uint8, tf.float32, tf.complex128),
    ):
        if (block := depth * suffix * dtype.size) <= size:
            ids = tf.constant(_rng.integers(depth, size=(size // block | 1, suffix), dtype="i4"))
            options: Any = {"depth": depth, "axis": 1, "dtype": dtype}
            ours, stock = (partial(f, ids, **options) for f in (tf_onehot.one_hot, tf.one_hot))
            yield f"{size / MB} MB of {dtype.name}, depth {depth}, suffix {suffix}", ours, stock


def _product(kind: str, depth: int, ids: tf.Tensor, matrix: tf.Tensor) -> list[tf.Tensor]:
    if kind == "columns":
        encoded = tf_onehot.one_hot_columns(ids, [depth] * ids.shape[1])
    else:
        encoded = tf_onehot.multi_hot(ids, matrix.shape[0], counts=kind == "counts")
    return [result := encoded @ matrix, tf.matmul(encoded, result, transpose_a=True)]


def _products(xla: bool) -> _Races:
    for kind, depth, count, units, batch in itertools.product(
        ("columns", "marks", "counts"),
        (13, 25, 49, 81, 300, 70000),  # Cells for each id.
        (1, 5, 150),
        (1, 64, 500),
        (33, 1000, 30000),
    ):
        if batch * depth * count * max(units, 16) > _MOST_MULTIPLIES:
            continue
        drawn = _rng.integers(depth * (1 if kind == "columns" else count), size=(batch, count))
        inputs = tf.constant(drawn, tf.int32), tf.random.normal([depth * count, units])
        (record,) = tf_onehot.explain(step := partial(_product, kind, depth), *inputs)
        if record.fused:
            calls = []
            for fuse in (False, True):
                switches.current.fuse = fuse
                calls.append(traced(step, *inputs, xla=xla))
                calls[-1]()
            unfused, fused = calls
            yield f"{batch} × {count} {kind}, {depth} cells each, {units} units", fused, unfused


def _sweep(title: str, races: _Races, error: float) -> None:
    gains = {}
    for name, ours, other in races:
        check_agree(calls := {name: ours, "its rival": other}, error)
        times = race(calls, rounds=3, burst=0.01)
        if times[name] > times["its rival"]:  # Close calls take longer to tell.
            times = race(calls, rounds=30, burst=0.01)
        gains[name] = times["its rival"] / times[name]
    least = {name: {"×": gains[name]} for name in sorted(gains, key=gains.__getitem__)[:8]}
    median = np.median([*gains.values()])
    print_table(f"{title}: {median:.2f}× at the median of {len(gains)} shapes. The least:", least)


if __name__ == "__main__":
    _sweep("one_hot over tf.one_hot", _one_hots(), 0)
    _sweep("Fused over unfused", _products(xla=False), 1e-3)
    _sweep("The same under XLA", _products(xla=True), 1e-3)
