"""Fast, exact one-hot, multi-hot and column encoders for TensorFlow."""

from . import layers, raw_ops
from ._columns import one_hot_columns
from ._library import accelerate, release_memory
from ._multi_hot import multi_hot
from ._one_hot import one_hot
from ._ones import ones

__all__ = [
    "accelerate",
    "layers",
    "multi_hot",
    "one_hot",
    "one_hot_columns",
    "ones",
    "raw_ops",
    "release_memory",
]
