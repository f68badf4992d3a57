"""A dense one-hot in stock ops, for the stock forms of `one_hot` and `one_hot_columns`."""

import numpy as np
import tensorflow as tf

from .._runtime.constants import constant
from .._runtime.gpus import runs_stock_on_a_gpu
from .._runtime.tf_private import is_compiling
from .classes import NO_CLASS, count_to, join, take

# A table of this many classes takes 66 kB. Gathering rows of under 32 costs twice a OneHot.
_LONGEST_ROW, _SHORTEST_ROW = 256, 32


def _compare(classes: tf.Tensor, depth: tf.Tensor, axis: int) -> tf.Tensor:
    """The one-hot as bools, by comparing each id with each class."""
    every = count_to(depth)
    if axis != -1:
        rank = tf.rank(classes) if classes.shape.rank is None else classes.shape.rank
        trailing = -1 - axis if axis < 0 else rank - axis
        every = tf.reshape(every, tf.concat([[depth], tf.ones([trailing], tf.int32)], axis=0))
    return tf.equal(tf.expand_dims(classes, constant(axis, tf.int32)), every)


def _look_up(classes: tf.Tensor, depth: int, on: np.ndarray, off: np.ndarray) -> tf.Tensor:
    """The one-hot along the last axis, by copying rows of a table: 4 times a compare's speed.

    A large depth is cut into equal pieces, and each piece copies one row.
    """
    divisors = (n for n in range(_LONGEST_ROW, _SHORTEST_ROW - 1, -1) if depth % n == 0)
    row = depth if depth <= _LONGEST_ROW else next(divisors, _LONGEST_ROW)
    table = constant(np.where(np.eye(row + 1, row, dtype=bool), on, off))
    zero, blank = constant(0, tf.int32), constant(row, tf.int32)
    if row == depth:
        return take(table, tf.minimum(classes, blank))

    starts = np.arange(0, depth, row, dtype=np.int32)
    within = tf.expand_dims(classes, constant(-1, tf.int32)) - constant(starts)
    within = tf.where(within < zero, blank, tf.minimum(within, blank))
    pieces = take(table, within)
    joined = tf.reshape(pieces, join(tf.shape(classes), constant([len(starts) * row], tf.int32)))
    if depth % row == 0:
        return joined
    # LiteRT cannot read an empty `tf.slice`, and a strided one is slow.
    sizes = constant([depth, -depth % row], tf.int32)
    return tf.split(joined, sizes, axis=constant(-1, tf.int32))[0]


def _hot(
    classes: tf.Tensor, depth: tf.Tensor, axis: int, on: np.ndarray, off: np.ndarray
) -> tf.Tensor:
    """The one-hot, for values of one byte."""
    known = int(tf.get_static_value(depth) or 0)
    # XLA fuses a compare into whatever reads it, and a GPU cannot split one-byte values.
    compares = is_compiling() or runs_stock_on_a_gpu()
    if axis == -1 and 0 < known <= NO_CLASS - _LONGEST_ROW and not compares:
        return _look_up(classes, known, on, off)
    return _select(_compare(classes, depth, axis), constant(on), constant(off))


def _is_exactly(x: tf.Tensor, number: int) -> bool:
    known = None if x.dtype == tf.string else tf.get_static_value(x)
    return known is not None and known.tobytes() == np.array(number, known.dtype).tobytes()


def _survives_products(x: tf.Tensor) -> bool:
    """Whether `x` is sure to come through tf2onnx's translation of a select."""
    if not x.dtype.is_floating:
        return True
    known = tf.get_static_value(x)
    return known is not None and bool(np.isfinite(known)) and (known != 0 or _is_exactly(x, 0))


def _select(hot: tf.Tensor, on: tf.Tensor, off: tf.Tensor) -> tf.Tensor:
    if _is_exactly(on, 1) and _is_exactly(off, 0):
        return tf.cast(hot, on.dtype)
    is_plain = _survives_products(on) and _survives_products(off)
    # XLA would broadcast a value whose rank was unknown and is not 0.
    on, off = (tf.stop_gradient(x if x.shape.rank == 0 else tf.reshape(x, [])) for x in (on, off))
    if on.dtype == tf.float64 and not is_plain:
        # A third entry, or XLA would take [-0.0, 1] for a range.
        return tf.gather(tf.stack([off, on, on]), tf.cast(hot, tf.int32))
    if on.dtype.is_integer and on.dtype.size < 4:  # TFLite cannot select these.
        return tf.cast(tf.where(hot, tf.cast(on, tf.int32), tf.cast(off, tf.int32)), on.dtype)
    return tf.where(hot, on, off)


def encode(
    classes: tf.Tensor, depth: tf.Tensor, on: tf.Tensor, off: tf.Tensor, axis: int
) -> tf.Tensor:
    """`tf.one_hot` of classes, in whichever stock ops suit the values and the depth."""
    # ONNX refuses a OneHot of depth 0.
    suits_op = axis >= -1 and tf.get_static_value(depth) != 0

    def with_op(on: tf.Tensor, off: tf.Tensor) -> tf.Tensor:
        return tf.raw_ops.OneHot(
            indices=classes, depth=depth, on_value=on, off_value=off, axis=axis
        )

    # tf2onnx mistranslates a OneHot of any other type, and GPUs lack it for several.
    if on.dtype in (tf.float32, tf.string) and suits_op:
        return with_op(on, off)
    known = [tf.get_static_value(x) for x in (on, off)]
    if on.dtype.size == 1 and all(value is not None for value in known):
        return _hot(classes, depth, axis, *known)
    is_plain = _survives_products(on) and _survives_products(off)
    if on.dtype.size == 2 and not is_plain and suits_op:
        return tf.cast(with_op(tf.cast(on, tf.float32), tf.cast(off, tf.float32)), on.dtype)
    return _select(_hot(classes, depth, axis, np.array(True), np.array(False)), on, off)
