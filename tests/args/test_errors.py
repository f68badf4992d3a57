"""Bad input gets an error that names the argument, the rule and the value."""

import importlib.util

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from tests.support import assert_same, needs_library, run, run_python
from tf_onehot import multi_hot, one_hot, one_hot_columns, ones, raw_ops

IDS = tf.constant([[0, 1]])
RAGGED = tf.ragged.constant([[0, 1], [2]])
SPARSE = tf.SparseTensor([[0, 0]], [1], [1, 2])
SYMBOLIC = keras.Input([2], dtype="int32")
ENDLESS = []
ENDLESS.append(ENDLESS)

SEEN_BY_PYTHON = [
    (lambda: one_hot(IDS, -1), ValueError, r"`depth` must be in \[0, 2147483647\], got -1"),
    (lambda: one_hot(IDS, 2**32 + 2), ValueError, "`depth`.* got 4294967298"),
    (
        lambda: one_hot(IDS, tf.constant(2**32 + 2, tf.int64)),
        ValueError,
        "`depth`.* got 4294967298",
    ),
    (lambda: one_hot(IDS, tf.constant(-1)), ValueError, "`depth`.* got -1"),
    (lambda: one_hot(IDS, 3.0), TypeError, "`depth`.* integer, got 3.0"),
    (lambda: one_hot(IDS, None), TypeError, "`depth`.* got None"),
    (lambda: one_hot(IDS, tf.constant(3.0)), TypeError, "`depth`.* got float32"),
    (
        lambda: one_hot(IDS, tf.constant([3])),
        ValueError,
        r"`depth` must be a scalar, got shape \(1,\)",
    ),
    (lambda: one_hot(IDS, 3, axis=3), ValueError, r"`axis` must be in \[-3, 2\].* got 3"),
    (lambda: one_hot(IDS, 3, axis=-4), ValueError, "`axis`.* got -4"),
    (lambda: one_hot(IDS, 3, axis="1"), TypeError, "`axis`.* got '1'"),
    (
        lambda: one_hot(RAGGED, 3, axis=1),
        ValueError,
        "`axis` must lie past the ragged axes.* got 1",
    ),
    (lambda: one_hot(RAGGED, 3, axis=-3), ValueError, "`axis` must lie past.* got -3"),
    (
        lambda: one_hot(IDS, 3, 300, dtype=tf.int8),
        ValueError,
        r"`on_value` must be in \[-128, 127\].* got 300",
    ),
    (
        lambda: one_hot(IDS, 3, off_value=np.int64(-1), dtype=tf.uint8),
        ValueError,
        "`off_value`.* got -1",
    ),
    (lambda: one_hot(IDS, 3, 2**64), ValueError, "`on_value`"),
    (lambda: one_hot(IDS, 3, 0.5, dtype=tf.int32), TypeError, "`on_value`.* int32, got 0.5"),
    (lambda: one_hot(IDS, 3, 1j, dtype=tf.float32), TypeError, "`on_value`.* float32, got 1j"),
    (
        lambda: one_hot(IDS, 3, tf.constant(1), dtype=tf.float32),
        TypeError,
        "`on_value`.* got a int32 tensor",
    ),
    (lambda: one_hot(IDS, 3, tf.constant(1), tf.constant(0.0)), TypeError, "`off_value`.* int32"),
    (lambda: one_hot(IDS, 3, "a", 0), TypeError, "must be of the result's type"),
    (lambda: one_hot(IDS, 3, "a"), TypeError, "both be given for strings"),
    (lambda: one_hot(IDS, 3, dtype=tf.string), TypeError, "both be given for strings"),
    (lambda: one_hot(IDS, 3, [1, 2]), ValueError, r"`on_value` must be a scalar, got shape \(2,\)"),
    (lambda: one_hot(IDS, 3, object()), TypeError, "`on_value` must be a number"),
    (lambda: one_hot(IDS, 3, dtype=tf.variant), TypeError, "`dtype` must be one of .* got variant"),
    (lambda: one_hot(IDS, 3, dtype="float31"), TypeError, "`dtype`.* got 'float31'"),
    (
        lambda: one_hot(IDS, 3, off_value=0.1, sparse=True),
        ValueError,
        "`off_value` must be zero.* got 0.1",
    ),
    (lambda: one_hot(IDS, 3, ignore_index=0.5), TypeError, "`ignore_index`.* got 0.5"),
    (lambda: one_hot(["a"], 3), TypeError, "`indices`.*StringLookup"),
    (lambda: one_hot(tf.constant(["a"]), 3), TypeError, "`indices`.* got string.*StringLookup"),
    (lambda: one_hot(pd.Series(["1", None]), 3), TypeError, "`indices`.* got '1'.*StringLookup"),
    (lambda: one_hot(pd.Series(["a"], dtype="category"), 3), TypeError, r"'a'.*\.cat\.codes"),
    (lambda: multi_hot(pd.DataFrame({"x": pd.Categorical(["a"])}), 3), TypeError, "cat.codes"),
    (lambda: one_hot([tf.constant(0), "1"], 3), TypeError, "`indices`.*StringLookup"),
    (lambda: one_hot([tf.constant([0]), [1, 2]], 3), ValueError, "rows of one length"),
    (lambda: one_hot([[0], 1], 3), ValueError, "rows of one length"),
    (lambda: one_hot([[], [1]], 3), ValueError, "rows of one length"),
    (lambda: one_hot([RAGGED, RAGGED], 3), TypeError, "one tensor if it is ragged"),
    (lambda: one_hot(ENDLESS, 3), ValueError, "nested at most 64 deep"),
    (lambda: one_hot(SYMBOLIC, 3), TypeError, "KerasTensor: use `tf_onehot.layers.OneHot`"),
    (lambda: multi_hot(SYMBOLIC, 3), TypeError, "tf_onehot.layers.CategoryEncoding"),
    (lambda: multi_hot(IDS, 3, counts=True, weights=SYMBOLIC), TypeError, "`weights`.*layers"),
    (lambda: one_hot_columns([SYMBOLIC] * 2, [3, 3]), TypeError, "layers.OneHotColumns"),
    (lambda: one_hot([1j], 3), TypeError, "`indices`.* got complex128"),
    (lambda: one_hot(np.array(["2013"], "M8[Y]"), 3), TypeError, "`indices`.* got datetime64"),
    (lambda: one_hot(None, 3), TypeError, "`indices`.* got None"),
    (lambda: one_hot({0, 1}, 3), TypeError, "`indices`.* got {0, 1}"),
    (lambda: one_hot([[0], [1, 2]], 3), ValueError, "`indices`.* tf.ragged.constant"),
    (lambda: one_hot(SPARSE, 3), TypeError, "`indices`.* got a SparseTensor"),
    (lambda: multi_hot(["a"], 3), TypeError, "`indices`.*StringLookup"),
    (lambda: multi_hot(IDS, 3, dtype=tf.string), TypeError, "`dtype`.* got string"),
    (lambda: multi_hot(IDS, 3, weights=[[1, 2]]), ValueError, "`weights` needs `counts=True`"),
    (
        lambda: multi_hot(IDS, 3, counts=True, weights=[1, 2]),
        ValueError,
        r"`weights`.* \(1, 2\), got \(2,\)",
    ),
    (
        lambda: multi_hot(IDS, 3, counts=True, weights=[["a", "b"]]),
        TypeError,
        "`weights` must be integers",
    ),
    (
        lambda: multi_hot(RAGGED, 3, counts=True, weights=[[1, 2], [3, 4]]),
        TypeError,
        "`weights` must be ragged.* got dense",
    ),
    (
        lambda: multi_hot(IDS, 3, counts=True, weights=[[0.5, 1]], dtype=tf.int32),
        TypeError,
        "`dtype`.* float `weights`, got int32",
    ),
    (lambda: one_hot_columns(IDS, [3]), ValueError, r"each of the 1 `depths`, got shape \(1, 2\)"),
    (lambda: one_hot_columns(0, [3]), ValueError, r"each of the 1 `depths`, got shape \(\)"),
    (lambda: one_hot_columns(RAGGED, [3, 3]), ValueError, "last axis is ragged"),
    (lambda: one_hot_columns(IDS, 3), TypeError, "`depths` must be a constant sequence.* got 3"),
    (lambda: one_hot_columns(IDS, {3, 4}), TypeError, "`depths` must be a constant sequence"),
    (lambda: one_hot_columns(IDS, [3, -1]), ValueError, "`depths`.* got -1"),
    (lambda: one_hot_columns(IDS, [3, 2.5]), TypeError, "`depths`.* got 2.5"),
    (lambda: ones([2], tf.string), TypeError, "`dtype`.* got string"),
    (lambda: ones([2, -1]), ValueError, r"`shape`.* got -1"),
    (lambda: ones(tf.constant([2, -1])), ValueError, r"`shape`.* got -1"),
    (lambda: ones([2**63]), ValueError, "`shape`"),
    (lambda: ones([2.5]), TypeError, "`shape`.* got 2.5"),
    (lambda: ones([None, 2]), TypeError, "`shape`.* got None"),
    (lambda: ones(tf.TensorShape([None, 2])), ValueError, "`shape` must be fully known"),
    (lambda: ones(tf.constant([2.0])), TypeError, "`shape`.* got float32"),
    (lambda: ones(tf.constant([[2]])), ValueError, "`shape` must be a vector"),
]


