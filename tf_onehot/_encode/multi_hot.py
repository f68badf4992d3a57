"""`multi_hot`: its stock form, gradient, sparse form and wrapper."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from .._args.arguments import as_depth, as_dtype, as_ignore_index, ignored_class
from .._args.categories import refuse_lost_categories
from .._args.checks import Checks, require_countable
from .._args.frames import refuse_reordered
from .._args.inputs import AnyTensor, as_reals, flat_values
from .._runtime.constants import constant
from .._runtime.dispatch import Op, name_scope
from .._runtime.gpus import runs_stock_on_a_gpu
from .._runtime.signature import Signature
from .._runtime.tf_private import is_compiling, skip_autograph
from .._stock.bags import Bags, cell_of_each_id
from .._stock.classes import below, classes_of, flatten, shape_of, take, wide_classes
from .._stock.sparse import is_zero, nest, with_shape
from .._stock.strict import check_range, is_bad
from .count_bags import count_bags
from .group_by_row import SparseRows
from .weights import as_weights, matching_weights

# A segment sum takes about 3 ns for each cell, and two scatters 80 for each id.
_FEW_CELLS_PER_ID = 8


def _static_shape(
    ids: tf.Tensor, depth: tf.Tensor, row_splits: Sequence[tf.Tensor]
) -> tf.TensorShape:
    """The static shape of the result."""
    rows = ids.shape[:-1]
    if row_splits:
        bounds = row_splits[0].shape.with_rank(1).as_list()[0]
        rows = tf.TensorShape([None if bounds is None else bounds - 1])
    return rows.concatenate([tf.get_static_value(depth)])


def _sum_type(weights: Sequence[tf.Tensor], dtype: tf.DType) -> tf.DType:
    """A type that holds the sums for a result of `dtype`."""
    if weights:
        return tf.float64 if tf.float64 in (weights[0].dtype, dtype.real_dtype) else tf.float32
    needs_all_digits = dtype.real_dtype == tf.float64 or (dtype.is_integer and dtype.size > 1)
    return tf.int64 if needs_all_digits else tf.float32


def _convert_sums(sums: tf.Tensor, dtype: tf.DType, are_counts: bool) -> tf.Tensor:
    if dtype.is_integer and not are_counts:
        # A float cannot hold the largest 64-bit integers, so clipping falls short.
        top = constant(dtype.max, dtype)
        return tf.where(sums >= float(dtype.max), top, tf.saturate_cast(sums, dtype))
    if dtype.is_integer and dtype.size < 8:
        top = constant(dtype.max, sums.dtype)
        sums = tf.where(sums <= top, sums, top)
    return tf.cast(tf.cast(sums, dtype.real_dtype), dtype)


def stock_multi_hot(
    ids: tf.Tensor,
    depth: tf.Tensor,
    row_splits: Sequence[tf.Tensor],
    weights: Sequence[tf.Tensor],
    counts: bool,
    ignore_index: int,
    T: tf.DType,
    by_segments: bool = False,
) -> tf.Tensor:
    require_countable(static := _static_shape(ids, depth, row_splits))
    classes = classes_of(ids, ignore_index)
    bags = Bags(classes, below(classes, depth), row_splits, depth, static)
    is_on_gpu = runs_stock_on_a_gpu()
    if not counts:
        return tf.cast(bags.mark(by_segments=is_on_gpu), T)

    dtype = _sum_type(weights, T)
    if weights:
        values = tf.cast(weights[0], dtype)
        if not (ids.shape.is_fully_defined() and values.shape.is_fully_defined()):
            # Fails on another shape even under XLA, which drops our check.
            values = tf.stack([values, tf.zeros_like(classes, dtype)])[0]
    else:
        # Not `ones_like`, of which XLA forgets a size that depends on the data.
        values = tf.fill(tf.shape(classes), constant(1, tf.int32))
    known, bag = tf.get_static_value(depth), None if row_splits else ids.shape[-1:].num_elements()
    few_cells = known is not None and bag is not None and known <= _FEW_CELLS_PER_ID * bag
    # XLA sums segments in place.
    if is_on_gpu and dtype == tf.int64:  # A GPU has no segment sum of int64.
        sums = tf.cast(bags.add_up(tf.cast(values, tf.float64), tf.float64, True), dtype)
    else:
        sums = bags.add_up(values, dtype, by_segments or few_cells or is_compiling() or is_on_gpu)
    return _convert_sums(sums, T, are_counts=not weights)


def _gradient(
    upstream: tf.Tensor,
    result: tf.Tensor,
    ids: tf.Tensor,
    depth: tf.Tensor,
    row_splits: Sequence[tf.Tensor],
    weights: Sequence[tf.Tensor],
    ignore_index: int,
    **_: Any,
) -> dict[str, Any]:
    """Each weight gets the upstream gradient at its id."""
    classes, valid = wide_classes(ids, depth, ignore_index)
    valid, flat = flatten(valid), flatten(upstream)
    if not tf.get_static_value(depth):  # Bad ids read the first cell, so there must be one.
        flat = tf.pad(flat, [[0, tf.cast(tf.equal(depth, 0), tf.int32)]])
    cells = tf.where(valid, cell_of_each_id(classes, depth, row_splits), constant(0, tf.int64))
    read = tf.cast(tf.math.real(take(flat, cells)), weights[0].dtype)
    kept = tf.where(valid, read, constant(0, read.dtype))
    return {"weights": [tf.reshape(kept, tf.shape(classes))]}


_MULTI_HOT = Op(
    Signature(
        "TfOnehot>MultiHot",
        "indices: TI, depth: int32, row_splits: num_splits * int64, weights: *TW",
        "counts: bool, ignore_index: int, T: type",
    ),
    stock_multi_hot,
    differentiable=["weights"],
    gradient=_gradient,
)


def _sparse(
    ids: tf.Tensor,
    depth: tf.Tensor,
    row_splits: Sequence[tf.Tensor],
    weights: Sequence[tf.Tensor],
    counts: bool,
    ignore_index: int,
    T: tf.DType,
) -> tf.SparseTensor:
    indices, sums, entries = count_bags(
        (ids, depth, row_splits), ignore_index=ignore_index, with_entries=bool(weights)
    )
    if weights:
        terms = tf.cast(flatten(weights[0]), _sum_type(weights, T))
        # One more segment, since the gradient cannot gather from none.
        segments = tf.size(sums, out_type=tf.int64) + 1
        sums = tf.math.unsorted_segment_sum(terms, entries, segments)[:-1]
        values = _convert_sums(sums, T, are_counts=False)
        kept = ~is_zero(values)
        indices, values = tf.boolean_mask(indices, kept), tf.boolean_mask(values, kept)
    elif counts:
        sums = tf.cast(sums, _sum_type([], T))
        values = _convert_sums(sums, T, are_counts=True)
    else:
        values = tf.ones(shape_of(sums), T)

    lead = shape_of(row_splits[0]) - 1 if row_splits else shape_of(ids)[:-1]
    static = _static_shape(ids, depth, row_splits)
    if static.rank == 1:
        indices = indices[:, 1:]
    elif static.rank != 2:
        strides = tf.math.cumprod(lead, exclusive=True, reverse=True)
        indices = tf.concat([indices[:, :1] // strides % lead, indices[:, 1:]], axis=1)
    shape = tf.concat([lead, [tf.cast(depth, tf.int64)]], axis=0)
    return with_shape(indices, values, shape, static)


def _bad_bags(bad: tf.Tensor, row_splits: Sequence[tf.Tensor]) -> tf.Tensor:
    """Whether each bag has a `bad` id, as a result of depth 1."""
    one, classes = constant(1, tf.int32), tf.fill(tf.shape(bad), constant(0, tf.int32))
    bags = Bags(classes, bad, row_splits, one, _static_shape(bad, one, row_splits))
    return bags.mark(by_segments=True)


def _restore_rows(ids: AnyTensor, flat: AnyTensor, has_splits: bool) -> AnyTensor:
    """Gives `flat`, the encoding of the flat values, the outer structure of dense or ragged ids."""
    if isinstance(ids, tf.Tensor) or (has_splits and ids.ragged_rank == 1):
        return flat
    if has_splits:
        ids = tf.reduce_sum(tf.zeros_like(ids, tf.int32), axis=-1)  # Drops the last partition.
    return nest(ids, flat) if isinstance(flat, tf.SparseTensor) else ids.with_flat_values(flat)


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
        ignore_index: An id to leave out, such as padding.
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
        refuse_lost_categories(indices, depth, ignore_index)
        if weights is not None:
            if not counts:
                raise ValueError(f"`weights` needs `counts=True`, got `counts={counts}`")
            refuse_reordered({"`indices`": indices, "`weights`": weights})
            weights, dtype = as_weights(weights, dtype)
        dtype = tf.float32 if dtype is None else dtype
        checks = Checks(dtype, sparse)
        flat_weights = [] if weights is None else [matching_weights(weights, ids, checks)]
        if strict:
            # Called last of all, when the ids are in their bags.
            check = checks.of_rows(lambda: _bad_bags(is_bad(values, depth, ignore_index), splits))
            ids = check_range(ids, depth, ignore_index, check)

        values, splits, rows = flat_values(ids), [], None
        if isinstance(ids, tf.SparseTensor):
            rows = SparseRows(ids, depth, dtype, sparse, checks)
            values, splits = rows.values, [rows.splits]
            flat_weights = [tf.gather(x, rows.order) for x in flat_weights]
        elif isinstance(ids, tf.RaggedTensor):
            if values.shape.rank is None:
                raise ValueError(f"ragged `indices` must have a known rank, got shape {ids.shape}")
            if values.shape.rank == 1:
                splits = [tf.cast(ids.nested_row_splits[-1], tf.int64)]

        inputs = (values, depth, splits, flat_weights)
        attrs: dict[str, Any] = {
            "counts": bool(counts),
            "ignore_index": ignored_class(ignore_index),
            "T": dtype,
        }
        if sparse:
            flat = _sparse(*inputs, **attrs)
        else:
            flat = _MULTI_HOT(inputs, scope, checks.faults, **attrs)
        return rows.restore(flat) if rows else _restore_rows(ids, flat, bool(splits))
