"""Checks the dispatch on tests/native/toy_ops.cc: `python -m tests.runtime.toy LIBRARY`."""

import sys

import numpy as np
import tensorflow as tf

from tests.support import assert_same, executed_ops, run
from tf_onehot._runtime.dispatch import Op
from tf_onehot._runtime.signature import Signature

MINUS = '"minus"\n'  # The marker's text must quote this.
library = tf.load_op_library(sys.argv[1])


def stock(x, scale, mode, shifts, **_):
    return [tf.square(x) * (-scale if mode == MINUS else scale), x + sum(shifts)]


def gradient(upstream, result, x, scale, mode, **_):
    factor = -2 * scale if mode == MINUS else 2 * scale
    return {"x": toy_grad((x, upstream[0]), factor=factor) + upstream[1]}


ATTRS = "scale: float, mode: string, shifts: list(float), notes: list(string), size: shape"
toy = Op(
    Signature("TfOnehot>Toy", "x: float", ATTRS, outputs=2),
    stock,
    differentiable=["x"],
    gradient=gradient,
    library=library,
)
toy_grad = Op(
    Signature("TfOnehot>ToyGrad", "x: float, upstream: float", "factor: float"),
    lambda x, upstream, factor: x * upstream / (1 / factor),
    differentiable=["x", "upstream"],
    library=library,
)


def call(x):
    return toy((x,), scale=0.25, mode=MINUS, shifts=[0.5, 1], notes=["a"], size=[2])


def first(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        square, shifted = call(x)
    return square, shifted, tape.gradient([square, shifted], x)


def second(x):
    with tf.GradientTape() as outer:
        outer.watch(x)
        slope = first(x)[2]
    return outer.gradient(slope, x)


def forward(x):
    with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as accumulator:
        square, _ = call(x)
    return accumulator.jvp(square)


x = tf.constant([2.0, -4.0])
for mode in ("eager", "graph", "dynamic", "data", "xla", "stock"):
    assert_same(run(mode, first, x, kernel=False), np.float32([[-1, -4], [3.5, -2.5], [0, 3]]))
    assert_same(run(mode, second, x, kernel=False), np.float32([-0.5, -0.5]))
    assert_same(run(mode, forward, x, kernel=False), np.float32([-1, 2]))

for function in (first, lambda x: tf.gradients(call(x)[0], x) + list(call(x))):
    executed = executed_ops(function, x)
    assert {"TfOnehot>Toy", "TfOnehot>ToyGrad"} <= executed, executed
    assert not executed & {"Square", "Mul", "RealDiv"}, executed
print("all is well")
