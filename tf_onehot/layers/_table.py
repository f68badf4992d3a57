"""`OneHotTable`."""

import keyword
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from .._args.arguments import as_dtype
from .._args.inputs import is_symbolic, is_tensor
from .._runtime.tf_private import skip_autograph
from .._table.frames import rows_of
from .._table.keys import Category
from .._table.options import as_options, as_vocabularies
from .._table.table import Table
from ._base import Layer, Shape, public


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
        options = as_options(drop, min_frequency, max_categories)
        as_dtype(self.compute_dtype)
        self.sparse, self.supports_jit = bool(sparse), False
        given = () if categories is None else as_vocabularies(categories)
        self._table = Table(self.name, given, options)
        self._lookups = self._table.digests  # Saved checkpoints have this name for it.
        self._is_in_a_node = False

    drop = property(lambda self: self._table.options.drop)
    min_frequency = property(lambda self: self._table.options.min_frequency)
    max_categories = property(lambda self: self._table.options.max_categories)

    @property
    def categories(self) -> dict[str, list[Category]]:
        """Each column's categories, the dropped and the infrequent included."""
        return {each.name: list(each.categories) for each in self._table.columns}

    @property
    def depths(self) -> tuple[int, ...]:
        """How many features each column has, as `to_indices` takes them."""
        return self._table.depths

    def adapt(self, data: Any) -> None:
        """Learns every column of `data` afresh or, if `categories` were given, counts those.

        Args:
            data: A DataFrame, a dict of columns, or a `tf.data.Dataset` of dicts, batched or
                not. It is read once. After two seconds, a bar shows the progress.
        """
        self._table.adapt(data)

    def get_feature_names(self) -> list[str]:
        """A name for each column of the result, as scikit-learn gives them."""
        return [name for each in self._table.columns for name in each.feature_names()]

    def get_inputs(self) -> dict[str, keras.KerasTensor]:
        """A new `keras.Input` for each column, to begin a model with."""
        names = _input_names(self._table.names)
        return {
            each.name: keras.Input((), dtype=each.dtype.name, name=name)
            for each, name in zip(self._table.columns, names, strict=True)
        }

    @skip_autograph
    def as_tensors(self, data: Any) -> dict[str, tf.Tensor]:
        """The dict that feeds `get_inputs()`, from a DataFrame or a dict, also in `tf.data`.

        Text becomes strings, with "" where it is missing. Numbers become int64, with -2**63.
        """
        return self._table.keys(self._table.select(data, "data"), self.strict)

    def _by_name(self, inputs: Any) -> Any:
        """The columns as a dict, if they are the list that `__call__` records in a model."""
        if not (isinstance(inputs, list | tuple) and len(inputs) == len(self._table.columns)):
            return inputs
        return dict(zip(self._table.names, inputs, strict=True))

    @skip_autograph
    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(inputs, list) and all(
            is_symbolic(x) or (self._is_in_a_node and is_tensor(x)) for x in inputs
        ):
            inputs = self._by_name(inputs)
        columns = self._table.select(inputs, "inputs")
        is_model = any(map(is_symbolic, columns.values()))
        if not self.built:
            self.build(None)  # Keras would ask for the shapes, which may be unknown.
        # A model saves its symbolic arguments, and would read some keys of a dict as its own.
        # Of real ones, Keras would take a list for many inputs, and narrow a NumPy array.
        given = list(columns.values()) if is_model else self._table.keys(columns, self.strict)
        result = super().__call__(given, *args, **kwargs)
        self._is_in_a_node |= is_model
        self._table.is_in_use |= is_model or not tf.executing_eagerly()
        return result

    def build(self, input_shape: Any) -> None:
        """There are no weights to make."""

    @skip_autograph
    def call(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor | tf.SparseTensor:
        self._table.is_in_use |= self._get_call_context().entry_layer is not self
        return self._table.encode(inputs, self.compute_dtype, self.strict, self.sparse)

    def compute_output_shape(self, input_shape: Mapping[str, Shape] | Sequence[Shape]) -> Shape:
        shapes = self._by_name(input_shape)
        rows = rows_of({name: shapes[name] for name in self._table.names})
        return (*(rows or ()), sum(self.depths))

    def compute_output_spec(self, inputs: Any, *_: Any, **__: Any) -> Any:
        inputs = self._by_name(inputs)
        for each in self._table.columns:
            each.check_type(tf.as_dtype(inputs[each.name].dtype))
        shape = self.compute_output_shape({name: x.shape for name, x in inputs.items()})
        return keras.KerasTensor(shape, self.compute_dtype, sparse=self.sparse)

    def build_from_config(self, config: Mapping[str, Any]) -> None:
        super().build_from_config(config)
        self._table.is_in_use |= self._table.is_ready

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        self._lookups.save(store)

    def load_own_variables(self, store: Any) -> None:
        super().load_own_variables(self._lookups.load(store))
        self._table.is_in_use |= self._table.is_ready

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self._table.get_config(), "sparse": self.sparse}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "OneHotTable":
        config = dict(config)
        learned = {name: config.pop(name) for name in ("columns", "is_given", "is_ready")}
        layer = cls(**config)
        layer._table.restore(**learned)
        return layer
