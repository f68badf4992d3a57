"""Three frames of raw columns, and four ways to write one model on each."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from keras import layers, ops

import tf_onehot
from examples.flights_data import COLUMNS, NUMERIC, labelled_flights

OURS, READY, EMBEDDING, SPACE = "ours", "ready ids", "Embedding", "FeatureSpace"
UNITS = 16


class Case(NamedTuple):
    frame: pd.DataFrame  # Its labels are in the column "y".
    categories: list[str]
    numbers: list[str]
    batch: int
    crosses: Any = None  # Each has a bucket for every combination.

    def table(self, frame: pd.DataFrame | None = None) -> tf_onehot.layers.OneHotTable:
        table = tf_onehot.layers.OneHotTable(numeric=self.numbers, crosses=self.crosses)
        table.adapt(self.frame if frame is None else frame, self.categories)
        return table


def _flights() -> Case:
    frame = labelled_flights().rename(columns={"late": "y"})
    categories = [name for name in frame if name in [*COLUMNS, "day"]]
    numbers = [name for name in frame if name in NUMERIC]
    return Case(frame, categories, numbers, 4096, {("month", "day"): 372})


def _drawn(rows: int, sizes: np.ndarray, numbers: int, batch: int) -> Case:
    """Skewed text of eight characters, as in a log of clicks. Every column bears on the label."""
    rng, columns, logits = np.random.default_rng(0), {}, np.zeros(rows)
    for place, size in enumerate(sizes.astype(int)):
        ids = rng.zipf(1.2, rows) % size
        words = pd.array([f"{x:08x}" for x in rng.choice(2**32, size, replace=False)], "str")
        columns[f"c{place}"], logits = words.take(ids), logits + rng.normal(size=size)[ids]
    values = {f"n{place}": rng.lognormal(size=rows) for place in range(numbers)}
    labels = np.float32((logits - logits.mean()) / logits.std() > rng.normal(size=rows))
    return Case(pd.DataFrame(columns | values | {"y": labels}), [*columns], [*values], batch)


CASES: dict[str, Callable[[], Case]] = {
    "flights": _flights,
    "clicks": lambda: _drawn(200_000, np.geomspace(4, 20_000, 26), 13, 4096),
    "many columns": lambda: _drawn(50_000, np.geomspace(2, 200, 160), 7, 1024),
}


def _with_crosses(case: Case, table: Any, ids: dict[str, Any]) -> Any:
    crossed = [ids[a] * len(table.categories[b]) + ids[b] for a, b in case.crosses or ()]
    return ops.stack([*ids.values(), *crossed], 1)


def _stock_features(case: Case, table: Any, inputs: Any) -> tuple[Any, Any]:
    """The ids and the scaled numbers, from Keras's lookups."""
    ids = {
        name: (layers.StringLookup if isinstance(seen[0], str) else layers.IntegerLookup)(
            vocabulary=seen, num_oov_indices=0
        )(inputs[name])
        for name, seen in table.categories.items()
    }
    numbers = case.frame[case.numbers]
    scale = layers.Normalization(mean=numbers.mean().values, variance=numbers.var(ddof=0).values)
    return _with_crosses(case, table, ids), scale(ops.stack([inputs[x] for x in numbers], 1))


def _space_features(case: Case, table: Any, inputs: Any) -> tuple[Any, Any]:
    """The same from `FeatureSpace`. Its one-hot of the clicks would take over a gigabyte."""
    space, features = keras.utils.FeatureSpace, {}
    for name, seen in table.categories.items():
        kind = layers.StringLookup if isinstance(seen[0], str) else layers.IntegerLookup
        lookup = kind(vocabulary=seen, num_oov_indices=0)
        features[name] = space.feature(inputs[name].dtype, lookup, "int")
    for name in case.numbers:
        column = case.frame[name]
        scale = layers.Normalization(None, column.mean(), column.var(ddof=0))
        features[name] = space.feature("float32", scale, "float")
    encoder = space(features, output_mode="dict")
    encoder._is_adapted = True  # It has the table's vocabularies, so that the results agree.
    model = keras.Model(encoder.get_inputs(), encoder.get_encoded_features())
    found = model({name: x[:, None] for name, x in inputs.items()})
    ids = {name: found[name][:, 0] for name in table.categories}
    return _with_crosses(case, table, ids), ops.concatenate([found[x] for x in case.numbers], 1)


def _embedded(table: Any, ids: Any, numbers: Any) -> Any:
    rows = layers.Embedding(sum(table.depths), UNITS)(ids + np.cumsum([0, *table.depths[:-1]]))
    return ops.sum(rows, 1) + layers.Dense(UNITS, use_bias=False)(numbers)


def build(case: Case, table: Any, way: str, steps: int = 1) -> tuple[keras.Model, tf.data.Dataset]:
    """A compiled model, on the same weights whatever the way, and its batches in order."""
    inputs, first = table.get_inputs(), layers.Dense(UNITS, use_bias=False)
    rows = case.frame[: 16 * case.batch]
    batches = table.as_dataset(rows, "y", batch_size=case.batch, shuffle=False)
    if way == OURS:
        hidden = first(table(inputs))
    elif way == READY:
        prepare = keras.Model(inputs, _stock_features(case, table, inputs))
        batches = batches.map(lambda x, y: (prepare(x), y))
        inputs = tuple(keras.Input(x.shape[1:], dtype=x.dtype) for x in prepare.outputs)
        encoded = tf_onehot.layers.OneHotColumns(table.depths)(inputs[0])
        hidden = first(ops.concatenate([encoded, inputs[1]], 1))
    else:
        features = _stock_features if way == EMBEDDING else _space_features
        hidden = _embedded(table, *features(case, table, inputs))
    model = keras.Model(inputs, layers.Dense(1, "sigmoid")(ops.relu(hidden)))
    draw = functools.partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    for weight in model.trainable_weights:
        weight.assign(draw(weight.shape) / 20)
    model.compile(
        "adam", "binary_crossentropy", metrics=["auc"], jit_compile=False, steps_per_execution=steps
    )
    return model, batches
