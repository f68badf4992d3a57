"""Whether each label is among the best classes: cc/metric/choices.h."""

from collections.abc import Sequence

import tensorflow as tf

from .._args.inputs import sum_type
from .._loss.positions import Positions, labelled
from .._runtime.constants import constant
from .._runtime.dispatch import Op
from .._stock.classes import below, flatten, join, take
from .best_class import lowest


def _stock(
    predictions: tf.Tensor,
    labels: tf.Tensor,
    axis: int,
    ignored: Sequence[int],
    k: int,
    S: tf.DType,
) -> tf.Tensor:
    x, classes = tf.cast(predictions, S), tf.shape(predictions)[axis]
    at = Positions(labels, classes, ignored)
    own = take(flatten(x), at.cells(x, axis))
    places = tf.range(tf.cast(classes, tf.int64))
    if axis != -1:
        places = tf.reshape(places, join([classes], tf.ones_like(tf.shape(x)[axis:][1:])))
    beside, label = tf.expand_dims(own, axis), tf.expand_dims(at.classes, axis)
    beats = (x > beside) | (tf.equal(x, beside) & below(places, label))
    rank = tf.reduce_sum(tf.cast(beats, tf.int64), axis)
    is_in = at.kept & ~at.is_bad & (own > lowest(S)) & below(rank, constant(k, tf.int64))
    return tf.where(is_in, at.classes, constant(-1, tf.int64))


_IN_TOP = Op(labelled("TfOnehot>LabelInTop", more="k: int"), _stock)


def label_in_top(
    predictions: tf.Tensor,
    labels: tf.Tensor,
    axis: int = -1,
    ignored: Sequence[int] = (),
    k: int = 1,
) -> tf.Tensor:
    """Each label as int64 if it is among the `k` best, of which equals go in order, or else -1."""
    inputs = tf.stop_gradient(predictions), labels
    return _IN_TOP(inputs, axis=axis, ignored=list(ignored), k=k, S=sum_type(predictions.dtype))
