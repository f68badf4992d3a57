"""The cross-entropy of a head whose logits are never written, and the metrics' figures from it.

A loss that is summed knows each position's weight in advance. So under a tape, its gradients are
made from the same blocks of logits as the loss, and are only scaled afterwards. Any other
gradient makes the blocks again.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from .._args.inputs import sum_type
from .._runtime.tf_private import is_recorded, set_gradient, stop_recording
from .._stock.classes import flatten, take, widen
from .blocks import Figures, over_blocks
from .cross_entropy import cross_entropy
from .head import Head, spare_shapes
from .labels import Labels

_NOTE = "tf_onehot_fused_head"


def _refuse_second_derivative(*_: Any) -> list[Any]:
    raise NotImplementedError(
        "a loss with `fuse=True` has no second derivative: pass `fuse=False` to differentiate its "
        "gradient"
    )


def _final(gradient: tf.Tensor, sources: Sequence[tf.Tensor]) -> tf.Tensor:
    """`gradient`, which depends on the `sources`, but cannot be differentiated."""
    with stop_recording():
        result = tf.identity_n([gradient, *sources])[0]
    set_gradient([result], sources, _refuse_second_derivative)
    return result


def _entropies(logits: tf.Tensor, ids: tf.Tensor, peaks: tf.Tensor, totals: tf.Tensor) -> tf.Tensor:
    """Each position's cross-entropy, with no smoothing or weight."""
    classes = tf.clip_by_value(ids, 0, logits.shape[1] - 1)
    own = tf.gather(logits, classes, axis=1, batch_dims=1)
    return tf.math.log(totals) - (tf.cast(own, peaks.dtype) - peaks)


class FusedHead:
    """One loss's pass over a head.

    Args:
        head: Found behind `logits`.
        logits: The tensor that the loss would have read.
        labels: The loss's.
        smoothing: The loss's.
        best_class: Takes a block of logits to each position's best class, for the metrics.
    """

    def __init__(
        self, head: Head, logits: tf.Tensor, labels: Labels, smoothing: float, best_class: Any
    ) -> None:
        spare_shapes(head)
        hidden = tf.reshape(head.tensors[0], [-1, head.width])
        self._head = dataclasses.replace(head, tensors=(hidden, *head.tensors[1:]))
        self._labels, self._smoothing, self._best_class = labels, smoothing, best_class
        self._is_recorded = is_recorded(logits)
        self._ids = flatten(widen(labels.checked()))
        self._real = sum_type(head.steps[-1].dtype if head.steps else head.dtype)

    def _losses(self, ids: tf.Tensor, logits: tf.Tensor, places: tf.Tensor) -> Sequence[tf.Tensor]:
        options = self._smoothing, self._labels.class_weights
        return cross_entropy(logits, take(ids, places), -1, (), *options)

    def _figures(self, logits: tf.Tensor, places: tf.Tensor) -> list[tf.Tensor]:
        losses, *powers = self._losses(self._ids, logits, places)
        entropies = _entropies(logits, take(self._ids, places), *powers)
        return [losses, entropies, self._best_class(logits)]

    def weighted(self, factors: Sequence[tf.Tensor], is_summed: bool) -> tf.Tensor:
        """The losses times the `factors`, or the sum of those."""
        labels, at, real = self._labels, self._labels.positions, self._real
        ones = tf.ones_like(at.kept, real)
        weights = flatten(functools.reduce(tf.multiply, (tf.cast(x, real) for x in factors), ones))
        kept = flatten(at.kept & tf.not_equal(labels.weights(real), 0))
        # A bad label counts, so that it gives NaN where checks are dropped.
        self._counts = counts = (kept & tf.not_equal(weights, 0)) | flatten(at.is_bad)
        upstream = weights if is_summed and self._is_recorded else None
        (losses, self._entropies, self._best), made = over_blocks(
            self._head, counts, self._figures, [real, real, tf.int64], upstream
        )
        inputs = [self._ids, counts, kept, weights, *self._head.tensors]
        has_weights = any(x.dtype.is_floating for x in factors)

        def backward(given: Sequence[tf.Tensor], _: Any, upstream: tf.Tensor, *__: Any) -> Any:
            ids, counts, kept, weights, *tensors = given
            head = dataclasses.replace(self._head, tensors=tuple(tensors))
            losses_of: Figures = lambda *block: self._losses(ids, *block)[:1]  # noqa: E731
            if made and weights is inputs[3]:  # Or else the node is a copy, in another graph.
                gradients = [_final(x, given[3:]) for x in made]
                gradients = [x * tf.cast(upstream, x.dtype) for x in gradients]
            else:
                again = over_blocks(head, counts, losses_of, [real], upstream * weights)[1]
                gradients = [_final(x, [upstream, *given[3:]]) for x in again]
            of_weights = None
            if has_weights:  # Even a position that weighs 0 has a gradient for its weight.
                (every,), _ = over_blocks(head, kept, losses_of, [real])
                of_weights = upstream * _final(every, tensors)
            pairs = zip(gradients, tensors, strict=True)
            return [None, None, None, of_weights, *(tf.cast(x, like.dtype) for x, like in pairs)]

        with stop_recording():
            result = tf.reduce_sum(losses * weights) if is_summed else losses * weights
            result = tf.identity_n([result, *inputs])[0]
            if not self._is_recorded:
                set_gradient([result], inputs, backward)
        if self._is_recorded:
            set_gradient([result], inputs, backward)
        result = result if is_summed else tf.reshape(result, tf.shape(labels.ids))
        result.set_shape([] if is_summed else labels.ids.shape)
        return labels.checks.nan_where_failed(result)

    def note_on(self, y_pred: tf.Tensor) -> None:
        setattr(y_pred, _NOTE, self)

    def _completed(
        self, known: tf.Tensor, is_known: tf.Tensor, needed: tf.Tensor, figure: Any
    ) -> tf.Tensor:
        """`known`, with `figure(logits, places)` for any position that the loss passed over."""
        rest = flatten(needed) & ~is_known
        (more,), _ = over_blocks(self._head, rest, lambda *x: [figure(*x)], [known.dtype])
        (result := tf.reshape(tf.where(is_known, known, more), tf.shape(needed))).set_shape(
            needed.shape
        )
        return result

    def best_classes(self, needed: tf.Tensor) -> tf.Tensor:
        """These three give a figure for each position that is `needed`."""
        return self._completed(self._best, self._counts, needed, lambda x, _: self._best_class(x))

    def entropies(self, ids: tf.Tensor, needed: tf.Tensor) -> tf.Tensor:
        ids = flatten(widen(ids))
        is_known = self._counts & tf.equal(ids, self._ids)
        figure = lambda x, places: cross_entropy(x, take(ids, places))[0]  # noqa: E731
        return self._completed(self._entropies, is_known, needed, figure)

    def other_choices(self, ids: tf.Tensor, needed: tf.Tensor, choose: Any) -> tf.Tensor:
        """`choose(logits, ids)`, which takes one more product."""
        ids, none = flatten(widen(ids)), tf.zeros_like(self._counts)
        return self._completed(self._best, none, needed, lambda x, at: choose(x, take(ids, at)))


def fused_head_of(y_pred: Any, axis: int) -> FusedHead | None:
    """The pass that a loss has made over the head behind `y_pred`, in this graph."""
    fused = getattr(y_pred, _NOTE, None)
    if fused is None or fused._counts.graph is not tf.compat.v1.get_default_graph():
        return None
    return fused if axis in (-1, (y_pred.shape.rank or 0) - 1) else None
