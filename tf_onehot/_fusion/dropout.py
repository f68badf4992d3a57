"""Dropout on an encoding that is never written.

Its mask would be as large as the encoding. So whether a cell is kept is a hash of its place, under
a key from the same seed. Then every id of a cell, every product and every gradient agree on it.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from .._product.entries import row_numbers
from .._product.parts import Part, starts_of
from .._runtime.constants import constant
from .._runtime.tf_private import count_custom_results, is_gradient_body
from .._stock.bags import ragged_rows
from .._stock.classes import widen
from .facts import has_custom_gradient, integers, scalar

_RANDOM = "StatelessRandomUniformV2"
# A uniform float has this many random bits, which decide the share that a rate really drops.
_BITS = {tf.bfloat16: 7, tf.float16: 10, tf.float32: 23, tf.float64: 52}
# SplitMix64's step, and each round's shift and factor, as int64.
_STEP = 0x9E3779B97F4A7C15 - 2**64
_ROUNDS = (30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64)


def _top(x: tf.Tensor, bits: int) -> tf.Tensor:
    shifted = tf.bitwise.right_shift(x, constant(64 - bits, tf.int64))
    return tf.bitwise.bitwise_and(shifted, constant(2**bits - 1, tf.int64))


class Dropout:
    """The ops that `tf.nn.experimental.stateless_dropout` made, and so Keras's `Dropout`.

    Attributes:
        mask: The op that says which cells are kept. Nothing may read it once this is fused.
    """

    def __init__(self, mask: tf.Operation, random: tf.Operation, rate: float) -> None:
        self.mask, self._random = mask, random
        bits = _BITS[random.outputs[0].dtype]
        # A cell is dropped if its hash, as an int64, is at most this.
        self._most = (math.ceil(rate * 2**bits) << (64 - bits)) - 2**63 - 1

    @functools.cached_property
    def _key(self) -> tf.Tensor:
        _, key, counter, alg = self._random.inputs
        with key.graph.control_dependencies(None):  # All its readers share it.
            return tf.raw_ops.StatelessRandomUniformFullIntV2(
                shape=constant([], tf.int32), key=key, counter=counter, alg=alg, dtype=tf.int64
            )

    def keeps(self, places: tf.Tensor) -> tf.Tensor:
        """Whether it keeps the cells at these places of the flattened encoding."""
        x = places * constant(_STEP, tf.int64) + self._key
        for shift, factor in _ROUNDS:
            x = tf.bitwise.bitwise_xor(x, _top(x, 64 - shift)) * constant(factor, tf.int64)
        return x > constant(max(self._most, -(2**63)), tf.int64)

    def whole(self) -> tf.Tensor:
        """Our mask, in place of the op's."""
        shape = tf.cast(self._random.inputs[0], tf.int64)
        return self.keeps(tf.reshape(tf.range(tf.reduce_prod(shape)), shape))

    def apply(self, parts: Sequence[Part]) -> list[Part]:
        starts, dropped = starts_of(parts), []
        width = constant(starts[-1], tf.int64)
        for part, start in zip(parts, starts, strict=False):
            is_numeric = part.kind == "numeric"
            # An invalid id stays invalid whether it is kept or not, so its place does not matter.
            values = part.values if is_numeric else widen(part.values)
            cells = tf.range(part.width, dtype=tf.int64) if is_numeric else values
            if part.splits is not None:
                rows = ragged_rows(values, part.splits)
            elif part.kind == "one_hot":
                rows = row_numbers(values[..., None])[..., 0]
            else:
                rows = row_numbers(values)
            offsets = start + np.cumsum([0, *part.depths[:-1]]) if part.kind == "columns" else start
            kept = self.keeps(rows * width + (cells + constant(offsets, tf.int64)))
            if is_numeric:
                values = tf.where(kept, values, constant(0, values.dtype))
            else:  # A dropped id becomes -1. A select of int64 would take several times as long.
                values = tf.bitwise.bitwise_or(values, tf.cast(kept, tf.int64) - 1)
            dropped.append(dataclasses.replace(part, values=values))
        return dropped


def _uniform_behind(x: tf.Tensor) -> tf.Operation | None:
    """The random op, if `x` is its result times 1 - 0, plus 0."""
    if x.op.type != "AddV2" or scalar(x.op.inputs[1]) != 0:
        return None
    if (times := x.op.inputs[0].op).type != "Mul" or times.inputs[1].op.type != "Sub":
        return None
    is_unit = [scalar(each) for each in times.inputs[1].op.inputs] == [1, 0]
    random = times.inputs[0].op
    return random if is_unit and random.type == _RANDOM else None


def _is_shape_of(shape: tf.Tensor, x: tf.Tensor) -> bool:
    if x.shape.is_fully_defined():
        return np.array_equal(integers(shape), x.shape)  # type: ignore[arg-type]
    unscaled = x.op.inputs[0] if x.op.type == "Mul" and x.op.inputs[1].shape.rank == 0 else x
    return shape.op.type == "Shape" and shape.op.inputs[0] is unscaled


def read_dropout(select: tf.Operation) -> Dropout | None:
    """If this SelectV2 keeps or zeroes each element of its second input on a draw of its own."""
    kept, x, zero = select.inputs
    if kept.op.type != "GreaterEqual" or scalar(zero) != 0:
        return None
    random, rate = _uniform_behind(kept.op.inputs[0]), scalar(kept.op.inputs[1])
    if random is None or rate is None or not _is_shape_of(random.inputs[0], x):
        return None
    return Dropout(kept.op, random, rate) if 0 <= rate <= 1 else None


def may_be_drawn_again(graph: tf.Graph) -> bool:
    """Whether a custom gradient may repeat a dropout, as `tf.recompute_grad`'s does.

    Both must then have stock's mask, since the second may be in a graph that we never see.
    """
    for op in filter(has_custom_gradient, graph.get_operations()):
        count = count_custom_results(op)
        pending, seen = [x.op for x in op.inputs[:count]], {x.op for x in op.inputs[count:]}
        while pending:
            if (inner := pending.pop()) not in seen:
                if inner.type == _RANDOM:
                    return True
                seen.add(inner)
                pending += [x.op for x in inner.inputs]
    return is_gradient_body(graph)
