import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tensorflow as tf

from tests import reference
from tests.support import VALUE_TYPES, assert_same, every_mode, main_modes, name_of, run
from tf_onehot import multi_hot
from tf_onehot.layers import CategoryEncoding

BAGS = np.array([[0, 2, 2, -1], [1, 3, 1, 1]], np.int32)
WEIGHTS = np.array([[0.5, 1, 2, np.nan], [-1, np.inf, 4, 0.25]], np.float32)

CASES = {
    "bags": (BAGS, 3, {}),
    "counts": (BAGS, 3, {"counts": True}),
    "one bag": (BAGS[0], 3, {"counts": True}),
    "scalar": (1, 3, {}),
    "rank 3": ([[[0, 1], [2, 2]]], 3, {}),
    "rank 4": (np.arange(48).reshape(2, 3, 2, 4) % 7, 5, {"counts": True}),
    "empty bags": (np.zeros((2, 0), np.int32), 3, {}),
    "no bags": (np.zeros((0, 2), np.int32), 3, {}),
    "depth 0": (BAGS, 0, {}),
    "one bag at depth 0": (BAGS[0], 0, {"counts": True}),
    "padding": (BAGS, 3, {"counts": True, "ignore_index": 1}),
    "weights of bad ids do not matter": (BAGS, 3, {"counts": True, "weights": WEIGHTS}),
    "weights in wide rows": (BAGS, 99, {"counts": True, "weights": WEIGHTS, "ignore_index": 3}),
    "long rows": (np.arange(600).reshape(3, 200) ** 2 % 5003, 5000, {"counts": True}),
}


@every_mode
@pytest.mark.parametrize("case", CASES)
def test_cases_match_the_reference(case, mode, device):
    ids, depth, options = CASES[case]
    expected = reference.multi_hot(ids, depth, **options)
    # Grappler folds an op on empty tensors of known shape into a constant.
    if (expected.size == 0 or np.size(ids) == 0) and mode in ("graph", "data"):
        mode = "dynamic"
    assert_same(run(mode, lambda x: multi_hot(x, depth, **options), ids), expected)


@main_modes
@pytest.mark.parametrize("dtype", VALUE_TYPES, ids=name_of)
def test_counts_are_exact_and_then_converted_once(dtype, mode, device):
    repeats = [0, 1, 127, 128, 257, 259, 300, 1000, 2049, 2051, 33000, 65519, 65520, 70000]
    ids = np.repeat(np.arange(len(repeats)), repeats)
    limit = dtype.max if dtype.is_integer else np.inf
    with np.errstate(over="ignore"):
        expected = np.array([min(n, limit) for n in repeats]).astype(dtype.as_numpy_dtype)

    def encode(x):
        return [multi_hot(x, len(repeats), counts=counts, dtype=dtype) for counts in (True, False)]

    counts, marks = run(mode, encode, ids)
    assert_same(counts, expected)
    assert_same(marks, (np.array(repeats) > 0).astype(dtype.as_numpy_dtype))


def test_counts_stay_exact_past_what_float32_can_increment():
    assert multi_hot(np.zeros(2**24 + 2, np.uint8), 1, counts=True).numpy() == [2**24 + 2]


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16], ids=name_of)
def test_sums_round_to_16_bits_as_numpy_does(dtype):
    # Every value of either type, with the ties between neighbours.
    weights = (np.arange(2**20, dtype=np.uint32) << 12).view(np.float32)
    weights = weights[np.isfinite(weights) & (np.abs(weights) >= np.finfo(np.float32).tiny)]
    ids = np.arange(len(weights))
    with np.errstate(over="ignore"):
        expected = weights.astype(dtype.as_numpy_dtype)
    assert_same(multi_hot(ids, len(ids), counts=True, weights=weights, dtype=dtype), expected)


@main_modes
@pytest.mark.parametrize(
    ("weights", "dtype", "expected"),
    [
        ([1.5, 2.0], None, np.float32(3.5)),
        ([1, 2], None, np.float32(3)),
        (np.array([0.1, 0.2]), None, np.float64(0.1 + 0.2)),
        (np.array([2048, 1], np.float16), tf.float32, np.float32(2049)),
        ([1.5, 2.0], tf.complex64, np.complex64(3.5)),
        ([2**30, 2**30 + 1], tf.int64, np.int64(2**31 + 1)),
        ([2**62, 2**62], tf.int64, np.int64(2**63 - 1)),
        ([-100, -100], tf.int8, np.int8(-128)),
        ([-1, -1], tf.uint32, np.uint32(0)),
        ([1, -1], tf.bool, np.False_),
    ],
)
def test_weights_of_any_real_type(weights, dtype, expected, mode):
    result = run(mode, lambda x: multi_hot(x, 1, counts=True, weights=weights, dtype=dtype), [0, 0])
    assert_same(result, [expected])


