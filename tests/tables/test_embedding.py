"""`TableEmbedding`: the table's result times a matrix, column by column."""

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf

from tests.runtimes import every_runtime
from tests.support import MODES, assert_same, counting, crossed, needs_library, run
from tests.tables.support import EVERYTHING, adapted, dated_people, people, random_options
from tests.tables.test_models import serve
from tf_onehot._table.encode_table import EncodeTable
from tf_onehot.layers import OneHotTable, TableEmbedding
from tf_onehot.optimizers import LazyAdam

pytestmark = pytest.mark.filterwarnings("ignore:When providing `inputs` as a dict")
ENCODERS = {"OneHot", "OneHotColumns", "MultiHot"}


def features_by_column(layer, data):
    """Of shape [rows, columns, features]."""
    table = layer.table
    owners = np.equal.outer(layer.columns, table.get_feature_columns())
    features = np.float64(table(data))[:, None] * owners
    for place, name in enumerate(layer.columns):
        if table.kinds.get(name) == ("tags",) and layer.combiner == "mean":
            features[:, place] /= np.maximum(features[:, place].sum(1, keepdims=True), 1)
    return features


@crossed(mode=MODES, seed=list(range(8)))
def test_vectors_and_gradients_are_those_of_the_encoding(mode, seed):
    seen, new = dated_people(seed, 40), dated_people(seed + 1, 9, strangers=True)
    options = random_options(seed)
    if mode == "xla":  # It takes no text, and no hash.
        seen = {x: seen[x] for x in ("age", "rooms", "income", "zip", "lines", "when")}
        options |= {"hashed": None, "tags": ["lines"], "crosses": {("zip", "when.day"): 11}}
    table = adapted(seen, **options)
    layer = TableEmbedding(table, 3, combiner=["mean", "sum"][seed % 2])
    assert layer.columns == list(dict.fromkeys(table.get_feature_columns()))
    features, tensors = features_by_column(layer, new), table.as_tensors(new)
    upstream = np.random.default_rng(seed).normal(size=(*features.shape[:2], 3))
    layer(new)

    def step(*columns):
        with tf.GradientTape() as tape:
            vectors = layer(dict(zip(tensors, columns, strict=True)))
        gradient = tape.gradient(vectors, layer.embeddings, tf.constant(upstream, tf.float32))
        return vectors, tf.convert_to_tensor(gradient)

    with counting() as ran:
        vectors, gradient = run(mode, step, *tensors.values())
    assert not ran.keys() & ENCODERS
    np.testing.assert_allclose(vectors, features @ layer.embeddings.numpy(), 0, 1e-6)
    np.testing.assert_allclose(gradient, np.einsum("rcf,rcu->fu", features, upstream), 0, 1e-4)


def test_one_row_no_rows_and_ragged_tags():
    layer = TableEmbedding(adapted(data := people(0, 20), **EVERYTHING), 2)
    expected, tensors = layer(data), layer.table.as_tensors(data)
    np.testing.assert_allclose(layer(tensors), expected, 0, 1e-7)
    np.testing.assert_allclose(layer({k: x[3] for k, x in tensors.items()}), expected[3], 0, 1e-7)
    assert layer({k: x[:0] for k, x in tensors.items()}).shape == (0, *expected.shape[1:])


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16", "float64"])
def test_other_types_keep_the_ids_whole(policy):
    table = adapted(data := people(0, 20), **EVERYTHING, dtype=policy)
    layer = TableEmbedding(table, 2, dtype=policy)
    vectors = keras.Model(inputs := table.get_inputs(), layer(inputs))(table.as_tensors(data))
    assert vectors.dtype == layer.compute_dtype
    expected = features_by_column(layer, data) @ layer.embeddings.numpy()
    np.testing.assert_allclose(np.float64(vectors), expected, 0, 2e-3)


def deep_and_wide(table, optimizer="adam"):
    inputs = table.get_inputs()
    deep, wide = (TableEmbedding(table, n, name=f"of_{n}")(inputs) for n in (4, 1))
    logits = keras.layers.Dense(1)(keras.layers.Flatten()(deep)) + keras.ops.sum(wide, 1)
    model = keras.Model(inputs, logits + keras.layers.Dense(1)(table(inputs)))
    model.compile(optimizer, "mse")
    return model


