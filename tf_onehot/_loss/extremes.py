"""Refuses logits that were given as probabilities: cc/loss/extremes.h."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from .._args.inputs import sum_type
from .._runtime.constants import constant
from .._runtime.dispatch import Op
from .._stock.classes import flatten
from .activations import EPSILONS
from .labels import Labels
from .positions import Positions, labelled

# A few roundings in float32, as of a mean of probabilities. Half types get two of their own.
_SLACK = 1e-5
_RULE = "`y_pred` must hold probabilities, in [0, 1], got"
_REMEDY = "(for logits, pass `from_logits=True`)"


def _stock(
    predictions: tf.Tensor, labels: tf.Tensor, axis: int, ignored: Sequence[int], S: tf.DType
) -> tf.Tensor:
    at = Positions(labels, tf.shape(predictions)[axis], ignored)
    x, first = flatten(at.masked(tf.cast(predictions, S), axis)), constant(0, tf.int32)
    low, high = tf.reduce_min(x, first), tf.reduce_max(x, first)
    return tf.stack([tf.minimum(low, constant(0, S)), tf.maximum(high, constant(1, S))])


_EXTREMES = Op(labelled("TfOnehot>Extremes"), _stock)


def extremes(
    predictions: tf.Tensor, labels: tf.Tensor, axis: int = -1, ignored: Sequence[int] = ()
) -> tf.Tensor:
    """The least of the predictions that count and 0, then the greatest of them and 1."""
    inputs = tf.stop_gradient(predictions), labels
    return _EXTREMES(inputs, axis=axis, ignored=list(ignored), S=sum_type(predictions.dtype))


def check_probabilities(
    predictions: tf.Tensor, ids: tf.Tensor, labels: Labels, weights: Sequence[tf.Tensor]
) -> tf.Tensor:
    """Returns the labels' `ids`, checked where they are not ignored and none of `weights` is 0."""
    counts, ignored = ids, labels.ignored
    if weights:
        counts, ignored = labels.positions.kept, [0]
        for each in weights:
            counts &= tf.cast(each, tf.bool)
    low, high = tf.unstack(extremes(predictions, counts, labels.axis, ignored), 2)
    slack = max(_SLACK, 2 * EPSILONS[predictions.dtype])
    is_low, is_high = low < -slack, high - 1 > slack

    def message() -> list[Any]:
        return [_RULE, tf.where(is_low, low, high), _REMEDY]

    return labels.checks.require(~(is_low | is_high), message, ids)
