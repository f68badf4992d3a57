"""Checks the arguments that the encoders share."""

import operator
from typing import Any

import numpy as np
import tensorflow as tf

from .._runtime.constants import constant
from .checks import require
from .inputs import INTEGERS, NUMBERS, is_tensor

MAX_DEPTH = 2**31 - 1


def as_int(value: Any, name: str) -> int:
    """An integer known while tracing: Python's, NumPy's or a constant tensor's."""
    if type(value) is int:
        return value
    known = tf.get_static_value(value) if isinstance(value, tf.Tensor) else value
    # A whole float, such as `labels.max() + 1`, is a depth for stock too.
    if isinstance(value, np.floating) and value.is_integer():
        return int(value)
    if not isinstance(known, bool | np.bool_):
        try:
            return operator.index(known)
        except TypeError:
            pass
    raise TypeError(f"`{name}` must be a constant integer, got {value!r}")


def as_static_depth(value: Any, name: str = "depth", lowest: int = 0) -> int:
    depth = as_int(value, name)
    if not lowest <= depth <= MAX_DEPTH:
        raise ValueError(f"`{name}` must be in [{lowest}, {MAX_DEPTH}], got {depth}")
    return depth


def as_depth(value: Any) -> tf.Tensor:
    """An int32 scalar, which is a constant wherever the graph determines it."""
    if type(value) is int or not is_tensor(value):
        return constant(np.int32(as_static_depth(value)))
    depth = tf.convert_to_tensor(value)
    if depth.dtype not in INTEGERS:
        raise TypeError(f"`depth` must be an integer, got {depth.dtype.name}")
    if depth.shape.rank not in (0, None):
        raise ValueError(f"`depth` must be a scalar, got shape {depth.shape}")
    known = tf.get_static_value(depth)
    if known is None and depth.dtype in (tf.int32, tf.int64):
        # Shape inference sees further, as through tf.shape(x)[k] of a partly known x.
        known = tf.raw_ops.Fill(dims=[depth], value=0).shape[:1].with_rank(1).as_list()[0]
    if known is not None:
        return as_depth(int(known))
    # XLA drops the check, but refuses -2. A reshape would take -1 for "any size".
    if depth.dtype == tf.int32:  # Beside a GPU, these ops leave it on the host, where it is needed.
        zero = constant(0, tf.int32)
        ok, raised = depth >= zero, tf.maximum(depth, constant(-1, tf.int32))
        narrow = raised + tf.minimum(raised, zero)
    else:
        wide = tf.cast(depth, tf.int64)
        ok = (wide >= 0) & (wide <= MAX_DEPTH)
        narrow = tf.cast(tf.where(ok, wide, tf.constant(-2, tf.int64)), tf.int32)
    return require(ok, lambda: [f"`depth` must be in [0, {MAX_DEPTH}], got", depth], narrow)


def as_depths(value: Any) -> list[int]:
    known = tf.get_static_value(value) if isinstance(value, tf.Tensor) else value
    # A dict or a set would iterate, but not over depths in column order.
    if not isinstance(known, list | tuple) and np.ndim(known) != 1:
        raise TypeError(f"`depths` must be a constant sequence of integers, got {value!r}")
    return [as_static_depth(depth, "depths") for depth in known]


def as_ignore_index(value: Any) -> int | None:
    return None if value is None else as_int(value, "ignore_index")


def ignored_class(ignore_index: int | None) -> int:
    """The ops' `ignore_index` attr. An id beyond any depth gives zeros anyway."""
    return ignore_index if ignore_index is not None and 0 <= ignore_index < MAX_DEPTH else -1


def as_dtype(value: Any, allowed: frozenset[tf.DType] = NUMBERS) -> tf.DType:
    try:
        dtype = value if isinstance(value, tf.DType) else tf.as_dtype(value)
    except TypeError as error:
        raise TypeError(f"`dtype` must be a TensorFlow type, got {value!r}") from error
    if dtype not in allowed:
        names = ", ".join(sorted(each.name for each in allowed))
        raise TypeError(f"`dtype` must be one of {names}, got {dtype.name}")
    return dtype
