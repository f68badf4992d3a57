"""A whole training step of a small language model, with smoothing: its time and its memory."""

import multiprocessing
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_onehot.losses import SparseCategoricalCrossentropy

from .memory import peak_growth
from .timing import Call, check_close, print_cases, race, report

VOCABULARY, WIDTH, BATCH, LENGTH = 32000, 128, 8, 128
_OPTIONS: Any = {"from_logits": True, "label_smoothing": 0.1}


def _on_one_hot(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    targets = tf.one_hot(tf.cast(labels, tf.int32), VOCABULARY)
    return keras.losses.categorical_crossentropy(targets, logits, **_OPTIONS)


# Each makes a loss, and says whether XLA compiles the step.
WAYS: dict[str, tuple[Callable[[], Any], bool]] = {
    "ours": (lambda: SparseCategoricalCrossentropy(**_OPTIONS), False),
    "Keras": (lambda: _on_one_hot, False),
    "Keras sparse": (lambda: keras.losses.SparseCategoricalCrossentropy(**_OPTIONS), False),
    "Keras, XLA": (lambda: _on_one_hot, True),
}


def make_step(way: str) -> Call:
    """A call that trains on one batch, and gives the loss."""
    keras.utils.set_random_seed(0)
    layers = keras.layers
    ids = keras.Input([LENGTH], dtype="int32")
    x = layers.Embedding(VOCABULARY, WIDTH)(ids)
    x += layers.MultiHeadAttention(4, WIDTH // 4)(x, x, use_causal_mask=True)
    x += layers.Dense(WIDTH)(layers.Dense(4 * WIDTH, "relu")(layers.LayerNormalization()(x)))
    model = keras.Model(ids, layers.Dense(VOCABULARY)(x))
    make_loss, compiles = WAYS[way]
    model.compile("adam", make_loss(), jit_compile=compiles)
    model.optimizer.build(model.trainable_weights)
    text = np.random.default_rng(0).integers(VOCABULARY, size=(BATCH, LENGTH + 1), dtype=np.int32)
    return lambda: [model.train_on_batch(text[:, :-1], text[:, 1:])]


def _memory(way: str) -> float:
    step = make_step(way)
    return peak_growth(lambda: [step() for _ in range(3)])


def run() -> dict[str, dict[str, float]]:
    calls = {way: make_step(way) for way in WAYS}
    for _ in range(2):  # The second loss follows from the first gradient.
        check_close(calls, "Keras", error=1e-5)
    times = {way: time / 1000 for way, time in race(calls, rounds=9).items()}
    # Each in a process of its own, since an allocator may keep what it frees.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        memory = dict(zip(WAYS, pool.map(_memory, WAYS, chunksize=1), strict=True))
    results = {"ms": times, "peak growth, MB": memory}
    print_cases("A training step of a language model", results)
    print()
    gain = min(times["Keras"], times["Keras sparse"]) / times["ours"]
    report("a step at least 1.5× stock's", gain, gain >= 1.5)
    return results
