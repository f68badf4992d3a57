"""Inlines the calls that keep an encoding and its product apart, so that both are in one graph."""

import functools
import weakref
from collections.abc import Callable

import tensorflow as tf

from .._runtime import switches
from .._runtime.tf_private import (
    called_function,
    copy_op,
    is_in_v1_context,
    is_stateful,
    replace_call,
)
from .describe import Describer
from .encoders import is_encoder, make_describer
from .facts import attr, has_custom_gradient, live_ops, reach
from .products import MATMULS, products_to_fuse

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
# A function with any of these attrs must stay a call.
_BOUNDARIES = ("_XlaMustCompile", "_noinline", "_implements", "api_implements", "_tpu_replicate")


def _calls(graph: tf.Graph) -> list[tf.Operation]:
    return [op for op in graph.get_operations() if op.type in CALLS]


def _body(call: tf.Operation) -> tf.Graph:
    return called_function(call, call.get_attr("f").name)[0]


def _for_each_graph_once(test: Callable[[tf.Graph], bool]) -> Callable[[tf.Graph], bool]:
    """Every trace asks about the functions that it calls, so the answers are kept."""
    answers: weakref.WeakKeyDictionary[tf.Graph, dict[bool, bool]] = weakref.WeakKeyDictionary()

    @functools.wraps(test)
    def answer(graph: tf.Graph) -> bool:
        own, key = answers.setdefault(graph, {}), switches.current.fuse_stock
        if key not in own:
            own[key] = test(graph)
        return own[key]

    return answer


def _has_matmul(graph: tf.Graph) -> bool:
    is_here = any(op.type in MATMULS for op in graph.get_operations())
    return is_here or any(_has_matmul(_body(call)) for call in _calls(graph))


def _is_encoding(x: tf.Tensor, describer: Describer) -> bool:
    encoding = describer.describe(x)
    return encoding is not None and encoding.cost.gains(encoding.width, None)


def _calls_that_hide_fusion(graph: tf.Graph) -> list[tf.Operation]:
    calls, describer = _calls(graph), make_describer()
    hiding = (
        call
        for call in calls
        if _holds_unfused_encoding(_body(call))
        or any(_is_encoding(x, describer) for x in call.inputs)
    )
    return list(filter(can_inline, hiding))


@_for_each_graph_once
def _holds_unfused_encoding(body: tf.Graph) -> bool:
    """Whether it returns an encoding, or was loaded or traced with a product yet to be fused."""
    if any(map(is_encoder, body.get_operations())):
        describer, live = make_describer(), live_ops(body)
        if any(_is_encoding(x, describer) for x in body.outputs):
            return True
        # A dropout may be what kept the rewriter from a product, and would do so again.
        left = (each for each in products_to_fuse(body, describer) if each.result.op in live)
        if any(not each.encoding.dropouts for each in left):
            return True
    return bool(_calls_that_hide_fusion(body))


def can_inline(call: tf.Operation) -> bool:
    body, attrs = called_function(call, call.get_attr("f").name)
    settings = (attrs[name] for name in _BOUNDARIES if name in attrs)
    if any(each.b or not each.HasField("b") for each in settings):
        return False
    # A custom gradient holds on to tensors of the graph that it was made in.
    is_custom = any(
        op.type not in CALLS and has_custom_gradient(op) for op in body.get_operations()
    )
    return not (is_custom or is_in_v1_context(call) or any(attr(call, x) for x in _BOUNDARIES))


def _inline(call: tf.Operation) -> None:
    body = _body(call)
    results = body.outputs[: len(call.outputs)]  # A gradient may have added more since.
    effects = [*filter(is_stateful, body.get_operations()), *body.control_outputs]
    needed = reach([*(x.op for x in results), *effects], through_stock_forms=True)
    tensors = {x.ref(): given for x, given in zip(body.inputs, call.inputs, strict=True)}
    arguments, ends = {x.op for x in body.inputs}, {*effects, *(x.op for x in results)}
    copies: dict[tf.Operation, tf.Operation] = {}
    # The rewriter leaves ops out of order.
    pending = [op for op in reversed(body.get_operations()) if op in needed and op not in arguments]
    while pending:
        op = pending[-1]
        before = [*(x.op for x in op.inputs), *op.control_inputs]
        if missing := [each for each in before if each not in copies and each not in arguments]:
            pending += missing
        elif pending.pop() not in copies:
            waits = [copies[each] for each in op.control_inputs if each not in arguments]
            if op in ends or arguments.intersection(before):
                waits += call.control_inputs
            copies[op] = copy_op(op, [tensors[x.ref()] for x in op.inputs], waits, call)
            tensors |= {x.ref(): y for x, y in zip(op.outputs, copies[op].outputs, strict=True)}
    done = tf.group([copies[op] for op in effects], name=f"{call.name}_inlined/done")
    replace_call(call, [tensors[x.ref()] for x in results], done)


def inline_calls(graph: tf.Graph) -> None:
    """`graph` is the default one. Calls that hide nothing are left as they are."""
    calls = _calls_that_hide_fusion(graph)
    if not calls or not _has_matmul(graph):
        return
    # The gradient of a call is a call too, and takes the gradient of the encoding.
    backward = [call for call in _calls(graph) if "__backward_" in call.get_attr("f").name]
    calls = list(dict.fromkeys([*calls, *filter(can_inline, backward)]))
    for call in calls:
        _inline(call)
    inline_calls(graph)
