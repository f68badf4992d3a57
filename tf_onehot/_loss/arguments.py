"""Checks the arguments of the losses."""

import numbers
from typing import Any

import numpy as np
import tensorflow as tf

from .._args.arguments import MAX_DEPTH, as_int, as_static_depth
from .._args.inputs import as_reals, is_symbolic

ClassWeight = list[float] | dict[int, float]


def as_dense(value: Any, name: str) -> tf.Tensor:
    if is_symbolic(value):
        raise TypeError(
            f"`{name}` must have values, got a symbolic KerasTensor: give the loss to `compile`"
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
    if dtype == tf.float32 and predictions.dtype in (tf.float16, tf.bfloat16):
        return predictions  # They are summed in float32 anyway, with no copy.
    # Python floats are float32 to TensorFlow; arrays and tensors keep their type.
    keeps_type = predictions.dtype.is_floating and not isinstance(y_pred, list | tuple)
    return tf.cast(predictions, dtype or (predictions.dtype if keeps_type else tf.float32))


def as_smoothing(value: Any) -> float:
    known = tf.get_static_value(value) if isinstance(value, tf.Tensor) else value
    if isinstance(known, bool) or not isinstance(known, numbers.Real):
        raise TypeError(f"`label_smoothing` must be a constant number, got {value!r}")
    if not 0 <= float(known) <= 1:
        raise ValueError(f"`label_smoothing` must be in [0, 1], got {known}")
    return float(known)


def _as_class(key: Any) -> int:
    is_whole = isinstance(key, float | bool | np.bool_) and float(key).is_integer()
    return as_int(int(key) if is_whole else key, "class_weight key")


def as_class_weight(value: Any, ignore_class: int | None) -> ClassWeight | None:
    """Plain numbers. A pandas Series is read by its index, as a dict is."""
    if value is None:
        return None
    is_mapping = hasattr(value, "items")
    given = [weight for _, weight in value.items()] if is_mapping else value
    with tf.init_scope():
        weights = tf.get_static_value(as_dense(given, "class_weight"))
    if weights is None or weights.ndim != 1:
        raise TypeError(f"`class_weight` must be a constant sequence or a dict, got {value!r}")
    if not np.isfinite(weights).all():
        raise ValueError(f"`class_weight` must be finite, got {weights}")
    plain = weights.astype(np.float64).tolist()
    if not is_mapping:
        return plain
    pairs = zip((_as_class(key) for key, _ in value.items()), plain, strict=True)
    return {as_static_depth(k, "class_weight key"): w for k, w in pairs if k != ignore_class}
