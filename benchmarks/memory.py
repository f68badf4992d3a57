"""How far one call raises peak resident memory, and how time grows with size."""

import ctypes
import re
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

import tf_onehot

from .timing import MB, Call, finish_trials, print_table, race, report


def _status(field: str) -> float:
    found = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[0]) * 1024 / MB


def peak_growth(call: Call) -> float:
    """How far one call raises peak resident memory, in MB."""
    tf_onehot.release_memory()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = _status("VmRSS")
    call()
    return _status("VmHWM") - before


def _measure(name: str, call: Call) -> tuple[str, float, float, float, float]:
    result = call()  # Also traces, which takes memory of its own.
    size = result.shape.num_elements() * result.dtype.size / MB
    del result
    growth = peak_growth(call)
    finish_trials(call)
    microseconds = race({name: call}, rounds=3)[name]
    return name, size, growth, microseconds / 1000, size * 1000 / microseconds


def run() -> list[tuple[str, float, float, float, float]]:
    rng = np.random.default_rng(0)
    bags = tf.constant(rng.integers(50000, size=(256, 200)))
    many = tf.constant(rng.integers(10, size=2**22))
    traced = tf.function(tf_onehot.multi_hot)
    calls = {
        "multi_hot [256, 200], depth 50,000": partial(traced, bags, 50000),
        "the same, counts": partial(traced, bags, 50000, counts=True),
        "one_hot, strict": partial(tf_onehot.one_hot, many, 10, strict=True),
    }
    for size in (100, 250, 500, 1000, 1500):
        ids = tf.constant(rng.integers(1000, size=size * 250))
        calls[f"one_hot, depth 1,000, {size} MB"] = partial(tf_onehot.one_hot, ids, 1000)
    rows = [_measure(name, call) for name, call in calls.items()]
    print_table("Memory and scale", ["call", "result MB", "peak growth MB", "ms", "GB/s"], rows)
    print()
    excess = max(growth - size for _, size, growth, *_ in rows)
    report("peak growth within 8 MB of the result", excess, excess <= 8)
    return rows
