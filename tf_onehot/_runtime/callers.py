"""All that we read from Python's stack, for what Keras and tf2onnx offer no hook for.

It goes by the names of their functions and local variables. tests/runtime/test_callers.py fails
if one of those changes.
"""

import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

import keras
import tensorflow as tf


def _frames(innermost: FrameType) -> Iterator[FrameType]:
    return (frame for frame, _ in traceback.walk_stack(innermost))


def _name(frame: FrameType) -> tuple[str, str]:
    """The package and the function that a frame runs."""
    return frame.f_globals.get("__name__", "").partition(".")[0], frame.f_code.co_name


def model_arguments(before_casts: bool) -> Iterator[list[Any]]:
    """The arguments of each model that is being called, from the innermost out.

    With `before_casts`, they are those that a model that is not functional was given, before
    mixed precision cast them.
    """
    prefix = "original_" * before_casts
    for frame in _frames(sys._getframe()):
        if frame.f_code.co_name == "__call__" and "args" in frame.f_code.co_varnames:
            names = frame.f_locals
            if isinstance(names.get("self"), keras.Model):
                yield keras.tree.flatten([names.get(f"{prefix}args"), names.get(f"{prefix}kwargs")])


def is_for_onnx() -> bool:
    """Whether Keras or tf2onnx is tracing this for ONNX."""
    exporters = ("keras", "export_onnx"), ("tf2onnx", "from_function")
    return not tf.executing_eagerly() and any(
        _name(frame) in exporters for frame in _frames(sys._getframe())
    )


class Output(NamedTuple):
    """One output of a compiled model, as its loss and its metrics are given it."""

    model: keras.Model
    y_true: Any
    y_pred: Any
    sample_weight: Any


def output_being_scored() -> Output | None:
    """The output whose loss `compute_loss` is now taking, if it is the caller."""
    given = None
    for frame in _frames(sys._getframe()):
        if _name(frame) == ("keras", "call") and "y_p" in frame.f_code.co_varnames:
            given = given or [frame.f_locals.get(x) for x in ("y_t", "y_p", "_sample_weight")]
        elif given and _name(frame) == ("keras", "compute_loss"):
            return Output(frame.f_locals["self"], *given)
    return None


def is_fit_with_class_weight(model: keras.Model) -> bool:
    """Whether `model` is in `fit` or `train_on_batch`, with a `class_weight`."""
    # A replica of a distributed model runs on a thread of its own.
    return any(
        _name(frame) in (("keras", "fit"), ("keras", "train_on_batch"))
        and frame.f_locals.get("self") is model
        and frame.f_locals.get("class_weight") is not None
        for innermost in sys._current_frames().values()
        for frame in _frames(innermost)
    )
