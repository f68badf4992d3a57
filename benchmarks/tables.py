"""Models on raw text columns, beside the same model on ready ids, which is the floor."""

import json
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn import compose, linear_model, metrics, pipeline, preprocessing

from .jobs import step_times
from .table_cases import CASES, EMBEDDING, OURS, READY, SPACE, Case, build
from .timing import check_agree, print_table, race, traced

EPOCHS = 3
STEPS = 16  # For each execution. Python then hands the columns to TensorFlow that much less often.
_Predict = Callable[[pd.DataFrame], Any]


def _beside(times: dict[str, float], way: str) -> dict[str, float]:
    return times | {f"ours, × {way}": times[OURS] / times[way]}


def _first_rows(batches: tf.data.Dataset, count: int) -> Any:
    return tf.nest.map_structure(lambda x: x[:count], next(iter(batches))[0])


def _steps(case: Case, table: Any, built: dict[str, Any]) -> dict[str, float]:
    """Ours takes shuffled batches of the whole frame. The others' batches are cached."""
    fed = {way: (model, batches.cache().repeat()) for way, (model, batches) in built.items()}
    shuffled = table.as_dataset(case.frame, "y", batch_size=case.batch, shuffle=True)
    fed[OURS] = built[OURS][0], shuffled.repeat()
    turns = [[step_times(*each, 0.4).mean() for each in fed.values()] for _ in range(7)]
    return _beside(dict(zip(fed, np.median(turns, axis=0).tolist(), strict=True)), READY)


def _exports(built: dict[str, Any]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        for way in (OURS, EMBEDDING):
            built[way][0].export(Path(folder, way), verbose=False)
        rows = tf.nest.map_structure(np.asarray, _first_rows(built[OURS][1], 1024))
        Path(folder, "rows").write_bytes(pickle.dumps(rows))
        command = [sys.executable, "-m", "benchmarks.serve", folder, OURS, EMBEDDING]
        return _beside(json.loads(subprocess.check_output(command))["1,024 rows"], EMBEDDING)


def _our_linear(case: Case, seen: pd.DataFrame) -> _Predict:
    inputs = (table := case.table(seen)).get_inputs()
    model = keras.Model(inputs, keras.layers.Dense(1)(table(inputs)))
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.02), loss, steps_per_execution=STEPS)
    batches = table.as_dataset(seen, "y", batch_size=case.batch, shuffle=True, seed=0)
    model.fit(batches, epochs=EPOCHS, shuffle=False, verbose=0)
    return lambda rows: model(table.as_tensors(rows))


def _sparse_pipeline(case: Case, seen: pd.DataFrame) -> _Predict:
    def with_crosses(x: pd.DataFrame) -> pd.DataFrame:
        return x.assign(**{a + b: x[a] * 100 + x[b] for a, b in case.crosses or ()})

    categories = [*case.categories, *map("".join, case.crosses or ())]
    model = pipeline.make_pipeline(
        preprocessing.FunctionTransformer(with_crosses),
        compose.make_column_transformer(
            (preprocessing.OneHotEncoder(handle_unknown="ignore"), categories),
            (preprocessing.StandardScaler(), case.numbers),
        ),
        linear_model.SGDClassifier("log_loss", alpha=1e-4, max_iter=EPOCHS, tol=None, average=True),
    )
    return model.fit(seen, seen.y).decision_function


def _linear(case: Case) -> dict[str, float]:
    held_out, seen = case.frame[:10_000], case.frame[10_000:]
    ways, scores = {OURS: _our_linear, "scikit-learn": _sparse_pipeline}, {}
    seconds: dict[str, list[float]] = {way: [] for way in ways}
    for way in [*ways] * 3:
        start, predict = time.perf_counter(), ways[way](case, seen)
        seconds[way].append(time.perf_counter() - start)
        scores[f"{way}, AUC"] = metrics.roc_auc_score(held_out.y, predict(held_out))
    return (
        _beside({way: float(np.median(x)) for way, x in seconds.items()}, "scikit-learn") | scores
    )


def _measure(case: Case) -> dict[str, dict[str, float]]:
    linear, table = _linear(case), case.table()
    built = {way: build(case, table, way) for way in (OURS, READY, EMBEDDING, SPACE)}
    forward = {way: traced(model, _first_rows(x, 1024)) for way, (model, x) in built.items()}
    check_agree(forward, 1e-4)
    rows = _first_rows(built[OURS][1], 1024)
    forward["passing the columns alone"] = traced(lambda x: x[case.numbers[0]], rows)
    together = {way: build(case, table, way, STEPS) for way in (OURS, READY)}
    row = {"tensors": _first_rows(built[OURS][1], 1), "a frame": case.frame[:1]}
    return {
        "Milliseconds for a forward call on 1,024 rows": _beside(race(forward), READY),
        "Milliseconds for an export on 1,024 rows, without this package": _exports(built),
        "Milliseconds for a step of fit": _steps(case, table, built),
        f"The same with `steps_per_execution={STEPS}`": _steps(case, table, together),
        "Milliseconds for an eager call of the table on one row": race(
            {name: partial(table, x) for name, x in row.items()}
        ),
        "Seconds from a frame to a trained linear model": linear,
    }


if __name__ == "__main__":
    results = {name: _measure(CASES[name]()) for name in sys.argv[1:] or CASES}
    for title in next(iter(results.values())):
        print_table(title, {name: each[title] for name, each in results.items()})
