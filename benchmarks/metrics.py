"""Each metric against Keras's nearest and torchmetrics, and what metrics add to a loss."""

import importlib.util
import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_onehot
from tf_onehot import metrics as ours

from .losses import CASES, SMOOTHING
from .timing import Call, check_close, print_cases, race, report


def _batch(shape: tuple[int, ...]) -> list[tf.Tensor]:
    """About half the positions are right. Labels come in runs, as in a mask."""
    rng, classes = np.random.default_rng(0), shape[-1]
    labels = rng.integers(classes, size=math.prod(shape[:-1]) // 8, dtype=np.int32).repeat(8)
    logits = rng.standard_normal((len(labels), classes), np.float32)
    logits[np.arange(len(labels)), labels] += rng.choice([0, 8], len(labels))
    return [tf.constant(labels.reshape(shape[:-1])), tf.constant(logits.reshape(shape))]


def _traced(function: Any, batch: list[tf.Tensor], **options: Any) -> Call:
    traced = tf.function(function, autograph=False, **options).get_concrete_function(*batch)
    return lambda: traced(*batch)


def _updates(metric: keras.Metric, batch: list[tf.Tensor], adapt: Any, **options: Any) -> Call:
    return _traced(lambda *batch: [metric(*adapt(*batch))], batch, **options)


def _as_given(*batch: tf.Tensor) -> tuple[tf.Tensor, ...]:
    return batch


def _pairs(classes: int) -> dict[str, tuple[Any, Any, Any]]:
    """What makes ours, what makes Keras's nearest, and how that must be fed."""
    stock = keras.metrics

    class Perplexity(keras.metrics.SparseCategoricalCrossentropy):
        def result(self) -> tf.Tensor:
            return tf.exp(super().result())

    def rows(labels: tf.Tensor, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.one_hot(tf.reshape(labels, [-1]), classes), tf.reshape(x, [-1, classes])

    pairs = {
        "accuracy": (ours.SparseCategoricalAccuracy, stock.SparseCategoricalAccuracy, _as_given),
        "top 5": (
            lambda: ours.SparseCategoricalAccuracy(k=5),
            stock.SparseTopKCategoricalAccuracy,
            _as_given,
        ),
        "perplexity": (
            lambda: ours.Perplexity(from_logits=True),
            lambda: Perplexity(from_logits=True),
            _as_given,
        ),
    }
    return pairs | {
        "IoU": (
            lambda: ours.IoU(classes),
            lambda: stock.MeanIoU(classes, sparse_y_pred=False),
            _as_given,
        ),
        "F1": (
            lambda: ours.F1Score(classes, average="weighted"),
            lambda: stock.F1Score("weighted"),
            rows,
        ),
    }


def _torchmetrics(name: str, batch: list[tf.Tensor]) -> Call:
    import torch
    from torchmetrics import classification, text

    classes = batch[1].shape[-1]
    labels, x = torch.tensor(batch[0].numpy()).long().ravel(), torch.tensor(batch[1].numpy())
    x, options = x.view(-1, classes), {"num_classes": classes, "validate_args": False}
    metric = {
        "accuracy": lambda: classification.MulticlassAccuracy(average="micro", **options),
        "top 5": lambda: classification.MulticlassAccuracy(top_k=5, average="micro", **options),
        "perplexity": text.Perplexity,
        "IoU": lambda: classification.MulticlassJaccardIndex(**options),
        "F1": lambda: classification.MulticlassF1Score(average="weighted", **options),
    }[name]()
    given = (x[None], labels[None]) if name == "perplexity" else (x, labels)

    def call() -> list[Any]:
        metric.update(*given)
        return [metric.compute()]

    return call


def _alone(name: str, batch: list[tf.Tensor]) -> dict[str, float]:
    make, make_stock, adapt = _pairs(batch[1].shape[-1])[name]
    calls = {"ours": _updates(make(), batch, _as_given)}
    for suffix, jit in (("", False), (", XLA", True)):
        (stock := make_stock())(*adapt(*batch))  # Some build on their first call.
        calls[f"Keras{suffix}"] = _updates(stock, batch, adapt, jit_compile=jit)
    calls["ours, XLA"] = _updates(make(), batch, _as_given, jit_compile=True)
    if importlib.util.find_spec("torchmetrics"):
        calls["torchmetrics"] = _torchmetrics(name, batch)
    check_close(calls, "ours")
    return {way: time / 1000 for way, time in race(calls, rounds=5).items()}


def _beside_a_loss(names: list[str], batch: list[tf.Tensor]) -> dict[str, float]:
    loss = tf_onehot.losses.SparseCategoricalCrossentropy(True, label_smoothing=SMOOTHING)
    pairs = _pairs(batch[1].shape[-1])

    def step_with(metrics: list[keras.Metric]) -> Call:
        def step(labels: tf.Tensor, x: tf.Tensor) -> list[Any]:
            with tf.GradientTape() as tape:
                tape.watch(x)
                value = loss(labels, x)
            return [value, tape.gradient(value, x), *(metric(labels, x) for metric in metrics)]

        return _traced(step, batch)

    calls = {
        way: step_with([pairs[x][i]() for x in names]) for i, way in enumerate(("ours", "Keras's"))
    }
    check_close(calls, "Keras's")
    return {way: time / 1000 for way, time in race({"none": step_with([]), **calls}).items()}


def _to_indices(x: tf.Tensor) -> dict[str, float]:
    calls = {
        "ours": _traced(lambda x: [tf_onehot.to_indices(x)], [x]),
        "tf.argmax": _traced(lambda x: [tf.argmax(x, -1, tf.int32)], [x]),
    }
    check_close(calls, "tf.argmax", error=0)
    return {way: time / 1000 for way, time in race(calls, rounds=5).items()}


def run() -> dict[str, Any]:
    usual = {"language": ["accuracy", "perplexity"], "masks": ["accuracy", "IoU"]}
    more = {"language": ["top 5"], "masks": ["top 5", "F1"]}
    batches = {case: _batch(CASES[case]) for case in usual}
    alone = {
        f"{case}, {name}": _alone(name, batch)
        for case, batch in batches.items()
        for name in usual[case] + more[case]
    }
    print_cases("Milliseconds for an update and the result", alone)
    steps = {case: _beside_a_loss(usual[case], batch) for case, batch in batches.items()}
    print_cases("Milliseconds for our loss and its gradient, with two metrics", steps)
    decoded = {case: _to_indices(x) for case, (_, x) in batches.items()}
    print_cases("Milliseconds for to_indices", decoded)
    print()
    for case, times in steps.items():
        ratio = times["ours"] / times["none"]
        report(f"{case}: two metrics, at most 1.4× the time", ratio, ratio <= 1.4)
    for name, times in alone.items():
        gain = times["Keras"] / times["ours"]
        lead = min(time for way, time in times.items() if way != "ours") / times["ours"]
        report(f"{name}, at least 3× Keras", gain, gain >= 3)
        report(f"{name} leads every other way", lead, lead >= 1)
    return {"alone": alone, "steps": steps, "to_indices": decoded}
