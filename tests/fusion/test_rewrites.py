"""What the rewriter fuses, what it leaves alone, and what still raises."""

import numpy as np
import pytest
import tensorflow as tf

from tests.fusion.support import compare, fusion, trace, whole_numbers, without_markers
from tests.support import FLOATS, ID_TYPES, assert_same, counting, crossed, run_python
from tests.table import as_ragged
from tf_onehot import multi_hot, one_hot, one_hot_columns

IDS = np.int32([[0, 2], [-1, 1], [2, 2], [199, 0], [200, 7], [5, 99]])
NUMERIC = whole_numbers(6, 3)


def hot(x, **options):
    return one_hot(x[:, 0], 200, **options)


def weighted(x, **options):
    return multi_hot(x, 200, counts=True, weights=tf.cast(x, tf.float32) * 1.7 + 1, **options)


def bincount(x, **options):
    return tf.math.bincount(tf.abs(x), minlength=900, maxlength=900, axis=-1, **options)


def ragged_bincount(x, depth=900, weighs=False, **options):
    bags = as_ragged(x).with_row_splits_dtype(tf.int64)
    weights = tf.cast(bags, tf.float32) / 4 if weighs else None
    counts = tf.math.bincount(bags, weights, depth, depth, tf.float32, axis=-1, **options)
    counts.set_shape([None, depth])  # As Keras does.
    return counts


def join(*parts):
    return tf.concat(parts, -1)


def times_matrix(encode, ids=IDS, **options):
    sample = encode(tf.constant(ids), NUMERIC)
    numeric, matrix = (
        tf.constant(NUMERIC[: len(ids)]),
        whole_numbers(sample.shape[-1], 5, dtype=sample.dtype),
    )
    return compare(lambda x, d, w: encode(x, d) @ w, ids, numeric, matrix, **options)


