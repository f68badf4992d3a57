"""Looks back through the casts that a model put before a layer.

Keras casts what it is fed to the type of each `Input`, and floats to the compute dtype. A graph
does not say which casts are the user's own, as for binning, so what a cast means stands: 1.7
stays 1. Only its accidents are seen to: a NaN or a large number that became a small one, and a
type that is too narrow. While tracing, it also looks through slices, concats and the like.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .._runtime.constants import constant
from .fed import EXACT_BELOW, fed_for
from .inputs import FLOATS, REALS

MISSING = -(2**63)

# The ops that only move values, and which of their inputs hold those.
_FIRST = slice(1)
_MOVES = {
    **dict.fromkeys(("Identity", "Squeeze", "ExpandDims", "Reshape", "Transpose"), _FIRST),
    **dict.fromkeys(("StridedSlice", "Slice", "GatherV2", "SplitV", "Unpack"), _FIRST),
    "Split": slice(1, 2),
    "ConcatV2": slice(-1),
    "Pack": slice(None),
}


def _is_cast(x: tf.Tensor) -> bool:
    return x.op.type == "Cast" and x.op.inputs[0].dtype in REALS


def _moved(x: tf.Tensor) -> list[tf.Tensor]:
    """The tensors whose values `x` holds, if its op does nothing else."""
    is_move = x.op.type in _MOVES and not x.op.control_inputs
    return list(x.op.inputs[_MOVES[x.op.type]]) if is_move else []


class Stop(NamedTuple):
    """A type that values had on their way."""

    dtype: str
    classes: int  # The most that those values had to tell apart.
    is_cast: bool  # Whether they were seen to be narrowed to it.


def _narrows(source: tf.Tensor, x: tf.Tensor) -> bool:
    return EXACT_BELOW.get(x.dtype.name, np.inf) < EXACT_BELOW.get(source.dtype.name, np.inf)


def _classes_of_parts(x: tf.Tensor, classes: tuple[int, ...]) -> list[tuple[int, ...]]:
    """For each of `_moved(x)`, the depths of the columns that it fills; else the largest."""
    parts, columns = _moved(x), x.shape[-1:].num_elements()
    widths = [1 if x.op.type == "Pack" else part.shape[-1:].num_elements() for part in parts]
    if x.op.type in ("ConcatV2", "Pack") and None not in widths:
        axis = (
            x.op.get_attr("axis") if x.op.type == "Pack" else tf.get_static_value(x.op.inputs[-1])
        )
        if columns == len(classes) and axis in (-1, (x.shape.rank or 0) - 1):
            return [tuple(each) for each in np.split(classes, np.cumsum(widths)[:-1])]
    return [classes if x.op.type == "Identity" else (max(classes, default=0),)] * len(parts)


def stops_of(x: tf.Tensor, classes: tuple[int, ...] = (0,)) -> Iterator[Stop]:
    """The types that `x` has had, its own included. `classes` may have a depth for each column."""
    if not tf.is_symbolic_tensor(x):
        most, source = max(classes, default=0), fed_for(x)
        yield Stop(x.dtype.name, most, source is not None and _narrows(source, x))
        yield from () if source is None else [Stop(source.dtype.name, most, False)]
        return
    pending, seen = [(x, classes)], set()
    while pending:
        x, classes = pending.pop()
        if (key := (x.ref(), classes)) in seen:
            continue
        seen.add(key)
        most = int(max(classes, default=0))
        if _is_cast(x):
            yield Stop(x.dtype.name, most, _narrows(x.op.inputs[0], x))
            pending.append((x.op.inputs[0], classes))
        elif parts := _moved(x):
            pending += zip(parts, _classes_of_parts(x, classes), strict=True)
        else:
            yield Stop(x.dtype.name, most, False)


def _cast_again(source: tf.Tensor, dtype: tf.DType, imposed: str | None) -> tf.Tensor | None:
    """As int64, unless the cast to this integer `dtype` can have had no accident."""
    if source.dtype in FLOATS:
        single = tf.cast(source, tf.float32)  # TFLite has few ops for the others.
        whole = tf.cast(source if source.dtype == tf.float64 else single, tf.int64)
        return tf.where(tf.math.is_nan(single), constant(MISSING, tf.int64), whole)
    # Wrapping to a few bits may be meant, as in a hash.
    is_meant = dtype.size < 4 and dtype.name != imposed
    holds_all = np.can_cast(source.dtype.as_numpy_dtype, dtype.as_numpy_dtype)
    return None if is_meant or holds_all else tf.cast(source, tf.int64)


def without_accidents(ids: tf.Tensor, imposed: str | None = None) -> tf.Tensor:
    """`ids`, or the same as int64 if a cast on their way could make a bad id a good one.

    NaN becomes `MISSING`. `imposed` names a type that only Keras would have cast them to.
    """
    if not ids.dtype.is_integer:
        return ids
    if not tf.is_symbolic_tensor(ids):
        source = fed_for(ids)
        again = None if source is None else _cast_again(source, ids.dtype, imposed)
        return ids if again is None else again

    @functools.cache
    def redo(op: tf.Operation) -> list[tf.Tensor] | None:
        x = op.outputs[0]
        if _is_cast(x) and x.dtype.is_integer:
            source = op.inputs[0]
            if (
                source.dtype.is_integer
                and x.dtype.size >= min(source.dtype.size, 4)
                and redo(source.op)
            ):
                return [widened(source)]
            again = _cast_again(source, x.dtype, imposed)
            return None if again is None else [again]
        if not any(redo(part.op) for part in _moved(x)):
            return None
        inputs, place = list(op.inputs), _MOVES[op.type]
        inputs[place] = map(widened, inputs[place])
        return _move_again(op, inputs)

    def widened(x: tf.Tensor) -> tf.Tensor:
        return outputs[x.value_index] if (outputs := redo(x.op)) else tf.cast(x, tf.int64)

    return widened(ids) if redo(ids.op) else ids


def _move_again(op: tf.Operation, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    """The same move, of int64."""
    attrs: dict[str, Any] = {k: v for k, v in op.node_def.attr.items() if not k.startswith("_")}
    attrs["Tparams" if "Tparams" in attrs else "T"] = tf.compat.v1.AttrValue(
        type=tf.int64.as_datatype_enum
    )
    outputs = tf.compat.v1.get_default_graph().create_op(op.type, inputs, attrs=attrs).outputs
    for new, old in zip(outputs, op.outputs, strict=True):
        new.set_shape(old.shape)
    return outputs
