"""`one_hot_columns`, `multi_hot` and `ones`, against what users would write instead."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_onehot
from examples.flights_data import load_flights

from .timing import LARGE, MB, check_same, print_table, race, report

_Function = Callable[..., tf.Tensor]
_Row = tuple[str, float, float, float, float]


def _row(name: str, ours: _Function, stock: _Function, ids: Any, trace: bool = True) -> _Row:
    argument = tf.constant(ids) if trace else ids
    calls = {
        side: partial(tf.function(f) if trace else f, argument)
        for side, f in (("ours", ours), ("stock", stock))
    }
    expected = calls["stock"]().numpy()
    check_same(calls, expected)
    # A tiny call is nearly all TensorFlow's overhead, so telling two apart takes longer.
    times = race(calls, rounds=15 if expected.nbytes > MB else 100)
    return name, expected.nbytes / MB, times["ours"], times["stock"], times["stock"] / times["ours"]


def _columns(name: str, ids: np.ndarray, depths: list[int]) -> _Row:
    def stock(x: tf.Tensor) -> tf.Tensor:
        return tf.concat([tf.one_hot(x[:, i], depth) for i, depth in enumerate(depths)], axis=1)

    return _row(name, lambda x: tf_onehot.one_hot_columns(x, depths), stock, ids)


def _bags(mode: str, rows: int, size: int, depth: int) -> _Row:
    ids = np.random.default_rng(0).integers(depth, size=(rows, size), dtype=np.int32)
    layer = keras.layers.CategoryEncoding(depth, mode)
    return _row(
        f"{mode} [{rows}, {size}], depth {depth}",
        lambda x: tf_onehot.multi_hot(x, depth, counts=mode == "count"),
        lambda x: layer(x),  # Both sides have one signature, which tf.function must parse.
        ids,
    )


def run() -> list[_Row]:
    narrow = [2, 3, 5, 7, 12, 4, 24, 7]
    codes = np.random.default_rng(0).integers(narrow, size=(2**18, 8), dtype=np.int32)
    flights = load_flights()
    columns = [
        _columns("8 narrow columns, 262,144 rows", codes, narrow),
        _columns("flights columns, 4,096 rows", flights.codes[:4096], flights.depths),
    ]
    shapes = [(32, 8, 100), (1024, 50, 1000), (256, 200, 50000), (16384, 20, 1000), (2**17, 8, 100)]
    bags = [_bags(mode, *shape) for mode in ("multi_hot", "count") for shape in shapes]
    ones = [
        _row(f"ones {shape}, eager", tf_onehot.ones, tf.ones, shape, trace=False)
        for shape in ([3, 4], [1000, 1000], [4000, 4000])
    ]
    rows = [*columns, *bags, *ones]
    header = ["case", "MB", "tf_onehot", "stock", "× stock"]
    print_table("Microseconds per call, in tf.function unless eager", header, rows)
    print()
    for claim, group, target in (
        ("one_hot_columns at least 4× a concat", columns, 4),
        ("multi_hot at least 4× Keras from 32 MB", [r for r in bags if r[1] * MB >= LARGE], 4),
        ("multi_hot never slower than Keras", bags, 1),
        ("ones no slower than tf.ones", ones, 1),
    ):
        least = min(row[-1] for row in group)
        report(claim, least, least >= target)
    return rows
