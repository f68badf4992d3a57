"""Writes the marker that cc/graph/marker.cc reads. docs/deployment.md gives its format."""

from collections.abc import Sequence

import tensorflow as tf
from google.protobuf import text_format

from .constants import is_shared
from .tf_private import set_attr


def without_gradient(x: tf.Tensor) -> tf.Tensor:
    """`x` for a marker, which would otherwise give it a gradient of zeros."""
    may_be_trained = (x.dtype.is_floating or x.dtype.is_complex) and not is_shared(x)
    return tf.stop_gradient(x) if may_be_trained else x


def mark(
    results: Sequence[tf.Tensor],
    call: tf.compat.v1.NameAttrList,
    inputs: Sequence[tf.Tensor],
    name: str | None,
) -> list[tf.Tensor]:
    """Returns `results`, with a note that `call` computes the same from `inputs`."""
    marked = tf.identity_n([*results, *inputs], name=name)
    version = 1 if len(results) == 1 else 2
    text = text_format.MessageToString(call, as_one_line=True)
    set_attr(marked[0].op, "_tf_onehot_version", tf.compat.v1.AttrValue(i=version))
    set_attr(marked[0].op, "_tf_onehot_op", tf.compat.v1.AttrValue(s=text.encode()))
    return marked[: len(results)]
