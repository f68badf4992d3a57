"""Loops over the entries of long bags, a piece at a time.

Gathering a row for every id at once could take more memory than the encoding that it spares.
"""

import math
from collections.abc import Callable

import tensorflow as tf

from .._runtime.constants import constant
from .._runtime.tf_private import set_attr
from .._stock.classes import below, fixed_size
from .entries import Entries, last_axis, pad_last_axis

# Up to this many entries for each row need no loop, and a loop takes half as many at a time.
_SHORT = 64
# A piece of a flat list has this many entries for each row, and a few more for small batches.
_FLAT_PER_ROW, _FLAT_MORE = 8, 256


def is_short(entries: Entries) -> bool:
    size = entries.cells.shape[-1:].num_elements()
    return entries.rows is None and size is not None and size <= _SHORT


def fold(
    count: tf.Tensor, size: tf.Tensor, add: Callable[..., tf.Tensor], total: tf.Tensor
) -> tf.Tensor:
    """Folds `add(total, places)` over [0, count) in pieces. The last is filled up with `count`."""
    shape, one = total.shape, constant(1, tf.int32)
    pieces = (count + size - one) // size
    count, size = tf.cast(count, tf.int64), tf.cast(size, tf.int64)
    offsets = tf.range(constant(0, tf.int64), size)

    def body(first: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        total = add(total, tf.minimum(first + offsets, count))
        total.set_shape(shape)
        return first + size, total

    _, total = tf.while_loop(
        lambda first, _: below(first, count),
        body,
        (constant(0, tf.int64), total),
        parallel_iterations=1,
        maximum_iterations=pieces,
    )
    if tf.is_symbolic_tensor(total):
        # Where our kernel runs instead, one node is pruned, but a lowered loop may not be.
        for op in (total.op, *(x.op for x in total.op.inputs[:1])):
            if op.type.endswith("While"):
                set_attr(op, "_lower_using_switch_merge", tf.compat.v1.AttrValue(b=False))
    return total


def flat_size(rows: tf.Tensor) -> tf.Tensor:
    return rows * constant(_FLAT_PER_ROW, tf.int32) + constant(_FLAT_MORE, tf.int32)


def in_pieces(
    entries: Entries,
    rows: tf.Tensor,
    add: Callable[..., tf.Tensor],
    total: tf.Tensor,
    least: int = 0,
) -> tf.Tensor:
    """Folds `add(total, piece)` over entries that lie in so many `rows`.

    A piece has the `least` number of entries or more, unless it has them all.
    """
    axis, known = last_axis(entries.cells), entries.cells.shape[-1:].num_elements()
    count, one = tf.shape(entries.cells)[-1], constant(1, tf.int32)
    if entries.rows is not None:
        size = flat_size(rows)
    else:
        most = _SHORT // 2
        size = constant(math.ceil(known / math.ceil(known / most)) if known else most, tf.int32)
    if least:
        across = (
            one
            if entries.rows is not None
            else tf.maximum(fixed_size(tf.range(tf.cast(rows, tf.int64))), one)
        )
        size = tf.maximum(size, tf.minimum(constant(least, tf.int32) // across, count))
    spares = zip(entries, (-1, 0, 0), strict=True)
    padded = [x if x is None else pad_last_axis(x, spare) for x, spare in spares]

    def add_piece(total: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
        piece = (x if x is None else tf.gather(x, places, axis=axis) for x in padded)
        return add(total, Entries(*piece))

    return fold(count, size, add_piece, total)
