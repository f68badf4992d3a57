"""Steps of a custom loop equal the namesake's, with untouched rows put back."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fusion.support import fusion, whole_numbers
from tests.optimizers.support import (
    KINDS,
    all_are_large,
    assert_close,
    lazy_and_reference,
    stepping,
)
from tests.support import HAS_LIBRARY, assert_same, counting, crossed, needs_library
from tf_onehot import multi_hot, one_hot, one_hot_columns
from tf_onehot._product.product import columns_product
from tf_onehot._runtime import library
from tf_onehot._update.gradients import Rows, by_rows
from tf_onehot.optimizers import LazyAdagrad, LazyAdam, LazyFtrl

HEIGHT, WIDE = 6000, 177  # With fewer units, the matrix is scanned.
MODES = ["eager", "graph", "dynamic", "xla", "stock"]


def columns(ids, w):
    return one_hot_columns(ids, [1000, 2000, 3000], dtype=w.dtype) @ w


def beside_numbers(ids, w):
    numbers = tf.cast(tf.concat([ids[:, :1] % 3, ids[:, :1] * 0], 1), w.dtype)
    first, rest = one_hot(ids[:, 0], 998, dtype=w.dtype), multi_hot(ids, 5000, dtype=w.dtype)
    return tf.concat([first, numbers, rest], 1) @ w


def long_bags(ids, w):
    bags = tf.concat([ids + i for i in range(23)], 1)
    return multi_hot(bags, HEIGHT, counts=True, weights=tf.cast(bags % 3, w.dtype)) @ w


def ragged(ids, w):
    size = tf.size(ids)
    splits = tf.stack([0, 0, tf.minimum(size, 2), size])
    bags = tf.RaggedTensor.from_row_splits(tf.reshape(ids, [-1]), splits, validate=False)
    return multi_hot(bags, HEIGHT, dtype=w.dtype) @ w


def gathered(ids, w):
    return tf.reduce_sum(tf.gather(w, ids % HEIGHT), 1)


def layer(ids, w):
    return columns_product(ids, [2000] * 3, 2, tf.convert_to_tensor(w))


READS = {
    "columns": columns,
    "beside numbers": beside_numbers,
    "long bags": long_bags,
    "ragged": ragged,
    "rank 3": lambda ids, w: tf.reduce_sum(one_hot(ids, HEIGHT, dtype=w.dtype) @ w, 1),
    "tensordot": lambda ids, w: tf.tensordot(one_hot(ids, HEIGHT, dtype=w.dtype), w, 1)[:, 0],
    "gathered": gathered,
    "sparse read": lambda ids, w: tf.gather(tf.convert_to_tensor(w), ids[:, 0] % HEIGHT),
    "layer": layer,
    "twice": lambda ids, w: columns(ids, w) - 2 * columns(ids[:, ::-1], w),
    "in three ways": lambda ids, w: columns(ids, w) + gathered(ids, w) + layer(ids, w),
    "and dense": lambda ids, w: columns(ids, w) + tf.reduce_sum(w[:7], 0),
}


def batches(seed, sizes):
    rng, some = np.random.default_rng(seed), [0, 0, 0, 1, 2, 5, 997, 1999, 5999, -1, -7, HEIGHT]
    return [tf.constant(rng.choice(some, (size, 3)), tf.int32) for size in sizes]


def check(kind, read, mode, given_ids, units=3, dtype=tf.float32, error=2e-5, **options):
    """Gradients are whole numbers, so that which rows are zero is no matter of rounding."""

    def make(optimizer):
        shapes = [HEIGHT, units], [units]
        variables = [tf.Variable(whole_numbers(*shape, dtype=dtype)) for shape in shapes]
        optimizer.build(variables)

        def step(ids):
            with tf.GradientTape() as tape:
                result = READS[read](ids, variables[0]) + variables[1]
            upstream = tf.reshape(tf.range(tf.size(result)) % 5 - 2, tf.shape(result))
            grads = tape.gradient(result, variables, tf.cast(upstream, dtype))
            optimizer.apply_gradients(zip(grads, variables, strict=True))

        return step, variables + optimizer.variables

    (step, actual), (plain, expected) = map(make, lazy_and_reference(kind, **options))
    with stepping(mode, step, given_ids[0]) as (step, ran):
        for ids in given_ids:
            step(ids)
    for ids in given_ids:
        plain(ids)
    assert_close(actual, expected, error)
    return ran


@crossed(read=READS, mode=MODES)
def test_every_way_to_read_a_matrix(read, mode):
    with all_are_large():
        ran = check("adam", read, mode, batches(0, [9, 0, 9] if mode != "graph" else [9, 9, 9]))
    if HAS_LIBRARY and mode in ("graph", "dynamic"):
        is_dense = read == "and dense"
        assert ("RowGradient" in ran, "ProductGradient" in ran) == (not is_dense, is_dense)
        assert ran["UpdateRows"] == 3


@crossed(mode=MODES, kind=KINDS)
@settings(max_examples=3)
@given(st.data())
def test_random_steps(kind, mode, data):
    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)) + list(KINDS).index(kind))
    read, size = rng.choice(list(READS)), rng.choice([1, 4, 40])
    dtype, units = [tf.float32, tf.float64][rng.integers(2)], rng.choice([1, 7, 16, WIDE])
    ran = check(kind, read, mode, batches(rng, [size] * 3), int(units), dtype)
    assert units == WIDE or "RowGradient" not in ran  # The others are small, and scanned.


@pytest.mark.parametrize("mode", ["eager", "xla", "stock"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_rule_on_listed_rows(kind, mode):
    with all_are_large():
        check(kind, "gathered", mode, batches(1, [5] * 4), units=19)


OPTIONS = [
    {"rate": keras.optimizers.schedules.ExponentialDecay(0.5, 1, 0.5)},
    {"weight_decay": 0.5},
    {"clipnorm": 0.5},
    {"clipvalue": 0.5},
    {"global_clipnorm": 0.5},
    {"use_ema": True, "ema_momentum": 0.5, "ema_overwrite_frequency": 2},
    {"loss_scale_factor": 4.0},
    {"gradient_accumulation_steps": 2},
]


@pytest.mark.parametrize("options", OPTIONS, ids=lambda x: next(iter(x)))
@pytest.mark.parametrize(
    ("read", "mode"), [("columns", "graph"), ("gathered", "eager"), ("gathered", "xla")]
)
def test_options_act_as_in_keras_on_the_summed_gradient(read, mode, options):
    with all_are_large():
        check("adam", read, mode, batches(2, [6] * 4), **options)


def test_a_half_variable_takes_the_stock_form():
    variables = [tf.Variable(whole_numbers(HEIGHT, WIDE, dtype=tf.bfloat16)) for _ in range(2)]
    slices = tf.IndexedSlices(whole_numbers(3, WIDE, dtype=tf.bfloat16), [4, 9, 4], [HEIGHT, WIDE])
    for optimizer, variable in zip(lazy_and_reference("adagrad"), variables, strict=True):
        optimizer.apply([slices], [variable])
    assert_close(variables[:1], variables[1:], 0.01)


@pytest.mark.parametrize("height", [4, 2**20])
@pytest.mark.parametrize("mode", ["eager", "graph", "xla", "stock"])
def test_slices_that_cancel_or_name_no_row_touch_nothing_but_nan_does(mode, height):
    w, optimizer = tf.Variable(tf.ones([height, 1])), LazyFtrl(0.1)
    optimizer.build([w])
    ids, values = tf.constant([1, -1, height, 1, 3]), tf.constant([[2], [5], [5], [-2], [np.nan]])
    with stepping(mode, lambda *x: optimizer.apply([tf.IndexedSlices(*x)]), values, ids) as (
        step,
        _,
    ):
        step(values, ids)
    assert np.flatnonzero(w.numpy() != 1).tolist() == [3] and np.isnan(w[3, 0])


@pytest.mark.parametrize("shape", [[5], [5, 2, 2]])
def test_other_ranks_are_not_lazy(shape):
    slices = tf.IndexedSlices(tf.ones([2, *shape[1:]]), tf.constant([1, 1]), tf.constant(shape))
    variables = [tf.Variable(tf.ones(shape)) for _ in range(2)]
    LazyFtrl(0.1).apply([slices], variables[:1])
    keras.optimizers.Ftrl(0.1).apply([tf.convert_to_tensor(slices)], variables[1:])
    assert_same(*variables)
    assert not np.any(variables[0][0])


@pytest.mark.parametrize("is_read", [False, True])
def test_dropout_has_one_mask_for_the_product_and_the_rows(is_read):
    """If its own is read, the rewriter must leave the dropout, and so the request, alone."""
    w, optimizer = tf.Variable(tf.ones([HEIGHT, WIDE])), LazyAdagrad(0.1)

    @tf.function
    def step(ids):
        with tf.GradientTape() as tape:
            dropped = tf.nn.experimental.stateless_dropout(one_hot(ids, HEIGHT), 0.5, [1, 2])
            result = dropped @ w
        optimizer.apply([tape.gradient(result, w)], [w])
        return result[:, 0], dropped if is_read else None

    with tf.device("CPU"), counting() as ran:
        kept = step(tf.range(200))[0].numpy() != 0
    assert 60 < kept.sum() < 140 and ("RowGradient" in ran) == (HAS_LIBRARY and not is_read)
    assert np.flatnonzero(w[:, 0] != 1).tolist() == np.flatnonzero(kept).tolist()


def test_without_the_rewriter_the_results_are_the_same():
    with all_are_large(), fusion(ours=False):
        assert "RowGradient" not in check("adam", "columns", "graph", batches(3, [5, 5]))


def test_the_optimizer_may_be_in_a_branch_of_the_tapes_graph():
    w, optimizer = tf.Variable(tf.ones([HEIGHT, WIDE])), LazyAdagrad(0.1)
    optimizer.build([w])

    @tf.function
    def step(ids):
        with tf.GradientTape() as tape:
            result = columns(ids, w)
        gradient = tape.gradient(result, w)
        tf.cond(ids[0, 0] > 0, lambda: optimizer.apply([gradient]), lambda: None)
        assert isinstance(gradient, tf.Tensor) and isinstance(by_rows([gradient], [w])[0], Rows)

    with tf.device("CPU"), counting() as ran:
        step(tf.constant([[0, 1, 2]])), step(tf.constant([[3, 4, 5]]))
    assert np.flatnonzero(w[:, 0] != 1).tolist() == [3, 1004, 3005] and "ProductGradient" not in ran


def test_a_step_that_was_traced_without_xla_compiles_later():
    w, optimizer = tf.Variable(tf.ones([HEIGHT, WIDE])), LazyAdagrad(0.1)
    step = tf.function(
        lambda ids: optimizer.apply([tf.IndexedSlices(tf.ones([1, WIDE]), ids)], [w])
    )
    with tf.device("CPU"):
        step(tf.constant([2]))
        if HAS_LIBRARY:
            tf.function(lambda ids: step(ids), jit_compile=True)(tf.constant([5]))
    assert np.flatnonzero(w[:, 0] != 1).tolist() == [2, 5][: 1 + HAS_LIBRARY]


@needs_library
@pytest.mark.parametrize("mode", ["eager", "graph", "stock"])
def test_a_read_sees_the_steps_before_it_and_no_others(mode):
    w, optimizer = tf.Variable(tf.ones([HEIGHT, WIDE])), LazyAdam(0.25, 0.0, 0.0, 0.0)
    optimizer.build([w])

    def reads(ids):
        seen = []
        for _ in range(3):
            seen.append(w.read_value())
            optimizer.apply([tf.IndexedSlices(tf.ones([1, WIDE]), ids)])
        return seen

    with stepping(mode, reads, ids := tf.constant([7])) as (step, _):
        assert [float(x[7, 0]) for x in [*step(ids), w]] == [1, 0.75, 0.5, 0.25]


@pytest.mark.parametrize(
    "gradient", [tf.ones([1, 2]), tf.IndexedSlices(tf.ones([1, 1]), tf.constant([0]))]
)
def test_a_gradient_of_another_shape_is_refused(gradient):
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="not compatible"):
        LazyAdam().apply([gradient], [w := tf.Variable(tf.ones([3, 2]))])
    assert np.all(w == 1)


@needs_library
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rows": [[0, 0]]}, "must ascend"),
        ({"rows": [[1, 3]]}, "must ascend"),
        ({"rows": [[-1, 1]]}, "must ascend"),
        ({"rows": [[1]]}, "one for each"),
        ({"rows": []}, "must fit a variable"),
        ({"gradient": np.ones((2, 5), np.float32)}, "must fit a variable"),
        ({"numbers": [1.0]}, "2 `numbers`"),
        ({"rule": "adam"}, "3 `variables`"),
        ({"slot": np.ones((2, 2), np.float32)}, "of one shape"),
        ({"slot": np.ones((3, 2), np.float64)}, "of one shape"),
        ({"slot": None}, "distinct"),
    ],
)
def test_the_kernel_refuses_what_a_damaged_graph_might_give(change, message):
    given = {"gradient": tf.ones([2, 2]), "rows": [[0, 1]], "numbers": [1.0, 1.0], **change}
    with tf.device("CPU"), pytest.raises(tf.errors.InvalidArgumentError, match=message):
        w, slot = tf.Variable(tf.ones([3, 2])), given.pop("slot", tf.ones([3, 2]))
        slot = w if slot is None else tf.Variable(slot)
        library.ops.tf_onehot_update_rows(
            variables=[w.handle, slot.handle], **{"rule": "adagrad", **given}
        )
    assert np.all(w == 1)


@pytest.mark.parametrize(
    ("change", "moved"),
    [
        (lambda g, n: g + tf.math.unsorted_segment_sum(tf.ones([1, WIDE]), [0], n), HEIGHT),
        (lambda g, n: tf.cast(tf.cast(g, tf.float16), tf.float32), 0),
        (lambda g, n: g + g, 3),
    ],
    ids=["a sum that broadcasts", "a cast that rounds", "a plain sum"],
)
def test_what_a_loop_does_to_a_gradient_stands(change, moved):
    w, optimizer = tf.Variable(tf.ones([HEIGHT, WIDE])), LazyAdam(0.1)

    @tf.function
    def step(ids, n):
        with tf.GradientTape() as tape:
            result = columns(ids, w) * 1e-8
        optimizer.apply([change(tape.gradient(result, w), n)], [w])

    step(tf.constant([[1, 2, 3]]), tf.constant(1))
    assert np.count_nonzero(w[:, 0] != 1) == moved


def test_a_training_signature_converts_to_tflite(tmp_path):
    module, optimizer = tf.Module(), LazyAdagrad(0.5, 0.0, 0.0)
    module.w = tf.Variable(tf.ones([HEIGHT, WIDE]))
    optimizer.build([module.w])
    module.state = [x.value for x in optimizer.variables]

    @tf.function(input_signature=[tf.TensorSpec([1, 3], tf.int32, "ids")])
    def train(ids):
        with tf.GradientTape() as tape:
            result = columns(ids, module.w)
        optimizer.apply([tape.gradient(result, module.w)], [module.w])
        return {"first": module.w[:3, 0]}

    train.get_concrete_function()  # As if it had run here first.
    tf.saved_model.save(module, str(tmp_path), train)
    model = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path)).convert()
    run = tf.lite.Interpreter(model_content=model).get_signature_runner()
    assert run(ids=np.int32([[1, 0, 0]]))["first"].tolist() == [1, 0.5, 1]


@pytest.mark.parametrize("name", ["columns", "long bags", "gathered"])
def test_xla_takes_a_step_whose_number_of_ids_depends_on_the_data(name):
    ids, matrices = tf.constant(np.random.default_rng(0).integers(900, size=(9, 3))), []
    for is_compiled, optimizer in zip((True, False), lazy_and_reference("adam"), strict=True):
        matrices.append(matrix := tf.Variable(whole_numbers(HEIGHT, WIDE)))
        optimizer.build([matrix])

        def step(ids, optimizer=optimizer, matrix=matrix):
            with tf.GradientTape() as tape:
                result = READS[name](tf.boolean_mask(ids, ids[:, 0] > 400), matrix) ** 2
            optimizer.apply([tape.gradient(result, matrix)], [matrix])

        step = tf.function(step, jit_compile=True) if is_compiled else step
        for batch in (ids, ids[:, ::-1], ids * 0):
            step(batch)
    assert_close(matrices[:1], matrices[1:])


@pytest.mark.parametrize("kind", KINDS)
def test_a_float64_step_keeps_all_the_digits_of_its_options(kind):
    matrices = [tf.Variable(tf.ones([2, 2], tf.float64)) for _ in range(2)]
    for optimizer, matrix in zip(lazy_and_reference(kind), matrices, strict=True):
        for step in range(3):
            optimizer.apply([tf.constant([[3, 7], [1.1, step]], tf.float64)], [matrix])
    assert_close(matrices[:1], matrices[1:], 1e-13)
