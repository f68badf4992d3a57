"""Finds the rows that a gradient touches, from its form or from the ops that make it.

A dense gradient that is read only this way is dead, and is never made.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .._fusion.requests import request_rows
from .._fusion.rewrite import worth_fusing
from .._product.parts import Part, from_steps, starts_of
from .._product.product import transposed_product
from .._product.rows import row_gradient
from .._runtime.marker import read_marker
from .._runtime.nans import faults_of
from .._stock.classes import flatten, join

# A smaller matrix is scanned. For 16,384 ids, scanning and listing drew level at 2¹⁸ to 2²⁰ cells
# on our kernels, and at 2²² under XLA.
FEWEST_CELLS = 2**20
_LEAST_ROW = 4  # A shorter row takes as long to scan as one of so many cells.
_MOST_NESTING = 32

_Term = Callable[[], tuple[tf.Tensor, tf.Tensor]]


class Rows(tf.IndexedSlices):
    """Slices as `row_gradient` lists them, so that no row comes twice."""

    def __truediv__(self, scale: Any) -> "Rows":  # For `loss_scale_factor`.
        return Rows(self.values / scale, self.indices, self.dense_shape)


def _as_rows(rows: tf.Tensor, sums: tf.Tensor, variable: Any) -> Rows:
    shape = tf.constant(tuple(variable.shape), tf.int64)
    return Rows(tf.cast(sums, variable.dtype), rows, shape)


def _as_product(ids: tf.Tensor, terms: tf.Tensor, height: int) -> tuple[list[Part], tf.Tensor]:
    """Slices are the gradient of a product with the one-hot of their ids."""
    return [Part("one_hot", ids, (height,))], terms


def in_order(gradient: Any, variable: Any) -> Any:
    """A dense gradient as it is, and slices as `Rows` or, for a small variable, as a dense one."""
    if isinstance(gradient, Rows) or not isinstance(gradient, tf.IndexedSlices):
        return gradient
    values = tf.convert_to_tensor(gradient.values)
    if len(variable.shape) != 2 or variable.shape[0] >= 2**31:
        return tf.math.unsorted_segment_sum(values, gradient.indices, variable.shape[0])
    values = tf.ensure_shape(values, [None, variable.shape[1]])
    ids = tf.ensure_shape(gradient.indices, [None])
    product = _as_product(ids, values, variable.shape[0])
    if not _is_large(variable):
        return transposed_product(*product, may_be_dense=False)
    return _as_rows(*row_gradient(*product), variable)


def _is_large(variable: Any) -> bool:
    shape = variable.shape
    return (
        len(shape) == 2
        and shape[0] * max(shape[1], _LEAST_ROW) >= FEWEST_CELLS
        and shape[0] < 2**31
    )


def _requested(gradient: tf.Tensor, shape: tuple[int, ...]) -> tuple[tf.Tensor, tf.Tensor]:
    with gradient.graph.as_default():  # The optimizer may be in a branch of it.
        return request_rows(gradient, shape)


class _Reader:
    def __init__(self) -> None:
        self._fused: dict[tf.Graph, dict[object, tf.TensorShape]] = {}

    def _fused_shape(self, x: tf.Tensor) -> tf.TensorShape | None:
        """If the rewriter is going to replace this gradient. Its own shape may not be known."""
        if x.graph not in self._fused:
            products = worth_fusing(x.graph)
            self._fused[x.graph] = {
                p.result.ref(): p.matrix_shape for p in products if p.is_gradient
            }
        return self._fused[x.graph].get(x.ref())

    def terms(self, x: tf.Tensor, shape: tuple[int, ...], nesting: int = 0) -> list[_Term] | None:
        """What lists the rows of each thing that adds up to `x`, or None if one is dense."""
        op = x.op
        if (
            nesting > _MOST_NESTING
            or not x.dtype.is_floating
            or not x.shape.is_compatible_with(shape)
        ):
            return None
        is_whole = (shape in (each.shape, self._fused_shape(each)) for each in op.inputs)
        widens = op.type == "Cast" and op.inputs[0].dtype.size < x.dtype.size
        if op.type == "Identity" or widens or (op.type == "Reshape" and next(is_whole)):
            return self.terms(op.inputs[0], shape, nesting + 1)
        if op.type == "AddN" or (op.type == "AddV2" and all(is_whole)):  # AddV2 may broadcast.
            terms = [self.terms(each, shape, nesting + 1) for each in op.inputs]
            return None if None in terms else [each for some in terms for each in some or ()]
        if op.type == "UnsortedSegmentSum" and op.inputs[1].shape.rank == 1:
            return [lambda: row_gradient(*_as_product(op.inputs[1], op.inputs[0], shape[0]))]
        if (call := read_marker(op)) and call.name == "TfOnehot>ProductGradient":
            upstream, parts = call.inputs[0], from_steps(call.attrs["steps"], call.inputs[1])
            if x.value_index == 0 and starts_of(parts)[-1] == shape[0]:
                return [functools.partial(row_gradient, parts, upstream, faults_of(op))]
        return [functools.partial(_requested, x, shape)] if self._fused_shape(x) == shape else None

    def read(self, gradient: Any, variable: Any) -> Any:
        if isinstance(gradient, tf.IndexedSlices) or not tf.is_symbolic_tensor(gradient):
            return in_order(gradient, variable)
        if not _is_large(variable) or not (terms := self.terms(gradient, tuple(variable.shape))):
            return gradient
        rows, sums = zip(*(term() for term in terms), strict=True)
        if len(terms) == 1:
            return _as_rows(rows[0], sums[0], variable)
        values = join(*(tf.cast(x, variable.dtype) for x in sums))
        return in_order(tf.IndexedSlices(values, join(*rows)), variable)


def by_rows(gradients: Sequence[Any], variables: Sequence[Any]) -> list[Any]:
    """Each gradient as `Rows` if those are known, or else as a dense one."""
    reader = _Reader()
    found = [reader.read(*pair) for pair in zip(gradients, variables, strict=True)]
    if tf.executing_eagerly() or not any(isinstance(x, Rows) for x in found):
        return found
    # Another gradient may yet read the matrix, which would then be copied to be written. So the
    # rows wait for them all, and by way of their values, since XLA drops control edges.
    ends = [x.values if isinstance(x, Rows) else x for x in found]
    firsts = [tf.cast(flatten(x)[:1], tf.float32) for x in ends if tf.is_symbolic_tensor(x)]
    zero = tf.cast(tf.reduce_sum(tf.abs(tf.concat(firsts, 0))) < 0, tf.int64)
    return [
        Rows(x.values, x.indices + zero, x.dense_shape) if isinstance(x, Rows) else x for x in found
    ]
