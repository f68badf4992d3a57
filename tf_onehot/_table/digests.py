"""Ties stored weights to the categories, means and edges that they were trained on."""

import dataclasses
import gc
import json
import types
import weakref
from typing import Any

import numpy as np
import tensorflow as tf

from .encoder import Encoder
from .layout import Layout, Source
from .lookups import Words
from .numbers import Number

_KEY = "digests"  # In a weights file. Formats 1 and 2 have none.
_REMEDY = (
    "Each weight would go to another category. Load the whole model from a `.keras` file, or "
    "adapt the table on the data, and with the options, that it was trained with."
)


class Digests(tf.Module, tf.train.experimental.PythonState):
    """Each column's name and digest, as JSON in a weights file or a `tf.train.Checkpoint`.

    The table may be adapted before they are loaded, or after. The digest of a column of numbers
    is all that was learned of it, and replaces the table's own.

    Attributes:
        lookups: The table's. An export finds them here, and a checkpoint with no digests has
            this object all the same, so it still matches.
        graphs: Those that hold what was learned, which cannot be replaced while they last.
    """

    def __init__(self) -> None:
        super().__init__()
        self.lookups: list[Words] = []
        self.encoder, self._loaded = Encoder(Layout()), "[]"
        self.graphs: weakref.WeakSet[tf.Graph] = weakref.WeakSet()
        self._last_read = types.SimpleNamespace(store=None, text="[]")

    @property
    def layout(self) -> Layout:
        return self.encoder.layout

    def accept(self, layout: Layout) -> None:
        """Takes the table's new columns, unless weights for others were loaded."""
        self.encoder = Encoder(_as_loaded(layout, self._loaded, may_change=True))
        self.lookups = self.encoder.words

    def serialize(self) -> str:
        parts = (*self.layout.columns, *self.layout.crosses)
        return json.dumps([[each.name, each.digest] for each in parts]) if parts else self._loaded

    def deserialize(self, string_value: str) -> None:
        if self.graphs and string_value not in ("[]", self.serialize()):
            gc.collect()  # Keras builds a subclassed model in a graph that it then drops.
        layout = _as_loaded(self.layout, string_value, may_change=not self.graphs)
        self._loaded = string_value
        if layout != self.layout:
            self.accept(layout)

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


def _shape(number: Number) -> tuple[Any, ...]:
    return number.precision, number.size, number.scale and number.scale.has_gaps


def _are_close(a: Number, b: Number) -> bool:
    """Whether they differ only as sums in another order do."""
    if a.edges != b.edges or not (a.scale and b.scale):
        return (a.edges, a.scale) == (b.edges, b.scale)
    return np.allclose(a.scale[:2], b.scale[:2], rtol=1e-14, atol=1e-7 * a.scale.deviation)


def _restored(own: Any, digest: Any, may_change: bool) -> Source:
    if own.digest == digest:
        return own
    learned, remedy = "categories", _REMEDY
    if isinstance(own, Number) and isinstance(digest, dict):
        saved, learned = Number.from_config(own.name, digest), "mean, deviation and bins"
        if _shape(saved) == _shape(own):
            if may_change or _are_close(saved, own):
                return saved if may_change else own
            remedy = "A graph holds its own: load the weights before the model is first run."
        elif saved.edges is not None and saved.size != own.size:
            remedy = f"Give `bins` the saved edges for it, {list(saved.edges)}."
    raise ValueError(
        f"column {own.name!r} must have the {learned} that its weights were saved with, "
        f"got others. {remedy}"
    )


def _as_loaded(layout: Layout, loaded: str, may_change: bool) -> Layout:
    """`layout`, with the numbers that were loaded. Raises if it differs in more."""
    saved, own = json.loads(loaded), (*layout.columns, *layout.crosses)
    if not (saved and own):
        return layout
    if (wanted := [name for name, _ in saved]) != (given := [each.name for each in own]):
        raise ValueError(
            f"the table must have the columns that its weights were saved with, {wanted}, "
            f"got {given}. {_REMEDY}"
        )
    parts = [_restored(x, digest, may_change) for x, (_, digest) in zip(own, saved, strict=True)]
    return dataclasses.replace(layout, columns=tuple(parts[: len(layout.columns)]))
