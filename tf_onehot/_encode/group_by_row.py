"""Turns sparse ids into bags, and the bags' encoding back. cc/tf/sparse.cc describes the op."""

import tensorflow as tf

from .._args.checks import Checks
from .._runtime.constants import constant
from .._runtime.dispatch import Op
from .._runtime.signature import Signature
from .._stock.classes import ascending, join, shape_of, take
from .._stock.sparse import with_shape


def _stock(
    coordinates: tf.Tensor, shape: tf.Tensor, ids: tf.Tensor, compact: bool, row_bytes: int
) -> list[tf.Tensor]:
    del row_bytes
    strides = tf.math.cumprod(shape[:-1], exclusive=True, reverse=True)
    rows = tf.reduce_sum(coordinates[:, :-1] * strides, axis=1)
    order = ascending(rows)
    rows, bags = tf.gather(rows, order), tf.reduce_prod(shape[:-1])
    if compact:
        count = tf.size(rows, tf.int64)
        is_new = tf.not_equal(rows, join(constant([-1], tf.int64), rows)[:-1])
        rows = tf.where(count < bags, tf.cumsum(tf.cast(is_new, tf.int64)) - 1, rows)
        bags = tf.minimum(bags, count)
    splits = tf.searchsorted(rows, tf.range(bags + 1), out_type=tf.int64)
    inside = tf.reduce_all((coordinates >= 0) & (coordinates < shape))
    # A GPU cannot gather most integer types.
    wide = tf.cast(ids, tf.int64) if ids.dtype.is_integer else ids
    return [tf.cast(tf.gather(wide, order), ids.dtype), splits, order, inside]


_GROUP_BY_ROW = Op(
    Signature(
        "TfOnehot>GroupByRow",
        "coordinates: int64, dense_shape: int64, indices: TI",
        "compact: bool, row_bytes: int",
        outputs=4,
    ),
    _stock,
)


class SparseRows:
    """Sparse ids as bags. For a sparse result there are no more bags than ids.

    Attributes:
        values: The ids, with each row's together.
        splits: The bounds of the bags.
        order: Where each of `values` was.
    """

    def __init__(
        self, ids: tf.SparseTensor, depth: tf.Tensor, dtype: tf.DType, sparse: bool, checks: Checks
    ) -> None:
        self._ids = ids
        row_bytes = 0 if sparse else int(tf.get_static_value(depth) or 0) * dtype.size
        self.values, bounds, self.order, inside = _GROUP_BY_ROW(
            (ids.indices, ids.dense_shape, ids.values), compact=bool(sparse), row_bytes=row_bytes
        )
        problem = "sparse `indices` must lie inside their dense shape, got some outside"
        self.splits = checks.require(inside, lambda: [problem, ids.dense_shape], bounds)

    def restore(self, flat: tf.Tensor | tf.SparseTensor) -> tf.Tensor | tf.SparseTensor:
        """Gives `flat`, which has a row for each bag, the rows that the ids had."""
        ids = self._ids
        shape = join(ids.dense_shape[:-1], shape_of(flat)[-1:])
        static = ids.shape[:-1].concatenate(flat.shape[-1:])
        if isinstance(flat, tf.SparseTensor):
            # Each bag's row is that of its first id. Any id will do for an empty one.
            firsts = tf.minimum(self.splits[:-1], tf.size(self.order, tf.int64) - 1)
            rows = take(ids.indices, take(self.order, firsts))[:, :-1]
            indices = tf.concat([take(rows, flat.indices[:, 0]), flat.indices[:, 1:]], axis=1)
            return with_shape(indices, flat.values, shape, static)
        result = flat if ids.shape.rank == 2 else tf.reshape(flat, shape)
        result.set_shape(static)
        return result
