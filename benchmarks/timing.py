"""Side-by-side timing, peak memory, checks of results, and tables."""

import ctypes
import os
import re
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

Call = Callable[[], Any]

MB = 10**6
HAS_GPU = bool(tf.config.list_physical_devices("GPU"))
DEVICE = "GPU" if HAS_GPU else "CPU"
_THREADS = len(os.sched_getaffinity(0))
_helpers = ThreadPoolExecutor(_THREADS)
tf.get_logger().setLevel("ERROR")  # Each case traces anew, which TensorFlow warns of.


def wait_for_device() -> None:
    """A call returns before a GPU has done its work."""
    if HAS_GPU:
        tf.test.experimental.sync_devices()


def race(calls: Mapping[str, Call], rounds: int = 15, burst: float = 0.02) -> dict[str, float]:
    """Median milliseconds for each call, which includes dropping its result.

    Contenders take turns in bursts, so that noise on the machine reaches them all.
    """
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(0.01)  # For the last contender's threads to stop spinning.
            call()
            wait_for_device()
            times: list[float] = []
            stop = time.perf_counter() + burst
            while (start := time.perf_counter()) < stop or not times:
                call()
                wait_for_device()
                times.append(time.perf_counter() - start)
            samples[name].append(statistics.median(times))
    return {name: statistics.median(times) * 1000 for name, times in samples.items()}


def traced(function: Callable[..., Any], *inputs: Any, xla: bool = False) -> Call:
    graph = tf.function(function, autograph=False, jit_compile=xla).get_concrete_function(*inputs)
    return lambda: graph(*inputs)


def memset(size: int, byte: int = 0) -> Call:
    """The floor: a warm `memset` of `size` bytes, on every core."""
    parts = np.array_split(np.ones(size, np.uint8), _THREADS)
    return lambda: list(_helpers.map(lambda x: ctypes.memset(x.ctypes.data, byte, x.size), parts))


def resident(field: str) -> float:
    """This process's memory in MB: now with "RSS", or at its peak with "HWM"."""
    (found,) = re.findall(rf"Vm{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found) * 1024 / MB


def memory(at_peak: bool) -> float:
    """MB in use on the GPU if there is one, or else in this process."""
    if HAS_GPU:
        used = tf.config.experimental.get_memory_info("GPU:0")
        return used["peak" if at_peak else "current"] / MB
    return resident("HWM" if at_peak else "RSS")


def check_agree(calls: Mapping[str, Call], error: float = 0) -> None:
    """Stops unless all calls give the same arrays, to that share of each one's largest value."""
    results = ((name, tf.nest.flatten(call())) for name, call in calls.items())
    first, expected = next(results)
    for name, actual in results:
        for x, y in zip(map(np.asarray, actual), map(np.asarray, expected), strict=True):
            if x.shape != y.shape or not (
                np.abs(x - y).max() <= error * np.abs(y).max() if error else np.array_equal(x, y)
            ):
                raise SystemExit(f"{name} and {first} disagree")


def print_table(title: str, rows: Mapping[str, Mapping[str, Any]]) -> None:
    """Prints Markdown, with three or more figures to a number."""

    def cell(x: Any) -> str:
        return f"{x:,.{(x < 100) + (x < 10) + (x < 1)}f}" if isinstance(x, float) else str(x)

    if not rows:
        return
    header = list({key: None for row in rows.values() for key in row})
    print(f"\n{title}\n\n| | {' | '.join(header)} |\n|---|{'--:|' * len(header)}")
    for name, row in rows.items():
        print("|", " | ".join([name, *(cell(row.get(key, "")) for key in header)]), "|", flush=True)
