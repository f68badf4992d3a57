"""The library, if there is one: its ops, and its C functions."""

import ctypes
from collections.abc import Callable
from typing import Any

from .loader import load

# Without a library the first two are None, and the third says why.
path, ops, absence = load()
_c = path and ctypes.CDLL(str(path))


def function(name: str, result: Any, *arguments: Any, otherwise: Any = None) -> Callable[..., Any]:
    """A function of cc/tf/c_api.cc. Without the library, calling it just gives `otherwise`."""
    if not _c:
        return lambda *_: otherwise
    return ctypes.CFUNCTYPE(result, *arguments)((f"TfOnehot{name}", _c))
