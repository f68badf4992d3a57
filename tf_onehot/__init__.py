"""Faster Keras models on categories: one-hot encoders, with losses, metrics and optimizers.

A one-hot that feeds a `Dense` is never built. Saved graphs hold only TensorFlow's own ops, so they
compile with XLA and run without this package.

>>> tf_onehot.one_hot([2, 0], 3).numpy().tolist()
[[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]

Where to start:
    layers.OneHotTable: Encodes the raw columns of a frame, inside a model.
    one_hot, multi_hot, one_hot_columns, one_hot_chars: Encode ids, bags of ids or letters.
    losses, metrics: Take labels as ids, and ignore padding.
    optimizers: Update only the rows that a batch reads.
    accelerate: Speeds up a model that uses Keras's own encoders.
    explain: Says why a model gained nothing.
"""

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
