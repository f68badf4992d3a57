"""The traced graph itself is fused, wherever it then runs."""

import functools

import numpy as np
import pytest
import tensorflow as tf

from tests.fusion.support import (
    assert_close,
    fusion,
    stock_tensors,
    trace,
    unfused,
    whole_numbers,
    with_gradients,
    without_markers,
)
from tests.runtimes import every_runtime
from tests.support import counting, crossed, run_python
from tests.table import as_ragged
from tf_onehot import explain, multi_hot, one_hot, one_hot_columns
from tf_onehot._product.cost import RowCost
from tf_onehot._stock import scatter

DEPTH = 5000
IDS = tf.constant([[0, 2], [-1, 1], [2, 2], [4999, 0], [5000, 7], [5, 99], [3, 3]])
NUMERIC, MATRIX = whole_numbers(7, 2), whole_numbers(2 * DEPTH + 2, 3)
ARGS = IDS, NUMERIC, MATRIX


def model(x, d, w):
    bags = multi_hot(x, DEPTH, counts=True, weights=d * 2)
    return tf.concat([one_hot(x[:, 0], DEPTH), d, bags], -1) @ w


def in_a_branch(x, d, w):
    return tf.cond(tf.size(x) > 0, lambda: model(x, d, w), lambda: d @ w[:2])


def in_a_loop(x, d, w):
    def step(i, total):
        return i + 1, total + model(x + i, d, w)

    return tf.while_loop(lambda i, _: i < 2, step, (0, d @ w[:2]), maximum_iterations=2)[1]


def twice(x, d, w):
    """Two heads, whose gradients for the numeric features are added before they are cut out."""
    both = tf.concat([d, one_hot_columns(x, [DEPTH] * 2)], -1)
    return both @ w + both @ (w * w)


def curvature(function):
    return lambda *args: with_gradients(lambda *a: function(*a) ** 2)(*args)[2]


def compiled(function, jit):
    return tf.function(function, jit_compile=jit, autograph=False)


@pytest.mark.parametrize("jit", [False, True], ids=["graph", "xla"])
@pytest.mark.parametrize("tape", ["inside", "outside", "in an outer function"])
@pytest.mark.parametrize("function", [model, in_a_branch, in_a_loop, twice, curvature(model)])
def test_gradients_wherever_the_tape_is(function, tape, jit):
    """The matrix has a NaN that an unfused product, or its gradient, would spread."""
    if jit and tape == "outside" and function is in_a_loop:
        pytest.skip("TensorFlow cannot differentiate a compiled loop from outside")
    expected = with_gradients(function)(*ARGS)
    spoiled = tf.tensor_scatter_nd_update(MATRIX, [[4000]], [[np.nan] * 3])
    with fusion(), counting() as ran:
        if tape == "inside":
            call = compiled(with_gradients(function), jit)
        else:
            call = with_gradients(compiled(function, jit))
            call = call if tape == "outside" else compiled(call, jit)
        actual = call(IDS, NUMERIC, spoiled)
    unread = tf.range(len(MATRIX))[:, None] == 4000
    assert_close([tf.where(unread, 0.0, x) if len(x) > 99 else x for x in actual], expected)
    assert not ran.keys() & {"OneHot", "OneHotColumns", "MultiHot"}
    assert ("Product" in ran) != jit


def test_a_loaded_graph_is_fused_and_differentiable_without_the_package(tmp_path):
    module = tf.Module()
    module.f = tf.function(
        model, [tf.TensorSpec([None, 2], x.dtype) for x in ARGS[:2]] + [tf.TensorSpec(MATRIX.shape)]
    )
    tf.saved_model.save(module, tmp_path)
    np.savez(
        tmp_path / "data.npz", *ARGS, *with_gradients(lambda *a: tf.reduce_sum(model(*a)))(*ARGS)
    )
    script = """
        import sys, numpy as np, tensorflow as tf
        x, d, w, *expected = map(tf.constant, np.load(sys.argv[1] + "/data.npz").values())
        loaded = tf.saved_model.load(sys.argv[1])
        with tf.GradientTape() as tape:
            tape.watch([d, w])
            total = tf.reduce_sum(loaded.f(x, d, w))
        gradients = tape.gradient(total, [d, w], -2.0)
        for got, wanted in zip([total, *gradients], expected, strict=True):
            np.testing.assert_allclose(tf.convert_to_tensor(got), wanted)
        rows = 2**22  # Their encoding would take 168 GB.
        assert loaded.f(tf.zeros([rows, 2], tf.int32), tf.ones([rows, 2]), w).shape == [rows, 3]
    """
    run_python(script, tmp_path, has_package=False)


