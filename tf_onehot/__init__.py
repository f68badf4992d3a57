"""Fast, exact one-hot, multi-hot and column encoders for TensorFlow."""

from . import layers, losses, metrics, optimizers, raw_ops
from ._encode.chars import one_hot_chars
from ._encode.columns import one_hot_columns
from ._encode.multi_hot import multi_hot
from ._encode.one_hot import one_hot
from ._encode.ones import ones
from ._encode.to_indices import to_indices
from ._fusion.explain import explain
from ._runtime.buffers import release_memory
from ._runtime.counters import kernel_runs
from ._runtime.switches import accelerate
from .layers._grow import grow

__version__ = "0.3.0"

__all__ = [
    "accelerate",
    "explain",
    "grow",
    "kernel_runs",
    "layers",
    "losses",
    "metrics",
    "multi_hot",
    "one_hot",
    "one_hot_chars",
    "one_hot_columns",
    "ones",
    "optimizers",
    "raw_ops",
    "release_memory",
    "to_indices",
]
