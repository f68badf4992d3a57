"""Each custom op written in stock ops. These are what graphs store.

They must compile under XLA, vectorise, and convert to TFLite and ONNX, which rules
out some plainer ways to write them. None needs ids × depth memory. Tensors as large
as the result avoid int32, which most GPU kernels would compute on the host.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from ._checks import require_countable


def shape_of(x: tf.Tensor) -> tf.Tensor:
    return tf.shape(x, out_type=tf.int64)


def flatten(x: tf.Tensor) -> tf.Tensor:
    return tf.reshape(x, [-1])


def widen(ids: tf.Tensor) -> tf.Tensor:
    """The ids as int64. Floats that int64 cannot hold exactly become its minimum."""
    if not ids.dtype.is_floating:
        return tf.cast(ids, tf.int64)  # The top half of uint64 wraps to negative ids.
    x = ids if ids.dtype == tf.float64 else tf.cast(ids, tf.float32)
    rounded = tf.round(x)
    # Not a test for equality: subnormals must count as zero on every device.
    whole = tf.abs(x - rounded) < np.finfo(x.dtype.as_numpy_dtype).tiny
    fits = whole & (tf.abs(x) < 2.0**63)
    return tf.cast(tf.where(fits, rounded, tf.constant(-(2.0**63), x.dtype)), tf.int64)


def classify(
    ids: tf.Tensor, depth: tf.Tensor | np.ndarray, ignore_index: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """The ids as int64, and which light something. `depth` may have one for each column."""
    labels = widen(ids)
    valid = (labels >= 0) & (labels < tf.cast(depth, tf.int64))
    if ignore_index >= 0:
        valid &= tf.not_equal(labels, ignore_index)
    return labels, valid


def one_hot_shape(ids: tf.Tensor, depth: tf.Tensor, axis: int) -> tf.TensorShape:
    """The static shape of the result."""
    if ids.shape.rank is None:
        return ids.shape
    at = axis % (ids.shape.rank + 1)
    return tf.TensorShape([*ids.shape[:at], tf.get_static_value(depth), *ids.shape[at:]])


def _is_exactly(x: tf.Tensor, number: int) -> bool:
    known = None if x.dtype == tf.string else tf.get_static_value(x)
    return known is not None and known.tobytes() == np.array(number, known.dtype).tobytes()


def one_hot(
    ids: tf.Tensor, depth: tf.Tensor, on: tf.Tensor, off: tf.Tensor, axis: int, ignore_index: int
) -> tf.Tensor:
    require_countable(one_hot_shape(ids, depth, axis))
    labels, valid = classify(ids, depth, ignore_index)
    # ONNX counts negative ids from the end, so bad ones go past the depth instead.
    width = tf.cast(depth, tf.int64)
    labels = tf.where(valid, labels, width)
    if on.dtype in (tf.float32, tf.string) and axis >= -1:
        labels = tf.cast(labels, tf.int32)  # As fast as stock under XLA.
        return tf.raw_ops.OneHot(indices=labels, depth=depth, on_value=on, off_value=off, axis=axis)

    # tf2onnx mistranslates a OneHot of any other type, and GPUs lack it for several.
    rank = tf.rank(ids) if ids.shape.rank is None else ids.shape.rank
    trailing = -1 - axis if axis < 0 else rank - axis
    column = tf.concat([[depth], tf.ones([trailing], tf.int32)], axis=0)
    hot = tf.equal(tf.expand_dims(labels, axis), tf.reshape(tf.range(width), column))
    if _is_exactly(on, 1) and _is_exactly(off, 0):
        return tf.cast(hot, on.dtype)
    # XLA would broadcast a value whose rank was unknown and is not 0.
    on, off = (tf.stop_gradient(tf.reshape(x, [])) for x in (on, off))
    if on.dtype.is_integer and on.dtype.size < 4:  # TFLite cannot select these.
        return tf.cast(tf.where(hot, tf.cast(on, tf.int32), tf.cast(off, tf.int32)), on.dtype)
    return tf.where(hot, on, off)


def row_of_each_id(ids: tf.Tensor, row_splits: Sequence[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
    """Each id's row, in a shape that broadcasts with `ids`, and the shape of the rows."""
    if row_splits:
        # A row begins at each inner split: mark those places, and count the marks.
        (splits,) = row_splits
        starts, count = splits[1:-1], shape_of(ids)[0]
        marks = tf.math.unsorted_segment_sum(tf.ones_like(starts, tf.int32), starts, count + 1)
        return tf.cast(tf.cumsum(marks)[:-1], tf.int64), shape_of(splits) - 1
    lead = shape_of(ids)[:-1]
    rows = tf.range(tf.reduce_prod(lead))
    return tf.reshape(rows, tf.concat([lead, [1]], axis=0)), lead


