import json

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests import reference
from tests.support import ROOT, assert_canonical, assert_same, our_kernel, run, run_python
from tf_onehot.layers import CategoryEncoding, OneHot, OneHotColumns

# bfloat16 would round 301, and float16 2049.
DEPTH = 2100
IDS = np.array([[[301, 2049], [-1, 301]], [[7, 7], [DEPTH, 0]], [[1, 2], [3, 4]]], np.int32)

LAYERS = {
    "OneHot": (lambda **k: OneHot(DEPTH, **k), reference.one_hot(IDS, DEPTH)),
    "one_hot": (lambda **k: CategoryEncoding(DEPTH, "one_hot", **k), reference.one_hot(IDS, DEPTH)),
    "multi_hot": (lambda **k: CategoryEncoding(DEPTH, **k), reference.multi_hot(IDS, DEPTH)),
    "count": (
        lambda **k: CategoryEncoding(DEPTH, "count", **k),
        reference.multi_hot(IDS, DEPTH, True),
    ),
    "columns": (
        lambda **k: OneHotColumns([400, DEPTH], **k),
        reference.one_hot_columns(IDS, [400, DEPTH]),
    ),
}
every_layer = pytest.mark.parametrize("kind", LAYERS)


@pytest.fixture(params=["float32", "mixed_float16", "mixed_bfloat16"])
def compute_dtype(request):
    keras.config.set_dtype_policy(request.param)
    yield tf.as_dtype(request.param.removeprefix("mixed_"))
    keras.config.set_dtype_policy("float32")


def model_of(layer, shape=(None, 2), dtype="int32", **options):
    inputs = keras.Input(shape, dtype=dtype, **options)
    return keras.Model(inputs, layer(inputs))


@every_layer
@pytest.mark.parametrize("id_type", ["int32", "float32"])
@pytest.mark.parametrize("mode", ["eager", "function", "data", "predict", "xla"])
def test_layers_are_right_and_as_declared_under_every_policy(kind, id_type, mode, compute_dtype):
    make, expected = LAYERS[kind]
    layer, ids = make(), IDS.astype(id_type)
    spec = tf.TensorSpec([None, None, 2], id_type)
    declared = layer(keras.Input(spec.shape[1:], dtype=id_type))

    def call(x):
        result = layer(x)
        assert mode == "eager" or tuple(result.shape) == declared.shape
        return result

    with our_kernel(runs=mode != "xla"):
        if mode == "eager":
            result = call(ids)
        elif mode == "data":
            source = tf.data.Dataset.from_generator(lambda: [ids], output_signature=spec)
            (result,) = source.map(call)
        elif mode == "predict":
            model = model_of(layer, dtype=id_type)
            model.compile(jit_compile=False)
            result = model.predict(ids, batch_size=2, verbose=0)
        else:
            result = tf.function(call, [spec], jit_compile=mode == "xla", autograph=False)(ids)
    assert_same(result, expected.astype(compute_dtype.as_numpy_dtype))
    assert declared.dtype == compute_dtype.name
    assert tf.TensorShape(declared.shape).is_compatible_with(result.shape)


@every_layer
def test_a_model_that_would_round_the_ids_first_is_refused(kind, compute_dtype):
    make, expected = LAYERS[kind]
    declared = keras.Sequential([keras.Input([None, 2]), make()])
    for ids in (IDS, IDS.astype("float32")):
        assert_same(tf.cast(declared(ids), tf.float32), expected)
    if compute_dtype == tf.float32:
        assert_same(keras.Sequential([make()])(IDS), expected)
    else:
        with pytest.raises(ValueError, match=r"keras\.Input"):
            keras.Sequential([make()])(IDS)


@pytest.mark.parametrize("dtype", ["uint8", "bool", "bfloat16"])
def test_any_narrow_compute_dtype_is_refused_for_ids(dtype):
    with pytest.raises(ValueError, match=f"257 classes, got {dtype}"):
        keras.Sequential([OneHot(257, dtype=dtype)])(np.array([257]))


