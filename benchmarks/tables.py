"""`OneHotTable` on the flights, from the DataFrame to dense float32 batches."""

import contextlib
import io
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.preprocessing import OneHotEncoder

from examples.flights_data import COLUMNS, read_flights
from tf_onehot.layers import OneHotTable

from .timing import Call, check_same, floor, print_cases, race, report

BATCH = 4096
_Encode = Callable[[Any], Any]


def _adapt(frame: pd.DataFrame) -> OneHotTable:
    table = OneHotTable()
    with contextlib.redirect_stdout(io.StringIO()):  # No progress bar.
        table.adapt(frame)
    return table


def _fit(frame: pd.DataFrame) -> OneHotEncoder:
    return OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32).fit(frame)


def _as_tensors(rows: pd.DataFrame) -> dict[str, tf.Tensor]:
    """Numbered, since FeatureSpace sorts the columns by name."""
    return {f"{i}_{name}": tf.constant(rows[name].to_numpy()) for i, name in enumerate(COLUMNS)}


def _feature_space(frame: pd.DataFrame) -> tuple[_Encode, list[str]]:
    """Keras's encoder at its fastest, which is traced, and the names of its features."""
    space, columns = keras.utils.FeatureSpace, _as_tensors(frame)
    kinds = {tf.string: space.string_categorical, tf.int64: space.integer_categorical}
    layer = space({key: kinds[column.dtype]() for key, column in columns.items()})
    with contextlib.redirect_stdout(io.StringIO()):
        layer.adapt(tf.data.Dataset.from_tensors(columns))
    layer(_as_tensors(frame[:1]))  # It builds itself only eagerly.
    names = [
        f"{name}_{category}"
        for key, name in zip(columns, COLUMNS, strict=True)
        for category in layer.preprocessors[key].get_vocabulary()
    ]
    return tf.function(lambda batch: layer(batch)), names


def _batches(frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (frame[start : start + BATCH] for start in range(0, len(frame), BATCH))


def _encode_each(encode: _Encode, batches: Iterable[Any]) -> None:
    for batch in batches:
        encode(batch)


def _in_batches(encode: _Encode, frame: pd.DataFrame) -> None:
    _encode_each(encode, _batches(frame))


def run() -> dict[str, dict[str, float]]:
    # The others would make a category of a missing tail number.
    frame = read_flights()[COLUMNS].fillna({"tailnum": "unknown"})
    table, (space, names) = _adapt(frame), _feature_space(frame)
    traced = tf.function(lambda batch: table(batch))
    types = {name: pd.CategoricalDtype(listed) for name, listed in table.categories.items()}
    ways: dict[str, _Encode] = {
        "ours": table,
        "FeatureSpace": lambda rows: space(_as_tensors(rows)),
        "scikit-learn": _fit(frame).transform,
        "get_dummies": lambda rows: pd.get_dummies(rows.astype(types), dtype=np.float32),
    }
    sample = frame.sample(BATCH, random_state=0)
    calls: dict[str, Call] = {name: partial(encode, sample) for name, encode in ways.items()}
    places = pd.Index(names).get_indexer(table.get_feature_names())
    calls["FeatureSpace"] = lambda: space(_as_tensors(sample)).numpy()[:, places]
    calls["traced"] = lambda: traced(table.as_tensors(sample))
    check_same(calls, calls["scikit-learn"]())

    tenfold = pd.concat([frame] * 10)
    encoding: dict[str, Call] = {
        name: partial(_in_batches, encode, frame) for name, encode in ways.items()
    }
    encoding["ours, 10× the rows"] = partial(_in_batches, table, tenfold)
    for name, encode, convert in (
        ("ours", traced, table.as_tensors),
        ("FeatureSpace", space, _as_tensors),
    ):
        encoding[f"{name}, from tensors"] = partial(
            _encode_each, encode, [*map(convert, _batches(frame))]
        )
    batches = -(-len(frame) // BATCH)
    clear = floor(len(frame) * sum(table.depths) * 4 // batches)
    encoding["memset"] = lambda: [clear() for _ in range(batches)]
    learning: dict[str, Call] = {
        "adapt": partial(_adapt, frame),
        "scikit-learn's fit": partial(_fit, frame),
        "adapt, 10× the rows": partial(_adapt, tenfold),
    }
    results = {}
    for title, contenders, rounds in (("encode", encoding, 2), ("learn", learning, 5)):
        results[title] = {name: time / 1000 for name, time in race(contenders, rounds).items()}
        print_cases(f"Milliseconds for {len(frame):,} flights", {title: results[title]})

    print()
    times = results["encode"] | results["learn"]
    for source in ("", ", from tensors"):
        gain = times[f"FeatureSpace{source}"] / times[f"ours{source}"]
        report(f"at least 3× FeatureSpace{source}", gain, gain >= 3)
    lead = min(times["scikit-learn"], times["get_dummies"]) / times["ours"]
    report("ahead of scikit-learn and get_dummies", lead, lead > 1)
    cost = times["adapt"] / times["scikit-learn's fit"]
    report("adapt within 2× of scikit-learn's fit", cost, cost <= 2)
    growth = max(times[f"{name}, 10× the rows"] / times[name] for name in ("ours", "adapt"))
    report("10× the rows take at most 12× the time", growth, growth <= 12)
    return results
