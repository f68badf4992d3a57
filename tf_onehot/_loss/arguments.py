"""Checks the arguments of the losses."""

import math
import numbers
from collections.abc import Sequence, Set
from typing import Any

import numpy as np
import tensorflow as tf

from .._args.arguments import MAX_DEPTH, as_int, as_static_depth
from .._args.inputs import HALVES, as_reals, is_symbolic

ClassWeight = list[float] | dict[int, float]
IgnoreClass = int | Sequence[int] | None


def as_dense(value: Any, name: str) -> tf.Tensor:
    if is_symbolic(value):
        raise TypeError(
            f"`{name}` must have values, got a symbolic KerasTensor: "
            "give the loss or metric to `compile`"
        )
    if not isinstance(tensor := as_reals(value, name), tf.Tensor):
        raise TypeError(
            f"`{name}` must be dense, got a {type(tensor).__name__}: "
            "pad the labels with an `ignore_class`, or pass the values alone"
        )
    return tensor


def as_predictions(y_pred: Any, axis: int, dtype: tf.DType | None = None) -> tf.Tensor:
    """Floats of any `dtype` asked for, with some classes along `axis`."""
    predictions = as_dense(y_pred, "y_pred")
    shape = predictions.shape
    if shape.rank is not None and not -shape.rank <= axis < shape.rank:
        raise ValueError(f"`axis` must be an axis of `y_pred`, of shape {shape}, got {axis}")
    if shape.rank and shape[axis] == 0:
        raise ValueError(f"`y_pred` must have at least one class, got shape {shape}")
    if shape.rank and any((size or 0) > MAX_DEPTH for size in shape):
        raise ValueError(f"`y_pred` must have no size over {MAX_DEPTH}, got shape {shape}")
    if dtype == tf.float32 and predictions.dtype in HALVES:
        return predictions  # Half types are summed in float32 anyway, with no copy.
    # Python floats are float32 to TensorFlow; arrays and tensors keep their type.
    keeps_type = predictions.dtype.is_floating and not isinstance(y_pred, list | tuple)
    return tf.cast(predictions, dtype or (predictions.dtype if keeps_type else tf.float32))


def as_number(value: Any, name: str, most: float = math.inf) -> float:
    """A finite constant from 0."""
    known = tf.get_static_value(value) if isinstance(value, tf.Tensor) else value
    if isinstance(known, bool) or not isinstance(known, numbers.Real):
        raise TypeError(f"`{name}` must be a constant number, got {value!r}")
    if not (0 <= float(known) <= most and math.isfinite(known)):
        rule = "finite and not negative" if math.isinf(most) else f"in [0, {most}]"
        raise ValueError(f"`{name}` must be {rule}, got {known}")
    return float(known)


def as_smoothing(value: Any) -> float:
    return as_number(value, "label_smoothing", 1)


def _as_class(value: Any, name: str) -> int:
    is_whole = isinstance(value, float) and value.is_integer()
    return as_int(int(value) if is_whole else value, name)


def _as_key(key: Any, name: str) -> int:
    return _as_class(int(key) if isinstance(key, bool | np.bool_) else key, name)


def as_from_logits(value: Any) -> bool:
    if isinstance(value, str):  # Keras's `Dice` has `reduction` in that place.
        raise TypeError(f"`from_logits` must be a bool, got {value!r}")
    return bool(value)


def as_classes(value: Any, name: str) -> int | list[int] | None:
    if isinstance(value, list | tuple | range | Set) or len(getattr(value, "shape", ())) == 1:
        given = tf.get_static_value(value) if isinstance(value, tf.Tensor) else value
        return [_as_class(each, name) for each in ([value] if given is None else given)]
    return None if value is None else _as_class(value, name)


def as_ignore_class(value: Any) -> int | list[int] | None:
    return as_classes(value, "ignore_class")


def as_target_class_ids(value: Any, num_classes: int, ignore_class: IgnoreClass) -> list[int]:
    ids = as_classes(value, "target_class_ids")
    if not isinstance(ids, list):
        raise TypeError(f"`target_class_ids` must be a list of classes, got {value!r}")
    if len(set(ids)) < len(ids) or not all(0 <= each < num_classes for each in ids):
        raise ValueError(
            f"`target_class_ids` must be distinct classes in [0, {num_classes}), got {ids}"
        )
    if not set(ids) - set(listed(ignore_class)):
        raise ValueError(f"`target_class_ids` must have a class that is not ignored, got {ids}")
    return ids


def listed(ignore_class: IgnoreClass) -> list[int]:
    """Each of them once, in order."""
    if ignore_class is None:
        return []
    return [ignore_class] if isinstance(ignore_class, int) else sorted(set(ignore_class))


def as_class_weight(
    value: Any, ignore_class: IgnoreClass, name: str = "class_weight"
) -> ClassWeight | None:
    """The weights as Python floats. A pandas Series is read by its index, as a dict is."""
    if value is None:
        return None
    is_mapping = hasattr(value, "items")
    given = [weight for _, weight in value.items()] if is_mapping else value
    with tf.init_scope():
        weights = tf.get_static_value(as_dense(given, name))
    if weights is None or weights.ndim != 1:
        raise TypeError(f"`{name}` must be a constant sequence or a dict, got {value!r}")
    if not np.isfinite(weights).all():
        raise ValueError(f"`{name}` must be finite, got {weights}")
    plain = weights.astype(np.float64).tolist()
    if not is_mapping:
        return plain
    pairs = zip((_as_key(key, f"{name} key") for key, _ in value.items()), plain, strict=True)
    ignored = listed(ignore_class)
    return {as_static_depth(k, f"{name} key"): w for k, w in pairs if k not in ignored}


def as_dice_weights(
    value: Any, ignore_class: IgnoreClass, name: str = "class_weight"
) -> ClassWeight | None:
    """Dice takes a weighted mean over the classes, so its weights must not be negative."""
    weights = as_class_weight(value, ignore_class, name)
    if min(weights.values() if isinstance(weights, dict) else weights or [], default=0) < 0:
        raise ValueError(f"`{name}` must not be negative, got {weights}")
    return weights
