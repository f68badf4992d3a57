"""Probabilities, logits, and the activations between them."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.losses import support
from tests.losses.support import assert_close, sample, with_gradient
from tests.runtimes import every_runtime
from tests.support import FLOATS, counting, name_of, needs_library, run
from tf_onehot.losses import SparseCategoricalCrossentropy, SparseDice

every_loss = pytest.mark.parametrize(
    "loss", [SparseCategoricalCrossentropy, SparseDice], ids=name_of
)
LABELS = np.int32([[0, 1], [1, 255]])


def chances(place=(0, 0, 0), value=0.5, dtype=tf.float32):
    x = np.full([2, 2, 2], 0.5)
    x[place] = value
    return tf.cast(x, dtype)


@every_loss
@pytest.mark.parametrize("mode", ["eager", "graph", "dynamic", "stock"])
@pytest.mark.parametrize("value", [3, -0.25, np.inf, 1.001])
def test_logits_given_as_probabilities_are_refused(loss, value, mode):
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"(?s){value}.*`from_logits=True`"):
        run(mode, loss(ignore_class=255), LABELS, chances((1, 0, 0), value))


@every_loss
@every_runtime
def test_or_give_nan_where_checks_are_dropped(loss, convert):
    compute = loss(ignore_class=255, reduction=None)
    converted = convert(
        lambda x: compute(tf.constant(LABELS)[: tf.shape(x)[0]], x), tf.TensorSpec([None, 2, 2])
    )
    assert np.isnan(converted(chances(value=-3).numpy())).all()
    assert_close([converted(chances().numpy())], [compute(LABELS, chances())])


@needs_library
@every_loss
@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
def test_rounding_is_allowed_for(loss, dtype):
    step = {tf.float16: 2**-10, tf.bfloat16: 2**-7}.get(dtype, 1e-6)
    with tf.device("CPU"), counting() as ran:
        for value in (1 + step, -step):
            assert np.isfinite(loss(ignore_class=255)(LABELS, chances(value=value, dtype=dtype)))
    assert ran["Extremes"] == 2


@every_loss
@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
def test_only_positions_that_count_are_checked(loss, mode):
    def with_mask(y, x):
        x = tf.identity(x)
        x._keras_mask = tf.constant([True, False])
        return loss(ignore_class=255)(y, x)

    calls = [
        (loss(ignore_class=255), (1, 1, 0)),
        (with_mask, (1, 0, 0)),
        (lambda y, x: loss(ignore_class=255)(y, x, [2, 0]), (1, 0, 0)),
    ]
    if loss is not SparseDice:
        calls.append((loss(ignore_class=255, class_weight={1: 0}), (1, 0, 0)))
    for call, place in calls:
        assert run(mode, call, LABELS, chances(place, 9)) == run(mode, call, LABELS, chances())


def test_fit_stops_at_a_model_that_lacks_its_softmax():
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(2, kernel_initializer="ones")])
    model.compile("sgd", SparseCategoricalCrossentropy(), jit_compile=False)
    with pytest.raises(tf.errors.InvalidArgumentError, match="from_logits"):
        model.fit(np.float32([[2]]), np.int32([0]), verbose=0)


SOFTMAXES = {
    "activation": keras.activations.softmax,
    "layer": lambda x, axis: keras.layers.Softmax(axis)(x),
    "tf": tf.nn.softmax,
}
every_softmax = pytest.mark.parametrize("softmax", SOFTMAXES.values(), ids=SOFTMAXES)
both_modes = pytest.mark.parametrize("mode", ["eager", "graph"])


def behind(mode, loss, activation, labels, x):
    return run(mode, with_gradient(lambda y, x: loss(y, activation(x))), labels, x)


@every_loss
@every_softmax
@both_modes
@pytest.mark.parametrize("axis", [-1, 1, 2])
def test_the_logits_behind_a_softmax_on_the_classes_axis_are_used(loss, softmax, axis, mode):
    if softmax is tf.nn.softmax and mode == "eager":
        pytest.skip("only Keras notes the logits on an eager result")
    labels, x = sample((2, 3, 3, 3), axis)
    x *= 20  # So that a clip of the probabilities would show.
    expected = with_gradient(loss(True, axis=axis))(labels, tf.constant(x))
    for from_logits in (True, False):
        compute = loss(from_logits, axis=axis)
        assert_close(behind(mode, compute, lambda x: softmax(x, axis), labels, x), expected, 1e-5)


@every_loss
@both_modes
@pytest.mark.parametrize(
    ("activation", "axis"),
    [
        (keras.activations.softmax, 1),
        (lambda x: keras.activations.softmax(x, 1), -1),
        (lambda x: keras.activations.softmax(x, 1), 2),
        (lambda x: keras.activations.softmax(x, None), -1),
        (keras.activations.sigmoid, -1),
    ],
)
def test_after_any_other_activation_the_probabilities_are(loss, activation, axis, mode):
    labels, x = sample((2, 3, 3, 3), axis)
    actual = behind(mode, loss(axis=axis), activation, labels, x)
    assert_close(actual, behind("eager", loss(axis=axis), lambda x: activation(x) + 0, labels, x))


@both_modes
@pytest.mark.parametrize("activation", [keras.activations.softmax, keras.activations.sigmoid])
def test_a_perfect_prediction_has_no_dice_loss_whatever_from_logits_says(activation, mode):
    logits = np.float32([[[40, -40], [-40, 40]]])
    assert behind(mode, SparseDice(from_logits=True), activation, [[0, 1]], logits)[0] == 0


def test_a_graph_sees_through_a_cast_or_a_reshape_of_the_softmax():
    def head(x):
        return tf.reshape(tf.cast(tf.nn.softmax(tf.cast(x, tf.bfloat16)), tf.float32), [1, 1, 2])

    assert behind("graph", SparseDice(True), head, [[0]], np.float32([[40, -40]]))[0] == 0


@both_modes
@pytest.mark.parametrize("shape", [(3, 3, 3, 4), (3, 2, 5, 4), (3, 3, 4)], ids=str)
@pytest.mark.parametrize("reduction", ["sum_over_batch_size", "mean_with_sample_weight", "none"])
def test_a_weight_for_each_sample_weighs_samples_at_any_rank(shape, reduction, mode):
    (labels, x), weights = sample(shape), np.float32([1, 0, 5])
    each = (support.crossentropy(labels, x)[0].T * weights).T
    expected = {"none": each, "mean_with_sample_weight": each.mean() / weights.mean()}
    for given in (weights, weights[:, None]):
        actual = run(mode, SparseCategoricalCrossentropy(True, None, reduction), labels, x, given)
        assert_close([actual], [expected.get(reduction, each.mean())])


def test_weights_may_have_a_one_at_the_class_axis_as_labels_may():
    labels, x = sample((2, 4, 2, 2), 1)
    loss, weights = SparseCategoricalCrossentropy(True, axis=1), np.float32(labels)
    assert loss(labels, x, weights[:, None]) == loss(labels, x, weights)


@every_loss
@pytest.mark.parametrize("shape", [(5,), (2, 5), (3, 2, 5, 4)], ids=str)
def test_weights_of_another_shape_name_the_argument(loss, shape):
    args = *sample((3, 2, 5, 4)), np.ones(shape, np.float32)
    for mode in ("eager", "dynamic"):
        with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="`sample_weight`"):
            run(mode, loss(True), *args)
