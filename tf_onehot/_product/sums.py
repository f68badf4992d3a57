"""Sums of a matrix's rows, and into them, in stock ops.

Gathering a row for every id at once could take more memory than the encoding that it spares. So
long bags go through a loop, a piece at a time.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import tensorflow as tf

from .._runtime.constants import constant
from .._runtime.tf_private import set_attr
from .._stock.classes import below, flatten, join, take
from .entries import Entries, entries_of, is_lit, last_axis, row_numbers, with_spare
from .parts import Part, starts_of

# Up to this many entries for each row need no loop, and a loop takes half as many at a time.
_SHORT = 64
# A piece of a flat list has this many entries for each row, and a few more for small batches.
_FLAT_PER_ROW, _FLAT_MORE = 8, 256


def sum_type(dtype: tf.DType) -> tf.DType:
    return tf.float64 if dtype == tf.float64 else tf.float32


def _is_short(entries: Entries) -> bool:
    size = entries.cells.shape[-1:].num_elements()
    return entries.rows is None and size is not None and size <= _SHORT


def _loop(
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


def _flat_size(rows: tf.Tensor) -> tf.Tensor:
    return rows * constant(_FLAT_PER_ROW, tf.int32) + constant(_FLAT_MORE, tf.int32)


def _in_pieces(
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
        size = _flat_size(rows)
    else:
        most = _SHORT // 2
        size = constant(math.ceil(known / math.ceil(known / most)) if known else most, tf.int32)
    if least:
        across = one if entries.rows is not None else tf.maximum(rows, one)
        size = tf.maximum(size, tf.minimum(constant(least, tf.int32) // across, count))
    spares = zip(entries, (-1, 0, 0), strict=True)
    padded = [x if x is None else with_spare(x, spare) for x, spare in spares]

    def add_piece(total: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
        piece = (x if x is None else tf.gather(x, places, axis=axis) for x in padded)
        return add(total, Entries(*piece))

    return _loop(count, size, add_piece, total)


def _read(matrix: tf.Tensor, cells: tf.Tensor) -> tf.Tensor:
    """Each cell's row, as the type of sums. Where there is none, it is the first."""
    if matrix.dtype == tf.float16:  # TFLite cannot gather that.
        matrix = tf.cast(matrix, tf.float32)
    rows = take(matrix, tf.where(is_lit(cells), cells, constant(0, tf.int64)))
    return tf.cast(rows, sum_type(matrix.dtype))


def _terms(rows: tf.Tensor, entries: Entries) -> tf.Tensor:
    """Each entry's row of `rows` times its weight, or zeros. `rows` may broadcast."""
    if entries.weights is not None:
        rows *= tf.expand_dims(tf.cast(entries.weights, rows.dtype), constant(-1, tf.int32))
    lit = tf.expand_dims(is_lit(entries.cells), constant(-1, tf.int32))
    return tf.where(lit, rows, constant(0, rows.dtype))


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


def _sum_of_rows(matrix: tf.Tensor, entries: Entries, lead: tf.Tensor) -> tf.Tensor:
    def of(piece: Entries) -> tf.Tensor:
        terms = _terms(_read(matrix, piece.cells), piece)
        if piece.rows is None:
            return tf.reduce_sum(terms, last_axis(terms) - 1)
        return tf.math.unsorted_segment_sum(terms, piece.rows, lead[0])

    if _is_short(entries):
        return of(entries)
    if entries.rows is not None:  # A spare entry needs a row, and XLA cannot scatter into none.
        lead += constant(1, tf.int32)
    if matrix.dtype == tf.float16:  # Once, not for each piece.
        matrix = tf.cast(matrix, tf.float32)
    zeros = tf.fill(join(lead, tf.shape(matrix)[1:]), constant(0, sum_type(matrix.dtype)))
    total = _in_pieces(entries, lead[0], lambda total, piece: total + of(piece), zeros)
    return total if entries.rows is None else total[:-1]


def lead_of(part: Part) -> tf.Tensor:
    """The encoding's shape but for its last axis."""
    if part.splits is not None:
        return tf.shape(part.splits) - constant(1, tf.int32)
    return tf.shape(part.values) if part.kind == "one_hot" else tf.shape(part.values)[:-1]


