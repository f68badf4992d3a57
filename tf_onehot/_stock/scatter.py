"""Scatters that stay on a GPU.

TensorFlow's own scatters copy to the host for integers, and for floats too after
`enable_op_determinism()`. A segment sum of floats never does.
"""

import tensorflow as tf

from .._runtime.constants import constant
from .._runtime.tf_private import is_op_determinism_enabled

_BASE = 2**16  # An integer is summed as its low 16 bits and the rest. float32 holds each exactly.


def add_at(vector: tf.Tensor, places: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """A vector of floats, with `values` added at `places`."""
    if is_op_determinism_enabled():
        return vector + tf.math.unsorted_segment_sum(values, places, tf.size(vector))
    return tf.tensor_scatter_nd_add(vector, tf.expand_dims(places, 1), values)


def sum_integers(values: tf.Tensor, places: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """A segment sum of int64 `values`. Each is under 2^32, and few in a segment are not 0."""
    low = values % constant(_BASE, tf.int64)
    halves = (tf.cast(x, tf.float32) for x in (values - low, low))
    high, low = (tf.cast(tf.math.unsorted_segment_sum(x, places, size), tf.int64) for x in halves)
    return high + low
