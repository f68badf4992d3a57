"""A call's labels, read once for all that needs them."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .._args.checks import Checks, all_equal
from .._args.inputs import EXACT_BELOW
from .._runtime.constants import constant
from .._stock.classes import widen
from .._stock.strict import allowed_ids, check_range
from .arguments import ClassWeight, IgnoreClass, as_dense, listed
from .cross_entropy import weights_of
from .positions import Positions
from .sample_weights import broadcast_leading

# Stands for a masked position's label, if there is no `ignore_class` to do so.
_MASKED = 2**62
_SHAPE_RULE = "`y_true` must have the shape of `y_pred`, with no class axis or a 1 there:"
_BINARY_REMEDY = (
    "(one sigmoid channel is not two classes: give the model two channels, or use Keras's "
    "`BinaryCrossentropy` or `Dice`)"
)


def _shaped(y_true: Any, predictions: tf.Tensor, axis: int, checks: Checks) -> tf.Tensor:
    """Ids, in the shape of the predictions less their class axis."""
    labels, shape = as_dense(y_true, "y_true"), predictions.shape
    wanted = tf.TensorShape(None)
    if shape.rank is not None:
        before, after = shape[:axis], shape[axis:][1:]
        wanted = before + after
        if not any(map(labels.shape.is_compatible_with, (wanted, before.concatenate(1) + after))):
            raise ValueError(
                f"{_SHAPE_RULE} {wanted}, got {labels.shape}. It holds ids, not one-hot rows "
                f"{_BINARY_REMEDY}."
            )
        # Keras casts the labels of a loss that is a function, and float labels in `fit`.
        if labels.dtype == tf.float32 and (shape[axis] or 0) > EXACT_BELOW["float32"]:
            raise ValueError(
                f"`y_true` must be exact ids for {shape[axis]} classes, got float32: give "
                "integer labels, and give `compile` a loss that is a class"
            )
    if shape.is_fully_defined() and labels.shape.is_fully_defined():
        return labels if labels.shape == wanted else tf.squeeze(labels, axis)

    sizes, given = tf.shape(predictions, tf.int64), tf.shape(labels, tf.int64)
    before, after = sizes[:axis], sizes[axis:][1:]
    without = tf.concat([before, after], 0)
    with_one = tf.concat([before, constant([1], tf.int64), after], 0)
    ok = all_equal(given, without) | all_equal(given, with_one)
    labels = checks.require(ok, lambda: [_SHAPE_RULE, without, "got", given], labels)
    labels = tf.reshape(labels, tf.cast(without, tf.int32))
    if wanted.rank is not None and not labels.shape.is_subtype_of(wanted):
        labels.set_shape(wanted)
    return labels


def _weights_for(
    class_weight: ClassWeight | None,
    name: str,
    labels: tf.Tensor,
    classes: tf.Tensor,
    checks: Checks,
) -> Any:
    """The first so many classes' weights, and `labels` after a check that those classes exist."""
    if class_weight is None or class_weight == {}:
        return np.ones(0), labels
    is_list = isinstance(class_weight, list)
    count = len(class_weight) if is_list else int(max(class_weight)) + 1
    rule = f"`{name}` must " + (
        f"have a weight for each class of `y_pred`, got weights for {count} of"
        if is_list
        else f"name only classes of `y_pred`, got {count - 1}, which is not below"
    )
    known = tf.get_static_value(classes)
    if known is None:
        fits = tf.equal(count, classes) if is_list else count <= classes
        labels = checks.require(fits, lambda: [rule, classes], labels)
    elif count > known or (is_list and count < known):
        raise ValueError(f"{rule} {known}")
    if isinstance(class_weight, list):
        return np.array(class_weight), labels
    weights = np.ones(count)
    weights[list(class_weight)] = list(class_weight.values())
    return weights, labels


def _can_be(label: int, dtype: tf.DType) -> bool:
    if not allowed_ids(label, dtype):
        return False
    with np.errstate(over="ignore"):
        return not dtype.is_floating or float(dtype.as_numpy_dtype(float(label))) == label


def is_ignored(ids: tf.Tensor, voids: Sequence[int]) -> tf.Tensor:
    """Where `ids` holds one of the `voids`."""
    possible = [allowed_ids(label, ids.dtype)[0] for label in voids if _can_be(label, ids.dtype)]
    wide = widen(ids)
    matches = [tf.equal(wide, constant(label, tf.int64)) for label in possible]
    return functools.reduce(tf.logical_or, matches or [tf.zeros_like(wide, tf.bool)])


def _with_one_void(ids: tf.Tensor, voids: Sequence[int]) -> tuple[tf.Tensor, int | None]:
    """The ops ignore one label, so the others become that one."""
    if len(voids := [label for label in voids if _can_be(label, ids.dtype)]) < 2:
        return ids, voids[0] if voids else None
    (first,), is_void = allowed_ids(voids[0], ids.dtype), is_ignored(ids, voids[1:])
    ids = ids if ids.dtype.is_floating else widen(ids)  # A message may have to show a fraction.
    return tf.where(is_void, constant(first, ids.dtype), ids), first


class Labels:
    """The labels for these `predictions`, whose classes lie along `axis`.

    Positions that any `mask` leaves out are ignored, as `ignore_class` is.

    Attributes:
        ids: In the shape of the predictions less that axis. `checked` looks at their values.
        ignored: As the ops take it.
        classes: How many there are.
        key: The same for the same labels, whatever the weights and the mask.
        class_weights: Those of the first so many classes.
        checks: Those made so far, to which a loss adds its own.
    """

    def __init__(
        self,
        y_true: Any,
        predictions: tf.Tensor,
        axis: int,
        ignore_class: IgnoreClass,
        class_weight: ClassWeight | None = None,
        mask: tf.Tensor | None = None,
    ) -> None:
        known = predictions.shape[axis] if predictions.shape.rank else None
        classes = tf.shape(predictions)[axis] if known is None else constant(known, tf.int32)
        self.axis, self.checks = axis, Checks()
        ids = _shaped(y_true, predictions, axis, self.checks)
        self.class_weights, ids = _weights_for(
            class_weight, "class_weight", ids, classes, self.checks
        )
        self.key, self.is_masked = (y_true, axis, repr(listed(ignore_class))), mask is not None
        ids, void = _with_one_void(ids, listed(ignore_class))
        if mask is not None:
            (void,) = allowed_ids(void, ids.dtype) or [_MASKED]
            kept = tf.cast(broadcast_leading(mask, ids, axis, "mask"), tf.bool)
            ids = tf.where(kept, widen(ids), constant(void, tf.int64))
        self.ids, self.classes, self._void = ids, classes, void
        self.ignored = allowed_ids(void, ids.dtype)
        self.positions = Positions(ids, classes, self.ignored)

    def checked(self) -> tf.Tensor:
        """`ids`, provided that each names a class or is ignored."""
        remedy = [_BINARY_REMEDY] if tf.get_static_value(self.classes) == 1 else []
        return check_range(self.ids, self.classes, self._void, name="y_true", remedy=remedy)

    def read_weights(self, class_weight: ClassWeight | None, name: str) -> np.ndarray:
        """Reads and checks a second set of class weights, as `class_weights` were read."""
        weights, self.ids = _weights_for(class_weight, name, self.ids, self.classes, self.checks)
        return weights

    def weights(self, dtype: tf.DType) -> tf.Tensor:
        """The weight of each position's class."""
        return weights_of(self.positions.classes, constant(self.class_weights, dtype))
