"""Looks back through the casts that a model put before a layer.

Keras casts what it is fed to the type of each `Input`, and floats to the compute dtype. A graph
does not say which casts are the user's own, as for binning, so what a cast means stands: 1.7
stays 1. Only its accidents are seen to: a NaN or a large number that became a small one, and a
type that is too narrow. While tracing, it also looks through slices, concats and the like.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .._runtime.constants import constant
from .fed import input_before_cast
from .inputs import EXACT_BELOW, FLOATS, HALVES, REALS

MISSING = -(2**63)

# The ops that only move values. Some take a part of one tensor, and some join several.
_TAKE = {"StridedSlice", "Slice", "GatherV2", "Split", "SplitV", "Unpack"}
_JOIN = {"ConcatV2", "Pack"}
_MOVE = {"Identity", "StopGradient", "EnsureShape", "Squeeze", "ExpandDims", "Reshape", "Transpose"}
_MOVE |= {"ReverseV2", "Tile", "BroadcastTo", "Pad"} | _TAKE | _JOIN
# For those ops whose values are not in the first input, the inputs that hold them.
_VALUES = {"Split": slice(1, 2), "ConcatV2": slice(-1), "Pack": slice(None)}
# What a model is fed comes from one of these.
_FED = {"Placeholder", "Const", "IteratorGetNext", "OptionalGetValue"}


def _is_cast(x: tf.Tensor) -> bool:
    return x.op.type == "Cast" and x.op.inputs[0].dtype in REALS


def _moved(x: tf.Tensor) -> list[tf.Tensor]:
    """The tensors whose values `x` holds, if its op does nothing else."""
    is_move = x.op.type in _MOVE and not x.op.control_inputs
    return list(x.op.inputs[_VALUES.get(x.op.type, slice(1))]) if is_move else []


class CastStep(NamedTuple):
    """A type that values had on their way."""

    dtype: str
    classes: int  # The most that those values had to tell apart.
    is_cast: bool  # Whether they were seen to be narrowed to it, or to be too large for it.


def _narrows(source: tf.Tensor, x: tf.Tensor) -> bool:
    """Whether the cast rounds, or wraps integers that a model was fed."""
    is_fed = not tf.is_symbolic_tensor(source) or source.op.type in _FED
    if not (x.dtype.is_floating or (is_fed and source.dtype.is_integer)):
        return False
    return EXACT_BELOW.get(x.dtype.name, np.inf) < EXACT_BELOW.get(source.dtype.name, np.inf)


def _classes_of_parts(x: tf.Tensor, classes: tuple[int, ...]) -> list[tuple[int, ...]]:
    """For each tensor that `x` joins, the depths of the columns that it fills; else the least."""
    parts, is_stack = _moved(x), x.op.type == "Pack"
    widths = [1 if is_stack else part.shape[-1:].num_elements() for part in parts]
    axis = x.op.get_attr("axis") if is_stack else tf.get_static_value(x.op.inputs[-1])
    if None not in widths and sum(widths) == len(classes) and axis in (-1, (x.shape.rank or 0) - 1):
        return [
            tuple(each.tolist()) for each in np.split(np.array(classes), np.cumsum(widths)[:-1])
        ]
    return [(min(classes, default=0),)] * len(parts)


def _traced_steps(x: tf.Tensor, classes: tuple[int, ...]) -> Iterator[CastStep]:
    pending, seen = [(x, classes, True)], set()
    while pending:
        x, classes, is_whole = pending.pop()
        if (key := (x.ref(), classes, is_whole)) in seen:
            continue
        seen.add(key)
        most, parts = max(classes, default=0), _moved(x)
        if _is_cast(x):
            yield CastStep(x.dtype.name, most, _narrows(x.op.inputs[0], x))
            # Before a cast to a small integer type, only the ids that it holds can matter.
            room = EXACT_BELOW.get(x.dtype.name, most) if x.dtype.is_integer else most
            pending.append((x.op.inputs[0], tuple(min(n, room) for n in classes), is_whole))
            continue
        yield CastStep(x.dtype.name, most, False)
        if x.op.type not in _JOIN:
            pending += [(part, classes, is_whole and x.op.type not in _TAKE) for part in parts]
        elif is_whole and parts:  # After a slice, some parts may never reach the layer.
            pairs = zip(parts, _classes_of_parts(x, classes), strict=True)
            pending += [(part, own, True) for part, own in pairs]


def _exact_cast(source: tf.Tensor, dtype: tf.DType, imposed: str | None) -> tf.Tensor | None:
    """`source` as int64, or None if its cast to the integer `dtype` cannot have changed an id."""
    if source.dtype in FLOATS:
        single = tf.cast(source, tf.float32)  # TFLite has few ops for the others.
        whole = tf.cast(source if source.dtype == tf.float64 else single, tf.int64)
        return tf.where(tf.math.is_nan(single), constant(MISSING, tf.int64), whole)
    # Wrapping to a few bits may be meant, as in a hash.
    is_meant = dtype.size < 4 and dtype.name != imposed
    holds_all = np.can_cast(source.dtype.as_numpy_dtype, dtype.as_numpy_dtype)
    return None if is_meant or holds_all else tf.cast(source, tf.int64)


def _exact_ids(ids: tf.Tensor, imposed: str | None) -> tf.Tensor | None:
    """`_exact_cast` for each cast on the way to `ids`, and then each move after it."""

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
            again = _exact_cast(source, x.dtype, imposed)
            return None if again is None else [again]
        if not any(redo(part.op) for part in _moved(x)):
            return None
        inputs, place = list(op.inputs), _VALUES.get(op.type, slice(1))
        inputs[place] = map(widened, inputs[place])
        return _move_again(op, inputs)

    def widened(x: tf.Tensor) -> tf.Tensor:
        return outputs[x.value_index] if (outputs := redo(x.op)) else tf.cast(x, tf.int64)

    return widened(ids) if redo(ids.op) else None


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


class Casts:
    """What is known of the casts that led to `x`."""

    def __init__(self, x: tf.Tensor) -> None:
        self._x, self._is_traced = x, tf.is_symbolic_tensor(x)

    @functools.cached_property
    def _fed(self) -> tf.Tensor | None:
        return None if self._is_traced else input_before_cast(self._x)

    def steps(self, classes: tuple[int, ...] = (0,)) -> Iterable[CastStep]:
        """The types that `x` has had, its own included. `classes` may have each column's depth."""
        x, fed, most = self._x, self._fed, max(classes, default=0)
        if self._is_traced:
            return _traced_steps(x, classes)
        if fed is None:
            return [CastStep(x.dtype.name, most, False)]
        return [
            CastStep(x.dtype.name, most, _narrows(fed, x)),
            CastStep(fed.dtype.name, most, True),
        ]

    def before_halves(self) -> tf.Tensor:
        """`x`, or the floats that it was cast from if mixed precision rounded them on the way."""
        chain, is_half = [self._x], self._x.dtype in HALVES
        if (
            is_half
            and not self._is_traced
            and (fed := input_before_cast(self._x, always=True)) is not None
        ):
            chain.append(fed)
        while self._is_traced and _is_cast(chain[-1]):
            chain.append(chain[-1].op.inputs[0])
        chain = list(itertools.takewhile(lambda x: x.dtype.is_floating, chain))
        return chain[-1] if any(x.dtype in HALVES for x in chain) else self._x

    def with_exact_ids(self, imposed: str | None = None) -> tf.Tensor:
        """`x`, or the same as int64 if a cast on its way could make a bad id a good one.

        NaN becomes `MISSING`. `imposed` names a type that only Keras would have cast it to.
        """
        x, again = self._x, None
        if x.dtype.is_integer and self._is_traced:
            again = _exact_ids(x, imposed)
        elif x.dtype.is_integer and self._fed is not None:
            again = _exact_cast(self._fed, x.dtype, imposed)
        return x if again is None else again
