import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from tests import reference
from tests.support import VALUE_TYPES, assert_same, every_mode, main_modes, name_of, run
from tf_onehot import one_hot

GRID = np.array([[0, 2, -1], [1, 3, 2]], np.int32)
CUBE = np.arange(-2, 22).reshape(2, 3, 4) % 7 - 1

# Ids, depth, then options that the function and the reference share.
CASES = {
    "vector": ([0, 2, -1, 1, 3], 3, {}),
    "scalar": (1, 3, {}),
    "scalar, axis 0": (1, 3, {"axis": 0}),
    "no rows": (np.zeros((0, 2), np.int32), 3, {}),
    "no columns": (np.zeros((2, 0), np.int32), 3, {"axis": 1}),
    "depth 0": (GRID, 0, {}),
    "depth 1": (GRID, 1, {"axis": 1}),
    **{f"axis {axis}": (CUBE, 5, {"axis": axis}) for axis in range(-4, 4)},
    "axis 1 of int64": (CUBE, 5, {"axis": 1, "dtype": np.int64}),
    "ignore_index": (GRID, 3, {"ignore_index": 2}),
    "ignore_index beyond int32": (GRID, 3, {"ignore_index": 2**32 + 2}),
    "smoothing": (GRID, 3, {"on": 0.9, "off": 0.05}),
    "negative zero": (GRID, 3, {"on": 0.0, "off": -0.0}),
    "nan and infinity": (GRID, 3, {"on": np.nan, "off": -np.inf}),
    "negative zero in half": (GRID, 3, {"on": np.inf, "off": -0.0, "dtype": np.float16}),
    "complex": (GRID, 3, {"on": 1 + 2j, "off": -3j, "dtype": np.complex128}),
    "uint64 limits": (GRID, 3, {"on": 2**64 - 1, "off": 2**63, "dtype": np.uint64}),
    "table rows": (GRID, 3, {"on": 5, "off": -2, "dtype": np.int8}),
    "table pieces": ([0, 199, 200, 599, 600, -1], 600, {"dtype": np.float16}),
    "table pieces with a rest": ([[0, 255, 256], [262, 263, -1]], 263, {"dtype": np.uint8}),
    "negative zero in double": (GRID, 3, {"on": 1.0, "off": -0.0, "dtype": np.float64}),
    "shuffled rows": (np.arange(5001) % 6 - 1, 4, {}),
    "compared planes": (np.arange(3 * 301).reshape(3, 301) % 23, 21, {"axis": 1}),
    "cached buffer": (np.arange(301) * 7 % 1003, 1001, {}),
}


@every_mode
@pytest.mark.parametrize("case", CASES)
def test_cases_match_the_reference(case, mode, device):
    ids, depth, options = CASES[case]
    renamed = {{"on": "on_value", "off": "off_value"}.get(k, k): v for k, v in options.items()}
    expected = reference.one_hot(ids, depth, **options)
    # Grappler folds an empty result of known shape into a constant.
    if expected.size == 0 and mode in ("graph", "data"):
        mode = "dynamic"
    assert_same(run(mode, lambda x: one_hot(x, depth, **renamed), ids), expected)


@main_modes
@pytest.mark.parametrize("dtype", VALUE_TYPES, ids=name_of)
def test_every_value_type_has_its_one_and_zero(dtype, mode, device):
    expected = reference.one_hot(GRID, 3, dtype=dtype.as_numpy_dtype)
    assert_same(run(mode, lambda x: one_hot(x, 3, dtype=dtype), GRID), expected)


@pytest.mark.parametrize("mode", ["eager", "graph", "shapeless", "stock"])
@pytest.mark.parametrize("axis", [-1, 0, -2])
def test_strings_of_any_length_are_values(mode, axis):
    on, off = "on " * 40, b"\xff\0"
    expected = np.where(
        reference.one_hot(GRID, 3, axis=axis), *np.array([on.encode(), off], object)[:, None]
    )
    assert_same(run(mode, lambda x: one_hot(x, 3, on, off, axis), GRID), expected)


@given(st.data())
def test_equals_stock_wherever_stock_works(data):
    id_type = data.draw(st.sampled_from([np.uint8, np.int8, np.int32, np.int64]))
    shape = data.draw(arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5))
    elements = st.integers(0, 12) | arrays.from_dtype(np.dtype(id_type))
    ids = tf.constant(data.draw(arrays.arrays(id_type, shape, elements=elements)))
    dtype = data.draw(st.sampled_from(VALUE_TYPES))
    on, off = (tf.cast(data.draw(st.integers(0, 100)), dtype) for _ in range(2))
    arguments = (data.draw(st.integers(0, 300)), on, off, data.draw(st.integers(-1, len(shape))))
    assert_same(one_hot(ids, *arguments), tf.one_hot(ids, *arguments))


