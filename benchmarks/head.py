"""A wide last `Dense` with its loss and all gradients: fused, unfused, and Keras's and PyTorch's.

Each way has a process of its own, for its peak memory. The processes take turns at their steps.
"""

import importlib.util
import json
import statistics
import subprocess
import sys
import time
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_onehot

from .timing import DEVICE, HAS_GPU, Call, memory, print_table, traced, wait_for_device

WIDTH, CLASSES, IGNORED = 256, 64_000, -100
# The number of positions, and the share of them that count.
CASES = [(4096, 1.0), (4096, 0.15)]
FUSED, UNFUSED, KERAS, TORCH = "fused", "unfused", "Keras", "PyTorch, chunked"


def _arrays(positions: int, share: float) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    labels = np.where(rng.random(positions) < share, rng.integers(CLASSES, size=positions), IGNORED)
    shapes = (positions, WIDTH), (WIDTH, CLASSES), CLASSES
    return [labels, *(rng.standard_normal(shape, np.float32) / 4 for shape in shapes)]


def _in_tensorflow(way: str, xla: bool, arrays: list[np.ndarray]) -> Call:
    options: Any = {"fuse": True} if way == FUSED else {}
    kinds = keras if way == KERAS else tf_onehot
    loss = kinds.losses.SparseCategoricalCrossentropy(True, IGNORED, **options)

    def step(labels: tf.Tensor, *trained: tf.Tensor) -> Any:
        hidden, matrix, bias = trained
        with tf.GradientTape() as tape:
            tape.watch(trained)
            value = loss(labels, tf.nn.bias_add(hidden @ matrix, bias))
        return value, *tape.gradient(value, trained)

    return traced(step, *map(tf.constant, arrays), xla=xla)


def _in_torch(arrays: list[np.ndarray]) -> Call:
    torch: Any = importlib.import_module("torch")
    labels, hidden, matrix, bias = map(torch.from_numpy, arrays)
    trained = [x.requires_grad_() for x in (hidden, matrix.T.contiguous(), bias)]
    options = torch.nn.LinearCrossEntropyOptions()

    def step() -> Any:
        value = torch.nn.functional.linear_cross_entropy(
            *trained[:2], labels, linear_bias=trained[2], ignore_index=IGNORED, options=options
        )
        return value.detach(), *torch.autograd.grad(value, trained)

    return step


def _work(way: str, xla: bool, positions: int, share: float) -> None:
    """Takes a step for each line that it is sent."""
    arrays = _arrays(positions, share)
    step = _in_torch(arrays) if way == TORCH else _in_tensorflow(way, xla, arrays)
    before = memory(at_peak=False)
    for _ in sys.stdin:
        start, results = time.perf_counter(), step()
        wait_for_device()
        seconds, peak = time.perf_counter() - start, memory(at_peak=True) - before
        # Sizes of the loss and of the two smaller gradients, which take no memory to find.
        sizes = [float(np.abs(np.asarray(results[i])).sum()) for i in (0, 1, 3)]
        del results
        print(json.dumps([seconds, peak, sizes]), flush=True)


def _race(ways: list[str], *case: Any) -> dict[str, float]:
    def ask(worker: Any) -> Any:
        print(file=worker.stdin, flush=True)
        return json.loads(worker.stdout.readline())

    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-m", "benchmarks.head"]
    workers = {way: subprocess.Popen([*command, json.dumps([way, *case])], **pipes) for way in ways}
    first, *turns = [{way: ask(worker) for way, worker in workers.items()} for _ in range(4)]
    for way, worker in workers.items():
        worker.communicate()
        if not np.allclose(first[way][2], first[FUSED][2], 1e-3):
            raise SystemExit(f"{way} and {FUSED} disagree")
    times = {way: 1000 * statistics.median(turn[way][0] for turn in turns) for way in ways}
    return times | {f"{way}, MB": turns[-1][way][1] for way in ways}


if __name__ == "__main__" and sys.argv[1:]:
    _work(*json.loads(sys.argv[1]))
elif __name__ == "__main__":
    rows = {}
    for xla in (False, True):
        others = [TORCH] if importlib.util.find_spec("torch") and not (xla or HAS_GPU) else []
        for positions, share in CASES:
            name = f"{positions:,} positions, {share:.0%} count{', XLA' * xla}"
            rows[name] = _race([FUSED, UNFUSED, KERAS, *others], xla, positions, share)
        rows[f"8,192 positions, 100% count{', XLA' * xla}"] = _race([FUSED], xla, 8192, 1.0)
    print_table(
        f"Milliseconds and peak memory on the {DEVICE} for the loss and its gradients", rows
    )
