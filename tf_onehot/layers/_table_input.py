"""What the layers that take a table's columns share."""

import keyword
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import keras
import tensorflow as tf

from .._args.inputs import is_symbolic, is_tensor
from .._runtime.tf_private import current_call, end_call, skip_autograph, take_any_argument
from .._table.select import rows_of
from .._table.table import Table
from ._base import Layer, Shape


def input_names(columns: Sequence[str]) -> Iterator[str]:
    """Each column's name, changed if a SavedModel's signature could not take it."""
    taken = {"self", *keyword.kwlist}
    for column in columns:
        escaped = column.encode("ascii", "backslashreplace").decode()
        name = re.sub(r"[^\w.-]", "_", escaped).lstrip("_.-") or "column"
        while (parameter := re.sub(r"\W", "_", name).lower()) in taken or name in keyword.kwlist:
            name += "_"
        taken.add(parameter)
        yield name


def _silence_renamed_inputs(columns: Sequence[str]) -> None:
    """Keras warns of each key in a model's dict of inputs that is not the name of its `Input`."""
    pairs = zip(columns, input_names(columns), strict=True)
    if renamed := [f"{re.escape(a)}' .* has name '{re.escape(b)}" for a, b in pairs if a != b]:
        message = f"When providing `inputs` as a dict.* Received key '({'|'.join(renamed)})'"
        warnings.filterwarnings("ignore", message, UserWarning)


class TableInputLayer(Layer):
    """A layer whose input is the raw columns of its `_table`."""

    _table: Table

    def __init__(self, strict: bool, **kwargs: Any) -> None:
        super().__init__(strict, **kwargs)
        self.supports_jit, self._is_in_a_node = False, False
        take_any_argument(self)

    def _outer_call(self) -> Any:
        """The call of the model that this layer is being called in, or None."""
        return None if (call := current_call(self)).entry_layer is self else call

    def _row_shape(self) -> tuple[int, ...]:
        """The shape of the result for one row."""
        raise NotImplementedError

    def _by_name(self, inputs: Any) -> Any:
        """The columns as a dict, if they are the list that `__call__` records in a model."""
        if not (isinstance(inputs, list | tuple) and len(inputs) == len(self._table.layout.names)):
            return inputs
        return dict(zip(self._table.layout.names, inputs, strict=True))

    @skip_autograph
    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            # In a model, Keras may have cast the columns, which then must be looked into.
            keys = None if self._outer_call() else self._table.ready_keys(inputs)
            given: Any = self._read(inputs) if keys is None else keys
            is_model = isinstance(given, list)
            if not self.built:
                self.build(None)  # Keras would ask for the shapes, which may be unknown.
            # Keras would pass over a dict's tensors several times.
            result = super().__call__(
                given if is_model else MappingProxyType(given), *args, **kwargs
            )
        finally:
            end_call(self)
        self._is_in_a_node |= is_model
        self._table.is_in_use |= is_model or not tf.executing_eagerly()
        return result

    def _read(self, inputs: Any) -> dict[str, Any] | list[Any]:
        """The keys or, for symbolic inputs, a list of those."""
        if (
            isinstance(inputs, list)
            and inputs
            and all(is_symbolic(x) or (self._is_in_a_node and is_tensor(x)) for x in inputs)
        ):
            inputs = self._by_name(inputs)
        columns = self._table.select(inputs, "inputs")
        if not any(map(is_symbolic, columns.values())):
            return self._table.keys(columns, self.strict, self._outer_call())
        _silence_renamed_inputs(self._table.layout.names)
        # A model saves its symbolic arguments, and would read some keys of a dict as its own.
        return list(columns.values())

    def compute_output_shape(self, input_shape: Mapping[str, Shape] | Sequence[Shape]) -> Shape:
        shapes, layout = self._by_name(input_shape), self._table.layout
        rows = rows_of({name: shapes[name] for name in layout.names}, layout.lists)
        return (*(rows or ()), *self._row_shape())

    def compute_output_spec(self, inputs: Any, *_: Any, **__: Any) -> Any:
        inputs = self._by_name(inputs)
        for each in self._table.layout.columns:
            each.check_type(tf.as_dtype(inputs[each.name].dtype))
        shape = self.compute_output_shape({name: x.shape for name, x in inputs.items()})
        return keras.KerasTensor(shape, self.compute_dtype, sparse=getattr(self, "sparse", False))
