"""Where TensorFlow puts a call on a GPU, by the real registry, and what it copies to the host.

Stock CUDA kernels cannot run on the mock. So the call goes in a branch that is not taken, which
is placed, optimised and partitioned all the same. To learn each tensor's size, the partitions are
then joined again and run on the CPU.
"""

import functools
import re
import sys
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import kernels, op_def_registry


class Placement(NamedTuple):
    ops: dict[str, set[str]]  # On "CPU" and on "GPU".
    to_host: dict[str, int]  # The size of each tensor that leaves device memory, by its readers.


@functools.cache
def _gpu_kernels(op):
    return [
        k
        for k in kernels.get_registered_kernels_for_op(op).kernel
        if k.device_type in ("GPU", "DEFAULT")
    ]


def _host_arguments(node):
    def allows(constraint):
        given = node.attr[constraint.name]
        return set(given.list.type or [given.type]) <= set(constraint.allowed_values.list.type)

    matching = [k for k in _gpu_kernels(node.op) if not k.label and all(map(allows, k.constraint))]
    return max(matching, key=lambda k: (k.device_type == "GPU", k.priority)).host_memory_arg


def _is_on_host(node, side, index):
    """Whether a node takes an "input_arg", or gives an "output_arg", in host memory."""
    if "GPU" not in node.device:
        return True
    for argument in getattr(op_def_registry.get(node.op), side):
        if argument.number_attr:
            index -= node.attr[argument.number_attr].i
        else:
            index -= (
                len(node.attr[argument.type_list_attr].list.type) if argument.type_list_attr else 1
            )
        if index < 0:
            return argument.name in _host_arguments(node)
    raise IndexError(node.name)


def _join(partitions):
    """The nodes by name, with each Send and Recv replaced by a plain edge."""
    nodes = {node.name: node for graph in partitions for node in graph.node}
    sent = {n.attr["tensor_name"].s: n.input[0] for n in nodes.values() if n.op.endswith("Send")}
    received = {
        n.name: sent[n.attr["tensor_name"].s] for n in nodes.values() if n.op.endswith("Recv")
    }
    joined = {name: node for name, node in nodes.items() if not node.op.endswith(("Send", "Recv"))}
    for node in joined.values():
        for i, name in enumerate(node.input):
            if source := received.get(name.lstrip("^")):
                node.input[i] = "^" + source.partition(":")[0] if name[0] == "^" else source
    return joined


def _sizes(nodes, tensors, feeds):
    graph = tf.compat.v1.GraphDef()
    values = {f"{name}:0": value for name, value in feeds.items() if name in nodes}
    graph.versions.producer = tf.version.GRAPH_DEF_VERSION
    for node in nodes.values():
        if node.op == "_Arg":
            graph.node.add(name=node.name, op="Placeholder", attr={"dtype": node.attr["T"]})
        elif node.op != "_Retval":
            public = {name: value for name, value in node.attr.items() if name[0] != "_"}
            graph.node.add(name=node.name, op=node.op, input=node.input, attr=public)
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), tf.device("CPU"):
        tf.import_graph_def(graph, name="")
        with tf.compat.v1.Session(config=config) as session:
            return {name: np.size(x) for name, x in session.run(tensors, values).items()}


def place(function, *arrays, shape_is_known=True):
    """`function` takes the arrays as tensors, and gives any number of results."""

    def branch(*inputs):
        results = tf.nest.flatten(function(*inputs), expand_composites=True)
        # Read on the GPU, as by a model. Grappler would move a cast across a reshape.
        return tf.add_n(
            [tf.reduce_sum(tf.cast(tf.identity_n([x, x])[0], tf.float32)) for x in results]
        )

    names = [f"x{i}" for i in range(len(arrays))]
    tensors = list(map(tf.constant, arrays))
    specs = [
        tf.TensorSpec(x.shape if shape_is_known else [None, *x.shape[1:]], x.dtype, name)
        for x, name in zip(tensors, names, strict=True)
    ]
    traced = tf.function(
        lambda is_taken, *x: tf.cond(is_taken, lambda: branch(*x), lambda: 0.0), autograph=False
    ).get_concrete_function(tf.TensorSpec([], tf.bool, "is_taken"), *specs)
    context.enable_run_metadata()
    with tf.device("GPU:0"):
        traced(tf.constant(False), *tensors)
    graphs = context.export_run_metadata().function_graphs[-1]
    context.disable_run_metadata()

    nodes, readers, in_loops = _join(graphs.partition_graphs), {}, {}
    for node in nodes.values():
        for i, name in enumerate(x for x in node.input if x[0] != "^"):
            source, _, index = name.partition(":")
            is_copied = _is_on_host(node, "input_arg", i) and not _is_on_host(
                nodes[source], "output_arg", int(index or 0)
            )
            if not is_copied or node.op in ("_Retval", "LoopCond"):
                continue
            edge = f"{nodes[source].op} to {node.op}: {node.name}"
            if not re.search("/while/(body|cond)/", source):
                readers[edge] = f"{source}:{index or 0}"
            elif nodes[source].op != "Const":
                in_loops[edge] = sys.maxsize  # A session cannot fetch it, so it counts as large.
    feeds = {"is_taken": True, **dict(zip(names, arrays, strict=True))}
    ops = {kind: {n.op for n in nodes.values() if kind in n.device} for kind in ("CPU", "GPU")}
    return Placement(ops, _sizes(nodes, readers, feeds) | in_loops)
