"""Runs a function fused and unfused."""

import contextlib

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

import tf_onehot
from tests.support import counting
from tf_onehot._runtime import switches

ENCODERS = {"OneHot", "DenseBincount", "TensorScatterUpdate"}
ENCODERS |= {f"TfOnehot>{name}" for name in ("OneHot", "OneHotColumns", "MultiHot")}


@contextlib.contextmanager
def fusion(ours=True, stock=False):
    switches.set_fusion(ours)
    tf_onehot.accelerate(stock, fuse=stock)
    try:
        with tf.device("CPU"):
            yield
    finally:
        switches.set_fusion(True)
        tf_onehot.accelerate(False)


@contextlib.contextmanager
def watching():
    """Gives `counting`'s dict, and a set that afterwards holds the encoders left in any graph."""
    left = set()
    with context.collect_graphs(optimized=True) as graphs, counting() as ran:
        yield ran, left
    left |= {node.op for graph in graphs for node in graph.node} & ENCODERS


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


def compare(function, *args, known=False, stock=False):
    """Checks that fusion changes nothing. Returns what ran then, and which encoders were left."""
    args = list(map(tf.constant, args))
    with fusion(ours=False), counting() as ran:
        expected = trace(with_gradients(function), args, known)(*args)
    assert not ran.keys() & {"Product", "ProductGradient", "EncodedShape"}
    with fusion(stock=stock), watching() as (ran, left):
        actual = trace(with_gradients(function), args, known)(*args)
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        # Stock rounds partial sums to the half types.
        error = {tf.float16: 1e-2, tf.bfloat16: 5e-2}.get(got.dtype, 1e-6)
        got, wanted = (x.numpy().astype(np.complex128) for x in (got, wanted))
        np.testing.assert_allclose(got, wanted, atol=error * np.abs(wanted).max(initial=0))
    return ran, left
