"""Every metric against scikit-learn and float64, and what they refuse."""

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis.extra.numpy import array_shapes

from tests.losses.support import sample, spoil
from tests.metrics.support import assert_figures, expected, make_all
from tests.support import FLOATS, HAS_LIBRARY, ID_TYPES, counting, every_mode, name_of, run
from tf_onehot._metric.sums import class_tally, entropy_and_weight
from tf_onehot.metrics import F1Score, IoU, Perplexity, SparseCategoricalAccuracy

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:sklearn")


def with_mask(x, mask):
    x = tf.identity(x)
    if mask is not None:
        x._keras_mask = mask
    return x


def results(metrics):
    return {name: metric.result().numpy() for name, metric in metrics.items()}


def updater(metrics, mode):
    def update(labels, x, weights, mask):
        x = with_mask(x, mask)
        for metric in metrics.values():
            metric.update_state(labels, x, weights)

    options = {"jit_compile": mode == "xla", "reduce_retracing": True, "autograph": False}
    return update if mode == "eager" else tf.function(update, **options)


def check(mode, shape, axis, dtype, ignore, k, weighs, masks, cuts):
    """With many ties, a class that never occurs, and NaN wherever nothing counts."""
    rng, classes = np.random.default_rng(shape), shape[axis]
    voids = [] if ignore is None else np.ravel(ignore).tolist()
    labels = rng.choice([*range(max(classes - 1, 1)), *voids], np.delete(shape, axis))
    x = rng.integers(-2, 3, shape).astype(np.float32) / 2
    np.moveaxis(x, axis, 0)[-1] = -9
    mask = rng.random(labels.shape) < 0.7 if masks else None
    kept = ~np.isin(labels, voids) & (True if mask is None else mask)
    weights = rng.integers(0, 4, labels.shape[: rng.integers(1, 3)]) / 2 if weighs else None
    spread = 1 if weights is None else np.broadcast_to(weights.T, labels.T.shape).T
    if not (kept * spread).any():
        hypothesis.reject()
    x = spoil(x, kept * spread > 0, False, axis).astype(dtype.as_numpy_dtype)

    metrics = make_all(classes, k, ignore_class=ignore, axis=axis)
    update, bounds = updater(metrics, mode), [0, *sorted(cuts), len(labels)]
    for rows in map(slice, bounds, bounds[1:]):
        update(*(y if y is None else tf.constant(y[rows]) for y in (labels, x, weights, mask)))
    assert_figures(results(metrics), expected(labels, x, kept, spread, axis, k, voids))


@hypothesis.settings(max_examples=60)
@hypothesis.given(st.data(), array_shapes(min_dims=2, max_dims=4, min_side=1, max_side=7))
def test_random_calls(data, shape):
    axis = data.draw(st.sampled_from([*range(1 - len(shape), 0), *range(1, len(shape))]))
    choices = [FLOATS, [None, -100, 0, [255, -1], [7, 0, 9]], [2, 3, 50], *[[False, True]] * 2]
    cuts = data.draw(st.lists(st.integers(0, shape[0]), max_size=2))
    check("eager", shape, axis, *(data.draw(st.sampled_from(x)) for x in choices), cuts)


@pytest.mark.parametrize("mode", ["graph", "xla"])
@pytest.mark.parametrize(
    ("shape", "axis", "dtype", "more"),
    [((7, 9, 5), -1, tf.float32, False), ((7, 4, 3, 6), 1, tf.bfloat16, True)],
)
def test_uneven_and_empty_batches_in_a_graph(mode, shape, axis, dtype, more):
    check(mode, shape, axis, dtype, [255, -1] if more else 255, 3, more, more, [2, 2])


@pytest.mark.parametrize(("shape", "axis"), [((40, 3, 130), -1), ((3, 300, 20), 1)])
def test_many_classes(shape, axis):
    check("eager", shape, axis, tf.float32, -1, 60, True, False, [])


@every_mode
@pytest.mark.parametrize("axis", [-1, 1])
def test_every_mode_counts_the_same_on_the_kernels_that_it_should(mode, axis):
    labels, x = sample((3, 4, 5, 6), axis, 255)
    x, weights = spoil(np.round(x), labels, 255, axis), np.float32(labels % 3 + 0.5)

    def sums(*batch):
        best, top = (class_tally(*batch, 255, axis, k) for k in (1, 3))
        entropy = entropy_and_weight(*batch, True, 255, axis)
        return tf.concat([tf.reshape(each, [-1]) for each in (best, top, entropy)], 0)

    with tf.device("CPU"), counting() as ran:
        actual = run(mode, sums, labels, x, weights)
    ours = {"BestClass": 1, "LabelInTop": 1, "Tally": 2, "CrossEntropy": 1}
    ran.pop("FirstBadId", None)
    assert ran == (ours if HAS_LIBRARY and mode not in ("xla", "stock") else {})
    np.testing.assert_allclose(actual, sums(labels, x, weights), rtol=1e-6)


def test_a_void_position_is_not_a_mistake():
    assert (
        SparseCategoricalAccuracy(ignore_class=255)([[0, 1, 255]], [[[9, 0], [0, 9], [9, 0]]]) == 1
    )


@pytest.mark.parametrize("dtype", [x for x in ID_TYPES if x != tf.bool], ids=name_of)
def test_every_type_of_label(dtype):
    """Most types cannot hold every label of the list."""
    labels, x = tf.cast([[1], [0], [100], [7]], dtype), np.float32([[0, 1]] * 4)
    assert (
        SparseCategoricalAccuracy(ignore_class=[7, 100, -1, 257, 2**40 + 1, 2**70])(labels, x)
        == 0.5
    )


