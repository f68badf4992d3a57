"""Finds the matrix products of a graph that read an encoding."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from .._args.inputs import FLOATS
from .._runtime.tf_private import is_in_v1_context
from .describe import Describer, Description
from .facts import attr, has_custom_gradient, integers

MATMULS = ("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")


def transposes(matmul: tf.Operation) -> tuple[bool, bool]:
    names = ("transpose_a", "transpose_b") if matmul.type == "MatMul" else ("adj_x", "adj_y")
    return matmul.get_attr(names[0]), matmul.get_attr(names[1])


class Product(NamedTuple):
    """`encoding @ other` or, for the gradient, `transpose(encoding) @ other`, over all rows."""

    result: tf.Tensor
    matmul: tf.Operation
    encoding: Description
    is_gradient: bool

    @property
    def other(self) -> tf.Tensor:
        return self.matmul.inputs[1]

    @property
    def matrix_shape(self) -> tf.TensorShape:
        return tf.TensorShape([self.encoding.width, self.other.shape[-1]])


def obstacle(matmul: tf.Operation, encoding: Description) -> str | None:
    """What keeps this product, whose first input is the encoding, from being rewritten."""
    (a, b), (is_gradient, is_transposed) = matmul.inputs, transposes(matmul)
    if not (a.dtype == b.dtype == matmul.outputs[0].dtype and a.dtype in FLOATS):
        return f"its product is of {matmul.outputs[0].dtype.name}: use one float type"
    if is_transposed:
        return "its matrix is transposed: give `tf.transpose` of it"
    # Ops that we added there would lack what marks the others.
    if has_custom_gradient(matmul) or is_in_v1_context(matmul) or attr(matmul, "_tpu_replicate"):
        return "its product is in a gradient override, or in v1 control flow: move it out"
    if is_gradient:
        return None if a.shape.rank == b.shape.rank else "its product broadcasts"
    if b.shape.rank != 2 or (matmul.type == "BatchMatMul" and a.shape.rank != 2):
        return "its matrix is not known to have rank 2: use one matrix for the whole batch"
    if b.shape[0] != encoding.width:
        return "its matrix's rows are not known while tracing: use `tf.ensure_shape`"
    return None


def _sums_batches(total: tf.Operation, batch_axes: int) -> bool:
    """Whether `total` is a Sum over every axis but the last two, and drops them."""
    if total.type != "Sum" or total.get_attr("keep_dims"):
        return False
    axes = total.inputs[1]
    if axes.op.type == "BroadcastGradientArgs":
        # These are all the axes of the other shape, if its own has none.
        own, other = (axes.op.inputs[i].shape for i in (axes.value_index, 1 - axes.value_index))
        return own == [0] and other == [batch_axes]
    a, b = (x.shape[:-2] for x in total.inputs[0].op.inputs)
    if not a.is_fully_defined() or a != b:  # The batch axes might broadcast.
        return False
    return np.array_equal(np.ravel(integers(axes)), np.arange(batch_axes))  # type: ignore[arg-type]


def find_products(ops: Iterable[tf.Operation], describer: Describer) -> Iterator[Product]:
    """The products come before their gradients, whose encoding's width they may show."""
    for matmul in sorted(
        (op for op in ops if op.type in MATMULS), key=lambda op: transposes(op)[0]
    ):
        (a, b), is_gradient = matmul.inputs, transposes(matmul)[0]
        width = b.shape[0] if b.shape.rank == 2 and not any(transposes(matmul)) else None
        if (encoding := describer.describe(a, width)) is None or obstacle(matmul, encoding):
            continue
        result = matmul.outputs[0]
        if not is_gradient or a.shape.rank == 2:
            yield Product(result, matmul, encoding, is_gradient)
            continue
        # A matrix that serves every batch has its gradient summed over them.
        for total in result.consumers():
            if total.inputs[0] is result and _sums_batches(total, a.shape.rank - 2):
                yield Product(total.outputs[0], matmul, encoding, True)


def products_to_fuse(graph: tf.Graph, describer: Describer) -> list[Product]:
    """The products that gain. Those of one encoding, gradients included, are fused together."""
    found = list(find_products(graph.get_operations(), describer))
    units: dict[object, int] = {}
    for each in found:
        key = each.encoding.width, each.encoding.cost
        units[key] = max(units.get(key, 0), each.other.shape[-1] or 0)
    return [
        each
        for each in found
        if each.encoding.cost.gains(
            each.encoding.width, units[each.encoding.width, each.encoding.cost] or None
        )
    ]
