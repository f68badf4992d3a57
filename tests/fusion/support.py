"""Runs a function fused and unfused."""

import contextlib
from unittest import mock

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

import tf_onehot
from tests.support import counting, with_edited_markers
from tf_onehot._runtime import switches

ENCODERS = {"OneHot", "DenseBincount", "RaggedBincount", "TensorScatterUpdate"}
ENCODERS |= {f"TfOnehot>{name}" for name in ("OneHot", "OneHotColumns", "MultiHot")}


@contextlib.contextmanager
def fusion(ours=True, stock=False):
    tf_onehot.accelerate(stock, fuse=stock)
    try:
        with mock.patch.object(switches.current, "fuse", ours), tf.device("CPU"):
            yield
    finally:
        tf_onehot.accelerate(False)


def stock_tensors(concrete):
    """The op and static shape of each tensor that a runtime with no pass computes."""
    pending, seen = [x.op for x in concrete.outputs], set()
    while pending:
        if (op := pending.pop()) not in seen:
            seen.add(op)
            pending += [x.op for x in op.inputs]
            if op.type.endswith("While"):
                pending += [x.op for x in op._body_graph.outputs]
    return [(op.type, x.shape) for op in seen for x in op.outputs]


@contextlib.contextmanager
def watching():
    """Gives `counting`'s dict, and a set that afterwards holds the encoders left in any graph."""
    left = set()
    with context.collect_graphs(optimized=True) as graphs, counting() as ran:
        yield ran, left
    nodes = [node for graph in graphs for node in graph.node]
    # The rewriter's own ops scatter too, but only ids.
    left |= {node.op for node in nodes if "_fused/" not in node.name} & ENCODERS


def whole_numbers(*shape, dtype=tf.float32):
    """Small, so that sums in any order are equal."""
    return tf.cast(np.random.default_rng(shape).integers(-3, 4, shape), dtype)


def with_gradients(function):
    """Also gives the gradient for each float argument, from an upstream that varies."""

    def both(*args):
        floats = [x for x in args if x.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(floats)
            result = function(*args)
        upstream = tf.reshape(tf.range(tf.size(result)) % 5 - 2, tf.shape(result))
        gradients = tape.gradient(result, floats, tf.cast(upstream, result.dtype))
        return [result, *(tf.convert_to_tensor(x) for x in gradients if x is not None)]

    return both


def trace(function, args, known=False):
    """Unless it is `known`, the first axis of the ids and of anything as long is not."""
    batch = None if known else args[0].shape[0]
    shapes = [[None, *x.shape[1:]] if x.shape[:1] == [batch] else x.shape for x in args]
    specs = [tf.TensorSpec(shape, x.dtype) for shape, x in zip(shapes, args, strict=True)]
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def assert_close(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        # Stock rounds partial sums to the half types.
        error = {tf.float16: 1e-2, tf.bfloat16: 5e-2}.get(got.dtype, 1e-6)
        got, wanted = (x.numpy().astype(np.complex128) for x in (got, wanted))
        np.testing.assert_allclose(got, wanted, atol=error * np.abs(wanted).max(initial=0))


def unfused(function, *args, known=False):
    with fusion(ours=False), counting() as ran:
        expected = trace(function, args, known)(*args)
    assert not ran.keys() & {"Product", "ProductGradient"}
    return expected


def compare(function, *args, known=False, stock=False):
    """Checks that fusion changes nothing. Returns what ran then, and which encoders were left.

    The fused graph must also give the same on stock kernels alone.
    """
    args, both = list(map(tf.constant, args)), with_gradients(function)
    expected = unfused(both, *args, known=known)
    with fusion(stock=stock):
        concrete = trace(both, args, known)
        assert_close(without_markers(concrete)(*args), expected)
        with watching() as (ran, left):
            assert_close(concrete(*args), expected)
    return ran, left


def without_markers(concrete):
    return with_edited_markers(concrete, lambda node: node.attr.pop("_tf_onehot_op"))
