"""What a loss does when `compile` is its caller.

Keras tells an output's metrics nothing of its loss. So the loss notes on the predictions which
labels it ignores, and has the model's metrics leave those positions out.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from .._args.inputs import mask_of, with_mask
from .._runtime.callers import Output, is_fit_with_class_weight, output_being_scored
from .._runtime.tf_private import replace_metric_updates, skip_autograph, values_of_metric
from .arguments import IgnoreClass, as_dense, listed
from .labels import is_ignored
from .sample_weights import broadcast_leading

_KEEPS_VALUES = ("Cast", "ExpandDims", "Identity", "Reshape", "Squeeze")
_NOTES = "tf_onehot_ignored"


class _Note(NamedTuple):
    y_true: Any
    ignored: list[int]
    axis: int


def _are_the_labels(y_true: Any, output: Output) -> bool:
    """A loss of the user's may call ours on other labels than the output's."""
    while y_true is not output.y_true and tf.is_symbolic_tensor(y_true):
        if y_true.op.type not in _KEEPS_VALUES:
            return False
        y_true = y_true.op.inputs[0]
    if y_true is output.y_true:
        return True
    both = y_true, output.y_true
    has_values = all(isinstance(x, tf.Tensor | np.ndarray) for x in both) and tf.executing_eagerly()
    return has_values and np.array_equal(np.ravel(y_true), np.ravel(output.y_true))


def _refuse_class_weight(model: keras.Model) -> None:
    if is_fit_with_class_weight(model):
        raise ValueError(
            "`class_weight` must be given to the loss when a sample has several labels, got it in "
            "`fit`, where Keras takes a row of ids for a one-hot: pass it as in "
            "`tf_onehot.losses.SparseCategoricalCrossentropy(class_weight=...)`"
        )


def _guard_class_weight(output: Output, axis: int) -> None:
    """`fit` makes sample weights from an argmax over the labels' last axis, unless that is 1."""
    shape, rank = as_dense(output.y_true, "y_true").shape, output.y_pred.shape.rank
    is_class_axis = shape.rank == rank and axis in (-1, (rank or 0) - 1)
    if output.sample_weight is None or (shape.rank or 0) < 2 or shape[-1] == 1 or is_class_axis:
        return
    _refuse_class_weight(model := output.model)
    # A later `fit` would run this trace again, with the weights that it makes.
    if (step := model.train_function) and not hasattr(step, "refuses_class_weight"):

        def guarded(*arguments: Any) -> Any:
            _refuse_class_weight(model)
            return step(*arguments)

        guarded.refuses_class_weight = True  # type: ignore[attr-defined]
        model.train_function = guarded


def inform_compiled_model(y_true: Any, ignore_class: IgnoreClass, axis: int) -> None:
    """Each loss begins with this, which does nothing in a direct call."""
    output = output_being_scored()
    if not (output and isinstance(output.y_pred, tf.Tensor) and _are_the_labels(y_true, output)):
        return
    _guard_class_weight(output, axis)
    note = _Note(output.y_true, listed(ignore_class), axis)
    vars(output.y_pred).setdefault(_NOTES, []).append(note)
    if note.ignored:
        replace_metric_updates(output.model, _update_metric)


def _note_for(y_true: Any, y_pred: Any) -> _Note:
    """Where several losses score one output, a label is ignored only if all of them ignore it."""
    notes = [note for note in getattr(y_pred, _NOTES, ()) if note.y_true is y_true]
    if not notes:
        return _Note(y_true, [], -1)
    return notes[0]._replace(ignored=sorted(set.intersection(*(set(x.ignored) for x in notes))))


def ignored_by_the_loss(y_true: Any, y_pred: Any) -> list[int]:
    """The labels that a compiled model's loss ignored, when it scored these two."""
    return _note_for(y_true, y_pred).ignored


def _without_last_ones(shape: tf.TensorShape) -> tf.TensorShape:
    return _without_last_ones(shape[:-1]) if shape.rank and shape[-1] == 1 else shape


@skip_autograph
def _update_metric(metric: Any, y_true: Any, y_pred: Any, sample_weight: Any) -> None:
    """Updates a metric of a compiled model, without the positions that the loss ignored."""
    update: Callable[..., Any] = functools.partial(metric.update_state, sample_weight=sample_weight)
    _, ignored, axis = _note_for(y_true, y_pred)
    # Our own metrics read the note, since an ignored class also leaves their averages.
    if not ignored or hasattr(metric, "_asks_the_loss"):
        update(y_true, y_pred)
        return
    labels = as_dense(y_true, "y_true")
    kept = ~is_ignored(labels, ignored)
    labels = tf.where(kept, labels, tf.zeros((), labels.dtype))  # Keras may refuse a void label.
    if kept.shape.rank and kept.shape.rank == y_pred.shape.rank and kept.shape[axis] in (1, None):
        kept = tf.squeeze(kept, axis)
    if (mask := mask_of(y_pred)) is not None:
        kept &= tf.cast(broadcast_leading(mask, kept, axis, "mask"), tf.bool)

    def weights() -> tf.Tensor:
        given = broadcast_leading(1 if sample_weight is None else sample_weight, kept, axis)
        return tf.reshape(tf.where(kept, tf.cast(given, metric.dtype), 0), [-1])

    if isinstance(metric, keras.metrics.IoU):  # Keras's `IoU` reads no mask.
        update(labels, y_pred, sample_weight=weights())
    elif type(metric).update_state is not keras.metrics.MeanMetricWrapper.update_state:
        update(y_true, with_mask(tf.identity(y_pred), kept))
    else:
        # A mask would fail on a weight for each sample, and on a function that gives one number.
        values = tf.cast(values_of_metric(metric, labels, y_pred), metric.dtype)
        if _without_last_ones(values.shape).is_compatible_with(_without_last_ones(kept.shape)):
            values = tf.where(tf.reshape(kept, [-1]), tf.reshape(values, [-1]), 0)
            keras.metrics.Mean.update_state(metric, values, weights())
        else:
            update(y_true, y_pred)
