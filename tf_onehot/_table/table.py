"""What a table knows of its columns, how it learns that, and how it encodes them."""

import functools
import gc
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .._args.frames import Series, factorize
from .._runtime.tf_private import EagerTensor, eager_shape, without_op_callbacks
from .adapt import learn
from .batches import batches
from .digests import NO_DIGESTS, Digests, digests_of, with_digests
from .embedding import embed
from .encode_table import EncodeTable
from .encoder import encode, in_rows
from .growth import grown_layout
from .keys import CodedText
from .kinds.base import Column, Keys
from .kinds.category import Vocabulary
from .kinds.tags import as_ragged, padded
from .labels import Targets
from .layout import Layout
from .options import Options
from .passthrough import read_passthrough
from .select import columns_of, from_records, rows_of, shapes_of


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
        self._use(Layout())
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
        self._encoder = EncodeTable(layout)
        self.digests.lookups = self._encoder.words
        self._checks_keys = any(each.checks_keys(self._dtype) for each in layout.columns)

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

    @property
    def kinds(self) -> dict[str, tuple[str, ...]]:
        return {each.name: each.kinds for each in self._encoder.layout.columns}

    def adapt(self, data: Any, columns: Any) -> None:
        with tf.device("CPU"):
            known = self._given, self.options, self._dtype, self.kinds
            layout, unnamed = learn(from_records(data), columns, *known)
            self._take(layout)
        self._unnamed = unnamed

    def grown_config(self, data: Any) -> dict[str, Any]:
        """What changes in the config if the table gains the categories of `data`."""
        with tf.device("CPU"):
            layout = grown_layout(self.layout, from_records(data), self.options)
        return {
            "columns": [each.get_config() for each in layout.columns],
            "crosses": [[list(each.members), each.size] for each in layout.crosses],
        }

    def select(self, data: Any, argument: str) -> dict[str, Any]:
        names = self.layout.names
        return columns_of(from_records(data, names), names, argument, self.layout.lists)

    def _once(self, scope: Any, tensors: Iterable[Any], key: Any, make: Callable[[], Any]) -> Any:
        """`make()`, or what it gave for the same `tensors` and `key` while `scope` lasts."""
        if scope is None:
            return make()
        tensors = tf.nest.flatten(list(tensors), expand_composites=True)
        if not all(isinstance(x, tf.Tensor) for x in tensors):
            return make()
        graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
        scope.tf_onehot_tables = notes = getattr(scope, "tf_onehot_tables", {})
        if (key := (key, self._encoder, graph, *(x.ref() for x in tensors))) not in notes:
            notes[key] = make()
        return notes[key]

    def ready_keys(self, data: Any) -> dict[str, tf.Tensor] | None:
        """The columns of `data` if they are keys already, as from `as_tensors`. This is quick."""
        if type(data) is not dict or self._checks_keys:
            return None
        keys: dict[str, Any] = {name: data.get(name) for name in self.layout.names}
        pairs = zip(keys.values(), self.layout.columns, strict=True)
        if not all(type(x) is EagerTensor and x.dtype is each.dtype for x, each in pairs):
            return None
        shapes = set(map(eager_shape, keys.values()))
        return keys if len(shapes) == 1 and len(shapes.pop()) == 1 else None

    def keys(self, selected: Mapping[str, Any], strict: bool, call: Any = None) -> dict[str, Any]:
        """A tensor for each column. Tags are ragged, unless they were given padded.

        Layers that share this table read the same tensors only once in a model's `call`.
        """

        def read() -> dict[str, Any]:
            return {x.name: x.keys_of(selected[x.name], strict, self._dtype) for x in columns}

        columns = self.layout.columns
        # The lookups are on the CPU. A NaN is a missing value here, and no numerical fault.
        with tf.device("CPU"), without_op_callbacks():
            return dict(self._once(call, selected.values(), ("keys", strict), read))

    def as_tensors(self, data: Any, strict: bool) -> dict[str, tf.Tensor]:
        keys = self.keys(self.select(data, "data"), strict)
        with tf.device("CPU"):
            return {name: padded(x) for name, x in keys.items()}

    def _from_ids(
        self, keys: Keys, dtype: tf.DType, strict: bool, call: Any, finish: Any, *row_shape: int
    ) -> Any:
        """`finish(ids)` for a batch. A call or a graph looks the same keys up once."""
        if not tf.executing_eagerly():
            self._graphs.add(graph := tf.compat.v1.get_default_graph())
            call = graph if graph.building_function else call

        def of_rows(rows: Keys) -> Any:
            find = functools.partial(self._encoder, rows, dtype, strict)
            with tf.device("CPU"):
                ids = self._once(call, (rows[x] for x in self.layout.names), (dtype, strict), find)
            return finish(ids)

        with without_op_callbacks():
            return in_rows(self.layout, keys, of_rows, row_shape)

    def encode(self, keys: Keys, dtype: tf.DType, strict: bool, sparse: bool, call: Any) -> Any:
        finish = functools.partial(encode, self.layout, dtype=dtype, strict=strict, sparse=sparse)
        return self._from_ids(keys, dtype, strict, call, finish, self.layout.width)

    def embed(self, keys: Keys, matrix: tf.Tensor, is_mean: bool, strict: bool, call: Any) -> Any:
        finish = functools.partial(
            embed, self.layout, matrix=matrix, is_mean=is_mean, strict=strict
        )
        shape = len(self.layout.feature_owners), matrix.shape[1]
        return self._from_ids(keys, self._dtype, strict, call, finish, *shape)

    def _stored(self, column: Column, cells: Any, strict: bool) -> Any:
        """A whole column's keys, as `batches` takes them."""
        if isinstance(cells, EagerTensor) and cells.dtype == tf.string:
            cells = cells.numpy()  # Text is checked for its spelling only where it is no tensor.
        if column.is_list or column.dtype != tf.string:
            keys = column.keys_of(cells, strict, self._dtype)
            return as_ragged(keys) if column.is_list else keys
        # Under `strict`, a column that has no categories reports the row of any number.
        if column.size and isinstance(cells, Series) and (coded := factorize(cells)):
            return CodedText(column.keys_of(coded[0], strict, self._dtype), coded[1])
        keys = column.keys_of(cells, strict, self._dtype)
        return CodedText(keys, np.arange(len(keys)))

    def as_dataset(
        self,
        data: Any,
        labels: Any,
        sample_weight: Any,
        passthrough: Any,
        strict: bool,
        **cutting: Any,
    ) -> tf.data.Dataset:
        data, lists = from_records(data, self.layout.names), self.layout.lists
        selected = self.select(data, "data")
        if not (shape := rows_of(shapes_of(selected, lists), lists)) or shape[0] is None:
            raise ValueError(f"`data` must have columns of known length, got shape {shape}")
        if labels is None and sample_weight is not None:
            raise ValueError("`sample_weight` needs `labels`, got none")
        with tf.device("CPU"), without_op_callbacks():
            keys = {x.name: self._stored(x, selected[x.name], strict) for x in self.layout.columns}
            others = read_passthrough(data, passthrough, keys, shape[0])
            reader = Targets(data, keys | others, self._unnamed)
            given = {"labels": labels, "sample_weight": sample_weight}
            targets = tuple(reader.read(x, name) for name, x in given.items() if x is not None)
            return batches(keys, others, targets, **cutting)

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
            plain = (each[:2] for each in columns if isinstance(each[1], Sequence))
            self._given = {name: Vocabulary(name, tuple(listed)) for name, listed in plain}
        if is_ready:
            self._take(Layout.from_config(columns, self.options))
