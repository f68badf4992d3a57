"""The manual's wide and deep model on the flights, through to a held-out score."""

import time
from typing import Any

import keras
import numpy as np
from sklearn import metrics

import tf_onehot
from examples.flights_data import COLUMNS, NUMERIC, labelled_flights

from .timing import print_table

_flights = labelled_flights()
TUNING, HELD_OUT, SEEN = _flights[:30_000], _flights[30_000:90_000], _flights[90_000:]
_CROSSES: Any = {("month", "day", "origin", "hour"): 2**14, ("tailnum", "dest"): 2**17}


def _train(optimizer: Any) -> tuple[float, float, float]:
    """The AUC on the flights for tuning and on those held out, and the seconds that it took."""
    keras.utils.set_random_seed(0)
    start = time.perf_counter()
    (table := tf_onehot.layers.OneHotTable(numeric=NUMERIC, crosses=_CROSSES)).adapt(SEEN, COLUMNS)
    logits = keras.layers.Dense(1)(encoded := table(inputs := table.get_inputs()))
    logits += keras.layers.Dense(1)(keras.layers.Dense(32, "relu")(encoded))
    model = keras.Model(inputs, logits)
    model.compile(optimizer, keras.losses.BinaryCrossentropy(from_logits=True))
    batches = table.as_dataset(SEEN, "late", batch_size=1024, shuffle=True, seed=0)
    model.fit(batches, shuffle=False, verbose=0)
    seconds = time.perf_counter() - start
    tuning, held_out = (
        metrics.roc_auc_score(
            x.late, model.predict(table.as_dataset(x, batch_size=4096), verbose=0)
        )
        for x in (TUNING, HELD_OUT)
    )
    return tuning, held_out, seconds


if __name__ == "__main__":
    rows = {}
    for kind in (keras.optimizers.Adam, tf_onehot.optimizers.LazyAdam):
        runs = [_train(kind(rate)) for rate in (0.003, 0.01, 0.03, 0.1)]
        seconds = float(np.median([run[2] for run in runs]))
        rows[kind.__name__] = {"Seconds": seconds, "Held-out AUC": float(max(runs)[1])}
    print_table("Wide and deep", rows)
