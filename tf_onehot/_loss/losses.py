"""Each loss before its reduction: the checks, and the stock ops around ours."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .._args.inputs import mask_of, sum_type, with_mask
from .._runtime.constants import constant
from .activations import logits_behind
from .arguments import ClassWeight, IgnoreClass, as_predictions
from .class_sums import class_sums
from .cross_entropy import cross_entropy, weights_of
from .extremes import check_probabilities
from .labels import Labels
from .sample_weights import broadcast_leading
from .shared import shared
from .sums_and_entropy import sums_and_entropy


def read_predictions(
    y_pred: Any, from_logits: bool, axis: int, dtype: tf.DType | None, prefers_logits: bool
) -> tuple[tf.Tensor, bool]:
    """`y_pred` or the logits behind it, and whether that holds logits."""
    x = as_predictions(y_pred, axis, dtype)
    logits = logits_behind(y_pred, axis, from_logits) if from_logits or prefers_logits else None
    return (x, from_logits) if logits is None else (as_predictions(logits, axis, dtype), True)


def crossentropy(
    labels: Labels, x: tf.Tensor, is_logits: bool, smoothing: float, factors: Sequence[tf.Tensor]
) -> tf.Tensor:
    """`factors` only say which positions count: those where none is 0. The caller applies them."""
    ids, at, real = labels.checked(), labels.positions, sum_type(x.dtype)
    axis, ignored, weights = labels.axis, labels.ignored, labels.class_weights
    mask = at.kept if ignored else None
    if is_logits:
        losses, *powers = cross_entropy(x, ids, axis, ignored, smoothing, weights)
        if not labels.is_masked:
            shared(x, ("powers", *labels.key), lambda: powers)
        return with_mask(labels.checks.nan_where_failed(losses), mask)

    factors = factors if weights.all() else [*factors, labels.weights(real)]
    ids = check_probabilities(x, ids, labels, factors)

    # Keras clips probabilities. It normalises them after that for the label's term, and before
    # it for the smoothing's.
    def log(p: tf.Tensor) -> tf.Tensor:
        return tf.math.log(tf.clip_by_value(p, epsilon, 1 - epsilon))

    epsilon, x = keras.config.epsilon(), at.masked(tf.cast(x, real), axis, fill=1)
    losses = cross_entropy(log(x), ids, axis, ignored, 0, weights)[0]
    if smoothing:
        uniform = -tf.reduce_mean(log(x / tf.reduce_sum(x, axis, keepdims=True)), axis)
        losses = (1 - smoothing) * losses + smoothing * at.masked(uniform * labels.weights(real))
    return with_mask(labels.checks.nan_where_failed(losses), mask)


def dice_labels(
    y_true: Any,
    y_pred: Any,
    x: tf.Tensor,
    axis: int,
    ignore_class: IgnoreClass,
    class_weight: ClassWeight | None,
) -> Labels:
    """The labels for `x`, which was read from `y_pred`."""
    if axis in (0, -(x.shape.rank or 0)):
        raise ValueError(
            f"`axis` must come after the samples' axis, the first of {x.shape}, got {axis}"
        )
    return Labels(y_true, x, axis, ignore_class, class_weight, mask_of(y_pred))


def dice(
    y_true: Any,
    y_pred: Any,
    from_logits: bool,
    ignore_class: IgnoreClass,
    axis: int,
    dtype: tf.DType | None = None,
    sample_weight: Any = None,
    class_weight: ClassWeight | None = None,
    weights_name: str = "class_weight",
) -> tf.Tensor:
    """`sample_weight` only says which samples count. The caller applies it."""
    x, from_logits = read_predictions(y_pred, from_logits, axis, dtype, prefers_logits=False)
    labels = dice_labels(y_true, y_pred, x, axis, ignore_class, None)
    weights = labels.read_weights(class_weight, weights_name)
    ids = labels.checked()
    if not from_logits:
        factors = [] if sample_weight is None else [broadcast_leading(sample_weight, ids)]
        ids = check_probabilities(x, ids, labels, factors)
    return _dice_of(class_sums(x, ids, axis, labels.ignored, from_logits), labels, weights)


def crossentropy_and_dice(
    labels: Labels, logits: tf.Tensor, smoothing: float, dice_weights: np.ndarray
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each position's cross-entropy, and each sample's Dice loss."""
    ids, ignored = labels.checked(), labels.ignored
    sums, losses = sums_and_entropy(logits, ids, labels.axis, ignored, smoothing)
    if labels.class_weights.size:
        losses *= labels.weights(losses.dtype)
    losses = with_mask(
        labels.checks.nan_where_failed(losses), labels.positions.kept if ignored else None
    )
    return losses, _dice_of(sums, labels, dice_weights)


def _dice_of(by_class: tf.Tensor, labels: Labels, class_weights: np.ndarray) -> tf.Tensor:
    sums, hits, counts = tf.unstack(by_class, 3)
    # A class that does not occur has no hits, and so adds 0 - 0 / (sums + 1).
    occurs = tf.sign(counts)
    terms = occurs - 2 * hits / (sums + tf.maximum(counts, 1))
    if class_weights.size:
        classes = tf.range(tf.cast(labels.classes, tf.int64))
        weights = weights_of(classes, constant(class_weights, terms.dtype))
        terms, occurs = terms * weights, occurs * weights
    total = tf.reduce_sum(occurs, 1)
    losses = tf.reduce_sum(terms, 1) / tf.where(total > 0, total, 1)
    return with_mask(labels.checks.nan_where_failed(losses), total > 0)
