"""What is known of a graph before it runs."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from .._runtime.marker import read_marker
from .._runtime.tf_private import is_stateful

_MOST_NESTING = 16


def attr(op: tf.Operation, name: str, otherwise: Any = None) -> Any:
    try:
        return op.get_attr(name)
    except ValueError:
        return otherwise


def has_custom_gradient(op: tf.Operation) -> bool:
    return attr(op, "_gradient_op_type") is not None


def scalar(x: tf.Tensor) -> Any:
    """A constant's value as a Python one, or None."""
    known = tf.get_static_value(x) if x.shape.rank == 0 else None
    return None if known is None else np.asarray(known).item()


def _sizes(x: tf.Tensor) -> np.ndarray | None:
    return None if x.shape.rank is None else np.array(x.shape.as_list(), float)


def _whole(x: np.ndarray) -> np.ndarray:
    if np.isnan(x).any():
        raise ValueError("not a constant")
    return x.astype(np.int64)


def _offset(axis: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
    """Where the tensor after these `shapes`, less the last, begins in a concat."""
    offset = np.zeros_like(shapes[-1])
    offset[_whole(axis)] = sum(shape[_whole(axis)] for shape in shapes[:-1])
    return offset


def _slice(x: np.ndarray, begin: np.ndarray, size: np.ndarray) -> np.ndarray:
    ends = np.where(size < 0, x.shape, begin + size)
    return x[tuple(map(slice, _whole(begin), _whole(ends)))]


def _index(op: tf.Operation, x: np.ndarray, *bounds: np.ndarray) -> np.ndarray:
    (begin,), (end,), (stride,) = map(_whole, bounds)
    if op.get_attr("ellipsis_mask") or op.get_attr("new_axis_mask"):
        raise ValueError("not a plain index")
    if op.get_attr("shrink_axis_mask"):
        return x[begin]
    begin, end = (
        None if op.get_attr(f"{n}_mask") else i for n, i in (("begin", begin), ("end", end))
    )
    return x[begin:end:stride]


_RULES: dict[str, Any] = {
    "Identity": lambda op, x: x,
    "Cast": lambda op, x: x,
    "Pack": lambda op, *x: np.stack(x, op.get_attr("axis")),
    "ConcatV2": lambda op, *x: np.concatenate(x[:-1], _whole(x[-1])),
    "Squeeze": lambda op, x: np.squeeze(x, tuple(op.get_attr("squeeze_dims")) or None),
    "Slice": lambda op, *x: _slice(*x),
    "StridedSlice": _index,
    "GatherV2": lambda op, x, places, axis: np.take(x, _whole(places), _whole(axis)),
    "Prod": lambda op, x, axes: np.prod(
        x, tuple(_whole(axes).flat), keepdims=op.get_attr("keep_dims")
    ),
    "Mul": lambda op, a, b: a * b,
    "FloorMod": lambda op, a, b: a % b,
    "InvertPermutation": lambda op, x: np.argsort(_whole(x)).astype(float),
}


def integers(x: tf.Tensor, nesting: int = 0) -> np.ndarray | None:
    """A small integer tensor as floats, with NaN for each that is unknown; or None."""
    op, size = x.op, x.shape.num_elements()
    if x.dtype not in (tf.int32, tf.int64) or size is None or size > 2**16:
        return None
    known = None
    if op.type in ("Shape", "ShapeN"):
        known = _sizes(op.inputs[x.value_index])
    elif nesting < _MOST_NESTING and (op.type in _RULES or op.type == "ConcatOffset"):
        inputs = op.inputs[: x.value_index + 2] if op.type == "ConcatOffset" else op.inputs
        given = [integers(each, nesting + 1) for each in inputs]
        if all(each is not None for each in given):
            try:
                with np.errstate(all="ignore"):
                    known = _RULES.get(op.type, lambda _, *x: _offset(*x))(op, *given)
            except (ValueError, IndexError):
                pass
    elif op.type not in _RULES:
        known = tf.get_static_value(x)
    if known is None or np.shape(known) != tuple(x.shape):
        return np.full(tuple(x.shape), np.nan)
    return np.asarray(known, float)


def size_at(x: tf.Tensor, place: int) -> int | None:
    """One element of an integer vector, if it is known and not negative."""
    known = integers(x)
    return int(known[place]) if np.ndim(known) == 1 and len(known) and known[place] >= 0 else None  # type: ignore[index,arg-type]


def moves_nothing(transpose: tf.Operation) -> bool:
    """Whether the axes keep their order, as in the transpose that `tensordot` leaves."""
    order = integers(transpose.inputs[1])
    return order is not None and np.array_equal(order, np.arange(order.size))


def inputs_of(op: tf.Operation) -> list[tf.Tensor]:
    """An op's inputs. A marker has those of our op, so its stock form is passed over."""
    call = read_marker(op)
    return list(op.inputs) if call is None else tf.nest.flatten(call.inputs)


def reach(
    ends: Iterable[tf.Operation],
    moves: Mapping[Any, tf.Tensor] | None = None,
    through_stock_forms: bool = False,
) -> set[tf.Operation]:
    """The ops that these need, were the readers of each tensor in `moves`, by `ref`, to move."""
    moves = moves or {}
    replaced = {old.deref().op: new.op for old, new in moves.items()}
    pending, found = list(ends), set()
    while pending:
        if (op := pending.pop()) not in found:
            found.add(op)
            inputs = op.inputs if through_stock_forms else inputs_of(op)
            pending += [(moves.get(x.ref(), x) if x.op in replaced else x).op for x in inputs]
            pending += [replaced.get(each, each) for each in op.control_inputs]
    return found


def live_ops(graph: tf.Graph, moves: Mapping[Any, tf.Tensor] | None = None) -> set[tf.Operation]:
    """The ops of a function's body that would run."""
    outputs = [(moves or {}).get(x.ref(), x).op for x in graph.outputs]
    effects = [*graph.control_outputs, *filter(is_stateful, graph.get_operations())]
    return reach([*outputs, *effects], moves)