@pytest.mark.parametrize(("call", "kind", "message"), SEEN_BY_PYTHON)
def test_mistakes_raise_the_same_error_eagerly_and_while_tracing(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
    with pytest.raises(kind, match=message):
        tf.function(call, autograph=False).get_concrete_function()


SEEN_AT_RUN_TIME = [
    (one_hot, [IDS, -1], r"`depth` must be in \[0, 2147483647\], got\W+-1"),
    (one_hot, [IDS, np.int64(2**32 + 2)], r"`depth`.* got\W+4294967298"),
    (one_hot, [IDS, [3, 3]], "scalar"),
    (multi_hot, [IDS, -1], r"`depth`.* got\W+-1"),
    (lambda x: one_hot(x, 3, axis=3), [IDS], "`axis`.* got 3"),
    (lambda x: one_hot(x, 3, axis=-4), [IDS], "`axis`.* got -4"),
    (
        lambda x, on: one_hot(x, 3, on),
        [IDS, [1.0, 2.0]],
        r"`on_value` must be a scalar, got shape \[2\]",
    ),
    (
        lambda x, off: one_hot(x, 3, None, off, sparse=True),
        [IDS, 0.5],
        r"`off_value` must be zero.*0.5",
    ),
    (lambda x: one_hot_columns(x, [3, 3, 3]), [IDS], r"each of the 3 `depths`, got shape\W+1 2"),
    (lambda x: one_hot_columns(x, [3, 3], sparse=True), [[[1]]], "each of the 2 `depths`"),
    (
        lambda x, w: multi_hot(x, 3, counts=True, weights=w),
        [IDS, [[1.0], [2.0]]],
        r"`weights`.*1 2\W+got\W+2 1",
    ),
    (
        lambda x, w: multi_hot(x, 3, counts=True, weights=w),
        [RAGGED, tf.ragged.constant([[1.0], [2.0, 3.0]])],
        "`weights`.* same places",
    ),
    (
        lambda x, w: multi_hot(x, 3, counts=True, weights=w),
        [SPARSE, tf.SparseTensor([[0, 1]], [1.0], [1, 2])],
        "`weights`.* same places",
    ),
    (
        lambda x: multi_hot(x, 3),
        [tf.SparseTensor([[5, 0]], [1], [1, 2])],
        "inside their dense shape",
    ),
    (ones, [[2, -1]], "-1"),
]


@needs_library
@pytest.mark.parametrize(("function", "args", "message"), SEEN_AT_RUN_TIME)
def test_mistakes_that_only_show_at_run_time_are_invalid_arguments(function, args, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        run("shapeless", function, *args)


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (multi_hot, [IDS, -1]),
        (lambda x, depth: one_hot(x, depth, dtype=tf.int64), [IDS, np.int64(2**32 + 2)]),
        (lambda x, on: one_hot(x, 2, on), [IDS, [3, 4]]),
        (lambda x, w: multi_hot(x, 3, counts=True, weights=w), [IDS, [[1.0]]]),
        (lambda x, w: multi_hot(x, 3, counts=True, weights=w), [IDS, [[1.0], [2.0]]]),
        (lambda x: one_hot_columns(x, [3, 3]), [[[1]]]),
    ],
)
def test_bad_shapes_fail_under_xla_too_though_it_drops_the_checks(function, args):
    args = list(map(tf.convert_to_tensor, args))
    traced = tf.function(function, [tf.TensorSpec(None, x.dtype) for x in args], jit_compile=True)
    with pytest.raises(tf.errors.InvalidArgumentError):
        traced(*args)


