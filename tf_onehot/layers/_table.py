"""`OneHotTable`."""

import collections
import keyword
import numbers
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .._args.arguments import as_dtype, as_static_depth
from .._args.inputs import is_symbolic, is_tensor
from .._encode.columns import one_hot_columns
from .._runtime.tf_private import skip_autograph
from .._table.adapt import count, find_infrequent, whole_keys
from .._table.digests import Digests
from .._table.keys import columns_of, read_column, rows_of
from .._table.lookups import BLANK
from .._table.vocabulary import Category, Vocabulary, as_categories, as_key, is_present
from ._base import Layer, Shape, public


def _read_categories(categories: Any) -> tuple[Vocabulary, ...]:
    if not isinstance(categories, Mapping) or not categories:
        raise TypeError(
            f"`categories` must be a dict with a list for each column, got {categories!r}"
        )
    vocabularies = []
    for name in map(str, categories):
        given = columns_of(categories, [name], "categories")[name]
        if len(given.shape) != 1:
            raise TypeError(f"`categories` must have a list for column {name!r}, got {given!r}")
        if isinstance(given, np.ndarray) and given.dtype == object:
            given = np.array([as_key(x) if isinstance(x, str) else x for x in given], object)
        with tf.init_scope(), tf.device("CPU"):
            keys = whole_keys(column := read_column(given, name), name)
            listed = as_categories(keys[is_present(keys)], column.dtype)
        for category, times in collections.Counter(listed).most_common(1):
            if times > 1:
                raise ValueError(
                    f"`categories` must be distinct in column {name!r}, got {category!r} "
                    f"{times} times"
                )
        vocabularies.append(Vocabulary(name, tuple(listed)))
    return tuple(vocabularies)


def _as_frequency(value: Any) -> int | float | None:
    if value is None or isinstance(value, numbers.Integral):
        return None if value is None else as_static_depth(value, "min_frequency", lowest=1)
    if not isinstance(value, numbers.Real):
        raise TypeError(f"`min_frequency` must be a number, got {value!r}")
    if not 0 < float(value) < 1:
        raise ValueError(f"`min_frequency` must be an integer, or a share in (0, 1), got {value}")
    return float(value)


def _input_names(columns: Sequence[str]) -> Iterator[str]:
    """Each column's name, changed if a SavedModel's signature could not take it."""
    taken = {"self", *keyword.kwlist}
    for column in columns:
        escaped = column.encode("ascii", "backslashreplace").decode()
        name = re.sub(r"[^\w.-]", "_", escaped).lstrip("_.-") or "column"
        while (parameter := re.sub(r"\W", "_", name).lower()) in taken or name in keyword.kwlist:
            name += "_"
        taken.add(parameter)
        yield name


