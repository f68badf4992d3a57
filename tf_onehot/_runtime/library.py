"""The loaded library: its ops, and its process-wide settings."""

import ctypes
import functools
import os
from collections.abc import Callable
from typing import Any

from .loader import load
from .tf_private import registered_ops

_DEFAULT_CACHE_MB = 1024

path, ops = load()
_c = ctypes.CDLL(str(path))


def _function(name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    return ctypes.CFUNCTYPE(result, *arguments)((name, _c))


_runs_of = _function("TfOnehotKernelRuns", ctypes.c_int64, ctypes.c_char_p)
idle_bytes = _function("TfOnehotIdleBytes", ctypes.c_size_t)
vector_path = _function("TfOnehotVectorPath", ctypes.c_char_p)
cuda_architectures = _function("TfOnehotCudaArchitectures", ctypes.c_char_p)
# Why our kernels cannot launch on the GPU of that ordinal, or None if they can.
cuda_problem = _function("TfOnehotCudaProbe", ctypes.c_char_p, ctypes.c_int)


@functools.cache
def _our_ops() -> list[str]:
    return registered_ops("TfOnehot>")


def kernel_runs() -> dict[str, int]:
    """How often each op of ours has run in this process.

    Stock ops give the same results wherever ours cannot run, so this is how to see which did.

    >>> before = tf_onehot.kernel_runs()["TfOnehot>OneHot"]
    >>> _ = tf_onehot.one_hot([0, 2], 3)
    >>> tf_onehot.kernel_runs()["TfOnehot>OneHot"] - before
    1
    """
    return {op: _runs_of(op.encode()) for op in _our_ops()}


def accelerate(enabled: bool = True, *, fuse: bool = False) -> None:
    """Also runs plain `tf.one_hot` graph nodes on our kernel, with identical results.

    This speeds up existing SavedModels, and Keras's own layers, with no other edit.
    It affects graphs instantiated from now on: a function that has already been
    called keeps the kernel that it has. It is off by default.

    Args:
        enabled: False turns it off again, fusion included.
        fuse: Whether a stock one-hot or bincount that feeds a matrix product is fused into
            it, as our own encoders are. Sums are then rounded in another order.
    """
    _c.TfOnehotAccelerate(ctypes.c_bool(enabled), ctypes.c_bool(fuse))


def set_fusion(enabled: bool) -> None:
    """What TF_ONEHOT_FUSE sets, for graphs instantiated from now on."""
    _c.TfOnehotSetFusion(ctypes.c_bool(enabled))


def release_memory() -> None:
    """Hands idle output buffers back to the system. Live tensors are untouched."""
    _c.TfOnehotReleaseMemory()


def _read_cache_mb() -> int:
    text = os.environ.get("TF_ONEHOT_CACHE_MB", "").strip() or str(_DEFAULT_CACHE_MB)
    if not text.isdecimal():
        raise ValueError(
            f"TF_ONEHOT_CACHE_MB must be a whole number of MiB, 0 or more, got {text!r}"
        )
    return int(text)


cache_mb = _read_cache_mb()
_c.TfOnehotSetCacheLimit(ctypes.c_size_t(min(cache_mb << 20, 2**62)))


def _read_fuse() -> bool:
    text = os.environ.get("TF_ONEHOT_FUSE", "").strip() or "1"
    if text not in ("0", "1"):
        raise ValueError(f"TF_ONEHOT_FUSE must be 0 or 1, got {text!r}")
    return text == "1"


fuses = _read_fuse()
set_fusion(fuses)
