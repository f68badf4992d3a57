"""Values and derivatives of both losses, against float64 NumPy."""

import functools

import hypothesis
import hypothesis.strategies as st
import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis.extra.numpy import array_shapes

from tests.losses import support
from tests.losses.support import assert_close, differentiate, sample, spoil, with_gradient
from tests.runtime.test_gradients import executed
from tests.support import (
    FLOATS,
    ID_TYPES,
    MAIN_MODES,
    counting,
    crossed,
    every_mode,
    main_modes,
    name_of,
    needs_library,
    run,
)
from tf_onehot.losses import (
    SparseCategoricalCrossentropy,
    SparseDice,
    sparse_categorical_crossentropy,
    sparse_dice,
)

from_logits = functools.partial(sparse_categorical_crossentropy, from_logits=True)
ERRORS = {tf.float16: 1e-3, tf.bfloat16: 8e-3, tf.float32: 2e-6, tf.float64: 1e-14}
every_loss = pytest.mark.parametrize(
    "loss", [SparseCategoricalCrossentropy, SparseDice], ids=name_of
)


def check_crossentropy(mode, shape, axis, dtype, ignore, smoothing, weighs):
    labels, x = sample(shape, axis, ignore, dtype.as_numpy_dtype)
    weights = np.linspace(0.25, 2, shape[axis]) if weighs else None
    options = {"axis": axis, "ignore_class": ignore, "label_smoothing": smoothing}
    loss = functools.partial(from_logits, **options, class_weight=weights)
    value, gradient = differentiate(mode, loss, labels, spoil(x, labels, ignore, axis))
    expected = support.crossentropy(labels, x, axis, ignore, smoothing, weights)
    assert (value.dtype, gradient.dtype) == (np.promote_types(x.dtype, np.float32), x.dtype)
    assert_close([value], expected[:1], ERRORS[tf.as_dtype(value.dtype)])
    assert_close([gradient], expected[1:], ERRORS[dtype])
    assert not np.moveaxis(gradient, axis, -1)[labels == ignore].any()


def check_dice(mode, shape, axis, dtype, ignore, logits):
    labels, x = sample(shape, axis, ignore, dtype.as_numpy_dtype)
    x = x if logits else np.abs(np.tanh(x))
    loss = functools.partial(sparse_dice, from_logits=logits, ignore_class=ignore, axis=axis)
    value, gradient = differentiate(mode, loss, labels, spoil(x, labels, ignore, axis))
    expected = support.dice(labels, x, axis, ignore, logits)
    assert_close([value], expected[:1], ERRORS[tf.as_dtype(value.dtype)])
    assert_close([gradient], expected[1:], ERRORS[dtype])


@every_mode
@pytest.mark.parametrize("axis", [-1, 1])
def test_every_mode(mode, axis):
    check_crossentropy(mode, (2, 5, 3, 7), axis, tf.float32, 255, 0.1, True)
    check_dice(mode, (2, 5, 3, 7), axis, tf.float32, 255, axis == 1)


@main_modes
@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
def test_every_float_type(mode, dtype):
    check_crossentropy(mode, (5, 300), -1, dtype, -100, 0.1, False)
    check_dice(mode, (2, 1500, 3), -1, dtype, -100, False)


@hypothesis.settings(max_examples=60)
@hypothesis.given(st.data(), array_shapes(min_dims=1, max_dims=4, min_side=0, max_side=9))
def test_random_calls(data, shape):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    hypothesis.assume(shape[axis] > 0)
    choices = [["eager"] * 4 + ["stock"], FLOATS, [None, -1, 0, 255], [0, 0.2, 1], [False, True]]
    mode, dtype, ignore, smoothing, flag = (data.draw(st.sampled_from(x)) for x in choices)
    check_crossentropy(mode, shape, axis, dtype, ignore, smoothing, flag)
    if axis % len(shape):
        check_dice(mode, shape, axis, dtype, ignore, flag)


def test_each_length_around_the_vector_widths():
    for n in [*range(1, 36), 47, 48, 49, 95, 96, 97, 513]:
        for shape, axis in (((35, 1, n), -1), ((2, n, 3), -1), ((2, 9, n), 1)):
            check_crossentropy("eager", shape, axis, tf.float32, -1, 0.1, False)
            check_dice("eager", shape, axis, tf.float32, -1, False)


