"""Copies a graph with its calls inlined, as TensorFlow does before the pass sees it."""

from collections.abc import Sequence

import tensorflow as tf

from .._runtime.tf_private import copy_handle_data, function_body
from .facts import attr

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_BODIES = ("then_branch", "else_branch", "body", "branches")


class Inlined:
    """A copy that is only for reading.

    Attributes:
        graph: Also holds the bodies of branches and loops, joined to nothing outside them.
        outputs: What the function and each of those bodies give or take.
        scopes: For each op, the function that it came from, as a number.
        compiled: The ops that came from a function with `jit_compile=True`.
    """

    def __init__(self, source: tf.Graph) -> None:
        self.graph, self.outputs = tf.Graph(), []
        self.scopes: dict[tf.Operation, int] = {}
        self.compiled: set[tf.Operation] = set()
        self._bodies = 0
        with self.graph.as_default():
            self.outputs += self._copy(source, None)

    def _copy(self, source: tf.Graph, arguments: Sequence[tf.Tensor] | None) -> list[tf.Tensor]:
        self._bodies = scope = self._bodies + 1
        given = zip(source.inputs, arguments or (), strict=False)
        copies = {x.op: [argument] for x, argument in given}
        # The rewriter leaves ops out of order.
        pending = list(reversed(source.get_operations()))
        while pending:
            op = pending[-1]
            if op not in copies and (needed := [x.op for x in op.inputs if x.op not in copies]):
                pending += needed
                continue
            if pending.pop() not in copies:
                inputs = [copies[x.op][x.value_index] for x in op.inputs]
                copies[op] = self._copy_op(op, inputs, scope)
        return [copies[x.op][x.value_index] for x in source.outputs]

    def _copy_op(self, op: tf.Operation, inputs: list[tf.Tensor], scope: int) -> list[tf.Tensor]:
        attrs = dict(op.node_def.attr)
        if op.type in _CALLS:
            before = len(self.scopes)
            with tf.name_scope(op.name):
                outputs = self._copy(function_body(op, attrs["f"].func.name), inputs)
            if attr(op, "_XlaMustCompile"):
                self.compiled.update(list(self.scopes)[before:])
        elif any(name in attrs for name in _BODIES):
            for value in (attrs[name] for name in _BODIES if name in attrs):
                for function in value.list.func or [value.func]:
                    with tf.name_scope(op.name):
                        self.outputs += self._copy(function_body(op, function.name), None)
            self.outputs += inputs
            outputs = [tf.compat.v1.placeholder(x.dtype) for x in op.outputs]
        else:
            dtypes = [x.dtype for x in op.outputs]
            copy = self.graph.create_op(op.type, inputs, dtypes, name=op.name, attrs=attrs)
            self.scopes[copy], outputs = scope, copy.outputs
        for new, old in zip(outputs, op.outputs, strict=False):
            new.set_shape(old.shape)
            if new.op.type == "Placeholder":
                copy_handle_data(old, new)  # A variable's shape.
        return outputs
