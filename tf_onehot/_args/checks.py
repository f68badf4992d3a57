"""Checks that raise TensorFlow's own errors, eagerly and in graphs."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .._runtime.constants import constant

MAX_RANK = 254  # TensorFlow's.
_MAX_ENTRIES_SHOWN = 32


def _as_text(part: Any) -> str:
    value = part.numpy() if tf.is_tensor(part) else part
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def require(ok: tf.Tensor, message: Callable[[], Sequence[Any]], value: tf.Tensor) -> tf.Tensor:
    """Returns `value`, or raises InvalidArgumentError unless `ok`. XLA drops the check.

    `message` gives strings and tensors. Eagerly it is called only on failure; in a
    graph its tensors are computed on every run.
    """
    if tf.executing_eagerly():
        if ok:
            return value
        raise tf.errors.InvalidArgumentError(None, None, " ".join(map(_as_text, message())))
    # tf.Assert would add a cond, which costs more and which converters handle worse.
    data = [constant(part) if isinstance(part, str) else part for part in message()]
    check = tf.raw_ops.Assert(condition=ok, data=data, summarize=_MAX_ENTRIES_SHOWN)
    with tf.control_dependencies([check]):
        return tf.identity(value)


def require_countable(shape: tf.TensorShape) -> None:
    """Refuses a static shape that no tensor can have, on which Grappler would abort."""
    sizes = shape.as_list() if shape.rank else []
    counts = itertools.accumulate((size for size in sizes if size is not None), operator.mul)
    if len(sizes) > MAX_RANK or any(count >= 2**63 for count in counts):
        problem = f"a result of shape {sizes} has too many dimensions or elements for a tensor"
        raise tf.errors.InvalidArgumentError(None, None, problem)


def all_equal(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Whether two vectors have the same length and entries."""
    common = tf.minimum(tf.size(a), tf.size(b))
    same = tf.reduce_all(tf.equal(a[:common], b[:common]))
    return tf.equal(tf.size(a), tf.size(b)) & same
