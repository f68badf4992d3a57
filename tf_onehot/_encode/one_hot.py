"""`one_hot`: its stock form, sparse form and wrapper."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from .._args.arguments import as_depth, as_ignore_index, as_int, ignored_class
from .._args.categories import refuse_lost_categories
from .._args.checks import MAX_RANK, Checks, require_countable
from .._args.inputs import REALS, as_dense_or_ragged_ids, as_reals, flat_values, with_flat_values
from .._runtime.dispatch import Op, name_scope
from .._runtime.signature import Signature
from .._runtime.tf_private import EagerTensor, eager_device, skip_autograph, try_op
from .._stock.classes import classes_of, flatten, shape_of, wide_classes
from .._stock.hot import encode
from .._stock.sparse import is_zero, nest, with_shape
from .._stock.strict import check_range, is_bad
from .values import as_on_and_off

_PLAIN_IDS = (EagerTensor, np.ndarray, list, int)
_PLAIN_DEPTHS = (int, np.int32, np.int64)
_PLAIN_INTEGERS = (int, type(None))
_PLAIN_DTYPES = (type(None), tf.DType, str, type)
_PLAIN_VALUES = {type(None), bool, int, float, str, bytes, *(t.as_numpy_dtype for t in REALS)}


def _static_shape(ids: tf.Tensor, depth: tf.Tensor, axis: int) -> tf.TensorShape:
    """The static shape of the result."""
    if ids.shape.rank is None:
        return ids.shape
    at = axis % (ids.shape.rank + 1)
    return tf.TensorShape([*ids.shape[:at], tf.get_static_value(depth), *ids.shape[at:]])


def _stock(
    ids: tf.Tensor, depth: tf.Tensor, on: tf.Tensor, off: tf.Tensor, axis: int, ignore_index: int
) -> tf.Tensor:
    require_countable(shape := _static_shape(ids, depth, axis))
    result = encode(classes_of(ids, ignore_index), depth, on, off, axis)
    result.set_shape(shape)
    return result


_ONE_HOT = Op(
    Signature(
        "TfOnehot>OneHot",
        "indices: TI, depth: int32, on_value: T, off_value: T",
        "axis: int, ignore_index: int",
    ),
    _stock,
)


def _sparse(
    ids: tf.Tensor, depth: tf.Tensor, on: tf.Tensor, axis: int, ignore_index: int
) -> tf.SparseTensor:
    classes, valid = wide_classes(ids, depth, ignore_index)
    # With the new axis in place, these are the result's indices but for the class.
    valid = tf.expand_dims(valid & ~is_zero(on), axis)
    indices, shape = tf.where(valid), shape_of(valid)
    new_axis = tf.cast(tf.equal(tf.range(tf.rank(valid)), axis % tf.rank(valid)), tf.int64)
    hot_classes = tf.boolean_mask(flatten(classes), flatten(valid))
    indices += hot_classes[:, None] * new_axis
    shape += (tf.cast(depth, tf.int64) - 1) * new_axis
    values = tf.fill(shape_of(indices)[:1], tf.stop_gradient(on))
    if axis != -1:
        indices = tf.sparse.reorder(tf.SparseTensor(indices, values, shape)).indices
    return with_shape(indices, values, shape, _static_shape(ids, depth, axis))


def resolve_axis(axis: Any, rank: int | None, ragged_rank: int = 0) -> int:
    """The axis among the flat values: -1 if it is last, and negative if `rank` is None."""
    axis = -1 if axis is None else as_int(axis, "axis")
    limit = MAX_RANK if rank is None else rank
    if not -limit - 1 <= axis <= limit:
        of_rank = "" if rank is None else f" for `indices` of rank {rank}"
        raise ValueError(f"`axis` must be in [{-limit - 1}, {limit}]{of_rank}, got {axis}")
    position = axis + rank + 1 if axis < 0 and rank is not None else axis
    if position < 0:
        return position
    if 0 < ragged_rank >= position:
        raise ValueError(
            f"`axis` must lie past the ragged axes, at {ragged_rank + 1} or later, got {axis}"
        )
    return -1 if position == rank else position - ragged_rank


def require_zero(off: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    """Returns `value`, provided that `off` suits a sparse result."""
    rule = "`off_value` must be zero when `sparse=True`, got"
    known = tf.get_static_value(off)
    if known is None:
        return Checks(sparse=True).require(is_zero(off), lambda: [rule, off], value)
    if known:
        raise ValueError(f"{rule} {known}")
    return value


@functools.lru_cache(maxsize=256, typed=True)
def _eager_arguments(
    depth: int,
    on_value: Any,
    off_value: Any,
    axis: int | None,
    dtype: Any,
    ignore_index: int | None,
    devices: tuple[str, str],
    zeros: tuple[Any, Any],
) -> tuple[Any, ...] | None:
    """All that the op takes after the ids, or None where it cannot run."""
    del zeros  # Part of the key, which would not tell -0.0 from 0.0 otherwise.
    if not _ONE_HOT.runs_eagerly(*devices):
        return None
    inputs = as_depth(depth), *as_on_and_off(on_value, off_value, dtype)
    return *inputs, "axis", resolve_axis(axis, None), "ignore_index", ignored_class(ignore_index)


def _call_directly(
    indices: Any, depth: int, on: Any, off: Any, axis: Any, dtype: Any, ignore_index: Any
) -> tf.Tensor | None:
    """The usual eager call, without checks that take as long as writing a few megabytes.

    Gives None for any other call, and for one that the op refuses; the checks find the cause.
    """
    tensors = None
    if type(on) is type(off) is EagerTensor and dtype is None:
        tensors, on, off = (on, off), None, None
    if not (
        type(indices) in _PLAIN_IDS
        and type(depth) in _PLAIN_DEPTHS
        and type(on) in _PLAIN_VALUES
        and type(off) in _PLAIN_VALUES
        and type(axis) in _PLAIN_INTEGERS
        and type(dtype) in _PLAIN_DTYPES
        and type(ignore_index) in _PLAIN_INTEGERS
        and (device := eager_device()) is not None
    ):
        return None
    ids = indices if type(indices) is EagerTensor else as_reals(indices, "indices", "OneHot")
    if type(indices) is list:
        refuse_lost_categories(indices, depth, ignore_index)
    zeros = on == 0 and str(on), off == 0 and str(off)
    rest = _eager_arguments(depth, on, off, axis, dtype, ignore_index, (device, ids.device), zeros)
    if rest and tensors:
        rest = (rest[0], *tensors, *rest[3:])
    return try_op(_ONE_HOT.name, ids, rest) if rest else None


@skip_autograph
def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
    *,
    strict: bool = False,
    ignore_index: int | None = None,
    sparse: bool = False,
) -> tf.Tensor | tf.RaggedTensor | tf.SparseTensor:
    """One-hot encodes ids along a new axis. A drop-in for `tf.one_hot`.

    For a bag of ids use `multi_hot`, and for a table use `one_hot_columns`.

    >>> tf_onehot.one_hot([0, 2, -1], 3).numpy()
    array([[1., 0., 0.],
           [0., 0., 1.],
           [0., 0., 0.]], dtype=float32)

    Args:
        indices: Integer, bool or float ids: a tensor, ragged tensor, array, pandas
            column, list or scalar. An id outside `[0, depth)`, a fraction or a
            missing value gives a row of `off_value`.
        depth: The number of classes, from 0 to 2**31 - 1. May be a scalar tensor.
        on_value: The value where an id matches. Defaults to 1.
        off_value: The value elsewhere. Defaults to 0.
        axis: Where the new axis goes. Defaults to -1, the last.
        dtype: The result's type. Defaults to that of the values, else float32.
        name: A name for the operation.
        strict: Whether an out-of-range id other than `ignore_index` raises
            `tf.errors.InvalidArgumentError`. Under XLA, TFLite and ONNX its row is NaN
            instead, or for a result that cannot hold NaN, the call is refused.
        ignore_index: An id that gives a row of `off_value`, such as padding or a void label.
        sparse: Whether to return a `SparseTensor`. Needs a zero `off_value`.

    Returns:
        A tensor of one more dimension than `indices`, ragged if that is.
    """
    if not (strict or sparse):
        result = _call_directly(indices, depth, on_value, off_value, axis, dtype, ignore_index)
        if result is not None:
            return result

    with name_scope(name or "one_hot") as scope:
        ids = as_dense_or_ragged_ids(indices, "OneHot")
        depth = as_depth(depth)
        on, off = as_on_and_off(on_value, off_value, dtype)
        ignore_index = as_ignore_index(ignore_index)
        refuse_lost_categories(indices, depth, ignore_index)
        ragged_rank = 0 if isinstance(ids, tf.Tensor) else ids.ragged_rank
        axis = resolve_axis(axis, ids.shape.rank, ragged_rank)
        checks = Checks(on.dtype, sparse)
        if strict:
            given = flat_values(ids)
            check = checks.of_rows(lambda: tf.expand_dims(is_bad(given, depth, ignore_index), axis))
            ids = check_range(ids, depth, ignore_index, check)
        values, ignored = flat_values(ids), ignored_class(ignore_index)
        if sparse:
            values = require_zero(off, values)
            return nest(ids, _sparse(values, depth, on, axis, ignored))
        inputs = values, depth, on, off
        result = _ONE_HOT(inputs, scope, checks.faults, axis=axis, ignore_index=ignored)
        return with_flat_values(ids, result)
