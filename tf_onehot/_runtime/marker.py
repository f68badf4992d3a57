"""Writes the marker that cc/graph/pass.cc reads. docs/deployment.md gives its format."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import tensorflow as tf
from google.protobuf import text_format

from .constants import is_shared
from .tf_private import set_attr

_AttrValue: TypeAlias = tf.compat.v1.AttrValue


def _to_attr(value: Any) -> _AttrValue:
    if isinstance(value, tf.DType):
        return _AttrValue(type=value.as_datatype_enum)
    if isinstance(value, bool):
        return _AttrValue(b=value)
    if isinstance(value, int):
        return _AttrValue(i=value)
    if value and isinstance(value[0], tf.DType):
        return _AttrValue(list={"type": [dtype.as_datatype_enum for dtype in value]})
    return _AttrValue(list={"i": value})


def _without_gradient(x: tf.Tensor) -> tf.Tensor:
    """IdentityN would give an input that has no gradient one of zeros."""
    may_be_trained = (x.dtype.is_floating or x.dtype.is_complex) and not is_shared(x)
    return tf.stop_gradient(x) if may_be_trained else x


def mark(
    results: Sequence[tf.Tensor],
    op: str,
    inputs: Sequence[tf.Tensor],
    attrs: Mapping[str, Any],
    name: str | None,
) -> list[tf.Tensor]:
    """Returns `results`, with a note that `op` computes the same from `inputs`."""
    marked = tf.identity_n([*results, *map(_without_gradient, inputs)], name=name)
    call = tf.compat.v1.NameAttrList(name=op, attr={k: _to_attr(v) for k, v in attrs.items()})
    text = text_format.MessageToString(call, as_one_line=True)
    set_attr(marked[0].op, "_tf_onehot_version", _AttrValue(i=1 if len(results) == 1 else 2))
    set_attr(marked[0].op, "_tf_onehot_op", _AttrValue(s=text.encode()))
    return marked[: len(results)]
