"""A table's categories stay those that its model's weights were trained on."""

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support import assert_same
from tf_onehot.layers import OneHotTable

pytestmark = pytest.mark.filterwarnings("ignore:When providing `inputs` as a dict")

DATA = {"n": [1, 2, 2], "s": [*"abc"]}
SHIFTED = {**DATA, "s": [*"bcd"]}


class Subclassed(keras.Model):
    def __init__(self, table):
        super().__init__()
        self.table, self.dense = table, keras.layers.Dense(1)

    def call(self, inputs):
        return self.dense(self.table(inputs))

    def get_config(self):
        return {}


def functional(table):
    inputs = table.get_inputs()
    return keras.Model(inputs, keras.layers.Dense(1)(table(inputs)))


def sequential(table):
    return keras.Sequential([table, keras.layers.Dense(1)])


def build(kind, data=DATA, **options):
    table = OneHotTable(name="table", **options)
    table.adapt(data)
    model = kind(table)
    return model, table, model(table.as_tensors(data))


every_kind = pytest.mark.parametrize("kind", [functional, sequential, Subclassed])
FILES = {
    "m.weights.h5": (keras.Model.save_weights, keras.Model.load_weights),
    "m.keras": (keras.Model.save, keras.Model.load_weights),
    "checkpoint": (
        lambda model, path: tf.train.Checkpoint(model).write(path),
        lambda model, path: tf.train.Checkpoint(model).read(path).expect_partial(),
    ),
}


@every_kind
@pytest.mark.parametrize("name", FILES)
def test_weights_load_only_under_their_own_categories(kind, name, tmp_path):
    if (kind, name) == (sequential, "checkpoint"):
        pytest.skip("a checkpoint holds nothing of a Sequential that takes a dict")
    (save, load), path = FILES[name], str(tmp_path / name)
    trained, _, expected = build(kind)
    save(trained, path)
    with pytest.raises(ValueError, match="column 's' must have the categories that its weights"):
        load(build(kind, SHIFTED)[0], path)
    model, table, _ = build(kind, {"n": [2.0, 1.0, 1.0], "s": [*"cab"]})
    load(model, path)
    assert_same(model(table.as_tensors(DATA)), expected)


@pytest.mark.parametrize(
    ("data", "options", "text"),
    [
        ({"s": DATA["s"], "n": DATA["n"]}, {}, r"\['n', 's'\], got \['s', 'n'\]"),
        ({**DATA, "n": [*"122"]}, {}, "column 'n'"),
        (DATA, {"categories": {"n": [2, 1], "s": [*"abc"]}}, "column 'n'"),
        (DATA, {"max_categories": 3}, "column 's'"),
    ],
)
def test_nor_under_another_order_of_the_same_width(data, options, text, tmp_path):
    build(functional)[0].save_weights(tmp_path / "m.weights.h5")
    with pytest.raises(ValueError, match=text):
        build(functional, data, **options)[0].load_weights(tmp_path / "m.weights.h5")


@every_kind
def test_a_file_with_no_digests_still_loads_even_after_one_was_refused(kind, tmp_path):
    trained, table, expected = build(kind)
    trained.save_weights(old := tmp_path / "old.weights.h5")
    with h5py.File(old, "r+") as file:
        del file[file.visit(lambda path: path if path.endswith("digests") else None)]
    build(kind, SHIFTED)[0].save_weights(tmp_path / "other.weights.h5")
    model, _, _ = build(kind)
    with pytest.raises(ValueError, match="column 's'"):
        model.load_weights(tmp_path / "other.weights.h5")
    model.load_weights(old)
    assert_same(model(table.as_tensors(DATA)), expected)


def test_a_table_that_is_adapted_after_loading_is_checked_then(tmp_path):
    tf.train.Checkpoint(build(Subclassed)[0]).write(tmp_path / "checkpoint")
    model = Subclassed(OneHotTable())
    tf.train.Checkpoint(model).read(tmp_path / "checkpoint").expect_partial()
    with pytest.raises(ValueError, match="column 's'"):
        model.table.adapt(SHIFTED)
    model.table.adapt(DATA)


@every_kind
def test_a_model_that_was_called_eagerly_keeps_its_categories(kind):
    _, table, _ = build(kind)
    table.adapt(DATA)
    with pytest.raises(RuntimeError, match="already uses"):
        table.adapt(SHIFTED)


