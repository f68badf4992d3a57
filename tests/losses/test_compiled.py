"""What a loss does under `compile`: its output's metrics, and `fit(class_weight=)`."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.losses.support import sample
from tests.metrics.support import assert_figures, expected
from tests.support import crossed
from tf_onehot import losses, metrics
from tf_onehot.losses import SparseCategoricalCrossentropy, SparseDice, SparseDiceCrossentropy

LABELS, LOGITS = sample((6, 5, 4), ignore=255)
WEIGHTS = np.arange(1, 7, dtype=np.float32)
MODES = {
    "eager": {"run_eagerly": True},
    "graph": {"jit_compile": False},
    "xla": {"jit_compile": True},
}


def identity(**options):
    model = keras.Sequential([keras.Input([None, 4]), keras.layers.Dense(4, use_bias=False)])
    model.set_weights([np.eye(4)])
    model.compile(keras.optimizers.SGD(0.0), **options)
    return model


def logs_of(model, x=LOGITS, y=LABELS, **options):
    return model.evaluate(x, y, batch_size=4, verbose=0, return_dict=True, **options)


@crossed(kind=["metrics", "weighted_metrics"], mode=list(MODES))
def test_metrics_leave_out_what_the_loss_ignores(kind, mode):
    listed = [
        "accuracy",
        keras.metrics.SparseTopKCategoricalAccuracy(2, name="top"),
        keras.metrics.SparseCategoricalCrossentropy(from_logits=True, name="entropy"),
        keras.metrics.MeanIoU(4, sparse_y_pred=False, name="iou macro"),
        metrics.F1Score(4, name="f1 macro"),
        metrics.Perplexity(True),
    ]
    model = identity(loss=SparseCategoricalCrossentropy(True, 255), **{kind: listed}, **MODES[mode])
    wanted = expected(LABELS, LOGITS, LABELS != 255, 1 if kind == "metrics" else WEIGHTS[:, None])
    wanted["entropy"] = np.log(wanted["perplexity"])
    history = model.fit(LOGITS, LABELS, sample_weight=WEIGHTS, batch_size=3, verbose=0).history
    for logs in ({k: v[0] for k, v in history.items()}, logs_of(model, sample_weight=WEIGHTS)):
        del logs["loss"]
        assert len(logs) == len(listed)
        assert_figures(logs, {name: wanted[name] for name in logs})


@pytest.mark.parametrize(
    "loss",
    [
        SparseCategoricalCrossentropy(True, [0, 255]),
        SparseDice(True, [0, 255]),
        SparseDiceCrossentropy(True, [0, 255]),
        functools.partial(
            losses.sparse_categorical_crossentropy, from_logits=True, ignore_class=[0, 255]
        ),
        lambda y, x: 2 * SparseDice(True, [0, 255])(y, x),
    ],
    ids=lambda x: type(x).__name__,
)
def test_a_perfect_model_scores_1_with_any_of_our_losses(loss):
    labels = np.int32([[1, 0, 255, 3], [2, 0, 0, 255]])[..., None]
    x = np.eye(4, dtype=np.float32)[[[1, 2, 2, 3], [2, 1, 1, 0]]]
    logs = logs_of(identity(loss=loss, metrics=["accuracy", metrics.IoU(4)]), x, labels)
    assert logs["accuracy"] == logs["iou"] == 1


def test_each_output_has_its_own_ignored_labels_even_if_they_are_one_tensor():
    class Twice(keras.Model):
        def call(self, x):
            return {"a": x, "b": x, "c": x}

    model, names = Twice(), "abc"
    loss = {"a": SparseCategoricalCrossentropy(True, 0), "b": SparseDice(True, 1)}
    loss["c"] = keras.losses.SparseCategoricalCrossentropy(True)
    model.compile(loss=loss, metrics={name: ["accuracy"] for name in names})
    logs = logs_of(model, y=dict.fromkeys(names, labels := LABELS % 4))
    for name, void in zip(names, (0, 1, -1), strict=True):
        wanted = expected(labels, LOGITS, labels != void)["accuracy"]
        assert logs[f"{name}_accuracy"] == pytest.approx(wanted)


def test_a_users_metric_that_gives_one_number_gets_the_labels_as_they_are():
    def void(y_true, y_pred):
        return tf.reduce_mean(tf.cast(y_true == 255, tf.float32))

    model = identity(loss=SparseCategoricalCrossentropy(True, 255), metrics=[void])
    logs = logs_of(model, LOGITS[:4], LABELS[:4])
    assert logs["void"] == pytest.approx(np.mean(LABELS[:4] == 255)) and logs["void"]


def test_a_users_metric_class_is_given_a_mask():
    class Kept(keras.metrics.Sum):
        def update_state(self, y_true, y_pred, sample_weight=None):
            super().update_state(tf.reduce_sum(tf.cast(y_pred._keras_mask, tf.float32)))

    model = identity(loss=SparseCategoricalCrossentropy(True, 255), metrics=[Kept("kept")])
    assert logs_of(model)["kept"] == np.sum(LABELS != 255)


def test_it_holds_after_saving_and_not_after_compiling_with_another_loss(tmp_path):
    model = identity(loss=SparseCategoricalCrossentropy(True, 0), metrics=["accuracy"])
    labels = LABELS % 4
    logs_of(model, y=labels)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    model.compile(loss=SparseCategoricalCrossentropy(True), metrics=["accuracy"])
    for each, kept in ((loaded, labels != 0), (model, True)):
        wanted = expected(labels, LOGITS, kept)["accuracy"]
        assert logs_of(each, y=labels)["accuracy"] == pytest.approx(wanted)


def test_a_direct_call_leaves_its_arguments_alone():
    labels, x = tf.constant(LABELS), tf.constant(LOGITS)
    SparseCategoricalCrossentropy(True, 255)(labels, x)
    assert not vars(x) and not vars(labels)


@pytest.mark.parametrize(
    "loss",
    [
        SparseCategoricalCrossentropy(True),
        SparseDiceCrossentropy(True),
        functools.partial(losses.sparse_categorical_crossentropy, from_logits=True),
    ],
    ids=lambda x: type(x).__name__,
)
def test_fit_refuses_class_weights_that_keras_would_misread(loss):
    model, data = identity(loss=loss), (LOGITS[:5], LABELS[:5] % 4)
    fit = functools.partial(model.fit, verbose=0)
    for is_traced in (False, True):
        if is_traced:
            fit(*data, sample_weight=WEIGHTS[:5])
        for train in (fit, model.train_on_batch):
            with pytest.raises(ValueError, match=r"SparseCategoricalCrossentropy\(class_weight="):
                train(*data, class_weight={0: 1, 1: 9})


def test_fit_takes_class_weights_where_keras_reads_the_labels_rightly():
    model = identity(loss=SparseCategoricalCrossentropy(True))
    labels = np.int32([[0, 0, 1, 1]])[..., None]
    batches = tf.data.Dataset.from_tensors((np.zeros([1, 4, 4]), labels))
    history = model.fit(batches, class_weight={0: 1, 1: 9}, shuffle=False, verbose=0).history
    assert history["loss"] == pytest.approx([5 * np.log(4)])