FUSED = {
    "one_hot": lambda x, d: hot(x),
    "ignore_index": lambda x, d: hot(x, ignore_index=2),
    "on_value": lambda x, d: hot(x, on_value=0.3),
    "on_value at run time": lambda x, d: hot(x, on_value=tf.cast(tf.size(x), tf.float32)),
    "columns": lambda x, d: one_hot_columns(x, [200, 50], ignore_index=0),
    "an empty column": lambda x, d: one_hot_columns(x, [0, 100]),
    "marks": lambda x, d: multi_hot(x, 200),
    "counts": lambda x, d: multi_hot(x, 200, counts=True, ignore_index=0),
    "weights": lambda x, d: weighted(x),
    "ragged": lambda x, d: multi_hot(as_ragged(x), 900, counts=True),
    "sparse ids": lambda x, d: multi_hot(tf.sparse.from_dense(x), 900),
    "bools, cast": lambda x, d: tf.cast(hot(x, dtype=tf.bool), tf.float32),
    "int64 counts, cast": lambda x, d: tf.cast(
        multi_hot(x, 200, counts=True, dtype=tf.int64), "float32"
    ),
    "weights, rounded": lambda x, d: tf.cast(tf.cast(weighted(x), tf.bfloat16), tf.float32),
    "weights in float16": lambda x, d: tf.cast(weighted(x, dtype=tf.float16), tf.float32),
    "flattened": lambda x, d: tf.reshape(one_hot(x, 200), [-1, 400]),
    "flattened by its own shape": lambda x, d: tf.reshape(
        e := one_hot(x, 200), [tf.shape(e)[0], -1]
    ),
    "flattened by its size": lambda x, d: tf.reshape(e := hot(x), [tf.size(e) // 400, 400]),
    "cut through its rows": lambda x, d: tf.reshape(weighted(x), [-1, 300]),
    "squeezed": lambda x, d: tf.squeeze(tf.expand_dims(one_hot(x[:, :1], 200), 0), [0, -2]),
    "joined": lambda x, d: tf.concat([hot(x), multi_hot(x, 100), hot(x + 1)], 1),
    "joined to numeric": lambda x, d: join(d, hot(x), d * 2),
    "joined to numeric, rounded": lambda x, d: tf.cast(
        tf.cast(join(hot(x), d / 3), "half"), "float32"
    ),
    "many joined to numeric": lambda x, d: join(d, *(hot(x + i) for i in range(17)), -d),
    "joined, then flattened": lambda x, d: tf.reshape(
        join(one_hot(x, 99), one_hot(x, 9)), [-1, 216]
    ),
    "rank 3": lambda x, d: one_hot(x, 200),
    "rank 4": lambda x, d: one_hot(x[:, None], 200),
    "marks and counts, flattened": lambda x, d: tf.reshape(
        join(multi_hot(x[:, None], 300), weighted(x[:, None]), tf.expand_dims(d, 1)), [-1, 1006]
    ),
    "long marks": lambda x, d: multi_hot(tf.tile(x, [1, 40]), 2400),
    "long sums": lambda x, d: multi_hot(
        tf.tile(x, [1, 39]), 2400, counts=True, weights=tf.tile(d, [1, 26])
    ),
    "ragged marks": lambda x, d: multi_hot(as_ragged(x), 900),
    "ragged sums, rounded": lambda x, d: tf.cast(
        multi_hot(
            as_ragged(x), 900, counts=True, weights=as_ragged(d[:, :2] / 3), dtype=tf.float16
        ),
        tf.float32,
    ),
    "counts past bfloat16's": lambda x, d: tf.cast(
        multi_hot(tf.tile(x[:, :1], [1, 301]), 9000, counts=True, dtype=tf.bfloat16), tf.float32
    ),
    "numeric with no gradient": lambda x, d: tf.stop_gradient(join(hot(x), d)),
    "scaled by feature": lambda x, d: join(multi_hot(x, 200), d, hot(x)) * (tf.range(403.0) % 5),
    "ragged, scaled by feature": lambda x, d: multi_hot(as_ragged(x), 900) * tf.range(900.0),
    "in a nested function": lambda x, d: tf.function(hot)(x),
    "scaled": lambda x, d: hot(x) * 2,
    "scaled in part": lambda x, d: join(multi_hot(x, 200) * 3, hot(x), d) * 0.5,
    "ragged and scaled in part": lambda x, d: join(
        multi_hot(as_ragged(x), 900) * 3, multi_hot(as_ragged(x), 900)
    ),
    "with its shape ensured": lambda x, d: tf.ensure_shape(hot(x), [None, 200]),
}
FUSED_IF_ASKED = {
    "one_hot": lambda x, d: tf.one_hot(x[:, 0], 200),
    "uint8 ids, axis 1": lambda x, d: tf.one_hot(tf.cast(x[:, 0], tf.uint8), 300, axis=1),
    "int64, joined and cast": lambda x, d: tf.cast(
        join(*[tf.one_hot(x, 90, dtype=tf.int64)] * 2), "float32"
    ),
    "marks": lambda x, d: bincount(x, binary_output=True, dtype=tf.float32),
    "counts": lambda x, d: tf.cast(bincount(x), tf.float32),
    "weights": lambda x, d: bincount(x, weights=tf.cast(x, tf.float32) / 4),
    "ragged marks": lambda x, d: ragged_bincount(tf.abs(x), binary_output=True),
    "ragged weights": lambda x, d: ragged_bincount(tf.abs(x), weighs=True),
    "one bag": lambda x, d: tf.expand_dims(bincount(x[:, 0], dtype=tf.float32), 0),
}
LEFT_ALONE = {
    "off_value": lambda x, d: hot(x, off_value=0.5),
    "off_value at run time": lambda x, d: hot(x, off_value=tf.cast(tf.size(x), tf.float32)),
    "another axis": lambda x, d: one_hot(x, 200, axis=1),
    "depth at run time": lambda x, d: one_hot(x[:, 0], 200 + 0 * tf.size(x)),
    "narrow": lambda x, d: one_hot_columns(x, [3, 4]),
    "full bags": lambda x, d: multi_hot(tf.tile(x, [1, 50]), 200),
    "ragged bags, which may be full": lambda x, d: multi_hot(as_ragged(x), 200),
    "mostly numeric": lambda x, d: join(hot(x), tf.tile(d, [1, 50])),
    "weights, truncated": lambda x, d: tf.cast(tf.cast(weighted(x), tf.int32), tf.float32),
    "weights, as integers": lambda x, d: tf.cast(
        multi_hot(x, 200, counts=True, weights=x, dtype=tf.int8), "float32"
    ),
    "counts, as bools": lambda x, d: tf.cast(
        multi_hot(x, 200, counts=True, dtype=tf.bool), "float32"
    ),
    "on_value, wrapped": lambda x, d: tf.cast(tf.cast(hot(x, on_value=300), tf.uint8), tf.float32),
    "transposed": lambda x, d: tf.transpose(one_hot(x, 200), [0, 2, 1]),
    "stacked": lambda x, d: tf.concat([hot(x), hot(x + 1)], 0),
    "scaled by row": lambda x, d: hot(x) * d[:, :1],
    "complex": lambda x, d: hot(x, dtype=tf.complex64),
    "bincount of any length": lambda x, d: tf.cast(
        tf.math.bincount(tf.abs(x), minlength=99, axis=-1), "float32"
    ),
    "bincount with other bounds": lambda x, d: tf.cast(
        tf.math.bincount(tf.abs(x), None, 99, 900, axis=-1), "float32"
    ),
}


def cases(table):
    return pytest.mark.parametrize("encode", table.values(), ids=table)


def assert_fused(ran, left):
    assert (ran["Product"], ran["ProductGradient"], left) == (1, 1, set())


@crossed(name=FUSED, known=[False, True])
def test_our_encodings_are_fused(name, known):
    assert_fused(*times_matrix(FUSED[name], known=known))


@cases(
    {
        name: FUSED[name]
        for name in ("columns", "ragged", "flattened", "joined to numeric", "rank 3")
    }
)
def test_an_empty_batch(encode):
    matrix = whole_numbers(encode(tf.constant(IDS), NUMERIC).shape[-1], 5)
    assert_fused(*compare(lambda x, d, w: encode(x, d) @ w, IDS[:0], NUMERIC[:0], matrix))


@cases(FUSED_IF_ASKED)
def test_stock_encodings_are_fused_only_if_asked(encode):
    assert_fused(*times_matrix(encode, stock=True))
    assert "Product" not in times_matrix(encode)[0]


@cases(LEFT_ALONE)
def test_what_is_not_provably_equal_or_would_not_gain_is_left_alone(encode):
    ran, left = times_matrix(encode, stock=True)
    assert left and not ran.keys() & {"Product", "ProductGradient"}


@pytest.mark.parametrize("dtype", ID_TYPES, ids=lambda dtype: dtype.name)
def test_every_type_of_id(dtype):
    def encode(x, d):
        ids = tf.cast(x, dtype) if dtype.is_integer else tf.cast(tf.cast(x, tf.float32) / 2, dtype)
        return join(hot(ids), multi_hot(ids, 200, counts=True))

    assert_fused(*times_matrix(encode))


@pytest.mark.parametrize("dtype", FLOATS, ids=lambda dtype: dtype.name)
def test_every_float_type(dtype):
    assert_fused(*times_matrix(lambda x, d: join(hot(x, dtype=dtype), tf.cast(d, dtype))))


def test_a_matrix_for_each_batch_is_left_alone():
    ran, _ = compare(lambda x, w: one_hot(x, 200) @ w, IDS, whole_numbers(6, 200, 5))
    assert ran == {"OneHot": 1}


def test_tensordot():
    assert_fused(
        *compare(lambda x, w: tf.tensordot(one_hot(x, 200), w, 1), IDS, whole_numbers(200, 5))
    )


def test_tensordot_after_a_lookup_which_hides_the_rank():
    keys = tf.range(200, dtype=tf.int64)
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, keys[::-1]), -1)

    def product(x, w):
        return tf.tensordot(one_hot(table.lookup(x), 200), w, 1)

    assert_fused(*compare(product, np.int64(IDS), whole_numbers(200, 5)))


