"""Lists of void labels, Dice's class weights, and the sum of the two losses."""

import numpy as np
import pytest
import tensorflow as tf

from tests.losses import support
from tests.losses.support import REDUCTIONS, assert_close, sample, spoil, with_gradient
from tests.losses.test_keras import masked
from tests.support import MAIN_MODES, crossed, main_modes, name_of, run
from tf_onehot import losses
from tf_onehot.losses import SparseCategoricalCrossentropy, SparseDice, SparseDiceCrossentropy

CLASSES = [SparseCategoricalCrossentropy, SparseDice, SparseDiceCrossentropy]


@crossed(mode=MAIN_MODES, dtype=[np.int32, np.float32])
@pytest.mark.parametrize("name", losses.__all__)
def test_a_list_of_void_labels_is_as_one(name, dtype, mode):
    labels, x = sample((3, 8, 5), ignore=255)
    several = np.where(labels == 255, np.resize([255, -100, 4, 77], labels.shape), labels)
    labels = np.where(several == 4, 255, labels)

    def loss(voids):
        own, options = getattr(losses, name), {"from_logits": True, "ignore_class": voids}
        return with_gradient(own(**options) if name[0] == "S" else lambda *a: own(*a, **options))

    actual = run(mode, loss([4, 255, 77, -100, 4]), dtype(several), spoil(x, labels, 255))
    assert_close(actual, loss(255)(labels, tf.constant(x)))


@pytest.mark.parametrize("loss", CLASSES, ids=name_of)
def test_a_label_that_the_list_lacks_is_still_refused(loss):
    for voids in ([], [8, 9]):
        with pytest.raises(tf.errors.InvalidArgumentError, match="got 7 at"):
            loss(True, voids)([[0, 7]], tf.ones([1, 2, 2]))


@main_modes
@pytest.mark.parametrize("class_weight", [{0: 0, 2: 0.25}, [0, 1, 0.25]], ids=type)
def test_dice_weighs_a_samples_classes(class_weight, mode):
    """The second sample has only background, and so is left out."""
    labels = np.int32([[0, 1, 2, 255], [0, 0, 0, 0], [2, 2, 0, 2]])
    p = tf.nn.softmax(sample((3, 4, 3))[1]).numpy()
    kept, hot = (labels != 255)[..., None], labels[..., None] == np.arange(3)
    each = 1 - 2 * (p * hot).sum(1) / ((p * kept).sum(1) + hot.sum(1))
    wanted = (np.average(each[0], weights=[0, 1, 0.25]) + each[2, 2]) / 2
    loss = SparseDice(ignore_class=255, class_weight=class_weight)
    value, gradient = run(mode, with_gradient(loss), labels, p)
    assert_close([value], [wanted])
    # Background pixels still count against the other classes.
    assert gradient[0, 0, 1] > 0 and not np.any(gradient[..., 0]) and not np.any(gradient[1])


@pytest.mark.parametrize("logits", [True, False])
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_the_sum_has_each_reduced_as_it_is_alone(reduction, logits):
    (labels, x), weights = sample((4, 3, 5), 1, 255), np.float32([1, 0, 2, 3])
    common = {"reduction": reduction, "axis": 1, "class_weight": {0: 0.5}}
    entropy = SparseCategoricalCrossentropy(logits, 255, label_smoothing=0.1, **common)

    def apart(*batch):
        dice = SparseDice(logits, 255, **common)(*batch)
        return entropy(*batch) + 3 * (dice[:, None] if dice.shape.rank else dice)

    both = SparseDiceCrossentropy(logits, 255, dice_weight=3, label_smoothing=0.1, **common)
    batch = labels, tf.constant(x if logits else np.abs(np.tanh(x))), weights
    for mask in (None, np.arange(20).reshape(4, 5) % 4 > 0):
        assert_close(*(with_gradient(masked(loss, mask))(*batch) for loss in (both, apart)))


def test_the_sum_has_the_second_derivative_of_its_terms():
    labels, x = sample((2, 5, 3), ignore=255, dtype=np.float64)
    both, *terms = (loss(True, 255, dtype="float64") for loss in CLASSES[::-1])

    def curvature(loss):
        square = with_gradient(lambda *batch: with_gradient(loss)(*batch)[1] ** 2)
        return tf.function(square)(labels, tf.constant(x))

    assert_close(curvature(both), curvature(lambda *batch: sum(f(*batch) for f in terms)), 1e-12)


@main_modes
@pytest.mark.parametrize("classes", [6, 130])
def test_the_sum_against_float64_in_one_pass_each_way(classes, mode):
    labels, x = sample((2, 40, classes), ignore=-1)
    entropy, dice = (
        support.crossentropy(labels, x, -1, -1, 0.1),
        support.dice(labels, x, -1, -1, True),
    )
    count = np.sum(labels != -1)
    wanted = entropy[0].sum() / count + dice[0].mean(), entropy[1] / count + dice[1] / 2
    loss = SparseDiceCrossentropy(True, -1, label_smoothing=0.1)
    assert_close(support.differentiate(mode, loss, labels, spoil(x, labels, -1)), wanted)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SparseDice(class_weight={1: -1}), "`class_weight` must not be negative"),
        (lambda: SparseDice(class_weight=[1])([[0]], [[[1.0, 0.0]]]), "a weight for each class"),
        (lambda: SparseDiceCrossentropy(dice_weight=np.inf), "`dice_weight` must be finite"),
        (lambda: SparseDiceCrossentropy(dice_weight=-1), "`dice_weight` must be finite"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "loss", [SparseCategoricalCrossentropy, SparseDice, SparseDiceCrossentropy]
)
def test_a_subclass_whose_call_would_be_passed_over_is_refused(loss):
    with pytest.raises(TypeError, match="must override `__call__`"):
        type("Own", (loss,), {"call": lambda self, y_true, y_pred: 0})
