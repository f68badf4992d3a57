"""How an optimizer asks for a gradient's rows, before the rewriter has seen the product.

Only the rewriter knows whether a dropout's mask becomes ours. So a request lists every row, which
is right whatever happens, and the rewriter replaces it along with the product.
"""

from collections.abc import Iterator

import tensorflow as tf

from .._args.inputs import sum_type
from .._product.rows import of_unknown_length
from .._runtime.tf_private import set_attr
from .facts import attr

_REQUEST = "_tf_onehot_rows"


def request_rows(gradient: tf.Tensor, shape: tuple[int, ...]) -> tuple[tf.Tensor, tf.Tensor]:
    """What `row_gradient` will give, for the result of a `Product` that is a gradient."""
    every = tf.range(shape[0], dtype=tf.int64), tf.cast(gradient, sum_type(gradient.dtype))
    rows, sums = tf.identity_n(of_unknown_length(*every, shape[1]))
    set_attr(rows.op, _REQUEST, tf.compat.v1.AttrValue(b=True))
    return rows, sums


def requests_for(gradient: tf.Tensor) -> Iterator[tf.Operation]:
    for reader in gradient.consumers():
        if reader.type == "PlaceholderWithDefault":
            yield from (op for op in reader.outputs[0].consumers() if attr(op, _REQUEST))
