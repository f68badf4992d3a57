"""Each encoder alone against stock, and its saved graph where this package is absent."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_onehot

from .job_cases import random_reads, stock_bases
from .timing import DEVICE, HAS_GPU, MB, Call, check_agree, memset, print_table, race, traced

_Encode = Callable[[tf.Tensor], tf.Tensor]
_Case = tuple[tf.Tensor, _Encode, _Encode]


def _ids(shape: list[int], depth: Any) -> tf.Tensor:
    return tf.constant(np.random.default_rng(0).integers(depth, size=shape, dtype=np.int32))


def _one_hot(shape: list[int], depth: int, **options: Any) -> _Case:
    ours, stock = (partial(f, depth=depth, **options) for f in (tf_onehot.one_hot, tf.one_hot))
    return _ids(shape, depth), ours, stock


def _columns(rows: int, depths: list[int]) -> _Case:
    def stock(x: tf.Tensor) -> tf.Tensor:
        return tf.concat([tf.one_hot(x[:, i], depth) for i, depth in enumerate(depths)], axis=1)

    return _ids([rows, len(depths)], depths), lambda x: tf_onehot.one_hot_columns(x, depths), stock


def _bags(shape: list[int], depth: int, mode: str) -> _Case:
    ours = partial(tf_onehot.multi_hot, depth=depth, counts=mode == "count")
    return _ids(shape, depth), ours, keras.layers.CategoryEncoding(depth, mode)


def _saved(encode: _Encode, x: tf.Tensor) -> Call:
    """Its graph for any batch size, without the markers that call our kernels."""
    spec = tf.TensorSpec([None, *x.shape[1:]], x.dtype)
    function = tf.function(lambda x: encode(x)).get_concrete_function(spec)
    graph, ends = function.graph.as_graph_def(), [function.outputs[0].name]
    for node in graph.node:
        node.attr.pop("_tf_onehot_op", None)
    return traced(lambda x: tf.graph_util.import_graph_def(graph, {"x": x}, ends)[0], x)


def _allocated(call: Call) -> float:
    """Peak bytes in TensorFlow's allocator, which counts only large tensors, with oneDNN on."""
    tf.config.experimental.reset_memory_stats(f"{DEVICE}:0")
    before = tf.config.experimental.get_memory_info(f"{DEVICE}:0")["current"]
    call()
    return tf.config.experimental.get_memory_info(f"{DEVICE}:0")["peak"] - before or np.nan


def _measure(x: tf.Tensor, ours: _Encode, stock: _Encode) -> dict[str, float]:
    calls: dict[str, Call] = {}
    for side, encode in (("ours", ours), ("stock", stock)):
        calls[f"{side}, eager"], calls[f"{side}, graph"] = partial(encode, x), traced(encode, x)
        calls[f"saved by {side}"] = _saved(encode, x)
    if x.dtype != tf.string:
        calls["stock, XLA"] = traced(stock, x, xla=True)
    check_agree(calls)
    size = ours(x).numpy().nbytes
    has_floor = size > 32 * MB and not HAS_GPU  # `make gpu-check` has the GPU's floor.
    times = race(calls | ({"memset": memset(size)} if has_floor else {}), rounds=9)
    we, they = (min(t for k, t in times.items() if k.startswith(s)) for s in ("ours", "stock"))
    floor = {"`memset`": times["memset"]} if has_floor else {}
    return (
        {"MB": size / MB, "Ours": we, "Stock": they, "× stock": they / we}
        | floor
        | {
            "Saved, × time": times["saved by ours"] / times["saved by stock"],
            "× memory": _allocated(calls["saved by ours"]) / _allocated(calls["saved by stock"]),
        }
    )


def _short_rows(depth: int, dtype: tf.DType) -> dict[str, float]:
    """A result of 128 MiB. Some processors write zeros faster than other bytes."""
    ids, ours, stock = _one_hot([2**27 // depth // dtype.size], depth, dtype=dtype)
    check_agree({"ours": partial(ours, ids), "stock": partial(stock, ids)})
    calls = {"Ours": partial(ours, ids), "Ours, no id in range": partial(ours, ids + depth)}
    return race(calls | {"`memset` to 0": memset(2**27), "`memset` to 1": memset(2**27, 1)}, 9)


if __name__ == "__main__":
    chars = partial(tf_onehot.one_hot_chars, alphabet="ACGT", length=150)
    cases: dict[str, _Case] = {
        "`one_hot` of 8 × 512, depth 32,000": _one_hot([8, 512], 32000),
        "32, depth 10": _one_hot([32], 10),
        "1,024, depth 1,000": _one_hot([1024], 1000),
        "2²⁰, depth 10": _one_hot([2**20], 10),
        "64 × 16,384, depth 4": _one_hot([64, 16384], 4),
        "8 × 256 × 256, depth 21, axis 1": _one_hot([8, 256, 256], 21, axis=1),
        "4,096, depth 1,000, axis 0": _one_hot([4096], 1000, axis=0),
        "65,536, depth 1,000, float16": _one_hot([2**16], 1000, dtype=tf.float16),
        "`one_hot_columns` of 2¹⁸ × 8, width 64": _columns(2**18, [2, 3, 5, 7, 12, 4, 24, 7]),
        "4,096 × 6, width 4,199": _columns(4096, [12, 20, 16, 3, 105, 4043]),
        "`multi_hot` of 256 × 200, depth 50,000": _bags([256, 200], 50000, "multi_hot"),
        "Counts of 16,384 × 20, depth 1,000": _bags([16384, 20], 1000, "count"),
        "`one_hot_chars` of 20,000 × 150": (
            random_reads(20000, 150),
            chars,
            partial(stock_bases, length=150),
        ),
    }
    print_table("Milliseconds for a call", {name: _measure(*x) for name, x in cases.items()})
    shapes = [(depth, dtype) for dtype in (tf.uint8, tf.float16) for depth in (4, 10, 21, 48)]
    rows = {f"{dtype.name}, depth {depth}": _short_rows(depth, dtype) for depth, dtype in shapes}
    print_table("Milliseconds for short rows of narrow types", rows)