@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize(
    ("options", "on", "off", "dtype"),
    [
        ({"on_value": 2}, 2, 0, np.int32),
        ({"off_value": -1}, 1, -1, np.int32),
        ({"on_value": 2**40}, 2**40, 0, np.int64),
        ({"on_value": 2.5}, 2.5, 0, np.float32),
        ({"on_value": True}, True, False, bool),
        ({"on_value": 1j}, 1j, 0, np.complex128),
        ({"on_value": 1, "off_value": 0.1}, 1, 0.1, np.float32),
        ({"on_value": np.float64(0.1)}, 0.1, 0, np.float64),
        ({"on_value": np.float64(0.1), "off_value": np.float32(0.5)}, 0.1, 0.5, np.float64),
        ({"on_value": tf.constant(2.0), "off_value": tf.constant(0.5)}, 2, 0.5, np.float32),
        ({"on_value": np.int16(3), "off_value": -1}, 3, -1, np.int16),
        ({"on_value": np.float64(0.1), "dtype": tf.float32}, 0.1, 0, np.float32),
        ({"on_value": 3, "off_value": tf.constant(0.1, tf.float64)}, 3, 0.1, np.float64),
        ({"on_value": tf.Variable(0.5)}, 0.5, 0, np.float32),
        ({"on_value": 2, "dtype": "float16"}, 2, 0, np.float16),
        ({"dtype": np.uint8}, 1, 0, np.uint8),
    ],
)
def test_dtype_follows_dtype_then_the_values(options, on, off, dtype, mode):
    expected = reference.one_hot(GRID, 3, on, off, dtype=dtype)
    assert_same(run(mode, lambda x: one_hot(x, 3, **options), GRID), expected)


def test_cached_scalars_that_compare_equal_stay_distinct():
    for value, dtype in [(0.0, "f4"), (-0.0, "f4"), (1, "i4"), (1.0, "f4"), (True, "?")] * 2:
        assert_same(one_hot([5], 1, off_value=value), np.array([[value]], dtype))
    for value in (np.float32(0), np.float32("-0")) * 2:
        assert_same(one_hot([0], 1, on_value=value), np.array([[value]]))
    one_hot(tf.constant([0]), 1, axis=1)
    for arguments in ({"depth": True}, {"depth": 1.0}, {"depth": 1, "axis": True}):
        with pytest.raises(TypeError):
            one_hot(tf.constant([0]), **arguments)


@every_mode
@pytest.mark.parametrize("depth", [np.int32(3), np.int64(3), np.uint8(3)], ids=repr)
def test_depth_may_be_a_tensor_of_any_integer_type(depth, mode):
    assert_same(run(mode, one_hot, GRID, depth), reference.one_hot(GRID, 3))
    assert_same(one_hot(GRID, depth), reference.one_hot(GRID, 3))


@pytest.mark.parametrize("shape", [[None, 3], [2, 3], [None, None], None])
@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("dtype", [tf.float32, tf.int32], ids=name_of)
def test_static_shapes_are_as_sharp_as_stock(shape, axis, dtype):
    @tf.function(autograph=False)
    def compare(x):
        for depth in (4, tf.constant(4), tf.shape(x)[1], tf.shape(x)[0], tf.shape(x)[1] + 1):
            expected = tf.one_hot(x, depth, axis=axis, dtype=dtype).shape
            assert one_hot(x, depth, axis=axis, dtype=dtype).shape.is_subtype_of(expected)
        if shape == [None, 3]:
            assert one_hot(x, tf.shape(x, tf.int64)[1]).shape.as_list() == [None, 3, 3]

    compare.get_concrete_function(tf.TensorSpec(shape, tf.int32))


@pytest.mark.parametrize("mode", ["eager", "graph", "data", "xla"])
@pytest.mark.parametrize("axis", [None, 2, 3, -2])
def test_ragged_input_keeps_its_partitions(axis, mode):
    ids = tf.ragged.constant([[[0, 1], [2, 5]], [], [[1, 1]]], ragged_rank=1)
    result = run(mode, lambda x: one_hot(x, 3, axis=axis), ids)
    expected = tf.one_hot(ids, 3, axis=2 if axis == -2 else axis)
    assert result.to_list() == expected.to_list()
    assert_same(result.row_splits, ids.row_splits)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
@pytest.mark.parametrize("dtype", [tf.float32, tf.float64], ids=name_of)
def test_has_no_gradient_and_a_tape_passes_over_it(wrap, dtype):
    @wrap
    def gradients(ids, on, scale):
        fixed = tf.constant(0.5, dtype)
        with tf.GradientTape() as tape:
            tape.watch([ids, on, fixed, scale])
            total = tf.reduce_sum(one_hot(ids, 3, on) * scale + one_hot(ids, 3, fixed))
        return tape.gradient(total, [ids, on, fixed, scale])

    *none, for_scale = gradients(*(tf.constant(x, dtype) for x in ([0, 1], 2, 5)))
    assert none == [None] * 3
    assert for_scale == 4


def test_name_names_the_result():
    with tf.Graph().as_default():
        assert one_hot([0], 3, name="labels").name == tf.one_hot([0], 3, name="x").name.replace(
            "x", "labels"
        )
