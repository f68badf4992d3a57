"""Reports the first value that a table refuses, with its column and row."""

from collections.abc import Sequence

import tensorflow as tf

from .._args.checks import Check, require, require_each
from .._args.inputs import flat_values

KNOWN = "known categories or missing values"


def refuse(
    faults: tf.Tensor | tf.RaggedTensor,
    columns: Sequence[tf.Tensor],
    names: Sequence[str],
    rule: str,
    result: tf.Tensor,
    check: Check = require,
    place: str = "in row",
    quotes: bool = True,
) -> tf.Tensor:
    """Returns `result`, unless any of the `columns`, which must hold `rule`, has a fault.

    `faults` has a row for each of theirs. One column may also be a scalar, or have several
    values in each row, and `faults` then has its shape. Text is shown in `quotes`.
    """
    flat = tf.reshape(flat_values(faults), [-1])
    ok = ~tf.reduce_any(flat)
    if tf.executing_eagerly() and ok:
        return result
    values = tf.stack(columns, axis=-1) if len(columns) > 1 else columns[0]
    first = tf.where(flat)[:1, 0]
    value = tf.gather(tf.reshape(values, [-1]), first)
    if isinstance(faults, tf.RaggedTensor):
        row = tf.searchsorted(tf.cast(faults.row_splits[1:], tf.int64), first, "right")
    else:
        row = first // tf.maximum(tf.reduce_prod(tf.shape(faults, tf.int64)[1:]), 1)
    if quotes and value.dtype == tf.string:
        value = tf.strings.join(["'", value, "'"])
    if tf.executing_eagerly():
        value, row = value[0], row[0]
    messages = [[f"column {x!r} must hold {rule}, got", value, place, row] for x in names]
    # An assertion for each column, since XLA could not choose among their names.
    column = tf.reduce_sum(first) % len(names)
    each = ok | tf.not_equal(tf.range(len(names), dtype=tf.int64), column)
    result = require_each(tf.unstack(each, len(names)), messages, result)
    return result if check is require else check(ok, lambda: messages[0], result)