@every_runtime
@pytest.mark.parametrize(
    "encode",
    [
        lambda x: one_hot_columns(x, [DEPTH] * 2, strict=True),
        lambda x: tf.reshape(one_hot(x, DEPTH, strict=True), [-1, 2 * DEPTH]),
        lambda x: tf.concat([multi_hot(x, DEPTH, strict=True), multi_hot(x, DEPTH)], -1),
    ],
)
def test_where_strict_is_dropped_a_bad_ids_row_is_nan(encode, convert):
    def product(x):
        return encode(x) @ MATRIX.numpy()[2:]

    assert all(record.fused for record in explain(product, IDS))
    result, good = (
        convert(product, tf.TensorSpec(IDS.shape, tf.int32))(IDS.numpy()),
        [0, 2, 3, 5, 6],
    )
    assert np.isnan(result[[1, 4]]).all()
    np.testing.assert_array_equal(result[good], product(tf.gather(IDS, good)))


def test_and_so_is_the_gradient():
    def gradient(x):
        return tf.matmul(one_hot_columns(x, [DEPTH] * 2, strict=True), NUMERIC, transpose_a=True)

    assert np.isnan(compiled(gradient, True)(IDS)).all()
    assert not np.isnan(compiled(gradient, True)(IDS % 9)).any()


LONG = {
    "marks": lambda x: multi_hot(x, 10**5),
    "sums": lambda x: multi_hot(x, 10**5, counts=True, weights=tf.cast(x % 3, tf.float32)),
    "ragged": lambda x: multi_hot(
        tf.RaggedTensor.from_row_splits(tf.reshape(x, [-1]), np.arange(513) * 601, validate=False),
        10**5,
    ),
}


@pytest.mark.parametrize("name", LONG)
def test_a_long_bag_is_gathered_a_piece_at_a_time(name):
    ids, matrix = np.random.default_rng(0).integers(-1, 10**5, [512, 601]), whole_numbers(10**5, 5)
    args, both = (tf.constant(ids), matrix), with_gradients(lambda x, w: LONG[name](x) @ w)
    concrete = trace(both, args, known=True)
    sizes = [shape.num_elements() or 0 for _, shape in stock_tensors(concrete)]
    assert "StatelessWhile" in dict(stock_tensors(concrete)) and max(sizes) < 2 * ids.size
    with counting() as ran:
        expected = concrete(*args)
    assert ran == {"Product": 1, "ProductGradient": 1}
    assert_close(without_markers(concrete)(*args), expected)
    assert_close(compiled(both, True)(*args), expected)
    assert_close(with_gradients(compiled(lambda x, w: LONG[name](x) @ w, True))(*args), expected)


@every_runtime
@crossed(counts=[False, True], kind=["long", "of any size", "ragged"])
def test_the_loops_convert(kind, counts, convert):
    def product(x):
        return (
            multi_hot(as_ragged(x) if kind == "ragged" else x, 20000, counts=counts)
            @ matrix.numpy()
        )

    ids, matrix = (
        np.resize(np.int32([3, 19999, -1, 3, 0, 20000, 7]), [4, 70]),
        whole_numbers(20000, 2),
    )
    assert [record.fused for record in explain(product, ids)] == [True]
    spec = tf.TensorSpec([None, None if kind == "of any size" else 70], tf.int32)
    np.testing.assert_array_equal(convert(product, spec)(ids), product(tf.constant(ids)))


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 0)])
@pytest.mark.parametrize("counts", [False, True])
def test_no_rows_or_empty_bags(shape, counts):
    both = with_gradients(lambda x, w: multi_hot(x, DEPTH, counts=counts) @ w)
    args = tf.zeros(shape, tf.int32), MATRIX[:DEPTH]
    specs = tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([DEPTH, 3])
    for jit in (False, True):
        concrete = compiled(both, jit).get_concrete_function(*specs)
        assert_close((concrete if jit else without_markers(concrete))(*args), both(*args))


