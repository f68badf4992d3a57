"""The product's gradient as a list of the matrix's rows, at a cost that ignores the others."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from .._args.inputs import sum_type
from .._runtime.constants import constant
from .._runtime.dispatch import Op
from .._runtime.nans import with_nans
from .._runtime.signature import Signature
from .._stock.classes import below, fixed_size, flatten, join, take
from .._stock.scatter import sum_integers
from .entries import is_first, is_valid, pad_last_axis, valid_where
from .parts import Part, as_steps, from_steps, starts_of
from .sums import add_into_rows, grouped, numeric_cells


def _numbered(cells: tf.Tensor, width: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The distinct cells in order, filled up with -1, and the place of each cell among them.

    Sorting keeps every shape static, as XLA needs. There are more places than cells.
    """
    zero, one, past = (constant(n, tf.int64) for n in (0, 1, width))
    # Each key carries its place, since XLA sorts one array in half the time of two.
    size, shift = fixed_size(cells) + constant(1, tf.int32), constant(2**32, tf.int64)
    places = tf.range(tf.cast(size, tf.int64))
    sort_keys = pad_last_axis(tf.where(is_valid(cells), cells, past), width)
    sort_keys = take(sort_keys, tf.minimum(places, tf.size(cells, tf.int64)))
    packed = -tf.math.top_k(-(sort_keys * shift + places), size).values
    ordered = take(sort_keys, order := packed % shift)
    firsts = is_first(ordered) & below(ordered, past)
    ranks = tf.cumsum(tf.cast(firsts, tf.int64)) - one
    # Only the first of equal cells adds to its row, so a row that none adds to is -1.
    rows = sum_integers(tf.where(firsts, ordered + one, zero), tf.maximum(ranks, zero), size)
    return rows[: max(width, 1)] - one, valid_where(
        below(sort_keys, past), sum_integers(ranks, order, size)
    )


def of_unknown_length(rows: tf.Tensor, sums: tf.Tensor, units: int | None) -> list[tf.Tensor]:
    """Our kernel lists fewer than what it stands in for, so nothing may rely on their number."""
    forget = tf.compat.v1.placeholder_with_default
    return [forget(rows, [None]), forget(sums, [None, units])]


def _stock(
    upstream: tf.Tensor, inputs: Sequence[tf.Tensor], steps: Sequence[str], **_: Any
) -> list[tf.Tensor]:
    parts = from_steps(steps, inputs)
    groups = grouped(parts)
    lists = [*(each.cells for each in groups), *numeric_cells(parts)]
    rows, ranks = _numbered(join(*map(flatten, lists)), starts_of(parts)[-1])
    # A GPU cannot split int64, nor can XLA split by sizes that depend on the data.
    places, start = [], constant(0, tf.int64)
    for like in lists:
        own = start + tf.range(size := tf.size(like, tf.int64))
        places.append(tf.reshape(take(ranks, own), tf.shape(like)))
        start += size
    for x, like in zip(places, lists, strict=True):
        x.set_shape(like.shape)
    groups = [each._replace(cells=x) for each, x in zip(groups, places, strict=False)]
    sums = add_into_rows(parts, upstream, groups, places[len(groups) :], tf.size(rows, tf.int64))
    return of_unknown_length(rows, sums, upstream.shape[-1])


_ROW_GRADIENT = Op(
    Signature("TfOnehot>RowGradient", "upstream: T, inputs: *TI", "steps: list(string)", 2), _stock
)


def row_gradient(
    parts: Sequence[Part], upstream: tf.Tensor, faults: tf.Tensor | None = None
) -> tuple[tf.Tensor, tf.Tensor]:
    """Rows of `transposed_product`, ascending and then -1, and their values. Others are zero."""
    steps, inputs = as_steps(parts)
    upstream = tf.stop_gradient(tf.cast(upstream, sum_type(upstream.dtype)))
    rows, sums = _ROW_GRADIENT((upstream, inputs), steps=steps)
    return rows, with_nans(sums, None if faults is None else tf.reduce_any(faults))
