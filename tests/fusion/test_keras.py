"""Keras's own training graphs are fused whole."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from tests.fusion.support import fusion, watching
from tests.support import counting, crossed, run_on_two_cpus
from tf_onehot import explain
from tf_onehot.layers import CategoryEncoding, OneHot, OneHotColumns


def with_numbers(encodings, x):
    """The numbers pass through a layer with weights, which needs the concat's gradient."""
    numbers = layers.Dense(2)(keras.ops.cast(x % 3, "float32"))
    return layers.Concatenate()([*encodings, numbers])


def lookup(n, mode):
    return layers.IntegerLookup(n, output_mode=mode, vocabulary=[1, 2, 3], pad_to_max_tokens=True)


def feature_space(x, n):
    features = {
        name: keras.utils.FeatureSpace.integer_hashed(n // 2, output_mode="one_hot")
        for name in "ab"
    }
    space = keras.utils.FeatureSpace(features, crosses=[("a", "b")], crossing_dim=n // 2)
    encode = keras.Model(space.get_inputs(), space.get_encoded_features())
    return encode({"a": x[:, :1], "b": x[:, 1:]})


# Each takes ids of two columns, and a depth.
OURS = {
    "columns": lambda x, n: OneHotColumns([n, 3], strict=True)(x),
    "bag": lambda x, n: CategoryEncoding(n, "count")(x),
    "with numbers": lambda x, n: with_numbers([OneHotColumns([n, 3])(x)], x),
    "many with numbers": lambda x, n: with_numbers([OneHot(n // 4)(x[:, 0]) for _ in range(17)], x),
    "Flatten": lambda x, n: layers.Flatten()(OneHot(n)(x)),
    "rank 3": lambda x, n: OneHot(n)(x),
}
STOCK = {
    "one_hot for each column": lambda x, n: layers.Concatenate()(
        [layers.CategoryEncoding(n, "one_hot")(x[:, i]) for i in range(2)]
    ),
    "lookups": lambda x, n: with_numbers([lookup(n, "one_hot")(x[:, i]) for i in range(2)], x),
    "multi_hot": lambda x, n: layers.CategoryEncoding(n, "multi_hot")(x),
    "count": lambda x, n: layers.CategoryEncoding(n, "count")(x),
    "counting lookup": lambda x, n: lookup(n, "count")(x),
    "Hashing": lambda x, n: layers.Hashing(n, output_mode="multi_hot")(x),
    "FeatureSpace": feature_space,
}
MODELS = OURS | STOCK
# Lookups, hashing and `strict` keep Keras from using XLA.
COMPILED = ["bag", "with numbers", "Flatten", "rank 3", "one_hot for each column", "multi_hot"]


def make_model(name, depth, jit_compile=False, **options):
    keras.utils.set_random_seed(0)
    ids = keras.Input([2], dtype="int32")
    hidden = layers.Flatten()(layers.Dense(2, "tanh")(MODELS[name](ids, depth)))
    model = keras.Model(ids, layers.Dense(1, dtype="float32")(hidden))
    model.compile(keras.optimizers.SGD(0.1), "mse", jit_compile=jit_compile, **options)
    return model


def use(model, rows=22, batch=8):
    """Fits, evaluates and predicts. The last batch is shorter."""
    ids = np.random.default_rng(0).integers([40, 3], size=(rows, 2), dtype=np.int32)
    batches = tf.data.Dataset.range(0, rows, batch).map(lambda i: tf.constant(ids)[i : i + batch])
    data = batches.map(lambda x: (x, tf.cast(x[:, :1] % 2, tf.float32)))
    before = model.get_weights()
    model.fit(data, shuffle=False, verbose=0)
    assert not any(map(np.array_equal, before, model.get_weights()))
    return [model.evaluate(data, verbose=0), model.predict(data, verbose=0), *model.get_weights()]


@functools.cache
def unfused(name, policy, **options):
    with fusion(ours=False):
        return use(make_model(name, 1000, **options))


def check(name, error=1e-5, replicas=1, **options):
    expected = unfused(name, keras.config.dtype_policy().name, **options)
    with fusion(stock=name in STOCK), watching() as (ran, left):
        actual = use(make_model(name, 1000, **options))
    assert (ran["Product"], ran["ProductGradient"], left) == (9 * replicas, 3 * replicas, set())
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=error)


@pytest.mark.parametrize("name", MODELS)
def test_fit_evaluate_and_predict(name):
    check(name)


@pytest.mark.parametrize("name", COMPILED)
def test_xla_gives_the_same_weights(name):
    expected = unfused(name, "float32")
    with fusion(stock=name in STOCK):
        actual = use(make_model(name, 1000, jit_compile=True))
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_no_tensor_of_batch_by_depth_is_left(name):
    """Any such tensor would take a terabyte."""
    with fusion(stock=name in STOCK), counting() as ran:
        use(make_model(name, 2**20), rows=2**18, batch=2**18)
    assert ran["ProductGradient"] == 1


@pytest.mark.parametrize("name", COMPILED)
def test_nor_under_xla(name):
    with fusion(stock=name in STOCK), counting() as ran:
        model = make_model(name, 2**20, jit_compile=True)
        use(model, rows=2**18, batch=2**18)
    assert model.jit_compile and not ran


@pytest.mark.parametrize("width", [40, 700])
def test_a_feature_space_is_fused_at_any_width_that_gains(width):
    features = {f"f{i}": keras.utils.FeatureSpace.integer_hashed(width) for i in range(8)}
    space = keras.utils.FeatureSpace(features)
    model = keras.Model(space.get_inputs(), layers.Dense(1)(space.get_encoded_features()))
    data = {name: np.arange(5, dtype=np.int32)[:, None] for name in features}
    with fusion(stock=True), watching() as (ran, left):
        result = model.predict_on_batch(data)
    assert (ran, left) == ({"Product": 1}, set())
    np.testing.assert_allclose(result, model(data), atol=1e-6)


@crossed(policy=["mixed_float16", "mixed_bfloat16"], name=["with numbers", "rank 3", "count"])
def test_mixed_precision(name, policy):
    keras.config.set_dtype_policy(policy)
    try:
        check(name, error=0.03, auto_scale_loss=False)
    finally:
        keras.config.set_dtype_policy("float32")


@pytest.mark.parametrize("name", ["with numbers", "multi_hot"])
def test_steps_per_execution(name):
    check(name, steps_per_execution=2)


def test_mirrored_strategy():
    run_on_two_cpus("""
        import tensorflow as tf
        from tests.fusion.test_keras import check
        with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
            check("with numbers", replicas=2)
    """)


def test_strict_still_fires_and_stock_still_refuses():
    for name, message in (("columns", "whole numbers"), ("count", "non-negative")):
        refused = pytest.raises(tf.errors.InvalidArgumentError, match=message)
        with fusion(stock=True):
            model = make_model(name, 400)
            with counting() as ran:
                model.predict(np.int32([[1, 2]]), verbose=0)
            assert ran["Product"] == 1
            with refused:
                model.predict(np.int32([[1, -1]]), verbose=0)


WORDS = [f"w{i}" for i in range(1500)]
TEXT = tf.constant(["w1 w7 w1 new", "", "w1499", "w3 w2"])


@pytest.mark.parametrize("mode", ["multi_hot", "count", "tf_idf"])
@pytest.mark.parametrize("kind", ["TextVectorization", "StringLookup"])
def test_kerass_own_bag_of_words(kind, mode):
    def train(is_fused):
        keras.utils.set_random_seed(0)
        idf = {"idf_weights": np.linspace(1, 3, len(WORDS))} if mode == "tf_idf" else {}
        encoder = getattr(layers, kind)(output_mode=mode, vocabulary=WORDS, **idf)
        x = TEXT if kind == "TextVectorization" else tf.strings.split(TEXT)
        spec = {"shape": ()} if x is TEXT else {"shape": [None], "ragged": True}
        model = keras.Sequential([keras.Input(**spec, dtype="string"), encoder, layers.Dense(8)])
        model.compile(keras.optimizers.SGD(0.1), "mse")
        batches = tf.data.Dataset.from_tensors((x, tf.ones([4, 8]))).repeat(3)
        with fusion(stock=is_fused), watching() as (ran, left):
            model.fit(batches, shuffle=False, verbose=0)
            (record,) = explain(model, batches)
        assert ran == ({"Product": 3, "ProductGradient": 3} if is_fused else {})
        assert record.fused == is_fused == ("RaggedBincount" not in left)
        return model.get_weights()[-2]

    np.testing.assert_allclose(train(True), train(False), atol=1e-5)


def test_an_exported_stock_model(tmp_path):
    model, ids = make_model("lookups", 200), np.int32([[1, 2], [9, 3]])
    model.export(tmp_path, verbose=False)
    loaded = tf.saved_model.load(tmp_path)
    with fusion(stock=True), watching() as (ran, left):
        result = loaded.serve(ids)
    assert (ran, left) == ({"Product": 1}, set())
    np.testing.assert_allclose(result, model(ids), atol=1e-6)