def multiply(parts: Sequence[Part], matrix: tf.Tensor) -> tf.Tensor:
    """The encoding times `matrix`, as the type of sums."""
    ragged = iter([part for part in parts if part.splits is not None])
    sums = [
        _sum_of_rows(matrix, x, tf.shape(x.cells)[:-1] if x.rows is None else lead_of(next(ragged)))
        for x in grouped(parts)
    ]
    dtype = sum_type(matrix.dtype)
    sums += [times(tf.cast(x, dtype), matrix[rows]) for x, rows in _numeric(parts)]
    return tf.add_n(sums)  # Unlike `+`, it refuses parts with other numbers of rows.


def _with_spare_row(x: tf.Tensor) -> tf.Tensor:
    """So that a spare entry has one to read, even in an empty batch."""
    return tf.pad(x, constant([[0, 1], [0, 0]], tf.int32))


def _spread_rows(upstream: tf.Tensor, entries: Entries) -> tuple[tf.Tensor, tf.Tensor]:
    """For each entry, the row of the matrix that it adds to, and what it adds."""
    cells, _, rows = entries
    rows = tf.expand_dims(upstream, -2) if rows is None else take(upstream, rows)
    terms = _terms(rows, entries)
    terms = tf.reshape(terms, join(tf.stack([tf.size(cells)]), tf.shape(upstream)[-1:]))
    return flatten(tf.where(is_lit(cells), cells, constant(0, tf.int64))), terms


def spread(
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
    upstream = tf.reshape(upstream, join(lead := lead_of(parts[0]), tf.shape(upstream)[-1:]))

    def sums(*lists: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        # Unlike a scatter, this converts, and a GPU can do it in a fixed order.
        cells, terms = (x[0] if len(x) == 1 else join(*x) for x in zip(*lists, strict=True))
        return tf.math.unsorted_segment_sum(terms, cells, count)

    def add(read: tf.Tensor, total: tf.Tensor, piece: Entries) -> tf.Tensor:
        return total + sums(_spread_rows(read, piece))

    lists = [_spread_rows(upstream, entries) for entries in groups if _is_short(entries)]
    for (x, _), rows in zip(_numeric(parts), places, strict=True):
        terms = tf.matmul(
            as_matrix(tf.cast(x, upstream.dtype)), as_matrix(upstream), transpose_a=True
        )
        lists.append((rows, terms))
    shape = tf.stack([tf.cast(count, tf.int32), tf.shape(upstream)[-1]])
    total = sums(*lists) if lists else tf.fill(shape, constant(0, upstream.dtype))
    for entries in groups:
        if not _is_short(entries):
            read = upstream if entries.rows is None else _with_spare_row(upstream)
            # Each piece costs a pass over the result, so it may as well be as large.
            total = _in_pieces(entries, tf.reduce_prod(lead), partial(add, read), total, width)
    return total


def numeric_cells(parts: Sequence[Part]) -> list[tf.Tensor]:
    return [tf.range(rows.start, rows.stop, dtype=tf.int64) for _, rows in _numeric(parts)]


def multiply_transposed(parts: Sequence[Part], upstream: tf.Tensor) -> tf.Tensor:
    """The encoding's transpose times `upstream`, summed over all rows, as the type of sums."""
    width = constant(starts_of(parts)[-1], tf.int64)
    return spread(parts, upstream, grouped(parts), numeric_cells(parts), width)


def dots(matrix: tf.Tensor, upstream: tf.Tensor, entries: Entries) -> tf.Tensor:
    """For each entry, its row of `matrix` times its row of `upstream`, as the type of sums."""
    upstream = tf.cast(upstream, sum_type(upstream.dtype))
    cells, _, rows = entries

    def of(cells: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        terms = _terms(_read(matrix, cells) * rows, Entries(cells))
        return tf.reduce_sum(terms, last_axis(terms))

    if _is_short(entries):
        return of(cells, tf.expand_dims(upstream, -2))
    rows = tf.broadcast_to(row_numbers(cells), tf.shape(cells)) if rows is None else rows
    flat, rows, upstream = (
        with_spare(flatten(cells), -1),
        with_spare(flatten(rows), 0),
        as_matrix(upstream),
    )

    def add(total: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
        piece = of(take(flat, places), take(upstream, take(rows, places)))
        places = tf.cast(tf.expand_dims(places, 1), tf.int32)  # For `vectorized_map`.
        return tf.tensor_scatter_nd_update(total, places, piece)

    size = _flat_size(tf.shape(upstream)[0])
    total = _loop(tf.size(cells), size, add, tf.zeros_like(flat, upstream.dtype))
    return tf.reshape(total[:-1], tf.shape(cells))