@pytest.mark.parametrize("rows", [0, 3])
@pytest.mark.parametrize("kind", ["marks", "weights"])
def test_ragged_bags_with_no_ids(rows, kind):
    def product(ids, splits, weights, w):
        bags = tf.RaggedTensor.from_row_splits(ids, splits, validate=False)
        options = {"counts": True, "weights": bags.with_values(weights)}
        return multi_hot(bags, 5000, **(options if kind == "weights" else {})) @ w

    both = with_gradients(product)
    lists = tf.zeros([0], tf.int32), tf.zeros([rows + 1], tf.int64), tf.zeros([0])
    args = *lists, whole_numbers(5000, 3)
    specs = *(tf.TensorSpec([None], x.dtype) for x in lists), tf.TensorSpec([5000, 3])
    for jit in (False, True):
        concrete = compiled(both, jit).get_concrete_function(*specs)
        assert any("_fused" in op.name for op in concrete.graph.get_operations())
        assert_close((concrete if jit else without_markers(concrete))(*args), both(*args))


@pytest.mark.parametrize("shape", [(0, 0), (3, 0), (2, 0, 0), (2, 3, 0)])
def test_empty_bags_keep_their_rows_through_a_reshape(shape):
    def product(x):
        return tf.reshape(multi_hot(x, DEPTH), [-1, DEPTH]) @ MATRIX[:DEPTH]

    concrete = compiled(product, False).get_concrete_function(
        tf.TensorSpec([None] * len(shape), tf.int32)
    )
    for call in (concrete, without_markers(concrete)):
        assert call(tf.zeros(shape, tf.int32)).shape == [np.prod(shape[:-1]), 3]


def jacobians(function, *sources):
    with tf.GradientTape() as tape:
        tape.watch(sources)
        result = function(*sources)
    return tape.jacobian(result, sources)


def forward_mode(function, *sources):
    with tf.autodiff.ForwardAccumulator(sources, tuple(x + 1 for x in sources)) as accumulator:
        result = function(*sources)
    return [accumulator.jvp(result)]


@pytest.mark.parametrize("differentiate", [jacobians, forward_mode])
@crossed(place=["inside", "outside"], kind=["short", "long", "ragged"])
def test_other_kinds_of_differentiation(kind, place, differentiate):
    ids = tf.tile(IDS[:3], [1, 35 if kind == "long" else 1])
    bags = as_ragged if kind == "ragged" else tf.identity

    def product(weights, w):
        return multi_hot(bags(ids), DEPTH, counts=True, weights=bags(weights)) @ w

    args = whole_numbers(*ids.shape), MATRIX[:DEPTH]
    assert [record.reason for record in explain(product, *args)] == [""]
    if place == "inside":
        actual = compiled(lambda *a: differentiate(product, *a), False)(*args)
    else:
        actual = differentiate(compiled(product, False), *args)
    assert_close(actual, differentiate(product, *args))


def test_a_check_of_the_encodings_shape_may_come_before_the_product():
    def checked(x, w):
        flat = tf.reshape(one_hot(x, DEPTH), [-1, 2 * DEPTH])
        with tf.control_dependencies([tf.debugging.assert_positive(tf.shape(flat)[0])]):
            return flat @ w

    concrete = trace(checked, (IDS, MATRIX[2:]))
    assert_close([concrete(IDS, MATRIX[2:])], [checked(IDS, MATRIX[2:])])
    with pytest.raises(tf.errors.InvalidArgumentError, match="x > 0"):
        concrete(IDS[:0], MATRIX[2:])


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("batches", [(1, 2), (2, 1), (2, 2)])
def test_a_sum_of_transposed_products_broadcasts(batches, jit):
    def summed(x, g):
        return tf.reduce_sum(tf.matmul(one_hot(x, DEPTH), g, transpose_a=True), [0])

    args = IDS[: batches[0]], whole_numbers(batches[1], 2, 3)
    specs = [tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in args]
    for call in (compiled(summed, jit), compiled(summed, jit).get_concrete_function(*specs)):
        assert_close([call(*args)], [summed(*args)])


