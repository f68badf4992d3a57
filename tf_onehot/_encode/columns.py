"""`one_hot_columns`: its stock form, sparse form and wrapper."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .._args.arguments import as_depths, as_dtype, as_ignore_index, ignored_class
from .._args.categories import refuse_lost_categories
from .._args.checks import Checks, require, require_countable
from .._args.inputs import as_dense_or_ragged_ids, flat_values, with_flat_values
from .._runtime.constants import constant
from .._runtime.dispatch import Op, name_scope
from .._runtime.gpus import runs_stock_on_a_gpu
from .._runtime.signature import Signature
from .._runtime.tf_private import skip_autograph
from .._stock.bags import Bags
from .._stock.classes import NO_CLASS, classes_of, flatten, shape_of, wide_classes
from .._stock.hot import encode
from .._stock.sparse import nest, with_shape
from .._stock.strict import check_range, is_bad

# A concat takes a node for each column. Past this many, a graph of fixed size matters more.
_MOST_COLUMNS = 256


def _static_shape(ids: tf.Tensor, depths: Sequence[int]) -> tf.TensorShape:
    return ids.shape[:-1].concatenate([sum(depths)])


def cells_of(
    ids: tf.Tensor, depths: Sequence[int], ignore_index: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each id's place in its row of the result, and whether the id is valid."""
    if not ids.shape[-1:].is_fully_defined():
        # Fails on a wrong number of columns, which might otherwise broadcast.
        ids = tf.reshape(ids, tf.concat([tf.shape(ids)[:-1], [len(depths)]], axis=0))
    classes, valid = wide_classes(ids, constant(depths, tf.int64), ignore_index)
    return classes + constant(np.cumsum([0, *depths])[:-1], tf.int64), valid


def stock_columns(
    ids: tf.Tensor, depths: Sequence[int], ignore_index: int, T: tf.DType
) -> tf.Tensor:
    require_countable(shape := _static_shape(ids, depths))
    if (len(depths) > _MOST_COLUMNS and sum(depths) <= NO_CLASS) or not any(depths):
        cells, valid = cells_of(ids, depths, ignore_index)
        width = constant(sum(depths), tf.int32)
        bags = Bags(tf.cast(cells, tf.int32), valid, [], width, shape)
        return tf.cast(bags.mark(by_segments=runs_stock_on_a_gpu()), T)

    # Other types are joined as bools, and cast once.
    joined = T if T in (tf.float32, tf.int8, tf.uint8) else tf.bool
    values = constant(1, joined), constant(0, joined)
    last = constant(-1, tf.int32)
    # Not unstacked: TFLite refuses that for no rows.
    columns = tf.split(classes_of(ids, ignore_index), len(depths), axis=last)
    blocks = [
        encode(column, constant(depth, tf.int32), *values, axis=-1)
        for column, depth in zip(columns, depths, strict=True)
        if depth
    ]
    result = tf.cast(tf.squeeze(tf.concat(blocks, axis=last), -2), T)
    result.set_shape(shape)
    return result


_COLUMNS = Op(
    Signature(
        "TfOnehot>OneHotColumns", "indices: TI", "depths: list(int), ignore_index: int, T: type"
    ),
    stock_columns,
)


def _sparse(
    ids: tf.Tensor, depths: Sequence[int], ignore_index: int, dtype: tf.DType
) -> tf.SparseTensor:
    cells, valid = cells_of(ids, depths, ignore_index)
    where = tf.where(valid)
    columns = tf.boolean_mask(flatten(cells), flatten(valid))
    return with_shape(
        tf.concat([where[:, :-1], columns[:, None]], axis=1),
        tf.ones(shape_of(columns), dtype),
        tf.concat([shape_of(ids)[:-1], [sum(depths)]], axis=0),
        _static_shape(ids, depths),
    )


def _rule(columns: int) -> str:
    return f"`indices` must have one column for each of the {columns} `depths`, got shape"


def check_columns(shape: tf.TensorShape, columns: int) -> None:
    if not shape[-1:].is_compatible_with([columns]):
        raise ValueError(f"{_rule(columns)} {shape}")


