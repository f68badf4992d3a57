import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from tests.runtimes import RUNTIMES
from tests.support import ID_TYPES, assert_same, every_mode, name_of, run
from tf_onehot import one_hot, one_hot_columns, to_indices


def reference(x, axis=-1, depths=None):
    if depths is not None:
        blocks = np.split(x, np.cumsum(depths)[:-1], axis)
        return np.stack([reference(block, axis) for block in blocks], axis)
    rows = np.moveaxis(x, axis, -1)
    result = np.full(rows.shape[:-1], -1, np.int32)
    for place in np.ndindex(result.shape):
        numbers = [value for value in rows[place].tolist() if value == value]
        if numbers and (max(numbers) > 0 or max(numbers) > min(numbers)):
            result[place] = rows[place].tolist().index(max(numbers))
    return result


@settings(max_examples=40)
@given(st.data(), st.sampled_from(["eager", "dynamic", "shapeless", "stock"]), st.booleans())
def test_random_values_give_the_reference(data, mode, sparse):
    values = st.sampled_from([0, 0, -0.0, 1, 0.5, -2, -1, np.nan, np.inf, -np.inf])
    x = data.draw(arrays(np.float32, array_shapes(min_side=0, max_side=4), elements=values))
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    cuts = data.draw(st.none() | st.lists(st.integers(0, x.shape[axis]), max_size=3))
    depths = None if cuts is None else np.diff([0, *sorted(cuts), x.shape[axis]]).tolist()
    encoded = tf.sparse.from_dense(x) if sparse else x
    result = run(
        mode, lambda x: to_indices(x, axis=axis, depths=depths), encoded, kernel=not sparse
    )
    assert_same(result, reference(x, axis, depths))


@every_mode
def test_it_undoes_the_encoders(mode):
    ids = np.array([[1, 2], [-1, 0], [0, -1]], np.int32)
    assert_same(run(mode, lambda x: to_indices(one_hot(x, 3, axis=1), axis=1), ids), ids)
    undo = lambda x: to_indices(one_hot_columns(x, [2, 3]), depths=[2, 3])  # noqa: E731
    assert_same(run(mode, undo, ids), ids)


@pytest.mark.parametrize("mode", ["eager", "xla"])
@pytest.mark.parametrize("dtype", ID_TYPES, ids=name_of)
def test_every_type_is_compared_at_full_width(dtype, mode):
    top = dtype.max if dtype.is_integer else 1
    x = np.array([[top - 1, top, top], [0, 0, 0]], dtype.as_numpy_dtype)
    assert_same(run(mode, to_indices, x), np.int32([1, -1]))


SCORES = {
    (-3, -1, -2): 1,
    (-20, 0, -20): 1,
    (-2, -1, -1): 1,
    (-np.inf, -np.inf, -9): 2,
    (np.nan, -2, -1): 2,
    (0, -1, 0): 0,
    (-1, -1, -1): -1,
    (0, np.nan, 0): -1,
    (-np.inf, -np.inf, -np.inf): -1,
}


@pytest.mark.parametrize("runtime", ["eager", "sparse", "xla", "litert", "onnx"])
def test_logits_need_no_positive_value(runtime):
    x = np.float32(list(SCORES))
    if runtime == "sparse":
        result = to_indices(tf.sparse.from_dense(x))
    elif runtime in ("eager", "xla"):
        result = run(runtime, to_indices, x)
    else:
        result = RUNTIMES[runtime](to_indices, tf.TensorSpec([None, 3]))(x)
    assert_same(result, np.int32(list(SCORES.values())))


def test_nan_is_passed_over_under_xla():
    x = [[np.nan, 0.5, 1.0], [1.0, np.nan, 0.0], [np.nan] * 3]
    assert_same(run("xla", to_indices, x), np.int32([2, 0, -1]))


def test_ragged_and_sparse_encodings_keep_their_shapes():
    ids = tf.ragged.constant([[2, -1], [], [0]])
    assert to_indices(one_hot(ids, 3)).to_list() == ids.to_list()
    wide = one_hot([[2**30, -1]], 2**31 - 1, sparse=True)  # Too large to make dense.
    assert_same(to_indices(wide), np.int32([[2**30, -1]]))
    spec = tf.SparseTensorSpec([None, 5, 2])
    for options, shape in (({}, [None, 5]), ({"axis": 1, "depths": [1, 4]}, [None, 2, 2])):
        traced = tf.function(lambda x, options=options: to_indices(x, **options))
        assert traced.get_concrete_function(spec).output_shapes.as_list() == shape


@pytest.mark.parametrize(
    ("encoded", "options", "error", "text"),
    [
        (1.0, {}, ValueError, "`axis` must be an axis of `encoded`, of rank 0"),
        ([[1.0]], {"axis": 2}, ValueError, "of rank 2, got 2"),
        ([[1, 0]], {"depths": [1, 2]}, ValueError, "add up to .* got 3 and 2"),
        ([[]], {"depths": []}, ValueError, "one or more columns"),
        (["a"], {}, TypeError, "`encoded` must be integers"),
        (tf.ragged.constant([[1], []]), {}, ValueError, "past the ragged axes"),
        (keras.Input([2]), {}, TypeError, "KerasTensor: call the function inside"),
    ],
)
def test_mistakes(encoded, options, error, text):
    with pytest.raises(error, match=text):
        to_indices(encoded, **options)


@pytest.mark.parametrize("encoded", [tf.ones([1, 4]), tf.sparse.from_dense([[0, 0, 0, 1]])])
def test_a_wrong_width_that_shows_only_at_run_time(encoded):
    with pytest.raises(tf.errors.InvalidArgumentError, match="must add up to"):
        run("dynamic", lambda x: to_indices(x, depths=[1, 2]), encoded, kernel=False)
