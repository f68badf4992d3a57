"""Softmax cross-entropy from ids, and its gradient. cc/loss/cross_entropy.h derives both."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .._args.inputs import sum_type
from .._runtime.constants import constant
from .._runtime.dispatch import Op
from .._stock.classes import flatten, join, take
from .positions import Positions, add_at_cells, labelled


def weights_of(classes: tf.Tensor, class_weights: tf.Tensor) -> tf.Tensor:
    """Each class's weight. Those past the end of `class_weights` weigh 1."""
    if class_weights.shape[0] == 0:
        return tf.ones_like(classes, class_weights.dtype)
    padded = join(class_weights, constant([1], class_weights.dtype))
    return take(padded, tf.minimum(classes, tf.size(class_weights, tf.int64)))


class _Terms:
    """What the loss and its gradient share. XLA computes it once for both."""

    def __init__(
        self,
        logits: tf.Tensor,
        labels: tf.Tensor,
        class_weights: tf.Tensor,
        axis: int,
        ignored: Sequence[int],
    ) -> None:
        dtype = class_weights.dtype
        self.positions = at = Positions(labels, tf.shape(logits)[axis], ignored)
        self.cells = at.cells(logits, axis)
        self.weights = weights_of(at.classes, class_weights) + at.poison(dtype)
        self.share = 1 / tf.cast(tf.shape(logits)[axis], dtype)
        x = at.masked(tf.cast(logits, dtype), axis)
        self.peaks = tf.stop_gradient(tf.reduce_max(x, axis))
        self.gaps = x - tf.expand_dims(self.peaks, axis)
        self.powers = tf.exp(self.gaps)
        self.totals = tf.reduce_sum(self.powers, axis)


def stock(
    logits: tf.Tensor,
    labels: tf.Tensor,
    class_weights: tf.Tensor,
    smoothing: tf.Tensor,
    axis: int,
    ignored: Sequence[int],
) -> list[tf.Tensor]:
    terms = _Terms(logits, labels, class_weights, axis, ignored)
    picked = tf.cast(take(flatten(logits), terms.cells), smoothing.dtype) - terms.peaks
    losses = tf.math.log(terms.totals) - (1 - smoothing) * terms.positions.masked(picked)
    if tf.get_static_value(smoothing) != 0:  # Zero times a logit of -inf would be NaN.
        losses -= smoothing * tf.reduce_sum(terms.gaps * terms.share, axis)
    return [terms.positions.masked(losses * terms.weights), terms.peaks, terms.totals]


def stock_gradient(
    logits: tf.Tensor,
    labels: tf.Tensor,
    class_weights: tf.Tensor,
    smoothing: tf.Tensor,
    upstream: tf.Tensor,
    peaks: tf.Tensor,
    totals: tf.Tensor,
    axis: int,
    ignored: Sequence[int],
) -> tf.Tensor:
    del peaks, totals  # Made again below, so that second derivatives see them change.
    terms = _Terms(logits, labels, class_weights, axis, ignored)
    scale = terms.positions.masked(upstream * terms.weights)
    slopes = terms.powers * tf.expand_dims(scale / terms.totals, axis)
    slopes -= tf.expand_dims(scale * (smoothing * terms.share), axis)
    return tf.cast(
        add_at_cells(slopes, terms.cells, scale * (smoothing - 1), like=logits), logits.dtype
    )


def _gradient(
    upstream: Sequence[tf.Tensor], results: Sequence[tf.Tensor], *inputs: tf.Tensor, **attrs: Any
) -> dict[str, tf.Tensor]:
    return {"predictions": _GRADIENT((*inputs, upstream[0], *results[1:]), **attrs)}


_LOSS = Op(
    labelled("TfOnehot>CrossEntropy", "class_weights", "smoothing", outputs=3),
    stock,
    differentiable=["predictions"],
    gradient=_gradient,
)
_GRADIENT = Op(
    labelled(
        "TfOnehot>CrossEntropyGradient", "class_weights", "smoothing", "upstream", "peaks", "totals"
    ),
    stock_gradient,
    differentiable=["predictions", "upstream"],
)


def cross_entropy(
    logits: tf.Tensor,
    labels: tf.Tensor,
    axis: int = -1,
    ignored: Sequence[int] = (),
    smoothing: float = 0,
    class_weights: Sequence[float] | np.ndarray = (),
) -> Sequence[tf.Tensor]:
    """Each position's loss, peak and total, in the logits' `sum_type`. A bad label gives NaN."""
    dtype = sum_type(logits.dtype)
    inputs = logits, labels, constant(class_weights, dtype), constant(smoothing, dtype)
    return _LOSS(inputs, axis=axis, ignored=list(ignored))
