"""What a model's casts do to ids before a layer sees them."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import layers as stock

from tests import reference
from tests.runtimes import every_runtime
from tests.support import assert_same
from tf_onehot.layers import CategoryEncoding, OneHot, OneHotColumns, OneHotDense, OneHotTable

WAYS = {
    "eager": lambda model, x: model(x).numpy(),
    "graph": lambda model, x: tf.function(lambda y: model(y), autograph=False)(x).numpy(),
    "xla": lambda model, x: tf.function(lambda y: model(y), jit_compile=True)(x).numpy(),
}
every_way = pytest.mark.parametrize("call", WAYS.values(), ids=WAYS)


@pytest.fixture
def mixed():
    keras.config.set_dtype_policy("mixed_bfloat16")
    yield
    keras.config.set_dtype_policy("float32")


def model_of(layer, shape=(), dtype="int32", before=lambda x: x):
    inputs = keras.Input(shape, dtype=dtype)
    return keras.Model(inputs, layer(before(inputs)))


class Outer(keras.Model):
    def __init__(self, inner, **options):
        super().__init__(**options)
        self.inner = inner

    def call(self, inputs):
        return self.inner(inputs)


@every_way
@pytest.mark.parametrize("dtype", ["int32", "int64", "uint8", "int16"])
def test_a_missing_id_stays_missing(dtype, call):
    ids = np.float32([[np.nan], [1], [-np.inf], [2**32], [-256]])
    assert_same(
        call(model_of(OneHot(3), (), dtype), ids), reference.one_hot([-1, 1, -1, -1, -1], 3)
    )


@every_runtime
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_in_every_runtime(dtype, convert):
    model, ids = model_of(OneHot(3)), np.array([np.nan, 2], dtype)
    result = convert(lambda x: model(x), tf.TensorSpec([None], dtype))(ids)
    assert_same(result, reference.one_hot([-1, 2], 3))


@pytest.mark.parametrize(
    "before",
    [
        lambda x: x[:, ::-1],
        lambda x: stock.Flatten(dtype="int32")(stock.Reshape([2, 1], dtype="int32")(x)),
        lambda x: stock.Concatenate(dtype="int32")([x[:, 1:], keras.ops.zeros_like(x[:, :1]) + 2]),
        lambda x: keras.ops.stack(keras.ops.unstack(x, axis=1), -1),
        lambda x: keras.ops.pad(keras.ops.tile(keras.ops.flip(x, 1), [1, 2]), [[0, 0], [1, 0]]),
        lambda x: keras.ops.split(x, 2, 1)[1],
        lambda x: keras.ops.cast(keras.ops.take(x, [1, 1], axis=1), "int64"),
    ],
)
def test_also_through_ops_that_only_move_ids(before):
    model = model_of(CategoryEncoding(3, "count"), [2], before=before)
    assert_same(WAYS["xla"](model, np.float32([[1, np.nan]])), model(np.int32([[1, -1]])))


def test_also_in_ragged_ids_and_a_product():
    bags = keras.Input([None], dtype="int32", ragged=True)
    model = keras.Model(bags, CategoryEncoding(2)(bags))
    assert WAYS["xla"](model, tf.ragged.constant([[np.nan], [1]])).tolist() == [[0, 0], [0, 1]]
    model = model_of(OneHotDense([2], 1, kernel_initializer="ones"), [1])
    assert WAYS["xla"](model, np.float32([[np.nan], [0]])).tolist() == [[0], [1]]


def test_an_incoming_mask_survives():
    def encode(x):
        ids = tf.cast(x, tf.int32)
        ids._keras_mask = x > 0
        return OneHot(3, mask=True)(ids)._keras_mask

    assert tf.function(encode)(np.float32([[1, 0]])).numpy().tolist() == [[True, False]]


@every_way
def test_a_large_id_is_not_wrapped_into_a_class(call):
    assert_same(call(model_of(OneHot(3)), np.int64([2**32 + 1, 2])), reference.one_hot([-1, 2], 3))
    no_input = keras.Sequential([OneHot(3, dtype="uint8")])
    assert call(no_input, np.int32([257, 2])).tolist() == [[0, 0, 0], [0, 0, 1]]


@every_way
def test_a_users_own_cast_stands(call):
    binned = model_of(OneHot(4), (), "float32", lambda x: keras.ops.cast(x * 4, "int32"))
    assert_same(call(binned, np.float32([0.3, 0.99, -0.1])), reference.one_hot([1, 3, 0], 4))
    hashed = model_of(OneHot(256), (), "int32", lambda x: keras.ops.cast(x + 1, "uint8"))
    assert_same(call(hashed, np.int32([256])), reference.one_hot([1], 256))
    assert_same(call(model_of(OneHot(2)), np.float32([1.7])), reference.one_hot([1], 2))


@every_way
@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_ids_that_an_outer_model_rounded_are_refused(dtype, call, mixed):
    inner, ids = model_of(OneHot(400, dtype="float32"), (), dtype), np.float32([301, 303])
    with pytest.raises(ValueError, match="exact ids for 400 classes, got bfloat16"):
        call(Outer(inner), ids)
    with pytest.raises(ValueError, match="exact ids for 400 classes, got bfloat16"):
        call(Outer(lambda x: inner(x[:, 0])), ids[:, None])
    for model, x in ((Outer(inner, autocast=False), ids), (Outer(inner), np.int32(ids))):
        assert_same(call(model, x), reference.one_hot(ids, 400))


@every_way
def test_so_are_those_that_a_narrow_input_wrapped(call):
    model = model_of(OneHot(400), (), "uint8")
    with pytest.raises(ValueError, match="exact ids for 400 classes, got uint8"):
        call(model, np.int32([301]))
    assert_same(call(model, np.uint8([200])), reference.one_hot([200], 400))


@every_way
def test_a_narrow_column_needs_room_for_its_own_classes_only(call, mixed):
    share, user = keras.Input([1]), keras.Input([1], dtype="int32")
    binned = stock.Lambda(lambda x: tf.cast(x * 4, tf.int32), (1,))(share)
    ids = stock.Concatenate(dtype="int32")([binned, user])
    model = keras.Model([share, user], OneHotColumns([4, 400], dtype="float32")(ids))
    result = call(model, [np.float32([[0.5]]), np.int32([[301]])])
    assert_same(result, reference.one_hot_columns([[2, 301]], [4, 400]))


@pytest.mark.parametrize(
    ("layer", "make"),
    [
        (
            OneHot(258),
            lambda x, _: tf.concat([[257], tf.cast(tf.cast(x * 9, "uint8"), "int32")], 0),
        ),
        (OneHotColumns([400, 2]), lambda x, n: tf.transpose(tf.stack([n, tf.cast(x, "int32")]))),
        (OneHot(400), lambda x, n: tf.stack([n, tf.cast(x, "int32")])[0]),
    ],
)
def test_a_narrow_type_that_loses_no_id_is_not_refused(layer, make, mixed):
    args = tf.constant([0.5, 1], tf.bfloat16), tf.constant([301, 303])
    assert_same(tf.function(lambda *args: layer(make(*args)))(*args), layer(make(*args)))


def test_another_input_is_not_taken_for_the_ids():
    ids, number = keras.Input((), dtype="uint8"), keras.Input(())
    model = keras.Model([ids, number], [OneHot(2)(ids), number + 1])
    assert model([np.uint8([0]), np.float32([np.nan])])[0].numpy().tolist() == [[1, 0]]


def test_constant_ids_inside_a_traced_model():
    places, layer = tf.range(2), OneHot(2)
    model = Outer(lambda x: x @ layer(places))
    assert WAYS["graph"](model, np.float32([[3, 4]])).tolist() == [[3, 4]]


def table_model(frame):
    table = OneHotTable()
    table.adapt(frame)
    inputs = table.get_inputs()
    return keras.Model(inputs, table(inputs)), table


def test_a_table_refuses_days_that_keras_rounded():
    frame = pd.DataFrame({"day": [*range(20240100, 20240105), None]})
    model, table = table_model(frame)
    for call in (
        lambda: model.predict(dict(frame), verbose=0),
        lambda: model(dict(frame.astype("float32"))),
    ):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"day.* must hold exact.*float32"):
            call()
    expected = np.eye(6, 5, dtype=np.float32)
    assert_same(model.predict(table.as_tensors(frame), verbose=0), expected)
    assert_same(model(dict(frame)), expected)


@every_way
def test_a_tables_gap_stays_a_gap(call):
    model, _ = table_model(frame := pd.DataFrame({"doors": [0, 3, None]}))
    assert_same(call(model, {"doors": frame.doors.to_numpy()}), np.eye(3, 2, dtype=np.float32))
