"""Sums of a matrix's rows, and into them, in stock ops."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import tensorflow as tf

from .._args.inputs import sum_type
from .._runtime.constants import constant
from .._runtime.tf_private import is_compiling
from .._stock.classes import flatten, join, take
from .entries import Entries, entries_of, is_valid, last_axis
from .parts import Part, starts_of
from .pieces import in_pieces, is_short

# A copy of so many cells takes a tenth of the time that it takes to call a function.
_CHEAP_CELLS = 2**18
# A larger matrix is copied if a batch of this size would read as many rows.
_SMALL_BATCH = 256


def read_rows(matrix: tf.Tensor, cells: tf.Tensor) -> tf.Tensor:
    """Each cell's row, as the type of sums. Where there is none, it is the first."""
    if matrix.dtype == tf.float16:  # TFLite cannot gather that.
        matrix = tf.cast(matrix, tf.float32)
    rows = take(matrix, tf.maximum(cells, constant(0, tf.int64)))
    return tf.cast(rows, sum_type(matrix.dtype))


def entry_terms(rows: tf.Tensor, entries: Entries) -> tf.Tensor:
    """Each entry's row of `rows` times its weight, or zeros. `rows` may broadcast."""
    if entries.weights is not None:
        rows *= tf.expand_dims(tf.cast(entries.weights, rows.dtype), constant(-1, tf.int32))
    valid = tf.expand_dims(is_valid(entries.cells), constant(-1, tf.int32))
    return tf.where(valid, rows, constant(0, rows.dtype))


def grouped(parts: Sequence[Part]) -> list[Entries]:
    """The entries of all ids. Those that are alike are joined, so that they share their ops."""
    alike: dict[object, list[Entries]] = {}
    for part, start in zip(parts, starts_of(parts), strict=False):
        if part.kind != "numeric":
            entries = entries_of(part, start)
            kind = None if entries.weights is None else entries.weights.dtype
            alike.setdefault(kind if entries.rows is None else part, []).append(entries)
    return [
        Entries(*(x[0] if len(x) == 1 or x[0] is None else tf.concat(x, -1) for x in zip(*group)))  # noqa: B905
        for group in alike.values()
    ]


def _numeric(parts: Sequence[Part]) -> list[tuple[tf.Tensor, slice]]:
    """The numeric features, each with its rows of the matrix."""
    starts = starts_of(parts)
    blocks = zip(parts, map(slice, starts, starts[1:]), strict=True)
    return [(part.values, rows) for part, rows in blocks if part.kind == "numeric"]


def as_matrix(x: tf.Tensor) -> tf.Tensor:
    """With all axes but the last as one."""
    if x.shape.rank == 2:
        return x
    shape = tf.shape(x)
    return tf.reshape(x, tf.stack([tf.reduce_prod(shape[:-1]), shape[-1]]))


def times(x: tf.Tensor, matrix: tf.Tensor, transposed: bool = False) -> tf.Tensor:
    """`x @ matrix`, for `x` of any rank."""
    result = tf.matmul(as_matrix(x), tf.cast(matrix, x.dtype), transpose_b=transposed)
    if x.shape.rank == 2:
        return result
    return tf.reshape(result, join(tf.shape(x)[:-1], tf.shape(result)[1:]))


def _is_worth_padding(matrix: tf.Tensor, entries: Entries) -> bool:
    """Whether a copy of the matrix costs less than blanking the rows of invalid entries.

    That takes longer than gathering and summing them, except under XLA, which fuses all three.
    """
    if entries.weights is not None or is_compiling() or not matrix.shape.is_fully_defined():
        return False
    per_row = entries.cells.shape[-1] if entries.rows is None and entries.cells.shape.rank else 0
    is_small = matrix.shape.num_elements() <= _CHEAP_CELLS
    return is_small or matrix.shape[0] <= _SMALL_BATCH * (per_row or 0)


def sum_of_rows(matrix: tf.Tensor, entries: Entries, lead: tf.Tensor) -> tf.Tensor:
    if is_padded := _is_worth_padding(matrix, entries):
        zeros = constant(np.zeros([1, matrix.shape[1]]), sum_type(matrix.dtype))
        matrix = join(zeros, tf.cast(matrix, zeros.dtype))

    def of(piece: Entries) -> tf.Tensor:
        if is_padded:
            terms = take(matrix, piece.cells + constant(1, tf.int64))
        else:
            terms = entry_terms(read_rows(matrix, piece.cells), piece)
        if piece.rows is None:
            return tf.reduce_sum(terms, last_axis(terms) - 1)
        return tf.math.unsorted_segment_sum(terms, piece.rows, lead[0])

    if is_short(entries):
        return of(entries)
    if entries.rows is not None:  # A spare entry needs a row, and XLA cannot scatter into none.
        lead += constant(1, tf.int32)
    if matrix.dtype == tf.float16:  # Cast once, and not for each piece.
        matrix = tf.cast(matrix, tf.float32)
    zeros = tf.fill(join(lead, tf.shape(matrix)[1:]), constant(0, sum_type(matrix.dtype)))
    total = in_pieces(entries, lead[0], lambda total, piece: total + of(piece), zeros)
    return total if entries.rows is None else total[:-1]


