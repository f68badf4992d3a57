"""What the sparse forms share. Each gives a canonical SparseTensor, and no dense result."""

import tensorflow as tf

from .._args.inputs import flat_values
from .classes import shape_of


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
    places = outer.with_flat_values(tf.range(shape_of(flat_values(outer))[0])).to_sparse()
    return with_shape(
        tf.concat([tf.gather(places.indices, flat.indices[:, 0]), flat.indices[:, 1:]], axis=1),
        flat.values,
        tf.concat([places.dense_shape, flat.dense_shape[1:]], axis=0),
        outer.shape[: outer.ragged_rank + 1].concatenate(flat.shape[1:]),
    )