@pytest.mark.parametrize("dtype", [tf.float32, tf.bfloat16])
def test_only_the_numeric_columns_get_a_gradient(dtype):
    """The whole concat's would take a terabyte."""

    @tf.function
    def gradient(x, d, w):
        with tf.GradientTape() as tape:
            tape.watch(d)
            result = tf.cast(join(one_hot(x, 2**20), d), dtype) @ w
        return tape.gradient(result, d)

    matrix = whole_numbers(2**20 + 1, 1, dtype=dtype) + 7
    with fusion():
        result = gradient(tf.zeros([2**19], tf.int32), tf.ones([2**19, 1]), matrix)
    assert_same(result, np.full([2**19, 1], float(matrix[-1, 0]), np.float32))


def test_a_transposed_matrix_is_left_alone():
    ran, _ = compare(
        lambda x, w: tf.matmul(hot(x), w, transpose_b=True), IDS, whole_numbers(5, 200)
    )
    assert ran == {"OneHot": 1}


def test_a_second_reader_still_gets_the_encoding():
    ran, _ = compare(lambda x, w: (e := hot(x)) @ w + e[:, :5], IDS, whole_numbers(200, 5))
    assert ran == {"OneHot": 1, "Product": 1, "ProductGradient": 1}


def test_one_fused_product_feeds_another():
    def stack(x, v, w):
        return join(hot(x), hot(x + 1) @ v) @ w

    ran, left = compare(stack, IDS, whole_numbers(200, 2), whole_numbers(202, 5))
    assert (ran["Product"], ran["ProductGradient"], left) == (2, 2, set())


