"""Each loss before its reduction: the checks, and the stock ops around ours."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from .._args.inputs import mask_of, with_mask
from .activations import logits_behind
from .arguments import as_predictions
from .class_sums import class_sums
from .cross_entropy import cross_entropy
from .extremes import check_probabilities
from .labels import Labels
from .positions import sum_type
from .sample_weights import spread


def read_predictions(
    y_pred: Any, from_logits: bool, axis: int, dtype: tf.DType | None, prefers_logits: bool
) -> tuple[tf.Tensor, bool]:
    """`y_pred` or the logits behind it, and whether that holds logits."""
    x = as_predictions(y_pred, axis, dtype)
    logits = logits_behind(y_pred, axis, from_logits) if from_logits or prefers_logits else None
    return (x, from_logits) if logits is None else (as_predictions(logits, axis, dtype), True)


def crossentropy(
    labels: Labels, x: tf.Tensor, is_logits: bool, smoothing: float, shares: Sequence[tf.Tensor]
) -> tf.Tensor:
    """`shares` only say which positions count: those where none is 0. The caller applies them."""
    ids, at, real = labels.checked(), labels.positions, sum_type(x.dtype)
    axis, ignored, weights = labels.axis, labels.ignored, labels.class_weights
    mask = at.kept if ignored else None
    if is_logits:
        losses = cross_entropy(x, ids, axis, ignored, smoothing, weights)
        return with_mask(labels.checks.spoil(losses), mask)

    shares = shares if weights.all() else [*shares, labels.weights(real)]
    ids = check_probabilities(x, ids, labels, shares)

    # Keras clips probabilities. It normalises them after that for the label's term, and before
    # it for the smoothing's.
    def log(p: tf.Tensor) -> tf.Tensor:
        return tf.math.log(tf.clip_by_value(p, epsilon, 1 - epsilon))

    epsilon, x = keras.config.epsilon(), at.masked(tf.cast(x, real), axis, fill=1)
    losses = cross_entropy(log(x), ids, axis, ignored, 0, weights)
    if smoothing:
        uniform = -tf.reduce_mean(log(x / tf.reduce_sum(x, axis, keepdims=True)), axis)
        losses = (1 - smoothing) * losses + smoothing * at.masked(uniform * labels.weights(real))
    return with_mask(labels.checks.spoil(losses), mask)


def dice(
    y_true: Any,
    y_pred: Any,
    from_logits: bool,
    ignore_class: int | None,
    axis: int,
    dtype: tf.DType | None = None,
    sample_weight: Any = None,
) -> tf.Tensor:
    """`sample_weight` only says which samples count. The caller applies it."""
    x, from_logits = read_predictions(y_pred, from_logits, axis, dtype, prefers_logits=False)
    if axis in (0, -(x.shape.rank or 0)):
        raise ValueError(
            f"`axis` must come after the samples' axis, the first of {x.shape}, got {axis}"
        )
    labels = Labels(y_true, x, axis, ignore_class, mask=mask_of(y_pred))
    ids = labels.checked()
    if from_logits:
        x = labels.positions.masked(tf.cast(x, sum_type(x.dtype)), axis)
        if axis == -1:
            x = tf.nn.softmax(x)
        else:  # Where that would transpose twice, and needs the rank.
            x = tf.exp(x - tf.stop_gradient(tf.reduce_max(x, axis, keepdims=True)))
            x /= tf.reduce_sum(x, axis, keepdims=True)
    else:
        shares = [] if sample_weight is None else [spread(sample_weight, ids)]
        ids = check_probabilities(x, ids, labels, shares)
    sums, hits, counts = tf.unstack(class_sums(x, ids, axis, labels.ignored), 3)
    # A class that does not occur has no hits, and so adds 0 - 0 / (sums + 1).
    occurs = tf.sign(counts)
    terms = occurs - 2 * hits / (sums + tf.maximum(counts, 1))
    occurring = tf.reduce_sum(occurs, 1)
    losses = tf.reduce_sum(terms, 1) / tf.maximum(occurring, 1)
    return with_mask(labels.checks.spoil(losses), occurring > 0)
