"""The losses beside Keras's, and inside its models."""

import inspect
import itertools
import json

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.losses import support
from tests.losses.support import (
    REDUCTIONS,
    assert_close,
    differentiate,
    sample,
    spoil,
    with_gradient,
)
from tests.support import counting, every_mode, name_of, needs_library, run_on_two_cpus
from tf_onehot import losses, metrics
from tf_onehot.losses import SparseCategoricalCrossentropy, SparseDice

Stock = keras.losses.SparseCategoricalCrossentropy
SMOOTHINGS = [{}]
if "label_smoothing" in inspect.signature(Stock).parameters:  # Older Keras lacks it.
    SMOOTHINGS.append({"label_smoothing": 0.2})
every_loss = pytest.mark.parametrize(
    "loss", [SparseCategoricalCrossentropy, SparseDice], ids=name_of
)
RNG = np.random.default_rng(0)
WEIGHTS = [None, 2.5, *(RNG.random(shape, np.float32) for shape in [(4, 3), (4, 1), (4, 3, 1)])]
MASK = np.arange(12).reshape(4, 3) % 5 > 0


def masked(loss, mask):
    def call(labels, x, *weight):
        x = tf.identity(x)
        if mask is not None:
            x._keras_mask = tf.constant(mask)
        return loss(labels, x, *weight)

    return call


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("from_logits", [True, False])
def test_values_and_gradients_are_keras_own(reduction, from_logits):
    for ignore, weight, mask, more in itertools.product(
        [None, -1], WEIGHTS, [None, MASK], SMOOTHINGS
    ):
        labels, x = sample((4, 3, 5), ignore=ignore)
        x = x if from_logits else np.minimum(np.abs(x) / 5, 1)  # They do not add up to 1.
        ours, stock = (
            masked(loss(from_logits, ignore, reduction, **more), mask)
            for loss in (SparseCategoricalCrossentropy, Stock)
        )
        args = [labels, tf.constant(x), *([] if weight is None else [tf.constant(weight)])]
        actual = differentiate("eager", ours, *args)
        if weight is not None and reduction == "mean_with_sample_weight":
            # Keras divides by the sum of the weights as given, even if each is for many positions.
            args[2] = tf.broadcast_to(weight if np.ndim(weight) < 3 else weight[..., 0], (4, 3))
        assert_close(actual, with_gradient(stock)(*args), 5e-6)


@every_mode
@pytest.mark.parametrize("from_logits", [True, False])
def test_every_mode_gives_keras_result_whatever_is_ignored(mode, from_logits):
    labels, x = sample((4, 3, 5), ignore=255)
    x = x if from_logits else tf.nn.softmax(x).numpy()
    options = {"from_logits": from_logits, "ignore_class": 255, **SMOOTHINGS[-1]}
    ours = SparseCategoricalCrossentropy(**options)
    if mode == "shapeless":  # Keras cannot reduce then.
        ours = (lambda loss: lambda y, x: loss(y, tf.ensure_shape(x, [None] * 3)))(ours)
    actual = differentiate(mode, ours, labels[..., None], spoil(x, labels, 255))
    assert_close(actual, with_gradient(Stock(**options))(labels, tf.constant(x)))


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("from_logits", [True, False])
@pytest.mark.parametrize("class_weight", [[1, 0, 1, 3.5, 1], {3: 3.5, 1: 0, 255: 9}], ids=type)
def test_class_weights_are_sample_weights(reduction, from_logits, class_weight):
    labels, x = sample((4, 3, 5), ignore=255)
    x, options = tf.abs(x) / 9, (from_logits, 255, reduction, -1, 0.1)
    by_class = SparseCategoricalCrossentropy(*options, class_weight=class_weight)
    by_sample = SparseCategoricalCrossentropy(*options)
    weights = np.float32([1, 0, 1, 3.5, 1])[labels % 255]
    for given, mask in itertools.product([None, WEIGHTS[3]], [None, MASK]):
        both = weights if given is None else weights * given
        assert_close(
            with_gradient(masked(by_class, mask))(labels, x, given),
            with_gradient(masked(by_sample, mask))(labels, x, both),
        )


@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize("softmax", [keras.activations.softmax, keras.layers.Softmax()])
def test_the_logits_behind_a_softmax_are_used(mode, softmax):
    """The label's probability is 0 in float32, where a clip would leave no gradient."""
    loss = SparseCategoricalCrossentropy(ignore_class=-1)
    results = differentiate(mode, lambda y, x: loss(y, softmax(x)), [0], [[0.0, 200.0]])
    assert_close(results, [200, [[-1, 1]]])


def test_so_are_those_behind_a_softmax_op_in_a_graph():
    loss = SparseCategoricalCrossentropy()
    results = differentiate(
        "graph", lambda y, x: loss(y, tf.raw_ops.Softmax(logits=x)), [0], [[0.0, 200.0]]
    )
    assert_close(results, [200, [[-1, 1]]])


