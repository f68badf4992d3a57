"""Recognises the tensors of a graph that are encodings, and says what is in the way of others.

An encoder begins a description, and each op that we can see through makes another from it.
Describing adds nothing to the graph: the ops for a description's parts are made when asked for.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import tensorflow as tf

from .._args.inputs import FLOATS, REALS
from .._product.cost import RowCost, total
from .._product.parts import Part
from .._product.sums import leading_shape
from .._runtime.constants import constant
from .._runtime.marker import read_marker
from .._stock.classes import join
from . import reshape
from .dropout import Dropout, read_dropout
from .facts import has_custom_gradient, integers, moves_nothing, scalar, size_at

# Bounds on the stack, and on concats that join a tensor to itself repeatedly.
_MOST_NESTING, _MOST_PARTS = 60, 10_000
STOCK_ENCODERS = ("OneHot", "DenseBincount", "RaggedBincount")
UNKNOWN_SHAPE = "its rank or width is not known while tracing: use `tf.ensure_shape`"


class Encoding(NamedTuple):
    parts: list[Part]
    # True in each row that a dropped check would have refused, with a last axis of 1.
    faults: tf.Tensor | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Description:
    """A tensor that is provably an encoding.

    Attributes:
        make: Adds the ops for its parts to the graph, on the first call.
        ops: Those that it stands for.
        is_binary: Whether every cell is 0 or 1, which any cast keeps.
    """

    width: int
    cost: RowCost
    make: Callable[[], Encoding]
    ops: frozenset[tf.Operation] = frozenset()
    is_binary: bool = False
    is_ragged: bool = False
    parts: int = 1
    dropouts: frozenset[Dropout] = frozenset()

    def shape(self) -> tf.Tensor:
        return join(leading_shape(self.make().parts[0]), constant([self.width], tf.int32))

    def then(self, change: Callable[[Encoding], Encoding], **facts: object) -> "Description":
        return dataclasses.replace(self, make=lambda: change(self.make()), **facts)  # type: ignore[arg-type]

    def each(self, change: Callable[[Part], Part], **facts: object) -> "Description":
        return self.then(lambda made: Encoding(list(map(change, made.parts)), made.faults), **facts)


# A description, or why an op that is or reads an encoding makes none, or None for any other op.
Verdict = Description | str | None


def _moved(before: Description, move: Callable[[tf.Tensor], tf.Tensor]) -> Verdict:
    if before.is_ragged:
        return "ragged bags are given other leading axes: apply the `Dense` first"
    return before.then(
        lambda made: Encoding(
            [reshape.moved(part, move) for part in made.parts],
            None if made.faults is None else move(made.faults),
        )
    )


def _expand(op: tf.Operation, before: Description) -> Verdict:
    axis, rank = scalar(op.inputs[1]), op.outputs[0].shape.rank
    if axis is None or axis % rank == rank - 1:
        return "an axis is added after the classes: add it after the `Dense`"
    return _moved(before, lambda x: tf.expand_dims(x, axis % rank))


def _squeeze(op: tf.Operation, before: Description) -> Verdict:
    shape = op.inputs[0].shape
    axes = [axis % shape.rank for axis in op.get_attr("squeeze_dims")]
    if not axes and not shape.is_fully_defined():
        return "it is squeezed on axes that only the run shows: name them"
    axes = axes or [axis for axis, size in enumerate(shape) if size == 1]
    if shape.rank - 1 in axes:
        return "the classes' axis is squeezed away"
    return _moved(before, lambda x: tf.squeeze(x, axes)) if axes else before


def _reshape(op: tf.Operation, before: Description, hint: int | None) -> Verdict:
    given, known = op.inputs[1], op.outputs[0].shape
    if not known.rank:
        return UNKNOWN_SHAPE
    width = known[-1] or size_at(given, -1)
    if width is None and (sizes := integers(given)) is not None and sizes.flat[-1] == -1:
        width = hint  # If that is wrong, the leading axes do not fit.
    if not width:
        return UNKNOWN_SHAPE
    if before.is_ragged and (width != before.width or known.rank != 2):
        return "ragged bags are reshaped: apply the `Dense` first"

    def change(made: Encoding) -> Encoding:
        parts, faults = made
        if width != before.width:
            parts = [reshape.regrouped(parts, width, op.outputs[0].dtype)]
            if faults is not None:
                faults = reshape.regrouped_faults(faults, before.width, width)
        lead = tf.cast(tf.reshape(given, [-1])[:-1], tf.int32)
        return Encoding(
            [reshape.reshaped(part, lead, known[:-1]) for part in parts],
            None if faults is None else reshape.with_lead(faults, lead, known[:-1]),
        )

    if width == before.width:
        return before.then(change)
    rows, cost = reshape.regrouping(before.width, width)[0], before.cost
    if before.parts == 1 and cost.ids and reshape.stays_columns(cost.ids, before.width, width):
        cost = RowCost(ids=rows * cost.ids)
    elif cost.marked and not (cost.counted or cost.numeric):
        cost = RowCost(marked=rows * sum(cost))
    else:
        cost = RowCost(counted=rows * (sum(cost) - cost.marked), marked=rows * cost.marked)
    return before.then(change, width=width, cost=cost, parts=1)


def _cast(op: tf.Operation, before: Description) -> Verdict:
    source, target = op.inputs[0].dtype, op.outputs[0].dtype
    if (before.is_binary and target in REALS) or source == target:
        return before
    if target not in FLOATS or op.get_attr("Truncate"):
        return f"a cast to {target.name} may change its values: keep to float types"
    return (
        before.each(lambda part: reshape.cast(part, source, target)) if source in FLOATS else before
    )


def _stop_gradient(part: Part) -> Part:
    weights = None if part.weights is None else tf.stop_gradient(part.weights)
    values = tf.stop_gradient(part.values) if part.kind == "numeric" else part.values
    return dataclasses.replace(part, values=values, weights=weights)


def _numeric(x: tf.Tensor) -> Description:
    width = x.shape[-1]
    return Description(
        width, RowCost(numeric=width), lambda: Encoding([Part("numeric", x, (width,))])
    )


def _joined(pieces: Sequence[Description]) -> Encoding:
    made = [each.make() for each in pieces]
    faults = [each.faults for each in made if each.faults is not None]
    parts = [part for each in made for part in each.parts]
    return Encoding(parts, functools.reduce(tf.logical_or, faults) if faults else None)


def _once(op: tf.Operation, make: Callable[[], Encoding]) -> Callable[[], Encoding]:
    @functools.cache
    def on_its_device() -> Encoding:
        # Whatever its first reader waits for may be another reader.
        with op.graph.device(op.device or None), op.graph.control_dependencies(None):
            return make()

    return on_its_device


class Describer:
    """Describes the tensors of one graph.

    Args:
        encoder: Describes the op if it is an encoder.
        unfusable: The masks of dropouts that must stay as they are.
    """

    def __init__(
        self, encoder: Callable[[tf.Operation], Verdict], unfusable: Collection[tf.Operation] = ()
    ) -> None:
        self._encoder, self._unfusable = encoder, unfusable
        self._known: dict[object, Verdict] = {}
        self._nesting = 0

    def describe(self, x: tf.Tensor, width: int | None = None) -> Description | None:
        verdict = self.verdict(x, width)
        return verdict if isinstance(verdict, Description) else None

    def verdict(self, x: tf.Tensor, width: int | None = None) -> Verdict:
        """`width` is what a product needs it to have, which a reshape to -1 may not show."""
        if (key := x.ref()) not in self._known or (width and self._known[key] == UNKNOWN_SHAPE):
            if self._nesting >= _MOST_NESTING:
                return None
            self._nesting += 1
            verdict = None if has_custom_gradient(x.op) else self._look(x, width)
            self._nesting -= 1
            if isinstance(verdict, Description):
                if x.shape.rank is None:
                    verdict = UNKNOWN_SHAPE
                else:
                    make, ops = _once(x.op, verdict.make), verdict.ops | {x.op}
                    verdict = dataclasses.replace(verdict, make=make, ops=ops)
            self._known[key] = verdict
        return self._known[key]

    def _look(self, x: tf.Tensor, width: int | None) -> Verdict:
        op = x.op
        if op.type == "IdentityN" and read_marker(op) is None:
            return self.describe(op.inputs[x.value_index], width)
        if op.type in ("IdentityN", *STOCK_ENCODERS):
            return self._encoder(op) if x.value_index == 0 else None
        if op.type == "ConcatV2":
            return self._concat(op)
        if op.type == "SelectV2":
            return self._dropout(op, width)
        if op.type not in _SEEN_THROUGH:
            return None
        before = self.describe(op.inputs[0], None if op.type == "Reshape" else width)
        if before is None or x.shape.rank is None:
            return before and UNKNOWN_SHAPE
        return (
            _reshape(op, before, width)
            if op.type == "Reshape"
            else _SEEN_THROUGH[op.type](op, before)
        )

    def _concat(self, op: tf.Operation) -> Verdict:
        *inputs, axis = op.inputs
        described = list(map(self.describe, inputs))
        if not any(described):
            return None
        result = op.outputs[0]
        if result.shape.rank is None or scalar(axis) not in (-1, result.shape.rank - 1):
            return "it is concatenated on another axis than the last: concatenate the ids instead"
        for x, each in zip(inputs, described, strict=True):
            if each is None and result.dtype not in FLOATS:
                return f"it is joined to other {result.dtype.name}: cast both to floats first"
            if each is None and (x.shape.rank is None or x.shape[-1] is None):
                return "it is joined to a feature of unknown width: use `tf.ensure_shape`"
        pieces = [each or _numeric(x) for x, each in zip(inputs, described, strict=True)]
        if (parts := sum(each.parts for each in pieces)) > _MOST_PARTS:
            return f"it has over {_MOST_PARTS} parts: use `one_hot_columns`"
        return Description(
            sum(each.width for each in pieces),
            total([each.cost for each in pieces]),
            lambda: _joined(pieces),
            frozenset().union(*(each.ops for each in pieces)),
            all(each.is_binary for each in pieces),
            any(each.is_ragged for each in pieces),
            parts,
            frozenset().union(*(each.dropouts for each in pieces)),
        )

    def _dropout(self, op: tf.Operation, width: int | None) -> Verdict:
        before = self.describe(op.inputs[1], width)
        if before is None:
            return None
        if (dropout := read_dropout(op)) is None:
            return (
                "a select reads it, as in a dropout with no seed or with a `noise_shape`: "
                "use Keras's `Dropout` with only a rate"
            )
        if dropout.mask in self._unfusable:
            return None
        return before.then(
            lambda made: Encoding(dropout.apply(made.parts), made.faults),
            dropouts=before.dropouts | {dropout},
        )


def _times(op: tf.Operation, before: Description) -> Verdict:
    factors, result = op.inputs[1], op.outputs[0]
    if result.dtype not in FLOATS:
        return f"it is multiplied as {result.dtype.name}: cast it to floats first"
    if (factor := scalar(factors)) is not None and math.isfinite(factor):
        return before.each(
            lambda part: dataclasses.replace(part, scale=part.scale * factor), is_binary=False
        )
    if factors.shape != [before.width]:
        return (
            "it is multiplied by neither a constant nor a vector: scale the matrix's rows instead"
        )
    cost = before.cost
    return before.then(
        lambda made: Encoding(reshape.times_features(made.parts, factors), made.faults),
        cost=RowCost(counted=cost.ids + cost.counted + cost.marked, numeric=cost.numeric),
        is_binary=False,
    )


_SEEN_THROUGH: dict[str, Callable[[tf.Operation, Description], Verdict]] = {
    "Identity": lambda op, before: before,
    "StopGradient": lambda op, before: before.each(_stop_gradient),
    "EnsureShape": lambda op, before: _moved(
        before, lambda x: tf.ensure_shape(x, op.outputs[0].shape[:-1].concatenate([None]))
    ),
    "Transpose": lambda op, before: (
        before if moves_nothing(op) else "it is transposed: transpose the ids instead"
    ),
    "Cast": _cast,
    "Mul": _times,
    "ExpandDims": _expand,
    "Squeeze": _squeeze,
    "Reshape": lambda op, before: _reshape(op, before, None),
}
