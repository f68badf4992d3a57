"""What counts as an id: the same for every encoder."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

from tests import reference
from tests.support import ID_TYPES, assert_same, main_modes, name_of, run
from tf_onehot import layers, multi_hot, one_hot, one_hot_columns
from tf_onehot.layers import OneHotTable


def all_encoders(ids, depth, **options):
    """Three ways to the same one-hot of a vector."""
    return (
        one_hot(ids, depth, **options),
        multi_hot(ids[:, None], depth, **options),
        one_hot_columns(ids[:, None], [depth], **options),
    )


def awkward_ids(dtype):
    if dtype.is_bool:
        return np.array([True, False])
    if dtype.is_floating:
        values = [
            0,
            -0.0,
            3,
            256,
            298,
            300,
            1.5,
            0.001,
            -0.5,
            -1,
            2.0**32,
            2.0**63,
            -(2.0**63),
            1e300,
        ]
        with np.errstate(over="ignore"):
            return np.array([*values, np.nan, np.inf, -np.inf]).astype(dtype.as_numpy_dtype)
    values = [
        0,
        3,
        -1,
        -253,
        255,
        259,
        299,
        300,
        2**16 + 1,
        2**31,
        2**32 + 1,
        -(2**32) + 1,
        2**63 + 1,
    ]
    values += [int(dtype.min), int(dtype.max)]
    return np.array(
        [v for v in values if int(dtype.min) <= v <= int(dtype.max)], dtype.as_numpy_dtype
    )


@main_modes
@pytest.mark.parametrize("dtype", ID_TYPES, ids=name_of)
def test_ids_are_never_narrowed_wrapped_or_rounded(dtype, mode, device):
    ids = awkward_ids(dtype)
    for result in run(mode, lambda x: all_encoders(x, 300), ids):
        assert_same(result, reference.one_hot(ids, 300))


@main_modes
@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16], ids=name_of)
def test_every_16_bit_float_is_read_exactly(dtype, mode):
    ids = np.arange(2**16, dtype=np.uint16).view(dtype.as_numpy_dtype)
    with np.errstate(invalid="ignore"):
        exact = ids.astype(np.float64)
    exact[np.abs(exact) < np.finfo(np.float32).tiny] = 0
    expected = reference.multi_hot(exact, 70000, counts=True)
    assert_same(run(mode, lambda x: multi_hot(x, 70000, counts=True), ids), expected)


@main_modes
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_subnormals_are_zero_in_every_mode(dtype, mode):
    tiny = np.finfo(dtype).tiny
    result = run(mode, lambda x: one_hot(x, 1), np.array([tiny / 4, -tiny / 4, tiny, -tiny], dtype))
    assert result.numpy().ravel().tolist() == [1, 1, 0, 0]


@main_modes
def test_ignore_index_lights_nothing(mode):
    for result in run(mode, lambda x: all_encoders(x, 3, ignore_index=np.int64(0)), [0, 1]):
        assert result.numpy().tolist() == [[0, 0, 0], [0, 1, 0]]


# Each means class 2, nothing, class 0.
AS_USERS_HOLD_THEM = {
    "list": [2, -1, 0],
    "tuple": (2, 7, 0),
    "floats": [2.0, 1.7, 0.0],
    "float that float32 would round": [2, 1 + 1e-12, 0],
    "None": [2, None, 0],
    "huge integer": [2, 10**400, 0],
    "past int64": [2, 2**63 + 1, 0],
    "list of tensors": [tf.constant(2), tf.constant(-1), 0],
    "list of NumPy scalars": [np.uint8(2), np.int64(-1), np.float32(0)],
    "NumPy floats": np.array([2, 1.7, 0]),
    "strided": np.array([0, 9, -1, 9, 2])[::-2],
    "big-endian": np.array([2, 256, 0], ">i4"),
    "object array": np.array([2, None, 0], object),
    "masked array": np.ma.array([2, 1, 0], mask=[0, 1, 0]),
    "Series": pd.Series([2, 9, 0], index=[7, 5, 3]),
    "Series with NaN": pd.Series([2, None, 0]),
    "nullable Series": pd.Series([2, pd.NA, 0], dtype="Int8"),
    "object Series": pd.Series([2, pd.NA, 0], dtype=object),
    "categorical Series": pd.Series([2, None, 0], dtype="category"),
    "category codes": pd.Categorical(["c", None, "a"], ["a", "b", "c"]).codes,
    "wide integer beside a tensor": [tf.constant(2), 2**32 + 2, 0],
    "huge integer beside a tensor": [tf.constant(2), 10**400, 0],
    "NumPy fraction beside a tensor": [tf.constant(2), np.float64(1.7), 0],
    "near miss beside a float tensor": [tf.constant(2.0), 1 + 1e-12, 0],
    "past the type of a tensor beside it": [tf.constant(2, tf.uint8), 257, 0],
    "negative beside an unsigned tensor": [tf.constant(2, tf.uint8), np.int64(-255), False],
    "None beside a tensor": [tf.constant(2), None, 0],
    "tensors of mixed types": [tf.constant(2, tf.int8), tf.constant(1.5), tf.Variable(False)],
    "list with a masked entry": [2, np.ma.masked, 0],
    "list of masked scalars": [np.ma.array(2), np.ma.array(1, mask=True), np.ma.array(0)],
    "masked objects": np.ma.array([2, "?", 0], object, mask=[0, 1, 0]),
    "list with pd.NA": [2, pd.NA, 0],
    "list of bfloat16": list(np.array([2, 1.5, 0], tf.bfloat16.as_numpy_dtype)),
    "Arrow Series": pd.Series([2, None, 0], dtype="int64[pyarrow]"),
    "Arrow array": pa.array([2, None, 0]),
    "pandas array": pd.array([2, None, 0], "UInt8"),
    "Index": pd.Index([2, -1, 0]),
    "Categorical": pd.Categorical([2, None, 0], [2, 0]),
    "variable": tf.Variable([2, -1, 0]),
}


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
@pytest.mark.parametrize("kind", AS_USERS_HOLD_THEM)
def test_input_as_users_hold_it_equals_clean_input(kind, wrap):
    result = wrap(lambda: one_hot(AS_USERS_HOLD_THEM[kind], 3))()
    assert_same(result, reference.one_hot([2, -1, 0], 3))


def test_float_labels_may_give_their_own_depth():
    labels = np.array([2.0, 0.0])
    assert_same(one_hot(labels, labels.max() + 1), reference.one_hot(labels, 3))


def test_an_empty_list_has_no_rows():
    assert one_hot([], 3).shape == [0, 3]


def test_a_data_frame_of_mixed_columns_is_a_table():
    table = pd.DataFrame({"a": [True, False], "b": pd.array([2, None], "Int64"), "c": [0.0, 1.0]})
    expected = reference.one_hot_columns([[1, 2, 0], [0, -1, 1]], [2, 3, 2])
    assert_same(one_hot_columns(table, pd.Series([2, 3, 2])), expected)


MASKED = np.ma.array([1, 2], mask=[0, 1])

# Each means [[1, nothing], [0, 2]].
ROWS_AS_USERS_HOLD_THEM = {
    "masked arrays": [MASKED, np.ma.array([0, 2])],
    "a masked array and a list": [MASKED, [0, 2]],
    "a masked array and a tensor": (MASKED, tf.constant([0, 2])),
    "tensors deep inside": [[tf.constant(1), 2**32 + 2], [0, 2.0]],
    "arrays of mixed types": [np.array([1, 2**63 + 2], np.uint64), np.array([0, 2], np.int8)],
    "Series": [pd.Series([True, None], dtype="boolean"), pd.Series([0, 2], dtype="category")],
    **{
        f"{first} and {second} columns": pd.DataFrame(
            {"a": pd.Series([True, False]).astype(first), "b": pd.Series([None, 2], dtype=second)}
        )
        for first in ("bool", "boolean", "bool[pyarrow]", "category", "uint64")
        for second in ("Int64", "float32[pyarrow]", "category", "object")
    },
}


@pytest.mark.parametrize("kind", ROWS_AS_USERS_HOLD_THEM)
def test_rows_as_users_hold_them_equal_clean_input(kind):
    ids, clean = ROWS_AS_USERS_HOLD_THEM[kind], [[1, -1], [0, 2]]
    assert_same(tf.function(lambda: one_hot(ids, 3))(), reference.one_hot(clean, 3))
    assert_same(multi_hot(ids, 3), reference.multi_hot(clean, 3))
    if not isinstance(ids, pd.DataFrame):  # Two arrays of two might be columns.
        ids, clean = [*ids, ids[0]], [*clean, clean[0]]
    assert_same(layers.OneHotColumns([2, 3])(ids), reference.one_hot_columns(clean, [2, 3]))


@pytest.mark.parametrize("rows", [2, 3])
@pytest.mark.parametrize("form", [tf.constant, np.array, pd.Series, tf.Variable], ids=name_of)
@pytest.mark.parametrize(
    "encode",
    [
        lambda x: one_hot_columns(x, [2, 3]),
        layers.OneHotColumns([2, 3]),
        layers.OneHotDense([2, 3], 1),
    ],
)
def test_a_list_of_columns_is_never_read_as_rows(encode, form, rows):
    columns = [form([1, 0, 1][:rows]), form([2, 1, 0][:rows])]
    for call in (lambda: encode(columns), tf.function(lambda: encode(tuple(columns)))):
        with pytest.raises(TypeError, match=r"stack columns with `tf.stack\(indices, axis=-1"):
            call()


def test_weights_beside_a_tensor_keep_their_values_and_gradient():
    weight = tf.constant(2.0)
    with tf.GradientTape() as tape:
        tape.watch(weight)
        result = multi_hot([0, 0, 1], 2, counts=True, weights=[weight, 0.5, tf.constant(3)])
    assert_same(result, np.float32([2.5, 3]))
    assert tape.gradient(result, weight) == 1


FROM_ONE = pd.Series([1, 2, 3], dtype="category", name="grade")
TABLE = pd.DataFrame({"plain": [9, 0, 0], "grade": FROM_ONE})


@pytest.mark.parametrize(
    "encode",
    [
        lambda n, **k: one_hot(FROM_ONE, n, **k),
        lambda n, **k: one_hot(FROM_ONE.array, tf.constant(n), **k),
        lambda n, **k: one_hot([FROM_ONE, FROM_ONE], n, **k),
        lambda n, **k: one_hot(pa.array(FROM_ONE), n, **k),
        lambda n, **k: one_hot(
            pd.Series(pd.arrays.ArrowExtensionArray(pa.array(FROM_ONE))), n, **k
        ),
        lambda n, **k: multi_hot(TABLE, n, **k),
        lambda n, **k: one_hot_columns(TABLE, [1, n], **k),
        lambda n, **k: layers.CategoryEncoding(n, "one_hot", **k)(FROM_ONE),
        lambda n, **k: layers.OneHotColumns([1, n], **k)(TABLE),
    ],
)
def test_a_category_out_of_range_gets_an_error_that_names_the_codes(encode):
    with pytest.raises(ValueError, match=r"must be in \[0, 3\), got 3.*\.cat\.codes"):
        encode(3)
    encode(4), encode(3, ignore_index=3)


def test_so_does_one_beyond_a_depth_that_shows_only_at_run_time():
    traced = tf.function(lambda depth: one_hot(FROM_ONE, depth))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\.cat\.codes"):
        traced(tf.constant(3))
    assert_same(traced(tf.constant(4)), reference.one_hot([1, 2, 3], 4))


def test_categories_are_read_by_value():
    assert_same(one_hot(FROM_ONE, 4), reference.one_hot([1, 2, 3], 4))


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_ids_and_tables_agree_on_what_is_missing():
    expected = np.float32([[0, 1], [0, 0]])
    gaps = [[1, gap] for gap in (None, pd.NA, pd.NaT, np.ma.masked)]
    for column in (*gaps, np.ma.array([1, 0], mask=[0, 1]), pd.array([1, None], "Int8")):
        assert_same(one_hot(column, 2), expected)
        assert_same(OneHotTable({"a": [0, 1]})({"a": column}), expected)
    assert_same(one_hot(np.ma.array(np.matrix([[1, 0]]), mask=[[0, 1]]), 2), expected[None])