def raw_one_hot(ids=IDS, depth=3, on=1.0, off=0.0, **attrs):
    return raw_ops.tf_onehot_one_hot(ids, depth, on, off, **attrs)


def raw_multi_hot(ids=(0, 1), depth=3, splits=(), weights=(), **attrs):
    splits = [tf.constant(each, tf.int64) for each in splits]
    return raw_ops.tf_onehot_multi_hot(ids, depth, splits, list(map(tf.constant, weights)), **attrs)


RAW_MISTAKES = [
    (lambda: raw_one_hot(depth=-1), "`depth`.* got -1"),
    (lambda: raw_one_hot(depth=[]), "`depth` must be a scalar"),
    (lambda: raw_one_hot(on=[]), "`on_value` must be a scalar"),
    (lambda: raw_one_hot(off=[1.0, 2.0]), "`off_value` must be a scalar"),
    (lambda: raw_one_hot(axis=3), "`axis`.* got 3"),
    (lambda: raw_one_hot(axis=-(2**32)), "`axis`.* got -4294967296"),
    (lambda: raw_one_hot(ids=["a"]), "TI|indices"),
    (lambda: raw_one_hot(ids=tf.zeros([1] * 254, tf.int32)), "too many dimensions"),
    (lambda: raw_multi_hot(tf.zeros([2**40, 0]), 2**30), "too many dimensions or elements"),
    (lambda: raw_multi_hot(depth=[3]), "`depth` must be a scalar"),
    (lambda: raw_multi_hot(splits=[[]]), "non-empty|Negative"),
    (lambda: raw_multi_hot(splits=[2]), "non-empty|rank 1"),
    (lambda: raw_multi_hot(splits=[[0, 3]]), "`row_splits` must rise"),
    (lambda: raw_multi_hot(splits=[[-1, 2]]), "`row_splits` must rise"),
    (lambda: raw_multi_hot(splits=[[0, 9, 2]]), "`row_splits` must rise.* got 2 at position 2"),
    (lambda: raw_multi_hot(IDS, splits=[[0, 2]]), "`indices` must be a vector"),
    (lambda: raw_multi_hot(splits=[[0, 2], [0, 2]]), "one tensor or none"),
    (lambda: raw_multi_hot(weights=[[1.0, 2.0]]), "needs `counts=True`"),
    (lambda: raw_multi_hot(weights=[[1.0]], counts=True), "`weights` must have the shape"),
    (lambda: raw_multi_hot(weights=[[1, 2]], counts=True), "TW|weights"),
    (lambda: raw_multi_hot(T=tf.string), "string"),
    (lambda: raw_ops.tf_onehot_one_hot_columns(IDS, [3]), "each of the 1 `depths`"),
    (lambda: raw_ops.tf_onehot_one_hot_columns(1, []), "each of the 0 `depths`"),
    (lambda: raw_ops.tf_onehot_one_hot_columns(IDS, [3, -1]), "`depths`.* got -1"),
    (lambda: raw_ops.tf_onehot_one_hot_columns(IDS, [3, 2**62]), "`depths`"),
    (lambda: raw_ops.tf_onehot_first_bad_id(IDS, [3]), "each of the 1 `depths`"),
    (lambda: raw_ops.tf_onehot_first_bad_id(IDS, -1), "`depth`.* got -1"),
    (lambda: raw_ops.tf_onehot_first_bad_id(IDS, 3, [1, 2]), "`allowed`"),
]


