"""What the sparse forms share. Each gives a canonical SparseTensor, and no dense result."""

import tensorflow as tf

from .classes import take


def is_zero(value: tf.Tensor) -> tf.Tensor:
    return tf.equal(value, tf.zeros([], value.dtype))


def with_shape(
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


def nest(outer: tf.Tensor | tf.RaggedTensor, flat: tf.SparseTensor) -> tf.SparseTensor:
    """Puts the rows of `flat` where `outer` has its flat values, padding ragged axes."""
    if isinstance(outer, tf.Tensor):
        return flat
    # Not `to_sparse`, which has no GPU kernel.
    row, places = flat.indices[:, 0], [flat.indices[:, 1:]]
    for given in reversed(outer.nested_row_splits):
        splits = tf.cast(given, tf.int64)
        above = tf.searchsorted(splits, row, side="right", out_type=tf.int64) - 1
        places.insert(0, (row - take(splits, above))[:, None])
        row = above
    sizes = outer.bounding_shape(out_type=tf.int64)[: outer.ragged_rank + 1]
    return with_shape(
        tf.concat([row[:, None], *places], axis=1),
        flat.values,
        tf.concat([sizes, flat.dense_shape[1:]], axis=0),
        outer.shape[: outer.ragged_rank + 1].concatenate(flat.shape[1:]),
    )
