"""Whether our kernels can launch on the visible GPUs, and one warning if not."""

import ctypes
import functools
import warnings

import tensorflow as tf

from . import library
from .callers import is_for_onnx
from .loader import rebuild_command
from .tf_private import is_saving

cuda_architectures = library.function("CudaArchitectures", ctypes.c_char_p, otherwise=b"")
# Why our kernels cannot launch on the GPU of that ordinal, or None if they can.
cuda_problem = library.function("CudaProbe", ctypes.c_char_p, ctypes.c_int, otherwise=b"no library")


def gpu_problems() -> dict[str, bytes | None]:
    """For each visible GPU, why our kernels cannot launch on it, or None."""
    return {
        gpu.name: cuda_problem(int(gpu.name.rpartition(":")[2]))
        for gpu in tf.config.get_visible_devices("GPU")
    }


def _warn(cause: str, cure: str) -> None:
    warnings.warn(
        f"tf_onehot will use TensorFlow's kernels on the GPU, which are right but no faster: "
        f"{cause}. To use its own, {cure}:\n  TF_ONEHOT_CUDA=1 {rebuild_command()}",
        RuntimeWarning,
        stacklevel=1,
    )


@functools.cache
def warn_if_built_without_cuda() -> None:
    """Repeats the build's own notice, which pip hides. Touches no GPU."""
    if library.ops and not cuda_architectures() and tf.config.get_visible_devices("GPU"):
        _warn("it was built without CUDA", "put nvcc 12 or 13 on PATH and run")


@functools.cache
def gpus_are_usable() -> bool:
    warn_if_built_without_cuda()
    problem = next(filter(None, gpu_problems().values()), None)
    if problem and cuda_architectures():
        _warn(problem.decode(), "update the driver, or put an nvcc that suits it on PATH and run")
    return problem is None


def is_traced_for_a_gpu() -> bool:
    """Whether a GPU is visible. What is saved or converted has the same form on every machine."""
    return bool(tf.config.get_visible_devices("GPU")) and not (is_saving() or is_for_onnx())


def runs_stock_on_a_gpu() -> bool:
    """Whether a visible GPU lacks our kernels, so that the encoders' stock forms will run on it."""
    return not gpus_are_usable() and is_traced_for_a_gpu()
