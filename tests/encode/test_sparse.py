import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests import reference
from tests.support import (
    VALUE_TYPES,
    assert_canonical,
    assert_same,
    executed_ops,
    needs_library,
    run,
    run_python,
)
from tf_onehot import multi_hot, one_hot, one_hot_columns
from tf_onehot._runtime import library

IDS = np.array([[[2, 0], [-1, 1]], [[1, 1], [3, 2]]])
CANCELLING = np.array([[[1, 2], [3, 4]], [[5, -5], [7, 0]]], np.float32)

CALLS = {
    **{
        f"axis {axis}": lambda x, axis=axis, **k: one_hot(x, 3, 2.5, axis=axis, **k)
        for axis in (-1, 0, 1, -2)
    },
    "on is zero": lambda x, **k: one_hot(x, 3, 0.0, **k),
    "depth 0": lambda x, **k: one_hot(x, 0, **k),
    "scalar": lambda x, **k: one_hot(x[0, 0, 0], 3, **k),
    "ignore_index": lambda x, **k: one_hot(x, 3, ignore_index=1, **k),
    "multi_hot": lambda x, **k: multi_hot(x, 3, **k),
    "one bag": lambda x, **k: multi_hot(x[0, 0], 3, **k),
    "no ids": lambda x, **k: multi_hot(x[:, :, :0], 3, **k),
    "counts": lambda x, **k: multi_hot(x, 3, counts=True, **k),
    "weights that cancel": lambda x, **k: multi_hot(x, 3, counts=True, weights=CANCELLING, **k),
    "columns": lambda x, **k: one_hot_columns(x, [3, 2], **k),
}


@pytest.mark.parametrize("mode", ["eager", "dynamic", "shapeless", "data", "stock"])
@pytest.mark.parametrize("call", CALLS)
def test_sparse_results_are_the_dense_ones_in_canonical_form(call, mode):
    result = run(mode, lambda x: CALLS[call](x, sparse=True), IDS, kernel=False)
    assert_canonical(result, CALLS[call](IDS).numpy())


@pytest.mark.parametrize("dtype", VALUE_TYPES, ids=str)
def test_every_value_type(dtype):
    options, same = {"dtype": dtype, "sparse": True}, {"dtype": dtype.as_numpy_dtype}
    assert_canonical(one_hot(IDS, 3, axis=0, **options), reference.one_hot(IDS, 3, axis=0, **same))
    assert_canonical(
        multi_hot(IDS, 3, counts=True, **options), reference.multi_hot(IDS, 3, True, **same)
    )
    assert_canonical(
        one_hot_columns(IDS, [3, 2], **options), reference.one_hot_columns(IDS, [3, 2], **same)
    )


def test_the_zero_of_strings_is_empty():
    result = one_hot([1, -1], 2, "on", "", sparse=True)
    assert_canonical(result, np.array([[b"", b"on"], [b"", b""]], object))


@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize(
    ("encode", "ids"),
    [
        (one_hot, tf.ragged.constant([[0, 2], [], [-1]])),
        (multi_hot, tf.ragged.constant([[0, 2], [], [-1]])),
        (multi_hot, tf.ragged.constant([[[0], []], [], [[1, 2]]])),
        (multi_hot, tf.ragged.constant([[[0, 0]], [], [[1, 2]]], ragged_rank=1)),
        (multi_hot, tf.SparseTensor([[1, 1, 1], [0, 1, 0]], [2, 0], [2, 2, 2])),
    ],
)
def test_ragged_axes_are_padded(encode, ids, mode):
    dense = encode(ids, 3)
    dense = dense.to_tensor() if isinstance(dense, tf.RaggedTensor) else dense
    assert_canonical(
        run(mode, lambda x: encode(x, 3, sparse=True), ids, kernel=False), dense.numpy()
    )


@pytest.mark.parametrize("call", ["axis 1", "counts", "columns"])
def test_static_shape_is_that_of_the_dense_result(call):
    @tf.function(autograph=False)
    def compare(x):
        assert CALLS[call](x, sparse=True).shape == CALLS[call](x).shape

    compare.get_concrete_function(tf.TensorSpec([None, 2, 2], tf.int32))


def test_the_dense_result_is_never_built():
    depth, ids = 2**31 - 1, np.full((100_000, 1), 2**31 - 2)
    for result in (
        one_hot(ids[:, 0], depth, sparse=True),
        multi_hot(ids, depth, sparse=True),
        one_hot_columns(ids, [depth], sparse=True),
    ):
        assert result.shape == [100_000, depth]
        assert result.indices[-1].numpy().tolist() == [99_999, depth - 1]


