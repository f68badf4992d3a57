"""Training on the flights, through to a held-out score: tables, and the lazy optimizers."""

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

import tf_onehot
from examples.flights_data import COLUMNS, NUMERIC, labelled_flights

from .timing import print_table

BATCH, EPOCHS, CROSS, DAYS = 4096, 3, ("month", "day"), 372
_DATES: Any = {CROSS: DAYS}
_Predict = Callable[[pd.DataFrame], Any]
_flights = labelled_flights()
TUNING, HELD_OUT, SEEN = _flights[:30_000], _flights[30_000:90_000], _flights[90_000:]


def _train(inputs: Any, logits: Any, optimizer: Any, batches: Any, epochs: int) -> keras.Model:
    model = keras.Model(inputs, logits)
    model.compile(optimizer, keras.losses.BinaryCrossentropy(from_logits=True))
    model.fit(batches, epochs=epochs, shuffle=False, verbose=0)
    return model


def _ours(optimizer: Any = None) -> _Predict:
    """The linear model or, given an optimizer, the manual's wide and deep one."""
    keras.utils.set_random_seed(0)
    wide: Any = {(*CROSS, "origin", "hour"): 2**14, ("tailnum", "dest"): 2**17}
    crosses, size, epochs = (wide, 1024, 1) if optimizer else (_DATES, BATCH, EPOCHS)
    (table := tf_onehot.layers.OneHotTable(numeric=NUMERIC, crosses=crosses)).adapt(SEEN, COLUMNS)
    logits = keras.layers.Dense(1)(encoded := table(inputs := table.get_inputs()))
    if optimizer:
        logits += keras.layers.Dense(1)(keras.layers.Dense(32, "relu")(encoded))
    batches = table.as_dataset(SEEN, "late", batch_size=size, shuffle=True, seed=0)
    model = _train(inputs, logits, optimizer or keras.optimizers.Adam(0.02), batches, epochs)
    return lambda rows: model.predict(table.as_dataset(rows, batch_size=BATCH), verbose=0)


def _feature_space() -> _Predict:
    """At its best: it adapts on one batch, and its batches are cut once and never shuffled."""

    def columns(rows: pd.DataFrame) -> dict[str, tf.Tensor]:
        return {x: tf.constant(rows[x].to_numpy()[:, None]) for x in [*COLUMNS, "day", *NUMERIC]}

    seen, numbers = columns(SEEN), dict.fromkeys(NUMERIC, "float_normalized")
    kinds = {tf.string: "string_categorical", tf.int64: "integer_categorical"}
    features = {name: kinds[x.dtype] for name, x in seen.items()} | numbers
    space = keras.utils.FeatureSpace(features, crosses=[CROSS], crossing_dim=DAYS)
    with contextlib.redirect_stdout(io.StringIO()):  # No progress bar.
        space.adapt(tf.data.Dataset.from_tensors(seen))
    batches = tf.data.Dataset.from_tensor_slices((seen, SEEN.late)).batch(BATCH).cache()
    inputs, logits = space.get_inputs(), keras.layers.Dense(1)(space.get_encoded_features())
    model = _train(inputs, logits, keras.optimizers.Adam(0.02), batches, EPOCHS)
    return lambda rows: model.predict(columns(rows), BATCH, verbose=0)


def _scikit_learn() -> _Predict:
    one_hot = preprocessing.OneHotEncoder(handle_unknown="ignore"), [*COLUMNS, "day", "date"]
    model = pipeline.make_pipeline(
        preprocessing.FunctionTransformer(lambda x: x.assign(date=x.month * 32 + x.day)),
        compose.make_column_transformer(one_hot, (preprocessing.StandardScaler(), NUMERIC)),
        linear_model.SGDClassifier("log_loss", alpha=1e-5, max_iter=EPOCHS, tol=None, average=True),
    )
    return model.fit(SEEN, SEEN.late).decision_function


def _score(runs: list[Callable[[], _Predict]]) -> dict[str, float]:
    """The median time, and the held-out AUC of the run that does best on other flights."""
    seconds, scores = [], []
    for run in runs:
        start, predict = time.perf_counter(), run()
        seconds.append(time.perf_counter() - start)
        scores.append([metrics.roc_auc_score(x.late, predict(x)) for x in (TUNING, HELD_OUT)])
    return {"Seconds": float(np.median(seconds)), "Held-out AUC": float(max(scores)[1])}


if __name__ == "__main__":
    ways: Any = {"ours": _ours, "FeatureSpace": _feature_space, "scikit-learn": _scikit_learn}
    print_table("A linear model", {name: _score([way] * 3) for name, way in ways.items()})
    kinds = keras.optimizers.Adam, tf_onehot.optimizers.LazyAdam
    rates = 0.003, 0.01, 0.03, 0.1
    rows = {k.__name__: _score([partial(_ours, k(rate)) for rate in rates]) for k in kinds}
    print_table("Wide and deep", rows)
