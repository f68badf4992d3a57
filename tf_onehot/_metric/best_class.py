"""The place of the largest value: cc/metric/choices.h."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from .._runtime.constants import constant
from .._runtime.dispatch import Op
from .._runtime.signature import Signature
from .._stock.classes import below


def comparable(x: tf.Tensor) -> tf.Tensor:
    """The values in a type for which every runtime has the ops below, in the same order."""
    if x.dtype.size < 4:
        return tf.cast(x, tf.float32)
    return tf.cast(x, tf.int64) if x.dtype == tf.uint32 else x


def lowest(dtype: tf.DType) -> tf.Tensor:
    return constant(-np.inf if dtype.is_floating else dtype.min, dtype)


def _in_block(x: tf.Tensor, axis: int, blank: bool) -> tf.Tensor:
    # ArgMax is led astray by NaN.
    clean = tf.where(tf.math.is_nan(x), lowest(x.dtype), x) if x.dtype.is_floating else x
    if not (x.shape.rank and x.shape[axis]):  # ArgMax also refuses an empty axis.
        clean = tf.concat([clean, tf.reduce_max(clean, axis, keepdims=True)], axis)
    best = tf.argmax(clean, axis)
    if blank:
        top = tf.reduce_max(clean, axis, keepdims=True)
        is_found = tf.reduce_any(x < top if x.dtype.is_floating else below(x, top), axis)
        is_found |= tf.squeeze(top > constant(0, x.dtype), axis)
    elif x.dtype.is_floating:  # Under XLA, another pass over all classes would take far longer.
        is_found = (best > 0) | (tf.gather(clean, 0, axis=axis) > lowest(x.dtype))
    else:
        is_found = tf.shape(x)[axis] > 0
    return tf.where(is_found, best, constant(-1, tf.int64))


def _stock(predictions: tf.Tensor, axis: int, depths: Sequence[int], blank: bool) -> tf.Tensor:
    x = comparable(predictions)
    if not depths:
        return _in_block(x, axis, blank)
    if x.dtype.is_floating:
        blocks = tf.split(x, depths, axis)
    else:  # A GPU cannot split integers.
        runs = np.split(np.arange(sum(depths)), np.cumsum(depths)[:-1])
        blocks = [tf.gather(x, run, axis=axis) for run in runs]
    return tf.stack([_in_block(block, axis, blank) for block in blocks], axis)


_BEST = Op(
    Signature("TfOnehot>BestClass", "predictions: TI", "axis: int, depths: list(int), blank: bool"),
    _stock,
)


def best_class(
    x: tf.Tensor, axis: int = -1, depths: Sequence[int] = (), blank: bool = False
) -> tf.Tensor:
    """The argmax as int64, passing over NaN and -inf, or -1 if that leaves no value.

    With `blank`, there is none where all are equal and not above zero. With `depths`, each block
    of that width along `axis` has its own.
    """
    return _BEST((tf.stop_gradient(x),), axis=axis, depths=list(depths), blank=blank)
