"""`grow`: a model that knows new categories, and keeps all that it learned."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from tests.support import assert_same
from tests.tables.support import adapted, dated_people, random_options
from tf_onehot import grow
from tf_onehot.layers import OneHotTable, TableEmbedding
from tf_onehot.losses import SparseCategoricalCrossentropy
from tf_onehot.optimizers import LazyAdam

pytestmark = pytest.mark.filterwarnings("ignore:When providing `inputs` as a dict")
OLD, NEW = {"city": ["b", "d"] * 2, "n": [1, 2, 3, 3]}, {"city": ["a", "b"], "n": [0, 1]}


def table_of(model):
    return model.get_layer("table")


def predict(model, data):
    return model(table_of(model).as_tensors(data)).numpy()


def train(model, data):
    tensors = table_of(model).as_tensors(data)
    return model.train_on_batch(tensors, np.arange(len(tensors["city"]))[:, None] % 2)


def mixed_model(table, optimizer="adam", rate=0.0):
    inputs = table.get_inputs()
    vectors = layers.Flatten()(TableEmbedding(table, 2)(inputs))
    encoded = layers.Dropout(rate)(table(inputs))
    joined = layers.Concatenate()([vectors, encoded, vectors, encoded])
    hidden = layers.BatchNormalization()(layers.Dense(3, use_bias=False)(joined))
    model = keras.Model(inputs, layers.Dense(1)(hidden))
    model.compile(optimizer, "mse", metrics=["mae"], run_eagerly=True)
    return model


def linear_model(data, **options):
    inputs = (table := adapted(data, name="table", **options)).get_inputs()
    return keras.Model(inputs, layers.Dense(1, name="dense")(table(inputs)))


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(x, marks=pytest.mark.slow) for x in range(6, 60))]
)
def test_old_rows_keep_their_predictions_and_their_next_step(seed, tmp_path):
    old = dated_people(seed, 30)
    optimizer = [keras.optimizers.Adam, LazyAdam, keras.optimizers.Adagrad][seed % 3](0.01)
    model = mixed_model(adapted(old, name="table", **random_options(seed)), optimizer)
    train(model, old)
    before, config = predict(model, old), table_of(model).get_config()
    once = grow(model, dated_people(seed + 1, 20, strangers=True))
    twice = grow(once, dated_people(seed + 2, 60, strangers=True))
    twice.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    assert len(table_of(loaded).get_feature_names()) > len(table_of(model).get_feature_names())
    assert table_of(model).get_config() == config
    assert_same(predict(model, old), before)
    train(model, old)
    after = predict(model, old)
    assert np.abs(after - before).max() > 1e-3
    for grown in (once, twice, loaded):
        np.testing.assert_allclose(predict(grown, old), before, 0, 1e-5)
        train(grown, old)
        np.testing.assert_allclose(predict(grown, old), after, 0, 1e-4)
        assert grown.optimizer.iterations == 2


def test_new_categories_come_last_start_at_zero_and_are_learned():
    model = linear_model(OLD, crosses={("city", "n"): 6})
    model.compile(keras.optimizers.SGD(0.1), "mse")
    grown = grow(model, NEW)
    assert table_of(grown).categories == {"city": ["b", "d", "a"], "n": [1, 2, 3, 0]}
    old, new = (
        dict(zip(table_of(x).get_feature_names(), x.get_weights()[0][:, 0], strict=True))
        for x in (model, grown)
    )
    assert len(new) == 3 + 4 + 12 and new == dict.fromkeys(new, 0) | old
    np.testing.assert_allclose(predict(grown, NEW), predict(model, NEW), 0, 1e-6)
    train(grown, {"city": ["d", "a"], "n": [1, 1]})
    assert grown.get_layer("dense").kernel[2, 0] > 0


def test_a_new_category_starts_as_the_infrequent_one_if_it_went_there():
    model = linear_model({"city": [*"aabbcd"]}, min_frequency=2, unseen="infrequent")
    grown = grow(model, data := {"city": [*"eefccc"]})
    names = ["city_a", "city_b", "city_infrequent_sklearn", "city_e"]
    assert table_of(grown).get_feature_names() == names
    assert_same(predict(grown, data), predict(model, data))


def test_limits_hold_and_numbers_keep_their_scale():
    options = {"max_categories": 4, "numeric": ["n"], "bins": {"n": 2}}
    model = linear_model(OLD, **options)
    grown = grow(model, {"city": [*"aaace"], "n": [1000] * 5})
    assert table_of(grown).depths == (4, 2)
    assert_same(table_of(grown)(OLD)[:, 4:], table_of(model)(OLD)[:, 2:])


def test_a_part_of_a_date_that_begins_to_vary_gets_features():
    model = linear_model({"when": ["2024-01-01", "2024-01-08"]}, dates=["when"])
    grown = grow(model, tf.data.Dataset.from_tensor_slices({"when": ["2024-04-01"]}))
    assert table_of(grown).get_feature_names() == ["when.month_4", "when.day_1", "when.day_8"]


@pytest.mark.parametrize(
    "optimizer",
    [
        lambda: keras.optimizers.SGD(0.1, momentum=0.9, use_ema=True),
        lambda: keras.optimizers.Adam(0.1, amsgrad=True, gradient_accumulation_steps=2),
        lambda: keras.optimizers.Ftrl(0.1),
        lambda: keras.optimizers.RMSprop(keras.optimizers.schedules.CosineDecay(0.1, 4)),
        lambda: keras.optimizers.LossScaleOptimizer(keras.optimizers.AdamW(0.1, 0.5)),
    ],
)
def test_any_optimizer_goes_on_where_it_was(optimizer):
    model = mixed_model(adapted(OLD, name="table"), optimizer())
    train(model, OLD)
    grown = grow(model, NEW)
    assert type(grown.optimizer) is type(model.optimizer) and grown.optimizer is not model.optimizer
    for each in (model, grown):
        train(each, OLD)
    np.testing.assert_allclose(predict(grown, OLD), predict(model, OLD), 0, 1e-4)


def test_sequential_and_nested_models_with_frozen_layers_and_our_loss():
    head = keras.Sequential([layers.Dropout(0.5), layers.Dense(3, trainable=False)])
    model = keras.Sequential([adapted(OLD, name="table"), head, layers.Dense(2)])
    before = predict(model, OLD)
    model.compile("adam", SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
    grown = grow(model, NEW)
    np.testing.assert_allclose(predict(grown, OLD), before, 0, 1e-6)
    assert len(grown.trainable_weights) == 2 and grown.layers[1].weights[0].shape == (7, 3)
    assert len(train(grown, NEW)) == 2

    inner = linear_model(OLD)
    outer = keras.Model(inputs := table_of(inner).get_inputs(), inner(inputs) * 2)
    tensors = table_of(inner).as_tensors(OLD)
    np.testing.assert_allclose(grow(outer, NEW)(tensors), outer(tensors), 0, 1e-6)


def test_two_towers_grow_each_by_its_own_columns():
    towers = [adapted(OLD, [name], name=name + "_table") for name in OLD]
    inputs = towers[0].get_inputs() | towers[1].get_inputs()
    vectors = [TableEmbedding(table, 2, name=f"of_{i}")(inputs) for i, table in enumerate(towers)]
    model = keras.Model(inputs, layers.Dot(2)(vectors))
    grown, tensors = grow(model, NEW), {name: tf.constant(x) for name, x in OLD.items()}
    assert [grown.get_layer(f"of_{i}").embeddings.shape[0] for i in (0, 1)] == [3, 4]
    assert_same(grown(tensors), model(tensors))


class Subclassed(keras.Model):
    def __init__(self, table):
        super().__init__(name="odd")
        self.table, self.dense = table, layers.Dense(1)

    def call(self, inputs):
        return self.dense(self.table(inputs))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: layers.BatchNormalization(name="odd")(x), "BatchNormalization 'odd'"),
        (lambda x: layers.Dense(1)(layers.Reshape([5, 1], name="odd")(x)), "Reshape 'odd'"),
        (lambda x: layers.Dense(1)(x[:, :2]), "GetItem"),
        (lambda x: layers.Dense(1)(layers.Concatenate(0, name="odd")([x, x])), "'odd'"),
        (lambda x: (same := layers.Dense(5, name="odd"))(same(x)), "Dense 'odd'"),
        (lambda x: x, "must not give a table's features"),
    ],
)
def test_anything_else_is_an_error_that_names_the_layer(body, message):
    inputs = (table := adapted(OLD)).get_inputs()
    with pytest.raises(ValueError, match=message):
        grow(keras.Model(inputs, body(table(inputs))), NEW)


def test_other_models_and_other_data_are_refused():
    (model := Subclassed(table := adapted(OLD)))(table.as_tensors(OLD))
    with pytest.raises(ValueError, match="Subclassed 'odd'"):
        grow(model, NEW)
    with pytest.raises(ValueError, match="must hold a OneHotTable"):
        grow(keras.Sequential([keras.Input([1]), layers.Dense(1)]), NEW)
    with pytest.raises(TypeError, match="must be a Keras model"):
        grow(OneHotTable(), NEW)
    with pytest.raises(TypeError, match="column 'n' must hold numbers"):
        grow(linear_model(OLD), NEW | {"n": ["1", "2"]})
    with pytest.raises(ValueError, match="must have column 'n'"):
        grow(linear_model(OLD), {"city": ["a"]})


def test_old_weights_are_refused_by_the_grown_model(tmp_path):
    (model := linear_model(OLD)).save_weights(path := tmp_path / "m.weights.h5")
    with pytest.raises(ValueError, match="column 'city' must have the categories"):
        grow(model, NEW).load_weights(path)
