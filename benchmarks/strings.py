"""`one_hot_chars` on DNA reads, from a tensor of strings to float32."""

from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf

import tf_onehot

from .timing import MB, check_same, floor, print_cases, race, report

CASES = {"128 reads of 16,384": (128, 16384), "100,000 reads of 150": (100000, 150)}
_BASES = np.array(["ACGT".find(chr(byte).upper()) for byte in range(256)], np.int8)


def random_reads(count: int, length: int) -> list[bytes]:
    letters = np.frombuffer(b"ACGT" * 20 + b"acgtN", np.uint8)
    return [row.tobytes() for row in np.random.default_rng(0).choice(letters, (count, length))]


def by_ids(one_hot: Callable[..., tf.Tensor], length: int, reads: tf.Tensor) -> tf.Tensor:
    codes = tf.io.decode_raw(reads, tf.uint8, fixed_length=length)
    return one_hot(tf.gather(_BASES, tf.cast(codes, tf.int32)), 4)


def _measure(count: int, length: int) -> dict[str, float]:
    reads = tf.constant(listed := random_reads(count, length))
    rows = (_BASES[:, None] == np.arange(4)).astype(np.float32)
    codes = np.frombuffer(b"".join(listed), np.uint8).reshape(count, length)
    calls = {
        "ours": partial(tf_onehot.one_hot_chars, reads, "ACGT"),
        "ours, graph": partial(tf.function(lambda x: tf_onehot.one_hot_chars(x, "ACGT")), reads),
        "ids, our one_hot": partial(tf.function(partial(by_ids, tf_onehot.one_hot, length)), reads),
        "ids, tf.one_hot": partial(tf.function(partial(by_ids, tf.one_hot, length)), reads),
        "NumPy": partial(rows.take, codes, axis=0),
    }
    check_same(calls, expected := rows[codes])
    times = race({**calls, "memset": floor(expected.nbytes)}, rounds=9)
    return {"MB": expected.nbytes / MB, **{name: time / 1000 for name, time in times.items()}}


def run() -> dict[str, dict[str, float]]:
    results = {name: _measure(*shape) for name, shape in CASES.items()}
    print_cases("Milliseconds per call", results)
    print()
    for name, times in results.items():
        gain = times["ids, our one_hot"] / times["ours, graph"]
        report(f"{name}: at least 5× going by ids", gain, gain >= 5)
        gain = times["NumPy"] / times["ours"]
        report(f"{name}: at least 2× NumPy", gain, gain >= 2)
        cost = times["ours"] / times["memset"]
        report(f"{name}: within 1.5× of memset", cost, cost <= 1.5)
    return results