def leading_shape(part: Part) -> tf.Tensor:
    """The encoding's shape but for its last axis."""
    if part.splits is not None:
        return tf.shape(part.splits) - constant(1, tf.int32)
    return tf.shape(part.values) if part.kind == "one_hot" else tf.shape(part.values)[:-1]


def multiply(parts: Sequence[Part], matrix: tf.Tensor) -> tf.Tensor:
    """The encoding times `matrix`, as the type of sums."""
    ragged = iter([part for part in parts if part.splits is not None])
    sums = [
        sum_of_rows(
            matrix, x, tf.shape(x.cells)[:-1] if x.rows is None else leading_shape(next(ragged))
        )
        for x in grouped(parts)
    ]
    dtype = sum_type(matrix.dtype)
    sums += [times(tf.cast(x, dtype), matrix[rows]) for x, rows in _numeric(parts)]
    return tf.add_n(sums)  # Unlike `+`, it refuses parts with other numbers of rows.


def pad_rows(x: tf.Tensor) -> tf.Tensor:
    """Appends a row of zeros, so that padding has a row to read even in an empty batch."""
    return tf.pad(x, constant([[0, 1], [0, 0]], tf.int32))


def entry_gradients(upstream: tf.Tensor, entries: Entries) -> tuple[tf.Tensor, tf.Tensor]:
    """For each entry, the row of the matrix that it adds to, and what it adds."""
    cells, weights, rows = entries
    rows = tf.expand_dims(upstream, -2) if rows is None else take(upstream, rows)
    if weights is not None and entries.rows is None:
        # Broadcast first: Grappler divides by zero where both sides of an empty product broadcast.
        rows = entry_terms(rows, Entries(cells))
    terms = entry_terms(rows, entries)
    terms = tf.reshape(terms, join(tf.stack([tf.size(cells)]), tf.shape(upstream)[-1:]))
    return flatten(tf.maximum(cells, constant(0, tf.int64))), terms


def add_into_rows(
    parts: Sequence[Part],
    upstream: tf.Tensor,
    groups: Sequence[Entries],
    places: Sequence[tf.Tensor],
    count: tf.Tensor,
) -> tf.Tensor:
    """Adds the rows of `upstream` into `count` sums, as the type of sums.

    Args:
        parts: The encoding, whose rows `upstream` has.
        upstream: Of any float type.
        groups: Its entries, whose cells name the sums.
        places: For each numeric part, the sums of its features.
        count: An int64, at most the encoding's width.
    """
    upstream, width = tf.cast(upstream, sum_type(upstream.dtype)), starts_of(parts)[-1]
    # Fails for other numbers of rows, which might otherwise broadcast.
    upstream = tf.reshape(upstream, join(lead := leading_shape(parts[0]), tf.shape(upstream)[-1:]))

    def sums(*lists: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        # Unlike a scatter, this converts, and a GPU can do it in a fixed order.
        cells, terms = (x[0] if len(x) == 1 else join(*x) for x in zip(*lists, strict=True))
        return tf.math.unsorted_segment_sum(terms, cells, count)

    def add(read: tf.Tensor, total: tf.Tensor, piece: Entries) -> tf.Tensor:
        return total + sums(entry_gradients(read, piece))

    lists = [entry_gradients(upstream, entries) for entries in groups if is_short(entries)]
    for (x, _), rows in zip(_numeric(parts), places, strict=True):
        terms = tf.matmul(
            as_matrix(tf.cast(x, upstream.dtype)), as_matrix(upstream), transpose_a=True
        )
        lists.append((rows, terms))
    shape = tf.stack([tf.cast(count, tf.int32), tf.shape(upstream)[-1]])
    total = sums(*lists) if lists else tf.fill(shape, constant(0, upstream.dtype))
    for entries in groups:
        if not is_short(entries):
            read = upstream if entries.rows is None else pad_rows(upstream)
            # Each piece costs a pass over the result, so it may as well be as large.
            total = in_pieces(entries, tf.reduce_prod(lead), partial(add, read), total, width)
    return total


def numeric_cells(parts: Sequence[Part]) -> list[tf.Tensor]:
    return [tf.range(rows.start, rows.stop, dtype=tf.int64) for _, rows in _numeric(parts)]


def multiply_transposed(parts: Sequence[Part], upstream: tf.Tensor) -> tf.Tensor:
    """The encoding's transpose times `upstream`, summed over all rows, as the type of sums."""
    width = constant(starts_of(parts)[-1], tf.int64)
    return add_into_rows(parts, upstream, grouped(parts), numeric_cells(parts), width)
