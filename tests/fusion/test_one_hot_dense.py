"""`OneHotDense` is `OneHotColumns` and then `Dense`, everywhere."""

import warnings

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from tests import reference
from tests.fusion.support import stock_tensors, whole_numbers, with_gradients
from tests.support import FLOATS, assert_same, counting, every_mode, main_modes, run
from tf_onehot.layers import OneHotColumns, OneHotDense

IDS = np.int32([[0, 2], [-1, 1], [1, 3], [2, 0], [1, 1]])
DEPTHS = [2, 3]
KERNEL, BIAS = whole_numbers(5, 4).numpy(), whole_numbers(4).numpy()


def make_layer(**options):
    layer = OneHotDense(DEPTHS, 4, "relu", **options)
    layer.build((None, 2))
    layer.set_weights([KERNEL, BIAS])
    return layer


def expected(ids, **options):
    return np.maximum(reference.one_hot_columns(ids, DEPTHS, **options) @ KERNEL + BIAS, 0)


@every_mode
@pytest.mark.parametrize(
    "ids", [IDS, IDS[0], IDS[:0], np.stack([IDS, IDS - 1]), IDS / 2], ids=np.shape
)
def test_values(ids, mode):
    layer = make_layer(ignore_index=2)
    assert_same(run(mode, lambda x: layer(x), ids), expected(ids, ignore_index=2))


@main_modes
@pytest.mark.parametrize("dtype", FLOATS, ids=lambda dtype: dtype.name)
def test_gradients_equal_those_of_the_two_layers(dtype, mode):
    layer = make_layer(dtype=dtype.name)
    dense = keras.layers.Dense(4, "relu", dtype=dtype.name)
    dense.build((None, 5))
    dense.set_weights(layer.get_weights())

    def gradients(call, weights, x):
        with tf.GradientTape() as tape:
            loss = call(x) ** 2
        return tape.gradient(loss, weights)[0]

    encode = OneHotColumns(DEPTHS, dtype=dtype.name)
    wanted = gradients(lambda x: dense(encode(x)), dense.weights, IDS)
    with counting() as ran:
        assert_same(run(mode, lambda x: gradients(layer, layer.weights, x), IDS), wanted)
    assert ran == ({} if mode in ("xla", "stock") else {"Product": 1, "ProductGradient": 1})


@main_modes
def test_second_derivatives(mode):
    def curvature(product):
        slope = with_gradients(lambda x, w: product(x, w) ** 2)
        return lambda x, w: with_gradients(lambda x, w: slope(x, w)[1])(x, w)[1]

    layer = OneHotDense(DEPTHS, 4, use_bias=False)
    layer.build(None)
    ours = curvature(lambda x, w: layer.stateless_call([w], [], x)[0])
    stock = curvature(lambda x, w: reference.one_hot_columns(IDS, DEPTHS) @ w)
    assert_same(run(mode, ours, IDS, KERNEL), stock(tf.constant(IDS), tf.constant(KERNEL)))


@main_modes
def test_a_bad_id_reads_no_weight(mode):
    layer = make_layer()
    layer.kernel.assign(np.full([5, 4], np.nan))
    assert_same(run(mode, lambda x: layer(x), [[-1, 3]]), np.maximum(BIAS, 0)[None])


def test_ids_as_users_hold_them():
    table = pd.DataFrame({"a": pd.array([0, None, 1], "Int64"), "b": [2.0, 1, np.nan]})
    assert_same(make_layer()(table), expected(np.int32([[0, 2], [-1, 1], [1, -1]])))
    assert_same(make_layer()([[2**32, 1]]), expected(np.int32([[-1, 1]])))
    ragged = make_layer()(tf.RaggedTensor.from_row_lengths(IDS, [2, 0, 3]))
    assert_same(ragged.flat_values, expected(IDS))
    assert ragged.row_lengths().numpy().tolist() == [2, 0, 3]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: OneHotDense([0], 4), ValueError, "`depths` must add up"),
        (lambda: OneHotDense([2, -1], 4), ValueError, "depths"),
        (lambda: OneHotDense([2], 4, dtype="int32"), TypeError, "`dtype` must be a float"),
        (lambda: make_layer()(IDS[:, :1]), ValueError, "one column for each"),
        (lambda: make_layer()(keras.Input([3])), ValueError, "one column for each"),
        (lambda: make_layer(strict=True)(IDS), tf.errors.InvalidArgumentError, "got -1"),
        (lambda: make_layer().quantize("int8", type_check=False), NotImplementedError, "quantised"),
        (  # Keras 3.12 refuses it before we do.
            lambda: make_layer(dtype="int8_from_float32"),
            (NotImplementedError, ValueError),
            "cannot be quantised|Cannot quantize",
        ),
        (
            lambda: setattr(make_layer(), "dtype_policy", "int8_from_float32"),
            NotImplementedError,
            "cannot be quantised",
        ),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
def test_it_trains_and_is_saved(policy, jit, tmp_path):
    ids = np.int32([[301, 0], [300, 0], [301, 1], [300, 1]])  # bfloat16 would round 301.
    options = {"kernel_regularizer": keras.regularizers.L2(1e-4), "ignore_index": 1}
    layer = OneHotDense([400, 2], 1, dtype=policy, **options)
    model = keras.Sequential([keras.Input([2], dtype="int32"), layer])
    model.compile(keras.optimizers.SGD(0.3), "mse", jit_compile=jit)
    model.fit(
        tf.data.Dataset.from_tensors((ids, ids[:, :1] % 2)).repeat(60), shuffle=False, verbose=0
    )
    assert model(ids).dtype == model.outputs[0].dtype == layer.compute_dtype
    np.testing.assert_allclose(np.float32(model(ids)), ids[:, :1] % 2, atol=0.02)

    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.layers[0].get_config() == layer.get_config()
    assert_same(loaded(ids), model(ids))


@pytest.mark.parametrize("outer", ["alone", "float32", "mixed"])
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_casts_no_kernel(policy, outer):
    call = layer = make_layer(dtype=policy)
    if outer != "alone":
        call = keras.Sequential([keras.Input([2], dtype="int32"), layer])
        call.dtype_policy = policy if outer == "mixed" else outer
    concrete = tf.function(call).get_concrete_function(tf.TensorSpec([None, 2], tf.int32))
    assert ("Cast", KERNEL.shape) not in stock_tensors(concrete)
    assert_same(concrete(IDS), tf.cast(expected(IDS), layer.compute_dtype))


def test_quantising_a_model_leaves_it_in_floats():
    model = keras.Sequential([keras.Input([2], dtype="int32"), make_layer(), keras.layers.Dense(1)])
    before = model(IDS)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model.quantize("int8")
    assert [layer.kernel.dtype for layer in model.layers] == ["float32", "int8"]
    np.testing.assert_allclose(model(IDS), before, atol=0.2)


def test_lora_trains_only_its_factors():
    layer = make_layer()
    layer.enable_lora(1)
    with tf.GradientTape() as tape:
        result = layer(IDS)
    assert_same(result, expected(IDS))
    assert np.any(tape.gradient(result, layer.lora_kernel_b))
