"""The Keras masks that layers give.

Each is an operation, so that a model can record and save it. Keras's own `not_equal` would
convert the ids or `ignore_index`, and has no way to measure a string.
"""

from typing import Any

import keras
import tensorflow as tf

from .._args.inputs import flat_values, with_flat_values
from .._encode.chars import is_filled
from .._stock.classes import widen
from .._stock.strict import allowed_ids
from ._base import public


def _both(own: Any, incoming: Any) -> Any:
    """An incoming mask may lack some of the last axes."""
    if incoming is None:
        return own
    incoming = tf.cast(incoming, tf.bool)
    for _ in range(own.shape.rank - incoming.shape.rank if own.shape.rank else 0):
        incoming = tf.expand_dims(incoming, -1)
    return own & incoming


@public
class IdsMask(keras.Operation):
    """Leaves out `ignore_index`. With `squeeze`, it drops a last dimension of 1."""

    def __init__(self, ignore_index: int | None, squeeze: bool, name: str | None = None) -> None:
        super().__init__(name=name)
        self.ignore_index, self.squeeze = ignore_index, squeeze

    def call(self, ids: Any, incoming: Any = None) -> Any:
        values = flat_values(ids)
        kept = tf.ones(tf.shape(values), tf.bool)
        for ignored in allowed_ids(self.ignore_index, values.dtype):
            kept = tf.not_equal(widen(values), ignored)
        mask = _both(with_flat_values(ids, kept), incoming)
        return with_flat_values(mask, tf.squeeze(flat_values(mask), -1)) if self.squeeze else mask

    def compute_output_spec(self, ids: keras.KerasTensor, incoming: Any = None) -> Any:
        shape = ids.shape[:-1] if self.squeeze else ids.shape
        return keras.KerasTensor(shape, "bool", ragged=ids.ragged)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "ignore_index": self.ignore_index, "squeeze": self.squeeze}


@public
class CharsMask(keras.Operation):
    """Leaves out the padding after each string."""

    def __init__(self, length: int | None, name: str | None = None) -> None:
        super().__init__(name=name)
        self.length = length

    def call(self, strings: Any, incoming: Any = None) -> Any:
        filled = is_filled(flat_values(strings), self.length)
        return _both(with_flat_values(strings, filled), incoming)

    def compute_output_spec(self, strings: keras.KerasTensor, incoming: Any = None) -> Any:
        return keras.KerasTensor((*strings.shape, self.length), "bool", ragged=strings.ragged)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "length": self.length}
