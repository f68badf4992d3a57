"""`strict=True`: finds the first out-of-range id, and reports it."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from .._args.checks import Check, require
from .._args.inputs import AnyTensor, flat_values, with_flat_values
from .._runtime.constants import constant
from .._runtime.dispatch import Op
from .._runtime.signature import Signature
from .classes import flatten, join, shape_of, take, widen


def _is_bad(ids: tf.Tensor, depths: tf.Tensor, allowed: Sequence[int]) -> tf.Tensor:
    wide = widen(ids)
    bad = (wide < constant(0, tf.int64)) | (wide >= tf.cast(depths, tf.int64))
    for value in allowed:
        bad &= tf.not_equal(wide, constant(value, tf.int64))
    return bad


def _stock(ids: tf.Tensor, depths: tf.Tensor, allowed: Sequence[int]) -> tf.Tensor:
    bad = _is_bad(ids, depths, allowed)
    # ArgMax gives the first of equals, and one more at the end stands for "none".
    marks = tf.cast(join(flatten(bad), constant([True])), tf.float32)  # ONNX refuses bools.
    return tf.argmax(marks, axis=constant(0, tf.int32))


# On a GPU the stock form runs, so that only its verdict is copied to the host.
_FIRST_BAD_ID = Op(
    Signature("TfOnehot>FirstBadId", "indices: TI, depths: int32", "allowed: list(int)"), _stock
)


def allowed_ids(ignore_index: int | None, dtype: tf.DType) -> list[int]:
    """`ignore_index` as `widen` would give it, if an id can equal it."""
    lowest, highest = (dtype.min, dtype.max) if dtype.is_integer else (1 - 2**63, 2**63 - 2)
    if ignore_index is None or not int(lowest) <= ignore_index <= int(highest):
        return []
    return [ignore_index - 2**64 if ignore_index >= 2**63 else ignore_index]


def is_bad(ids: tf.Tensor, depths: tf.Tensor, ignore_index: int | None) -> tf.Tensor:
    """Whether `strict` refuses each id."""
    return _is_bad(ids, depths, allowed_ids(ignore_index, ids.dtype))


def first_bad_id(ids: tf.Tensor, depths: tf.Tensor, ignore_index: int | None = None) -> tf.Tensor:
    """The flat position of the first id that is out of range, or the number of ids."""
    return _FIRST_BAD_ID((ids, depths), allowed=allowed_ids(ignore_index, ids.dtype))


def coordinates(ids: tf.Tensor | tf.RaggedTensor, position: tf.Tensor) -> tf.Tensor:
    """The index into `ids` of a flat `position`."""
    sizes = tf.maximum(shape_of(flat_values(ids)), constant(1, tf.int64))
    strides = tf.math.cumprod(sizes, constant(0, tf.int32), exclusive=True, reverse=True)
    index = position // strides % sizes
    for splits in reversed(ids.nested_row_splits if isinstance(ids, tf.RaggedTensor) else ()):
        splits = tf.cast(splits, tf.int64)
        before = splits <= index[0]
        row = tf.reduce_sum(tf.cast(before, tf.int64)) - 1
        start = tf.reduce_max(splits * tf.cast(before, tf.int64))
        index = tf.concat([[row, index[0] - start], index[1:]], axis=0)
    return index


def check_range(
    ids: AnyTensor,
    depths: tf.Tensor,
    ignore_index: int | None,
    check: Check = require,
    name: str = "indices",
    remedy: Sequence[str] = (),
) -> AnyTensor:
    """Returns `ids`, checked against a scalar depth or one for each column."""
    values = flat_values(ids)
    first = first_bad_id(values, depths, ignore_index)
    count = tf.size(values, out_type=tf.int64)

    def message() -> list[Any]:
        # A graph computes this even if all is well, and even if there are no ids.
        one = constant(1, tf.int64)
        found = tf.fill(
            tf.stack([tf.cast(tf.minimum(count, one), tf.int32)]), tf.minimum(first, count - one)
        )
        if values.dtype.is_integer and values.dtype not in (tf.int32, tf.int64):
            value = flatten(values)[first : first + one]  # A GPU cannot gather these.
        else:
            value = take(flatten(values), found)
        depth = depths
        if depths.shape.rank == 1:
            depth = take(depths, found % constant(max(depths.shape.num_elements(), 1), tf.int64))
        if isinstance(ids, tf.SparseTensor):
            place = flatten(take(ids.indices, found))
        else:
            place = coordinates(ids, first)
        if tf.executing_eagerly():
            value, depth = value[0], flatten(depth)[0]
        where = ["got", value, "at position", place]
        if (known := tf.get_static_value(depth)) is not None and known.ndim == 0:
            return [f"`{name}` must be whole numbers in [0, {known}),", *where, *remedy]
        return [f"`{name}` must be whole numbers in [0, depth),", *where, "where depth is", depth]

    return with_flat_values(ids, check(tf.equal(first, count), message, values))
