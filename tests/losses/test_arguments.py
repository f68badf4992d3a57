"""Arguments as users hold them, and mistakes."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from tests.losses.support import assert_close, sample
from tests.support import name_of, needs_library, run
from tf_onehot._runtime.library import ops
from tf_onehot.losses import SparseCategoricalCrossentropy, SparseDice, sparse_dice

LABELS, X = sample((2, 3, 4))
every_loss = pytest.mark.parametrize(
    "loss", [SparseCategoricalCrossentropy, SparseDice], ids=name_of
)


@every_loss
def test_labels_and_predictions_as_users_hold_them(loss):
    expected = loss(True)(LABELS, X)
    table = pd.DataFrame(LABELS)
    for labels in (LABELS.tolist(), LABELS * 1.0, LABELS[..., None], table, table.astype("Int64")):
        for x in (X.tolist(), np.float64(X), tf.Variable(X), keras.Variable(X)):
            result = loss(True)(labels, x)
            assert result == expected and result.dtype == tf.float32
    assert loss(True, dtype="float16")(LABELS, X).dtype == tf.float16


def test_class_weights_as_users_hold_them():
    expected = SparseCategoricalCrossentropy(True, class_weight=[1, 0.5, 1, 3])(LABELS, X)
    for weights in (
        np.array([1, 0.5, 1, 3]),
        tf.constant([1, 0.5, 1, 3]),
        {np.int64(3): np.float32(3), 1.0: 0.5},
        pd.Series([3, 0.5], index=[3, 1]),  # As from `value_counts`.
    ):
        assert SparseCategoricalCrossentropy(True, class_weight=weights)(LABELS, X) == expected
    assert expected != SparseCategoricalCrossentropy(True, class_weight={})(LABELS, X)


@every_loss
@pytest.mark.parametrize("bad", [4, -1, 1.5, np.nan, 2**32 + 1])
def test_a_bad_label_raises_or_under_xla_gives_nan(loss, bad):
    labels = np.array([[0, 255, 0], [0, 0, bad]])
    for mode in ("eager", "graph", "dynamic", "stock"):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"`y_true` must be whole.*1 2"):
            run(mode, loss(True, 255), labels, X)
    for from_logits in (True, False):
        result = run("xla", loss(from_logits, 255, None), labels, np.abs(np.tanh(X))).numpy()
        assert np.isnan(result).sum() == 1 and np.isnan(result.ravel()[-1])


@every_loss
@pytest.mark.parametrize("labels", [LABELS.T, LABELS[:1], LABELS.ravel(), np.eye(4)[LABELS]])
def test_labels_of_another_shape(loss, labels):
    for mode in ("eager", "graph"):
        with pytest.raises(ValueError, match="`y_true` must have the shape"):
            run(mode, loss(), labels, X)
    with pytest.raises(tf.errors.InvalidArgumentError, match="`y_true` must have the shape"):
        run("shapeless", loss().call, labels, X)


@every_loss
@pytest.mark.parametrize(
    ("options", "labels", "x", "error", "message"),
    [
        ({"axis": 3}, LABELS, X, ValueError, "`axis` must be an axis"),
        ({"axis": True}, LABELS, X, TypeError, "`axis` must be a constant integer"),
        ({"ignore_class": 0.5}, LABELS, X, TypeError, "`ignore_class` must be"),
        ({"dtype": "int32"}, LABELS, X, TypeError, "`dtype` must be a float"),
        ({"reduction": "max"}, LABELS, X, ValueError, "`reduction`"),
        ({}, LABELS, X[..., :0], ValueError, "at least one class"),
        ({}, LABELS.astype(str), X, TypeError, "`y_true` must be integers"),
        ({}, tf.ragged.constant([[0], [1, 2]]), X, TypeError, "`y_true` must be dense"),
        ({}, LABELS, keras.Input([3, 4]), TypeError, "give the loss or metric to `compile`"),
    ],
)
def test_mistakes_in_either_loss(loss, options, labels, x, error, message):
    with pytest.raises(error, match=message):
        loss(**options)(labels, x)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"label_smoothing": 1.5}, ValueError, r"in \[0, 1\], got 1.5"),
        ({"label_smoothing": "0.1"}, TypeError, "constant number"),
        ({"class_weight": [1, 2, 3]}, ValueError, "weights for 3 of 4"),
        ({"class_weight": {4: 1}}, ValueError, "got 4, which is not below 4"),
        ({"class_weight": {-1: 1}}, ValueError, "`class_weight key` must be in"),
        ({"class_weight": {"cat": 1}}, TypeError, "`class_weight key` must be a constant integer"),
        ({"class_weight": [1, 2, 3, None]}, ValueError, "must be finite"),
        ({"class_weight": 2}, TypeError, "sequence or a dict"),
        ({"class_weight": "balanced"}, TypeError, "`class_weight` must be"),
    ],
)
def test_mistakes_in_crossentropy(options, error, message):
    with pytest.raises(error, match=message):
        SparseCategoricalCrossentropy(**options)(LABELS, X)


@pytest.mark.parametrize("class_weight", [[1, 2, 3], {4: 1}])
def test_class_weights_that_turn_out_not_to_fit(class_weight):
    with pytest.raises(tf.errors.InvalidArgumentError, match="`class_weight` must"):
        run("dynamic", SparseCategoricalCrossentropy(class_weight=class_weight), LABELS, X)


@pytest.mark.parametrize(
    ("loss", "labels"),
    [
        (SparseCategoricalCrossentropy(), LABELS[:1]),
        (SparseCategoricalCrossentropy(), LABELS[:, :1]),
        (SparseDice(), LABELS.T),
        (SparseCategoricalCrossentropy(class_weight=[1, 2, 3]), LABELS),
    ],
)
def test_xla_gives_no_number_for_shapes_that_turn_out_not_to_fit(loss, labels):
    specs = [tf.TensorSpec([None] * 2, tf.int32), tf.TensorSpec([None] * 3)]
    compiled = tf.function(lambda y, x: loss(y, x), specs, jit_compile=True)
    if labels.size == LABELS.size:
        assert np.isnan(compiled(labels, X))
    else:
        with pytest.raises(tf.errors.InvalidArgumentError, match="reshape"):
            compiled(labels, X)


@every_loss
def test_xla_takes_a_batch_whose_size_depends_on_the_data(loss):
    def some(labels, x):
        kept = tf.reduce_all(labels == labels[:1], 1)
        return loss(True)(labels[kept], x[kept])

    assert_close([run("xla", some, LABELS, X)], [loss(True)(LABELS[:1], X[:1])])


def test_a_list_is_not_rounded_for_a_float64_loss():
    loss = SparseCategoricalCrossentropy(True, dtype="float64")
    assert_close([loss([0], [[1000.1, 1000.2]])], [np.log1p(np.exp(0.1))], 1e-12)


def test_dice_refuses_what_keras_would_broadcast_against_its_samples():
    assert SparseDice(True)(LABELS, X, [[2], [2]]) == 2 * SparseDice(True)(LABELS, X)
    with pytest.raises(ValueError, match="one number for each sample"):
        SparseDice()(LABELS, X, np.ones([2, 2]))
    x = tf.constant(X)
    x._keras_mask = tf.ones([2, 3], tf.bool)
    with pytest.raises(ValueError, match="use the class"):
        sparse_dice(LABELS, x)


def test_dice_needs_samples_first():
    with pytest.raises(ValueError, match="after the samples"):
        SparseDice(axis=0)(np.zeros([3, 4]), X)


EACH = np.ones([2, 3], np.float32)
SHARED = {"predictions": X, "labels": LABELS}
FORWARD = {**SHARED, "class_weights": np.float32([]), "smoothing": 0.0}
RAW = {
    "cross_entropy": FORWARD,
    "cross_entropy_gradient": {**FORWARD, "upstream": EACH, "peaks": EACH, "totals": EACH},
    "class_sums": {**SHARED, "S": tf.float32},
    "class_sums_gradient": {**SHARED, "upstream": np.ones([3, 2, 4], np.float32)},
    "sums_and_entropy": {**SHARED, "smoothing": 0.0},
    "sums_and_entropy_gradient": {
        **SHARED,
        "upstream": np.ones([3, 2, 4], np.float32),
        "for_losses": EACH,
        "smoothing": 0.0,
    },
}


@needs_library
@pytest.mark.parametrize("name", RAW)
def test_the_ops_refuse_each_bad_argument(name):
    op, good = getattr(ops, f"tf_onehot_{name}"), RAW[name]
    op(**good)
    mistakes = [{key: np.ones([1, 5], np.float32)} for key in good if key != "S"]
    mistakes += [{"axis": 3}, {"axis": -4}, {"ignored": [1, 2]}, {"predictions": np.float64(X)}]
    mistakes += [{"predictions": X[..., :0]}, {"axis": 0, "labels": np.ones([3, 4])}]
    for mistake in mistakes[: -1 if name == "cross_entropy" else None]:
        with pytest.raises(tf.errors.InvalidArgumentError, match="` must"):
            op(**good | mistake)


@needs_library
def test_the_ops_of_the_metrics_refuse_each_bad_argument():
    tallied = {"choices": np.int64(LABELS), "labels": LABELS, "weights": 1.0, "classes": 4}
    huge = tf.zeros(tf.constant([2**40, 0, 2**40], tf.int64))
    for op, good, mistakes in (
        (
            ops.tf_onehot_best_class,
            {"predictions": X},
            [
                {"axis": 3},
                {"depths": [1, 1]},
                {"depths": [5, -1]},
                {"predictions": huge, "axis": 1},
            ],
        ),
        (
            ops.tf_onehot_label_in_top,
            {"predictions": X, "labels": LABELS, "k": 2, "S": tf.float32},
            [{"k": 0}, {"labels": [1]}, {"axis": -4}],
        ),
        (
            ops.tf_onehot_tally,
            tallied,
            [{"choices": [1]}, {"weights": [1.0]}, {"classes": 0}, {"classes": [4]}],
        ),
    ):
        op(**good)
        for mistake in mistakes:
            with pytest.raises(tf.errors.InvalidArgumentError, match=r"must|too many"):
                op(**good | mistake)


@needs_library
def test_the_op_gives_nan_for_a_bad_label_as_its_stock_form_does():
    losses, *_ = ops.tf_onehot_cross_entropy(
        [[0.0]] * 3, [0, 1, -1], np.float32([]), 0.0, ignored=[-1]
    )
    assert_close([losses], [[0, np.nan, 0]])


@every_loss
@pytest.mark.parametrize("shape", [[0, 2**40], [0, 2**40, 3], [2**40, 0, 3]], ids=str)
def test_a_size_beyond_int32_names_the_argument(loss, shape):
    with pytest.raises(ValueError, match="`y_pred` must have no size over"):
        loss(True)(np.zeros(shape[:-1], np.int32), tf.zeros(tf.constant(shape, tf.int64)))


@every_loss
@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize("shape", [(1, 2, 2, 1), (1, 2, 2)], ids=str)
def test_one_sigmoid_channel_gets_its_remedy(loss, shape, mode):
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="two channels"):
        run(mode, loss(), np.ones((1, 2, 2), np.int32), np.full(shape, 0.5, np.float32))


def test_float32_labels_are_refused_for_more_classes_than_they_hold():
    with pytest.raises(ValueError, match=r"exact ids for 16777218 classes.*a class"):
        SparseCategoricalCrossentropy(True)(tf.zeros([0]), tf.zeros([0, 2**24 + 2]))


@every_loss
def test_autograph_leaves_a_loss_alone(loss, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_STRICT_CONVERSION", "1")
    compute = loss(True)

    @tf.function
    def step(labels, x):
        return compute(labels, x)

    assert step(LABELS, X) == compute(LABELS, X)
