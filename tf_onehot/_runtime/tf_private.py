"""Private APIs of TensorFlow and Keras. docs/architecture.md lists those used elsewhere."""

import contextlib
import functools
import inspect
import types
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context, core, forwardprop_util, record
from tensorflow.python.eager.polymorphic_function import transform
from tensorflow.python.framework import config, kernels, op_def_library, ops, tensor_util
from tensorflow.python.ops import control_flow_util, handle_data_util
from tensorflow.python.saved_model import save_context
from tensorflow.python.util import _pywrap_util_port

EagerTensor = ops.EagerTensor
eager_shape = EagerTensor._shape_tuple
attr_value = op_def_library.value_to_attr_value
evaluate_constant = tensor_util.try_evaluate_constant
is_op_determinism_enabled = config.is_op_determinism_enabled
is_saving = save_context.in_save_context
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

    `backward` takes those inputs, those outputs, and then each upstream gradient. It must use no
    other tensor, since the node may be copied, or may hold captures in place of `inputs`.
    """
    if tf.is_symbolic_tensor(outputs[0]):
        node = outputs[0].op
        skipped, count = len(node.inputs) - len(inputs), len(outputs)
        # The inputs are read only then, since the rewriter may move them.
        node._gradient_function = lambda op, *upstream: (
            [None] * skipped + backward(list(op.inputs[skipped:]), op.outputs[:count], *upstream)
        )
    record.record_operation(
        "Marker", list(outputs), list(inputs), functools.partial(backward, inputs, outputs)
    )


def is_recorded(x: tf.Tensor) -> bool:
    """Whether a tape could be asked for a gradient through `x`."""
    return record.should_record_backprop([x])


def has_tangent(x: tf.Tensor) -> bool:
    """Whether a `ForwardAccumulator` is following `x`."""
    return bool(forwardprop_util.pack_tangents([x])[1])


def is_only_for_shapes() -> bool:
    """Whether Keras is tracing on placeholders, to build something or to learn a result's shape."""
    return getattr(ops.get_default_graph(), "name", "").startswith("scratch_graph")


def on_each_trace(rewrite: Callable[[tf.Graph], None]) -> None:
    """Has TensorFlow hand over the body of each function, branch and loop that it traces."""
    transform.FUNC_GRAPH_TRANSFORMS.append(rewrite)


def _move_waiters(replaced: Mapping[tf.Operation, tf.Operation]) -> None:
    for waiter in {each for op in replaced for each in op._control_outputs}:
        waits = [replaced.get(op, op) for op in waiter.control_inputs]
        waiter._remove_all_control_inputs()
        waiter._add_control_inputs(waits)


def move_readers(graph: tf.Graph, moves: Mapping[Any, tf.Tensor]) -> None:
    """Has whatever reads or waits for each old tensor, given by its `ref`, use the new one."""
    for old, new in moves.items():
        for reader in old.deref().consumers():
            for place, x in enumerate(reader.inputs):
                if x is old.deref():
                    reader._update_input(place, new)
    graph.outputs[:] = [moves.get(x.ref(), x) for x in graph.outputs]
    _move_waiters({old.deref().op: new.op for old, new in moves.items()})


def called_function(op: tf.Operation, name: str) -> tuple[tf.Graph, Mapping[str, Any]]:
    """The body and the attrs of the function of that name, which `op` calls."""
    function = _function_in(op.graph, name)
    return function.graph, function.cached_definition.attr


def _function_in(graph: tf.Graph, name: str) -> Any:
    return graph._get_function(name) or _function_in(graph.outer_graph, name)


def copy_op(
    op: tf.Operation, inputs: Sequence[tf.Tensor], waits: Sequence[Any], call: tf.Operation
) -> tf.Operation:
    """Copies an op of the function that `call` runs, with its gradient, into the call's graph."""
    graph = call.graph
    # Colocation names nodes of the other graph. A variable draws its readers to it anyway.
    attrs = {name: value for name, value in op.node_def.attr.items() if name != "_class"}
    for named in (x for value in attrs.values() for x in [value.func, *value.list.func] if x.name):
        graph._add_function_recursive(_function_in(op.graph, named.name))
    with graph.device(call.device or None), graph.device(op.device or None):
        # A converter may yet inline the call itself, under the call's own name.
        dtypes, name = [x.dtype for x in op.outputs], f"{call.name}_inlined/{op.name}"
        copy = graph._create_op_internal(op.type, inputs, dtypes, name=name, attrs=attrs)
    copy._add_control_inputs(list(waits))
    copy._gradient_function = op._gradient_function
    for old, new in zip(op.outputs, copy.outputs, strict=True):
        new.set_shape(old.shape)
        handle_data_util.copy_handle_data(old, new)
    return copy


def replace_call(call: tf.Operation, outputs: Sequence[tf.Tensor], done: tf.Operation) -> None:
    """Moves a call's readers to `outputs`, and what waits for it to `done`, and leaves it out."""
    graph = call.graph
    _move_waiters({call: done})
    for old, new in zip(call.outputs, outputs, strict=True):
        new.set_shape(old.shape)
    move_readers(graph, {old.ref(): new for old, new in zip(call.outputs, outputs, strict=True)})
    graph.control_outputs = [done if op is call else op for op in graph.control_outputs]
    # No op can be removed from a graph, and one with state would run even if nothing read it. A
    # function is made of the ops that this method lists.
    listed = graph.get_operations
    graph.get_operations = lambda: [op for op in listed() if op is not call]


def wait_for_scope(op: tf.Operation) -> None:
    """Gives `op` the control dependencies in force, which it lacks if an input of it has them."""
    waits = {
        each for scope in op.graph._control_dependencies_stack for each in scope.control_inputs
    }
    op._add_control_inputs(sorted(waits - set(op.control_inputs), key=lambda each: each.name))