def test_trained_weights_of_a_bag_get_their_gradient():
    def product(x, weights, w):
        return multi_hot(x, 200, counts=True, weights=weights) @ w

    assert_fused(*compare(product, IDS, whole_numbers(6, 2), whole_numbers(200, 5)))


def test_inside_a_loop_and_a_branch():
    def loop(x, d, w):
        def step(i, total):
            def gradients():
                with tf.GradientTape() as tape:
                    tape.watch([d, w])
                    result = join(hot(x + i), tf.ensure_shape(d, [None, 3])) @ w
                return sum(tf.reduce_sum(g**2) for g in tape.gradient(result, [d, w]))

            return i + 1, total + tf.cond(i != 1, gradients, lambda: 0.0)

        return tf.stop_gradient(tf.while_loop(lambda i, _: i < 3, step, (0, 0.0))[1])

    ran, left = compare(loop, IDS, NUMERIC, whole_numbers(203, 5))
    assert (ran["ProductGradient"], left) == (2, set())


@pytest.mark.parametrize("jit", [False, True])
def test_a_number_that_would_only_meet_zeros_does_not_spread(jit):
    matrix = np.ones([200, 1], np.float32)
    matrix[[0, 3]] = [[np.inf], [np.nan]]
    result = tf.function(lambda x: one_hot(x, 200) @ matrix, jit_compile=jit)(
        tf.constant([0, 1, -1, 3])
    )
    np.testing.assert_equal(result.numpy().ravel(), [np.inf, 1, 0, np.nan])


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
@pytest.mark.parametrize("jit", [False, True])
def test_half_types_are_summed_in_float32(dtype, jit):
    @tf.function(jit_compile=jit)
    def sums(x):
        return tf.matmul(one_hot(x, 99, dtype=dtype), tf.ones([4096, 1], dtype), transpose_a=True)

    with counting() as ran:
        assert float(sums(tf.zeros([4096], tf.int32))[0, 0]) == 4096
    assert ran == ({} if jit else {"ProductGradient": 1})


