"""The product of an encoding and a matrix, and of its transpose: the ops and their gradients."""

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from .._args.arguments import ignored_class
from .._args.inputs import sum_type
from .._runtime.dispatch import Op
from .._runtime.signature import Signature
from .dense import dense_encoding, is_narrow
from .dots import dots
from .entries import entry_for_each_id
from .parts import Part, as_steps, from_steps, starts_of
from .sums import as_matrix, multiply, multiply_transposed, times


def _stock(
    matrix: tf.Tensor, inputs: Sequence[tf.Tensor], steps: Sequence[str], shape: Any, **_: Any
) -> tf.Tensor:
    result = tf.cast(multiply(from_steps(steps, inputs), matrix), matrix.dtype)
    result.set_shape(shape)
    return result


def _stock_transposed(
    upstream: tf.Tensor,
    inputs: Sequence[tf.Tensor],
    steps: Sequence[str],
    shape: Any,
    may_be_dense: bool = True,
    **_: Any,
) -> tf.Tensor:
    parts = from_steps(steps, inputs)
    if may_be_dense and is_narrow(parts, upstream.shape[-1], is_gradient=True):
        wide = tf.cast(upstream, sum_type(upstream.dtype))
        encoding = dense_encoding(parts, wide.dtype)
        result = tf.matmul(as_matrix(encoding), as_matrix(wide), transpose_a=True)
    else:
        result = multiply_transposed(parts, upstream)
    result = tf.cast(result, upstream.dtype)
    result.set_shape(shape)
    return result


def _for_inputs(parts: Sequence[Part], matrix: tf.Tensor, upstream: tf.Tensor) -> list[Any]:
    """The gradient of `sum(encoding @ matrix * upstream)` for each input that the steps take."""
    gradients: list[Any] = []
    for part, start in zip(parts, starts_of(parts), strict=False):
        if part.kind == "numeric":
            wide = tf.cast(upstream, sum_type(upstream.dtype))
            own = times(wide, matrix[start : start + part.width], transposed=True)
            gradients.append(tf.cast(own, part.values.dtype))
            continue
        gradients += [None] * (1 + (part.splits is not None))
        if part.weights is not None:
            own = dots(matrix, upstream, entry_for_each_id(part, start))
            gradients.append(tf.cast(own, part.weights.dtype))
    return gradients


def _gradient(
    upstream: tf.Tensor,
    result: tf.Tensor,
    matrix: tf.Tensor,
    inputs: Sequence[tf.Tensor],
    steps: Sequence[str],
    **_: Any,
) -> dict[str, Any]:
    return {
        "inputs": _for_inputs(from_steps(steps, inputs), matrix, upstream),
        "matrix": _TRANSPOSED((upstream, inputs), steps=steps, shape=matrix.shape),
    }


def _gradient_of_transposed(
    given: tf.Tensor,
    result: tf.Tensor,
    upstream: tf.Tensor,
    inputs: Sequence[tf.Tensor],
    steps: Sequence[str],
    **_: Any,
) -> dict[str, Any]:
    """Each op is the other's transpose."""
    return {
        "inputs": _for_inputs(from_steps(steps, inputs), given, upstream),
        "upstream": _PRODUCT((given, inputs), steps=steps, shape=upstream.shape),
    }


_ENCODING = "steps: list(string), shape: shape, batches: string"
_PRODUCT = Op(
    Signature("TfOnehot>Product", "matrix: T, inputs: *TI", _ENCODING),
    _stock,
    differentiable=["matrix", "inputs"],
    gradient=_gradient,
)
_TRANSPOSED = Op(
    Signature(
        "TfOnehot>ProductGradient",
        "upstream: T, inputs: *TI",
        f"{_ENCODING}, sum: bool",
    ),
    _stock_transposed,
    differentiable=["upstream", "inputs"],
    gradient=_gradient_of_transposed,
)


def product(
    parts: Sequence[Part],
    matrix: tf.Tensor,
    shape: tf.TensorShape,
    faults: tf.Tensor | None = None,
    may_be_dense: bool = True,
) -> tf.Tensor:
    """`encoding @ matrix`, of which `shape` is known. The encoding has rank 2 or more.

    Where checks are dropped, it is NaN in the rows that have `faults`. With `may_be_dense`, the
    stock form writes a narrow encoding, and so reads every row of the matrix.
    """

    def dense(*_: Any, **__: Any) -> tf.Tensor:
        result = tf.cast(times(dense_encoding(parts, sum_type(matrix.dtype)), matrix), matrix.dtype)
        result.set_shape(shape)
        return result

    steps, inputs = as_steps(parts)
    stock = dense if may_be_dense and is_narrow(parts, matrix.shape[-1]) else None
    return _PRODUCT((matrix, inputs), None, lambda: faults, stock, steps=steps, shape=shape)


def transposed_product(
    parts: Sequence[Part],
    upstream: tf.Tensor,
    faults: tf.Tensor | None = None,
    may_be_dense: bool = True,
) -> tf.Tensor:
    """The gradient for that matrix, which any fault makes NaN throughout.

    With `may_be_dense`, the stock form of a narrow encoding spreads a NaN to every row.
    """
    steps, inputs = as_steps(parts)
    shape = tf.TensorShape([starts_of(parts)[-1], upstream.shape[-1]])
    refused = None if faults is None else tf.reduce_any(faults)
    stock = functools.partial(_stock_transposed, may_be_dense=may_be_dense)
    return _TRANSPOSED((upstream, inputs), None, lambda: refused, stock, steps=steps, shape=shape)


def columns_product(
    ids: tf.Tensor, depths: Sequence[int], ignore_index: int | None, matrix: tf.Tensor
) -> tf.Tensor:
    """`one_hot_columns(ids, depths) @ matrix`, for checked ids, without the encoding."""
    has_rows = (ids.shape.rank or 0) >= 2
    if not has_rows:
        ids = tf.expand_dims(ids, 0)
    part = Part("columns", ids, tuple(depths), ignored_class(ignore_index))
    shape = ids.shape[:-1].concatenate(matrix.shape[-1:])
    result = product([part], matrix, shape, may_be_dense=False)
    return result if has_rows else tf.squeeze(result, 0)
