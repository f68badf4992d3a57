"""`sparse=True`: builds canonical SparseTensors without the dense result."""

from collections.abc import Sequence

import tensorflow as tf

from . import _stock
from ._inputs import flat_values
from ._stock import flatten, shape_of


def is_zero(value: tf.Tensor) -> tf.Tensor:
    return tf.equal(value, tf.zeros([], value.dtype))


def _with_shape(
    indices: tf.Tensor, values: tf.Tensor, shape: tf.Tensor, static: tf.TensorShape
) -> tf.SparseTensor:
    if static.rank is not None:
        indices, shape = (
            tf.ensure_shape(indices, [None, static.rank]),
            tf.reshape(shape, [static.rank]),
        )
    result = tf.SparseTensor(indices, values, shape)
    result.set_shape(static)
    return result


def one_hot(
    ids: tf.Tensor, depth: tf.Tensor, on: tf.Tensor, axis: int, ignore_index: int
) -> tf.SparseTensor:
    labels, valid = _stock.classify(ids, depth, ignore_index)
    valid &= ~is_zero(on)
    # With the new axis in place, these are the result's indices but for the class.
    valid = tf.expand_dims(valid, axis)
    indices, shape = tf.where(valid), shape_of(valid)
    new_axis = tf.cast(tf.equal(tf.range(tf.rank(valid)), axis % tf.rank(valid)), tf.int64)
    indices += tf.boolean_mask(flatten(labels), flatten(valid))[:, None] * new_axis
    shape += (tf.cast(depth, tf.int64) - 1) * new_axis
    values = tf.fill(shape_of(indices)[:1], tf.stop_gradient(on))
    if axis != -1:
        indices = tf.sparse.reorder(tf.SparseTensor(indices, values, shape)).indices
    return _with_shape(indices, values, shape, _stock.one_hot_shape(ids, depth, axis))


def one_hot_columns(
    ids: tf.Tensor, depths: Sequence[int], ignore_index: int, dtype: tf.DType
) -> tf.SparseTensor:
    labels, valid = _stock.classify_columns(ids, depths, ignore_index)
    where = tf.where(valid)
    columns = tf.boolean_mask(flatten(labels), flatten(valid))
    return _with_shape(
        tf.concat([where[:, :-1], columns[:, None]], axis=1),
        tf.ones(shape_of(columns), dtype),
        tf.concat([shape_of(ids)[:-1], [sum(depths)]], axis=0),
        ids.shape[:-1].concatenate([sum(depths)]),
    )


def multi_hot(
    ids: tf.Tensor,
    depth: tf.Tensor,
    row_splits: Sequence[tf.Tensor],
    weights: Sequence[tf.Tensor],
    counts: bool,
    ignore_index: int,
    T: tf.DType,
) -> tf.SparseTensor:
    labels, valid = _stock.classify(ids, depth, ignore_index)
    rows, lead = _stock.row_of_each_id(ids, row_splits)
    width = tf.cast(depth, tf.int64)
    cells = tf.boolean_mask(flatten(rows * width + labels), flatten(valid))
    values = tf.boolean_mask(flatten(_stock.summands(valid, weights, counts, T)), flatten(valid))
    order = tf.argsort(cells, stable=True)
    cells, groups = tf.unique(tf.gather(cells, order), out_idx=tf.int64)
    sums = _stock.convert_sums(tf.math.segment_sum(tf.gather(values, order), groups), counts, T)

    kept = ~is_zero(sums)
    shape = tf.concat([lead, [width]], axis=0)
    strides = tf.math.cumprod(shape, exclusive=True, reverse=True)
    indices = tf.boolean_mask(cells, kept)[:, None] // strides % shape
    static = _stock.multi_hot_shape(ids, depth, row_splits)
    return _with_shape(indices, tf.boolean_mask(sums, kept), shape, static)


def nest(outer: tf.Tensor | tf.RaggedTensor, flat: tf.SparseTensor) -> tf.SparseTensor:
    """Puts the rows of `flat` where `outer` has its flat values, padding ragged axes."""
    if isinstance(outer, tf.Tensor):
        return flat
    places = outer.with_flat_values(tf.range(shape_of(flat_values(outer))[0])).to_sparse()
    return _with_shape(
        tf.concat([tf.gather(places.indices, flat.indices[:, 0]), flat.indices[:, 1:]], axis=1),
        flat.values,
        tf.concat([places.dense_shape, flat.dense_shape[1:]], axis=0),
        outer.shape[: outer.ragged_rank + 1].concatenate(flat.shape[1:]),
    )
