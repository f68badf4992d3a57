"""Every private TensorFlow API that this package uses."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context, core, record
from tensorflow.python.framework import kernels, op_def_library, ops, tensor_util
from tensorflow.python.ops import control_flow_util
from tensorflow.python.util import _pywrap_util_port

EagerTensor = ops.EagerTensor
attr_value = op_def_library.value_to_attr_value
evaluate_constant = tensor_util.try_evaluate_constant
stop_recording = record.stop_recording
_Function = TypeVar("_Function", bound=Callable[..., Any])


def set_attr(operation: tf.Operation, name: str, value: tf.compat.v1.AttrValue) -> None:
    operation._set_attr(name, value)


def set_gradient(
    outputs: Sequence[tf.Tensor], inputs: Sequence[tf.Tensor], backward: Callable[..., list[Any]]
) -> None:
    """Gives a node's first `outputs` a gradient for its last `inputs`, and none for the others.

    Tapes and `tf.gradients` both use it. Unlike `tf.custom_gradient`, it is not saved.
    Eager outputs have no node, and only tapes.

    `backward` takes those inputs, then each upstream gradient. It must use no other tensor: in
    a branch or a loop, the node's own inputs stand for those that were captured from outside.
    """
    own = functools.partial(backward, inputs)
    if tf.is_symbolic_tensor(outputs[0]):
        node = outputs[0].op
        skipped = len(node.inputs) - len(inputs)
        own = functools.partial(backward, list(node.inputs[skipped:]))
        node._gradient_function = lambda _, *upstream: [None] * skipped + own(*upstream)
    record.record_operation("Marker", list(outputs), list(inputs), own)


def kernel_devices(op: str) -> set[str]:
    """The types of device for which an op has a kernel."""
    return {each.device_type for each in kernels.get_registered_kernels_for_op(op).kernel}


def eager_device() -> str | None:
    """The device that `tf.device` asks for, an empty string for any, or None while tracing."""
    state = (context._context or context.context())._thread_local_data
    return state.device_name if state.is_eager else None


def unscoped_graph() -> tf.Graph | None:
    """The graph being traced, unless a scope in force would leave its mark on a new op."""
    graph = ops.get_default_graph()
    scopes = (
        graph._device_function_stack,
        graph._colocation_stack,
        graph._control_dependencies_stack,
        graph._control_flow_context,
        graph._attr_scope_map,
    )
    return None if any(scopes) else graph


def is_compiling() -> bool:
    """Whether this is being traced for XLA."""
    return eager_device() is None and control_flow_util.GraphOrParentsInXlaContext(
        ops.get_default_graph()
    )


def try_op(name: str, first: tf.Tensor, rest: tuple[Any, ...]) -> tf.Tensor | None:
    """Runs an op eagerly, without its generated wrapper. Returns None if it fails.

    `rest` holds the other inputs, then each attr's name and value.
    """
    try:
        return pywrap_tfe.TFE_Py_FastPathExecute(context._context, name, None, first, *rest)
    except (core._NotOkStatusException, core._FallbackException):
        return None


def onednn_is_on() -> bool:
    """What TF_ENABLE_ONEDNN_OPTS says or, without it, what TensorFlow chose for this CPU."""
    return _pywrap_util_port.IsMklEnabled()


def local_task() -> str:
    """This process's part of a device name, such as /job:localhost/replica:0/task:0."""
    return context.context().host_address_space()


def skip_autograph(function: _Function) -> _Function:
    """Like `do_not_convert`, without a wrapper that every eager call would pay for."""
    function.autograph_info__ = None  # type: ignore[attr-defined]
    return function


def with_partitions(
    shape: tf.experimental.DynamicRaggedShape, values: tf.Tensor
) -> tf.Tensor | tf.RaggedTensor:
    """`values`, which has the inner shape of `shape`, under its row partitions."""
    return shape._add_row_partitions(values)