MISTAKES = {
    "upstream too long": lambda x, d, w: tf.matmul(hot(x), d, transpose_a=True),
    "reshape": lambda x, d, w: tf.reshape(hot(x), [5, 1, 200]) @ w,
    "reshape with a rest": lambda x, d, w: tf.reshape(hot(x), [-1, 700]) @ tf.ones([700, 1]),
    "concat": lambda x, d, w: join(one_hot(x[:, 0], 197), d) @ w,
    "squeeze": lambda x, d, w: tf.squeeze(one_hot(x, 200), 1) @ w,
    "columns": lambda x, d, w: one_hot_columns(x, [50, 50, 100]) @ w,
    "strict": lambda x, d, w: hot(x, strict=True) @ w,
    "weights": lambda x, d, w: multi_hot(x, 3000, counts=True, weights=d) @ tf.ones([3000, 1]),
    "negative id in a bincount": lambda x, d, w: (
        tf.raw_ops.DenseBincount(input=tf.reshape(x, [-1, 2]), size=200, weights=[0.0][:0]) @ w
    ),
    "negative id in a ragged bincount": lambda x, d, w: ragged_bincount(x) @ tf.ones([900, 9]),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_mistakes_that_show_at_run_time_still_raise(name):
    specs = [
        tf.TensorSpec([None, None], tf.int32),
        tf.TensorSpec([None, 3]),
        tf.TensorSpec([200, 5]),
    ]
    with fusion(stock=True):
        traced = tf.function(MISTAKES[name], specs, autograph=False).get_concrete_function()
    assert any("_fused" in op.name for op in traced.graph.get_operations())
    for call in (traced, without_markers(traced)):
        with pytest.raises(tf.errors.InvalidArgumentError):
            call(tf.constant(IDS), NUMERIC[:4], whole_numbers(200, 5))


def test_accelerate_alone_never_fuses_stock(accelerated):
    @tf.function(experimental_attributes={"_noinline": True})
    def inner(x):
        return tf.one_hot(x, 200) @ whole_numbers(200, 5)

    for function in (inner, tf.function(lambda x: inner(x))):
        with counting() as ran:
            function(IDS[:, 0])
        assert ran == {"OneHot": 1}


def test_a_session_may_feed_the_encoding():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        ids = tf.compat.v1.placeholder(tf.int32, [None, 2])
        encoding = hot(ids)
        result = session.run(encoding @ tf.ones([200, 1]), {encoding: np.ones([1, 200])})
    assert_same(result, np.float32([[200]]))


def test_the_product_waits_for_whatever_the_encoding_did():
    def checked(x, w):
        encoding = hot(x)
        slow = tf.reduce_sum(tf.linalg.expm(tf.fill([200, 200], tf.cast(x[0, 0], "float32") / 200)))
        with tf.control_dependencies([tf.raw_ops.Assert(condition=slow > 201, data=["early"])]):
            encoding = tf.identity(encoding)
        return encoding @ w

    args = [tf.constant(IDS), whole_numbers(200, 5)]
    with (
        fusion(),
        counting() as ran,
        pytest.raises(tf.errors.InvalidArgumentError, match="early"),
    ):
        trace(checked, args)(*args)
    assert not ran


def test_the_environment_turns_fusion_off_and_a_device_without_our_kernel_has_none():
    script = """
        import tensorflow as tf, tf_onehot
        from tests.support import counting
        tf_onehot.accelerate(fuse=True)
        lines = []
        for device in ("CPU", "XLA_CPU"):
            for one_hot in (tf.one_hot, tf_onehot.one_hot):
                product = tf.function(lambda x: one_hot(x, 99) @ tf.ones([99, 1]))
                with tf.device(f"/device:{device}:0"), counting() as ran:
                    assert product(tf.constant([1, -1])).numpy().tolist() == [[1], [0]]
                lines.append(" ".join(["ran", *ran]) + ".")
        print("".join(lines))
    """
    for value, op in (("0", "OneHot"), ("1", "Product")):
        output = run_python(
            script, TF_ONEHOT_FUSE=value, TF_XLA_FLAGS="--tf_xla_enable_xla_devices"
        )
        assert f"ran {op}.ran {op}.ran.ran." in output
    assert "TF_ONEHOT_FUSE must be 0 or 1" in run_python(script, TF_ONEHOT_FUSE="no", fails=True)


def test_weighted_bags_that_only_grappler_knows_to_be_empty():
    matrix = tf.Variable(tf.ones([1000, 4]))

    @tf.function(input_signature=[tf.TensorSpec([None, 3], tf.int32), tf.TensorSpec([None, 3])])
    def gradient(ids, weights):
        with tf.GradientTape() as tape:
            loss = tf.square(multi_hot(ids, 1000, counts=True, weights=weights) @ matrix)
        return tape.gradient(loss, matrix)

    stock = without_markers(gradient.get_concrete_function())
    result = tf.function(lambda: stock(tf.zeros([0, 3], tf.int32), tf.zeros([0, 3])))()
    np.testing.assert_array_equal(result, np.zeros([1000, 4]))
