"""Finds the logits behind predictions that an activation made."""

from typing import Any

import numpy as np
import tensorflow as tf

from .._runtime.tf_private import EagerTensor, evaluate_constant, stop_recording

# The gap between 1 and the next number.
EPSILONS = {tf.bfloat16: 2**-7, tf.float16: 2**-10, tf.float32: 2**-23, tf.float64: 2**-52}


def _in_graph(x: tf.Tensor, axis: int, sigmoid_too: bool) -> tf.Tensor | None:
    while x.op.type in ("Cast", "Identity") and x.op.inputs[0].dtype.is_floating:
        x = x.op.inputs[0]
    is_last = axis in (-1, (x.shape.rank or 0) - 1)
    if x.op.type == "Reshape" and is_last and x.shape[-1:].is_fully_defined():
        keeps_rows = x.op.inputs[0].shape[-1:] == x.shape[-1:]
        logits = _in_graph(x.op.inputs[0], -1, sigmoid_too) if keeps_rows else None
        return (
            None if logits is None else tf.ensure_shape(tf.reshape(logits, x.op.inputs[1]), x.shape)
        )
    if (x.op.type == "Softmax" and is_last) or (x.op.type == "Sigmoid" and sigmoid_too):
        return x.op.inputs[0]
    # On another axis, that is moved to the end and back.
    if x.op.type != "Transpose" or (softmax := x.op.inputs[0].op).type != "Softmax":
        return None
    if (before := softmax.inputs[0].op).type != "Transpose":
        return None
    there, back = (evaluate_constant(op.inputs[1]) for op in (before, x.op))
    if there is None or back is None or not np.array_equal(there[back], np.arange(len(there))):
        return None
    return before.inputs[0] if there[-1] == axis % len(there) else None


def _by_value(x: tf.Tensor, axis: int, sigmoid_too: bool) -> tf.Tensor | None:
    """An eager result notes its activation's input, but not the kind or the axis."""
    if (noted := getattr(x, "_keras_logits", None)) is None:
        return None
    with tf.init_scope(), stop_recording():
        logits = tf.cast(noted, x.dtype)

        def matches(again: tf.Tensor) -> bool:  # Another device may round otherwise.
            return not tf.reduce_any(tf.abs(again - x) > 4 * EPSILONS[x.dtype] * x)

        is_behind = matches(tf.nn.softmax(logits, axis))
        is_behind = is_behind or (sigmoid_too and matches(tf.sigmoid(logits)))
    return noted if is_behind else None


def logits_behind(y_pred: Any, axis: int, from_logits: bool) -> tf.Tensor | None:
    """The input of the softmax along `axis` that made `y_pred`, if there was one.

    With `from_logits`, that of a sigmoid too: its result is surely not the logits.
    """
    if isinstance(y_pred, EagerTensor):
        return _by_value(y_pred, axis, from_logits)
    return _in_graph(y_pred, axis, from_logits) if tf.is_symbolic_tensor(y_pred) else None