@needs_library
@pytest.mark.parametrize(("call", "message"), RAW_MISTAKES)
def test_raw_ops_check_their_own_arguments(call, message):
    with tf.device("CPU"):
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            call()
        # Shape inference and op construction report some of them sooner.
        with pytest.raises((tf.errors.InvalidArgumentError, ValueError, TypeError), match=message):
            tf.function(call, autograph=False)()


MANY = np.zeros((2**17, 1), np.int8)
VAST_BUT_EMPTY = tf.zeros([2**40, 0], tf.int32)
TOO_LARGE = [
    (lambda x: one_hot(x, 2**31 - 1), MANY),
    (lambda x: one_hot(x, 2**31 - 1, dtype=tf.complex128, axis=0), MANY),
    (lambda x: one_hot(x, 2**31 - 1, "a", "b"), MANY),
    pytest.param(lambda x: one_hot(x, 100, "a", "b" * 2**20), MANY, marks=needs_library),
    (lambda x: multi_hot(x, 2**31 - 1), MANY),
    (lambda x: multi_hot(x, 2**31 - 1), VAST_BUT_EMPTY),
    (lambda x: multi_hot(x, 2**22, dtype=tf.complex128), VAST_BUT_EMPTY),
    pytest.param(lambda x: one_hot(x, 2**31 - 1, axis=0), VAST_BUT_EMPTY, marks=needs_library),
    (lambda x: one_hot_columns(x, [2**31 - 1]), MANY),
    (ones, np.array([2**40, 2**40])),
    (ones, np.array([2**31, 2**31])),
    # TensorFlow's allocator waits ten seconds before it refuses these two.
    pytest.param(ones, np.array([2**50]), marks=pytest.mark.slow),
    pytest.param(lambda _: ones([2**45]), 0, marks=pytest.mark.slow),
    (lambda _: ones([2**40, 2**40]), 0),
    (lambda _: ones([2**31, 2**31]), 0),
    (lambda _: ones([2**31, 2**31 - 1], tf.complex128) * 2, 0),
    (lambda _: ones([1] * 255), 0),
    (lambda _: one_hot(MANY[:2000], 2**31 - 1), 0),
    (lambda x: ones([x, 2**40, 2**40]), 1),
    (lambda x: one_hot(x, 2), tf.zeros([1] * 254, tf.int32)),
]


