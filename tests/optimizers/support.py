"""The namesakes with untouched rows put back, and ways to take steps beside them."""

import contextlib
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

from tests.support import HAS_LIBRARY, counting
from tf_onehot._runtime import dispatch, marker
from tf_onehot._update import gradients
from tf_onehot.optimizers import LazyAdagrad, LazyAdam, LazyFtrl

REGULARISED = {
    "l1_regularization_strength": 0.3,
    "l2_regularization_strength": 0.2,
    "l2_shrinkage_regularization_strength": 0.1,
    "beta": 0.4,
}
KINDS = {
    "adam": (LazyAdam, {"beta_1": 0.8, "beta_2": 0.7, "epsilon": 0.01}),
    "amsgrad": (LazyAdam, {"amsgrad": True, "beta_2": 0.5, "epsilon": 0.01}),
    "adagrad": (LazyAdagrad, {"initial_accumulator_value": 0.3, "epsilon": 0.01}),
    "ftrl": (LazyFtrl, REGULARISED),
    "ftrl of another power": (LazyFtrl, {"learning_rate_power": -0.3}),
}


class PutsBack:
    def apply(self, grads, trainable_variables=None):
        super().apply(list(map(tf.convert_to_tensor, grads)), trainable_variables)

    def update_step(self, gradient, variable, learning_rate):
        if len(variable.shape) != 2:
            return super().update_step(gradient, variable, learning_rate)
        lists = "_momentums", "_velocities", "_velocity_hats", "_accumulators", "_linears"
        place = self._get_variable_index(variable)
        own = [variable, *(getattr(self, x)[place] for x in lists if hasattr(self, x))]
        old = [x.numpy().copy() for x in own]
        super().update_step(gradient, variable, learning_rate)
        is_touched = np.any(gradient != 0, 1, keepdims=True)
        for each, before in zip(own, old, strict=True):
            each.assign(np.where(is_touched, each.numpy(), before))


def lazy_and_reference(kind, rate=0.1, **more):
    """The reference runs only eagerly."""
    lazy, options = KINDS[kind]
    namesake = getattr(keras.optimizers, lazy.__name__.removeprefix("Lazy"))
    reference = type("Reference", (PutsBack, namesake), {})
    return lazy(rate, **options, **more), reference(rate, **options, **more)


def all_are_large():
    return mock.patch.object(gradients, "FEWEST_CELLS", 0)


def without_our_two(results, call, *rest):
    is_ours = call.name.endswith(("RowGradient", "UpdateRows"))
    return list(results) if is_ours else marker.mark(results, call, *rest)


@contextlib.contextmanager
def stepping(mode, step, *example):
    """Gives `step` in that mode, and afterwards what ran. "stock" traces no markers for it."""
    specs = [tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in example]
    if mode != "eager":
        step = tf.function(step, None if mode == "graph" else specs, jit_compile=mode == "xla")
    mark = without_our_two if mode == "stock" else marker.mark
    with tf.device("CPU"), mock.patch.object(dispatch, "mark", mark), counting() as ran:
        yield step, ran
    assert ("UpdateRows" in ran) == (HAS_LIBRARY and mode not in ("xla", "stock"))


def assert_close(actual, expected, error=2e-5):
    assert len(actual) == len(expected)
    for x, y in zip(actual, expected, strict=True):
        x, y = (np.asarray(each.numpy(), np.float64) for each in (x, y))
        np.testing.assert_allclose(x, y, error, error * np.abs(np.nan_to_num(y)).max(initial=0))