@pytest.mark.parametrize("mode", ["eager", "graph", "data", "xla", "stock"])
@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (
            tf.ragged.constant([[], [0, 2, 2], [], [7], [1], []]),
            [[0, 0, 0], [1, 0, 2], [0, 0, 0], [0, 0, 0], [0, 1, 0], [0, 0, 0]],
        ),
        (tf.ragged.constant([[0], [1, 1]], row_splits_dtype=tf.int32), [[1, 0, 0], [0, 2, 0]]),
        (tf.ragged.constant([[[0], []], [], [[1, 1]]]), [[[1, 0, 0], [0, 0, 0]], [], [[0, 2, 0]]]),
        (
            tf.ragged.constant([[[0, 0]], [], [[1, 2]]], ragged_rank=1),
            [[[2, 0, 0]], [], [[0, 1, 1]]],
        ),
        (
            tf.SparseTensor([[2, 1], [0, 0], [2, 0]], [1, 0, 1], [4, 2]),
            [[1, 0, 0], [0, 0, 0], [0, 2, 0], [0, 0, 0]],
        ),
        (tf.SparseTensor([[1, 0, 1]], [2], [2, 1, 2]), [[[0, 0, 0]], [[0, 0, 1]]]),
        (tf.SparseTensor([[1], [4]], [2, 2], [5]), [0, 0, 2]),
    ],
)
def test_ragged_and_sparse_bags(ids, expected, mode):
    def encode(x):
        doubles = x.with_values(x.values * 0 + 2)
        return multi_hot(x, 3, counts=True), multi_hot(x, 3, counts=True, weights=doubles) / 2

    for result in run(mode, encode, ids):
        assert (
            result.to_list() if hasattr(result, "to_list") else result.numpy().tolist()
        ) == expected


@pytest.mark.parametrize(
    "wrap", [lambda f: f, tf.function, tf.function(jit_compile=True)], ids=["eager", "graph", "xla"]
)
@pytest.mark.parametrize("layout", ["dense", "ragged", "sparse"])
def test_gradient_of_weights_matches_finite_differences(layout, wrap):
    arrange = {
        "dense": lambda x: tf.reshape(x, [2, 4]),
        "ragged": lambda x: tf.RaggedTensor.from_row_splits(x, [0, 3, 8], validate=False),
        "sparse": lambda x: tf.SparseTensor([[i % 2, i // 2] for i in range(8)], x, [2, 4]),
    }[layout]

    @wrap
    def total(weights):
        ids = arrange(tf.constant(BAGS.ravel()))
        return multi_hot(ids, 3, counts=True, weights=arrange(weights), ignore_index=0) ** 2

    (exact,), (numeric,) = tf.test.compute_gradient(total, [tf.range(1, 9, dtype=tf.float64)])
    assert exact.any()
    np.testing.assert_allclose(exact, numeric, atol=1e-6)


@main_modes
def test_gradient_is_the_upstream_gradient_at_each_id(mode):
    def gradient(ids, weights):
        with tf.GradientTape() as tape:
            tape.watch(weights)
            result = multi_hot(ids, 3, counts=True, weights=weights, dtype=tf.float16)
        return result, tape.gradient(
            result, weights, tf.constant([[1, 2, 3], [4, 5, 6]], tf.float16)
        )

    assert_same(run(mode, gradient, BAGS, WEIGHTS)[1], np.float32([[1, 3, 3, 0], [5, 0, 5, 5]]))


@pytest.mark.parametrize("shape", [[None, None], [None, 7, None], [5], None])
def test_static_shape_keeps_all_but_the_last_axis(shape):
    traced = tf.function(lambda x: multi_hot(x, 3)).get_concrete_function(
        tf.TensorSpec(shape, tf.int32)
    )
    assert traced.output_shapes == tf.TensorShape(shape and [*shape[:-1], 3])


def test_the_stock_form_takes_no_ids_times_depth_memory():
    traced = tf.function(lambda x: multi_hot(x, 50000, counts=True))
    graph = traced.get_concrete_function(tf.TensorSpec([256, 200], tf.int32)).graph
    sizes = [x.shape.num_elements() for op in graph.get_operations() for x in op.outputs]
    assert max(size or 0 for size in sizes) == (256 + 1) * 50000  # With a spare row.


@pytest.mark.parametrize("mode", ["graph", "xla"])
def test_the_gradient_of_one_bag_is_dense(mode):
    def gradient(weights):
        with tf.GradientTape() as tape:
            tape.watch(weights)
            result = multi_hot([0, 1, 7], 3, counts=True, weights=weights)
        return result, tape.gradient(result, weights)

    assert_same(run(mode, gradient, [1.0, 2, 3])[1], np.float32([1, 1, 0]))


def test_a_python_weight_takes_the_type_of_the_tensor_beside_it():
    traced = tf.function(lambda w: multi_hot([0, 1], 2, counts=True, weights=[w, 0.1]))
    graph = traced.get_concrete_function(tf.TensorSpec([])).graph
    assert tf.float64 not in {x.dtype for op in graph.get_operations() for x in op.outputs}


@pytest.mark.parametrize(
    "form",
    [pd.Series, pl.Series, pa.array, lambda x: pd.array(x, pd.ArrowDtype(pa.list_(pa.int64())))],
)
def test_a_column_of_lists_is_bags(form):
    bags, weights = form([[2, 0, 2], None, [], [1, None]]), form([[1, 2, 3], [], None, [4, 5]])
    expected = np.float32([[2, 0, 4], [0, 0, 0], [0, 0, 0], [0, 4, 0]])
    assert_same(multi_hot(bags, 3), np.float32(expected > 0))
    assert_same(multi_hot(bags, 3, counts=True, weights=weights, dtype="float32"), expected)
    assert_same(CategoryEncoding(3)(bags), np.float32(expected > 0))
