"""The product's gradient for the weights of bags, in stock ops."""

import tensorflow as tf

from .._args.inputs import sum_type
from .._runtime.tf_private import set_gradient, stop_recording
from .._stock.classes import flatten, take
from .._stock.scatter import add_at
from .entries import Entries, last_axis, pad_last_axis, row_numbers
from .pieces import flat_size, fold, in_pieces, is_short
from .sums import (
    as_matrix,
    entry_gradients,
    entry_terms,
    pad_rows,
    read_rows,
    sum_of_rows,
)


def _dots_of(matrix: tf.Tensor, rows: tf.Tensor, cells: tf.Tensor) -> tf.Tensor:
    terms = entry_terms(read_rows(matrix, cells) * rows, Entries(cells))
    return tf.reduce_sum(terms, last_axis(terms))


def _flat_dots(matrix: tf.Tensor, upstream: tf.Tensor, entries: Entries) -> tf.Tensor:
    cells, rows = pad_last_axis(entries.cells, -1), pad_last_axis(entries.rows, 0)

    def add(total: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
        piece = _dots_of(matrix, take(upstream, take(rows, places)), take(cells, places))
        return add_at(total, tf.cast(places, tf.int32), piece)  # int32, for `vectorized_map`.

    size = flat_size(tf.shape(upstream)[0])
    return fold(tf.size(entries.cells), size, add, tf.zeros_like(cells, upstream.dtype))[:-1]


def _flat_gradient(matrix: tf.Tensor, upstream: tf.Tensor, entries: Entries) -> tf.Tensor:
    def add(total: tf.Tensor, piece: Entries) -> tf.Tensor:
        cells, terms = entry_gradients(pad_rows(upstream), piece)
        return total + tf.math.unsorted_segment_sum(terms, cells, tf.shape(matrix)[0])

    zeros = tf.zeros_like(matrix, upstream.dtype)
    return in_pieces(entries, tf.shape(upstream)[0], add, zeros, matrix.shape[0] or 0)


def _flat_sums(matrix: tf.Tensor, upstream: tf.Tensor, entries: Entries) -> tf.Tensor:
    return sum_of_rows(matrix, entries, tf.shape(upstream)[:1])


def _derivative(of: int, cells: tf.Tensor, rows: tf.Tensor, *factors: tf.Tensor) -> tf.Tensor:
    """The derivative of `sum(matrix[cells] * upstream[rows] * weights)` for `factors[of]`.

    Its own gradient is the other two derivatives. So no loop is ever differentiated, which XLA
    cannot do across a function's boundary.
    """
    matrix, upstream, weights = factors
    with stop_recording():
        compute = (_flat_gradient, _flat_sums, _flat_dots)[of]
        result = compute(matrix, upstream, Entries(cells, weights, rows))
        result = tf.identity_n([tf.cast(result, factors[of].dtype), cells, rows, *factors])[0]

    def backward(
        inputs: list[tf.Tensor], _: object, given: tf.Tensor, *rest: object
    ) -> list[tf.Tensor | None]:
        inputs = [*inputs[: 2 + of], tf.convert_to_tensor(given), *inputs[3 + of :]]
        return [None, None, *(None if i == of else _derivative(i, *inputs) for i in range(3))]

    set_gradient([result], [cells, rows, *factors], backward)
    return result


def dots(matrix: tf.Tensor, upstream: tf.Tensor, entries: Entries) -> tf.Tensor:
    """For each entry, its row of `matrix` times its row of `upstream`, as the type of sums."""
    upstream = tf.cast(upstream, sum_type(upstream.dtype))
    cells, _, rows = entries
    if is_short(entries):
        return _dots_of(matrix, tf.expand_dims(upstream, -2), cells)
    rows = tf.broadcast_to(row_numbers(cells), tf.shape(cells)) if rows is None else rows
    ones = tf.ones_like(flat := flatten(cells), upstream.dtype)
    result = _derivative(2, flat, flatten(rows), matrix, as_matrix(upstream), ones)
    return tf.reshape(result, tf.shape(cells))
