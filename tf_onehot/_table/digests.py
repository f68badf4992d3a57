"""Ties stored weights to the categories that they were trained on."""

import json
import types
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .lookups import Lookup
from .vocabulary import Vocabulary

_KEY = "digests"  # In a weights file. Formats 1 and 2 have none.
_REMEDY = (
    "Each weight would go to another category. Load the whole model from a `.keras` file, or "
    "adapt the table on the data, and with the options, that it was trained with."
)


class Digests(tf.Module, tf.train.experimental.PythonState):
    """Each column's name and digest, as JSON in a weights file or a `tf.train.Checkpoint`.

    The table may be adapted before they are loaded, or after.

    Attributes:
        lookups: The table's. An export finds them here, and a checkpoint with no digests has
            this object all the same, so it still matches.
    """

    def __init__(self) -> None:
        super().__init__()
        self.lookups: list[Lookup] = []
        self._own = self._loaded = "[]"
        self._last_read = types.SimpleNamespace(store=None, text="[]")

    def accept(self, columns: Sequence[Vocabulary]) -> None:
        """Takes the table's new columns, unless weights for others were loaded."""
        own = json.dumps([[each.name, each.digest] for each in columns])
        _compare(self._loaded, own)
        with tf.init_scope(), tf.device("CPU"):
            self._own, self.lookups = own, [each.make_lookup() for each in columns]

    def serialize(self) -> str:
        return self._loaded if self._own == "[]" else self._own

    def deserialize(self, string_value: str) -> None:
        _compare(string_value, self._own)
        self._loaded = string_value

    def save(self, store: Any) -> None:
        store[_KEY] = np.frombuffer(self.serialize().encode(), np.uint8)

    def load(self, store: Any) -> dict[str, Any]:
        """Checks the digests in a layer's part of a weights file, and returns the rest of that."""
        rest = {key: store[key] for key in store.keys()}  # noqa: SIM118
        if _KEY in rest:
            text = np.asarray(rest.pop(_KEY)).tobytes().decode()
            self._last_read = types.SimpleNamespace(store=store, text=text)
        # After an error, Keras tries the layer's other paths, where the same file has nothing.
        self.deserialize(self._last_read.text if store is self._last_read.store else "[]")
        return rest


def _compare(loaded: str, own: str) -> None:
    wanted, given = (dict(json.loads(text)) for text in (loaded, own))
    if not (wanted and given):
        return
    if list(wanted) != list(given):
        raise ValueError(
            f"the table must have the columns that its weights were saved with, {list(wanted)}, "
            f"got {list(given)}. {_REMEDY}"
        )
    for name in wanted:
        if wanted[name] != given[name]:
            raise ValueError(
                f"column {name!r} must have the categories that its weights were saved with, "
                f"got others. {_REMEDY}"
            )