@pytest.mark.parametrize("jit", [False, True])
def test_a_scale_does_not_overflow_float16(jit):
    def scaled(x, w, g):
        e = multi_hot(x, DEPTH, dtype=tf.float16)
        return (e * 0.25) @ w, tf.matmul(e * 4.0, g, transpose_a=True)

    ids, matrix = tf.constant([[1, 2], [1, 2]]), tf.fill([DEPTH, 1], np.float16(40000))
    result, gradient = compiled(scaled, jit)(ids, matrix, np.float16([[40000], [-39008]]))
    assert (float(result[0, 0]), float(gradient[1, 0])) == (20000, 3968)


def test_a_squeeze_of_axes_that_only_the_run_shows():
    def product(x):
        return tf.ensure_shape(tf.squeeze(one_hot(x, DEPTH)), [None, DEPTH]) @ MATRIX[:DEPTH]

    def with_a_set_shape(x):
        (squeezed := tf.squeeze(one_hot(x, DEPTH))).set_shape([None, DEPTH])
        return squeezed @ MATRIX[:DEPTH]

    for function in (product, with_a_set_shape):
        call = tf.function(function, [tf.TensorSpec([None, None], tf.int32)], autograph=False)
        assert_close([call(IDS[:, :1])], [product(IDS[:, :1])])


@pytest.mark.parametrize("lead", [[], [2]])
@pytest.mark.parametrize("half", [tf.float16, tf.bfloat16])
def test_mixed_precision_casts_no_matrix(half, lead):
    def product(x, w):
        return one_hot(x if lead else x[:, 0], len(MATRIX), dtype=half) @ tf.cast(w, half)

    concrete = trace(with_gradients(product), (IDS, MATRIX))
    assert ("Cast", MATRIX.shape) not in stock_tensors(concrete)
    assert_close(concrete(IDS, MATRIX), unfused(with_gradients(product), IDS, MATRIX))


def test_a_custom_gradient_in_between_is_respected():
    def flipped(x, d, w):
        joined = tf.concat([one_hot_columns(x, [DEPTH] * 2), d], -1)
        return tf.custom_gradient(lambda e: (e, lambda g: -g))(joined) @ w

    assert_close(with_gradients(tf.function(flipped))(*ARGS), with_gradients(flipped)(*ARGS))


def test_what_waited_for_the_product_waits_for_the_fused_one():
    def waiting(x, d, w):
        with tf.control_dependencies([model(x, d, w)]):
            return tf.identity(d)

    with fusion(), counting() as ran:
        trace(waiting, ARGS)(*ARGS)
    assert ran.keys() <= {"Product"}
    (result,) = trace(waiting, ARGS).graph.outputs
    assert ["_fused" in op.name for op in result.op.inputs[0].op.control_inputs] == [True]


def test_a_narrow_encoding_is_written_by_stock_ops_and_a_narrower_one_is_left_alone():
    cost = RowCost(ids=2)
    for width, gathers, op in (
        (cost.least_width_to_gather(3, False), True, "Product"),
        (cost.least_width_to_gather(3, False) - 1, False, "Product"),
        (cost.least_width(3), False, "Product"),
        (cost.least_width(3) - 1, False, "OneHotColumns"),
    ):
        args = IDS, MATRIX[:width]
        concrete = trace(lambda x, w, n=width: one_hot_columns(x, [1, n - 1]) @ w, args)
        with tf.device("CPU"), counting() as ran:
            concrete(*args)
        assert ("MatMul" not in dict(stock_tensors(concrete)), list(ran)) == (gathers, [op])


@pytest.mark.parametrize(("units", "is_fused"), [(1, False), (64, True)])
def test_a_narrow_bag_is_fused_only_into_many_units(units, is_fused):
    (record,) = explain(lambda x: multi_hot(x, 50) @ tf.ones([50, units]), IDS)
    assert record.fused == is_fused


@pytest.mark.parametrize("runtime", ["stock", "xla"])
def test_every_kind_of_narrow_part_is_written_rightly(runtime):
    def narrow(x, d, w):
        bags = [multi_hot(x, 40), multi_hot(x, 40, counts=True, weights=d, ignore_index=3)]
        return tf.concat([one_hot(x[:, 0], 40), d, one_hot_columns(x, [9, 40]), *bags], 1) @ w

    both, args = with_gradients(narrow), (IDS, NUMERIC, whole_numbers(171, 64))
    concrete = trace(both, args)
    assert explain(narrow, *args)[0].fused and "UnsortedSegmentSum" in dict(stock_tensors(concrete))
    call = without_markers(concrete) if runtime == "stock" else compiled(both, True)
    assert_close(call(*args), both(*args))


