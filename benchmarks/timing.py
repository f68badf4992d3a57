"""Side-by-side timing, the memory floor, and tables."""

import ctypes
import math
import os
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

Call = Callable[[], Any]

MB = 10**6
LARGE = 32 * MB
THREADS = len(os.sched_getaffinity(0))

# Long enough for the last contender's threads to stop spinning.
_SETTLE_SECONDS = 0.01
# Until then, most calls try a way to store the result.
_TRIAL_CALLS = 22
_helpers = ThreadPoolExecutor(THREADS)


def finish_trials(call: Call) -> None:
    """Calls one of our encoders until it has found how best to store its result."""
    for _ in range(_TRIAL_CALLS):
        call()


def race(calls: Mapping[str, Call], rounds: int = 15, burst: float = 0.02) -> dict[str, float]:
    """Median microseconds for each call, which includes dropping its result.

    Contenders take turns in bursts, so that noise on the machine reaches them all.
    """
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(_SETTLE_SECONDS)
            call()
            times: list[float] = []
            stop = time.perf_counter() + burst
            while (start := time.perf_counter()) < stop or not times:
                call()
                times.append(time.perf_counter() - start)
            samples[name].append(statistics.median(times))
    return {name: statistics.median(times) * 1e6 for name, times in samples.items()}


def floor(size: int, threads: int = THREADS, read: np.ndarray | None = None) -> Call:
    """A warm memset of `size` bytes on `threads` threads, each first reading its part of `read`."""
    outputs = np.array_split(np.ones(size, np.uint8), threads)
    inputs = np.array_split(np.ravel([] if read is None else read).view(np.uint8), threads)

    def share(i: int) -> None:
        if read is not None:
            inputs[i].max(initial=0)
        ctypes.memset(outputs[i].ctypes.data, 0, outputs[i].size)

    def call() -> None:
        others = [_helpers.submit(share, i) for i in range(1, threads)]
        share(0)
        for other in others:
            other.result()

    return call


def check_same(calls: Mapping[str, Call], expected: Any) -> None:
    """Stops the benchmark unless every call gives `expected`."""
    expected = np.asarray(expected)
    for name, call in calls.items():
        result = np.asarray(call())
        if result.dtype != expected.dtype or not np.array_equal(result, expected):
            raise SystemExit(f"{name} gave a wrong result")


def check_close(calls: Mapping[str, Call], reference: str, error: float = 1e-3) -> None:
    """Stops the benchmark unless all calls give the same arrays, to that share of the largest."""
    expected = calls[reference]()
    for name in calls.keys() - {reference}:
        for pair in zip(calls[name](), expected, strict=True):
            actual, wanted = (np.asarray(x).astype(np.float64) for x in pair)
            if not np.abs(actual - wanted).max() <= error * np.abs(wanted).max():
                raise SystemExit(f"{name} gave a wrong result")


def geometric_mean(values: Iterable[float]) -> float:
    return math.exp(statistics.fmean(map(math.log, values)))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Prints Markdown, with three or more figures to a number."""

    def cell(value: Any) -> str:
        if not isinstance(value, float):
            return str(value)
        return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"

    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        cells = (text.ljust(width) for text, width in zip(line, widths, strict=True))
        print("|", " | ".join(cells), "|", flush=True)


def print_cases(title: str, results: Mapping[str, Mapping[str, float]]) -> None:
    """A row for each case, and a column for each contender."""
    rows = [[name, *times.values()] for name, times in results.items()]
    print_table(title, ["case", *next(iter(results.values()))], rows)


def report(claim: str, figure: float, met: bool) -> None:
    print(f"{'met   ' if met else 'MISSED'} {claim}: {figure:.2f}", flush=True)
