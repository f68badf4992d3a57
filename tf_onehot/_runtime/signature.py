"""How each op is called. Markers need that even where no library has registered the op."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from .tf_private import attr_value

# By the op's name. A test holds them to the library's definitions.
declared: dict[str, "Signature"] = {}


class Input(NamedTuple):
    """An op's input, as in an `OpDef`: the attrs that it decides, each a name or empty."""

    name: str
    type_attr: str = ""
    number_attr: str = ""
    type_list_attr: str = ""


def _pairs(text: str) -> list[list[str]]:
    return [pair.split(": ") for pair in text.split(", ") if pair]


def _read_input(name: str, kind: str) -> Input:
    if kind.startswith("*"):
        return Input(name, type_list_attr=kind[1:])
    number, _, dtype = kind.rpartition(" * ")
    return Input(name, dtype if dtype[0].isupper() else "", number)


class Signature:
    """An op's arguments and attrs.

    A call gives its inputs in order, each a tensor or, for a list argument, a list.

    Args:
        name: The registered name.
        inputs: As `REGISTER_OP` has them, joined by commas: "ids: T, splits: N * int64". The
            name of a type attr begins with a capital, and that of a list of types follows a "*".
        attrs: Likewise, those that the inputs do not decide, without limits or defaults.
        outputs: How many there are. None of them is a list.
    """

    def __init__(self, name: str, inputs: str, attrs: str = "", outputs: int = 1) -> None:
        self.name, self.outputs = name, outputs
        self.inputs = [_read_input(*pair) for pair in _pairs(inputs)]
        self._given = dict(_pairs(attrs))
        self.attr_types = dict(self._given)
        for each in self.inputs:
            decided = zip(each[1:], ("type", "int", "list(type)"), strict=True)
            self.attr_types |= {attr: kind for attr, kind in decided if attr}
        declared[name] = self

    @property
    def wrapper_name(self) -> str:
        """What TensorFlow calls the generated function: tf_onehot_one_hot for TfOnehot>OneHot."""
        return re.sub(r"(?<=.)>?([A-Z])", r"_\1", self.name).lower()

    def _implied_attrs(self, inputs: Sequence[Any]) -> dict[str, Any]:
        attrs: dict[str, Any] = {}
        for argument, given in zip(self.inputs, inputs, strict=True):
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
        every = {**attrs, **self._implied_attrs(inputs)}
        values = {name: attr_value(x, self.attr_types[name], name) for name, x in every.items()}
        return tf.compat.v1.NameAttrList(name=self.name, attr=values)

    def _grouped(self, flat: Iterable[tf.Tensor], read: Callable[[str], Any]) -> list[Any]:
        rest, inputs = iter(flat), []
        for argument in self.inputs:
            if argument.number_attr:
                inputs.append(list(itertools.islice(rest, read(argument.number_attr))))
            elif argument.type_list_attr:
                inputs.append([next(rest) for _ in read(argument.type_list_attr)])
            else:
                inputs.append(next(rest))
        return inputs

    def arguments_of(self, op: tf.Operation) -> tuple[list[Any], dict[str, Any]]:
        """The inputs and attrs with which a node of this op was called."""
        attrs = {name: tf.nest.map_structure(_as_text, op.get_attr(name)) for name in self._given}
        return self._grouped(op.inputs, op.get_attr), attrs

    def arguments_in(
        self, flat: Iterable[tf.Tensor], call: tf.compat.v1.NameAttrList
    ) -> tuple[list[Any], dict[str, Any]]:
        """The same for a marker's call. Types and shapes stay as protobuf has them."""
        attrs = {name: _value(call.attr[name]) for name in call.attr}
        return self._grouped(flat, attrs.__getitem__), attrs


def _value(attr: tf.compat.v1.AttrValue) -> Any:
    if (kind := attr.WhichOneof("value")) != "list":
        return _as_text(getattr(attr, kind))
    return [_as_text(item) for _, items in attr.list.ListFields() for item in items]


def _as_text(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value
