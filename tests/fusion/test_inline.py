"""A call is inlined where it keeps an encoding from its product, and means the same then."""

import gc

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.fusion.support import (
    assert_close,
    fusion,
    stock_tensors,
    trace,
    watching,
    whole_numbers,
    with_gradients,
)
from tests.runtimes import every_runtime
from tests.support import counting
from tf_onehot import explain, layers, multi_hot, one_hot

DEPTH = 5000
IDS = tf.constant([[0, 2], [-1, 1], [2, 2], [4999, 0], [5000, 7]])
ARGS = IDS, whole_numbers(5, 2), whole_numbers(2 * DEPTH + 2, 3)


def function(call, **options):
    return tf.function(call, autograph=False, **options)


def encode(x, d):
    first = tf.cond(x[0, 0] >= 0, lambda: x[:, 0], lambda: x[:, 1])
    return tf.concat([one_hot(first, DEPTH), d * d, multi_hot(x, DEPTH, counts=True, weights=d)], 1)


def dropped(x, d):
    return tf.nn.experimental.stateless_dropout(encode(x, d), 0.0001, [1, 2])


def collected(x):
    gc.collect()
    return x


APART = {
    "the encoder": lambda x, d, w: collected(function(encode)(x, d)) @ w,
    "two deep": lambda x, d, w: function(lambda *a: function(encode)(*a) * 2)(x, d) @ w,
    "the product": lambda x, d, w: function(tf.matmul)(encode(x, d), w),
    "both": lambda x, d, w: function(tf.matmul)(function(encode)(x, d), w),
    "called twice": lambda x, d, w: (f := function(encode))(x, d) @ w + f(x + 1, d) @ w,
    "with dropout": lambda x, d, w: function(dropped)(x, d) @ w,
}


@pytest.mark.parametrize("tape", ["inside", "outside"])
@pytest.mark.parametrize("name", APART)
def test_values_and_gradients(name, tape):
    call = function(with_gradients(APART[name])) if tape == "inside" else function(APART[name])
    with fusion(), watching() as (ran, left):
        actual = call(*ARGS) if tape == "inside" else with_gradients(call)(*ARGS)
    assert ran.keys() == {"Product", "ProductGradient"} and not left
    assert_close(actual, with_gradients(APART[name])(*ARGS))


def test_no_gradient_of_batch_by_width_is_left():
    concrete = trace(with_gradients(APART["the encoder"]), ARGS, known=True)
    assert [5, 2 * DEPTH + 2] not in [shape for _, shape in stock_tensors(concrete)]


@pytest.mark.parametrize(
    "inner",
    [
        function(lambda x: one_hot(x, DEPTH), jit_compile=True),
        function(lambda x: one_hot(x, DEPTH), experimental_attributes={"_noinline": True}),
        function(lambda x: one_hot(x + tf.cast(tf.nn.silu(0.0), x.dtype), DEPTH)),
        function(lambda x: tf.pad(one_hot(x, 3), [[0, 0], [0, DEPTH - 3]])),
    ],
    ids=["compiled", "marked as not to be", "with a custom gradient", "with no encoding to give"],
)
def test_other_calls_stay(inner):
    concrete = trace(lambda x, w: inner(x[:, 0]) @ w[:DEPTH], (IDS, ARGS[2]))
    assert {"PartitionedCall", "MatMul"} <= dict(stock_tensors(concrete)).keys()


def test_side_effects_happen_once_and_in_order(tmp_path):
    module = tf.Module()
    module.count = count = tf.Variable(0)

    @function
    def counted(x):
        ids = x + count.read_value()
        count.assign(count * 10 + 2)
        return one_hot(ids, DEPTH)

    def outer(x):
        count.assign(1)
        result = counted(x) @ tf.range(float(DEPTH))[:, None]
        count.assign(count * 10 + 3)
        return result

    module.call = function(outer, input_signature=[tf.TensorSpec([None], tf.int32)])
    tf.saved_model.save(module, tmp_path)
    for each in (module, tf.saved_model.load(tmp_path)):
        with fusion(), counting() as ran:
            assert each.call([4]) == 5 and each.count == 123
        assert ran == {"Product": 1}


@pytest.fixture(scope="module")
def saved_unfused(tmp_path_factory):
    ids, path = keras.Input([2], dtype="int32"), tmp_path_factory.mktemp("unfused")
    encoder = layers.OneHotColumns([DEPTH] * 2, strict=True)
    model = keras.Model(ids, keras.layers.Dense(3)(encoder(ids)))
    with fusion(ours=False):
        model.export(path, verbose=False)
    return model, tf.saved_model.load(path)


def test_a_model_that_was_saved_unfused_is_fused_wherever_it_is_traced(saved_unfused):
    (model, loaded), ids = saved_unfused, IDS % 9
    signature = loaded.signatures["serving_default"]
    for call, op in [
        (loaded.serve, "Product"),
        (function(lambda x: signature(x)["output_0"]), "Product"),
        (signature, "OneHotColumns"),
    ]:
        with fusion(), counting() as ran:
            result = tf.nest.flatten(call(ids))[0]
        np.testing.assert_allclose(result, model(ids), atol=1e-6)
        (record,) = explain(call, ids)
        assert op in ran and record.fused == (op == "Product")
        with pytest.raises(tf.errors.InvalidArgumentError, match="whole numbers"):
            call(IDS)
    assert "inside a `tf.function`" in record.reason


def test_a_loaded_model_trains(saved_unfused):
    (model, loaded), ids = saved_unfused, IDS % 9

    def gradient(call, kernel):
        with tf.GradientTape() as tape:
            result = tf.square(call(ids))
        return tape.gradient(result, kernel)

    signature = loaded.signatures["serving_default"]
    with fusion(), watching() as (ran, left):
        actual = function(
            lambda: gradient(lambda x: signature(x)["output_0"], loaded.trainable_variables[0])
        )()
    assert "ProductGradient" in ran and not left
    assert_close([actual], [gradient(model, model.trainable_variables[0])])


@every_runtime
def test_a_loaded_strict_encoder_still_gives_nan_where_checks_are_dropped(convert, tmp_path):
    spec, module = tf.TensorSpec([None], tf.int32), tf.Module()
    module.encode = function(lambda x: one_hot(x, DEPTH, strict=True), input_signature=[spec])
    tf.saved_model.save(module, tmp_path)
    loaded = tf.saved_model.load(tmp_path)

    def product(x):
        return loaded.encode(x) @ np.arange(DEPTH, dtype=np.float32)[:, None]

    assert explain(product, np.int32([1]))[0].fused
    np.testing.assert_array_equal(convert(product, spec)(np.int32([7, -1])), [[7], [np.nan]])
