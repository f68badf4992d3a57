"""`OneHotTable` in a model: trained, fused, saved and exported."""

import sys

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from tests.support import ROOT, assert_same, counting, environment, needs_library, shell
from tests.tables.support import EVERYTHING, adapted, people
from tf_onehot import explain, to_indices
from tf_onehot.layers import OneHotChars, OneHotTable

pytestmark = pytest.mark.filterwarnings("ignore:When providing `inputs` as a dict")

# The names are awkward for Keras or a signature, and float32 would round the numbers.
SEEN = pd.DataFrame(
    {
        "class": ["a", "b", "a", None, "é"],
        "Class": pd.array([2**40 + 1, 2**40, None, 2**40, 2**40 + 1], "Int64"),
        "w/ wifi?": [True, False, True, True, True],
        "都市": None,
    }
)
NEW = SEEN.assign(**{"class": ["é", "?", "", "a", "b"]})
ENCODED = np.float32(
    [
        [0, 1, 0, 1, 1, 0],
        [0, 0, 1, 0, 0, 1],
        [0, 0, 0, 0, 1, 0],
        [1, 0, 1, 0, 1, 0],
        [0, 1, 0, 1, 1, 0],
    ]
)


def make_model(data=SEEN, **options):
    table = OneHotTable(min_frequency=2, name="table", **options)
    table.adapt(data)
    inputs = table.get_inputs()
    return keras.Model(inputs, table(inputs)), table


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
def test_vocabularies_survive_a_keras_file(policy, tmp_path):
    model, table = make_model(dtype=policy)
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    again = loaded.get_layer("table")
    assert again.get_config() == table.get_config()
    assert again.get_feature_names()[-2:] == ["w/ wifi?_True", "w/ wifi?_infrequent_sklearn"]
    assert (loaded.output_shape, loaded.output.dtype) == ((None, 6), table.compute_dtype)
    result = loaded(again.as_tensors(NEW))
    assert_same(result, tf.cast(ENCODED, table.compute_dtype))
    assert_same(np.float32(loaded.predict(again.as_tensors(NEW), verbose=0)), ENCODED)


def test_bytes_that_are_not_utf_8_survive_a_keras_file(tmp_path):
    model, _ = make_model(data := {"x": [b"\xff", b"\xff", b"\xfe\0", b"\xfe\0"]})
    model.save(tmp_path / "m.keras")
    result = keras.saving.load_model(tmp_path / "m.keras")({"x": tf.constant(data["x"][1:3])})
    assert_same(result, np.float32([[0, 1], [1, 0]]))


