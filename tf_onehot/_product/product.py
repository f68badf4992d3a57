"""The product of a table's encoding and a matrix, and its gradient: their stock forms.

The pass gives these ops encodings of every kind. Python gives them only a table's columns.
"""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from .._args.arguments import ignored_class
from .._encode.columns import cells_of
from .._runtime.constants import constant
from .._runtime.dispatch import Op
from .._runtime.signature import Signature
from .._stock.classes import flatten, join, take


def _read_step(steps: Sequence[str]) -> tuple[list[int], int]:
    """The depths and the ignored class. cc/tf/steps.h has the format."""
    name, *numbers = steps[0].split()
    if name != "columns" or len(steps) > 1:
        raise NotImplementedError(f"only a table's product has a gradient, got the steps {steps}")
    ignored, *depths = map(int, numbers)
    return depths, ignored


def _for_sums(x: tf.Tensor) -> tf.Tensor:
    return x if x.dtype == tf.float64 else tf.cast(x, tf.float32)


def _stock(
    matrix: tf.Tensor, inputs: Sequence[tf.Tensor], steps: Sequence[str], **_: Any
) -> tf.Tensor:
    cells, valid = cells_of(inputs[0], *_read_step(steps))
    # Cast first: TFLite cannot gather float16.
    rows = take(_for_sums(matrix), tf.where(valid, cells, constant(0, tf.int64)))
    kept = tf.where(tf.expand_dims(valid, -1), rows, constant(0, rows.dtype))
    # ONNX Runtime 1.23 skips an empty sum over a negative axis.
    return tf.cast(tf.reduce_sum(kept, axis=(kept.shape.rank or 0) - 2), matrix.dtype)


def _stock_gradient(
    upstream: tf.Tensor, inputs: Sequence[tf.Tensor], steps: Sequence[str], **_: Any
) -> tf.Tensor:
    depths, ignored = _read_step(steps)
    cells, valid = cells_of(inputs[0], depths, ignored)
    units = tf.shape(upstream)[-1:]
    terms = tf.broadcast_to(tf.expand_dims(_for_sums(upstream), -2), join(tf.shape(cells), units))
    terms = tf.reshape(terms, join(tf.stack([tf.size(cells)]), units))
    segments = flatten(tf.where(valid, cells, constant(-1, tf.int64)))
    sums = tf.math.unsorted_segment_sum(terms, segments, constant(sum(depths), tf.int64))
    sums.set_shape([sum(depths), upstream.shape[-1]])
    return tf.cast(sums, upstream.dtype)


def _gradient(
    upstream: tf.Tensor,
    result: tf.Tensor,
    matrix: tf.Tensor,
    inputs: Sequence[tf.Tensor],
    steps: Sequence[str],
    **_: Any,
) -> dict[str, Any]:
    _read_step(steps)
    return {"matrix": _GRADIENT((upstream, inputs), steps=steps, shape=matrix.shape)}


def _second_gradient(
    given: tf.Tensor,
    result: tf.Tensor,
    upstream: tf.Tensor,
    inputs: Sequence[tf.Tensor],
    steps: Sequence[str],
    **_: Any,
) -> dict[str, Any]:
    """Each op is the other's transpose."""
    _read_step(steps)
    return {"upstream": _PRODUCT((given, inputs), steps=steps, shape=upstream.shape)}


_ENCODING = "steps: list(string), shape: shape"
# Only the pass calls this one.
Signature("TfOnehot>EncodedShape", "inputs: *TI", f"{_ENCODING}, out_type: type, size: bool")
_PRODUCT = Op(
    Signature("TfOnehot>Product", "matrix: T, inputs: *TI", f"{_ENCODING}, batches: string"),
    _stock,
    differentiable=["matrix"],
    gradient=_gradient,
)
_GRADIENT = Op(
    Signature(
        "TfOnehot>ProductGradient",
        "upstream: T, inputs: *TI",
        f"{_ENCODING}, batches: string, sum: bool",
    ),
    _stock_gradient,
    differentiable=["upstream"],
    gradient=_second_gradient,
)


def columns_product(
    ids: tf.Tensor, depths: Sequence[int], ignore_index: int | None, matrix: tf.Tensor
) -> tf.Tensor:
    """`one_hot_columns(ids, depths) @ matrix`, for checked ids, without the encoding."""
    has_rows = (ids.shape.rank or 0) >= 2
    if not has_rows:
        ids = tf.expand_dims(ids, 0)
    step = " ".join(map(str, ["columns", ignored_class(ignore_index), *depths]))
    shape = ids.shape[:-1].concatenate(matrix.shape[-1:])
    result = _PRODUCT((matrix, [ids]), steps=[step], shape=shape)
    return result if has_rows else tf.squeeze(result, 0)
