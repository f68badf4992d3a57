"""`to_indices`, and its form for sparse tensors."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from .._args.arguments import as_depths, as_int
from .._args.checks import MAX_RANK, require
from .._args.inputs import AnyTensor, as_reals, flat_values, with_flat_values
from .._metric.best_class import best_class, comparable, lowest
from .._runtime.constants import constant
from .._runtime.dispatch import name_scope
from .._runtime.tf_private import skip_autograph
from .._stock.classes import NO_CLASS, ascending, take


def _first_of_each(places: tf.Tensor, ok: tf.Tensor, cell: tf.Tensor, count: tf.Tensor) -> Any:
    """For each cell, the least of its places that is `ok`, else NO_CLASS or more."""
    # The places are floats, since a GPU has no minimum of int64.
    chosen = tf.cast(tf.where(ok, places, NO_CLASS), tf.float64)
    return tf.math.unsorted_segment_min(chosen, cell, count)


def _first_zeros(place: tf.Tensor, cell: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    """For each cell, the first place that is not among its `sizes` entries."""
    order = ascending(cell * NO_CLASS + place)
    place, cell = take(place, order), take(cell, order)
    rank = tf.range(tf.size(cell, tf.int64)) - take(tf.cumsum(sizes, exclusive=True), cell)
    gap = _first_of_each(rank, place > rank, cell, tf.size(sizes, tf.int64))
    return tf.minimum(gap, tf.cast(sizes, tf.float64))


def _from_sparse(x: tf.SparseTensor, axis: int, depths: Sequence[int] | None) -> tf.Tensor:
    """A cell is what gives one id: a row along `axis`, or one column's part of it."""
    axis %= tf.size(x.dense_shape)
    values = comparable(x.values)
    stored = tf.not_equal(values, 0)
    indices, values = tf.boolean_mask(x.indices, stored), tf.boolean_mask(values, stored)
    widths = x.dense_shape[axis][None] if depths is None else constant(depths, tf.int64)
    ends = tf.cumsum(widths)
    block = tf.searchsorted(ends, indices[:, axis], side="right", out_type=tf.int64)
    place = indices[:, axis] - take(ends - widths, block)

    is_axis = tf.equal(tf.range(tf.size(x.dense_shape)), axis)
    shape = tf.where(is_axis, tf.size(ends, tf.int64), x.dense_shape)
    strides = tf.math.cumprod(shape, exclusive=True, reverse=True)
    cell = tf.reduce_sum(tf.where(is_axis, block[:, None], indices) * strides, axis=1)
    count = tf.reduce_prod(shape)

    def how_many(ok: tf.Tensor) -> tf.Tensor:
        sums = tf.math.unsorted_segment_sum(tf.cast(ok, tf.float64), cell, count)
        return tf.cast(sums, tf.int64)  # A GPU cannot sum int64 so.

    # The zeros that are not stored count too, and win where all else is below them.
    sizes = how_many(tf.ones_like(cell, tf.bool))
    clean = tf.where(tf.equal(values, values), values, lowest(values.dtype))
    top = take(tf.math.unsorted_segment_max(clean, cell, count), cell)
    zero_wins = (take(sizes, cell) < take(widths, block)) & (top <= 0)
    top = tf.where(zero_wins, constant(0, top.dtype), top)
    first = _first_of_each(place, tf.equal(values, top), cell, count)
    beaten = how_many(zero_wins)
    zeros = _first_zeros(place[zero_wins], cell[zero_wins], beaten)
    first = tf.where(beaten > 0, zeros, first)
    stands_out = (how_many((values > 0) | (values < top)) > 0) & (first < NO_CLASS)
    shape = tf.boolean_mask(shape, ~is_axis) if depths is None else shape
    # Cast last, or Grappler would reshape int32, which a GPU leaves to the host.
    return tf.cast(tf.where(tf.reshape(stands_out, shape), tf.reshape(first, shape), -1), tf.int32)


def _resolve_axis(axis: Any, encoded: AnyTensor) -> int:
    """The axis, counted from the end if the rank is known."""
    axis, rank = as_int(axis, "axis"), encoded.shape.rank
    limit = MAX_RANK if rank is None else rank
    if not -limit <= axis < limit:
        raise ValueError(f"`axis` must be an axis of `encoded`, of rank {rank}, got {axis}")
    if rank is None:
        return axis
    if isinstance(encoded, tf.RaggedTensor) and axis % rank <= encoded.ragged_rank:
        raise ValueError(
            f"`axis` must lie past the ragged axes, at {encoded.ragged_rank + 1} or later, "
            f"got {axis}"
        )
    return axis % rank - rank


def _with_width(encoded: AnyTensor, axis: int, width: int) -> AnyTensor:
    rule = f"`depths` must add up to the size of `encoded` along `axis`, got {width} and"
    known = None if encoded.shape.rank is None else encoded.shape[axis]
    if known == width:
        return encoded
    if known is not None:
        raise ValueError(f"{rule} {known}")
    values = flat_values(encoded)
    size = tf.shape(encoded if isinstance(encoded, tf.SparseTensor) else values, tf.int64)[axis]
    return with_flat_values(encoded, require(tf.equal(size, width), lambda: [rule, size], values))


@skip_autograph
def to_indices(
    encoded: Any, *, axis: int = -1, depths: Sequence[int] | None = None, name: str | None = None
) -> tf.Tensor | tf.RaggedTensor:
    """Turns an encoding, probabilities or logits back into ids.

    Unlike `tf.argmax`, it does not take an empty row for class 0.

    >>> tf_onehot.to_indices([[0, 1, 0], [0, 0, 0], [0.2, 0.1, 0.7]]).numpy().tolist()
    [1, -1, 2]
    >>> tf_onehot.to_indices([[0, 1, 0, 0, 1]], depths=[2, 3]).numpy().tolist()
    [[1, 2]]

    Args:
        encoded: Integers, bools or floats: a dense, ragged or sparse tensor, an array or a list.
        axis: The axis of the classes.
        depths: As for `one_hot_columns`. The result then keeps `axis`, with an id for each.
        name: A name for the operation.

    Returns:
        As int32, the place of the largest value, the first among equals; or -1 where the values
        are all the same, and not above zero. NaN is passed over.
    """
    with name_scope(name or "to_indices"):
        encoded = as_reals(encoded, "encoded", layer=None)
        axis = _resolve_axis(axis, encoded)
        if depths is not None:
            if not (depths := as_depths(depths)):
                raise ValueError("`depths` must have one or more columns, got none")
            encoded = _with_width(encoded, axis, sum(depths))
        if isinstance(encoded, tf.SparseTensor):
            result = _from_sparse(encoded, axis, depths)
            if encoded.shape.rank is not None:
                sizes = encoded.shape.as_list()
                sizes[axis : axis + 1 or None] = [] if depths is None else [len(depths)]
                result.set_shape(sizes)
            return result
        best = best_class(flat_values(encoded), axis, depths or (), blank=True)
        return with_flat_values(encoded, tf.cast(best, tf.int32))
