"""What the metrics need of each class: cc/metric/tally.h."""

from collections.abc import Sequence

import tensorflow as tf

from .._loss.positions import Positions
from .._runtime.constants import constant
from .._runtime.dispatch import Op
from .._runtime.nans import with_nans
from .._runtime.signature import Signature
from .._stock.classes import flatten, wide_classes


def _stock(
    choices: tf.Tensor,
    labels: tf.Tensor,
    weights: tf.Tensor,
    classes: tf.Tensor,
    ignored: Sequence[int],
) -> tf.Tensor:
    at, nothing = Positions(labels, classes, ignored), constant(0, weights.dtype)
    choices, is_chosen = wide_classes(choices, classes, -1)
    counts = at.kept & ~at.is_bad

    def sums(places: tf.Tensor, values: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        return tf.math.unsorted_segment_sum(flatten(values), flatten(places), count)

    # Each label has a sum for its misses, and then one for its hits.
    places = 2 * at.classes + tf.cast(tf.equal(choices, at.classes), tf.int64)
    values = tf.where(counts, weights, nothing) + at.poison(weights.dtype)
    by_label = tf.reshape(sums(places, values, 2 * tf.cast(classes, tf.int64)), [-1, 2])
    labelled = tf.reduce_sum(by_label, 1)
    choices = tf.where(is_chosen, choices, constant(0, tf.int64))
    chosen = sums(choices, tf.where(counts & is_chosen, weights, nothing), classes)
    hits = with_nans(by_label[:, 1], tf.math.is_nan(labelled))
    return tf.stack([chosen, hits, labelled])


_TALLY = Op(
    Signature(
        "TfOnehot>Tally",
        "choices: int64, labels: TI, weights: S, classes: int32",
        "ignored: list(int)",
    ),
    _stock,
)


def tally(
    choices: tf.Tensor,
    labels: tf.Tensor,
    weights: tf.Tensor,
    classes: tf.Tensor,
    ignored: Sequence[int] = (),
) -> tf.Tensor:
    """For each class, the weight where it is chosen, where it is hit, and where it is the label.

    `weights` is a scalar or has the labels' shape, and the result, `[3, classes]`, has its type.
    """
    return _TALLY((choices, labels, weights, classes), ignored=list(ignored))
