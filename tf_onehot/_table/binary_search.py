"""Finds numbers among sorted ones by a binary search, in stock ops that convert."""

import tensorflow as tf

from .._runtime.constants import constant
from .._runtime.dispatch import Op
from .._runtime.signature import Signature
from .._stock.classes import take

UNSEEN = -1


def look_up(keys: tf.Tensor, known: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
    """Each key's id, or `UNSEEN`. All are int64, and `known` has one or more, in rising order."""
    size, low = known.shape[0], constant(0, tf.int64)
    # The last one that is no larger than the key lies in [low, low + size), if there is one.
    while half := size // 2:
        middle = low + constant(half, tf.int64)
        low, size = tf.where(keys >= take(known, middle), middle, low), size - half
    return tf.where(tf.equal(take(known, low), keys), take(ids, low), constant(UNSEEN, tf.int64))


# Only graphs of format 3 mark this op.
LOOK_UP = Op(Signature("TfOnehot>LookUp", "keys: int64, known: int64, ids: int64"), look_up)
