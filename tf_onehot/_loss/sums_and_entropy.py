"""Dice's sums and the cross-entropy of the same logits, in one pass: cc/loss/class_sums.h."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from .._args.inputs import sum_type
from .._runtime.constants import constant
from .._runtime.dispatch import Op
from . import class_sums, cross_entropy
from .positions import labelled


def _stock(
    logits: tf.Tensor, labels: tf.Tensor, smoothing: tf.Tensor, **attrs: Any
) -> list[tf.Tensor]:
    inputs = logits, labels, constant([], smoothing.dtype), smoothing
    sums = class_sums.stock(logits, labels, logits=True, **attrs)
    return [sums, cross_entropy.stock(*inputs, **attrs)[0]]


def _stock_gradient(
    logits: tf.Tensor,
    labels: tf.Tensor,
    upstream: tf.Tensor,
    for_losses: tf.Tensor,
    smoothing: tf.Tensor,
    **attrs: Any,
) -> tf.Tensor:
    x = tf.cast(logits, smoothing.dtype)
    inputs = x, labels, constant([], smoothing.dtype), smoothing, for_losses, None, None
    slopes = class_sums.stock_gradient(x, labels, upstream, logits=True, **attrs)
    return tf.cast(slopes + cross_entropy.stock_gradient(*inputs, **attrs), logits.dtype)


def _gradient(
    upstream: Sequence[tf.Tensor], _: Any, *inputs: tf.Tensor, **attrs: Any
) -> dict[str, tf.Tensor]:
    return {"predictions": _GRADIENT((*inputs[:2], *upstream, inputs[2]), **attrs)}


_BOTH = Op(
    labelled("TfOnehot>SumsAndEntropy", "smoothing", outputs=2),
    _stock,
    differentiable=["predictions"],
    gradient=_gradient,
)
_GRADIENT = Op(
    labelled("TfOnehot>SumsAndEntropyGradient", "upstream", "for_losses", "smoothing"),
    _stock_gradient,
    differentiable=["predictions", "upstream", "for_losses"],
)


def sums_and_entropy(
    logits: tf.Tensor,
    labels: tf.Tensor,
    axis: int = -1,
    ignored: Sequence[int] = (),
    smoothing: float = 0,
) -> Sequence[tf.Tensor]:
    """`class_sums` of their softmax, and each position's loss with no class weights."""
    inputs = logits, labels, constant(smoothing, sum_type(logits.dtype))
    return _BOTH(inputs, axis=axis, ignored=list(ignored))
