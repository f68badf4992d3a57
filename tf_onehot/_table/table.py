"""What a table knows of its columns, how it learns that, and how it encodes them."""

import gc
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from .._runtime.tf_private import EagerTensor, without_op_callbacks
from .adapt import learn
from .batches import batches
from .digests import NO_DIGESTS, Digests, digests_of, with_digests
from .encoder import Encoder
from .kinds.category import Vocabulary
from .kinds.tags import as_ragged, padded
from .labels import Targets
from .layout import Layout
from .options import Options
from .select import columns_of, rows_of, shapes_of


def _is_text_tensor(column: Any) -> bool:
    return isinstance(column, EagerTensor) and column.dtype == tf.string


class Table:
    """All of `OneHotTable` but its dealings with Keras.

    Attributes:
        digests: What checkpoints and exports must find, so the layer holds it too.
        is_in_use: Whether something relies on the ids, which then must not change.
    """

    def __init__(
        self, name: str, given: Sequence[Vocabulary], options: Options, dtype: tf.DType
    ) -> None:
        self._name, self.options, self._dtype = name, options, dtype
        self._given = {each.name: each for each in given}
        options.check_roles(list(self._given))
        if options.numeric and not dtype.is_floating:
            raise ValueError(f"`dtype` must be a float type for `numeric`, got {dtype.name}")
        self.digests, self.is_in_use = Digests(self._get_digests, self._put_digests), False
        self._encoder = Encoder(Layout())
        self._loaded = NO_DIGESTS  # Weights may be loaded before `adapt`, or after it.
        # What was learned cannot be replaced while a graph that holds it lasts.
        self._graphs: weakref.WeakSet[tf.Graph] = weakref.WeakSet()
        self._unnamed: list[str] = []  # The columns that `adapt` took by default.
        if given and not options.needs_data:
            self._take(Layout.from_config([each.get_config() for each in given], options))

    def _take(self, layout: Layout) -> None:
        if layout == self._encoder.layout:
            return
        if self.is_in_use:
            raise RuntimeError(
                "`adapt` must not change what a layer has learned once a model or a graph "
                "already uses it, or it was loaded: make a new layer"
            )
        self._use(with_digests(layout, self._loaded, may_change=True))

    def _use(self, layout: Layout) -> None:
        self._encoder = Encoder(layout)
        self.digests.lookups = self._encoder.words

    def _get_digests(self) -> str:
        return digests_of(self.layout) if self.is_ready else self._loaded

    def _put_digests(self, digests: str) -> None:
        if self._graphs and digests not in (NO_DIGESTS, self._get_digests()):
            gc.collect()  # Keras builds a subclassed model in a graph that it then drops.
        layout = with_digests(self._encoder.layout, digests, may_change=not self._graphs)
        self._loaded = digests
        if layout != self._encoder.layout:
            self._use(layout)

    @property
    def is_ready(self) -> bool:
        return bool(self._encoder.layout.columns)

    @property
    def layout(self) -> Layout:
        if not self.is_ready:
            way = "first" if self._given or self.options.special else "first, or give `categories`"
            raise RuntimeError(f"{self._name} is not adapted: call `adapt(data)` {way}")
        return self._encoder.layout

    def adapt(self, data: Any, columns: Any) -> None:
        with tf.device("CPU"):
            layout, unnamed = learn(data, columns, self._given, self.options, self._dtype)
            self._take(layout)
        self._unnamed = unnamed

    def select(self, data: Any, argument: str) -> dict[str, Any]:
        return columns_of(data, self.layout.names, argument, self.options.tags)

    def keys(self, selected: Mapping[str, Any], strict: bool) -> dict[str, Any]:
        """A tensor for each column. Tags are ragged, unless they were given padded."""
        # The lookups are on the CPU. A NaN is a missing value here, and no numerical fault.
        with tf.device("CPU"), without_op_callbacks():
            return {
                x.name: x.keys_of(selected[x.name], strict, self._dtype)
                for x in self.layout.columns
            }

    def as_tensors(self, data: Any, strict: bool) -> dict[str, tf.Tensor]:
        keys = self.keys(self.select(data, "data"), strict)
        with tf.device("CPU"):
            return {name: padded(x) for name, x in keys.items()}

    def encode(self, keys: Mapping[str, Any], dtype: tf.DType, strict: bool, sparse: bool) -> Any:
        if not tf.executing_eagerly():
            self._graphs.add(tf.compat.v1.get_default_graph())
        with without_op_callbacks():
            return self._encoder(keys, dtype, strict, sparse)

    def as_dataset(
        self, data: Any, labels: Any, sample_weight: Any, strict: bool, **cutting: Any
    ) -> tf.data.Dataset:
        selected, tags = self.select(data, "data"), self.options.tags
        if not (shape := rows_of(shapes_of(selected, tags), tags)) or shape[0] is None:
            raise ValueError(f"`data` must have columns of known length, got shape {shape}")
        if labels is None and sample_weight is not None:
            raise ValueError("`sample_weight` needs `labels`, got none")
        # Text is checked for its spelling only where it is not a tensor.
        arrays = {name: x.numpy() for name, x in selected.items() if _is_text_tensor(x)}
        keys = self.keys(selected | arrays, strict)
        with tf.device("CPU"):
            keys |= {name: as_ragged(keys[name]) for name in tags}
            reader = Targets(data, keys, self._unnamed)
            given = {"labels": labels, "sample_weight": sample_weight}
            targets = tuple(reader.read(x, name) for name, x in given.items() if x is not None)
            return batches(keys, targets, **cutting)

    def get_config(self) -> dict[str, Any]:
        columns = self._encoder.layout.columns or self._given.values()
        return {
            **self.options.get_config(),
            "columns": [each.get_config() for each in columns],
            "is_given": bool(self._given),
            "is_ready": self.is_ready,
            "unnamed": list(self._unnamed),
        }

    def restore(
        self, columns: Sequence[Any], is_given: bool, is_ready: bool, unnamed: Sequence[str]
    ) -> None:
        """Takes back what `get_config` gives besides the options."""
        self._unnamed = list(unnamed)
        if is_given:
            plain = (each for each in columns if len(each) == 3)
            self._given = {name: Vocabulary(name, tuple(listed)) for name, listed, _ in plain}
        if is_ready:
            self._take(Layout.from_config(columns, self.options))