def is_stateful(op: tf.Operation) -> bool:
    return op._is_stateful


@functools.lru_cache(1)
def _has_imported_loop(graph: Callable[[], Any], version: int) -> bool:
    entries = (each for each in graph().get_operations() if each.type == "Enter")
    return not all(map(control_flow_util.IsInWhileLoop, entries))


def is_in_v1_context(op: tf.Operation) -> bool:
    """Also if it may be: nothing says which ops are in a v1 loop that was imported."""
    if control_flow_util.IsInWhileLoop(op) or control_flow_util.IsInCond(op):
        return True
    return _has_imported_loop(weakref.ref(op.graph), op.graph.version)


def count_custom_results(op: tf.Operation) -> int:
    """How many inputs of `tf.custom_gradient`'s node are results. The rest are arguments."""
    try:
        inner = inspect.getclosurevars(ops.get_gradient_function(op)).nonlocals["tape_grad_fn"]
        return inspect.getclosurevars(inner).nonlocals["flat_result_len"]
    except (LookupError, TypeError):
        return len(op.inputs)


def is_gradient_body(graph: tf.Graph) -> bool:
    """Whether it is the gradient of a branch or a loop."""
    return hasattr(graph, "_forward_graph")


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


@contextlib.contextmanager
def without_op_callbacks() -> Iterator[None]:
    """Hides ops from `enable_check_numerics`, as a kernel's own arithmetic is hidden."""
    callbacks = context.context().op_callbacks  # This thread's own list.
    hidden, callbacks[:] = list(callbacks), []
    try:
        yield
    finally:
        callbacks[:] = hidden


def onednn_is_on() -> bool:
    """What TF_ENABLE_ONEDNN_OPTS says or, without it, what TensorFlow chose for this CPU."""
    return _pywrap_util_port.IsMklEnabled()


def local_task() -> str:
    """This process's part of a device name, such as /job:localhost/replica:0/task:0."""
    return context.context().host_address_space()


def is_in_a_cluster() -> bool:
    """Whether this process is one of several, as once it has a `MultiWorkerMirroredStrategy`."""
    return tf.DeviceSpec.from_string(local_task()).job != "localhost"


def skip_autograph(function: _Function) -> _Function:
    """Like `do_not_convert`, without a wrapper that every eager call would pay for.

    On a class, it covers instances that are given to `tf.function` or `map`.
    """
    function.autograph_info__ = None  # type: ignore[attr-defined]
    return function


def set_direction(metric: Any, higher_is_better: bool) -> None:
    """Tells `EarlyStopping` and the like, when their `mode` is "auto"."""
    metric._direction = "up" if higher_is_better else "down"


def values_of_metric(metric: Any, y_true: Any, y_pred: Any) -> Any:
    """What a `MeanMetricWrapper` takes the mean of."""
    return metric._fn(y_true, y_pred, **metric._fn_kwargs)


def replace_metric_updates(model: Any, update: Callable[..., None]) -> None:
    """Has `model` call `update(metric, y_true, y_pred, sample_weight)` for each compiled metric."""
    compiled = model._compile_metrics
    if compiled is None or "build" in vars(compiled):
        return

    @skip_autograph
    def update_all(group: Any, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        for metric in group.metrics:
            update(metric, y_true, y_pred, sample_weight)

    def replace() -> None:
        for group in filter(None, [*compiled._flat_metrics, *compiled._flat_weighted_metrics]):
            group.update_state = types.MethodType(update_all, group)

    @skip_autograph
    def build(y_true: Any, y_pred: Any) -> None:
        type(compiled).build(compiled, y_true, y_pred)
        replace()

    compiled.build = build
    if compiled.built:
        replace()


def slots_of(optimizer: Any, variable: tf.Variable, names: Sequence[str]) -> list[tf.Variable]:
    """A variable's own of each of those lists, which Keras's optimizers keep."""
    place = optimizer._get_variable_index(variable)
    return [getattr(optimizer, f"_{name}")[place].value for name in names]


def variables_built_for(optimizer: Any) -> list[Any]:
    return optimizer._trainable_variables


def copy_decay_exclusions(old: Any, new: Any, variables: Mapping[int, Any]) -> None:
    """Repeats an optimizer's `exclude_from_weight_decay`. `variables` has each new one by `id`."""
    old, new = (getattr(each, "inner_optimizer", each) for each in (old, new))
    if hasattr(old, "_exclude_from_weight_decay"):
        new.exclude_from_weight_decay([variables[key] for key in old._exclude_from_weight_decay])
        new._exclude_from_weight_decay_pattern = old._exclude_from_weight_decay_pattern


def compile_arguments(model: Any) -> dict[str, Any]:
    """What a model's `compile` was given, if it is compiled."""
    return dict(model._compile_config.config) if model.compiled else {}


def sublayers(layer: Any) -> list[Any]:
    return layer._flatten_layers(include_self=False)


def take_any_argument(layer: Any) -> None:
    """Has Keras hand a layer's `call` its arguments as they are, even if they are no tensors."""
    layer._allow_non_tensor_positional_args, layer._convert_input_args = True, False


def current_call(layer: Any) -> Any:
    """An object that lasts as long as the outermost call of a layer or model that is under way."""
    return layer._get_call_context()


def end_call(layer: Any) -> None:
    """Drops the `current_call`, if it began with this layer."""
    layer._maybe_reset_call_context()


def with_partitions(
    shape: tf.experimental.DynamicRaggedShape, values: tf.Tensor
) -> tf.Tensor | tf.RaggedTensor:
    """`values`, which has the inner shape of `shape`, under its row partitions."""
    return shape._add_row_partitions(values)
