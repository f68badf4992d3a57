"""`OneHotTable` on the flights, from the DataFrame to dense float32 batches."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.preprocessing import OneHotEncoder

from examples.flights_data import COLUMNS, read_flights
from tf_onehot.layers import OneHotTable

from .timing import check_same, print_cases, race, report

BATCH = 4096
_Encode = Callable[[pd.DataFrame], Any]


def _adapt(frame: pd.DataFrame) -> OneHotTable:
    table = OneHotTable()
    table.adapt(frame)
    return table


def _fit(frame: pd.DataFrame) -> OneHotEncoder:
    return OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32).fit(frame)


def _feature_space(frame: pd.DataFrame, table: OneHotTable) -> tuple[_Encode, _Encode]:
    """Keras's encoder at its fastest, which is traced; and the same with our order of columns."""
    space = keras.utils.FeatureSpace
    kinds = {True: space.string_categorical, False: space.integer_categorical}
    # Numbered, since it sorts the columns by name.
    keys = {f"{i}_{name}": name for i, name in enumerate(COLUMNS)}
    layer = space({key: kinds[frame[name].dtype.kind == "O"]() for key, name in keys.items()})

    def tensors(rows: pd.DataFrame) -> dict[str, tf.Tensor]:
        return {key: tf.constant(rows[name].to_numpy()) for key, name in keys.items()}

    layer.adapt(tf.data.Dataset.from_tensors(tensors(frame)))
    traced = tf.function(lambda columns: layer(columns))
    names = [
        f"{name}_{category}"
        for key, name in keys.items()
        for category in layer.preprocessors[key].get_vocabulary()
    ]
    layer(tensors(frame[:1]))  # It builds itself only eagerly.

    def encode(rows: pd.DataFrame) -> tf.Tensor:
        return traced(tensors(rows))

    places = pd.Index(names).get_indexer(table.get_feature_names())
    return encode, lambda rows: encode(rows).numpy()[:, places]


def _in_batches(encode: _Encode, frame: pd.DataFrame) -> None:
    for start in range(0, len(frame), BATCH):
        encode(frame[start : start + BATCH])


def run() -> dict[str, dict[str, float]]:
    # The others would make a category of a missing tail number.
    frame = read_flights()[COLUMNS].fillna({"tailnum": "unknown"})
    table = _adapt(frame)
    space, space_in_order = _feature_space(frame, table)
    types = {name: pd.CategoricalDtype(listed) for name, listed in table.categories.items()}
    ways: dict[str, _Encode] = {
        "ours": table,
        "FeatureSpace": space,
        "scikit-learn": _fit(frame).transform,
        "get_dummies": lambda rows: pd.get_dummies(rows.astype(types), dtype=np.float32),
    }
    sample, checked = frame.sample(BATCH, random_state=0), {**ways, "FeatureSpace": space_in_order}
    calls = {name: partial(encode, sample) for name, encode in checked.items()}
    check_same(calls, calls["scikit-learn"]())

    tenfold = pd.concat([frame] * 10)
    encoding = {name: partial(_in_batches, encode, frame) for name, encode in ways.items()}
    encoding["ours, 10× the rows"] = partial(_in_batches, table, tenfold)
    learning = {
        "adapt": partial(_adapt, frame),
        "scikit-learn's fit": partial(_fit, frame),
        "adapt, 10× the rows": partial(_adapt, tenfold),
    }
    results = {}
    for title, contenders, rounds in (("encode", encoding, 2), ("learn", learning, 5)):
        results[title] = {name: time / 1000 for name, time in race(contenders, rounds).items()}
        print_cases(f"Milliseconds for {len(frame):,} flights", {title: results[title]})

    print()
    encode, learn = results["encode"], results["learn"]
    gain = encode["FeatureSpace"] / encode["ours"]
    report("at least 3× FeatureSpace", gain, gain >= 3)
    lead = min(encode["scikit-learn"], encode["get_dummies"]) / encode["ours"]
    report("ahead of scikit-learn and get_dummies", lead, lead > 1)
    cost = learn["adapt"] / learn["scikit-learn's fit"]
    report("adapt within 2× of scikit-learn's fit", cost, cost <= 2)
    growth = max(
        encode["ours, 10× the rows"] / encode["ours"], learn["adapt, 10× the rows"] / learn["adapt"]
    )
    report("10× the rows take at most 12× the time", growth, growth <= 12)
    return results
