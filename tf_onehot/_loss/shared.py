"""Lets the losses and metrics that one graph takes of the same predictions share their work."""

from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf

_Result = TypeVar("_Result")


def _notes(x: tf.Tensor, key: tuple[Any, ...]) -> tuple[dict[Any, Any], Any]:
    """What is known of `x`, and `key` for that. Arrays and variables may change, so share none."""
    is_fixed = all(isinstance(each, tf.Tensor | int | str | None) for each in key)
    if not (is_fixed and tf.is_symbolic_tensor(x)):
        return {}, None
    hashable = (each.ref() if isinstance(each, tf.Tensor) else each for each in key)
    # What is made in a branch cannot be read outside it.
    return vars(x).setdefault("tf_onehot_shared", {}), (tf.compat.v1.get_default_graph(), *hashable)


def shared(x: tf.Tensor, key: tuple[Any, ...], make: Callable[[], _Result]) -> _Result:
    """`make()`, or what was made for the same tensor and `key`."""
    notes, key = _notes(x, key)
    if key not in notes:
        notes[key] = make()
    return notes[key]


def made_before(x: tf.Tensor, key: tuple[Any, ...]) -> Any:
    """What `shared` holds, or None."""
    notes, key = _notes(x, key)
    return notes.get(key)