@pytest.mark.parametrize("mode", ["eager", "graph", "stock"])
@pytest.mark.parametrize("lead", [[2**40], [2**20, 2**20]], ids=str)
def test_sparse_ids_take_no_memory_for_their_empty_rows(lead, mode):
    last, first = [size - 1 for size in lead], [3] * len(lead)
    ids = tf.SparseTensor([[*last, 0], [*first, 1], [*last, 1]], [7, 2, 5], [*lead, 2])
    result = run(mode, lambda x: multi_hot(x, 9, sparse=True), ids, kernel=False)
    assert result.indices.numpy().tolist() == [[*first, 2], [*last, 5], [*last, 7]]
    assert result.dense_shape.numpy().tolist() == [*lead, 9]


@needs_library
def test_a_dense_result_that_is_too_large_is_refused_before_its_rows_are_grouped():
    run_python("""
        import resource, pytest, tensorflow as tf, tf_onehot
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        with tf.device("CPU"):
            ids, before = tf.SparseTensor([[2**29 - 1, 0]], [5], [2**29, 1]), peak()
            for encode in (tf_onehot.multi_hot, tf.function(tf_onehot.multi_hot)):
                with pytest.raises(tf.errors.ResourceExhaustedError, match="sparse=True"):
                    encode(ids, 10**6)
        assert peak() - before < 300_000
    """)


@needs_library
def test_but_not_one_that_is_fused_and_so_never_written():
    ids, matrix = tf.SparseTensor([[5, 0]], [7], [2**20, 1]), tf.range(2.0**22)[:, None]
    with tf.device("CPU"):
        result = tf.function(lambda x, w: multi_hot(x, 2**22) @ w)(ids, matrix)
    assert result[5] == tf.reduce_sum(result) == 7


def test_weights_are_differentiable():
    weights = tf.constant([1.0, 2.0, 3.0, 4.0])
    with tf.GradientTape() as tape:
        tape.watch(weights)
        result = multi_hot([2, 0, -1, 2], 3, counts=True, weights=weights, sparse=True)
        total = tf.reduce_sum(result.values * [10.0, 20.0])
    assert tf.convert_to_tensor(tape.gradient(total, weights)).numpy().tolist() == [20, 10, 0, 20]


@needs_library
def test_sparse_ids_and_sparse_counts_run_our_kernels():
    ids = tf.sparse.from_dense(IDS[0])
    executed = executed_ops(lambda x: multi_hot(x, 3, counts=True, sparse=True), ids)
    assert {"TfOnehot>GroupByRow", "TfOnehot>CountBags"} <= executed
    assert not executed & {"TopKV2", "UniqueWithCounts", "LowerBound"}


@given(st.integers(0, 2**32), st.sampled_from([3, 5000]), st.booleans())
def test_sparse_ids_in_any_order(seed, depth, shuffle):
    rng = np.random.default_rng(seed)
    dense = rng.integers(-1, depth + 1, size=rng.integers(6, size=rng.integers(1, 4)))
    dense[rng.random(dense.shape) < 0.4] = -9
    weights = rng.integers(-2, 3, size=dense.shape).astype(np.float32)
    places = (rng.permutation if shuffle else np.copy)(np.argwhere(dense != -9))
    ids, given = (tf.SparseTensor(places, x[tuple(places.T)], x.shape) for x in (dense, weights))
    expected = reference.multi_hot(dense, depth, True, weights)
    assert_same(multi_hot(ids, depth, counts=True, weights=given), expected)
    assert_canonical(multi_hot(ids, depth, counts=True, weights=given, sparse=True), expected)


@needs_library
@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        ("group_by_row", ([[0, 0]], [2], [1]), "shapes"),
        ("group_by_row", ([[0, 0]], [2, 2], [1, 1]), "shapes"),
        ("group_by_row", ([[0, 0]], [-2, 2], [1]), "-2"),
        ("group_by_row", ([[0, 0]], [2**63 - 1, 2], [1]), "memory"),
        ("group_by_row", ([[0, 0, 0]], [2**40, 2**40, 2], [1]), "overflow"),
        ("look_up", ([0], [], []), "1 or more"),
        ("look_up", ([0], [1, 2], [0]), "one length"),
        ("count_bags", ([0], -1, []), "`depth`"),
        ("count_bags", ([0], 3, [[0, 2]]), "must rise"),
        ("count_bags", ([0], 3, [[0, 1], [0, 1]]), "one tensor or none"),
    ],
)
def test_the_kernels_check_their_own_arguments(op, arguments, message):
    with pytest.raises(tf.errors.OpError, match=message):
        getattr(library.ops, f"tf_onehot_{op}")(*arguments)


def test_weights_of_nothing_but_padding_have_a_zero_gradient():
    weights = tf.ones([2])
    with tf.GradientTape() as tape:
        tape.watch(weights)
        values = multi_hot([-1, -1], 3, counts=True, weights=weights, sparse=True).values
    assert_same(tape.gradient(values, weights), np.float32([0, 0]))
