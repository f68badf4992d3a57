"""The library's cache of output buffers."""

import ctypes
import os

from . import library

_DEFAULT_CACHE_MB = 1024

idle_bytes = library.function("IdleBytes", ctypes.c_size_t, otherwise=0)
_release = library.function("ReleaseMemory", None)


def release_memory() -> None:
    """Hands idle output buffers back to the system. Live tensors are untouched.

    The memory of a large result is kept for the next call, up to `TF_ONEHOT_CACHE_MB` in all.

    >>> tf_onehot.release_memory()
    """
    _release()


def _read_cache_mb() -> int:
    text = os.environ.get("TF_ONEHOT_CACHE_MB", "").strip() or str(_DEFAULT_CACHE_MB)
    if not text.isdecimal():
        raise ValueError(
            f"TF_ONEHOT_CACHE_MB must be a whole number of MiB, 0 or more, got {text!r}"
        )
    return int(text)


cache_mb = _read_cache_mb()
library.function("SetCacheLimit", None, ctypes.c_size_t)(min(cache_mb << 20, 2**62))
