"""Saved graphs where this package is absent, against what users would have saved instead."""

import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

import tf_onehot

from .memory import peak_growth
from .timing import MB, Call, check_same, print_table, race, report

_Encode = Callable[[tf.Tensor], tf.Tensor]
_Row = tuple[str, float, float, float, float, float]


def _served(encode: _Encode, ids: np.ndarray) -> Any:
    """`encode`, saved for any batch size and loaded without the markers that call our kernels."""
    module = tf.Module()
    module.encode = tf.function(encode, [tf.TensorSpec([None, *ids.shape[1:]], ids.dtype)])
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder)
        with open(f"{folder}/saved_model.pb", "r+b") as file:
            model = saved_model_pb2.SavedModel.FromString(file.read())
            for function in model.meta_graphs[0].graph_def.library.function:
                for node in function.node_def:
                    node.attr.pop("_tf_onehot_op", None)
            file.seek(0)
            file.write(model.SerializeToString())
            file.truncate()
        return tf.saved_model.load(folder).encode


def _allocated(call: Call) -> float:
    """Peak MB in TensorFlow's allocator. Resident memory would miss what oneDNN's keeps."""
    tf.config.experimental.reset_memory_stats("CPU:0")
    before = tf.config.experimental.get_memory_info("CPU:0")["current"]
    growth = peak_growth(call)
    return max((tf.config.experimental.get_memory_info("CPU:0")["peak"] - before) / MB, growth)


def _row(name: str, ours: _Encode, stock: _Encode, shape: tuple[int, ...], depth: Any) -> _Row:
    ids = np.random.default_rng(0).integers(depth, size=shape, dtype=np.int32)
    x = tf.constant(ids)
    calls = {"ours": partial(_served(ours, ids), x), "stock": partial(_served(stock, ids), x)}
    expected = calls["stock"]().numpy()
    check_same(calls, expected)
    times = race(calls, rounds=5)
    memory = _allocated(calls["ours"]) / _allocated(calls["stock"])
    size = expected.nbytes / MB
    return name, size, times["ours"], times["stock"], times["ours"] / times["stock"], memory


def _one_hot(dtype: str, shape: tuple[int, ...], depth: int, **options: Any) -> _Row:
    ours, stock = (
        lambda x, f=f: f(x, depth, dtype=dtype, **options) for f in (tf_onehot.one_hot, tf.one_hot)
    )
    details = "".join(f", {key} {value}" for key, value in options.items())
    name = f"{dtype} {list(shape)}, depth {depth}{details}"
    return _row(name, lambda x: ours(x), lambda x: stock(x), shape, depth)


def _columns(dtype: str, rows: int, depths: list[int]) -> _Row:
    def stock(x: tf.Tensor) -> tf.Tensor:
        return tf.concat([tf.one_hot(x[:, i], n, dtype=dtype) for i, n in enumerate(depths)], 1)

    def ours(x: tf.Tensor) -> tf.Tensor:
        return tf_onehot.one_hot_columns(x, depths, dtype=dtype)

    name = f"{dtype} columns [{rows}, {len(depths)}], width {sum(depths)}"
    return _row(name, ours, stock, (rows, len(depths)), depths)


def _bags(mode: str, shape: tuple[int, ...], depth: int) -> _Row:
    ours, stock = (m.layers.CategoryEncoding(depth, mode) for m in (tf_onehot, keras))
    name = f"{mode} {list(shape)}, depth {depth}"
    return _row(name, lambda x: ours(x), lambda x: stock(x), shape, depth)


def _onnx(name: str, **options: Any) -> tuple[str, float, float]:
    import onnxruntime
    import tf2onnx

    ids = np.random.default_rng(0).integers(50000, size=(16, 200), dtype=np.int32)
    ids[0, 20:] = 7
    encode = tf.function(lambda x: tf_onehot.multi_hot(x, 50000, **options))
    model, _ = tf2onnx.convert.from_function(encode, [tf.TensorSpec([None, 200], tf.int32)])
    settings = onnxruntime.SessionOptions()
    settings.enable_cpu_mem_arena = False
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    expected = encode(ids).numpy()

    def call() -> np.ndarray:
        return session.run(None, {"x": ids})[0]

    growth = peak_growth(call)
    check_same({name: call}, expected)
    return name, expected.nbytes / MB, growth


def run() -> dict[str, list[Any]]:
    shapes = [((2**22,), 4), ((2**21,), 21), ((2**16,), 1000), ((2048,), 32000)]
    narrow, flights = [2, 3, 5, 7, 12, 4, 24, 7], [12, 20, 16, 3, 105, 4043]
    aimed = [_one_hot(t, *shape) for t in ("float32", "float16", "uint8") for shape in shapes]
    for dtype in ("float32", "float16", "uint8"):
        aimed += [_columns(dtype, 2**19, narrow), _columns(dtype, 8192, flights)]
    bags = [((256, 200), 50000), ((16384, 20), 1000), ((2**17, 8), 100)]
    costly = [
        _one_hot("float16", (2**16,), 1000, on_value=0.9, off_value=0.1),
        _one_hot("uint8", (1024,), 50257),
        *(_one_hot(t, (32, 256, 256), 21, axis=1) for t in ("float16", "uint8")),
        *(_bags(mode, *shape) for mode in ("multi_hot", "count") for shape in bags),
    ]
    header = ["case", "MB", "saved by us", "saved from stock", "× time", "× memory"]
    print_table("Microseconds per call without this package", header, aimed)
    print_table("The same, where the converters rule out a faster form", header, costly)
    onnx = [_onnx("multi_hot"), _onnx("counts", counts=True)]
    title = "ONNX Runtime on ids [16, 200] at depth 50,000, one id repeated 180 times"
    print_table(title, ["case", "result MB", "peak growth MB"], onnx)
    print()
    time, memory = max(row[4] for row in aimed), max(row[5] for row in aimed)
    report("one_hot and columns within 2× of stock's time", time, time <= 2)
    report("and within 1.5× of its memory", memory, round(memory, 2) <= 1.5)
    return {"aimed": aimed, "costly": costly, "onnx": onnx}