@pytest.mark.parametrize("is_traced", [False, True])
def test_layers_on_one_table_look_the_columns_up_once_also_after_loading(
    is_traced, tmp_path, monkeypatch
):
    model = deep_and_wide(table := adapted(data := people(0, 20), **EVERYTHING))
    expected = model(inputs := table.as_tensors(data))
    model.save(tmp_path / "m.keras")
    calls, find = [], EncodeTable.__call__
    monkeypatch.setattr(EncodeTable, "__call__", lambda *args: calls.append(1) or find(*args))
    for each in (model, keras.saving.load_model(tmp_path / "m.keras")):
        calls.clear()
        result = (tf.function(each) if is_traced else each)(inputs)
        np.testing.assert_allclose(result, expected, 0, 1e-6)
        assert len(calls) == 1 and each.get_layer("of_4").table is each.get_layer("of_1").table


@needs_library
@pytest.mark.parametrize("eagerly", [False, True])
def test_a_lazy_step_moves_only_the_rows_that_were_read(eagerly):
    table = adapted(data := people(0, 60), **EVERYTHING | {"hashed": {"user": 2**19, "phone": 9}})
    layer = TableEmbedding(table, 2, combiner="sum")
    model = keras.Model(inputs := table.get_inputs(), keras.ops.sum(layer(inputs), (1, 2)))
    model.compile(LazyAdam(0.1), "mse", run_eagerly=eagerly)
    model.train_on_batch(table.as_tensors(data), np.ones(60))
    before, few = layer.embeddings.numpy(), {name: x[:2] for name, x in data.items()}
    with counting() as ran:
        model.train_on_batch(table.as_tensors(few), np.ones(2))
    moved = (layer.embeddings.numpy() != before).any(1)
    is_number = np.isin(table.get_feature_names(), ["age_missing", "income_missing"])
    assert_same(moved & ~is_number, np.any(table(few), 0))
    assert eagerly or (ran["RowGradient"] and "ProductGradient" not in ran)


def test_it_is_exported_and_its_weights_are_checked(tmp_path):
    model = deep_and_wide(table := adapted(dated_people(0, 40), **random_options(0)))
    inputs = table.as_tensors(dated_people(1, 9, strangers=True))
    serve(tmp_path, "tensorflow", {"m": (model, inputs)})
    served = np.load(tmp_path / "m.tensorflow.npz")["output_0"]
    np.testing.assert_allclose(served, model(inputs), 0, 1e-6)

    def alone(cities):
        layer = TableEmbedding(OneHotTable({"city": cities}), 2)
        return keras.Model(inputs := layer.table.get_inputs(), layer(inputs))

    alone(["a", "b"]).save_weights(path := tmp_path / "m.weights.h5")
    alone(["a", "b"]).load_weights(path)
    with pytest.raises(ValueError, match="column 'city' must have the categories"):
        alone(["b", "a"]).load_weights(path)


def test_keras_exports_it_to_onnx(tmp_path):
    data = {"fuel": ["gas", "oil", None], "price": [1, 2, None]}
    model = deep_and_wide(table := adapted(data, numeric=["price"]))
    expected = model(table.as_tensors(data))
    model.export(str(tmp_path / "m.onnx"), format="onnx", verbose=False)
    feeds = {"fuel": np.array(["gas", "oil", ""]), "price": np.float32([1, 2, np.nan])}
    (result,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, feeds)
    np.testing.assert_allclose(result, expected, 0, 1e-6)


@every_runtime
def test_it_converts_and_strict_gives_nan_there(convert):
    def as_columns(x):
        return {"a": x[:, 0], "age": tf.cast(x[:, 1], tf.float32), "tags": x[:, 2:]}

    rows = np.random.default_rng(0).integers(4, size=(20, 5))
    options = {"numeric": ["age"], "bins": {"age": [2]}, "tags": ["tags"], "strict": True}
    table = adapted(as_columns(tf.constant(rows)), **options, crosses={("a", "age"): 5})
    expected = (layer := TableEmbedding(table, 2))(as_columns(tf.constant(rows)))
    rows[0, 0] = rows[1, 3] = 9
    result = convert(lambda x: layer(as_columns(x)), tf.TensorSpec([None, 5], tf.int64))(rows)
    np.testing.assert_allclose(result[2:], expected[2:], 0, 1e-6)
    assert np.isnan(result[:2]).any((1, 2)).all()


def test_bad_arguments_are_refused():
    table = OneHotTable({"x": ["a"]})
    with pytest.raises(RuntimeError, match="not adapted"):
        TableEmbedding(OneHotTable(), 2)
    with pytest.raises(TypeError, match="must be a OneHotTable"):
        TableEmbedding(5, 2)
    with pytest.raises(ValueError, match="`output_dim`"):
        TableEmbedding(table, 0)
    with pytest.raises(ValueError, match="`combiner`"):
        TableEmbedding(table, 2, combiner="max")
    TableEmbedding(table := adapted({"x": ["a"]}), 2)({"x": ["a"]})
    with pytest.raises(RuntimeError, match="already uses"):
        table.adapt({"x": ["b"]})
