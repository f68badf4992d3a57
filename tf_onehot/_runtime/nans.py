"""Puts NaN where a check would have refused, for the runtimes that drop assertions."""

import tensorflow as tf


def nan_where(refused: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """NaN where `refused`, and otherwise a zero. In ONNX, a select would spread the NaN."""
    return tf.sqrt(-tf.cast(refused, dtype))


def with_nans(result: tf.Tensor, refused: tf.Tensor | None) -> tf.Tensor:
    """`refused` broadcasts to the result. All else keeps its bits, even -0.0."""
    if refused is None:
        return result
    wide = tf.cast(result, tf.float32) if result.dtype.size < 4 else result  # For TFLite.
    nan = tf.cast(tf.abs(nan_where(refused, wide.dtype.real_dtype)), wide.dtype)
    with_nan = tf.cast(wide - nan, result.dtype)
    with_nan.set_shape(result.shape)
    return with_nan


def faults_of(marker: tf.Operation) -> tf.Tensor | None:
    """What `with_nans` was given to make a marker's stock result. A loaded graph shows it too."""

    def before_cast(x: tf.Tensor) -> tf.Tensor:
        return x.op.inputs[0] if x.op.type == "Cast" else x

    if (with_nan := before_cast(marker.inputs[0])).op.type != "Sub":
        return None
    x = before_cast(with_nan.op.inputs[1])
    for kind in ("Abs", "Sqrt", "Neg", "Cast"):
        if x.op.type != kind:
            return None
        x = x.op.inputs[0]
    return x
