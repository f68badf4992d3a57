"""Reports the first value that a table refuses, with its column and row."""

from collections.abc import Sequence

import tensorflow as tf

from .._args.checks import Check, require, require_each
from .._args.inputs import flat_values
from .._runtime.constants import constant

KNOWN = "known categories or missing values"


def refuse(
    faults: tf.Tensor | tf.RaggedTensor,
    values: tf.Tensor,
    names: Sequence[str],
    rule: str,
    result: tf.Tensor,
    check: Check = require,
    place: str = "in row",
    quotes: bool = True,
) -> tf.Tensor:
    """Returns `result`, unless any of the `values`, which must hold `rule`, is a fault.

    `faults` has their shape. That is a matrix with a column for each of the `names`. For one
    name, it may also be a scalar or a vector, or have several values in each row. Text is shown
    in `quotes`. A graph runs these ops on every call, so they are few.
    """
    flat = flat_values(faults)
    if tf.executing_eagerly() and not tf.reduce_any(flat):
        return result
    if flat.shape.rank != 2:
        flat, values = (tf.reshape(x, constant([-1, 1], tf.int32)) for x in (flat, values))
    first = tf.where(flat)[:1]  # Its row and its column, or nothing.
    value, (row, column) = tf.gather_nd(values, first), tf.unstack(first, 2, axis=1)
    if isinstance(faults, tf.RaggedTensor):
        row = tf.searchsorted(tf.cast(faults.row_splits[1:], tf.int64), row, "right")
    if quotes and value.dtype == tf.string:
        value = tf.strings.join(["'", value, "'"])
    if tf.executing_eagerly():
        value, row = value[0], row[0]
    messages = [[f"column {x!r} must hold {rule}, got", value, place, row] for x in names]
    # An assertion for each column, since XLA could not choose among their names.
    if names[1:]:
        others = tf.not_equal(constant([[i] for i in range(len(names))], tf.int64), column)
        oks = tf.unstack(tf.reduce_all(others, 1), len(names))
    else:
        oks = [~tf.reduce_any(flat)]
    result = require_each(oks, messages, result)
    return result if check is require else check(oks[0], lambda: messages[0], result)
