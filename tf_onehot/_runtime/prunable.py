"""Lets a stock form with lookups and assertions be pruned once a kernel has taken its place.

TensorFlow runs every op with state, even if nothing reads it. So the form goes in a function, and
the node that calls it claims to have no state. Where TensorFlow inlines that call, an attr tells
our pass which ops with state it may remove.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .tf_private import is_stateful, set_attr

_PRUNABLE = "_tf_onehot_prunable"


def _for_any_rows(x: tf.Tensor | tf.RaggedTensor) -> tf.TypeSpec:
    if isinstance(x, tf.RaggedTensor):
        return tf.RaggedTensorSpec([None, None], x.dtype, row_splits_dtype=x.row_splits.dtype)
    return tf.TensorSpec([None] * x.shape.rank, x.dtype)


class Prunable:
    """Calls `function(tensors, *options)`, which gives a list of tensors.

    It is traced once for each form of its arguments, whatever graphs then call it.
    """

    def __init__(self, function: Callable[..., list[tf.Tensor]]) -> None:
        def prunable(*arguments: Any) -> list[tf.Tensor]:
            results = function(*arguments)
            for op in filter(is_stateful, results[0].graph.get_operations()):
                set_attr(op, _PRUNABLE, tf.compat.v1.AttrValue(b=True))
            return results

        self._function, self._traced = function, tf.function(prunable, autograph=False)

    def __call__(self, tensors: Any, *options: Any) -> list[tf.Tensor]:
        if tf.executing_eagerly():
            return self._function(tensors, *options)
        specs = tf.nest.map_structure(_for_any_rows, tensors)
        concrete = self._traced.get_concrete_function(specs, *options)
        inputs = [*tf.nest.flatten(tensors, expand_composites=True), *concrete.captured_inputs]
        # If the call waited for nothing, Grappler would have each input wait for all the others,
        # and tf2onnx would then not find the hash tables.
        with tf.control_dependencies([tf.no_op()]):
            results = tf.raw_ops.PartitionedCall(
                args=inputs, Tout=[x.dtype for x in concrete.outputs], f=concrete
            )
        for result, inner in zip(results, concrete.outputs, strict=True):
            result.set_shape(inner.shape)
        return results