@pytest.mark.parametrize("mode", ["eager", "graph", "dynamic"])
@pytest.mark.parametrize(("function", "argument"), TOO_LARGE)
def test_an_output_too_large_is_an_error_and_the_process_goes_on(function, argument, mode):
    with pytest.raises((tf.errors.InvalidArgumentError, tf.errors.ResourceExhaustedError)):
        run(mode, function, argument)
    assert_same(one_hot([1], 2), np.float32([[0, 1]]))


@pytest.mark.skipif(not importlib.util.find_spec("tf_keras"), reason="tf_keras is not installed")
def test_a_tf_keras_input_is_sent_to_a_lambda_layer_which_works():
    run_python("""
        import numpy as np, pytest, tf_keras, tf_onehot
        ids = tf_keras.Input([2], dtype="int32")
        for encode in (lambda x: tf_onehot.multi_hot(x, 3), tf_onehot.layers.OneHot(3)):
            with pytest.raises(TypeError, match="tf_keras.layers.Lambda"):
                encode(ids)
        layer = tf_keras.layers.Lambda(lambda x: tf_onehot.multi_hot(x, 3))
        model = tf_keras.Model(ids, layer(ids))
        assert model(np.array([[0, 2]])).numpy().tolist() == [[1, 0, 1]]
    """)