@pytest.mark.parametrize("ignore", [None, 255])
def test_dice_leaves_out_masked_positions_and_weighs_samples(ignore):
    labels, x = sample((4, 3, 5), ignore=ignore)
    mask, weights = MASK & (np.arange(4) != 2)[:, None], np.float32([1, 2, 3, 4])
    void = np.where(mask, labels, 255)
    each, _ = support.dice(void, x, ignore=255, from_logits=True)
    loss = masked(SparseDice(True, ignore), mask)
    assert_close([loss(labels, spoil(x, void, 255), weights)], [each @ weights / 3])


def test_a_mask_of_lower_rank_covers_dices_leading_axes():
    labels, x = sample((4, 3, 3, 5))
    void = np.where(MASK[..., None], labels, 255)
    assert masked(SparseDice(True), MASK)(labels, x) == SparseDice(True, 255)(void, x)


def test_dice_is_keras_own_for_each_class():
    labels, x = sample((2, 30, 3))
    p = tf.nn.softmax(x)
    stock = keras.losses.Dice(axis=1)
    assert_close(
        differentiate("eager", SparseDice(), labels, p),
        with_gradient(lambda y, p: stock(tf.one_hot(y, 3), p))(labels, p),
    )


LABELS = np.uint8([[0] * 9 + [1] + [255] * 10] * 2)


def fit(loss, labels=LABELS, steps=200, activation=None, **options):
    """Learns one prediction for all positions. Returns the model, and class 0's probability."""
    model = keras.Sequential(
        [keras.Input([20, 1]), keras.layers.Dense(2, activation, kernel_initializer="zeros")]
    )
    model.compile(keras.optimizers.SGD(0.5), loss, **{"jit_compile": False, **options})
    x = np.ones([2, 20, 1], np.float32)
    model.fit(tf.data.Dataset.from_tensors((x, labels)).repeat(steps), shuffle=False, verbose=0)
    kernel, bias = model.get_weights()
    return model, float(tf.nn.softmax(kernel[0] + bias)[0])


@needs_library
def test_fitting_ignores_void_labels():
    with counting() as ran:
        _, chance = fit(SparseCategoricalCrossentropy(True, 255))
    assert round(chance, 3) == 0.9
    assert ran["CrossEntropy"] == ran["CrossEntropyGradient"] == 200


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"label_smoothing": 0.1}, 0.86),
        ({"class_weight": {1: 3}}, 0.75),
        ({"class_weight": [1, 9], "reduction": "mean_with_sample_weight"}, 0.5),
    ],
)
def test_fitting_with_smoothing_and_class_weights_under_xla(options, expected):
    loss = SparseCategoricalCrossentropy(ignore_class=255, **options)
    assert round(fit(loss, activation="softmax", jit_compile=True)[1], 3) == expected


@every_loss
def test_an_all_void_batch_moves_no_weight(loss):
    model, _ = fit(loss(True, 255), np.full_like(LABELS, 255), steps=2)
    assert not any(map(np.any, model.get_weights()))


@needs_library
@every_loss
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_with_loss_scaling(loss, policy):
    _, expected = fit(loss(True, 255), steps=40)
    keras.config.set_dtype_policy(policy)
    try:
        with counting() as ran:
            model, chance = fit(loss(True, 255), steps=40)
    finally:
        keras.config.set_dtype_policy("float32")
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer) == (
        policy == "mixed_float16"
    )
    assert list(ran.values()) == [40] * 3 and expected > 0.6 and abs(chance - expected) < 0.01


def test_an_embeddings_mask_leaves_padding_out_of_a_function_too():
    model = keras.Sequential(
        [
            keras.Input([3], dtype="int32"),
            keras.layers.Embedding(4, 4, mask_zero=True),
            keras.layers.Dense(4, "softmax"),
        ]
    )
    ids, labels, values = np.int32([[1, 2, 0], [3, 0, 0]]), np.int32([[2, 3, 0], [1, 0, 0]]), []
    for loss in (Stock(), SparseCategoricalCrossentropy(), losses.sparse_categorical_crossentropy):
        model.compile("sgd", loss, jit_compile=False)
        values.append(model.evaluate(ids, labels, verbose=0))
    each = -np.log(model(ids).numpy()[[0, 0, 1], [0, 1, 0], [2, 3, 1]])
    assert_close(values, [each.mean()] * 3)


@needs_library
def test_mirrored_strategy():
    run_on_two_cpus("""
        from tests.losses.test_keras import *
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        for loss in (
            SparseCategoricalCrossentropy(True, 255),
            SparseCategoricalCrossentropy(True, 255, REDUCTIONS[2], class_weight=[2, 3]),
            SparseDice(True, 255),
        ):
            _, expected = fit(loss, steps=3)
            with strategy.scope(), counting() as ran:
                _, chance = fit(loss, steps=3)
            assert list(ran.values()) == [6] * 3 and abs(chance - expected) < 1e-6 < chance - 0.5
        check_uneven_replicas(strategy)
    """)


