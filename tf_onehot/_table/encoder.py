"""Turns a table's ids and numbers into its result."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .._encode.columns import one_hot_columns
from .._encode.multi_hot import multi_hot
from .._stock.sparse import with_shape
from .encode_table import TableIds
from .kinds.base import Keys
from .layout import Layout
from .lookups import BLANK


def _joined(parts: Sequence[Any], sparse: bool) -> tf.Tensor | tf.SparseTensor:
    if not sparse:
        return tf.concat(parts, axis=-1) if len(parts) > 1 else parts[0]
    parts = [x if isinstance(x, tf.SparseTensor) else tf.sparse.from_dense(x) for x in parts]
    return tf.sparse.concat(1, parts) if len(parts) > 1 else parts[0]


def encode(layout: Layout, found: TableIds, dtype: tf.DType, strict: bool, sparse: bool) -> Any:
    options: dict[str, Any] = {"dtype": dtype, "sparse": sparse}
    if strict and not tf.executing_eagerly():  # For where assertions are dropped.
        options |= {"strict": True, "ignore_index": BLANK}
    parts, start = [], 0
    for is_list, run in itertools.groupby(layout.blocks, lambda block: block.is_list):
        if is_list:
            parts += [multi_hot(found.tags[each.name], each.depth, **options) for each in run]
            continue
        depths, ids = [each.depth for each in run], found.ids
        if len(depths) < ids.shape[1]:
            ids = ids[:, start : (start := start + len(depths))]
        parts.append(one_hot_columns(ids, depths, **options))
    if layout.scaled:
        parts.append(tf.cast(found.numbers, dtype))
    return _joined(parts, sparse)


def in_rows(
    layout: Layout, keys: Keys, of_rows: Callable[[Keys], Any], row_shape: Sequence[int]
) -> Any:
    """Applies `of_rows`, which takes a batch, to the keys of a batch or of a single row."""

    def rows_of(name: str) -> tf.Tensor:
        if isinstance(keys[name], tf.RaggedTensor):
            return tf.stack([keys[name].nrows(tf.int64)])
        return tf.shape(keys[name], tf.int64)[: -1 if name in layout.lists else None]

    if all(x.shape.rank == 1 + (name in layout.lists) for name, x in keys.items()):
        return of_rows(keys)
    # One row, or a shape that is not known.
    as_rows = dict(keys)
    for name, x in keys.items():
        if name not in layout.lists:
            as_rows[name] = tf.reshape(x, [-1])
        elif not isinstance(x, tf.RaggedTensor):
            sizes = [tf.reduce_prod(rows_of(name)), tf.shape(x, tf.int64)[-1]]
            as_rows[name] = tf.reshape(x, sizes)
    result, first = of_rows(as_rows), next(iter(keys))
    shape = tf.concat([rows_of(first), row_shape], axis=0)
    lead = keys[first].shape[:-1] if first in layout.lists else keys[first].shape
    static = lead.concatenate(row_shape)
    if not isinstance(result, tf.SparseTensor):
        (result := tf.reshape(result, shape)).set_shape(static)
        return result
    return with_shape(result.indices[:, 2 - tf.size(shape) :], result.values, shape, static)