@needs_library
@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("middle", [0, 1e4])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((9000, 2), -1), ((3000, 21), -1), ((300, 1000), -1), ((64, 32000), -1), ((4, 9000, 30), 1)],
)
def test_float32_error_is_no_worse_than_twice_stocks(shape, axis, middle, smoothing):
    labels, x = sample(shape, axis)
    x += np.float32(middle)

    def stock(labels, x):
        hot = tf.one_hot(labels, shape[axis], axis=axis)
        return keras.losses.categorical_crossentropy(hot, x, True, smoothing, axis)

    ours = functools.partial(from_logits, axis=axis, label_smoothing=smoothing)
    exact = support.crossentropy(labels, x, axis, None, smoothing)
    results = differentiate("eager", ours, labels, x), with_gradient(stock)(labels, tf.constant(x))
    for wanted, *both in zip(exact, *results, strict=True):
        for summary in (np.max, np.mean):
            error, stocks = (summary(np.abs(np.asarray(got) - wanted)) for got in both)
            assert error <= 2 * stocks


@main_modes
@pytest.mark.parametrize(("classes", "axis"), [(3, -1), (200, -1), (20, 0)])
def test_huge_and_infinite_logits(mode, classes, axis):
    def results(rows, smoothing):
        x = np.moveaxis(np.pad(np.float32(rows), [(0, 0), (0, classes - 3)], "edge"), -1, axis)
        labels = np.zeros(len(rows), np.int32)
        loss = functools.partial(from_logits, axis=axis, label_smoothing=smoothing)
        with np.errstate(invalid="ignore"):
            expected = support.crossentropy(labels, x, axis, None, smoothing)
        return differentiate(mode, loss, labels, x), expected

    for rows, smoothing in (
        ([[1e4, -1e4, 0], [-1e4, 1e4, 1e4]], 0.1),
        ([[0, 1, -3e38], [0, 0, 0]], 0.1),
        ([[1, 2, -np.inf], [1, -np.inf, -np.inf]], 0),
    ):
        actual, expected = results(rows, smoothing)
        assert all(np.isfinite(x).all() for x in actual)
        assert_close(actual, expected)
    # Each of these spoils its own position, and no other.
    actual, expected = results([[-np.inf, 0, 0], [0, np.inf, 0], [0, np.nan, 0], [0, 1, 2]], 0)
    assert np.isposinf(actual[0][0]) and np.isnan(actual[0][1:3]).all()
    assert_close([actual[0][3], actual[1]], [expected[0][3], expected[1]])


@main_modes
def test_one_class(mode):
    loss = functools.partial(from_logits, label_smoothing=0.25)
    assert not any(map(np.any, differentiate(mode, loss, [0, 0], [[5.0], [-1e9]])))


@every_loss
@crossed(mode=MAIN_MODES, reduction=["sum_over_batch_size", "mean_with_sample_weight", "sum"])
def test_a_batch_with_nothing_to_count_gives_zero(mode, loss, reduction):
    for rows in (0, 2):
        labels, x = np.full([rows, 4], 255), np.full([rows, 4, 3], np.nan, np.float32)
        value, gradient = differentiate(mode, loss(rows == 0, 255, reduction), labels, x)
        assert value.shape == () and value == 0 and not gradient.any()


def test_a_perfect_prediction_with_void_pixels_has_no_dice_loss():
    labels, x = sample((3, 16, 16, 5), ignore=255)
    labels[0], labels[1, labels[1] == 2] = 255, 1  # A void sample, and one that lacks a class.
    perfect = np.where(labels[..., None] == 255, x, labels[..., None] == np.arange(5))
    assert SparseDice(ignore_class=255)(labels, perfect) == 0
    assert SparseDice(ignore_class=255)(labels, perfect * 0) == 1  # Of two samples, not three.


@main_modes
def test_dice_stays_accurate_on_a_large_mask(mode):
    labels, x = np.zeros([1, 600, 600], np.int32), np.full([1, 600, 600, 1], 0.99, np.float32)
    error = 1e-3 if mode == "xla" else 1e-4  # XLA chooses the order of a reduction.
    assert_close([run(mode, sparse_dice, labels, x)], support.dice(labels, x)[:1], error)


