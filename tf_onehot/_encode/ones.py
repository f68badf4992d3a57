"""`ones`: a constant and a fill, so it needs no kernel of ours."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from .._args.arguments import as_dtype, as_int
from .._args.checks import require_countable
from .._args.inputs import INTEGERS, NUMBERS, is_tensor
from .._runtime.constants import constant
from .._runtime.dispatch import name_scope
from .._runtime.tf_private import skip_autograph, with_partitions

# Fill has a kernel for these too.
_NARROW = ("int4", "uint4", "float8_e4m3fn", "float8_e5m2")
_TYPES = (
    NUMBERS
    | tf.dtypes.QUANTIZED_DTYPES
    | {getattr(tf.dtypes.experimental, name) for name in _NARROW}
)


@functools.cache
def _one(dtype: tf.DType) -> np.ndarray:
    return np.ones([]).astype(dtype.as_numpy_dtype)


def _as_size(value: Any) -> int:
    size = as_int(value, "shape")
    if not 0 <= size < 2**63:
        raise ValueError(f"`shape` must have sizes in [0, 2**63), got {size}")
    return size


def _known_dims(sizes: Any) -> tf.Tensor:
    dims = [_as_size(size) for size in sizes]
    # On a GPU, Fill has an int32 kernel only for int32 sizes.
    return tf.constant(dims, tf.int32 if max(dims, default=0) < 2**31 else tf.int64)


def _tensor_dims(shape: Any) -> tf.Tensor:
    shape = tf.convert_to_tensor(shape)
    if shape.dtype not in INTEGERS and shape.shape != [0]:
        raise TypeError(f"`shape` must hold integers, got {shape.dtype.name}")
    if shape.shape.rank not in (0, 1, None):
        raise ValueError(f"`shape` must be a vector, got shape {shape.shape}")
    if (known := tf.get_static_value(shape)) is not None:
        return _known_dims(np.ravel(known).tolist())
    if shape.dtype != tf.int32:
        shape = tf.cast(shape, tf.int64)
    return shape if shape.shape.rank == 1 else tf.reshape(shape, [-1])


def _mixed_dims(sizes: Any) -> tf.Tensor:
    parts: list[Any] = []
    for size in sizes:
        if is_tensor(size) and (size.dtype not in INTEGERS or size.shape.rank not in (0, None)):
            raise TypeError(f"`shape` must hold integer scalars, got {size!r}")
        known = tf.get_static_value(size) if is_tensor(size) else size
        parts.append(size if known is None and size is not None else _as_size(known))
    fits = all(x.dtype == tf.int32 if is_tensor(x) else x < 2**31 for x in parts)
    dtype = tf.int32 if fits else tf.int64
    return tf.stack([tf.cast(x, dtype) if is_tensor(x) else tf.constant(x, dtype) for x in parts])


def _as_dims(shape: Any) -> tf.Tensor:
    if isinstance(shape, Iterator):
        shape = list(shape)
    if isinstance(shape, list | tuple):
        return _mixed_dims(shape) if any(map(is_tensor, shape)) else _known_dims(shape)
    if isinstance(shape, tf.TensorShape):
        if not shape.is_fully_defined():
            raise ValueError(f"`shape` must be fully known, got {shape}: use tf.shape(x)")
        return _known_dims(shape)
    if is_tensor(shape):
        return _tensor_dims(shape)
    return _known_dims(shape if np.ndim(shape) else [shape])


@skip_autograph
def ones(
    shape: Any, dtype: Any = tf.float32, name: str | None = None, layout: Any = None
) -> tf.Tensor | tf.RaggedTensor:
    """A tensor of ones. A drop-in for `tf.ones`.

    >>> tf_onehot.ones([2, 3], "int32").numpy()
    array([[1, 1, 1],
           [1, 1, 1]], dtype=int32)

    Args:
        shape: An integer, a sequence of integers and scalar tensors, an integer
            vector, a `TensorShape` or a `DynamicRaggedShape`.
        dtype: Any numeric, quantized or bool type.
        name: A name for the operation.
        layout: A DTensor layout, handed to the fill.
    """
    dtype = as_dtype(dtype, _TYPES)
    if isinstance(shape, tf.experimental.DynamicRaggedShape):
        if layout is not None and not layout.is_fully_replicated():
            raise ValueError(f"`layout` must be replicated for a ragged `shape`, got {layout}")
        return with_partitions(shape, ones(shape.inner_shape, dtype, name, layout))
    with name_scope(name or "ones") as scope:
        dims, one = _as_dims(shape), constant(_one(dtype))
        if layout is None and scope is None:
            return tf.raw_ops.Fill(dims=dims, value=one)  # Eagerly, the shortest way.
        result = tf.fill(dims, one, name=scope, layout=layout)
        require_countable(result.shape)
        return result