def check_uneven_replicas(strategy):
    """One replica has one position that counts, and the other has the rest, in more samples."""
    labels, x = sample((3, 9, 4))
    labels[0, 1:], weights = 255, np.float32([5, 1, 2])
    parts = strategy.experimental_distribute_values_from_function(
        lambda at: [
            np.split(each, [1])[at.replica_id_in_sync_group] for each in (labels, x, weights)
        ]
    )
    parts = tf.nest.map_structure(lambda each: strategy.run(tf.constant, [each]), parts)
    for loss in (
        SparseCategoricalCrossentropy(True, 255),
        SparseCategoricalCrossentropy(True, 255, REDUCTIONS[2], class_weight={1: 3}),
        losses.SparseDiceCrossentropy(True, 255),
    ):
        value, gradient = with_gradient(loss)(labels, tf.constant(x), weights)
        for wrap in (lambda call: call, tf.function):
            values, gradients = wrap(lambda: strategy.run(with_gradient(loss), parts))()  # noqa: B023
            assert_close([sum(values.values), tf.concat(gradients.values, 0)], [value, gradient])
    with pytest.raises(RuntimeError, match="over all replicas"):
        tf.function(lambda: strategy.run(lambda *each: tf.function(loss)(*each), parts))()

    uneven = np.uint8([[0] + [255] * 19, [1] * 9 + [255] * 11])
    loss, results = SparseCategoricalCrossentropy(True, 255), []
    for scope in (tf.distribute.get_strategy().scope(), strategy.scope()):
        with scope:
            model, chance = fit(loss, uneven, steps=1, metrics=["accuracy"])
            results.append([chance, *model.evaluate(np.ones([2, 20, 1]), uneven, verbose=0)])
    assert_close(*results)
    assert results[0][0] < 0.4 and results[1][2] == pytest.approx(0.9)


@pytest.mark.parametrize("module", [losses, metrics], ids=name_of)
def test_an_argument_in_the_place_of_one_of_kerass_has_its_name(module):
    def positional(each):
        parameters = inspect.signature(each).parameters.values()
        return [x.name for x in parameters if x.kind == x.POSITIONAL_OR_KEYWORD]

    stock = getattr(keras, module.__name__.rpartition(".")[2])
    # Keras's `F1Score` begins with a text, which ours refuses. Older Keras has no smoothing.
    names = set(module.__all__) & set(dir(stock)) - {"F1Score"}
    for name in names if module is metrics or len(SMOOTHINGS) > 1 else ():
        ours = positional(getattr(module, name))
        assert ours == positional(getattr(stock, name))[: len(ours)]


def test_arguments_in_kerass_order_are_refused():
    for call in (
        lambda: metrics.IoU(3, [1, 2]),
        lambda: metrics.F1Score(3, [1, 2]),
        lambda: metrics.F1Score("macro"),
        lambda: metrics.SparseCategoricalAccuracy(5),
        lambda: SparseDice("sum"),
    ):
        with pytest.raises(TypeError):
            call()


@pytest.mark.parametrize("from_logits", [True, False])
@pytest.mark.parametrize("class_weight", [None, [1, 2, 3]])
def test_dice_class_weight_is_for_dice_alone(class_weight, from_logits):
    labels, x = sample((3, 6, 3))
    labels[0], x = 0, tf.constant(x) if from_logits else tf.identity(tf.nn.softmax(x).numpy())
    both = losses.SparseDiceCrossentropy(
        from_logits, class_weight=class_weight, dice_class_weight={0: 0}
    )
    both = type(both).from_config(json.loads(json.dumps(both.get_config())))
    entropy = SparseCategoricalCrossentropy(from_logits, class_weight=class_weight)
    dice = SparseDice(from_logits, class_weight={0: 0})
    apart = with_gradient(lambda y, x: entropy(y, x) + dice(y, x))(labels, x)
    assert_close(with_gradient(both)(labels, x), apart)
    with pytest.raises(ValueError, match="`dice_class_weight` must name only classes"):
        losses.SparseDiceCrossentropy(from_logits, dice_class_weight={3: 0})(labels, x)


@pytest.mark.parametrize(
    "loss",
    [
        SparseCategoricalCrossentropy(True, 255, "sum", 2, 0.1, "mine", class_weight={1: 3}),
        SparseCategoricalCrossentropy(class_weight=np.float32([0.5, 2])),
        SparseDice(True, 255, "sum", 2),
        losses.sparse_categorical_crossentropy,
        losses.sparse_dice,
    ],
    ids=lambda loss: name_of(loss),
)
def test_keras_files_keep_our_loss(loss, tmp_path):
    model, _ = fit(loss, LABELS % 255, steps=1, activation="softmax")
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    if inspect.isfunction(loss):
        assert loaded.loss is loss
    else:
        assert type(loaded.loss) is type(loss) and loaded.loss.get_config() == loss.get_config()
    data = np.ones([2, 20, 1]), LABELS % 255
    assert loaded.evaluate(*data, verbose=0) == model.evaluate(*data, verbose=0)
