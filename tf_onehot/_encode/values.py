"""Works out the dtype and the on and off tensors of `one_hot`."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from .._args.arguments import as_dtype
from .._args.inputs import NUMBERS, is_tensor
from .._runtime.constants import constant

_VALUE_TYPES = NUMBERS | {tf.string}

# A Python value converts to a type of its own rank or higher.
_BOOL, _INTEGER, _FLOAT, _COMPLEX = range(4)


@functools.cache
def _unit_pair(dtype: tf.DType) -> tuple[np.ndarray, np.ndarray]:
    if dtype == tf.string:
        raise TypeError("`on_value` and `off_value` must both be given for strings, got None")
    return np.ones((), dtype.as_numpy_dtype), np.zeros((), dtype.as_numpy_dtype)


def _rank(dtype: tf.DType) -> int:
    kinds = (dtype.is_bool, dtype.is_integer, dtype.is_floating, dtype.is_complex)
    return kinds.index(True)


def _prepare(value: Any, name: str) -> tuple[Any, tf.DType, int]:
    """The value as a tensor or Python scalar, its own dtype, and how firmly it has it."""
    if is_tensor(value):
        value = tf.convert_to_tensor(value)
    if (shape := value.shape if is_tensor(value) else np.shape(value)) and shape != ():
        raise ValueError(f"`{name}` must be a scalar, got shape {shape}")
    if is_tensor(value):
        dtype, firmness = value.dtype, 2
    elif isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufcV":
        value, dtype, firmness = value.item(), tf.as_dtype(value.dtype), 1
    else:
        value = value.item() if isinstance(value, np.ndarray) else value
        dtype, firmness = _python_dtype(value, name), 0
    if dtype not in _VALUE_TYPES:
        raise TypeError(f"`{name}` must be a number, bool or string, got {dtype.name}")
    return value, dtype, firmness


def _python_dtype(value: Any, name: str) -> tf.DType:
    if isinstance(value, bool):
        return tf.bool
    if isinstance(value, int):
        return tf.int32 if -(2**31) <= value < 2**31 else tf.int64 if value < 2**63 else tf.uint64
    for kind, dtype in ((float, tf.float32), (complex, tf.complex128), (str | bytes, tf.string)):
        if isinstance(value, kind):
            return dtype
    raise TypeError(f"`{name}` must be a number, bool or string, got {value!r}")


def _convert(value: Any, own: tf.DType, dtype: tf.DType, name: str) -> tf.Tensor:
    if is_tensor(value) or tf.string in (own, dtype):
        fits = own == dtype
    else:
        fits = _rank(own) <= _rank(dtype)
    if not fits:
        received = f"a {own.name} tensor" if is_tensor(value) else repr(value)
        raise TypeError(f"`{name}` must be of the result's type, {dtype.name}, got {received}")
    if is_tensor(value) or dtype == tf.string:
        return tf.convert_to_tensor(value)
    limits = dtype if dtype.is_integer else tf.float64
    if isinstance(value, int) and not int(limits.min) <= value <= int(limits.max):
        raise ValueError(
            f"`{name}` must be in [{limits.min}, {limits.max}] for {dtype.name}, got {value}"
        )
    if isinstance(value, int) and _rank(dtype) >= _FLOAT:
        value = float(value)
    return constant(np.array(value, dtype.as_numpy_dtype))


def as_on_and_off(on_value: Any, off_value: Any, dtype: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """Two scalar tensors of one type."""
    if dtype is not None:
        dtype = as_dtype(dtype, _VALUE_TYPES)
    if on_value is None and off_value is None:
        one, zero = _unit_pair(tf.float32 if dtype is None else dtype)
        return constant(one), constant(zero)

    values = {"on_value": on_value, "off_value": off_value}
    given = {name: _prepare(value, name) for name, value in values.items() if value is not None}
    if dtype is None:
        # A tensor's type beats NumPy's, which beats Python's; then the wider wins.
        def precedence(prepared: tuple[Any, tf.DType, int]) -> tuple[int, int, int]:
            _, own, firmness = prepared
            is_tied = firmness == 2 or own == tf.string
            return (firmness, 0, 0) if is_tied else (firmness, _rank(own), own.size)

        dtype = max(given.values(), key=precedence)[1]
    on, off = (
        _convert(*given[name][:2], dtype, name) if name in given else constant(_unit_pair(dtype)[i])
        for i, name in enumerate(values)
    )
    return on, off
