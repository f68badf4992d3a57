"""Finds the head of a model in a graph: the product that made the logits, and the ops after it."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from .._runtime.constants import constant
from .._runtime.tf_private import evaluate_constant, has_tangent, move_readers, on_each_trace
from .._stock.classes import join

_MATMULS = ("MatMul", "BatchMatMulV2", "BatchMatMulV3")
_ADDS = ("BiasAdd", "AddV2", "Add")
_SAME_VALUES = ("Cast", "Identity", "EnsureShape")
# An equation that contracts the last axis with either axis of a matrix.
_EINSUM = re.compile(r"([\w.]*)(\w),(?:\2(\w)|(\w)\2)->\1(?:\3|\4)")


class _Obstacle(Exception):
    """Its argument is the op that cannot be seen through."""


class Step(NamedTuple):
    """An op after the product. An add takes the next of the head's vectors."""

    kind: str
    dtype: tf.DType
    number: float = 1.0


def gradient_type(dtype: tf.DType) -> tf.DType:
    """The gradients are made before any loss scale is known, so float16 would underflow."""
    return tf.float32 if dtype == tf.float16 else dtype


@dataclasses.dataclass(frozen=True)
class Head:
    """The logits are `hidden @ matrix`, after the `steps`.

    Attributes:
        product: The op that multiplies them.
        tensors: The hidden states, the matrix, and each vector that is added. The last two are
            as they were before any cast.
        is_transposed: Whether the matrix has a row for each class.
        reshapes: The shape that each reshape of the logits asks for.
    """

    product: tf.Operation
    tensors: tuple[tf.Tensor, ...]
    is_transposed: bool
    steps: tuple[Step, ...] = ()
    reshapes: tuple[tf.Tensor, ...] = ()

    classes = property(lambda self: self.tensors[1].shape[0 if self.is_transposed else 1])
    width = property(lambda self: self.tensors[1].shape[1 if self.is_transposed else 0])
    dtype = property(lambda self: self.product.outputs[0].dtype)

    def after_product(self, x: tf.Tensor, vectors: Sequence[tf.Tensor]) -> tf.Tensor:
        """The logits, for some rows of the product."""
        rest = iter(vectors)
        for kind, dtype, number in self.steps:
            x = tf.cast(x, gradient_type(dtype))
            if kind in _ADDS:
                x = tf.nn.bias_add(x, tf.cast(tf.reshape(next(rest), [-1]), x.dtype))
            else:
                x = tf.tanh(x) if kind == "Tanh" else x * number if kind == "Mul" else x / number
        return x

    def shape(self) -> tf.Tensor:
        """That of the logits, without making them."""
        lead = tf.shape(self.tensors[0])[:-1]
        for wanted in self.reshapes:
            lead = tf.shape(tf.reshape(tf.zeros(lead, tf.bool), wanted[:-1]))
        return join(lead, constant([self.classes], tf.int32))


def _is_plain(op: tf.Operation) -> bool:
    return "_gradient_op_type" not in op.node_def.attr and not op.control_inputs


def _before_casts(x: tf.Tensor) -> tf.Tensor:
    while x.op.type == "Cast" and x.op.inputs[0].dtype.is_floating and _is_plain(x.op):
        x = x.op.inputs[0]
    return x


def _from_product(op: tf.Operation) -> Head:
    if op.type == "Einsum":
        if not (equation := _EINSUM.fullmatch(op.get_attr("equation").decode())):
            raise _Obstacle(op)
        is_hidden_transposed, is_transposed = False, bool(equation[4])
    else:
        names = ("transpose_a", "transpose_b") if op.type == "MatMul" else ("adj_x", "adj_y")
        is_hidden_transposed, is_transposed = map(op.get_attr, names)
    hidden, matrix = op.inputs[0], _before_casts(op.inputs[1])
    is_matrix = matrix.shape.rank == 2 and matrix.shape.num_elements()
    if is_hidden_transposed or not is_matrix or not hidden.dtype.is_floating:
        raise _Obstacle(op)
    is_transpose = matrix.op.type == "Transpose" and _is_plain(matrix.op)
    if is_transpose and (order := evaluate_constant(matrix.op.inputs[1])) is not None and order[0]:
        matrix, is_transposed = _before_casts(matrix.op.inputs[0]), not is_transposed
    return Head(op, (hidden, matrix), is_transposed)


