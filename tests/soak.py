"""Many threads, changing sizes, held results and in-place consumers: `make soak`."""

import argparse
import ctypes
import os
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

THREADS = 8
HELD = 3
LARGEST_MB = 48
CAP_MB = 128
# TensorFlow's own growth, and the temporaries of the checks.
SLACK_MB = 100


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def verify(result, ids, on, off):
    """Every byte, with no array as large as the result."""
    values = np.asarray(memoryview(result))
    assert (values[np.arange(len(ids)), ids] == on).all(), "a hot element is wrong"
    step = max(1, 2**18 // values.shape[1])
    offs = sum(np.count_nonzero(values[i : i + step] == off) for i in range(0, len(ids), step))
    assert offs == values.size - len(ids), "a cold element is wrong"


def make_encoders():
    import tensorflow as tf

    import tf_onehot

    # Negation overwrites its input, so the buffer goes back to the cache full of junk.
    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.int32)])
    def in_place(ids, depth):
        return tf.negative(tf_onehot.one_hot(ids, depth, 2.0, 5.0))

    return [
        (tf_onehot.one_hot, 1, 0),
        (in_place, -2, -5),
        (lambda ids, depth: tf_onehot.multi_hot(ids[:, None], depth, counts=True), 1, 0),
        (lambda ids, depth: tf_onehot.one_hot_columns(ids[:, None], [depth]), 1, 0),
    ]


def churn(seed, encoders, deadline):
    """Returns the number of calls, and the most idle bytes seen."""
    from tf_onehot import release_memory
    from tf_onehot._runtime import buffers

    rng = np.random.default_rng(seed)
    held, calls, most_idle = {}, 0, 0
    while time.monotonic() < deadline:
        depth = int(rng.choice([21, 300, 5000]))
        rows = int(LARGEST_MB ** rng.uniform(-0.2, 1) * 2**18 / depth)
        ids = rng.integers(depth, size=rows, dtype=np.int32)
        encode, on, off = encoders[rng.integers(len(encoders))]
        slot = rng.integers(HELD)
        if slot in held:
            verify(*held.pop(slot))  # Nobody else may have written to it meanwhile.
        held[slot] = (encode(ids, depth), ids, on, off)
        verify(*held[slot])
        if rng.random() < 0.005:
            release_memory()
        calls, most_idle = calls + 1, max(most_idle, buffers.idle_bytes())
    return calls, most_idle


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120)
    seconds = parser.parse_args().seconds
    os.environ.update(TF_ONEHOT_CACHE_MB=str(CAP_MB), CUDA_VISIBLE_DEVICES="-1")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    # Or malloc keeps what the checks free in each thread, and hides our share.
    ctypes.CDLL(None).mallopt(-3, 1 << 17)  # M_MMAP_THRESHOLD
    encoders = make_encoders()
    for encode, *_ in encoders:
        encode(np.zeros(1, np.int32), 1)

    start = resident_mb()
    with ThreadPoolExecutor(THREADS) as pool:
        deadline = time.monotonic() + seconds
        results = list(pool.map(lambda seed: churn(seed, encoders, deadline), range(THREADS)))
    growth = resident_mb() - start
    calls, idle_mb = sum(n for n, _ in results), max(idle for _, idle in results) / 2**20
    assert calls > THREADS and 0 < idle_mb <= CAP_MB, (calls, idle_mb)
    assert growth <= CAP_MB + SLACK_MB, f"resident memory grew by {growth:.0f} MB"
    print(
        f"{calls:,} calls on {THREADS} threads: no wrong byte. Idle buffers peaked at "
        f"{idle_mb:.0f} MB of a {CAP_MB} MB cap; resident memory ended {growth:.0f} MB higher."
    )


if __name__ == "__main__":
    main()
