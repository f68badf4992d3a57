"""What counts as an id: the same for every encoder."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from tf_onehot import multi_hot, one_hot, one_hot_columns

from . import reference
from .support import ID_TYPES, assert_same, main_modes, name_of, run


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
