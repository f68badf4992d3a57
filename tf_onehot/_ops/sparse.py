"""`sparse=True`: builds canonical SparseTensors without the dense result."""

from collections.abc import Sequence

import tensorflow as tf

from .._args.inputs import flat_values
from .._runtime.dispatch import Op
from .._runtime.library import ops
from . import bags as _stock_bags
from . import stock as _stock
from .classes import classes_of, flatten, shape_of


def is_zero(value: tf.Tensor) -> tf.Tensor:
    return tf.equal(value, tf.zeros([], value.dtype))


def _with_shape(
    indices: tf.Tensor, values: tf.Tensor, shape: tf.Tensor, static: tf.TensorShape
) -> tf.SparseTensor:
    if static.rank is not None and not tf.executing_eagerly():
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
    classes = classes_of(ids, ignore_index)
    # With the new axis in place, these are the result's indices but for the class.
    valid = tf.expand_dims((classes < depth) & ~is_zero(on), axis)
    indices, shape = tf.where(valid), shape_of(valid)
    new_axis = tf.cast(tf.equal(tf.range(tf.rank(valid)), axis % tf.rank(valid)), tf.int64)
    lit = tf.cast(tf.boolean_mask(flatten(classes), flatten(valid)), tf.int64)
    indices += lit[:, None] * new_axis
    shape += (tf.cast(depth, tf.int64) - 1) * new_axis
    values = tf.fill(shape_of(indices)[:1], tf.stop_gradient(on))
    if axis != -1:
        indices = tf.sparse.reorder(tf.SparseTensor(indices, values, shape)).indices
    return _with_shape(indices, values, shape, _stock.one_hot_shape(ids, depth, axis))


def one_hot_columns(
    ids: tf.Tensor, depths: Sequence[int], ignore_index: int, dtype: tf.DType
) -> tf.SparseTensor:
    cells, valid = _stock.column_cells(ids, depths, ignore_index)
    where = tf.where(valid)
    columns = tf.boolean_mask(flatten(cells), flatten(valid))
    return _with_shape(
        tf.concat([where[:, :-1], columns[:, None]], axis=1),
        tf.ones(shape_of(columns), dtype),
        tf.concat([shape_of(ids)[:-1], [sum(depths)]], axis=0),
        ids.shape[:-1].concatenate([sum(depths)]),
    )


def _count_bags(
    ids: tf.Tensor,
    depth: tf.Tensor,
    row_splits: Sequence[tf.Tensor],
    ignore_index: int,
    with_entries: bool,
) -> list[tf.Tensor]:
    classes, width = classes_of(ids, ignore_index), tf.cast(depth, tf.int64)
    rows, _ = _stock_bags.row_of_each_id(classes, row_splits)
    valid = flatten(classes < depth)
    cells = tf.boolean_mask(_stock_bags.flat_cells(rows, classes, depth), valid)
    cells, groups, counts = tf.unique_with_counts(cells, out_idx=tf.int64)
    order = tf.argsort(cells)
    cells, entries = tf.gather(cells, order), tf.zeros([0], tf.int64)
    if with_entries:
        places = tf.cast(tf.gather(tf.math.invert_permutation(order), groups), tf.int64)
        entries = tf.scatter_nd(tf.where(valid), places + 1, shape_of(valid)) - 1
    return [tf.stack([cells // width, cells % width], axis=1), tf.gather(counts, order), entries]


_COUNT_BAGS = Op(
    "TfOnehot>CountBags",
    ops.tf_onehot_count_bags,
    _count_bags,
    lambda ids, depth, splits: {"TI": ids.dtype, "num_splits": len(splits)},
    devices=("CPU",),
)
tf.no_gradient(_COUNT_BAGS.name)


def multi_hot(
    ids: tf.Tensor,
    depth: tf.Tensor,
    row_splits: Sequence[tf.Tensor],
    weights: Sequence[tf.Tensor],
    counts: bool,
    ignore_index: int,
    T: tf.DType,
) -> tf.SparseTensor:
    indices, sums, entries = _COUNT_BAGS(
        (ids, depth, row_splits), ignore_index=ignore_index, with_entries=bool(weights)
    )
    if weights:
        terms = tf.cast(flatten(weights[0]), _stock_bags.sum_type(weights, T))
        # One more segment, since the gradient cannot gather from none.
        segments = tf.size(sums, out_type=tf.int64) + 1
        sums = tf.math.unsorted_segment_sum(terms, entries, segments)[:-1]
        values = _stock_bags.convert_sums(sums, T, are_counts=False)
        kept = ~is_zero(values)
        indices, values = tf.boolean_mask(indices, kept), tf.boolean_mask(values, kept)
    elif counts:
        sums = tf.cast(sums, _stock_bags.sum_type([], T))
        values = _stock_bags.convert_sums(sums, T, are_counts=True)
    else:
        values = tf.ones(shape_of(sums), T)

    lead = shape_of(row_splits[0]) - 1 if row_splits else shape_of(ids)[:-1]
    static = _stock_bags.multi_hot_shape(ids, depth, row_splits)
    if static.rank == 1:
        indices = indices[:, 1:]
    elif static.rank != 2:
        strides = tf.math.cumprod(lead, exclusive=True, reverse=True)
        indices = tf.concat([indices[:, :1] // strides % lead, indices[:, 1:]], axis=1)
    shape = tf.concat([lead, [tf.cast(depth, tf.int64)]], axis=0)
    return _with_shape(indices, values, shape, static)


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
