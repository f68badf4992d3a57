"""Checks the `weights` of `multi_hot` against its ids."""

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from .._args.checks import Checks, all_equal, require
from .._args.inputs import AnyTensor, as_reals, flat_values, with_flat_values

_RULE = "`weights` must have the shape of `indices`,"


def _kind(x: AnyTensor) -> str:
    if isinstance(x, tf.RaggedTensor):
        return f"ragged with ragged_rank {x.ragged_rank}"
    return "sparse" if isinstance(x, tf.SparseTensor) else "dense"


def _places(x: tf.RaggedTensor | tf.SparseTensor) -> Sequence[tf.Tensor]:
    return x.nested_row_splits if isinstance(x, tf.RaggedTensor) else (x.dense_shape, x.indices)


def _layout(x: AnyTensor) -> list[tf.Tensor]:
    """Vectors that together say where `x` has values."""
    if isinstance(x, tf.SparseTensor):
        return [x.dense_shape, tf.reshape(x.indices, [-1])]
    splits = x.nested_row_splits if isinstance(x, tf.RaggedTensor) else ()
    return [*(tf.cast(each, tf.int64) for each in splits), tf.shape(flat_values(x), tf.int64)]


def matching_weights(weights: AnyTensor, ids: AnyTensor, checks: Checks) -> tf.Tensor:
    """The flat values of `weights`, provided that they lie where those of `ids` do."""
    if _kind(weights) != _kind(ids):
        raise TypeError(f"`weights` must be {_kind(ids)}, as `indices` is, got {_kind(weights)}")
    if not weights.shape.is_compatible_with(ids.shape):
        raise ValueError(f"{_RULE} {ids.shape}, got {weights.shape}")
    if isinstance(ids, tf.Tensor):
        if ids.shape.is_fully_defined() and weights.shape.is_fully_defined():
            return weights
        wanted, given = tf.shape(ids, tf.int64), tf.shape(weights, tf.int64)
        return require(all_equal(wanted, given), lambda: [_RULE, wanted, "got", given], weights)
    if all(a is b for a, b in zip(_places(ids), _places(weights), strict=True)):
        return matching_weights(flat_values(weights), flat_values(ids), checks)
    same = functools.reduce(tf.logical_and, map(all_equal, _layout(ids), _layout(weights)))
    problem = f"{_RULE} with values in the same places, got other rows or coordinates"
    return checks.require(same, lambda: [problem], flat_values(weights))


def as_weights(value: Any, dtype: tf.DType | None) -> tuple[AnyTensor, tf.DType]:
    """The weights as floats, and the type of the result."""
    weights = as_reals(value, "weights")
    is_float = weights.dtype.is_floating
    if dtype is None:
        # Python floats are float32 to TensorFlow; arrays and tensors keep their type.
        dtype = (
            weights.dtype
            if is_float and not isinstance(value, list | tuple | float)
            else tf.float32
        )
    elif is_float and not (dtype.is_floating or dtype.is_complex):
        raise TypeError(f"`dtype` must be a float type for float `weights`, got {dtype.name}")
    # TFLite and ONNX runtimes do little in float64, so it is used only where needed.
    if not is_float or weights.dtype == tf.float64:
        narrow = dtype in (tf.float16, tf.bfloat16, tf.float32, tf.complex64)
        floats = tf.cast(flat_values(weights), tf.float32 if narrow else tf.float64)
        weights = with_flat_values(weights, floats)
    return weights, dtype