def summands(
    valid: tf.Tensor, weights: Sequence[tf.Tensor], counts: bool, dtype: tf.DType
) -> tf.Tensor:
    """What each id adds to its cell, in a type wide enough to sum for `dtype`."""
    if not weights:
        return tf.cast(valid, tf.int32 if counts else tf.float32)
    (given,) = weights
    wide = tf.float64 if tf.float64 in (given.dtype, dtype.real_dtype) else tf.float32
    # Not a product: the weight of an ignored id may be NaN.
    kept = tf.where(valid, tf.cast(given, wide), tf.zeros([], wide))
    # Fails if the weights were broadcast, even under XLA, which drops our check.
    return tf.reshape(kept, shape_of(given))


def convert_sums(sums: tf.Tensor, counts: bool, dtype: tf.DType) -> tf.Tensor:
    if not counts:
        sums = tf.minimum(sums, 1)
    elif dtype.is_integer and sums.dtype.is_floating:
        # A float cannot hold the largest 64-bit integers, so clipping falls short.
        top = tf.constant(dtype.max, dtype)
        return tf.where(sums >= float(dtype.max), top, tf.saturate_cast(sums, dtype))
    elif dtype.is_integer and dtype.max < sums.dtype.max:
        sums = tf.minimum(tf.cast(sums, tf.float32), dtype.max)
    return tf.cast(tf.cast(sums, dtype.real_dtype), dtype)


def _sum_into_cells(
    values: tf.Tensor, cells: tf.Tensor, valid: tf.Tensor, size: tf.Tensor
) -> tf.Tensor:
    """Sums `values`, which are zero where not `valid`, into a vector of `size` cells or 1."""
    segments, valid = tf.maximum(size, 1), flatten(valid)
    # Converters need every segment id in range. Those of bad ids are spread out,
    # because tf2onnx takes memory in proportion to the most crowded segment.
    spread = tf.range(shape_of(valid)[0]) % segments
    cells = tf.where(valid, flatten(cells), spread)
    return tf.math.unsorted_segment_sum(flatten(values), cells, segments)


def _encode_bags(
    values: tf.Tensor,
    labels: tf.Tensor,
    valid: tf.Tensor,
    row_splits: Sequence[tf.Tensor],
    width: tf.Tensor,
    counts: bool,
    dtype: tf.DType,
) -> tf.Tensor:
    rows, lead = row_of_each_id(labels, row_splits)
    size = tf.reduce_prod(lead) * width
    sums = _sum_into_cells(values, rows * width + labels, valid, size)
    return tf.reshape(convert_sums(sums, counts, dtype)[:size], tf.concat([lead, [width]], axis=0))


def multi_hot(
    ids: tf.Tensor,
    depth: tf.Tensor,
    row_splits: Sequence[tf.Tensor],
    weights: Sequence[tf.Tensor],
    counts: bool,
    ignore_index: int,
    T: tf.DType,
) -> tf.Tensor:
    require_countable(shape := multi_hot_shape(ids, depth, row_splits))
    labels, valid = classify(ids, depth, ignore_index)
    values, width = summands(valid, weights, counts, T), tf.cast(depth, tf.int64)
    result = _encode_bags(values, labels, valid, row_splits, width, counts, T)
    result.set_shape(shape)
    return result


def multi_hot_shape(
    ids: tf.Tensor, depth: tf.Tensor, row_splits: Sequence[tf.Tensor]
) -> tf.TensorShape:
    """The static shape of the result."""
    rows = ids.shape[:-1]
    if row_splits:
        bounds = row_splits[0].shape.with_rank(1).as_list()[0]
        rows = tf.TensorShape([None if bounds is None else bounds - 1])
    return rows.concatenate([tf.get_static_value(depth)])


def classify_columns(
    ids: tf.Tensor, depths: Sequence[int], ignore_index: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """As `classify`, with each id moved into its column's block."""
    if not ids.shape[-1:].is_fully_defined():
        # Fails on a wrong number of columns, which might otherwise broadcast.
        ids = tf.reshape(ids, tf.concat([shape_of(ids)[:-1], [len(depths)]], axis=0))
    labels, valid = classify(ids, np.array(depths, np.int32), ignore_index)
    return labels + np.cumsum([0, *depths], dtype=np.int64)[:-1], valid


def one_hot_columns(
    ids: tf.Tensor, depths: Sequence[int], ignore_index: int, T: tf.DType
) -> tf.Tensor:
    require_countable(shape := ids.shape[:-1].concatenate([sum(depths)]))
    labels, valid = classify_columns(ids, depths, ignore_index)
    values, width = summands(valid, [], False, T), tf.constant(sum(depths), tf.int64)
    result = _encode_bags(values, labels, valid, [], width, False, T)
    result.set_shape(shape)
    return result


def first_bad_id(ids: tf.Tensor, depths: tf.Tensor, allowed: Sequence[int]) -> tf.Tensor:
    labels, good = classify(ids, depths, -1)
    for value in allowed:
        good |= tf.equal(labels, value)
    good = flatten(good)
    count = shape_of(good)[0]
    return tf.minimum(tf.reduce_min(tf.where(good, count, tf.range(count))), count)
