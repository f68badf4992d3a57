"""Turns ids and weights, as users hold them, into tensors without changing a value."""

from collections.abc import Sequence
from typing import Any, NoReturn, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import tensorflow as tf

from .arrays import STRINGS_HINT, from_leaves, leaves, not_real, to_array, uneven
from .frames import Series, as_series
from .lists import may_hold_lists, read_lists

HALVES = (tf.float16, tf.bfloat16)
FLOATS = frozenset({*HALVES, tf.float32, tf.float64})
INTEGERS = frozenset(
    {tf.int8, tf.int16, tf.int32, tf.int64, tf.uint8, tf.uint16, tf.uint32, tf.uint64}
)
REALS = FLOATS | INTEGERS | {tf.bool}
NUMBERS = REALS | {tf.complex64, tf.complex128}

# Each type holds all whole numbers below this. Others hold every id.
EXACT_BELOW = {"bool": 2, "int8": 2**7, "uint8": 2**8, "int16": 2**15, "uint16": 2**16}
EXACT_BELOW |= {"bfloat16": 2**8, "float16": 2**11, "float32": 2**24, "float64": 2**53}

AnyTensor: TypeAlias = tf.Tensor | tf.RaggedTensor | tf.SparseTensor

_NO_TENSORS = (int, float, str, bytes, list, tuple, np.generic, np.ndarray)
_DENSE_OR_RAGGED = (tf.Tensor, tf.RaggedTensor)


def sum_type(dtype: tf.DType) -> tf.DType:
    """The type in which floats of `dtype` are summed."""
    return tf.float64 if dtype == tf.float64 else tf.float32


def is_tensor(value: Any) -> bool:
    """`tf.is_tensor`, which takes longer than a small op to say no."""
    return not isinstance(value, _NO_TENSORS) and tf.is_tensor(value)


def check_real(dtype: tf.DType, name: str) -> None:
    if dtype not in REALS:
        raise not_real(name, dtype.name, STRINGS_HINT * (dtype == tf.string))


def is_symbolic(value: Any) -> bool:
    """Whether `value` is from a `keras.Input`, of Keras 3 or of tf_keras."""
    return type(value).__name__.endswith("KerasTensor")


def refuse_symbolic(value: Any, name: str, layer: str | None) -> NoReturn:
    if type(value).__module__.startswith("tf_keras"):
        way = "call the function inside a `tf_keras.layers.Lambda`; our layers are for Keras 3"
    else:
        way = "call the function inside a layer's `call`"
        way = f"use `tf_onehot.layers.{layer}`, or {way}" if layer else way
    raise TypeError(f"`{name}` must have values, got a symbolic KerasTensor: {way}")


def _fits(array: np.ndarray, dtype: tf.DType) -> bool:
    with np.errstate(all="ignore"):
        narrow = array.astype(dtype.as_numpy_dtype)
        return np.array_equal(narrow.astype(np.float64), array.astype(np.float64), equal_nan=True)


def _stack(items: Sequence[Any], name: str, layer: str | None) -> tf.Tensor | np.ndarray:
    """Stacks tensors and other values in a type that holds them all."""
    parts = [_convert(np.nan if item is None else item, name, layer) for item in items]
    if not all(isinstance(part, tf.Tensor | np.ndarray) for part in parts):
        raise TypeError(f"`{name}` must be one tensor if it is ragged or sparse, got a list")
    shapes = [tf.TensorShape(part.shape) for part in parts]
    if not all(map(shapes[0].is_compatible_with, shapes)):
        raise uneven(name)
    dtypes = {part.dtype for part in parts if isinstance(part, tf.Tensor)}
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if not dtypes:  # Left as an array, so that it can yet take the type of a tensor beside it.
        return np.stack(arrays)
    candidates = [*dtypes] if len(dtypes) == 1 else []
    if dtypes <= INTEGERS - {tf.uint64} | {tf.bool}:
        candidates.append(tf.int64)
    if all(dtype.size <= (4 if dtype.is_floating else 2) for dtype in dtypes):
        candidates.append(tf.float32)
    # Ids must stay exact. Weights take the type of float tensors, as in TensorFlow.
    rounds = name.endswith("weights") and len(dtypes) == 1 and dtypes <= FLOATS
    dtype = next((t for t in candidates if rounds or all(_fits(x, t) for x in arrays)), tf.float64)
    return tf.stack(
        [tf.cast(x, dtype) if is_tensor(x) else x.astype(dtype.as_numpy_dtype) for x in parts]
    )


def _from_lists(column: Series | np.ndarray, name: str) -> tf.RaggedTensor | np.ndarray:
    """Ragged, unless the column's type says that its lists have one length."""
    items, lengths = read_lists(column, f"`{name}`")
    values = to_array(items, name)
    if isinstance(column.dtype, nw.Array) and (lengths == column.dtype.size).all():
        return values.reshape(len(lengths), column.dtype.size)
    return tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)


def _convert(value: Any, name: str, layer: str | None) -> AnyTensor | np.ndarray:
    if isinstance(value, list | tuple):
        items, kinds, shape = leaves(value, name)
        examples = (next(x for x in items if type(x) is kind) for kind in kinds - {int, float})
        if any(is_tensor(x) or is_symbolic(x) or isinstance(x, list | tuple) for x in examples):
            return _stack(value, name, layer)
        array = from_leaves(items, kinds, name)
        return array.reshape(*shape, *array.shape[1:])
    if is_symbolic(value):
        refuse_symbolic(value, name, layer)
    if not is_tensor(value):
        column = value if (series := as_series(value)) is None else series
        return _from_lists(column, name) if may_hold_lists(column) else to_array(column, name)
    tensor = value if isinstance(value, AnyTensor) else tf.convert_to_tensor(value)
    check_real(tensor.dtype, name)
    return tensor


def as_reals(value: Any, name: str, layer: str | None = "CategoryEncoding") -> AnyTensor:
    """A tensor of a real type. `layer` is the one to use instead on a `keras.Input`."""
    converted = _convert(value, name, layer)
    return tf.constant(converted) if isinstance(converted, np.ndarray) else converted


def as_dense_or_ragged_ids(indices: Any, layer: str) -> tf.Tensor | tf.RaggedTensor:
    ids = as_reals(indices, "indices", layer)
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


def mask_of(x: Any) -> tf.Tensor | None:
    return getattr(x, "_keras_mask", None)


def with_mask(x: AnyTensor, mask: tf.Tensor | None) -> AnyTensor:
    """Tells Keras which positions of `x` count, as for a later layer or a loss's mean."""
    if mask is not None:
        x._keras_mask = mask
    return x
