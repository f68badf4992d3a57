"""The same cases under less friendly conditions, each as stock's time over ours.

Conditions that belong to a process get one of their own: this file, as a script.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np
import tensorflow as tf

import tf_onehot

from .cases import CASES, Case
from .headline import bind
from .timing import Call, check_same, finish_trials, geometric_mean, print_table, race

_WARM_MALLOC = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
    "MALLOC_ARENA_MAX": "1",
}
_ENCODERS = {"ours": tf_onehot.one_hot, "stock": tf.one_hot}

_Encoder = Callable[..., tf.Tensor]


def _gains(make: Callable[[_Encoder, Case], Call]) -> list[float]:
    gains = []
    for case in CASES:
        calls = {name: make(encode, case) for name, encode in _ENCODERS.items()}
        check_same({"ours": calls["ours"]}, calls["stock"]())
        finish_trials(calls["ours"])
        times = race(calls, rounds=7)
        gains.append(times["stock"] / times["ours"])
    return gains


def _with_consumer(encode: _Encoder, case: Case) -> Call:
    call = bind(encode, case)
    return lambda: tf.reduce_max(call())


def _with_changing_batches(encode: _Encoder, case: Case) -> Call:
    """One call goes through eight sizes, from half to all of the case's ids."""
    ids = case.ids()
    axis = int(np.argmax(case.shape))
    sizes = np.random.default_rng(0).integers(case.shape[axis] // 2, case.shape[axis], 8)
    batches = [tf.constant(ids.take(range(size), axis)) for size in sizes]

    def call() -> tf.Tensor:
        for batch in batches[:-1]:
            encode(batch, case.depth, axis=case.axis)
        return encode(batches[-1], case.depth, axis=case.axis)

    return call


def _first_calls(name: str) -> list[float]:
    """Seconds for each case's first call. Results are held, so no memory is reused."""
    tf.add(1, 1)  # Starts the runtime, which neither side should pay for.
    times, held = [], []
    for call in [bind(_ENCODERS[name], case) for case in CASES]:
        start = time.perf_counter()
        held.append(call())
        times.append(time.perf_counter() - start)
    return times


def _in_process(task: str, environment: dict[str, str] | None = None) -> list[float]:
    command = [sys.executable, "-m", __name__, task]
    output = subprocess.check_output(command, env={**os.environ, **(environment or {})})
    return json.loads(output)


def _cold_gains() -> list[float]:
    runs = [np.divide(_in_process("stock"), _in_process("ours")) for _ in range(3)]
    return [float(statistics.median(gains)) for gains in zip(*runs, strict=True)]


def run() -> dict[str, list[float]]:
    gains = {
        "first call": _cold_gains(),
        "read by a consumer": _gains(_with_consumer),
        "changing batch size": _gains(_with_changing_batches),
        "one thread": _in_process("race", {"TF_NUM_INTRAOP_THREADS": "1"}),
        "stock with warm malloc": _in_process("race", _WARM_MALLOC),
    }
    names = [*(case.name for case in CASES), "geometric mean"]
    columns = ([*each, geometric_mean(each)] for each in gains.values())
    rows = zip(names, *columns, strict=True)
    print_table("Times faster than eager tf.one_hot", ["case", *gains], rows)
    return gains


if __name__ == "__main__":
    print(json.dumps(_gains(bind) if sys.argv[1] == "race" else _first_calls(sys.argv[1])))
