"""A step of DeepFM from raw columns: `TableEmbedding`, and Keras's lookups with `Embedding`."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from keras import layers, ops

import tf_onehot
from examples.deepfm import deep_fm
from examples.flights_data import COLUMNS, labelled_flights

from .jobs import step_times
from .timing import check_agree, print_table

BATCH, BATCHES = 4096, 16
_Table = tf_onehot.layers.OneHotTable


def _ours(table: _Table, inputs: Any) -> list[Any]:
    return [tf_onehot.layers.TableEmbedding(table, units)(inputs) for units in (16, 1)]


def _stock(table: _Table, inputs: Any) -> list[Any]:
    """One matrix for all columns, which is faster than one for each."""
    ids = []
    for name, seen in table.categories.items():
        kind = layers.StringLookup if isinstance(seen[0], str) else layers.IntegerLookup
        ids.append(kind(vocabulary=seen, num_oov_indices=0)(inputs[name]))
    features = ops.stack(ids, 1) + np.cumsum([0, *table.depths[:-1]])
    return [layers.Embedding(sum(table.depths), units)(features) for units in (16, 1)]


def _model(table: _Table, embed: Callable[..., list[Any]], optimizer: Any) -> keras.Model:
    model = keras.Model(inputs := table.get_inputs(), deep_fm(*embed(table, inputs)))
    for weight in model.trainable_weights:
        weight.assign(np.random.default_rng(0).standard_normal(weight.shape, np.float32) / 20)
    model.compile(optimizer, keras.losses.BinaryCrossentropy(from_logits=True), jit_compile=False)
    return model


def _race(frame: pd.DataFrame) -> dict[str, float]:
    (table := _Table()).adapt(frame, list(frame))
    rows, labels = frame[: BATCH * BATCHES], np.arange(BATCH * BATCHES) % 2
    batches = table.as_dataset(rows, labels, batch_size=BATCH, shuffle=False).cache()
    models = {
        "Keras, Adam": _model(table, _stock, "adam"),
        "ours, Adam": _model(table, _ours, "adam"),
        "ours, LazyAdam": _model(table, _ours, tf_onehot.optimizers.LazyAdam()),
    }
    first: dict[str, tf.Tensor] = table.as_tensors(rows[:BATCH])
    check_agree({way: lambda x=x: x(first) for way, x in models.items()}, 1e-4)
    turns = [
        [step_times(x, batches.repeat(), 0.5).mean() for x in models.values()] for _ in range(7)
    ]
    stock, dense, lazy = times = np.median(turns, axis=0).tolist()
    return dict(zip(models, times, strict=True)) | {
        "× Adam": stock / dense,
        "× LazyAdam": stock / lazy,
    }


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    ids = pd.DataFrame({name: rng.permutation(250_000).astype(str) for name in "abcd"})
    rows = {"flights": _race(labelled_flights()[COLUMNS]), "a million categories": _race(ids)}
    print_table("Milliseconds for a step of DeepFM", rows)
