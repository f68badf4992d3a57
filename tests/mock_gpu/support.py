"""What the mock has done."""

import contextlib
import ctypes
import os

from tf_onehot._runtime import library

_device = ctypes.CDLL(os.environ["TF_PLUGGABLE_DEVICE_LIBRARY_PATH"])
_launches = ctypes.CDLL(str(library.path)).TfOnehotMockLaunches
for _counter in (_launches, _device.MockCopies, _device.MockMislabelled, _device.MockBytesToHost):
    _counter.restype = ctypes.c_int64


def _totals():
    return {
        "GPU:0": _launches(0),
        "GPU:1": _launches(1),
        "copies": _device.MockCopies(),
        "mislabelled": _device.MockMislabelled(),
        "bytes to host": _device.MockBytesToHost(),
    }


@contextlib.contextmanager
def watching():
    """Gives a dict that afterwards has the launches on each GPU, and what was copied."""
    before, seen = _totals(), {}
    yield seen
    seen.update({name: total - before[name] for name, total in _totals().items()})


def launches(seen):
    return {name: count for name, count in seen.items() if name.startswith("GPU") and count}
