"""Weighs and reduces losses as Keras does, but with one divisor for all replicas."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from .._args.inputs import mask_of
from .fused import FusedHead
from .labels import Labels
from .sample_weights import broadcast_leading

_NO_ALL_REDUCE = (
    "a mean of losses must be taken over all replicas, which cannot meet inside a `tf.cond`, a "
    "loop or an inner `tf.function`: call the loss from the function that `strategy.run` is "
    'given, or pass `reduction="sum"` and divide by the whole batch\'s count'
)


def _times(x: tf.Tensor, factors: Sequence[tf.Tensor]) -> tf.Tensor:
    return functools.reduce(tf.multiply, (tf.cast(each, x.dtype) for each in factors), x)


def _mean(total: tf.Tensor, count: tf.Tensor, counts_vary: bool) -> tf.Tensor:
    """This replica's part of the mean. The parts add up to it, and so do their gradients."""
    replicas = tf.distribute.get_strategy().num_replicas_in_sync
    if replicas == 1:
        return tf.math.divide_no_nan(total, count)
    both = None
    if (context := tf.distribute.get_replica_context()) is not None:
        try:
            both = context.all_reduce("SUM", tf.stop_gradient(tf.stack([total, count])))
        except RuntimeError as error:
            if counts_vary:
                raise RuntimeError(_NO_ALL_REDUCE) from error
    if both is None:
        return tf.math.divide_no_nan(total, count) / replicas
    whole_total, whole_count = tf.unstack(tf.stop_gradient(both), 2)
    mean = tf.math.divide_no_nan(whole_total, whole_count)
    # The gradient of `own` is that of the mean, for this replica's total and count. The value
    # is the same on each replica, since Keras's logs weigh the replicas by their samples.
    own = tf.math.divide_no_nan(total - mean * count, whole_count)
    return mean / replicas + (own - tf.stop_gradient(own))


def _reduce(
    losses: tf.Tensor,
    reduction: str | None,
    mask: tf.Tensor | None,
    sample_weight: tf.Tensor | None,
    class_weights: tf.Tensor | None = None,
    fused: FusedHead | None = None,
) -> tf.Tensor:
    """Each tensor has the shape of `losses`, which are already multiplied by `class_weights`."""
    factors, is_summed = (
        [x for x in (mask, sample_weight) if x is not None],
        reduction not in (None, "none"),
    )
    weighted = (
        tf.cast(fused.weighted(factors, is_summed), losses.dtype)
        if fused
        else _times(losses, factors)
    )
    if not is_summed:
        return weighted
    total = tf.reduce_sum(weighted)
    if reduction == "sum":
        return total
    is_by_weight = reduction == "mean_with_sample_weight"
    given = (mask, sample_weight, class_weights) if is_by_weight else (mask,)
    if factors := [x for x in given if x is not None]:
        count = tf.reduce_sum(_times(tf.ones_like(losses), factors))
    else:
        count = tf.cast(tf.size(losses, tf.int64), losses.dtype)
    return _mean(total, count, counts_vary=bool(factors))


def reduce_positions(
    losses: tf.Tensor,
    reduction: str | None,
    factors: Mapping[str, tf.Tensor],
    labels: Labels,
    fused: FusedHead | None = None,
) -> tf.Tensor:
    """For a cross-entropy, which has a loss for each position.

    If `fused` makes the losses, `losses` gives only their shape, type and mask.
    """
    masks = [tf.cast(x, tf.bool) for x in (mask_of(losses), factors.get("mask")) if x is not None]
    mask = functools.reduce(tf.logical_and, masks) if masks else None
    is_by_class = labels.class_weights.size and reduction == "mean_with_sample_weight"
    by_class = labels.weights(losses.dtype) if is_by_class else None
    return _reduce(losses, reduction, mask, factors.get("sample_weight"), by_class, fused)


def reduce_samples(losses: tf.Tensor, reduction: str | None, weights: Any) -> tf.Tensor:
    """For Dice, which has a loss for each sample."""
    weights = None if weights is None else broadcast_leading(weights, losses)
    return _reduce(losses, reduction, mask_of(losses), weights)
