"""Turns sparse ids into bags. cc/tf/sparse.cc describes the op."""

import tensorflow as tf

from .._runtime.dispatch import Op
from .classes import ascending


def _stock(coordinates: tf.Tensor, shape: tf.Tensor, ids: tf.Tensor) -> list[tf.Tensor]:
    strides = tf.math.cumprod(shape[:-1], exclusive=True, reverse=True)
    rows = tf.reduce_sum(coordinates[:, :-1] * strides, axis=1)
    order = ascending(rows)
    bounds = tf.range(tf.reduce_prod(shape[:-1]) + 1)
    splits = tf.searchsorted(tf.gather(rows, order), bounds, out_type=tf.int64)
    inside = tf.reduce_all((coordinates >= 0) & (coordinates < shape))
    # A GPU cannot gather most integer types.
    wide = tf.cast(ids, tf.int64) if ids.dtype.is_integer else ids
    return [tf.cast(tf.gather(wide, order), ids.dtype), splits, order, inside]


group_by_row = Op("TfOnehot>GroupByRow", _stock)