@pytest.mark.parametrize("kind", [functional, sequential])
def test_so_does_one_that_was_loaded(kind, tmp_path):
    model, _, _ = build(kind)
    model.save(tmp_path / "m.keras")
    for again in (
        keras.saving.load_model(tmp_path / "m.keras"),
        keras.models.model_from_json(model.to_json()),
    ):
        with pytest.raises(RuntimeError, match="already uses"):
            again.get_layer("table").adapt(SHIFTED)


def test_one_that_was_saved_before_adapt_can_still_be_adapted(tmp_path):
    sequential(OneHotTable(name="table")).save(tmp_path / "m.keras")
    table = keras.saving.load_model(tmp_path / "m.keras").get_layer("table")
    table.adapt(DATA)
    assert table.depths == (2, 3)


@pytest.mark.parametrize("kind", [functional, sequential])
@pytest.mark.parametrize(
    "names", [("class_name", "config"), ("module", "registered_name", "config", "class_name")]
)
def test_columns_may_have_the_names_of_keras_own_keys(names, kind, tmp_path):
    data = {name: [name, "x"] if i % 2 else [i, 7] for i, name in enumerate(names)}
    model, table, expected = build(kind, data)
    model.save(tmp_path / "m.keras")
    assert_same(keras.saving.load_model(tmp_path / "m.keras")(table.as_tensors(data)), expected)
    if kind is functional:
        clone = keras.models.clone_model(model)
        assert clone.compute_output_shape(dict.fromkeys(names, (5,))) == (5, 1)


def test_a_list_of_columns_is_not_for_callers():
    with pytest.raises(TypeError, match="a dict of columns, got list"):
        OneHotTable({"a": [1], "b": [2]})([tf.constant([1]), np.array([2])])


NUMBERS = {"numeric": ["n"], "bins": {"n": 2}}
OLDER = {**DATA, "n": [10, 30, 70]}


@pytest.mark.parametrize("kind", [functional, Subclassed])
@pytest.mark.parametrize("name", FILES)
def test_weights_bring_their_means_and_edges(kind, name, tmp_path):
    (save, load), path = FILES[name], str(tmp_path / name)
    trained, _, expected = build(kind, OLDER, **NUMBERS)
    save(trained, path)
    model, table, _ = build(kind, {**DATA, "n": [1, 2, 3]}, **NUMBERS)
    load(model, path)
    assert_same(model(table.as_tensors(OLDER)), expected)


def test_but_not_into_a_graph_that_holds_others(tmp_path):
    build(functional, OLDER, **NUMBERS)[0].save_weights(path := tmp_path / "m.weights.h5")
    for numbers in ([70, 10, 30], [1, 2, 3]):
        model, table, _ = build(functional, {**DATA, "n": numbers}, **NUMBERS)
        model.predict(table.as_tensors(DATA), verbose=0)
        if numbers[0] == 70:
            model.load_weights(path)
    with pytest.raises(ValueError, match=r"'n' must have the mean.*before the model is first run"):
        model.load_weights(path)


@pytest.mark.parametrize(
    ("saved", "own"),
    [
        ({"hashed": {"n": 2}}, {}),
        ({"bins": {"n": [2]}}, {"hashed": {"n": 2}}),
        ({"bins": {"n": [2]}, "numeric": ["n"]}, {"bins": {"n": [2, 3]}}),
        ({"crosses": {("n", "s"): 6}}, {"crosses": {("s", "n"): 6}}),
    ],
    ids=str,
)
def test_weights_are_refused_under_another_kind_of_column(saved, own, tmp_path):
    build(functional, **saved)[0].save_weights(tmp_path / "m.weights.h5")
    with pytest.raises(ValueError, match="that its weights were saved with"):
        build(functional, **own)[0].load_weights(tmp_path / "m.weights.h5")


def test_weights_are_refused_if_unseen_values_would_go_elsewhere(tmp_path):
    def model(**options):
        (table := OneHotTable(min_frequency=2, **options)).adapt({"c": list("aabc")})
        return keras.Model(inputs := table.get_inputs(), keras.layers.Dense(1)(table(inputs)))

    model(unseen="infrequent").save_weights(path := tmp_path / "model.weights.h5")
    with pytest.raises(ValueError, match="'c'"):
        model().load_weights(path)
