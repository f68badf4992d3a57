"""What Dice needs of each class in each sample: cc/loss/class_sums.h."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from .._args.inputs import sum_type
from .._runtime.constants import constant
from .._runtime.dispatch import Op
from .._stock.classes import count_to, flatten, take
from .positions import Positions, add_at_cells, labelled

# A segment's terms are added one by one, which in float32 is 0.5% out after 250,000.
_PIECE = 1024


def _layout(predictions: tf.Tensor, axis: int) -> list[tf.Tensor]:
    """The predictions' shape in four axes: samples, earlier positions, classes, later ones."""
    shape = tf.shape(predictions)
    return [shape[0], tf.reduce_prod(shape[1:axis]), shape[axis], tf.reduce_prod(shape[axis:][1:])]


def _softmax(logits: tf.Tensor, at: Positions, axis: int) -> tf.Tensor:
    x = at.masked(tf.cast(logits, sum_type(logits.dtype)), axis)
    if axis == -1:
        return tf.nn.softmax(x)
    # That would transpose twice, and needs the rank.
    x = tf.exp(x - tf.stop_gradient(tf.reduce_max(x, axis, keepdims=True)))
    return x / tf.reduce_sum(x, axis, keepdims=True)


def stock(
    predictions: tf.Tensor,
    labels: tf.Tensor,
    axis: int,
    ignored: Sequence[int],
    logits: bool,
    **_: Any,
) -> tf.Tensor:
    dtype, layout = sum_type(predictions.dtype), _layout(predictions, axis)
    samples, before, classes, after = layout
    at = Positions(labels, classes, ignored)
    x = at.masked(_softmax(predictions, at, axis) if logits else tf.cast(predictions, dtype), axis)
    sums = tf.reduce_sum(tf.reshape(x, layout), [1, 3])

    size = before * after
    pieces = (size + _PIECE - 1) // _PIECE
    piece = tf.expand_dims(count_to(samples) * pieces, 1) + count_to(size) // _PIECE
    segments = tf.cast(flatten(piece) * classes, tf.int64) + flatten(at.classes)

    def by_label(values: tf.Tensor) -> tf.Tensor:
        parts = tf.math.unsorted_segment_sum(flatten(values), segments, samples * pieces * classes)
        return tf.reduce_sum(tf.reshape(parts, [samples, pieces, classes]), constant(1, tf.int32))

    hits = by_label(take(flatten(x), at.cells(x, axis)) + at.poison(dtype))
    result = tf.stack([sums, hits, by_label(tf.cast(at.kept & ~at.is_bad, dtype))])
    if predictions.shape.rank:
        result.set_shape([3, predictions.shape[0], predictions.shape[axis]])
    return result


def stock_gradient(
    predictions: tf.Tensor,
    labels: tf.Tensor,
    upstream: tf.Tensor,
    axis: int,
    ignored: Sequence[int],
    logits: bool,
) -> tf.Tensor:
    samples, before, classes, after = layout = _layout(predictions, axis)
    at = Positions(labels, classes, ignored)
    # Grappler drops the new axes of an index into a stack, which `upstream` may be.
    slopes = tf.broadcast_to(tf.reshape(upstream[0], [samples, 1, classes, 1]), layout)
    rows = tf.reshape(at.classes, [samples, before * after])
    for_hits = tf.gather(upstream[1], rows, batch_dims=1)
    for_hits *= tf.reshape(tf.cast(~at.is_bad, upstream.dtype), tf.shape(rows))
    slopes = add_at_cells(slopes, at.cells(predictions, axis), for_hits, like=predictions)
    if logits:
        p = _softmax(predictions, at, axis)
        slopes = p * (slopes - tf.reduce_sum(p * slopes, axis, keepdims=True))
    return tf.cast(at.masked(slopes, axis), predictions.dtype)


def _gradient(
    upstream: tf.Tensor, _: tf.Tensor, *inputs: tf.Tensor, S: Any = None, **attrs: Any
) -> dict[str, tf.Tensor]:
    return {"predictions": _GRADIENT((*inputs, upstream), **attrs)}


_SUMS = Op(
    labelled("TfOnehot>ClassSums", more="logits: bool"),
    stock,
    differentiable=["predictions"],
    gradient=_gradient,
)
_GRADIENT = Op(
    labelled("TfOnehot>ClassSumsGradient", "upstream", more="logits: bool"),
    stock_gradient,
    differentiable=["predictions", "upstream"],
)


def class_sums(
    predictions: tf.Tensor,
    labels: tf.Tensor,
    axis: int = -1,
    ignored: Sequence[int] = (),
    logits: bool = False,
) -> tf.Tensor:
    """Sums, hits and counts, as `[3, samples, classes]` in the predictions' `sum_type`.

    If they are `logits`, those of their softmax.
    """
    dtype = sum_type(predictions.dtype)
    return _SUMS((predictions, labels), axis=axis, ignored=list(ignored), logits=logits, S=dtype)
