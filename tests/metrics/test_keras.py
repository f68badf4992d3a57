"""The metrics inside Keras's models."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from sklearn.metrics import f1_score, jaccard_score

from tests.losses.support import sample
from tests.metrics.support import assert_figures, expected, make_all
from tests.runtime.test_gradients import executed
from tests.support import crossed, needs_library, run_on_two_cpus
from tf_onehot.losses import SparseCategoricalCrossentropy, SparseDiceCrossentropy
from tf_onehot.metrics import F1Score, IoU, Perplexity, SparseCategoricalAccuracy

LABELS, LOGITS = sample((11, 6, 4), ignore=255)
WEIGHTS = np.arange(1, 12, dtype=np.float32)
NAMES = ["accuracy", "top", "perplexity", "iou macro", "f1 weighted"]


def compiled(activation=None, weighted=False, **options):
    """A model that gives its input, or the softmax of that."""
    dense = keras.layers.Dense(4, activation, use_bias=False, kernel_initializer="identity")
    model = keras.Sequential([keras.Input([6, 4]), dense])
    metrics = make_all(4, ignore_class=255)
    metrics["perplexity"].from_logits = activation is None
    options["weighted_metrics" if weighted else "metrics"] = [metrics[name] for name in NAMES]
    loss = SparseCategoricalCrossentropy(activation is None, 255, label_smoothing=0.2)
    model.compile(keras.optimizers.SGD(0.0), loss, **options)
    return model, {name: metrics[name].name for name in NAMES}


def check_fit_and_evaluate(weighted=False, **options):
    model, names = compiled(weighted=weighted, **options)
    wanted = expected(LABELS, LOGITS, LABELS != 255, WEIGHTS[:, None] if weighted else 1)
    data = {"x": LOGITS, "y": LABELS, "sample_weight": WEIGHTS, "batch_size": 4, "verbose": 0}
    history = model.fit(**data, epochs=2).history
    for logs in ({k: v[-1] for k, v in history.items()}, model.evaluate(**data, return_dict=True)):
        assert_figures({x: logs[names[x]] for x in NAMES}, {x: wanted[x] for x in NAMES})


@crossed(jit=[True, False], activation=[None, "softmax"])
def test_fit_and_evaluate_give_the_figure_for_all_positions(activation, jit):
    check_fit_and_evaluate(weighted=bool(activation), activation=activation, jit_compile=jit)


def test_mirrored_strategy_equals_one_device():
    run_on_two_cpus("""
        import tensorflow as tf
        from tests.metrics.test_keras import check_fit_and_evaluate
        with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
            check_fit_and_evaluate(weighted=True)
    """)


@needs_library
@pytest.mark.parametrize("activation", [None, "softmax"])
def test_a_step_shares_its_work_and_takes_no_softmax(activation):
    model, _ = compiled(activation, jit_compile=False)
    step, batch = tf.function(model.train_step), (tf.constant(LOGITS), tf.constant(LABELS))
    _, ran, ops = executed(step, batch)
    del ran["FirstBadId"]
    losses = {"CrossEntropy": 1, "CrossEntropyGradient": 1}
    assert ran == {**losses, "BestClass": 1, "LabelInTop": 1, "Tally": 2}
    assert not {"Softmax", "ArgMax", "Max", "UnsortedSegmentSum"} & ops


@pytest.mark.parametrize("other", ["labels", "void", "axis", "branch", "weights"])
def test_what_differs_is_not_shared(other):
    labels, x = sample((4, 4, 4), ignore=3)
    first = {"ignore_class": [3, 1] if other == "void" else 3, "axis": 1 if other == "axis" else -1}

    others = Perplexity(True, **first), IoU(4, **first)

    def both(y, x, metric):
        def before():
            own = (y + 1) % 4 if other == "labels" else y
            return [each(own, x, 2 * y if other == "weights" else None) for each in others]

        earlier = tf.cond(y[0, 0] < 9, before, before) if other == "branch" else before()
        return earlier, metric(y, x)

    wanted = expected(labels, x, labels != 3, voids=[3])
    for name in ("perplexity", "iou macro"):
        metric = make_all(4, ignore_class=3)[name]
        _, figure = tf.function(both)(tf.constant(labels), tf.constant(x), metric)
        assert float(figure) == pytest.approx(wanted[name], rel=1e-5)


@pytest.mark.parametrize("policy", ["float32", "mixed_float16"])
def test_a_keras_mask_leaves_positions_out(policy):
    table = np.float16(LOGITS[0])
    embedding = keras.layers.Embedding(6, 4, mask_zero=True, weights=[table], dtype=policy)
    model = keras.Sequential([keras.Input([6], dtype="int32"), embedding])
    metrics, ids = make_all(4, ignore_class=255), np.arange(66).reshape(11, 6) % 5
    loss = SparseCategoricalCrossentropy(True, 255)
    model.compile("sgd", loss, metrics=[metrics[name] for name in NAMES])
    logs = model.evaluate(ids, LABELS, batch_size=3, verbose=0, return_dict=True)
    wanted = expected(LABELS, table[ids], (LABELS != 255) & (ids != 0))
    assert_figures({x: logs[metrics[x].name] for x in NAMES}, {x: wanted[x] for x in NAMES})


def test_they_survive_a_keras_file(tmp_path):
    model = keras.Sequential(
        [keras.Input([6, 4]), keras.layers.Dense(4), keras.layers.Permute([2, 1])]
    )
    common = {"ignore_class": [255, -1], "axis": 1}
    metrics = [
        SparseCategoricalAccuracy(k=2, **common),
        Perplexity(True, **common, name="confusion"),
        IoU(4, average="weighted", **common),
        F1Score(4, average=None, dtype="float64", **common),
    ]
    options = {"dice_weight": 0.5, "label_smoothing": 0.1, "class_weight": {0: 0}}
    model.compile("sgd", SparseDiceCrossentropy(True, **common, **options), metrics=metrics)
    model.fit(LOGITS, LABELS, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.loss.get_config() == model.loss.get_config()
    logs = [each.evaluate(LOGITS, LABELS, verbose=0, return_dict=True) for each in (loaded, model)]
    assert {"sparse_top_2_categorical_accuracy", "confusion", "iou", "f1_score"} < logs[0].keys()
    assert_figures(*logs, error=0)
    for metric in metrics:
        assert type(metric).from_config(metric.get_config()).get_config() == metric.get_config()


@pytest.mark.parametrize(("monitor", "better"), [("iou", np.greater), ("perplexity", np.less)])
def test_early_stopping_knows_which_way_is_better(monitor, better):
    model, _ = compiled()
    stop = keras.callbacks.EarlyStopping(monitor)
    model.fit(LOGITS, LABELS, callbacks=[stop], verbose=0)
    assert bool(stop.monitor_op(1.0, 0.0)) == better(1, 0)


def test_a_layer_under_mixed_precision_does_not_round_their_counts():
    class Counting(keras.layers.Layer):
        def __init__(self):
            super().__init__(dtype="mixed_bfloat16")
            self.accuracy = SparseCategoricalAccuracy(dtype="float64")

        def call(self, labels):
            return self.accuracy(labels, tf.zeros([len(labels), 2]))

    (layer := Counting())(tf.zeros([1001], tf.int32))
    assert float(layer(tf.ones([2], tf.int32))) == 1001 / 1003


@pytest.mark.parametrize("average", ["macro", "micro", "weighted", None])
@pytest.mark.parametrize(("metric", "score"), [(IoU, jaccard_score), (F1Score, f1_score)])
def test_only_target_classes_that_are_not_ignored_are_averaged(metric, score, average):
    labels, best = LABELS.ravel() % 4, LOGITS.argmax(-1).ravel()
    for options, classes in [
        ({"target_class_ids": [3, 1]}, [3, 1]),
        ({"ignore_class": 0}, [1, 2, 3]),
        ({"ignore_class": [0, 255], "target_class_ids": range(3)}, [1, 2]),
    ]:
        made = metric.from_config(metric(4, average=average, **options).get_config())
        kept = (labels > 0) | ("ignore_class" not in options)
        wanted = score(labels[kept], best[kept], labels=classes, average=average)
        wanted = [np.nan, *wanted] if average is None and not kept.all() else wanted
        np.testing.assert_allclose(made(LABELS % 4, LOGITS), wanted, rtol=1e-6)


@pytest.mark.parametrize("ids", [[], [1, 1], [4], [-1], [0], 2], ids=str)
def test_target_classes_are_checked_at_once(ids):
    with pytest.raises((TypeError, ValueError), match="`target_class_ids` must"):
        IoU(4, target_class_ids=ids, ignore_class=0)


def test_each_has_its_own_place_in_a_models_state_tree():
    model = keras.Sequential([keras.Input([6, 4]), keras.layers.Dense(4)])
    loss = SparseCategoricalCrossentropy(True)
    model.compile("sgd", loss, metrics=[SparseCategoricalAccuracy(), Perplexity(True), IoU(4)])
    model.evaluate(LOGITS, LABELS % 4, verbose=0)
    state = model.get_state_tree()["metrics_variables"]
    assert {"sparse_categorical_accuracy", "perplexity", "iou"} < state.keys()