@pytest.mark.parametrize("inputs", [[], [keras.Input([])]], ids=["no Input", "a float Input"])
def test_float32_is_refused_for_more_classes_than_it_holds(inputs, compute_dtype):
    ids = np.array([2**24 + 1])
    with pytest.raises(ValueError, match="33554432 classes"):
        keras.Sequential([*inputs, OneHot(2**25, sparse=True)])(ids)
    model = keras.Sequential([keras.Input([], dtype="int32"), OneHot(2**25, sparse=True)])
    assert model(ids).indices.numpy().tolist() == [[0, 2**24 + 1]]


def test_an_integer_input_truncates_fractions_and_a_float_one_does_not():
    ids = np.float32([1.7])
    assert model_of(OneHot(2), [], "int32")(ids).numpy().tolist() == [[0, 1]]
    assert model_of(OneHot(2), [], "float32")(ids).numpy().tolist() == [[0, 0]]


def test_concatenate_needs_an_integer_dtype(compute_dtype):
    def model(**options):
        columns = [keras.Input([1]) for _ in range(2)]
        joined = keras.layers.Concatenate(**options)(columns)
        return keras.Model(columns, OneHotColumns([400, DEPTH])(joined))

    ids = IDS[0, :1]
    expected = reference.one_hot_columns(ids, [400, DEPTH], compute_dtype.as_numpy_dtype)
    assert_same(model(dtype="int32")([ids[:, :1], ids[:, 1:]]), expected)
    if compute_dtype != tf.float32:
        with pytest.raises(ValueError, match=r'dtype="int32" to any layer.* Concatenate'):
            model()([ids[:, :1], ids[:, 1:]])


@every_layer
def test_ids_of_unknown_rank(kind):
    make, expected = LAYERS[kind]
    source = tf.data.Dataset.from_tensors(IDS).map(
        lambda x: tf.numpy_function(np.copy, [x], x.dtype)
    )
    assert source.element_spec.shape.rank is None
    assert_same(next(iter(source.map(make()))), expected)


def test_weights_of_unknown_rank():
    layer = CategoryEncoding(2, "count")
    result = run("shapeless", lambda w: layer([1, 1], count_weights=w), [0.5, 1])
    assert_same(result, np.float32([0, 1.5]))


@pytest.mark.parametrize("mode", ["eager", "graph", "dynamic", "xla"])
def test_a_model_keeps_or_drops_a_trailing_one_as_it_declared(mode, tmp_path):
    layer = CategoryEncoding(3, "one_hot")
    inputs = [keras.Input([size], dtype="int32") for size in (None, 1)]
    model = keras.Model(inputs, [layer(x) for x in inputs])
    assert [x.shape for x in model.outputs] == [(None, None, 3), (None, 3)]
    model.save(tmp_path / "model.keras")
    for each in (model, keras.saving.load_model(tmp_path / "model.keras")):
        kept, dropped = run(mode, lambda x, each=each: each([x, x]), [[0], [2]])
        assert_same(kept, reference.one_hot([[0], [2]], 3))
        assert_same(dropped, reference.one_hot([0, 2], 3))
    stack = keras.Sequential([keras.Input([None], dtype="int32"), CategoryEncoding(3, "one_hot")])
    assert run(mode, lambda x: stack(x), [[0], [2]]).shape == [2, 1, 3]


def test_a_float32_layer_notices_that_its_model_cast_the_ids(compute_dtype):
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.encode = CategoryEncoding(DEPTH, "one_hot", dtype="float32")

        def call(self, ids):
            return self.encode(ids)

    assert_same(Model()(IDS), LAYERS["one_hot"][1])
    if compute_dtype != tf.float32:
        with pytest.raises(ValueError, match="give a subclassed model int32 ids"):
            Model()(IDS.astype("float32"))


@every_layer
@pytest.mark.parametrize("mode", ["eager", "dynamic", "data"])
def test_sparse_results(kind, mode):
    make, expected = LAYERS[kind]
    layer = make(sparse=True)
    assert layer(keras.Input([None, 2], dtype="int32")).sparse
    assert_canonical(run(mode, lambda x: layer(x), IDS, kernel=False), expected)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_model_trains(sparse):
    keras.utils.set_random_seed(0)
    ids = np.random.default_rng(0).integers(5, size=(256, 2))
    layers = [
        keras.Input([2], dtype="int32"),
        OneHotColumns([5, 5], sparse=sparse),
        keras.layers.Dense(1),
    ]
    model = keras.Sequential(layers)
    model.compile(keras.optimizers.Adam(0.1), "mse", jit_compile=False)
    with our_kernel(runs=not sparse):
        history = model.fit(ids, ids[:, 0] == 3, epochs=8, verbose=0).history
    assert history["loss"][-1] < 0.01


