"""Which kernels ran."""

import ctypes

from . import library
from .signature import declared

_runs_of = library.function("KernelRuns", ctypes.c_int64, ctypes.c_char_p, otherwise=0)


def kernel_runs() -> dict[str, int]:
    """How often each op of ours has run in this process. Without the library, all are 0.

    TensorFlow's ops give the same results wherever ours cannot run, so this shows which did.

    >>> before = tf_onehot.kernel_runs()["TfOnehot>OneHot"]
    >>> _ = tf_onehot.one_hot([0, 2], 3)
    >>> tf_onehot.kernel_runs()["TfOnehot>OneHot"] - before
    1
    """
    return {op: _runs_of(op.encode()) for op in sorted(declared)}
