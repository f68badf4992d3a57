"""Writes and reads the markers of docs/contributing/formats.md, as cc/graph/marker.cc does."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf
from google.protobuf import text_format

from .constants import is_shared
from .signature import declared
from .tf_private import set_attr, wait_for_scope

_CALL, _VERSION, _FUSED = "_tf_onehot_op", "_tf_onehot_version", "_tf_onehot_fused"


class Call(NamedTuple):
    name: str
    inputs: list[Any]
    attrs: dict[str, Any]


def without_gradient(x: tf.Tensor) -> tf.Tensor:
    """`x` for a marker, which would otherwise give it a gradient of zeros."""
    may_be_trained = (x.dtype.is_floating or x.dtype.is_complex) and not is_shared(x)
    return tf.stop_gradient(x) if may_be_trained else x


def _write(op: tf.Operation, call: tf.compat.v1.NameAttrList) -> None:
    text = text_format.MessageToString(call, as_one_line=True)
    set_attr(op, _CALL, tf.compat.v1.AttrValue(s=text.encode()))


def mark(
    results: Sequence[tf.Tensor],
    call: tf.compat.v1.NameAttrList,
    inputs: Sequence[tf.Tensor],
    name: str | None,
) -> list[tf.Tensor]:
    """Returns `results`, with a note that `call` computes the same from `inputs`."""
    marked = tf.identity_n([*results, *inputs], name=name)
    set_attr(marked[0].op, _VERSION, tf.compat.v1.AttrValue(i=1 if len(results) == 1 else 2))
    _write(marked[0].op, call)
    wait_for_scope(marked[0].op)  # Our kernel will not read the stock form, which has them.
    return marked[: len(results)]


@functools.lru_cache(maxsize=1024)
def _parse(text: bytes) -> tf.compat.v1.NameAttrList:
    return text_format.Parse(text, tf.compat.v1.NameAttrList())


def read_marker(op: tf.Operation) -> Call | None:
    """What `op` asks for, if it is a marker that this release understands."""
    if op.type != "IdentityN":
        return None
    try:
        call, version = _parse(op.get_attr(_CALL)), op.get_attr(_VERSION)
    except (ValueError, text_format.ParseError):
        return None
    signature = declared.get(call.name)
    if version not in (1, 2) or not signature or not set(call.attr) <= signature.attr_types.keys():
        return None
    return Call(call.name, *signature.arguments_in(op.inputs[signature.outputs :], call))


def set_marker_attr(op: tf.Operation, name: str, value: tf.compat.v1.AttrValue) -> None:
    call = text_format.Parse(op.get_attr(_CALL), tf.compat.v1.NameAttrList())
    call.attr[name].CopyFrom(value)
    _write(op, call)


def mark_fused(op: tf.Operation) -> None:
    """Notes, for `explain`, an encoder that was fused or the product that it was fused into."""
    set_attr(op, _FUSED, tf.compat.v1.AttrValue(b=True))


def is_fused(op: tf.Operation) -> bool:
    return _FUSED in op.node_def.attr