@public
class OneHotTable(Layer):
    """One-hot encodes raw categorical columns, and keeps their vocabularies.

    It does what scikit-learn's `OneHotEncoder(handle_unknown="ignore")` does, inside a model.
    For columns that are ids already, use `OneHotColumns`.

    >>> table = tf_onehot.layers.OneHotTable()
    >>> table.adapt({"size": ["S", "L", None], "doors": [3, 5, 3]})
    >>> table.get_feature_names()
    ['size_L', 'size_S', 'doors_3', 'doors_5']
    >>> table({"doors": [5.0, 4.0], "size": ["S", "XL"]}).numpy().tolist()
    [[0.0, 1.0, 0.0, 1.0], [0.0, 0.0, 0.0, 0.0]]

    Args:
        categories: A dict that lists each column's categories, in order. Else `adapt` learns them.
        drop: "first" leaves out each column's first category; "if_binary", only of those with two.
        min_frequency: A count, or a share of the rows. Categories that `adapt` sees less often
            share one last feature in their column.
        max_categories: The most features for a column, that shared one included.
        strict: Whether an unseen value is an error. A missing one never is. Under XLA,
            TFLite and ONNX its row is NaN instead.
        sparse: Whether to return a `SparseTensor`.
        **kwargs: Those of `keras.layers.Layer`. The result has the compute dtype.

    Call arguments:
        inputs: A DataFrame, or a dict of columns or tensors. Columns are matched by name, and
            others are passed over. Missing and unseen values light nothing.
    """

    def __init__(
        self,
        categories: Mapping[str, Sequence[Category]] | None = None,
        *,
        drop: str | None = None,
        min_frequency: float | None = None,
        max_categories: int | None = None,
        strict: bool = False,
        sparse: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(strict, **kwargs)
        if not (drop is None or (isinstance(drop, str) and drop in ("first", "if_binary"))):
            raise ValueError(f'`drop` must be None, "first" or "if_binary", got {drop!r}')
        if max_categories is not None:
            max_categories = as_static_depth(max_categories, "max_categories", lowest=1)
        as_dtype(self.compute_dtype)
        self.drop, self.max_categories = drop, max_categories
        self.min_frequency = _as_frequency(min_frequency)
        self.sparse, self.supports_jit = bool(sparse), False
        self._given = () if categories is None else _read_categories(categories)
        self._known: tuple[Vocabulary, ...] = ()
        # Keras 3.12's export would not find tables in a list of the layer's own.
        self._lookups = Digests()
        self._is_in_use = self._is_in_a_node = False
        if self._given and min_frequency is None and max_categories is None:
            self._learn([(each.name, each.categories, ()) for each in self._given])

    def _learn(self, columns: Sequence[Sequence[Any]]) -> None:
        """Takes each column's name, its categories, and the positions of the infrequent ones."""
        known = tuple(
            Vocabulary(name, tuple(categories), tuple(infrequent), self.drop)
            for name, categories, infrequent in columns
        )
        if known == tuple(self._known):
            return
        if self._is_in_use:
            raise RuntimeError(
                "`adapt` must not change the categories of a layer that a model or a graph "
                "already uses, or that was loaded: make a new layer"
            )
        self._lookups.accept(known)
        self._known = known

    @property
    def _vocabularies(self) -> tuple[Vocabulary, ...]:
        if not self._known:
            way = "to count the categories" if self._given else "first, or give it `categories`"
            raise RuntimeError(f"{self.name} is not adapted: call `adapt(data)` {way}")
        return self._known

    @property
    def categories(self) -> dict[str, list[Category]]:
        """Each column's categories, the dropped and the infrequent included."""
        return {each.name: list(each.categories) for each in self._vocabularies}

    @property
    def depths(self) -> tuple[int, ...]:
        """How many features each column has, as `to_indices` takes them."""
        return tuple(each.depth for each in self._vocabularies)

    def adapt(self, data: Any) -> None:
        """Learns every column of `data` afresh or, if `categories` were given, counts those.

        Args:
            data: A DataFrame, a dict of columns, or a `tf.data.Dataset` of dicts, batched or
                not. It is read once. After two seconds, a bar shows the progress.
        """
        given = {each.name: each for each in self._given}
        with tf.device("CPU"):
            counted, rows = count(data, list(given) or None)
        least = self.min_frequency or 0
        least = least * rows if isinstance(least, float) else least
        columns = []
        for name, counts in counted.items():
            if name in given and counts:
                given[name].check_type(Vocabulary(name, tuple(counts)).dtype)
            categories = given[name].categories if given else counts
            times = [counts.get(category, 0) for category in categories]
            columns.append((name, categories, find_infrequent(times, least, self.max_categories)))
        self._learn(columns)

    def get_feature_names(self) -> list[str]:
        """A name for each column of the result, as scikit-learn gives them."""
        return [name for each in self._vocabularies for name in each.feature_names()]

    def get_inputs(self) -> dict[str, keras.KerasTensor]:
        """A new `keras.Input` for each column, to begin a model with."""
        names = _input_names([each.name for each in self._vocabularies])
        return {
            each.name: keras.Input((), dtype=each.dtype.name, name=name)
            for each, name in zip(self._vocabularies, names, strict=True)
        }

    def _select(self, data: Any, argument: str) -> dict[str, Any]:
        return columns_of(data, [each.name for each in self._vocabularies], argument)

    @skip_autograph
    def as_tensors(self, data: Any) -> dict[str, tf.Tensor]:
        """The dict that feeds `get_inputs()`, from a DataFrame or a dict, also in `tf.data`.

        Text becomes strings, with "" where it is missing. Numbers become int64, with -2**63.
        """
        return self._keys(self._select(data, "data"))

    def _keys(self, columns: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        with tf.device("CPU"):  # Where the lookups are.
            return {
                each.name: each.keys_of(read_column(columns[each.name], each.name), self.strict)
                for each in self._vocabularies
            }

    def _by_name(self, inputs: Any) -> Any:
        """The columns as a dict, if they are the list that `__call__` records in a model."""
        if not (isinstance(inputs, list | tuple) and len(inputs) == len(self._vocabularies)):
            return inputs
        return {each.name: x for each, x in zip(self._vocabularies, inputs, strict=True)}

    @skip_autograph
    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(inputs, list) and all(
            is_symbolic(x) or (self._is_in_a_node and is_tensor(x)) for x in inputs
        ):
            inputs = self._by_name(inputs)
        columns = self._select(inputs, "inputs")
        is_model = any(map(is_symbolic, columns.values()))
        if not self.built:
            self.build(None)  # Keras would ask for the shapes, which may be unknown.
        # A model saves its symbolic arguments, and would read some keys of a dict as its own.
        # Of real ones, Keras would take a list for many inputs, and narrow a NumPy array.
        given = list(columns.values()) if is_model else self._keys(columns)
        result = super().__call__(given, *args, **kwargs)
        self._is_in_a_node |= is_model
        self._is_in_use |= is_model or not tf.executing_eagerly()
        return result

    def build(self, input_shape: Any) -> None:
        """There are no weights to make."""

    @skip_autograph
    def call(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor | tf.SparseTensor:
        self._is_in_use |= self._get_call_context().entry_layer is not self
        with tf.device("CPU"):
            ids = [
                each.look_up(lookup, inputs[each.name], self.strict)
                for each, lookup in zip(self._vocabularies, self._lookups.lookups, strict=True)
            ]
        options: dict[str, Any] = {"dtype": self.compute_dtype, "sparse": self.sparse}
        if self.strict and not tf.executing_eagerly():  # For where assertions are dropped.
            options |= {"strict": True, "ignore_index": BLANK}
        return one_hot_columns(tf.stack(ids, axis=-1), self.depths, **options)

    def compute_output_shape(self, input_shape: Mapping[str, Shape] | Sequence[Shape]) -> Shape:
        shapes = self._by_name(input_shape)
        rows = rows_of({each.name: shapes[each.name] for each in self._vocabularies})
        return (*(rows or ()), sum(self.depths))

    def compute_output_spec(self, inputs: Any, *_: Any, **__: Any) -> Any:
        inputs = self._by_name(inputs)
        for each in self._vocabularies:
            each.check_type(tf.as_dtype(inputs[each.name].dtype))
        shape = self.compute_output_shape({name: x.shape for name, x in inputs.items()})
        return keras.KerasTensor(shape, self.compute_dtype, sparse=self.sparse)

    def build_from_config(self, config: Mapping[str, Any]) -> None:
        super().build_from_config(config)
        self._is_in_use |= bool(self._known)

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        self._lookups.save(store)

    def load_own_variables(self, store: Any) -> None:
        super().load_own_variables(self._lookups.load(store))
        self._is_in_use |= bool(self._known)

    def get_config(self) -> dict[str, Any]:
        # Lists, since Keras reads some keys of a dict as its own.
        columns = [
            [x.name, list(x.categories), list(x.infrequent)] for x in self._known or self._given
        ]
        names = ("drop", "min_frequency", "max_categories", "sparse")
        return {
            **super().get_config(),
            **{name: getattr(self, name) for name in names},
            "columns": columns,
            "is_given": bool(self._given),
            "is_ready": bool(self._known),
        }

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "OneHotTable":
        config = dict(config)
        columns, is_given, is_ready = map(config.pop, ("columns", "is_given", "is_ready"))
        layer = cls(**config)
        if is_given:
            layer._given = tuple(Vocabulary(name, tuple(listed)) for name, listed, _ in columns)
        if is_ready:
            layer._learn(columns)
        return layer
