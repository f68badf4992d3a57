"""`multi_hot`."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from .. import raw_ops
from .._args.arguments import as_depth, as_dtype, as_ignore_index, ignored_class
from .._args.categories import warn_of_lost_categories
from .._args.checks import require
from .._args.inputs import AnyTensor, as_reals, flat_values
from .._args.weights import as_weights
from .._runtime.dispatch import Op, name_scope
from .._runtime.library import ops
from .._runtime.tf_private import skip_autograph
from . import bags as _stock_bags
from . import sparse as _sparse
from .classes import classes_of, flatten, shape_of
from .strict import check_range


def _inferred(
    ids: tf.Tensor, depth: tf.Tensor, splits: Sequence[tf.Tensor], weights: Sequence[tf.Tensor]
) -> dict[str, Any]:
    return {"TI": ids.dtype, "num_splits": len(splits), "TW": [each.dtype for each in weights]}


_MULTI_HOT = Op("TfOnehot>MultiHot", raw_ops.tf_onehot_multi_hot, _stock_bags.multi_hot, _inferred)


@tf.RegisterGradient(_MULTI_HOT.name)
def _gradient(op: tf.Operation, upstream: tf.Tensor) -> list[tf.Tensor | None]:
    """Each weight gets the upstream gradient at its id."""
    ids, depth, *rest = op.inputs
    splits = rest[: op.get_attr("num_splits")]
    if len(splits) == len(rest):
        return [None] * len(op.inputs)
    classes = classes_of(ids, op.get_attr("ignore_index"))
    rows, _ = _stock_bags.row_of_each_id(ids, splits)
    cells = _stock_bags.flat_cells(rows, classes, depth)
    valid = flatten(classes < depth)
    gathered = tf.gather(flatten(upstream), tf.boolean_mask(cells, valid))
    gathered = tf.cast(tf.math.real(gathered), rest[-1].dtype)
    spread = tf.scatter_nd(tf.where(valid), gathered, shape_of(valid))
    return [None] * (len(op.inputs) - 1) + [tf.reshape(spread, shape_of(ids))]


def _group_by_row(coordinates: tf.Tensor, shape: tf.Tensor, ids: tf.Tensor) -> list[tf.Tensor]:
    strides = tf.math.cumprod(shape[:-1], exclusive=True, reverse=True)
    rows = tf.reduce_sum(coordinates[:, :-1] * strides, axis=1)
    order = tf.cast(tf.argsort(rows, stable=True), tf.int64)
    bounds = tf.range(tf.reduce_prod(shape[:-1]) + 1)
    splits = tf.searchsorted(tf.gather(rows, order), bounds, out_type=tf.int64)
    inside = tf.reduce_all((coordinates >= 0) & (coordinates < shape))
    return [tf.gather(ids, order), splits, order, inside]


_GROUP_BY_ROW = Op(
    "TfOnehot>GroupByRow",
    ops.tf_onehot_group_by_row,
    _group_by_row,
    lambda coordinates, shape, ids: {"TI": ids.dtype},
    devices=("CPU",),
)
tf.no_gradient(_GROUP_BY_ROW.name)


def _restore_rows(ids: AnyTensor, flat: AnyTensor, has_splits: bool) -> AnyTensor:
    """Gives `flat`, the encoding of the flat values, the outer structure of `ids`."""
    is_sparse = isinstance(flat, tf.SparseTensor)
    if isinstance(ids, tf.SparseTensor):
        result = flat
        if ids.shape.rank != 2:
            shape = tf.concat([ids.dense_shape[:-1], shape_of(flat)[-1:]], axis=0)
            result = tf.sparse.reshape(flat, shape) if is_sparse else tf.reshape(flat, shape)
        result.set_shape(ids.shape[:-1].concatenate(flat.shape[-1:]))
        return result
    if isinstance(ids, tf.Tensor) or (has_splits and ids.ragged_rank == 1):
        return flat
    if has_splits:
        ids = tf.reduce_sum(tf.zeros_like(ids, tf.int32), axis=-1)  # Drops the last partition.
    return _sparse.nest(ids, flat) if is_sparse else ids.with_flat_values(flat)


@skip_autograph
def multi_hot(
    indices: Any,
    depth: Any,
    *,
    counts: bool = False,
    weights: Any = None,
    dtype: Any = None,
    strict: bool = False,
    ignore_index: int | None = None,
    sparse: bool = False,
    name: str | None = None,
) -> tf.Tensor | tf.RaggedTensor | tf.SparseTensor:
    """Encodes each bag of ids, along the last axis, as one row of `depth` cells.

    It takes the memory of its input and output, never ids × depth.

    >>> tf_onehot.multi_hot([[0, 2, 2], [1, -1, -1]], 3, counts=True).numpy()
    array([[1., 0., 2.],
           [0., 1., 0.]], dtype=float32)

    Args:
        indices: Ids of shape `[..., n]`, as for `one_hot`, or a `SparseTensor`.
            A scalar is a bag of one.
        depth: The number of classes, from 0 to 2**31 - 1. May be a scalar tensor.
        counts: Whether a cell says how often its id occurs, rather than whether.
            Counts are exact, then converted once; integer types saturate.
        weights: What to sum for each id instead of 1, in the shape of `indices`.
            Needs `counts=True`. The result is differentiable with respect to it.
        dtype: The result's type. Defaults to that of a float tensor or array of
            `weights`, else float32.
        strict: As for `one_hot`.
        ignore_index: An id that lights nothing, such as padding.
        sparse: Whether to return a `SparseTensor`.
        name: A name for the operation.

    Returns:
        A tensor of shape `[..., depth]`, ragged if an axis before the last is.
    """
    with name_scope(name or "multi_hot") as scope:
        ids = as_reals(indices, "indices")
        depth = as_depth(depth)
        dtype = None if dtype is None else as_dtype(dtype)
        ignore_index = as_ignore_index(ignore_index)
        warn_of_lost_categories(indices, depth, ignore_index)
        flat_weights = []
        if weights is not None:
            if not counts:
                raise ValueError(f"`weights` needs `counts=True`, got `counts={counts}`")
            weights, dtype = as_weights(weights, ids, dtype)
            flat_weights = [weights]
        if strict:
            ids = check_range(ids, depth, ignore_index)

        values, splits = flat_values(ids), []
        if isinstance(ids, tf.SparseTensor):
            values, bounds, order, inside = _GROUP_BY_ROW((ids.indices, ids.dense_shape, values))
            problem = "sparse `indices` must lie inside their dense shape, got some outside"
            splits = [require(inside, lambda: [problem, ids.dense_shape], bounds)]
            flat_weights = [tf.gather(x, order) for x in flat_weights]
        elif isinstance(ids, tf.RaggedTensor):
            if values.shape.rank is None:
                raise ValueError(f"ragged `indices` must have a known rank, got shape {ids.shape}")
            if values.shape.rank == 1:
                splits = [tf.cast(ids.nested_row_splits[-1], tf.int64)]

        inputs = (values, depth, splits, flat_weights)
        attrs: dict[str, Any] = {
            "counts": bool(counts),
            "ignore_index": ignored_class(ignore_index),
            "T": tf.float32 if dtype is None else dtype,
        }
        flat = _sparse.multi_hot(*inputs, **attrs) if sparse else _MULTI_HOT(inputs, scope, **attrs)
        return _restore_rows(ids, flat, bool(splits))
