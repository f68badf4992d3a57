"""Constant tensors, made once and then shared, since making one costs as much as an op."""

import functools
import weakref
from typing import Any

import numpy as np
import tensorflow as tf

from .callers import is_for_onnx
from .tf_private import eager_device, is_compiling, unscoped_graph

_MOST_BYTES_COPIED = 2**20

# A graph keeps its own tensors alive, so an entry lasts exactly as long as its graph.
_in_graphs: weakref.WeakValueDictionary[tuple[Any, ...], tf.Tensor] = weakref.WeakValueDictionary()
_shared_ops: weakref.WeakSet[tf.Operation] = weakref.WeakSet()


@functools.lru_cache(maxsize=512)
def _eager_scalar(data: bytes, dtype: np.dtype, scope: str) -> tf.Tensor:
    del scope  # Part of the key: a tensor lives on one device.
    return tf.constant(np.frombuffer(data, dtype).reshape(()))


def constant(value: Any, dtype: tf.DType | None = None) -> tf.Tensor:
    """`tf.constant`. Values are told apart by their bytes, so -0.0 is not 0.0."""
    array = np.asarray(value, None if dtype is None else dtype.as_numpy_dtype)
    if (device := eager_device()) is not None:
        if array.ndim:
            return tf.constant(array)
        return _eager_scalar(array.tobytes(), array.dtype, device)
    if (graph := unscoped_graph()) is None:
        return tf.constant(array)
    key = weakref.ref(graph), array.tobytes(), array.dtype, array.shape
    if (tensor := _in_graphs.get(key)) is None:
        tensor = _in_graphs[key] = tf.constant(array)
        _shared_ops.add(tensor.op)
    return tensor


def is_shared(x: tf.Tensor) -> bool:
    """Whether `x` is one of our constants in a graph, which no caller holds."""
    return tf.is_symbolic_tensor(x) and x.op in _shared_ops


class Constant:
    """An array as one tensor on the CPU, which eager calls share. So do traces, if it is large."""

    def __init__(self, array: np.ndarray) -> None:
        self._held: np.ndarray | tf.Tensor = array
        self._is_small = array.nbytes <= _MOST_BYTES_COPIED

    def __call__(self) -> tf.Tensor:
        if not tf.executing_eagerly() and (self._is_small or not _may_capture()):
            return tf.constant(np.asarray(self._held))
        if isinstance(self._held, np.ndarray):
            with tf.init_scope(), tf.device("CPU"):
                self._held = tf.constant(self._held)
        return self._held


def _may_capture() -> bool:
    """A v1 graph cannot, XLA would copy the tensor on each call, and tf2onnx makes it an input."""
    is_v1 = not tf.compat.v1.executing_eagerly_outside_functions()
    return not (is_v1 or is_compiling() or is_for_onnx())
