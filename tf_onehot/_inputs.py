"""Turns ids and weights, as users hold them, into tensors without changing a value."""

import numbers
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

FLOATS = frozenset({tf.float16, tf.bfloat16, tf.float32, tf.float64})
INTEGERS = frozenset(
    {tf.int8, tf.int16, tf.int32, tf.int64, tf.uint8, tf.uint16, tf.uint32, tf.uint64}
)
REALS = FLOATS | INTEGERS | {tf.bool}
NUMBERS = REALS | {tf.complex64, tf.complex128}

AnyTensor: TypeAlias = tf.Tensor | tf.RaggedTensor | tf.SparseTensor

_DENSE_OR_RAGGED = (tf.Tensor, tf.RaggedTensor)
_REAL_ARRAYS = frozenset(np.dtype(dtype.as_numpy_dtype) for dtype in REALS)


def _not_real(name: str, received: object, is_text: bool) -> TypeError:
    hint = ". Map strings to ids first, as keras.layers.StringLookup does" if is_text else ""
    return TypeError(f"`{name}` must be integers, bools or floats, got {received}{hint}")


def _object_to_float(value: Any, name: str) -> float:
    if value is None or type(value).__name__ == "NAType":  # pandas is not a dependency.
        return np.nan
    if not isinstance(value, numbers.Real | np.bool_):
        raise _not_real(name, repr(value), isinstance(value, str | bytes))
    # An integer too large for a float is out of range all the same.
    return float(min(max(value, -1e308), 1e308) if isinstance(value, int) else value)


def _to_array(value: Any, name: str) -> np.ndarray:
    if value is None:
        raise _not_real(name, None, is_text=False)
    if isinstance(value, np.ma.MaskedArray):
        value = np.where(np.ma.getmaskarray(value), np.nan, value.data)
    try:
        array = np.asarray(value)
    except ValueError as error:
        if not isinstance(value, list | tuple):
            raise
        raise ValueError(
            f"`{name}` must have rows of one length, got uneven ones: use tf.ragged.constant"
        ) from error
    if array.dtype == object:
        floats = [_object_to_float(item, name) for item in array.flat]
        return np.array(floats, np.float64).reshape(array.shape)
    native = array.dtype.newbyteorder("=") if not array.dtype.isnative else array.dtype
    if native not in _REAL_ARRAYS:
        raise _not_real(name, array.dtype, array.dtype.kind in "SUT")
    return array.astype(native, copy=False)


def holds_tensors(value: Any) -> bool:
    """Whether `value` is a nested list with a tensor in it."""
    if not isinstance(value, list | tuple):
        return False
    # Looking at types first keeps long lists of numbers cheap.
    if set(map(type, value)) <= {int, float, bool}:
        return False
    return any(tf.is_tensor(item) or holds_tensors(item) for item in value)


def check_real(dtype: tf.DType, name: str) -> None:
    if dtype not in REALS:
        raise _not_real(name, dtype.name, dtype == tf.string)


def as_reals(value: Any, name: str) -> AnyTensor:
    """A tensor of a real type. Missing values become NaN; Python floats stay 64-bit."""
    if not isinstance(value, AnyTensor):
        if not (tf.is_tensor(value) or holds_tensors(value)):
            value = _to_array(value, name)
        value = tf.convert_to_tensor(value)
    check_real(value.dtype, name)
    return value


def as_dense_or_ragged_ids(indices: Any) -> tf.Tensor | tf.RaggedTensor:
    ids = as_reals(indices, "indices")
    if not isinstance(ids, _DENSE_OR_RAGGED):
        raise TypeError(
            "`indices` must be dense or ragged, got a SparseTensor: "
            "use tf.sparse.to_dense(indices, default_value=-1), or multi_hot"
        )
    return ids


def flat_values(ids: AnyTensor) -> tf.Tensor:
    """The dense tensor that holds the values."""
    if isinstance(ids, tf.Tensor):
        return ids
    return ids.flat_values if isinstance(ids, tf.RaggedTensor) else ids.values


def with_flat_values(ids: AnyTensor, values: tf.Tensor) -> AnyTensor:
    if isinstance(ids, tf.Tensor):
        return values
    if isinstance(ids, tf.RaggedTensor):
        return ids.with_flat_values(values)
    return ids.with_values(values)
