"""Ties stored weights to the categories, means and edges that they were trained on."""

import json
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from .kinds.base import MISMATCH_REMEDY, weights_mismatch
from .layout import Layout
from .lookups import Words

_KEY = "digests"  # In a weights file. Formats 1 and 2 have none.
NO_DIGESTS = "[]"


def digests_of(layout: Layout) -> str:
    """Each column's and each cross's name and digest, as JSON."""
    parts: list[Any] = [*layout.columns, *layout.crosses]
    return json.dumps([[each.name, each.digest] for each in parts])


def with_digests(layout: Layout, digests: str, may_change: bool) -> Layout:
    """`layout` with the means, deviations and edges of `digests`. Raises if it differs in more."""
    saved, own = json.loads(digests), (*layout.columns, *layout.crosses)
    if not (saved and own):
        return layout
    if (wanted := [name for name, _ in saved]) != (given := [each.name for each in own]):
        raise ValueError(
            f"the table must have the columns that its weights were saved with, {wanted}, "
            f"got {given}. {MISMATCH_REMEDY}"
        )
    columns = tuple(
        column if column.digest == digest else column.with_digest(digest, may_change)
        for column, (_, digest) in zip(layout.columns, saved, strict=False)
    )
    for cross, (_, digest) in zip(layout.crosses, saved[len(columns) :], strict=True):
        if cross.digest != digest:
            raise weights_mismatch(cross.name, "categories")
    return Layout.of(columns, {cross.members: cross.size for cross in layout.crosses})


class Digests(tf.Module, tf.train.experimental.PythonState):
    """Carries a table's digests to and from weights files and checkpoints.

    Attributes:
        lookups: The table's. An export finds them here, and a checkpoint with no digests has
            this object all the same, so it still matches.
    """

    def __init__(self, get: Callable[[], str], put: Callable[[str], None]) -> None:
        super().__init__()
        self.lookups: list[Words] = []
        self._get, self._put = get, put
        self._last_read = types.SimpleNamespace(store=None, text=NO_DIGESTS)

    def serialize(self) -> str:
        return self._get()

    def deserialize(self, string_value: str) -> None:
        self._put(string_value)

    def save(self, store: Any) -> None:
        store[_KEY] = np.frombuffer(self.serialize().encode(), np.uint8)

    def load(self, store: Any) -> dict[str, Any]:
        """Checks the digests in a layer's part of a weights file, and returns the rest of that."""
        rest = {key: store[key] for key in store.keys()}  # noqa: SIM118
        if _KEY in rest:
            text = np.asarray(rest.pop(_KEY)).tobytes().decode()
            self._last_read = types.SimpleNamespace(store=store, text=text)
        # After an error, Keras tries the layer's other paths, where the same file has nothing.
        self.deserialize(self._last_read.text if store is self._last_read.store else NO_DIGESTS)
        return rest
