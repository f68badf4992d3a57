"""What an id means, in stock ops: the twin of cc/base/ids.h.

Graphs store these ops, and those of every stock form. So they must compile under XLA,
vectorise, and convert to TFLite and ONNX, which rules out some plainer ways to write them:

- TFLite's float16 quantisation rounds every float constant.
- tf2onnx turns a select into products and a sum, so NaN, infinity and -0.0 must not meet one.
- tf2onnx does `<` and `>` of integers in float32, which is exact only beside a small number.
- ONNX Runtime 1.23 gets `minimum` and `maximum` wrong for int64 from 2^31.
- ONNX counts negative indices from the end, and reads a 0 in a new shape as "unchanged".
- XLA needs int32, and no division, for a size that depends on the data.
- On a GPU, most ops on int32 run on the host, even `Shape`. So what has no CUDA kernel of ours
  works in int64.
"""

import math

import numpy as np
import tensorflow as tf

from .._runtime.constants import constant

NO_CLASS = 2**31 - 1  # No depth exceeds it.


def shape_of(x: tf.Tensor) -> tf.Tensor:
    return tf.shape(x, out_type=tf.int64)


def flatten(x: tf.Tensor) -> tf.Tensor:
    return x if x.shape.rank == 1 else tf.reshape(x, constant([-1], tf.int32))


def take(values: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.GatherV2(params=values, indices=places, axis=constant(0, tf.int32))


def cut(x: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    """The corner of `x` that has this shape."""
    rank = shape.shape.num_elements()
    return tf.slice(x, constant([0] * rank, tf.int32) if rank else tf.zeros_like(shape), shape)


def join(*vectors: tf.Tensor) -> tf.Tensor:
    return tf.concat(vectors, axis=constant(0, tf.int32))


def below(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """`a < b`, for integers of any size."""
    return ~(a >= b)


def kept_or(filler: int, kept: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """`tf.where(kept, x, filler)` for int64. On a CPU, that select takes over twice as long."""
    if not filler:
        return x * tf.cast(kept, tf.int64)
    shift = constant(filler, tf.int64)
    return (x - shift) * tf.cast(kept, tf.int64) + shift


def count_to(limit: tf.Tensor) -> tf.Tensor:
    return tf.range(constant(0, tf.int32), limit, constant(1, tf.int32))


def fixed_size(x: tf.Tensor) -> tf.Tensor:
    """`tf.size`, or under XLA the most that it can be, which does not depend on the data.

    XLA divides by no size that does and, before TensorFlow 2.22, garbles a `cumsum` of one. It
    gives the result of `OnesLike` the largest size that its input could have.
    """
    return tf.size(tf.raw_ops.OnesLike(x=x))


def widen(ids: tf.Tensor) -> tf.Tensor:
    """The ids as int64. A float that int64 cannot hold exactly becomes one of its limits."""
    if not ids.dtype.is_floating:
        return tf.cast(ids, tf.int64)  # The top half of uint64 wraps to negative ids.
    x = ids if ids.dtype == tf.float64 else tf.cast(ids, tf.float32)
    rounded = tf.round(x)
    # Subnormals must count as zero on every device. Where the bound is flushed or
    # quantised to zero, this is a test for equality.
    info = np.finfo(x.dtype.as_numpy_dtype)
    whole = tf.abs(x - rounded) <= constant(info.tiny - info.smallest_subnormal)
    return tf.where(whole, tf.cast(rounded, tf.int64), constant(-(2**63), tf.int64))


def _countable(ids: tf.Tensor) -> tf.Tensor:
    """Stock forms count ids in int32. That must not stop the tracing, as our kernels do not."""
    if ids.shape.rank and math.prod(size or 1 for size in ids.shape) > NO_CLASS:
        return tf.raw_ops.PlaceholderWithDefault(input=ids, shape=[None] * ids.shape.rank)
    return ids


def wide_classes(
    ids: tf.Tensor, depth: tf.Tensor, ignore_index: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """The ids as int64, and whether each names a class below `depth`."""
    wide = widen(_countable(ids))
    valid = (wide >= constant(0, tf.int64)) & below(wide, tf.cast(depth, tf.int64))
    if ignore_index >= 0:
        valid &= tf.not_equal(wide, constant(ignore_index, tf.int64))
    return wide, valid


def ascending(keys: tf.Tensor) -> tf.Tensor:
    """The order that sorts non-negative int64 keys, stably. `tf.argsort` would use the host."""
    return tf.cast(tf.math.top_k(-keys, tf.size(keys)).indices, tf.int64)


def classes_of(ids: tf.Tensor, ignore_index: int) -> tf.Tensor:
    """The class that each id names, as int32, or NO_CLASS. It may lie past the depth."""
    ids = _countable(ids)
    fits = not ids.dtype.is_floating and (ids.dtype.size < 4 or ids.dtype == tf.int32)
    classes = tf.cast(ids, tf.int32) if fits else widen(ids)
    nothing = constant(NO_CLASS, classes.dtype)
    if not fits:
        is_class = (classes >= constant(0, tf.int64)) & (classes <= nothing)
        classes = tf.where(is_class, classes, nothing)
    elif not (ids.dtype.is_unsigned or ids.dtype.is_bool):
        classes = tf.where(classes < constant(0, classes.dtype), nothing, classes)
    classes = tf.cast(classes, tf.int32)
    if ignore_index < 0:
        return classes
    ignored = tf.equal(classes, constant(ignore_index, tf.int32))
    return tf.where(ignored, constant(NO_CLASS, tf.int32), classes)
