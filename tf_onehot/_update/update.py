"""One step on the rows whose gradient is not all zero.

Nothing prunes an op that writes a variable, so the stock form cannot be left to die as others do.
The op says instead whether it took the step, and the stock ops are in a branch for when it did not.
"""

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from .._product.entries import is_valid
from .._runtime import library
from .._runtime.dispatch import Op
from .._runtime.signature import Signature
from .._runtime.tf_private import is_compiling, is_saving
from .rules import RULES, Tensors

_UPDATE_ROWS = Op(
    Signature(
        "TfOnehot>UpdateRows",
        "gradient: T, rows: N * int64, numbers: T, variables: M * resource",
        "rule: string",
    ),
    lambda *_, **__: tf.constant(False),
)


def new_rows(rule: str, gradient: tf.Tensor, constants: Tensors, old: Tensors) -> Tensors:
    is_touched = tf.reduce_any(tf.not_equal(gradient, 0), 1, keepdims=True)
    return RULES[rule](gradient, constants, old, functools.partial(tf.where, is_touched))


def _update_all(
    rule: str, gradient: tf.Tensor, constants: Tensors, variables: Sequence[tf.Variable]
) -> None:
    old = list(map(tf.convert_to_tensor, variables))
    for variable, new in zip(variables, new_rows(rule, gradient, constants, old), strict=True):
        variable.assign(new)


def without_padding_rows(rows: tf.Tensor) -> tf.Tensor:
    """A scatter refuses -1, so the first row that is not listed takes those gradients of zero."""
    is_in_place = tf.equal(rows, tf.range(tf.size(rows, tf.int64)))
    return tf.where(is_valid(rows), rows, tf.reduce_sum(tf.cast(is_in_place, tf.int64)))


def _update_listed(
    rule: str, gradient: tf.IndexedSlices, constants: Tensors, variables: Sequence[tf.Variable]
) -> None:
    rows, sums = without_padding_rows(gradient.indices), gradient.values
    old = [
        tf.raw_ops.ResourceGather(resource=x.handle, indices=rows, dtype=x.dtype) for x in variables
    ]
    for variable, new in zip(variables, new_rows(rule, sums, constants, old), strict=True):
        variable.scatter_update(tf.IndexedSlices(new, rows))


def update_rows(
    rule: str, gradient: Any, constants: Tensors, variables: Sequence[tf.Variable]
) -> None:
    """Takes a dense gradient or `row_gradient`'s slices, of the type of the `variables`."""
    is_listed, matrix = isinstance(gradient, tf.IndexedSlices), variables[0]

    def stock() -> None:
        (_update_listed if is_listed else _update_all)(rule, gradient, constants, variables)

    if is_compiling():
        return stock()
    # On a GPU, the host would have to wait for the branch's condition.
    is_on_cpu = tf.DeviceSpec.from_string(matrix.device).device_type in (None, "CPU")
    if suits_kernel := is_on_cpu and matrix.dtype in (tf.float32, tf.float64):
        values, rows = (gradient.values, [gradient.indices]) if is_listed else (gradient, [])
        handles = [variable.handle for variable in variables]
        with tf.device(matrix.device):
            done = _UPDATE_ROWS((values, rows, tf.stack(constants), handles), rule=rule)
        tf.cond(done, lambda: None, stock)
    else:
        stock()
    # After a scatter, each read of a variable copies all of it. XLA and TFLite refuse the op
    # that ends that, so it is only where the stock form is going to run, and is never saved.
    if is_listed and not (suits_kernel and library.ops) and not is_saving():
        for variable in variables:
            tf.raw_ops.DisableCopyOnRead(resource=variable.handle)
