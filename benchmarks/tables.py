"""`OneHotTable`: from the flights to a trained model, and how it grows with rows and columns."""

import contextlib
import io
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn import compose, linear_model, metrics, pipeline, preprocessing

from examples.flights_data import COLUMNS, NUMERIC, labelled_flights
from tf_onehot.layers import OneHotTable

from .memory import peak_growth
from .timing import Call, print_cases, race, report

BATCH, EPOCHS, CROSS, DAYS = 4096, 3, ("month", "day"), 372
_Predict = Callable[[pd.DataFrame], Any]


def _adapt(frame: pd.DataFrame) -> OneHotTable:
    table = OneHotTable(numeric=NUMERIC, crosses={CROSS: DAYS})
    table.adapt(frame, COLUMNS)
    return table


def _model(encoder: Any) -> keras.Model:
    inputs = encoder.get_inputs()
    features = (
        encoder(inputs) if isinstance(encoder, OneHotTable) else encoder.get_encoded_features()
    )
    model = keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(features))
    model.compile(keras.optimizers.Adam(0.02), "binary_crossentropy")
    return model


def _ours(frame: pd.DataFrame) -> _Predict:
    model = _model(table := _adapt(frame))
    batches = table.as_dataset(frame, "late", batch_size=BATCH, shuffle=True)
    model.fit(batches, epochs=EPOCHS, shuffle=False, verbose=0)
    return lambda rows: model.predict(table.as_dataset(rows, batch_size=BATCH), verbose=0)


def _feature_space(frame: pd.DataFrame) -> _Predict:
    """At its best: it adapts on one batch, and its batches are cut once and never shuffled."""

    def columns(rows: pd.DataFrame) -> dict[str, tf.Tensor]:
        return {x: tf.constant(rows[x].to_numpy()[:, None]) for x in [*COLUMNS, "day", *NUMERIC]}

    def batches(*data: Any) -> tf.data.Dataset:
        return tf.data.Dataset.from_tensor_slices(data).batch(BATCH).cache()

    seen, numbers = columns(frame), dict.fromkeys(NUMERIC, "float_normalized")
    kinds = {tf.string: "string_categorical", tf.int64: "integer_categorical"}
    features = {name: kinds[x.dtype] for name, x in seen.items()} | numbers
    space = keras.utils.FeatureSpace(features, crosses=[CROSS], crossing_dim=DAYS)
    space.adapt(tf.data.Dataset.from_tensors(seen))
    model = _model(space)
    model.fit(batches(seen, frame.late.to_numpy()), epochs=EPOCHS, shuffle=False, verbose=0)
    return lambda rows: model.predict(batches(columns(rows)), verbose=0)


def _scikit_learn(frame: pd.DataFrame) -> _Predict:
    one_hot = preprocessing.OneHotEncoder(handle_unknown="ignore")
    model = pipeline.make_pipeline(
        preprocessing.FunctionTransformer(lambda x: x.assign(date=x.month * 32 + x.day)),
        compose.make_column_transformer(
            (one_hot, [*COLUMNS, "day", "date"]), (preprocessing.StandardScaler(), NUMERIC)
        ),
        linear_model.SGDClassifier("log_loss", alpha=1e-5, max_iter=EPOCHS, tol=None, average=True),
    ).fit(frame, frame.late)
    return model.decision_function


def _timed(call: Call) -> tuple[Any, float]:
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):  # No progress bar.
        return call(), time.perf_counter() - start


def _whole_job(flights: pd.DataFrame) -> dict[str, dict[str, float]]:
    seen, held_out = flights[len(flights) // 5 :], flights[: len(flights) // 5]
    ways = {"ours": _ours, "FeatureSpace": _feature_space, "scikit-learn": _scikit_learn}
    runs = [{name: _timed(partial(way, seen)) for name, way in ways.items()} for _ in range(3)]
    return {
        name: {
            "seconds": float(np.median([run[name][1] for run in runs])),
            "held-out AUC, %": 100 * metrics.roc_auc_score(held_out.late, predict(held_out)),
        }
        for name, (predict, _) in runs[0].items()
    }


def _with_rows(flights: pd.DataFrame) -> dict[str, dict[str, float]]:
    """A step is timed over whole epochs, so that it bears its share of the shuffle."""
    frames = {f"{n:,} rows": flights.sample(n, replace=True) for n in (300_000, 3_000_000)}
    model, epochs = _model(table := _adapt(flights)), {}
    for name, frame in frames.items():
        batches = table.as_dataset(frame, "late", batch_size=BATCH, shuffle=True)
        epochs[name] = partial(model.fit, batches, shuffle=False, verbose=0)
    times = race(epochs, rounds=3)
    return {
        name: {
            "step, ms": times[name] / 1000 / len(epochs[name].args[0]),
            "adapt, MB": _timed(partial(peak_growth, partial(_adapt, frame)))[0],
        }
        for name, frame in frames.items()
    }


def _wide() -> dict[str, dict[str, float]]:
    codes = np.random.default_rng(0).integers(20, size=(2000, 2000))
    frame = pd.DataFrame({f"c{i}": x.astype(str) if i % 2 else x for i, x in enumerate(codes)})
    seconds = {"adapt": _timed(partial((table := OneHotTable()).adapt, frame))[1]}
    model, seconds["model"] = _timed(partial(_model, table))
    batches, seconds["as_dataset"] = _timed(
        partial(table.as_dataset, frame, codes[0] % 2, batch_size=len(frame))
    )
    seconds["first step"] = _timed(partial(model.fit, batches, shuffle=False, verbose=0))[1]
    return {"seconds": seconds}


def run() -> dict[str, Any]:
    flights = labelled_flights()
    print_cases("From the frame to a trained model", job := _whole_job(flights))
    print_cases("With more rows", rows := _with_rows(flights))
    print_cases("2,000 columns, half of them text", wide := _wide())
    gain = job["FeatureSpace"]["seconds"] / job["ours"]["seconds"]
    report("at least 10× FeatureSpace", gain, gain >= 10)
    few, many = (each["step, ms"] for each in rows.values())
    report("a step within 1.3× at ten times the rows", many / few, many <= 1.3 * few)
    return {"job": job, "rows": rows, "wide": wide}