@every_layer
def test_strict_and_ignore_index(kind):
    layer = LAYERS[kind][0](strict=True, ignore_index=0)
    assert not layer([[0, 0]]).numpy().any()
    with pytest.raises(tf.errors.InvalidArgumentError, match="got -1 at position"):
        layer(IDS)


@pytest.mark.parametrize(
    ("mode", "shape"),
    [
        (mode, shape)
        for mode in ("one_hot", "multi_hot", "count")
        for shape in [(1,), (5,), (4, 1), (4, 3)]
    ]
    + [("one_hot", (2, 3, 1)), ("one_hot", (2, 1, 3)), ("binary", (4, 3)), ("count", ())],
)
def test_category_encoding_equals_keras_wherever_keras_is_right(mode, shape):
    ids = np.asarray(np.random.default_rng(0).integers(4, size=shape))
    ours, theirs = CategoryEncoding(4, mode), keras.layers.CategoryEncoding(4, mode)
    assert_same(ours(ids), theirs(ids))
    assert_same(ours(ids.tolist()), theirs(ids))
    assert ours.compute_output_shape(shape) == theirs.compute_output_shape(shape)
    assert_same(CategoryEncoding.from_config(theirs.get_config())(ids), theirs(ids))


def test_only_category_encoding_drops_a_trailing_one_and_only_if_it_is_known():
    ids = [[0], [1]]
    assert OneHot(3)(ids).shape == [2, 1, 3]
    layer = CategoryEncoding(3, "one_hot")
    assert layer(ids).shape == [2, 3]
    assert run("dynamic", lambda x: layer(x), ids).shape == [2, 1, 3]


@pytest.mark.parametrize("mode", ["eager", "dynamic", "xla"])
def test_bags_that_stock_gets_wrong(mode, compute_dtype):
    layer = CategoryEncoding(3)
    for ids, expected in [
        ([[[0, 1], [2, 2]]], [[[1, 1, 0], [0, 0, 1]]]),
        (np.zeros((2, 0), np.int32), [[0, 0, 0], [0, 0, 0]]),
        ([[1, -1]], [[0, 1, 0]]),
    ]:
        assert_same(
            run(mode, lambda x: layer(x), ids), np.array(expected, compute_dtype.as_numpy_dtype)
        )


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
def test_count_weights_are_summed_and_differentiable(mode, compute_dtype):
    layer = CategoryEncoding(3, "count")

    def forward_and_back(ids, weights):
        with tf.GradientTape() as tape:
            tape.watch(weights)
            result = layer(ids, count_weights=weights)
        return result, tape.gradient(result, weights, tf.constant([[1, 2, 3]], compute_dtype))

    result, gradient = run(mode, forward_and_back, [[2, 0, 2]], [[0.5, 2, 1]])
    assert_same(result, np.array([[2, 0, 1.5]], compute_dtype.as_numpy_dtype))
    assert_same(gradient, np.float32([[3, 1, 3]]))


def test_count_weights_may_be_a_list_or_a_model_input():
    layer = CategoryEncoding(2, "count")
    assert layer([[1, 1]], count_weights=[[0.5, 1]]).numpy().tolist() == [[0, 1.5]]
    inputs = [keras.Input([2], dtype="int32"), keras.Input([2])]
    model = keras.Model(inputs, layer(inputs[0], count_weights=inputs[1]))
    assert model([np.array([[1, 1]]), np.array([[0.5, 1]])]).numpy().tolist() == [[0, 1.5]]