def _with_columns(ids: tf.Tensor | tf.RaggedTensor, columns: int) -> tf.Tensor | tf.RaggedTensor:
    values = flat_values(ids)
    if values is not ids and values.shape.rank == 1:
        raise ValueError(f"{_rule(columns)} {ids.shape}, whose last axis is ragged")
    if ids.shape.rank and ids.shape[-1] == columns:
        return ids
    check_columns(ids.shape, columns)
    shape = tf.shape(values)
    # A scalar has no columns. Beside a GPU, these ops run on the host, which need not wait.
    ok = tf.equal(tf.concat([[-1], shape], axis=0)[-1], columns)
    return with_flat_values(ids, require(ok, lambda: [_rule(columns), shape], values))


def refuse_listed_columns(indices: Any, columns: int) -> None:
    """A list is read as rows, so one that holds an array for each column would be transposed."""
    if not (isinstance(indices, list | tuple) and len(indices) == columns > 1):
        return
    if any(tf.TensorShape(getattr(item, "shape", ())).rank != 0 for item in indices):
        raise TypeError(
            f"`indices` must be one tensor, got a list of {columns}, which may be columns or "
            "rows: stack columns with `tf.stack(indices, axis=-1)`, or rows with `axis=0`"
        )


def read_columns(
    indices: Any, depths: Sequence[int], ignore_index: int | None, strict: Checks | None
) -> tf.Tensor | tf.RaggedTensor:
    """The ids, checked to have a column for each depth and, if `strict`, to lie within them."""
    ids = as_dense_or_ragged_ids(indices, "OneHotColumns")
    refuse_listed_columns(indices, len(depths))
    ids = _with_columns(ids, len(depths))
    refuse_lost_categories(indices, depths, ignore_index)
    if strict is None:
        return ids
    values, bounds = flat_values(ids), constant(depths, tf.int32)
    # ONNX Runtime 1.23 skips an empty reduction over a negative axis.
    last = (values.shape.rank or 0) - 1
    check = strict.of_rows(
        lambda: tf.reduce_any(is_bad(values, bounds, ignore_index), last, keepdims=True)
    )
    return check_range(ids, bounds, ignore_index, check)


@skip_autograph
def one_hot_columns(
    indices: Any,
    depths: Sequence[int],
    *,
    dtype: Any = None,
    strict: bool = False,
    ignore_index: int | None = None,
    sparse: bool = False,
    name: str | None = None,
) -> tf.Tensor | tf.RaggedTensor | tf.SparseTensor:
    """One-hot encodes each column of a table, side by side, in one kernel.

    Equals scikit-learn's `OneHotEncoder(handle_unknown="ignore")` on integer codes.

    >>> tf_onehot.one_hot_columns([[1, 0], [2, 2]], [2, 3]).numpy()
    array([[0., 1., 1., 0., 0.],
           [0., 0., 0., 0., 1.]], dtype=float32)

    Args:
        indices: Ids of shape `[..., F]`, as for `one_hot`, or a DataFrame of codes.
            A bad id leaves its own column's block empty.
        depths: The number of classes in each of the F columns; constants.
        dtype: The result's type. Defaults to float32.
        strict: As for `one_hot`.
        ignore_index: An id that gives zeros, in every column.
        sparse: Whether to return a `SparseTensor`.
        name: A name for the operation.

    Returns:
        A tensor of shape `[..., sum(depths)]`.
    """
    with name_scope(name or "one_hot_columns") as scope:
        depths = as_depths(depths)
        dtype = tf.float32 if dtype is None else as_dtype(dtype)
        ignore_index = as_ignore_index(ignore_index)
        checks = Checks(dtype, sparse)
        ids = read_columns(indices, depths, ignore_index, checks if strict else None)
        values, ignored = flat_values(ids), ignored_class(ignore_index)
        if sparse:
            return nest(ids, _sparse(values, depths, ignored, dtype))
        result = _COLUMNS(
            (values,), scope, checks.faults, depths=depths, ignore_index=ignored, T=dtype
        )
        return with_flat_values(ids, result)