@every_loss
@pytest.mark.parametrize("dtype", ID_TYPES, ids=name_of)
def test_every_type_of_label(loss, dtype):
    labels, x = sample((2, 9, 2), ignore=1 if dtype == tf.bool else 100)
    compute = loss(True, labels[0, 1])
    for mode in ("eager", "stock"):
        actual = differentiate(mode, compute, tf.cast(labels, dtype), x)
        assert_close(actual, differentiate("eager", compute, labels, x))


def test_a_label_past_float32s_integers_is_not_rounded():
    x = tf.one_hot([2**24 + 1], 2**24 + 2, 99.0, 0.0, dtype=tf.bfloat16)
    assert SparseCategoricalCrossentropy(from_logits=True)([2**24 + 1], x) == 0


@every_loss
@crossed(wrap=[lambda f: f, tf.function], axis=[-1, 1])
def test_second_derivatives_and_forward_mode(loss, wrap, axis):
    labels, x = sample((2, 3, 4), axis, -1, np.float64)
    way = np.random.default_rng(0).normal(size=x.shape)
    own = {} if loss is SparseDice else {"label_smoothing": 0.2, "class_weight": {1: 3}}
    compute = loss(True, -1, axis=axis, dtype="float64", **own)
    # Squared, so that the upstream gradient depends on the logits too.
    first = with_gradient(lambda labels, x: compute(labels, x) ** 2)

    @wrap
    def derivatives(x):
        with tf.autodiff.ForwardAccumulator(x, tf.constant(way)) as accumulator:
            value, gradient = first(labels, x)
        _, reverse = with_gradient(lambda _, x: tf.reduce_sum(first(labels, x)[1] * way))(labels, x)
        return accumulator.jvp(value), accumulator.jvp(gradient), reverse

    ahead, behind = (first(labels, tf.constant(x + step * way)) for step in (1e-6, -1e-6))
    slope, curve = ((a - b) / 2e-6 for a, b in zip(ahead, behind, strict=True))
    assert np.abs(curve).max() > 1e-3
    assert_close(derivatives(tf.constant(spoil(x, labels, -1, axis))), [slope, curve, curve], 1e-7)


SPECS = [tf.TensorSpec([None, 3], tf.int32), tf.TensorSpec([None, 3, 4])]
WAYS = {
    "tape inside": lambda f: tf.function(with_gradient(f), SPECS),
    "tape outside": lambda f: with_gradient(tf.function(f, SPECS)),
    "tf.gradients": lambda f: tf.function(lambda y, x: [v := f(y, x), *tf.gradients(v, x)], SPECS),
}


@needs_library
@every_loss
@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_none_of_the_stock_form_runs(loss, way):
    labels, x = map(tf.constant, sample((2, 3, 4), ignore=-1))
    compute = loss(loss is not SparseDice, -1)
    x = x if compute.from_logits else tf.constant(tf.sigmoid(x).numpy())
    results, ran, ops = executed(way(lambda y, x: compute(y, x)), labels, x)
    assert list(ran.values()) == [1] * (3 if compute.from_logits else 4)
    assert not ops & {"Min", "Exp", "TensorScatterAdd", "UnsortedSegmentSum", "Log"}
    assert_close(results, with_gradient(compute)(labels, x))


@needs_library
@every_loss
def test_a_saved_loss_builds_no_one_hot_and_is_differentiated_after_loading(loss, tmp_path):
    labels, x = map(tf.constant, sample((2, 3, 4), ignore=-1))
    module, compute = tf.Module(), loss(True, -1)
    module.f = tf.function(lambda y, x: compute(y, x), SPECS)
    traced = tf.function(with_gradient(compute)).get_concrete_function(labels, x)
    for op in traced.graph.get_operations():
        assert "OneHot" not in op.type
        assert all(out.dtype.is_floating or out.shape.num_elements() != 24 for out in op.outputs)
    tf.saved_model.save(module, tmp_path)
    with counting() as ran:
        results = with_gradient(tf.saved_model.load(tmp_path).f)(labels, x)
    assert ran.keys() & {"CrossEntropy", "ClassSums"}
    assert_close(results, traced(labels, x))
