"""Lists the cells that a part's ids set, in stock ops. All is int64, which a GPU keeps."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from .._encode.columns import cells_of
from .._runtime.constants import constant
from .._stock.bags import ragged_rows
from .._stock.classes import ascending, flatten, join, kept_or, take, wide_classes
from .parts import Part

# Under XLA, comparing all pairs of a bag is quicker than sorting it up to this size.
_MOST_COMPARED = 64


class Entries(NamedTuple):
    """Terms of an encoding's cells. Several may add to one cell.

    Attributes:
        cells: Each one's place in its row, or -1. The last axis runs along a row.
        weights: What each adds, if not 1.
        rows: For ragged bags, each one's row. All three are then vectors.
    """

    cells: tf.Tensor
    weights: tf.Tensor | None = None
    rows: tf.Tensor | None = None


def valid_where(kept: tf.Tensor, cells: tf.Tensor) -> tf.Tensor:
    return kept_or(-1, kept, cells)


def is_valid(cells: tf.Tensor) -> tf.Tensor:
    return cells >= constant(0, tf.int64)


def last_axis(x: tf.Tensor) -> int:
    """Not negative if it need not be: ONNX Runtime 1.23 skips an empty sum over such an axis."""
    return (x.shape.rank or 0) - 1


def pad_last_axis(x: tf.Tensor, value: int) -> tf.Tensor:
    """Appends `value` along the last axis, since XLA and the converters fail on an empty axis."""
    shape = join(tf.shape(x)[:-1], constant([1], tf.int32))
    return tf.concat([x, tf.fill(shape, constant(value, x.dtype))], last_axis(x))


def entry_for_each_id(part: Part, start: int = 0) -> Entries:
    """An entry for each id, repeats included, in a row where the part begins at `start`."""
    if part.kind == "columns":
        cells, valid = cells_of(part.values, part.depths, part.ignored)
    else:
        cells, valid = wide_classes(part.values, constant(part.width, tf.int64), part.ignored)
    cells = valid_where(valid, cells + constant(start, tf.int64) if start else cells)
    if part.kind == "one_hot":
        return Entries(tf.expand_dims(cells, constant(-1, tf.int32)))
    weights = part.weights
    if weights is not None and not (
        cells.shape.is_fully_defined() and cells.shape == weights.shape
    ):
        # Fails on another shape, which might otherwise broadcast.
        weights = tf.stack([weights, tf.zeros_like(cells, weights.dtype)])[0]
    rows = None if part.splits is None else ragged_rows(cells, part.splits)
    return Entries(cells, weights, rows)


def is_first(ordered: tf.Tensor) -> tf.Tensor:
    """Whether each differs from the one before it along the last axis. None may be -2."""
    first = tf.fill(join(tf.shape(ordered)[:-1], constant([1], tf.int32)), constant(-2, tf.int64))
    return tf.not_equal(ordered, tf.concat([first, ordered], last_axis(ordered))[..., :-1])


def _without_repeats(entries: Entries, width: int) -> Entries:
    cells, _, rows = entries
    if rows is not None:
        keys = pad_last_axis(
            valid_where(is_valid(cells), rows * constant(width, tf.int64) + cells), -1
        )
        keys, order = tf.math.top_k(keys, tf.size(keys))
        cells, rows = take(pad_last_axis(cells, -1), order), take(pad_last_axis(rows, 0), order)
        return Entries(valid_where(is_first(keys), cells), None, rows)
    if (size := cells.shape[-1]) is not None and size <= _MOST_COMPARED:
        if size <= 1:
            return entries
        is_same = tf.equal(tf.expand_dims(cells, -1), tf.expand_dims(cells, -2))
        is_repeat = is_same & constant(np.tri(size, k=-1, dtype=bool))
        return Entries(valid_where(~tf.reduce_any(is_repeat, last_axis(is_repeat)), cells))
    cells = cells if size else pad_last_axis(cells, -1)
    cells = tf.math.top_k(cells, size or tf.shape(cells)[-1]).values
    return Entries(valid_where(is_first(cells), cells))


def entries_of(part: Part, start: int = 0) -> Entries:
    """The entries that add up to the cells of a part that is not numeric."""
    entries = entry_for_each_id(part, start)
    is_marks = part.kind == "bags" and not part.counts
    return _without_repeats(entries, start + part.width) if is_marks else entries


def row_numbers(x: tf.Tensor) -> tf.Tensor:
    """The number of each row of `x`, in its shape but for a last axis of 1."""
    shape = join(tf.shape(x)[:-1], constant([1], tf.int32))
    count = tf.reduce_prod(tf.cast(shape, tf.int64))
    return tf.reshape(tf.range(constant(0, tf.int64), count), shape)


def totals(entries: Entries, width: int, dtype: tf.DType) -> tf.Tensor:
    """Weights that put each cell's whole sum, as `dtype`, on one of its entries."""
    cells, weights, rows = entries
    weights = tf.ones_like(cells, dtype) if weights is None else tf.cast(weights, dtype)
    if rows is None and cells.shape[-1] == 1:
        return weights
    rows = row_numbers(cells) if rows is None else rows
    keys = pad_last_axis(flatten(rows * (width + 1) + cells + 1), 0)
    order, count = ascending(keys), tf.size(keys)
    firsts = is_first(take(keys, order))
    groups = tf.cumsum(tf.cast(firsts, tf.int64)) - 1
    sums = tf.math.unsorted_segment_sum(
        take(pad_last_axis(flatten(weights), 0), order), groups, count
    )
    placed = take(tf.where(firsts, take(sums, groups), constant(0, dtype)), ascending(order))
    return tf.reshape(placed[:-1], tf.shape(cells))
