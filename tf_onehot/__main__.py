"""`python -m tf_onehot`: what a bug report needs, and a check of the kernel, if there is one."""

import ctypes
import platform
import sys
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from . import __version__, kernel_runs, one_hot
from ._runtime import buffers, library, switches
from ._runtime.gpus import cuda_architectures, gpu_problems
from ._runtime.tf_private import onednn_is_on

_HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")


def _facts() -> dict[str, object]:
    return {
        "tf_onehot": __version__,
        "library": library.path or f"none, so TensorFlow's kernels run, because {library.absence}",
        "TensorFlow": tf.__version__,
        "Keras": f"{keras.__version__} on {keras.backend.backend()}",
        "NumPy": np.__version__,
        "Python": platform.python_version(),
        "platform": platform.platform(),
        "oneDNN": "on" if onednn_is_on() else "off",
        "fusion": "on" if switches.current.fuse else "off",
    }


def _facts_of_the_library() -> dict[str, object]:
    architectures = cuda_architectures().decode().split(",")
    gpus = [f"{gpu}: {(why or b'usable').decode()}" for gpu, why in gpu_problems().items()]
    return {
        "vector path": library.function("VectorPath", ctypes.c_char_p)().decode(),
        "huge pages": _HUGE_PAGES.read_text().strip() if _HUGE_PAGES.exists() else "none",
        "buffer cache": f"{buffers.cache_mb} MiB",
        "CUDA architectures": " ".join(f"sm_{n[:-1]}" for n in architectures if n) or "none",
        "GPUs": "; ".join(gpus) or "none",
    }


def _check(encode: Callable[[tf.Tensor, int], tf.Tensor], device: str) -> str:
    ids = np.arange(-1, 6)
    before = kernel_runs()["TfOnehot>OneHot"]
    with tf.device(device):
        result = encode(tf.constant(ids), 5)
    if not np.array_equal(result, ids[:, None] == np.arange(5)):
        return "FAILED: wrong result"
    ran = kernel_runs()["TfOnehot>OneHot"] > before
    return "ok" if ran or not library.ops else "FAILED: our kernel did not run"


def main() -> int:
    devices = ["CPU"] + (["GPU"] if gpu_problems() and not any(gpu_problems().values()) else [])
    checks = {
        f"{'kernel' if library.ops else 'result'} on {device}, {mode}": _check(encode, device)
        for device in devices
        for mode, encode in (("eager", one_hot), ("graph", tf.function(one_hot)))
    }
    for name, value in {
        **_facts(),
        **(_facts_of_the_library() if library.ops else {}),
        **checks,
    }.items():
        print(f"{name + ':':22}{value}")
    return int(any(verdict != "ok" for verdict in checks.values()))


if __name__ == "__main__":
    sys.exit(main())
