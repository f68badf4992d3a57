"""What lies around the kernels: reading input, small calls, sparse forms and tracing."""

from functools import partial
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

import tf_onehot

from .timing import Call, check_same, print_table, race, report

_Row = tuple[str, float, float, float, float]


def _row(name: str, ours: Call, stock: Call, target: float, rounds: int = 3) -> _Row:
    got, expected = ours(), stock()
    if isinstance(expected, tf.SparseTensor):
        check_same({name: lambda: got.indices}, expected.indices)
        got, expected = got.values, expected.values
    check_same({name: lambda: got}, expected)
    times = race({"ours": ours, "stock": stock}, rounds)
    return name, times["ours"], times["stock"], times["ours"] / times["stock"], target


def _one_hot(name: str, target: float, *args: Any, rounds: int = 3) -> _Row:
    return _row(name, partial(tf_onehot.one_hot, *args), partial(tf.one_hot, *args), target, rounds)


def _table(kind: str, codes: np.ndarray) -> _Row:
    table = pd.DataFrame(codes).astype({0: kind})
    encode = partial(tf_onehot.one_hot_columns, depths=[2] * codes.shape[1])
    name = f"1M × 8 DataFrame with a {kind} column, against `to_numpy(int)` first"
    return _row(name, lambda: encode(table), lambda: encode(table.to_numpy(np.int64)), 3)


def _sparse_ids(shape: tuple[int, int], depth: int) -> _Row:
    ids = tf.sparse.from_dense(np.random.default_rng(0).integers(1, depth, shape, np.int32))
    ours, stock = (
        partial(tf.function(m.layers.CategoryEncoding(depth, "count").__call__), ids)
        for m in (tf_onehot, keras)
    )
    name = f"counts of a SparseTensor {list(shape)}, depth {depth}, against Keras"
    return _row(name, ours, stock, 1.25, rounds=9)


def _sparse_result(shape: tuple[int, ...], depth: int) -> _Row:
    ids = tf.constant(np.random.default_rng(0).integers(depth, size=shape, dtype=np.int32))
    return _row(
        f"`sparse=True` counts {list(shape)}, depth {depth}, against `tf.sparse.bincount`",
        partial(tf_onehot.multi_hot, ids, depth, counts=True, dtype=tf.int32, sparse=True),
        partial(tf.sparse.bincount, ids, minlength=depth, axis=-1),
        1.25,
    )


def _trace(encode: Any, dtype: tf.DType) -> tf.Graph:
    traced = tf.function(lambda x: [encode(x) for _ in range(200)], autograph=False)
    return traced.get_concrete_function(tf.TensorSpec([None, 4], dtype)).graph


def _tracing() -> list[tuple[str, float, float]]:
    one_hot = partial(tf_onehot.one_hot, depth=10)
    cases = {
        "tf.one_hot": (partial(tf.one_hot, depth=10), tf.int32),
        "one_hot": (one_hot, tf.int32),
        "one_hot of int64": (one_hot, tf.int64),
        "one_hot, strict": (partial(one_hot, strict=True), tf.int32),
        "one_hot_columns of 4": (partial(tf_onehot.one_hot_columns, depths=[2, 3, 4, 5]), tf.int32),
        "multi_hot": (partial(tf_onehot.multi_hot, depth=10), tf.int32),
    }
    calls = {name: partial(_trace, *case) for name, case in cases.items()}
    times = race(calls, rounds=1)
    # Less the Identity that tf.function puts on each result.
    nodes = {name: len(call().get_operations()) / 200 - 1 for name, call in calls.items()}
    return [(name, nodes[name], times[name] / 1000) for name in calls]


def run() -> dict[str, list[Any]]:
    rng = np.random.default_rng(0)
    small, codes = rng.integers(5, size=32), rng.integers(2, size=(10**6, 8))
    rows = [
        _one_hot("a list of 2M short lists", 2, rng.integers(5, size=(2 * 10**6, 2)).tolist(), 5),
        _one_hot("a list of 2M NumPy scalars", 2, list(rng.integers(5, size=2 * 10**6)), 5),
        *(_table(kind, codes) for kind in ("bool", "Int64", "int64[pyarrow]", "category")),
        _one_hot(
            "`one_hot(x, 5, .9, .1)` on a tensor", 1, tf.constant(small), 5, 0.9, 0.1, rounds=15
        ),
        _one_hot("the same on an array", 1, small, 5, 0.9, 0.1, rounds=15),
        _one_hot(
            "the same with tensor values",
            1,
            tf.constant(small),
            5,
            tf.constant(0.9),
            tf.constant(0.1),
            rounds=15,
        ),
        _sparse_ids((1024, 50), 1000),
        _sparse_ids((2**17, 8), 100),
        _sparse_ids((4096, 1000), 1000),
        _sparse_result((2**19, 8), 1000),
        _sparse_result((4096, 1024), 50000),
        _sparse_result((2**22,), 1000),
    ]
    header = ["case", "tf_onehot", "stock", "× stock's time", "target"]
    print_table("Microseconds per call", header, rows)
    tracing = _tracing()
    print_table("Tracing 200 calls", ["call", "nodes for each", "ms"], tracing)
    print()
    worst = max(ratio / target for *_, ratio, target in rows)
    report("every time within its target, as a share of it", worst, worst <= 1)
    return {"calls": rows, "tracing": tracing}
