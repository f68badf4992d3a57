"""Turns sparse ids into bags. cc/tf/sparse.cc describes the op."""

import tensorflow as tf

from .._runtime.dispatch import Op


def _stock(coordinates: tf.Tensor, shape: tf.Tensor, ids: tf.Tensor) -> list[tf.Tensor]:
    strides = tf.math.cumprod(shape[:-1], exclusive=True, reverse=True)
    rows = tf.reduce_sum(coordinates[:, :-1] * strides, axis=1)
    order = tf.cast(tf.argsort(rows, stable=True), tf.int64)
    bounds = tf.range(tf.reduce_prod(shape[:-1]) + 1)
    splits = tf.searchsorted(tf.gather(rows, order), bounds, out_type=tf.int64)
    inside = tf.reduce_all((coordinates >= 0) & (coordinates < shape))
    return [tf.gather(ids, order), splits, order, inside]


group_by_row = Op("TfOnehot>GroupByRow", _stock)
