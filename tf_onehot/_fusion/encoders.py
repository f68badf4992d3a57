"""Describes the ops with which an encoding begins: our markers, and stock's own encoders."""

import dataclasses
import math
from collections.abc import Callable, Collection

import tensorflow as tf

from .._args.checks import require
from .._args.inputs import FLOATS, REALS
from .._product.cost import RowCost, cost_of
from .._product.parts import Part
from .._product.sums import leading_shape
from .._runtime import switches
from .._runtime.constants import constant
from .._runtime.marker import read_marker
from .._runtime.nans import faults_of
from .._stock.classes import flatten, join
from .describe import STOCK_ENCODERS, UNKNOWN_SHAPE, Describer, Description, Encoding, Verdict
from .facts import scalar
from .reshape import as_columns

OURS = ("TfOnehot>OneHot", "TfOnehot>OneHotColumns", "TfOnehot>MultiHot")
_NO_DEPTH = "its depth is known only at run time: make it a constant"


def _depth(x: tf.Tensor) -> int | None:
    """A constant. `tf.math.bincount` gives it as min(depth, max(depth, something))."""
    depth = scalar(x)
    if depth is None and x.op.type == "Minimum" and x.op.inputs[1].op.type == "Maximum":
        depth = scalar(x.op.inputs[0])
        return depth if scalar(x.op.inputs[1].op.inputs[0]) == depth and x.shape.rank == 0 else None
    return depth


def _begin(
    op: tf.Operation, width: int, cost: RowCost, part: Callable[[], Part], **facts: bool
) -> Verdict:
    if not width or width < 0:
        return "it has no classes"
    if op.outputs[0].dtype not in REALS:
        return f"it is {op.outputs[0].dtype.name}: use a float type"

    def make() -> Encoding:
        made, faults = part(), None if op.type in STOCK_ENCODERS else faults_of(op)
        if faults is None:
            return Encoding([made])
        faults = tf.broadcast_to(faults, join(leading_shape(made), constant([1], tf.int32)))
        faults.set_shape(op.outputs[0].shape[:-1].concatenate([1]))
        return Encoding([made], faults)

    return Description(width, cost, make, **facts)  # type: ignore[arg-type]


def _one_hot(op: tf.Operation, inputs: list[tf.Tensor], axis: int, ignored: int) -> Verdict:
    ids, depth, on, off = inputs[0], _depth(inputs[1]), *inputs[2:]
    if depth is None:
        return _NO_DEPTH
    if ids.shape.rank is None:
        return UNKNOWN_SHAPE
    if axis not in (-1, ids.shape.rank):
        return f"its classes are on axis {axis}: put them last"
    if on.dtype == tf.string or _constant(off) != 0:
        return "its `off_value` is not a constant zero: leave that out, and let the bias stand in"
    if (value := _constant(on)) == 1:
        return _begin(
            op,
            depth,
            RowCost(ids=1),
            lambda: Part("one_hot", ids, (depth,), ignored),
            is_binary=True,
        )
    if on.dtype not in FLOATS:
        return f"its `on_value` is {on.dtype.name}: use a float type"
    if value is not None and math.isfinite(value):
        return _begin(
            op, depth, RowCost(ids=1), lambda: Part("one_hot", ids, (depth,), ignored, scale=value)
        )

    def bags() -> Part:
        own = as_columns(Part("one_hot", ids, (depth,))).values
        weights = tf.fill(tf.shape(own), tf.stop_gradient(on))
        return Part("bags", own, (depth,), ignored, True, None, weights)

    return _begin(op, depth, RowCost(counted=1), bags)


def _constant(x: tf.Tensor) -> float | None:
    return scalar(x.op.inputs[0] if x.op.type == "StopGradient" else x)


def _bags(op: tf.Operation, part: Part, check: Callable[[Part], Part] = lambda x: x) -> Verdict:
    dtype = op.outputs[0].dtype
    if not part.values.shape.rank:
        return UNKNOWN_SHAPE
    holds_sums = dtype in FLOATS or (part.weights is None and dtype in (tf.int32, tf.int64))
    if part.counts and not holds_sums:
        return f"its sums are {dtype.name}, which may change them: use a float type"
    if part.splits is None and part.weights is None and part.values.shape[-1] == 1:
        part = dataclasses.replace(part, kind="columns", counts=False)  # A lone id has no repeat.
    facts = {"is_binary": not part.counts, "is_ragged": part.splits is not None}
    return _begin(op, part.width, cost_of(part), lambda: check(part), **facts)


def _without_negatives(part: Part) -> Part:
    """Stock's bincount refuses a negative id, so the fused product must too."""
    wide = tf.cast(part.values, tf.int64)
    is_fine = ~tf.reduce_any(flatten(wide) < constant(0, tf.int64))
    ids = require(is_fine, lambda: ["`arr` of a bincount must be non-negative"], wide)
    return dataclasses.replace(part, values=ids)


def _bincount(op: tf.Operation) -> Verdict:
    *_, ids, size, weights = op.inputs
    splits = op.inputs[0] if op.type == "RaggedBincount" else None
    counts = not op.get_attr("binary_output")
    if (depth := _depth(size)) is None:
        return "its length follows the ids: give it equal `minlength` and `maxlength`"
    is_weighted = weights.shape.num_elements() != 0
    # Stock takes weights that turn out to be empty for none.
    if ids.shape.rank not in ((1, 2) if splits is None else (1,)) or (
        is_weighted and not (counts and weights.shape.rank == ids.shape.rank)
    ):
        return UNKNOWN_SHAPE
    part = Part("bags", ids, (depth,), -1, counts, splits, weights if is_weighted else None)
    return _bags(op, part, _without_negatives)


def is_encoder(op: tf.Operation) -> bool:
    return op.type in STOCK_ENCODERS or (
        (call := read_marker(op)) is not None and call.name in OURS
    )


def describe_ours(op: tf.Operation) -> Verdict:
    if (call := read_marker(op)) is None or call.name not in OURS:
        return None
    ids, ignored = call.inputs[0], call.attrs["ignore_index"]
    if call.name == "TfOnehot>OneHot":
        return _one_hot(op, call.inputs, call.attrs["axis"], ignored)
    if call.name == "TfOnehot>OneHotColumns":
        part = Part("columns", ids, tuple(call.attrs["depths"]), ignored)
        return _begin(op, part.width, RowCost(ids=len(part.depths)), lambda: part, is_binary=True)
    if (depth := _depth(call.inputs[1])) is None:
        return _NO_DEPTH
    splits, weights = (given[0] if given else None for given in call.inputs[2:])
    return _bags(op, Part("bags", ids, (depth,), ignored, call.attrs["counts"], splits, weights))


def describe_any(op: tf.Operation) -> Verdict:
    if op.type == "OneHot":
        return _one_hot(op, list(op.inputs), op.get_attr("axis"), -1)
    return _bincount(op) if op.type in STOCK_ENCODERS else describe_ours(op)


def make_describer(unfusable: Collection[tf.Operation] = ()) -> Describer:
    """A describer of our encoders, and after `accelerate(fuse=True)` of stock's too."""
    return Describer(describe_any if switches.current.fuse_stock else describe_ours, unfusable)