def test_input_as_users_hold_it():
    frame = pd.DataFrame({"label": [1.0, 0.0, 9.0], "a": [0, 0, 1], "b": [1, 1, 0]})
    for voids in ({9, 8}, (9,), range(8, 10), np.uint8([9]), tf.constant([9]), pd.Series([9.0])):
        metric = IoU(np.int64(2), ignore_class=voids, average="micro")
        assert float(metric(frame.label, frame[["a", "b"]], [3, 1, 1])) == pytest.approx(0.6)


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("classes", [3, 200])
def test_nan_and_minus_infinity_are_never_chosen(classes, jit):
    rows = [[np.nan, 1, 0], [np.nan] * 3, [-np.inf] * 3, [np.nan, 1, 0], [-9, np.nan, -np.inf]]
    x = np.pad(np.float32(rows), [(0, 0), (0, classes - 3)], "edge")
    for k, chosen in ((1, [1, 2]), (2, [1, 1])):
        count = tf.function(lambda y, x, k=k: class_tally(y, x, None, None, -1, k), jit_compile=jit)
        sums = count(tf.constant([1, 0, 0, 0, 0]), x)
        assert sums.numpy()[:, :2].tolist() == [chosen, [1, 1], [4, 1]]


def test_counts_stay_exact():
    count, metric = 2**24 + 3, SparseCategoricalAccuracy(dtype="float64")
    metric.update_state(tf.zeros([count], tf.uint8), tf.zeros([count, 1], tf.float16))
    metric.update_state([1], [[1.0, 0.0]])
    assert float(metric.result()) == count / (count + 1)


def test_with_nothing_seen_and_after_a_reset():
    metrics = make_all(2, ignore_class=9)
    for metric in metrics.values():
        metric.update_state([0], [[1.0, 0.0]])
        metric.reset_state()
        metric.update_state([9], [[1.0, 0.0]])
    wanted = dict.fromkeys(metrics, 0) | {"perplexity": 1, "iou None": np.nan, "f1 None": np.nan}
    assert_figures(results(metrics), wanted)


def test_perplexity_of_probabilities():
    metric = Perplexity(ignore_class=-1)
    chances = [[0.5, 0.5], [0.875, 0.125], [np.nan, 9], [-3, 9]]
    assert float(metric([0, 1, -1, 0], chances, [1, 1, 1, 0])) == pytest.approx(4)
    with pytest.raises(tf.errors.InvalidArgumentError, match="from_logits=True"):
        metric([0], [[-3.0, 9.0]])


@pytest.mark.parametrize("name", ["accuracy", "top", "perplexity", "iou macro", "f1 None"])
def test_a_bad_label_is_an_error_and_under_xla_nan(name):
    """Even one that weighs nothing, as in the losses."""
    metric, x = make_all(2, ignore_class=[8, 9])[name], tf.eye(2)
    metric.update_state([0, 1], x)
    before = metric.result()
    for update in (metric.update_state, tf.function(metric.update_state)):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[0, 2\),\W+got\W+1.5"):
            update(tf.constant([9, 1.5]), x)
    assert np.array_equal(metric.result(), before)
    tf.function(metric.update_state, jit_compile=True)(tf.constant([9, 2]), x, tf.zeros([2]))
    assert np.isnan(metric.result()).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: SparseCategoricalAccuracy(k=0), ValueError, r"`k` must be in \[1,"),
        (
            lambda: SparseCategoricalAccuracy(ignore_class=[1, 0.5]),
            TypeError,
            "`ignore_class` must be",
        ),
        (
            lambda: SparseCategoricalAccuracy(ignore_class="255"),
            TypeError,
            "`ignore_class` must be",
        ),
        (lambda: Perplexity(dtype="int32"), TypeError, "`dtype` must be a float"),
        (lambda: IoU(0), ValueError, "`num_classes` must be in"),
        (lambda: F1Score(2, average="binary"), ValueError, "`average` must be one of"),
        (lambda: IoU(3)([0], [[1.0, 0.0]]), ValueError, "`num_classes` .* got 3 and 2"),
        (lambda: IoU(2)([[0, 1]], [[0, 1]]), ValueError, "It holds ids, not one-hot rows"),
        (lambda: IoU(2)([0], [[0, 1]], [1, 2]), ValueError, "`sample_weight` must have"),
        (
            lambda: SparseCategoricalAccuracy()([1], [[0.9]]),
            tf.errors.InvalidArgumentError,
            "one sigmoid channel",
        ),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("weights", [[1, 0], [[1], [0]], [[[1], [1]], [[0], [0]]]], ids=np.ndim)
def test_weights_cover_the_leading_axes_of_any_rank(weights):
    metric, specs = SparseCategoricalAccuracy(), [tf.TensorSpec(None)] * 3
    update = tf.function(lambda *batch: metric(*batch), specs)
    assert update([[0, 0], [1, 1]], np.float32([[[1, 0]] * 2] * 2), np.float32(weights)) == 1


def test_a_number_of_classes_that_only_the_run_shows():
    metric, specs = IoU(3), [tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, None])]
    update = tf.function(lambda y, x: metric(y, x), specs)
    assert update([0, 1, 2], tf.eye(3)) == 1
    with pytest.raises(tf.errors.InvalidArgumentError, match="`num_classes` must be the size"):
        update([0, 1], tf.eye(2))
