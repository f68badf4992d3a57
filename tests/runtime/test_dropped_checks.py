"""Where a runtime drops assertions, what they would have refused is NaN, or fails otherwise."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.runtimes import RUNTIMES, every_runtime, on_litert, on_onnx
from tests.support import assert_same, executed_ops, name_of, run
from tf_onehot import layers, multi_hot, one_hot, one_hot_columns

SPEC = tf.TensorSpec([None, 2], tf.int32)
IDS = np.int32([[0, 2], [1, 7], [9, 1]])  # 9 is ignored.
GOOD = IDS[::2]
STRICT = {"strict": True, "ignore_index": 9}


def ragged(x):
    splits = tf.range(0, tf.size(x) + 1, 2)
    return tf.RaggedTensor.from_row_splits(tf.reshape(x, [-1]), splits, validate=False)


@functools.cache
def dense_layer():
    layer = layers.OneHotDense([3, 3], 2, "relu", **STRICT)
    layer.build(None)
    return layer


def dense(x, **_):
    return dense_layer().stateless_call([tf.ones([6, 2]), tf.zeros([2])], [], x)[0]


# A call, and the part of its result that the bad id spoils.
CALLS = {
    "one_hot": (lambda x, **k: one_hot(x, 3, **k), np.s_[1, 1]),
    "inner axis": (lambda x, **k: one_hot(x, 3, 2.0, -0.0, axis=1, **k), np.s_[1, :, 1]),
    "half": (lambda x, **k: one_hot(x, 3, dtype=tf.float16, **k), np.s_[1, 1]),
    "columns": (lambda x, **k: one_hot_columns(x, [3, 3], **k), 1),
    "multi_hot": (lambda x, **k: multi_hot(x, 3, **k), 1),
    "counts": (lambda x, **k: multi_hot(x, 3, counts=True, **k), 1),
    "ragged": (lambda x, **k: multi_hot(ragged(x), 3, **k), 1),
    "OneHotDense": (dense, 1),
}


@every_runtime
@pytest.mark.parametrize("name", CALLS)
def test_a_bad_id_gives_nan_in_its_row_and_the_others_keep_their_bits(name, convert):
    encode, spoiled = CALLS[name]
    expected = encode(tf.constant(GOOD), **STRICT).numpy()
    result = np.array(convert(lambda x: encode(x, **STRICT), SPEC)(IDS))
    if convert is on_litert:  # It has no -0.0 among its constants.
        expected += 0
    assert_same(result[::2], expected)
    assert np.isnan(result[spoiled]).all() and np.isnan(result).sum() == result[spoiled].size


def test_so_does_one_among_sparse_ids_in_any_order():
    ids = tf.SparseTensor([[2, 0], [0, 0], [1, 1]], [1, 7, 2], [3, 2])
    result = run("xla", lambda x: multi_hot(x, 3, strict=True), ids).numpy()
    assert np.isnan(result[0]).all() and result[1:].tolist() == [[0, 0, 1], [0, 1, 0]]


def test_where_our_kernel_runs_the_nan_costs_nothing():
    assert "Sqrt" not in executed_ops(lambda x: one_hot(x, 3, **STRICT), GOOD)


WITHOUT_NAN = {
    "int32": lambda x: one_hot(x, 3, dtype=tf.int32, **STRICT),
    "bool": lambda x: multi_hot(x, 3, dtype=tf.bool, **STRICT),
    "uint8": lambda x: one_hot_columns(x, [3, 3], dtype=tf.uint8, **STRICT),
}


@pytest.mark.parametrize(
    "encode", [*WITHOUT_NAN.values(), lambda x: one_hot(x, 3, sparse=True, **STRICT).values]
)
def test_xla_refuses_a_result_that_cannot_hold_nan(encode):
    with pytest.raises(ValueError, match=r"XLA drops checks.*`strict`.*jit_compile=False"):
        RUNTIMES["xla"](encode, SPEC)(GOOD)
    with pytest.raises(tf.errors.InvalidArgumentError, match="a_check_that_xla_would_drop"):
        RUNTIMES["xla, later"](encode, SPEC)(GOOD)


@pytest.mark.parametrize("convert", [on_litert, on_onnx], ids=name_of)
@pytest.mark.parametrize("name", WITHOUT_NAN)
def test_a_converted_one_fails_on_a_bad_id_alone(name, convert):
    converted = convert(WITHOUT_NAN[name], SPEC)
    assert_same(converted(GOOD), WITHOUT_NAN[name](GOOD))
    with pytest.raises(Exception, match=r"out of (data )?bounds"):
        converted(IDS)


def test_weights_in_other_bags_than_their_ids_give_nan_under_xla():
    ids, weights = tf.ragged.constant([[0], [1, 2]]), tf.ragged.constant([[1.0, 2], [3]])
    sums = lambda x, w: multi_hot(x, 3, counts=True, weights=w)  # noqa: E731
    assert np.isnan(run("xla", sums, ids, weights)).all()
    fitting = ids.with_values(weights.values)
    assert_same(run("xla", sums, ids, fitting), np.float32([[1, 0, 0], [0, 2, 3]]))


def test_sparse_ids_outside_their_shape_give_nan_under_xla():
    ids = tf.SparseTensor([[0, 0], [5, 0]], [1, 2], [2, 1])
    assert np.isnan(run("xla", lambda x: multi_hot(x, 3), ids)).all()


@pytest.mark.filterwarnings("ignore:Model doesn't support")
@pytest.mark.parametrize(
    "make",
    [
        lambda **k: layers.OneHot(3, **k),
        lambda **k: layers.CategoryEncoding(3, **k),
        lambda **k: layers.OneHotColumns([3, 3], **k),
        lambda **k: layers.OneHotDense([3, 3], 2, **k),
    ],
)
def test_keras_does_not_compile_a_strict_layer(make):
    assert make().supports_jit
    model = keras.Sequential([keras.Input([2], dtype="int32"), make(**STRICT)])
    model.compile(jit_compile=True)
    with pytest.raises(tf.errors.InvalidArgumentError, match="must be whole numbers"):
        model.predict_on_batch(IDS)