@needs_library
def test_a_dense_after_it_is_fused_and_learns():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"id": rng.integers(300, size=4000), "noise": rng.choice(["x", "y"], 4000)}
    )
    labels = (frame["id"] % 2).to_numpy()
    table = OneHotTable()
    table.adapt(frame)
    model = keras.Sequential([table, keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy", metrics=["accuracy"])
    model(table.as_tensors(frame[:1]))
    with tf.device("CPU"), counting() as ran:
        fit = model.fit(table.as_tensors(frame), labels, 500, 3, verbose=0, validation_split=0.25)
    assert fit.history["val_accuracy"][-1] > 0.99
    assert ran["ProductGradient"] == 18 and "OneHotColumns" not in ran


@keras.saving.register_keras_serializable("tests")
class Subclassed(keras.Model):
    def __init__(self, table, **kwargs):
        super().__init__(**kwargs)
        self.table, self.dense = keras.saving.deserialize_keras_object(table), keras.layers.Dense(1)

    def call(self, inputs):
        return self.dense(self.table(inputs))

    def get_config(self):
        return {"table": keras.saving.serialize_keras_object(self.table)}


@pytest.mark.parametrize("is_sequential", [True, False])
def test_models_that_keras_builds_on_floats_are_saved_and_exported_whole(is_sequential, tmp_path):
    table = OneHotTable({"s": ["a", "b"], "n": [20240101]})
    if is_sequential:
        model = keras.Sequential([table, keras.layers.Dense(1)])
    else:
        model = Subclassed(keras.saving.serialize_keras_object(table))
    expected = model(data := table.as_tensors({"s": ["b", "a"], "n": [20240101, 0]}))
    model.save(tmp_path / "m.keras")
    assert_same(keras.saving.load_model(tmp_path / "m.keras")(data), expected)
    if is_sequential and keras.__version__.startswith("3.12."):
        pytest.skip("this Keras exports no lookup from a Sequential that takes a dict")
    signature = [{name: tf.TensorSpec([None], x.dtype) for name, x in data.items()}]
    model.export(tmp_path / "out", input_signature=signature, verbose=False)
    exported = tf.saved_model.load(tmp_path / "out")
    np.testing.assert_allclose(exported.serve(data), expected, 1e-6)


def test_adapt_starts_afresh_but_never_under_a_model():
    table = OneHotTable()
    for value in "ab":
        table.adapt({"x": [value]})
        assert_same(table({"x": [value, "?"]}), np.float32([[1], [0]]))
    table(table.get_inputs())
    table.adapt({"x": ["b"]})
    with pytest.raises(RuntimeError, match="model or a graph already uses"):
        table.adapt({"x": ["c"]})


def test_inputs_of_the_wrong_kind_are_refused_when_the_model_is_made():
    table = OneHotTable({"x": ["a"]}, sparse=True)
    with pytest.raises(TypeError, match="column 'x' must hold text"):
        table({"x": keras.Input(())})
    result = table({"x": keras.Input([1], dtype="string"), "other": keras.Input([3])})
    assert result.sparse and result.shape == (None, 1)


def serve(folder, runtime, models):
    """Exports each model, and runs it on its inputs in a process without this package."""
    for name, (model, inputs) in models.items():
        model.export(folder / name, verbose=False)
        as_array = lambda x: x.numpy().astype(bytes) if x.dtype == tf.string else x  # noqa: E731
        np.savez(folder / f"{name}.in.npz", **{k: as_array(x) for k, x in inputs.items()})
    command = sys.executable, ROOT / "tests/serve_without_package.py", folder, runtime
    shell(*command, cwd=folder, env=environment(has_package=False))


def test_exports_run_without_this_package(tmp_path):
    names = ["text", "number", "flag", "none"]
    model, table = make_model(SEEN.set_axis(names, axis=1))
    reads = keras.Input((), dtype="string", name="reads")
    ids = keras.layers.Lambda(to_indices, output_shape=(None,))(
        OneHotChars("AC", mask=False)(reads)
    )
    models = {
        "table": (model, table.as_tensors(NEW.set_axis(names, axis=1))),
        "chars": (keras.Model(reads, ids), {"reads": tf.constant(["CxA", "a"])}),
    }
    serve(tmp_path, "tensorflow", models)
    assert_same(np.load(tmp_path / "table.tensorflow.npz")["output_0"], ENCODED)
    expected = np.int32([[1, -1, 0], [0, -1, -1]])
    assert_same(np.load(tmp_path / "chars.tensorflow.npz")["output_0"], expected)


@pytest.mark.parametrize("runtime", ["litert", "onnxruntime"])
def test_the_converters_take_columns_of_text(runtime, tmp_path):
    model, table = make_model({"a": ["x", "y", "y", "z", "z"], "b": [*"ppqqq"]}, drop="if_binary")
    inputs = table.as_tensors({"a": ["z", "x", "?", None], "b": ["q", "p", "", "q"]})
    serve(tmp_path, runtime, {"table": (model, inputs)})
    expected = np.float32([[0, 1, 0, 1], [0, 0, 1, 0], [0, 0, 0, 0], [0, 0, 0, 1]])
    assert_same(np.load(tmp_path / f"table.{runtime}.npz")["output_0"], expected)


@needs_library
def test_an_export_takes_any_column_names_and_runs_our_kernel(tmp_path):
    model, table = make_model()
    model.export(tmp_path, verbose=False)
    with tf.device("CPU"), counting() as ran:
        assert_same(tf.saved_model.load(tmp_path).serve(table.as_tensors(NEW)), ENCODED)
    assert ran == {"EncodeTable": 1, "OneHotColumns": 1}


WHOLE = {**EVERYTHING, "hashed": {"user": 5000, "phone": 5000}}


def whole_model(data, **options):
    table = adapted(data, **WHOLE, name="table", **options)
    inputs = table.get_inputs()
    return keras.Model(inputs, keras.layers.Dense(1)(table(inputs))), table


@needs_library
@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
def test_a_whole_table_is_fused_and_learns(policy):
    model, table = whole_model(data := people(0, 400), dtype=policy)
    labels = [
        (age or 50) / 20 + ("pop" in (x or ()))
        for age, x in zip(data["age"], data["genres"], strict=True)
    ]
    model.compile(keras.optimizers.Adam(0.03), "mse")
    with tf.device("CPU"), counting() as ran:
        batches = table.as_dataset(data, labels, batch_size=50, shuffle=True)
        fit = model.fit(batches, epochs=15, shuffle=False, verbose=0)
    assert fit.history["loss"][-1] < 0.05 and ran["ProductGradient"] == 120
    assert not ran.keys() & {"OneHotColumns", "MultiHot"}
    records = explain(model, table.as_tensors(data))
    assert records and all(each.fused and not each.reason for each in records)
    expected = np.float32(table(data)) @ model.layers[-1].kernel + model.layers[-1].bias
    np.testing.assert_allclose(model.predict(table.as_dataset(data), verbose=0), expected, 0, 1e-4)


def test_a_whole_table_is_saved_and_exported(tmp_path):
    model, table = whole_model(people(0, 40))
    expected = model(inputs := table.as_tensors(people(1, 9, strangers=True)))
    model.save(tmp_path / "m.keras")
    assert_same(keras.saving.load_model(tmp_path / "m.keras")(inputs), expected)
    serve(tmp_path, "tensorflow", {"table": (model, inputs)})
    served = np.load(tmp_path / "table.tensorflow.npz")["output_0"]
    np.testing.assert_allclose(served, expected, 0, 1e-6)


def test_check_numerics_takes_no_gap_or_open_bin_for_a_fault():
    table = adapted(data := people(0, 30), **EVERYTHING)
    expected = table(data)
    tf.debugging.enable_check_numerics()
    try:
        assert_same(table(data), expected)
    finally:
        tf.debugging.disable_check_numerics()
