"""`one_hot_columns`."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from .. import raw_ops
from .._args.arguments import as_depths, as_dtype, as_ignore_index, ignored_class
from .._args.categories import warn_of_lost_categories
from .._args.checks import all_equal, require
from .._args.inputs import as_dense_or_ragged_ids, flat_values, with_flat_values
from .._runtime.constants import constant
from .._runtime.dispatch import Op, name_scope
from .._runtime.tf_private import skip_autograph
from . import sparse as _sparse
from . import stock as _stock
from .strict import check_range

_COLUMNS = Op(
    "TfOnehot>OneHotColumns",
    raw_ops.tf_onehot_one_hot_columns,
    _stock.one_hot_columns,
    lambda ids: {"TI": ids.dtype},
)
tf.no_gradient(_COLUMNS.name)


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
    ok = all_equal(shape[-1:], tf.constant([columns]))
    return with_flat_values(ids, require(ok, lambda: [_rule(columns), shape], values))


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
        ignore_index: An id that lights nothing, in every column.
        sparse: Whether to return a `SparseTensor`.
        name: A name for the operation.

    Returns:
        A tensor of shape `[..., sum(depths)]`.
    """
    with name_scope(name or "one_hot_columns") as scope:
        depths = as_depths(depths)
        ids = _with_columns(as_dense_or_ragged_ids(indices, "OneHotColumns"), len(depths))
        dtype = tf.float32 if dtype is None else as_dtype(dtype)
        ignore_index = as_ignore_index(ignore_index)
        warn_of_lost_categories(indices, depths, ignore_index)
        if strict:
            ids = check_range(ids, constant(depths, tf.int32), ignore_index)
        values, ignored = flat_values(ids), ignored_class(ignore_index)
        if sparse:
            return _sparse.nest(ids, _sparse.one_hot_columns(values, depths, ignored, dtype))
        result = _COLUMNS((values,), scope, depths=depths, ignore_index=ignored, T=dtype)
        return with_flat_values(ids, result)
