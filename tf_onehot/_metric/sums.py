"""What each metric adds to its state for one batch. All is float64, which counts exactly."""

import functools
from typing import Any

import tensorflow as tf

from .._args.inputs import mask_of
from .._loss.arguments import IgnoreClass
from .._loss.fused import fused_head_of
from .._loss.labels import Labels
from .._loss.losses import crossentropy, read_predictions
from .._loss.sample_weights import broadcast_leading
from .._loss.shared import made_before, shared
from .._runtime.constants import constant
from .._runtime.nans import with_nans
from .best_class import best_class
from .in_top import label_in_top
from .tally import tally

_CLASSES_RULE = "`num_classes` must be the size of `y_pred` along `axis`, got"


def _weights(sample_weight: Any, labels: Labels) -> tf.Tensor:
    if sample_weight is None:
        return constant(1, tf.float64)
    return tf.cast(broadcast_leading(sample_weight, labels.ids, labels.axis), tf.float64)


def _with_classes(sums: tf.Tensor, count: int, labels: Labels) -> tf.Tensor:
    if (known := tf.get_static_value(labels.classes)) is None:
        ok, message = tf.equal(count, labels.classes), [f"{_CLASSES_RULE} {count} and"]
        sums = labels.checks.require(ok, lambda: [*message, labels.classes], sums)
    elif known != count:
        raise ValueError(f"{_CLASSES_RULE} {count} and {known}")
    return tf.ensure_shape(sums, [3, count])


def class_tally(
    y_true: Any,
    y_pred: Any,
    sample_weight: Any,
    ignore_class: IgnoreClass,
    axis: int,
    k: int = 1,
    num_classes: int | None = None,
) -> tf.Tensor:
    """`tally` of the best classes or, if `k` is over 1, of the labels that are among so many."""
    # A graph need not then compute the softmax, which keeps their order.
    x, _ = read_predictions(y_pred, False, axis, None, tf.is_symbolic_tensor(y_pred))
    labels = Labels(y_true, x, axis, ignore_class, mask=(mask := mask_of(y_pred)))

    def count() -> tf.Tensor:
        ids, weights = labels.checked(), _weights(sample_weight, labels)
        if fused := fused_head_of(y_pred, axis):
            needed = labels.positions.kept & tf.not_equal(weights, 0)
            in_top = functools.partial(label_in_top, k=k)
            choices = (
                fused.best_classes(needed) if k == 1 else fused.other_choices(ids, needed, in_top)
            )
        elif k == 1:
            choices = shared(x, ("best", axis), lambda: best_class(x, axis))
        else:
            choices = label_in_top(x, ids, axis, labels.ignored, k)
        return tally(choices, ids, weights, labels.classes, labels.ignored)

    sums = shared(x, ("tally", *labels.key, mask, sample_weight, k), count)
    sums = sums if num_classes is None else _with_classes(sums, num_classes, labels)
    return labels.checks.nan_where_failed(sums)


def _from_the_loss(labels: Labels, x: tf.Tensor) -> tf.Tensor | None:
    """Each kept position's cross-entropy, if a loss has already summed these logits' powers."""
    rank, sums = x.shape.rank, made_before(x, ("powers", *labels.key))
    if sums is None or not rank or labels.axis not in (-1, rank - 1):
        return None
    (peaks, totals), at = sums, labels.positions  # The loss has checked the labels too.
    own = tf.gather(x, at.classes, axis=rank - 1, batch_dims=rank - 1)
    return tf.math.log(totals) - (tf.cast(own, peaks.dtype) - peaks)


def entropy_and_weight(
    y_true: Any,
    y_pred: Any,
    sample_weight: Any,
    from_logits: bool,
    ignore_class: IgnoreClass,
    axis: int,
) -> tf.Tensor:
    """The weighted sum of the positions' cross-entropies, and the sum of their weights."""
    x, is_logits = read_predictions(y_pred, from_logits, axis, None, prefers_logits=True)
    mask = mask_of(y_pred)
    labels = Labels(y_true, x, axis, ignore_class, mask=mask)
    weights = tf.cast(labels.positions.kept, tf.float64)
    if sample_weight is not None:
        weights = labels.positions.masked(_weights(sample_weight, labels))
    if is_logits and (fused := fused_head_of(y_pred, axis)):
        losses = fused.entropies(labels.checked(), tf.not_equal(weights, 0))
    elif not is_logits or (losses := _from_the_loss(labels, x)) is None:
        losses = crossentropy(labels, x, is_logits, 0, [] if sample_weight is None else [weights])
    terms = tf.math.multiply_no_nan(tf.cast(losses, tf.float64), weights)
    total = with_nans(tf.reduce_sum(terms), tf.reduce_any(labels.positions.is_bad))
    return labels.checks.nan_where_failed(tf.stack([total, tf.reduce_sum(weights)]))