def test_stock_forms_are_deterministic_when_that_is_asked_for(monkeypatch):
    """Every op that sums floats into shared places must be one that then keeps its order."""
    monkeypatch.setattr(scatter, "is_op_determinism_enabled", lambda: True)
    shapes = trace(
        with_gradients(lambda x, w: LONG["sums"](x) @ w),
        (tf.zeros([4, 601], tf.int32), tf.zeros([10**5, 2])),
    )
    for concrete in (trace(with_gradients(model), ARGS), shapes):
        ops = dict(stock_tensors(concrete))
        assert "UnsortedSegmentSum" in ops and not any("ScatterAdd" in op for op in ops)


def test_without_the_library_graphs_are_still_fused():
    script = """
        import tensorflow as tf, tf_onehot
        tf_onehot.accelerate(fuse=True)
        for one_hot in (tf_onehot.one_hot, tf.one_hot):  # Each encoding would take a terabyte.
            product = tf.function(lambda x, w: one_hot(x, 2**20) @ w)
            assert tf.reduce_sum(product(tf.range(2**18), tf.ones([2**20, 1]))) == 2**18
    """
    run_python(script, TF_ONEHOT_KERNELS="0")


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize(
    "read", [lambda z: tf.split(z, [DEPTH, 2], 1)[1], lambda z: tf.gather(tf.reshape(z, [-1]), [9])]
)
def test_a_cast_after_a_product_with_tied_weights_still_rounds(read, copies):
    def tied(x, d, w):
        hidden = tf.concat([one_hot(x[:, 0], DEPTH), d], 1) @ w
        z = tf.add_n([tf.matmul(hidden / 3**i, w, transpose_b=True) for i in range(copies)])
        return read(tf.cast(tf.cast(z * 0.7, tf.bfloat16), tf.float32) * 0.3)

    args = IDS, NUMERIC, tf.random.stateless_normal([DEPTH + 2, 3], [1, 2])
    assert all(record.fused for record in explain(tied, *args))
    np.testing.assert_allclose(tf.function(tied)(*args), tied(*args), rtol=1e-6)


BAGS = tf.constant(np.random.default_rng(0).integers(0, 10**4, (8, 70)))
TALL = tf.random.stateless_normal([10**4, 3], [1, 2])


@pytest.mark.parametrize(
    "options", [{}, {"counts": True}, {"counts": True, "weighs": True}], ids=str
)
def test_xla_differentiates_long_bags_in_a_batch_whose_size_depends_on_the_data(options):
    def product(x, w, matrix, weighs=False, **rest):
        x, w = (tf.boolean_mask(each, x[:, 0] > 3000) for each in (x, w))
        return tf.reduce_sum(multi_hot(x, 10**4, weights=w if weighs else None, **rest) @ matrix, 0)

    both = with_gradients(functools.partial(product, **options))
    args = BAGS, tf.cast(BAGS % 5, tf.float32), TALL
    assert all(record.fused for record in explain(both, *args))
    assert_close(tf.function(both, jit_compile=True)(*args), both(*args))


@pytest.mark.parametrize("is_ragged", [False, True])
def test_forward_mode_around_a_compiled_gradient_of_a_bags_weights(is_ragged):
    def rows(x):
        splits = [0, 1, 1, 50, 560]
        return tf.RaggedTensor.from_row_splits(tf.reshape(x, [-1]), splits, validate=False)

    def gradient(w, matrix):
        with tf.GradientTape() as tape:
            tape.watch(w)
            x, given = map(rows, (BAGS, w)) if is_ragged else (BAGS, w)
            result = tf.square(multi_hot(x, 10**4, counts=True, weights=given) @ matrix)
        return tape.gradient(result, w)

    args, tangents = [tf.cast(BAGS % 5, tf.float32), TALL], []
    for call in (tf.function(gradient, jit_compile=True), gradient):
        with tf.autodiff.ForwardAccumulator(args, [tf.cos(x) for x in args]) as forward:
            result = call(*args)
        tangents.append([forward.jvp(result)])
    assert_close(*tangents)
