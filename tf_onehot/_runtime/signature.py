"""What an op's registered definition says about calling it."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from .tf_private import attr_value, op_def


def wrapper_name(op: str) -> str:
    """What TensorFlow calls the generated function: tf_onehot_one_hot for TfOnehot>OneHot."""
    return re.sub(r"(?<=.)>?([A-Z])", r"_\1", op).lower()


class Signature:
    """An op's arguments and attrs.

    Inputs come in the definition's order, each a tensor or, for a list argument, a list.

    Attributes:
        inputs: The inputs' names.
        outputs: How many outputs there are. None of them is a list.
    """

    def __init__(self, op: str) -> None:
        self._def = op_def(op)
        self.inputs = [argument.name for argument in self._def.input_arg]
        self.outputs = len(self._def.output_arg)
        self._types = {attr.name: attr.type for attr in self._def.attr}

    def implied_attrs(self, inputs: Sequence[Any]) -> dict[str, Any]:
        """The types and lengths that the inputs decide."""
        attrs: dict[str, Any] = {}
        for argument, given in zip(self._def.input_arg, inputs, strict=True):
            dtypes = [x.dtype for x in tf.nest.flatten(given)]
            if argument.number_attr:
                attrs[argument.number_attr] = len(dtypes)
            if argument.type_list_attr:
                attrs[argument.type_list_attr] = dtypes
            if argument.type_attr and dtypes:
                attrs[argument.type_attr] = dtypes[0]
        return attrs

    def describe(
        self, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> tf.compat.v1.NameAttrList:
        """A call, as a marker holds it."""
        every = {**attrs, **self.implied_attrs(inputs)}
        values = {name: attr_value(value, self._types[name], name) for name, value in every.items()}
        return tf.compat.v1.NameAttrList(name=self._def.name, attr=values)

    def arguments_of(self, op: tf.Operation) -> tuple[list[Any], dict[str, Any]]:
        """The inputs and attrs with which a node of this op was called."""
        flat, inputs = iter(op.inputs), []
        for argument in self._def.input_arg:
            if argument.number_attr:
                inputs.append(list(itertools.islice(flat, op.get_attr(argument.number_attr))))
            elif argument.type_list_attr:
                inputs.append([next(flat) for _ in op.get_attr(argument.type_list_attr)])
            else:
                inputs.append(next(flat))
        given = self._types.keys() - self.implied_attrs(inputs).keys()
        return inputs, {name: tf.nest.map_structure(_as_text, op.get_attr(name)) for name in given}


def _as_text(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value