def _is_vector(x: tf.Tensor, like: tf.Tensor) -> bool:
    """Whether it has one number for each class, and adds no axis to `like`."""
    if not (x.shape.rank and x.shape.is_fully_defined()):
        return False
    fits = x.shape.rank == 1 or x.shape.rank <= (like.shape.rank or 0)
    return fits and x.shape.num_elements() == x.shape[-1]


def _number_in(x: tf.Tensor) -> float | None:
    value = evaluate_constant(x) if x.shape.rank == 0 else None
    return None if value is None else float(value)


def _with_step(head: Head, op: tf.Operation, number: float = 1.0, *vector: tf.Tensor) -> Head:
    steps = *head.steps, Step(op.type, op.outputs[0].dtype, number)
    return dataclasses.replace(head, tensors=(*head.tensors, *vector), steps=steps)


def _find_head(x: tf.Tensor) -> Head:
    """The head whose logits are `x`, with their classes last. It may raise `_Obstacle`."""
    op, inputs = x.op, list(x.op.inputs)
    if op.type == "IdentityN" and x.dtype == tf.float64 and x.value_index == 0:
        inner = inputs[0].op.inputs[0] if inputs[0].op.type == "Identity" else inputs[0]
        if inner.op.type == "Tanh":  # `tf.tanh` gives float64 a gradient of its own.
            return _find_head(inner)
    if not (x.dtype.is_floating and _is_plain(op)):
        raise _Obstacle(op)
    if op.type in (*_MATMULS, "Einsum"):
        return _from_product(op)
    if op.type in _SAME_VALUES:
        return _find_head(inputs[0])
    if op.type == "Tanh":
        return _with_step(_find_head(inputs[0]), op)
    if op.type == "Reshape":
        head = _find_head(inputs[0])
        if x.shape.rank and x.shape[-1] == head.classes:
            return dataclasses.replace(head, reshapes=(*head.reshapes, inputs[1]))
    is_last = op.type != "BiasAdd" or op.get_attr("data_format") == b"NHWC" or x.shape.rank == 2
    for logits, other in [inputs, inputs[::-1]] if len(inputs) == 2 else ():
        is_bias = op.type in _ADDS and is_last and _is_vector(other, logits)
        if is_bias and (head := _find_head(logits)).classes == other.shape[-1]:
            return _with_step(head, op, 1.0, _before_casts(other))
        is_scaling = op.type == "Mul" or (op.type == "RealDiv" and other is inputs[1])
        if is_scaling and (number := _number_in(other)) is not None:
            return _with_step(_find_head(logits), op, number)
    raise _Obstacle(op)


def head_or_problem(x: tf.Tensor, axis: int, is_logits: bool) -> Head | str:
    """The head behind the predictions `x`, or why a loss cannot be fused with one."""
    if axis not in (-1, (x.shape.rank or 0) - 1):
        return f"the classes are on axis {axis}, and not on the last"
    if has_tangent(x):
        return "a `ForwardAccumulator` needs the logits"
    try:
        head = _find_head(x)
    except _Obstacle as obstacle:
        (op,) = obstacle.args
        return f"the predictions come from the op {op.type} {op.name!r}, and not from a `Dense`"
    return head if is_logits else "`from_logits` is False, and no softmax made the predictions"


def spare_shapes(head: Head) -> None:
    """Once the graph is traced, whatever reads the shape of these logits will not need them."""
    graph: Any = head.product.graph
    graph.tf_onehot_heads = {*getattr(graph, "tf_onehot_heads", ()), head.product}


def _replace_shapes(graph: tf.Graph) -> None:
    if not (products := getattr(graph, "tf_onehot_heads", None)):
        return
    for op in [each for each in graph.get_operations() if each.type == "Shape"]:
        x = op.inputs[0]
        while x.op.type in (*_SAME_VALUES, "Softmax"):
            x = x.op.inputs[0]
        try:
            head = _find_head(x)
        except _Obstacle:
            continue
        if head.product in products:
            with graph.as_default():
                shape = tf.cast(head.shape(), op.outputs[0].dtype)
            move_readers(graph, {op.outputs[0].ref(): shape})


on_each_trace(_replace_shapes)
