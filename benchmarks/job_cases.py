"""Six whole training steps, each written with this package and in plain Keras."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

import tf_onehot
from examples.flights_data import COLUMNS, read_flights

from . import language_model
from .strings import by_ids, random_reads
from .timing import Call

OURS = "ours"


def _step(inputs: Any, outputs: Any, loss: Any, data: Any, labels: Any, compiles: bool) -> Call:
    """A call that trains on one batch, and gives the loss. Each way starts on equal weights."""
    model = keras.Model(inputs, outputs)
    rng = np.random.default_rng(0)
    model.set_weights([rng.normal(0, 0.1, x.shape) for x in model.get_weights()])
    model.compile("adam", loss, jit_compile=compiles)
    model.optimizer.build(model.trainable_weights)
    data, labels = tf.nest.map_structure(tf.constant, (data, labels))
    step = tf.function(lambda x, y: model.train_step((x, y))["loss"], jit_compile=compiles)
    return lambda: [step(data, labels)]


def _classify(inputs: Any, features: Any, units: int, data: Any, way: str) -> Call:
    outputs = layers.Dense(1, "sigmoid")(layers.Dense(units, "relu")(features))
    labels = np.arange(len(tf.nest.flatten(data)[0]), dtype=np.float32)[:, None] % 2
    return _step(inputs, outputs, "binary_crossentropy", data, labels, "XLA" in way)


def _flights(way: str) -> Call:
    frame = read_flights()[COLUMNS].dropna()
    table = tf_onehot.layers.OneHotTable()
    table.adapt(frame)
    inputs, data = table.get_inputs(), table.as_tensors(frame.sample(4096, random_state=0))
    if way == OURS:
        return _classify(inputs, table(inputs), 16, data, way)
    columns = []
    for name, listed in table.categories.items():
        kind = layers.StringLookup if isinstance(listed[0], str) else layers.IntegerLookup
        columns.append(
            kind(vocabulary=listed, num_oov_indices=0, output_mode="one_hot")(inputs[name])
        )
    return _classify(inputs, layers.Concatenate()(columns), 16, data, way)


def _narrow_table(way: str) -> Call:
    depths = [9, 16, 7, 15, 6, 5, 2, 42]
    ids = keras.Input([len(depths)], dtype="int32")
    if way == OURS:
        features = tf_onehot.layers.OneHotColumns(depths)(ids)
    else:
        columns = [layers.CategoryEncoding(n, "one_hot")(ids[:, i]) for i, n in enumerate(depths)]
        features = layers.Concatenate()(columns)
    data = np.random.default_rng(0).integers(depths, size=(4096, len(depths)), dtype=np.int32)
    return _classify(ids, features, 64, data, way)


def _bag_of_words(way: str) -> Call:
    ids, kinds = keras.Input([200], dtype="int32"), tf_onehot.layers if way == OURS else layers
    data = np.random.default_rng(0).zipf(1.2, (512, 200)).astype(np.uint16).astype(np.int32) % 20000
    return _classify(ids, kinds.CategoryEncoding(20000, "multi_hot")(ids), 64, data, way)


def _segmentation(way: str) -> Call:
    images, rng = keras.Input([128, 128, 3]), np.random.default_rng(0)
    x = layers.Conv2D(16, 3, padding="same", activation="relu")(images)
    logits = layers.Conv2D(21, 1)(layers.Conv2D(16, 3, padding="same", activation="relu")(x))
    kinds = tf_onehot.losses if way == OURS else keras.losses
    loss = kinds.SparseCategoricalCrossentropy(from_logits=True, ignore_class=255)
    masks = np.where(rng.random((8, 128, 128)) < 0.1, 255, rng.integers(21, size=(8, 128, 128)))
    data = rng.random((8, 128, 128, 3), np.float32)
    return _step(images, logits, loss, data, masks.astype(np.int32), "XLA" in way)


def _dna(way: str) -> Call:
    reads, length = keras.Input((), dtype="string"), 1000
    if way == OURS:
        bases = tf_onehot.layers.OneHotChars("ACGT", length)(reads)
    else:
        bases = layers.Lambda(lambda x: by_ids(tf.one_hot, length, x), (length, 4))(reads)
    features = layers.GlobalMaxPooling1D()(layers.Conv1D(32, 12, activation="relu")(bases))
    return _classify(reads, features, 16, np.array(random_reads(128, length), object), way)


def _ways(make: Callable[[str], Call], *stock: str) -> dict[str, Callable[[], Call]]:
    return {way: partial(make, way) for way in (OURS, *stock)}


# XLA takes no strings.
JOBS = {
    "flights": _ways(_flights, "Keras"),
    "narrow table": _ways(_narrow_table, "Keras", "Keras, XLA"),
    "bag of words": _ways(_bag_of_words, "Keras", "Keras, XLA"),
    "language model": _ways(language_model.make_step, "Keras", "Keras sparse", "Keras, XLA"),
    "segmentation": _ways(_segmentation, "Keras", "Keras, XLA"),
    "DNA": _ways(_dna, "Keras"),
}
