"""Held-out AUC of the manual's wide and deep model, by each lazy optimizer and its namesake."""

import time
from typing import Any

import keras
import tensorflow as tf
from sklearn.metrics import roc_auc_score

import tf_onehot
from examples.flights_data import COLUMNS, NUMERIC, labelled_flights

from .timing import print_cases

BATCH = 1024
CROSSES = {("month", "day", "origin", "hour"): 2**14, ("tailnum", "dest"): 2**17}
RATES = {
    "Adam": (0.003, 0.01, 0.03, 0.1),
    "Adagrad": (0.03, 0.1, 0.3, 1),
    "Ftrl": (0.03, 0.1, 0.3, 1),
}
# The default of 0.1 would swamp the squares of a mean loss's gradients.
START = {"initial_accumulator_value": 1e-5}


class _Clock(keras.callbacks.Callback):
    """Leaves out the first step, which traces."""

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if batch == 1:
            self.start = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.end = time.perf_counter()


def run() -> dict[str, dict[str, float]]:
    flights = labelled_flights()
    tenth = len(flights) // 10
    tuning, held_out, seen = flights[:tenth], flights[tenth : 3 * tenth], flights[3 * tenth :]
    (table := tf_onehot.layers.OneHotTable(numeric=NUMERIC, crosses=CROSSES)).adapt(seen, COLUMNS)
    batches = table.as_dataset(seen, "late", batch_size=BATCH)

    def train(optimizer: Any, data: tf.data.Dataset) -> tuple[float, float, float]:
        keras.utils.set_random_seed(0)
        encoded = table(inputs := table.get_inputs())
        deep = keras.layers.Dense(1)(keras.layers.Dense(32, "relu")(encoded))
        model = keras.Model(inputs, keras.layers.Dense(1)(encoded) + deep)
        model.compile(optimizer, keras.losses.BinaryCrossentropy(from_logits=True))
        model.fit(data, shuffle=False, verbose=0, callbacks=[clock := _Clock()])
        first, second = (
            100
            * roc_auc_score(x.late, model.predict(table.as_dataset(x, batch_size=8192), verbose=0))
            for x in (tuning, held_out)
        )
        return first, second, clock.end - clock.start

    def best(kind: Any, name: str, data: tf.data.Dataset) -> tuple[float, float, float]:
        """By the rate that does best on other flights than the held-out ones."""
        options = {} if name == "Adam" else START
        runs = ((train(kind(float(rate), **options), data), rate) for rate in RATES[name])
        (_, auc, seconds), rate = max(runs)
        return auc, seconds, rate

    results = {}
    for name in RATES:
        namesake = getattr(keras.optimizers, name)
        lazy = results[f"Lazy{name}"] = best(
            getattr(tf_onehot.optimizers, f"Lazy{name}"), name, batches
        )
        whole = results[f"{name}, equal steps"] = best(namesake, name, batches)
        steps = round(len(batches) * lazy[1] / whole[1])
        results[f"{name}, equal time"] = best(namesake, name, batches.take(steps))
    columns = "held-out AUC, %", "seconds", "rate, ‰"
    cases = {
        name: dict(zip(columns, (a, s, 1000 * r), strict=True))
        for name, (a, s, r) in results.items()
    }
    print_cases(f"One epoch of {len(batches)} steps", cases)
    return cases
