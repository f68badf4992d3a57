"""Each loss before its reduction: the checks, and the stock ops around ours."""

from typing import Any

import keras
import tensorflow as tf

from .._args.checks import Checks
from .._args.inputs import mask_of, with_mask
from .._runtime.constants import constant
from .._stock.classes import widen
from .._stock.strict import allowed_ids, check_range
from .activations import logits_behind
from .arguments import BINARY_REMEDY, ClassWeight, as_labels, as_predictions, weights_for
from .class_sums import class_sums
from .cross_entropy import cross_entropy, weights_of
from .extremes import check_probabilities
from .positions import Positions, sum_type
from .sample_weights import spread

# Stands for a masked position's label, if there is no `ignore_class` to do so.
_MASKED = 2**62


def _classes(predictions: tf.Tensor, axis: int) -> tf.Tensor:
    known = predictions.shape[axis] if predictions.shape.rank else None
    return tf.shape(predictions)[axis] if known is None else constant(known, tf.int32)


def _read_predictions(
    y_pred: Any, from_logits: bool, axis: int, dtype: tf.DType | None, prefers_logits: bool
) -> tuple[tf.Tensor, bool]:
    """`y_pred` or the logits behind it, and whether that holds logits."""
    x = as_predictions(y_pred, axis, dtype)
    logits = logits_behind(y_pred, axis, from_logits) if from_logits or prefers_logits else None
    return (x, from_logits) if logits is None else (as_predictions(logits, axis, dtype), True)


def _check_labels(labels: tf.Tensor, classes: tf.Tensor, ignore_class: int | None) -> tf.Tensor:
    remedy = [BINARY_REMEDY] if tf.get_static_value(classes) == 1 else []
    return check_range(labels, classes, ignore_class, name="y_true", remedy=remedy)


def crossentropy(
    y_true: Any,
    y_pred: Any,
    from_logits: bool,
    ignore_class: int | None,
    axis: int,
    smoothing: float,
    class_weight: ClassWeight | None,
    dtype: tf.DType | None = None,
    sample_weight: Any = None,
) -> tf.Tensor:
    """`sample_weight` only says which positions count. The caller applies it."""
    x, from_logits = _read_predictions(y_pred, from_logits, axis, dtype, prefers_logits=True)
    classes, real, checks = _classes(x, axis), sum_type(x.dtype), Checks()
    weights, labels = weights_for(class_weight, as_labels(y_true, x, axis, checks), classes, checks)
    labels = _check_labels(labels, classes, ignore_class)
    ignored = allowed_ids(ignore_class, labels.dtype)
    at = Positions(labels, classes, ignored)
    mask = at.kept if ignored else None
    if from_logits:
        losses = cross_entropy(x, labels, axis, ignored, smoothing, weights)
        return with_mask(checks.spoil(losses), mask)

    named = {"mask": mask_of(y_pred), "sample_weight": sample_weight}
    shares = [spread(each, labels, axis, name) for name, each in named.items() if each is not None]
    shares += [] if weights.all() else [weights_of(at.classes, constant(weights, real))]
    labels = check_probabilities(x, labels, axis, ignored, shares, checks)

    # Keras clips probabilities. It normalises them after that for the label's term, and before
    # it for the smoothing's.
    def log(p: tf.Tensor) -> tf.Tensor:
        return tf.math.log(tf.clip_by_value(p, epsilon, 1 - epsilon))

    epsilon, x = keras.config.epsilon(), at.masked(tf.cast(x, real), axis, fill=1)
    losses = cross_entropy(log(x), labels, axis, ignored, 0, weights)
    if smoothing:
        uniform = -tf.reduce_mean(log(x / tf.reduce_sum(x, axis, keepdims=True)), axis)
        uniform = at.masked(uniform * weights_of(at.classes, constant(weights, real)))
        losses = (1 - smoothing) * losses + smoothing * uniform
    return with_mask(checks.spoil(losses), mask)


def position_weights(
    y_true: Any, y_pred: Any, axis: int, class_weight: ClassWeight, dtype: tf.DType
) -> tf.Tensor:
    """The weight of each position's class."""
    x = as_predictions(y_pred, axis)
    classes, checks = _classes(x, axis), Checks()
    weights, labels = weights_for(class_weight, as_labels(y_true, x, axis, checks), classes, checks)
    return weights_of(Positions(labels, classes, []).classes, constant(weights, dtype))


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
    x, from_logits = _read_predictions(y_pred, from_logits, axis, dtype, prefers_logits=False)
    if axis in (0, -(x.shape.rank or 0)):
        raise ValueError(
            f"`axis` must come after the samples' axis, the first of {x.shape}, got {axis}"
        )
    classes, checks = _classes(x, axis), Checks()
    labels = as_labels(y_true, x, axis, checks)
    if (mask := mask_of(y_pred)) is not None:
        (ignore_class,) = allowed_ids(ignore_class, labels.dtype) or [_MASKED]
        mask = tf.cast(spread(mask, labels, axis, "mask"), tf.bool)
        labels = tf.where(mask, widen(labels), constant(ignore_class, tf.int64))
    labels = _check_labels(labels, classes, ignore_class)
    ignored = allowed_ids(ignore_class, labels.dtype)
    if from_logits:
        x = Positions(labels, classes, ignored).masked(tf.cast(x, sum_type(x.dtype)), axis)
        if axis == -1:
            x = tf.nn.softmax(x)
        else:  # Where that would transpose twice, and needs the rank.
            x = tf.exp(x - tf.stop_gradient(tf.reduce_max(x, axis, keepdims=True)))
            x /= tf.reduce_sum(x, axis, keepdims=True)
    else:
        shares = [] if sample_weight is None else [spread(sample_weight, labels)]
        labels = check_probabilities(x, labels, axis, ignored, shares, checks)
    sums, hits, counts = tf.unstack(class_sums(x, labels, axis, ignored), 3)
    # A class that does not occur has no hits, and so adds 0 - 0 / (sums + 1).
    occurs = tf.sign(counts)
    terms = occurs - 2 * hits / (sums + tf.maximum(counts, 1))
    occurring = tf.reduce_sum(occurs, 1)
    losses = tf.reduce_sum(terms, 1) / tf.maximum(occurring, 1)
    return with_mask(checks.spoil(losses), occurring > 0)
