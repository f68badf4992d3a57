"""The stock forms where they are hardest to get right: TFLite, ONNX, and XLA's dynamic sizes."""

import functools

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf

from tests import reference
from tests.runtimes import on_litert, on_onnx
from tests.support import IS_OLD_TF, assert_same, crossed, our_kernel, run, run_python
from tests.table import CASES, IDS, PORTABLE, weighted
from tf_onehot import multi_hot, one_hot

# The last for Python 3.10. Its OneHot divides by zero on no ids.
IS_OLD_ONNX = onnxruntime.__version__.startswith("1.23.")


CONVERTERS = {"litert": functools.partial(on_litert, quantise=True), "onnx": on_onnx}
every_converter = pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)


@every_converter
@pytest.mark.parametrize("case", PORTABLE)
def test_converted_graphs_equal_our_kernels_even_on_no_ids(case, convert):
    if IS_OLD_TF and case == "inner axis" and convert is not on_onnx:
        pytest.skip("this converter cannot select float16")
    converted = convert(
        CASES[case].call, tf.TensorSpec([None, 2 if CASES[case].two_columns else None], "int32")
    )
    empty = [IDS[:0], *([] if CASES[case].two_columns else [IDS[:1, :0]])]
    if convert is on_onnx and (IS_OLD_ONNX or not CASES[case].onnx_takes_no_ids):
        empty = []
    for ids in [IDS, *empty]:
        with our_kernel():
            expected = CASES[case].call(tf.constant(ids))
        assert_same(converted(ids), expected)


@crossed(loaded=[False, True], case=PORTABLE)
def test_xla_takes_a_batch_whose_size_depends_on_the_data(case, loaded):
    encode = CASES[case].call
    if loaded:
        encode = tf.function(encode).get_concrete_function(tf.TensorSpec([None, 2], tf.int32))
    result = run("xla", lambda x: encode(tf.boolean_mask(x, x[:, 0] >= 0)), IDS)
    assert_same(result, CASES[case].call(tf.constant(IDS[IDS[:, 0] >= 0])))


@pytest.mark.parametrize("count", [8, 3000])
def test_xla_takes_ragged_bags_whose_ids_depend_on_the_data(count):
    """Before TensorFlow 2.22, a plain `cumsum` crashes on the first, and garbles the second."""

    def encode(x, weights):
        kept = tf.boolean_mask(x, x >= 0)
        splits = tf.minimum(tf.range(0, count + 3, 3), tf.size(kept))
        ids = tf.RaggedTensor.from_row_splits(kept, splits, validate=False)
        with tf.GradientTape() as tape:
            tape.watch(weights)
            given = ids.with_values(tf.gather(weights, kept))
            sums = multi_hot(ids, 9, counts=True, weights=given)
        return sums, tf.convert_to_tensor(tape.gradient(sums, weights, sums))

    args = np.random.default_rng(0).integers(-3, 9, count, np.int32), np.arange(9, dtype=np.float32)
    for actual, expected in zip(
        run("xla", encode, *args), run("eager", encode, *args), strict=True
    ):
        assert_same(actual, expected)


@pytest.mark.parametrize("depth", [3, 50])
def test_xla_takes_a_bag_whose_size_depends_on_the_data(depth):
    result = run("xla", lambda x: weighted(tf.unique(x)[0], depth), IDS.ravel())
    assert_same(result, weighted(np.int32([0, 2, -1, 1, 7]), depth))


@pytest.mark.parametrize(
    ("converter", "dtype"),
    [
        *(
            ("litert", t)
            for t in ("bool", "uint8", "int8", "uint32", "int64", "float16", "float32")
        ),
        *(("onnx", t) for t in ("bool", "int8", "int64", "float16", "float32", "float64")),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
def test_converted_graphs_never_narrow_or_round_ids(converter, dtype):
    values = [0, 2, -1, 1, 2**32 + 1, 2**32 - 1, 70000]
    if "float" in dtype:
        values += [1.5, 1 + 1e-12, 1e-7, np.nan, np.inf, -np.inf, 1e30]
    ids = np.array(values).astype(dtype)

    def encode(x):
        return tf.concat([one_hot(x, 70001), multi_hot(tf.expand_dims(x, 1), 3)], axis=1)

    converted = CONVERTERS[converter](encode, tf.TensorSpec([None], dtype))
    assert_same(converted(ids), np.hstack([reference.one_hot(ids, n) for n in (70001, 3)]))


def test_onnx_compares_ids_with_a_depth_past_float32s_integers():
    depth = 2**24 + 4
    converted = on_onnx(lambda x: multi_hot(x, depth, dtype=tf.bool), tf.TensorSpec([1], "int32"))
    assert converted(np.int32([depth - 1]))[-1]


def test_float64_ids_reach_tflite_after_a_cast_and_are_not_rounded_without_one():
    spec, ids = tf.TensorSpec([None], tf.float64), np.array([2, 1.5, np.nan])
    converted = on_litert(lambda x: one_hot(tf.cast(x, tf.float32), 3), spec)
    assert_same(converted(ids), reference.one_hot(ids, 3))
    with pytest.raises(Exception, match="f64"):
        on_litert(lambda x: one_hot(x, 3), spec)


@every_converter
@pytest.mark.parametrize("expected", [np.int16([0, 32767]), np.uint32([0, 40000])], ids=str)
def test_counts_saturate_when_converted_only_if_they_must(convert, expected):
    converted = convert(
        lambda x: multi_hot(x, 2, counts=True, dtype=expected.dtype),
        tf.TensorSpec([40000], "int32"),
    )
    assert_same(converted(np.ones(40000, np.int32)), expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(("on", "off"), [(0, -np.inf), (np.inf, 1), (1, -0.0)])
def test_onnx_keeps_values_that_a_product_would_spoil(on, off, dtype):
    converted = on_onnx(
        lambda x: one_hot(x, 3, on, off, dtype=dtype), tf.TensorSpec([4, 2], "int32")
    )
    assert_same(converted(IDS), reference.one_hot(IDS, 3, on, off, dtype=dtype))


def test_a_repeated_id_takes_no_more_memory_in_onnx():
    """A table of every cell by the most repeats would take 3 GB."""
    script = """
        import resource, numpy as np, tensorflow as tf
        from tests.encode.test_stock_forms import multi_hot, on_onnx, weighted
        ids = np.arange(3200, dtype=np.int32).reshape(16, 200)
        ids[0, 20:], ids[1:, 20:] = 7, -1
        for encode in (multi_hot, lambda x, n: multi_hot(x, n, counts=True), weighted):
            converted = on_onnx(lambda x: encode(x, 50000), tf.TensorSpec([None, 200], tf.int32))
            before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            result = converted(ids)
            assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100_000
            assert np.array_equal(result, encode(ids, 50000))
    """
    run_python(script)


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_wide_counts_of_an_unknown_batch_under_xla(is_dynamic):
    def counts(ids):
        ids = tf.boolean_mask(ids, ids[:, 0] != 7) if is_dynamic else ids
        return multi_hot(ids, 2**14, counts=True, weights=tf.cast(ids + 2, tf.float32))

    compiled = tf.function(counts, [tf.TensorSpec([None, 2], tf.int32)], jit_compile=True)
    assert_same(compiled(IDS), counts(tf.constant(IDS)))
