"""Broadcasts a loss's `sample_weight`, or a Keras mask, to its positions."""

from typing import Any

import tensorflow as tf

from .._args.checks import require
from .._args.inputs import mask_of
from .arguments import as_dense


def one_weight_each(sample_weight: Any) -> tf.Tensor | None:
    """The weights of a loss that has one value for each sample: a scalar or a vector."""
    if sample_weight is None:
        return None
    weights = as_dense(sample_weight, "sample_weight")
    shape = tuple(weights.shape) if weights.shape.rank else ()
    if shape[1:] not in ((), (1,)):
        raise ValueError(
            f"`sample_weight` must have one number for each sample, got shape {shape}: "
            "leave positions out with `ignore_class`"
        )
    return tf.squeeze(weights, 1) if shape[1:] else weights


def _broadcast_at_any_rank(weights: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """An axis too many can only be the last."""
    shape = tf.shape(like)
    padded = tf.concat([tf.shape(weights), tf.ones_like(shape)], 0)
    result = tf.broadcast_to(tf.reshape(weights, padded[: tf.size(shape)]), shape)
    result.set_shape(like.shape)
    return result


def broadcast_leading(
    value: Any, like: tf.Tensor, axis: int = -1, name: str = "sample_weight"
) -> tf.Tensor:
    """`value` in the shape of `like`, whose leading axes it covers.

    Keras would line up the last axes, and so take a weight for each sample for one for each
    column of an image. Like the labels, `value` may have a 1 at the classes' `axis`.
    """
    given = weights = as_dense(value, name)
    if weights.shape.rank == 0 and like.shape.rank is None:
        return weights
    if (rank := like.shape.rank) is None or weights.shape.rank is None:
        return _broadcast_at_any_rank(weights, like)
    rule = f"`{name}` must have the leading axes of the losses, or a 1 for any of those:"
    if weights.shape.rank == rank + 1:
        ones = [at for at in (axis, -1) if weights.shape[at] == 1]
        ones += [at for at in (axis, -1) if weights.shape[at] is None]
        if ones and weights.shape[ones[0]] is None:
            ok = tf.equal(tf.shape(given)[ones[0]], 1)
            weights = require(ok, lambda: [rule, tf.shape(like), "got", tf.shape(given)], weights)
        weights = tf.squeeze(weights, ones[0]) if ones else weights
    while weights.shape.rank < rank:
        weights = tf.expand_dims(weights, -1)
    pairs = list(zip(weights.shape, like.shape, strict=False))
    if weights.shape.rank > rank or any(a not in (1, b, None) and b is not None for a, b in pairs):
        raise ValueError(f"{rule} {like.shape}, got {given.shape}")
    if like.shape.is_fully_defined() and weights.shape == like.shape:
        return weights
    wanted = tf.shape(like)
    if any(a != 1 and None in (a, b) for a, b in pairs):
        own = tf.shape(weights)
        ok = tf.reduce_all(tf.equal(own, 1) | tf.equal(own, wanted))
        weights = require(ok, lambda: [rule, wanted, "got", tf.shape(given)], weights)
    result = tf.broadcast_to(weights, wanted)
    result.set_shape(like.shape)
    return result


def position_factors(
    y_pred: Any, sample_weight: Any, like: tf.Tensor, axis: int
) -> dict[str, tf.Tensor]:
    """The predictions' "mask" and the "sample_weight", if given, in the shape of `like`."""
    named = {"mask": mask_of(y_pred), "sample_weight": sample_weight}
    return {
        name: broadcast_leading(x, like, axis, name) for name, x in named.items() if x is not None
    }
