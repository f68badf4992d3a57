"""Each loss with its gradient, and each metric, against Keras's nearest."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_onehot import losses, metrics

from .job_cases import Perplexity
from .timing import check_agree, print_table, race, traced

SHAPES = {"tokens": (1024, 32000), "masks": (8, 256, 256, 21)}
_Score = Callable[[tf.Tensor, tf.Tensor], Any]


def _with_gradient(loss: _Score, labels: tf.Tensor, logits: tf.Tensor) -> list[tf.Tensor]:
    with tf.GradientTape() as tape:
        tape.watch(logits)
        value = loss(labels, logits)
    return [value, tf.convert_to_tensor(tape.gradient(value, logits))]


def _dice_and_entropy(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    hot = tf.one_hot(labels, logits.shape[-1])
    entropy = keras.losses.CategoricalCrossentropy(from_logits=True)(hot, logits)
    return entropy + keras.losses.Dice(axis=(1, 2))(hot, keras.ops.softmax(logits))


def _measure(case: str, ours: _Score, stock: _Score) -> dict[str, float]:
    """About half the positions are right. Labels come in runs, as in a mask."""
    rng, (*shape, classes) = np.random.default_rng(0), SHAPES[case]
    labels = rng.integers(classes, size=np.prod(shape) // 8, dtype=np.int32).repeat(8)
    logits = rng.standard_normal((len(labels), classes), np.float32)
    logits[np.arange(len(labels)), labels] += rng.choice([0, 8], len(labels))
    batch = tf.constant(labels.reshape(shape)), tf.constant(logits.reshape(SHAPES[case]))
    ways = {"Ours": ours, "Keras": stock}
    if isinstance(ours, keras.Loss):
        ways = {way: partial(_with_gradient, loss) for way, loss in ways.items()}
    calls = {
        way + ", XLA" * xla: traced(lambda *x, score=score: score(*x), *batch, xla=xla)
        for xla in (False, True)
        for way, score in ways.items()
    }
    check_agree(calls, 1e-3)
    times = race(calls | {"`logits * 2`": traced(lambda x: x * 2, batch[1])}, rounds=7)
    return times | {"× Keras's faster": min(times["Keras"], times["Keras, XLA"]) / times["Ours"]}


if __name__ == "__main__":
    stock = keras.metrics
    entropies = [kinds.SparseCategoricalCrossentropy(True) for kinds in (losses, keras.losses)]
    accuracies = [metrics.SparseCategoricalAccuracy, stock.SparseCategoricalAccuracy]
    cases: list[Any] = [
        *((case, "cross-entropy", *entropies) for case in SHAPES),
        ("masks", "Dice and cross-entropy", losses.SparseDiceCrossentropy(True), _dice_and_entropy),
        *((case, "accuracy", *(make() for make in accuracies)) for case in SHAPES),
        ("tokens", "perplexity", metrics.Perplexity(True), Perplexity(from_logits=True)),
        ("masks", "IoU", metrics.IoU(21), stock.MeanIoU(21, sparse_y_pred=False)),
    ]
    rows = {f"{case}, {name}": _measure(case, *pair) for case, name, *pair in cases}
    print_table("Milliseconds for a loss and its gradient, or a metric's update and result", rows)
