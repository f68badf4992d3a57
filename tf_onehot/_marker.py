"""Writes the marker that cc/graph/pass.cc reads. docs/deployment.md gives its format."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import tensorflow as tf
from google.protobuf import text_format

from ._tf_private import set_attr

VERSION = 1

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


def mark(
    result: tf.Tensor,
    op: str,
    inputs: Sequence[tf.Tensor],
    attrs: Mapping[str, Any],
    name: str | None,
) -> tf.Tensor:
    """Returns `result`, with a note that `op` computes the same from `inputs`."""
    # IdentityN would give an input that has no gradient one of zeros.
    inputs = [
        tf.stop_gradient(x) if x.dtype.is_floating or x.dtype.is_complex else x for x in inputs
    ]
    marked = tf.identity_n([result, *inputs], name=name)[0]
    call = tf.compat.v1.NameAttrList(name=op, attr={k: _to_attr(v) for k, v in attrs.items()})
    text = text_format.MessageToString(call, as_one_line=True)
    set_attr(marked.op, "_tf_onehot_version", _AttrValue(i=VERSION))
    set_attr(marked.op, "_tf_onehot_op", _AttrValue(s=text.encode()))
    return marked