@pytest.mark.parametrize(
    ("layer", "ids"),
    [
        (OneHot(3), tf.ragged.constant([[0], [1, 2]])),
        (CategoryEncoding(3, "one_hot"), tf.ragged.constant([[0], [1, 2]])),
        (CategoryEncoding(3), tf.ragged.constant([[0], [1, 2]])),
        (CategoryEncoding(3), tf.ragged.constant([[[0]], [[1], []]])),
        (CategoryEncoding(3), tf.SparseTensor([[0, 1]], [2], [2, 2])),
    ],
)
def test_ragged_and_sparse_input_gives_what_is_declared(layer, ids):
    is_ragged = isinstance(ids, tf.RaggedTensor)
    model = model_of(layer, ids.shape[1:], ragged=is_ragged, sparse=not is_ragged)
    result = model(ids)
    assert model.output.ragged == isinstance(result, tf.RaggedTensor)
    assert not model.output.sparse
    assert result.shape.is_compatible_with(model.output.shape)


@pytest.mark.parametrize(
    "layer",
    [
        OneHot(np.int64(5), np.float32(0.5), -np.inf, 1, strict=True, ignore_index=-1),
        OneHot(5, dtype="uint8", sparse=True),
        CategoryEncoding(5, "count", ignore_index=np.uint8(1), dtype="mixed_bfloat16"),
        OneHotColumns(np.array([5, 4]), name="table"),
    ],
)
def test_layers_survive_configs_and_files(layer, tmp_path):
    config = json.loads(json.dumps(layer.get_config()))
    assert type(layer).from_config(config).get_config() == layer.get_config()
    model_of(layer).save(tmp_path / "model.keras")
    loaded, ids = keras.saving.load_model(tmp_path / "model.keras"), np.array([[[1, 3]]])
    assert loaded.layers[-1].get_config() == layer.get_config()
    assert_same(*(keras.ops.convert_to_numpy(each(ids)) for each in (loaded, layer)))


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: CategoryEncoding(3, "two_hot"), ValueError, "`output_mode`.* got 'two_hot'"),
        (lambda: CategoryEncoding(), ValueError, "`num_tokens` must be set"),
        (lambda: CategoryEncoding(0), ValueError, "`num_tokens`.* got 0"),
        (
            lambda: CategoryEncoding(3)([1], count_weights=[1]),
            ValueError,
            "`count_weights`.* got 'multi_hot'",
        ),
        (
            lambda: CategoryEncoding(3, "count")([1], count_weights=[1, 2]),
            ValueError,
            "must have the shape",
        ),
        (lambda: CategoryEncoding(3)(["a"]), TypeError, "StringLookup"),
        (lambda: CategoryEncoding(3)(keras.Input([1], dtype="string")), TypeError, "StringLookup"),
        (lambda: OneHot(-1), ValueError, "`depth`.* got -1"),
        (lambda: OneHot(3, 300, dtype="uint8"), ValueError, "`on_value`.* got 300"),
        (lambda: OneHot(3, off_value=0.1, sparse=True), ValueError, "`off_value` must be zero"),
        (lambda: OneHot(3, axis=3)(keras.Input([1])), ValueError, "`axis`.* got 3"),
        (lambda: OneHotColumns([2])([keras.Input([1])]), TypeError, r'Concatenate\(dtype="int32"'),
        (lambda: OneHotColumns([2])({"a": keras.Input([1])}), TypeError, "dict of Keras inputs"),
        (lambda: OneHotColumns(3), TypeError, "`depths`"),
        (lambda: OneHotColumns([2, 3])(keras.Input([3])), ValueError, "each of the 2 `depths`"),
    ],
)
def test_bad_input_names_its_cause(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


def test_another_backend_is_refused(monkeypatch):
    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    with pytest.raises(RuntimeError, match="tensorflow backend of Keras, got jax"):
        OneHot(3)


def test_only_public_keras_is_used():
    assert not [
        path for path in (ROOT / "tf_onehot").rglob("*.py") if "keras.src" in path.read_text()
    ]


def test_importing_and_making_layers_leaves_the_runtime_configurable():
    run_python("""
        import tensorflow as tf, tf_onehot
        tf_onehot.layers.OneHot(3, 0.9, 0.1)
        tf.config.threading.set_intra_op_parallelism_threads(1)
    """)


def test_a_sequential_built_on_a_trailing_one_still_takes_wider_batches():
    model = keras.Sequential([CategoryEncoding(3, "one_hot")])
    assert model(np.array([[0], [2]])).shape == [2, 3]
    assert model(np.array([[0, 1], [2, 1]])).shape == [2, 2, 3]
