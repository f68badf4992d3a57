"""Times PyTorch and JAX, where they import, on the cases in gpu_bench's CSV.

Needs no TensorFlow, so it runs as a script rather than as part of its package.
"""

import csv
import importlib.util
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# A peer gives its call, and a way to wait for a result.
Peer = tuple[Callable[[], Any], Callable[[Any], Any]]
BURST = 20


def with_torch(prefix: int, depth: int, suffix: int, dtype: str, device: str) -> Peer | None:
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        return None
    ids = torch.randint(depth, (prefix, 1, suffix), device=device)
    options = {"dtype": getattr(torch, dtype), "device": device}
    return (
        lambda: torch.zeros(prefix, depth, suffix, **options).scatter_(1, ids, 1),
        lambda _: getattr(torch, device).synchronize(),
    )


def with_jax(prefix: int, depth: int, suffix: int, dtype: str, device: str) -> Peer | None:
    import jax

    if jax.default_backend() != ("gpu" if device == "cuda" else device):
        return None
    ids = jax.random.randint(jax.random.key(0), (prefix, suffix), 0, depth)
    encode = jax.jit(lambda x: jax.nn.one_hot(x, depth, dtype=dtype, axis=1))
    return lambda: encode(ids), jax.block_until_ready


def rate(call: Callable[[], Any], wait: Callable[[Any], Any]) -> float:
    """GB/s by the wall clock, which for small cases is mostly the peer's Python."""
    wait(result := call())
    size = result.nbytes
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        for _ in range(BURST):
            result = call()
        wait(result)
        seconds.append((time.perf_counter() - start) / BURST)
    return size / statistics.median(seconds) / 1e9


def main(path: str, device: str = "cuda") -> None:
    peers = {"torch": with_torch, "jax": with_jax}
    print(f"\n{'GB/s written':26} {'tf_onehot':>9}", *(f"{name:>9}" for name in peers))
    with open(path, newline="") as file:
        for name, prefix, depth, suffix, dtype, ours in csv.reader(file):
            cells, behind = [], False
            for module, make in peers.items():
                case = (int(prefix), int(depth), int(suffix), dtype, device)
                peer = make(*case) if importlib.util.find_spec(module) else None
                theirs = rate(*peer) if peer else 0.0
                cells.append(f"{theirs:9.1f}" if peer else f"{'absent':>9}")
                behind |= theirs > float(ours)
            print(f"{name:26} {float(ours):9.1f}", *cells, " MISSED a peer" * behind)


if __name__ == "__main__":
    main(*sys.argv[1:])
