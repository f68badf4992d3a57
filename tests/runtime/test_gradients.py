"""Differentiating a marked op does not bring its stock form back."""

import functools
import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context

from tests.support import assert_same, counting, crossed, shell
from tests.table import CASES, IDS, PORTABLE
from tf_onehot import layers, losses, multi_hot
from tools import toolchain

STOCK_WORK = {"UnsortedSegmentSum", "TensorScatterUpdate", "OneHot"}
SPECS = [tf.TensorSpec([None, 2], dtype) for dtype in (tf.int32, tf.float32)]


def loss(depth):
    return lambda ids, w: tf.reduce_sum(multi_hot(ids, depth, counts=True, weights=w) ** 2)


def with_tape(function):
    def differentiate(ids, w):
        with tf.GradientTape() as tape:
            tape.watch(w)
            value = function(ids, w)
        return tape.gradient(value, w)

    return differentiate


def in_a_branch(function):
    return lambda ids, w: tf.cond(w[0, 0] > 0, lambda: function(ids, w), lambda: 0.0)


WAYS = {
    "tape inside": lambda f: tf.function(with_tape(f), SPECS),
    "tape outside": lambda f: with_tape(tf.function(f, SPECS)),
    "tape around a call": lambda f: tf.function(with_tape(tf.function(f, SPECS)), SPECS),
    "tf.gradients": lambda f: tf.function(lambda x, w: tf.gradients(f(x, w), w)[0], SPECS),
    "cond": lambda f: tf.function(with_tape(in_a_branch(f)), SPECS),
}


def executed(function, *args):
    with tf.device("CPU"), context.collect_graphs(optimized=True) as graphs, counting() as ran:
        result = function(*args)
    return result, ran, {node.op for graph in graphs for node in graph.node}


@pytest.mark.parametrize("depth", [3, 50])
@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_the_gradient_of_weights_needs_only_our_kernel(way, depth):
    ids, weights = tf.constant(IDS), tf.reshape(tf.range(1.0, 9), [4, 2])
    gradient, ran, ops = executed(way(loss(depth)), ids, weights)
    assert_same(gradient, np.float32([[2, 4], [0, 8], [22, 22], [14 * (depth > 7), 16]]))
    assert ran == {"MultiHot": 1}
    assert "TfOnehot>MultiHot" in ops and not ops & STOCK_WORK


@pytest.mark.parametrize(
    "name", [name for name in PORTABLE if "0" not in name and "no " not in name]
)
def test_a_function_under_a_tape_needs_only_our_kernel(name):
    def scaled(ids, w):
        return tf.reduce_sum(tf.cast(CASES[name].call(ids), tf.float32) * w[0, 0])

    ids = tf.constant(IDS)
    gradient, ran, ops = executed(with_tape(tf.function(scaled, SPECS)), ids, tf.ones([4, 2]))
    assert gradient[0, 0] == np.sum(CASES[name].call(ids).numpy().astype(np.float32))
    assert ran[CASES[name].op] == 1 and not ops & STOCK_WORK


@functools.cache
def dense_layer():
    layer = layers.OneHotDense([2, 2], 2, use_bias=False)
    layer.build(None)
    return layer


# Each takes ids and floats of shape [4, 2].
DIFFERENTIABLE = {
    "multi_hot": lambda ids, x: multi_hot(ids, 3, counts=True, weights=x) ** 2,
    "OneHotDense": lambda ids, x: dense_layer().stateless_call([x], [], ids)[0] ** 2,
    "cross-entropy": lambda ids, x: losses.sparse_categorical_crossentropy(ids[:, 0], x, True),
    "Dice": lambda ids, x: losses.sparse_dice(ids[:, 0], x),
}
BODIES = {
    "cond": lambda f, x: tf.cond(x[0, 0] > 0, f, lambda: 0.0),
    "while": lambda f, x: tf.while_loop(
        lambda i, _: i < 1, lambda i, total: (i + 1, total + f()), (0, 0.0)
    )[1],
}


def twice(function):
    def both(ids, x):
        with tf.GradientTape(persistent=True) as outer:
            outer.watch(x)
            total = tf.reduce_sum(with_tape(function)(ids, x) ** 2)
        return outer.gradient(total, x, unconnected_gradients="zero")

    return both


TAPES = {
    "outside": (with_tape, lambda f: with_tape(tf.function(f, autograph=False))),
    "inside": (with_tape, lambda f: tf.function(with_tape(f), autograph=False)),
    "nested": (twice, lambda f: tf.function(twice(f), autograph=False)),
}


@pytest.mark.parametrize(
    ("body", "tape"),
    [("cond", "outside"), ("cond", "inside"), ("cond", "nested"), ("while", "outside")],
)
@crossed(name=DIFFERENTIABLE, is_captured=[False, True])
def test_a_body_may_capture_its_tensors_straight_from_outside(name, body, tape, is_captured):
    ids, x = tf.constant(IDS % 2), tf.reshape(tf.range(1.0, 9), [4, 2]) / 9

    def plain(given, x):
        return tf.reduce_sum(DIFFERENTIABLE[name](ids if is_captured else given, x))

    eagerly, traced = TAPES[tape]
    expected = eagerly(plain)(ids, x)
    actual = traced(lambda given, x: BODIES[body](lambda: plain(given, x), x))(ids, x)
    assert np.any(expected)
    np.testing.assert_allclose(tf.convert_to_tensor(actual), expected, 1e-5, 1e-6)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_second_derivatives_and_forward_mode(wrap):
    @wrap
    def derivatives(w):
        with tf.autodiff.ForwardAccumulator(w, tf.ones_like(w)) as accumulator:
            value = loss(3)([2, 2, -1], w)
        return accumulator.jvp(value), with_tape(with_tape(loss(3)))([2, 2, -1], w)

    slope, curvature = derivatives(tf.constant([1.0, 2, 4]))
    assert slope == 12
    assert_same(curvature, np.float32([4, 4, 0]))


def test_a_depth_that_turns_out_to_be_zero_gives_a_zero_gradient():
    traced = tf.function(lambda depth, w: with_tape(loss(depth))([0, 1], w))
    assert_same(traced(tf.constant(0), tf.ones([2])), np.float32([0, 0]))


@pytest.mark.parametrize("depth", [3, 50])
def test_a_loaded_graph_is_differentiated_through_its_stock_form(depth, tmp_path):
    module = tf.Module()
    module.f = tf.function(loss(depth), SPECS)
    tf.saved_model.save(module, tmp_path)
    assert b"_gradient_op_type" not in (tmp_path / "saved_model.pb").read_bytes()
    arguments = tf.constant(IDS), tf.reshape(tf.range(1.0, 9), [4, 2])
    expected = with_tape(loss(depth))(*arguments)
    assert_same(with_tape(tf.saved_model.load(tmp_path).f)(*arguments), expected)


@pytest.mark.slow
@pytest.mark.toolchain
def test_an_op_may_have_any_attrs_several_outputs_and_a_marked_gradient(tmp_path):
    flags = [*toolchain.find_flags()["glue"], "-O0", "-w", *tf.sysconfig.get_compile_flags()]
    build = ["-shared", "-fPIC", "tests/native/toy_ops.cc", "-o", tmp_path / "toy.so"]
    shell(*toolchain.find_compiler(), *flags, *build, *tf.sysconfig.get_link_flags())
    assert "all is well" in shell(sys.executable, "-m", "tests.runtime.toy", tmp_path / "toy.so")
