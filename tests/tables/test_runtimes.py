"""A table's lookups under XLA, in TFLite and in ONNX."""

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.runtimes import every_runtime, on_litert, on_onnx
from tests.support import assert_same, name_of
from tf_onehot.layers import OneHotTable

MISSING, TOP = -(2**63), 2**63 - 1
SPEC = tf.TensorSpec([None], tf.int64)
NUMBERS = {
    "close": [5, 3, -2],
    "close, past int32": [2**31 + 1, 2**31 - 1, 2**31 + 7],
    "one at the top": [TOP],
    "scattered": [2**53 + 1, 2**53, -(2**40), 0, TOP, MISSING + 1, 2**32 - 1],
}


def around(categories):
    near = {x + step for x in categories for step in (-1, 0, 1, 2**32)}
    return np.array([x for x in {*near, MISSING, TOP, 0, 2**31} if x <= TOP], np.int64)


def expected(values, categories):
    return (values[:, None] == np.array(categories)).astype(np.float32)


@settings(max_examples=60)
@given(
    st.integers(MISSING + 1, TOP - 9000),
    st.lists(st.integers(0, 9000) | st.integers(0, 9), min_size=1, max_size=40, unique=True),
)
def test_any_numbers_are_found_and_their_neighbours_are_not(start, steps):
    values = around(categories := [start + step for step in steps])
    assert_same(OneHotTable({"x": categories})({"x": values}), expected(values, categories))


@every_runtime
@pytest.mark.parametrize("name", NUMBERS)
def test_integer_columns_convert_as_they_are(name, convert):
    table, values = OneHotTable({"x": NUMBERS[name]}), around(NUMBERS[name])
    assert_same(convert(lambda x: table({"x": x}), SPEC)(values), expected(values, NUMBERS[name]))


@every_runtime
@pytest.mark.parametrize("categories", [[3, 5], [3, 5, 10**9]], ids=str)
def test_strict_gives_nan_for_an_unseen_value_but_not_a_missing_or_dropped_one(categories, convert):
    table = OneHotTable({"x": categories}, strict=True, drop="first")
    result = convert(lambda x: table({"x": x}), SPEC)(np.int64([3, 5, MISSING, 4]))
    assert result[:3, 0].tolist() == [0, 1, 0] and np.isnan(result[3]).all()


@pytest.mark.parametrize("convert", [on_litert, on_onnx], ids=name_of)
def test_a_float_that_is_too_narrow_fails_there_too(convert):
    table = OneHotTable({"x": [7, 20240100]})
    converted = convert(lambda x: table({"x": x}), tf.TensorSpec([None]))
    assert converted(np.float32([7, np.nan])).tolist() == [[1, 0], [0, 0]]
    with pytest.raises(Exception, match=r"out of (data )?bounds"):
        converted(np.float32([20240101]))


@pytest.mark.parametrize("strict", [False, True])
def test_keras_exports_a_table_to_onnx(strict, tmp_path):
    table = OneHotTable(min_frequency=2, strict=strict)
    table.adapt({"fuel": ["gas", "é", "é", "oil", "gas"], "doors": [3, 5, None, 3, 5]})
    inputs = table.get_inputs()
    model = keras.Model(inputs, keras.layers.Dense(2)(table(inputs)))
    data = table.as_tensors({"fuel": ["é", None, "oil", "gas"], "doors": [5, 3, None, 3]})
    wanted = model(data)
    model.export(str(tmp_path / "m.onnx"), format="onnx", verbose=False)
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    fuels, doors = np.array(["é", "", "oil", "gas", "steam"]), np.append(data["doors"], MISSING)
    (result,) = session.run(None, {"fuel": fuels, "doors": doors})
    np.testing.assert_allclose(result[:4], wanted, atol=1e-6)
    np.testing.assert_array_equal(result[4], np.nan if strict else 0)


@every_runtime
def test_numbers_bins_tags_and_crosses_convert(convert):
    rng = np.random.default_rng(0)
    rows = rng.integers(5, size=(20, 6)) * [1, 10**10, 10**11, 1, 1, 1]

    def as_columns(x):
        age = tf.sqrt(tf.cast(x[:, 3], tf.float32) - 1)  # NaN for 0.
        return {"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "age": age, "tags": x[:, 4:]}

    options = {"numeric": ["age"], "bins": {"age": [1, 1.5]}, "tags": ["tags"], "drop": "first"}
    table = OneHotTable(**options, crosses={("a", "age"): 20, ("b", "c"): 7})
    table.adapt(as_columns(tf.constant(rows[:8])))
    converted = convert(lambda x: table(as_columns(x)), tf.TensorSpec([None, 6], tf.int64))
    np.testing.assert_allclose(converted(rows), table(as_columns(tf.constant(rows))), 0, 1e-6)


@every_runtime
def test_an_infinite_number_gives_nan_where_checks_are_dropped(convert):
    table = OneHotTable(numeric=["x"])
    table.adapt({"x": [1, 3]})
    result = convert(lambda x: table({"x": x}), tf.TensorSpec([None]))(
        np.float32([3, np.nan, np.inf])
    )
    np.testing.assert_array_equal(result[:, 0], [1, 0, np.nan])
