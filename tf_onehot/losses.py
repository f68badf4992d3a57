"""Keras losses that take labels as ids, and can ignore a label such as padding.

>>> loss = tf_onehot.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=0)
>>> round(float(loss([1, 0], [[0.0, 0.0], [9.0, 1.0]])), 4)
0.6931
"""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from ._args.arguments import as_int
from ._args.inputs import mask_of, sum_type, with_mask
from ._loss.arguments import (
    IgnoreClass,
    as_class_weight,
    as_dice_weights,
    as_from_logits,
    as_ignore_class,
    as_number,
    as_smoothing,
)
from ._loss.compiled import inform_compiled_model
from ._loss.fused import FusedHead
from ._loss.head import Head, head_or_problem
from ._loss.labels import Labels
from ._loss.losses import crossentropy, crossentropy_and_dice, dice, dice_labels, read_predictions
from ._loss.reduction import reduce_positions, reduce_samples
from ._loss.sample_weights import broadcast_leading, one_weight_each, position_factors
from ._metric.best_class import best_class
from ._runtime.dispatch import name_scope
from ._runtime.tf_private import is_only_for_shapes, skip_autograph

__all__ = [
    "SparseCategoricalCrossentropy",
    "SparseDice",
    "SparseDiceCrossentropy",
    "sparse_categorical_crossentropy",
    "sparse_dice",
]

_serializable = keras.saving.register_keras_serializable("tf_onehot")


@_serializable
@skip_autograph
def sparse_categorical_crossentropy(
    y_true: Any,
    y_pred: Any,
    from_logits: bool = False,
    ignore_class: IgnoreClass = None,
    axis: int = -1,
    label_smoothing: float = 0.0,
    *,
    class_weight: Sequence[float] | Mapping[int, float] | None = None,
) -> tf.Tensor:
    """The cross-entropy of each position, as float32, or as float64 if `y_pred` is.

    Give `compile` the class `SparseCategoricalCrossentropy` instead.

    >>> tf_onehot.losses.sparse_categorical_crossentropy(
    ...     [1, -100], [[0.0, 0.0], [7.0, float("nan")]], from_logits=True, ignore_class=-100
    ... ).numpy()
    array([0.6931472, 0. ], dtype=float32)

    Args:
        y_true: The labels, as ids, in the shape of `y_pred` without its class axis.
        y_pred: The predictions.
        from_logits: Whether `y_pred` holds logits rather than probabilities.
        ignore_class: A label, or a list of them, whose positions have a loss of 0.
        axis: The axis of `y_pred` that holds the classes.
        label_smoothing: The share of each target that is spread over all classes.
        class_weight: A weight for each class, or a dict in which absent classes weigh 1.
    """
    ignore_class = as_ignore_class(ignore_class)
    axis, smoothing = as_int(axis, "axis"), as_smoothing(label_smoothing)
    weights = as_class_weight(class_weight, ignore_class)
    inform_compiled_model(y_true, ignore_class, axis)
    with name_scope("sparse_categorical_crossentropy"):
        x, is_logits = read_predictions(y_pred, from_logits, axis, None, prefers_logits=True)
        labels = Labels(y_true, x, axis, ignore_class, weights)
        factors = {} if is_logits else position_factors(y_pred, None, labels.ids, axis)
        return crossentropy(labels, x, is_logits, smoothing, list(factors.values()))


@_serializable
@skip_autograph
def sparse_dice(
    y_true: Any,
    y_pred: Any,
    from_logits: bool = False,
    ignore_class: IgnoreClass = None,
    axis: int = -1,
) -> tf.Tensor:
    """The Dice loss of each sample, as float32, or as float64 if `y_pred` is.

    Give `compile` the class `SparseDice` instead, which also defines this loss.

    >>> tf_onehot.losses.sparse_dice([[0, 1]], [[[1.0, 0.0], [1.0, 0.0]]]).numpy()
    array([0.6666666], dtype=float32)

    Args:
        y_true: The labels, as ids, in the shape of `y_pred` without its class axis.
        y_pred: The predictions.
        from_logits: Whether `y_pred` holds logits rather than probabilities.
        ignore_class: A label, or a list of them, whose positions are left out.
        axis: The axis of `y_pred` that holds the classes.
    """
    if mask_of(y_pred) is not None:  # `compile` would apply it again, to the samples' losses.
        raise ValueError("`y_pred` must have no Keras mask, got one: use the class `SparseDice`")
    ignore_class, axis = as_ignore_class(ignore_class), as_int(axis, "axis")
    inform_compiled_model(y_true, ignore_class, axis)
    with name_scope("sparse_dice"):
        return dice(y_true, y_pred, as_from_logits(from_logits), ignore_class, axis)


@skip_autograph
class _IdLoss(keras.losses.Loss):
    """Keras's own `__call__` would round the labels to floats, and copy half predictions."""

    _OPTIONS: tuple[str, ...]
    _SCOPE: str

    def __init__(
        self,
        from_logits: bool,
        ignore_class: IgnoreClass,
        reduction: str | None,
        axis: int,
        name: str | None,
        dtype: Any,
    ) -> None:
        super().__init__(name=name, reduction=reduction, dtype=dtype)
        if not tf.as_dtype(self.dtype).is_floating:
            raise TypeError(f"`dtype` must be a float type, got {self.dtype}")
        self.from_logits = as_from_logits(from_logits)
        self.ignore_class = as_ignore_class(ignore_class)
        self.axis = as_int(axis, "axis")

    def __init_subclass__(cls) -> None:
        if "call" in vars(cls):
            raise TypeError(
                f"{cls.__name__} must override `__call__`, since these losses do not use `call`"
            )

    def _loss(self, y_true: Any, y_pred: Any, weights: Any, reduction: str | None) -> tf.Tensor:
        raise NotImplementedError

    @skip_autograph
    def call(self, y_true: Any, y_pred: Any) -> tf.Tensor:
        return self._loss(y_true, y_pred, None, None)

    @skip_autograph
    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tf.Tensor:
        inform_compiled_model(y_true, self.ignore_class, self.axis)
        with name_scope(self._SCOPE):
            return tf.cast(self._loss(y_true, y_pred, sample_weight, self.reduction), self.dtype)

    def get_config(self) -> dict[str, Any]:
        names = "from_logits", "ignore_class", "axis", *self._OPTIONS
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        for name in ("class_weight", "dice_class_weight"):
            if isinstance(weights := config.get(name), dict):  # JSON's keys are strings.
                config = {**config, name: {int(k): w for k, w in weights.items()}}
        return cls(**config)


@_serializable
class SparseCategoricalCrossentropy(_IdLoss):
    """Cross-entropy between ids and predictions: a drop-in for Keras's, on any axis.

    >>> loss = tf_onehot.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=255)
    >>> round(float(loss([0, 255], [[0.0, 0.0], [9.0, 1.0]])), 4)
    0.6931

    Args:
        from_logits: Whether `y_pred` holds logits rather than probabilities. The logits behind
            a softmax along `axis` are used in any case. A probability outside [0, 1] is an
            error, or under XLA a loss of NaN.
        ignore_class: A label, or a list of them, that adds nothing to the loss, its divisor or
            its gradient. Any other that names no class is an error, or under XLA a loss of NaN.
        reduction: As for Keras's losses.
        axis: The axis of `y_pred` that holds the classes. `y_true` lacks it, or has a 1 there.
        label_smoothing: The share of each target that is spread over all classes.
        name: As for Keras's losses.
        dtype: The type of the result, and that `y_pred` is cast to. The default is `floatx`.
        class_weight: A weight for each class, or a dict in which absent classes weigh 1. It
            acts as each position's `sample_weight`, at any rank.
        fuse: Whether, in a graph, to take the model's last `Dense` together with the loss, a block
            of positions at a time. The logits are then never written, and a position that is
            ignored or weighs 0 costs no product.
    """

    _OPTIONS = ("label_smoothing", "class_weight", "fuse")
    _SCOPE = "sparse_categorical_crossentropy"

    def __init__(
        self,
        from_logits: bool = False,
        ignore_class: IgnoreClass = None,
        reduction: str | None = "sum_over_batch_size",
        axis: int = -1,
        label_smoothing: float = 0.0,
        name: str | None = "sparse_categorical_crossentropy",
        dtype: Any = None,
        *,
        class_weight: Sequence[float] | Mapping[int, float] | None = None,
        fuse: bool = False,
    ) -> None:
        super().__init__(from_logits, ignore_class, reduction, axis, name, dtype)
        self.label_smoothing = as_smoothing(label_smoothing)
        self.class_weight = as_class_weight(class_weight, self.ignore_class)
        self.fuse, self._has_warned = bool(fuse), False

    def _head_to_fuse(self, y_pred: Any, x: tf.Tensor, is_logits: bool) -> Head | None:
        if not (self.fuse and tf.is_symbolic_tensor(y_pred)) or is_only_for_shapes():
            return None
        if isinstance(found := head_or_problem(x, self.axis, is_logits), Head):
            return found
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(f"`fuse=True` has no effect, since {found}.", stacklevel=4)
        return None

    def _loss(self, y_true: Any, y_pred: Any, weights: Any, reduction: str | None) -> tf.Tensor:
        options = self.from_logits, self.axis, tf.as_dtype(self.dtype)
        x, is_logits = read_predictions(y_pred, *options, prefers_logits=True)
        labels = Labels(y_true, x, self.axis, self.ignore_class, self.class_weight)
        factors = position_factors(y_pred, weights, labels.ids, self.axis)
        if head := self._head_to_fuse(y_pred, x, is_logits):
            fused = FusedHead(head, x, labels, self.label_smoothing, best_class)
            fused.note_on(y_pred)
            mask = labels.positions.kept if labels.ignored else None
            like = with_mask(tf.zeros_like(labels.ids, sum_type(x.dtype)), mask)
            return reduce_positions(like, reduction, factors, labels, fused)
        losses = crossentropy(labels, x, is_logits, self.label_smoothing, list(factors.values()))
        return reduce_positions(losses, reduction, factors, labels)


@_serializable
class SparseDice(_IdLoss):
    """Dice loss between masks of ids and predictions, with a void label.

    A sample's loss is the mean, over the classes that occur in its labels, of
    `1 - 2 * sum(p * y) / (sum(p) + sum(y))`. Keras's `Dice` pools the classes instead.

    >>> loss = tf_onehot.losses.SparseDice(ignore_class=255)
    >>> float(loss([[0, 1, 255]], [[[1.0, 0.0], [0.0, 1.0], [0.5, 0.5]]]))
    0.0

    Args:
        from_logits: Whether `y_pred` holds logits, to take the softmax of. Otherwise a value
            outside [0, 1] is an error, or under XLA a loss of NaN.
        ignore_class: A label, or a list of them, whose positions are in none of the sums. A
            sample with no others is left out of the mean. Any other label that names no class is
            an error, or under XLA a loss of NaN.
        reduction: As for Keras's losses, over the samples, which lie along the first axis.
        axis: The axis of `y_pred` that holds the classes. `y_true` lacks it, or has a 1 there.
        name: As for Keras's losses.
        dtype: The type of the result, and that `y_pred` is cast to. The default is `floatx`.
        class_weight: A weight for each class, or a dict in which absent classes weigh 1, for a
            sample's mean. A sample whose classes all weigh 0 is left out.
    """

    _OPTIONS, _SCOPE = ("class_weight",), "sparse_dice"

    def __init__(
        self,
        from_logits: bool = False,
        ignore_class: IgnoreClass = None,
        reduction: str | None = "sum_over_batch_size",
        axis: int = -1,
        name: str | None = "sparse_dice",
        dtype: Any = None,
        *,
        class_weight: Sequence[float] | Mapping[int, float] | None = None,
    ) -> None:
        super().__init__(from_logits, ignore_class, reduction, axis, name, dtype)
        self.class_weight = as_dice_weights(class_weight, self.ignore_class)

    def _loss(self, y_true: Any, y_pred: Any, weights: Any, reduction: str | None) -> tf.Tensor:
        weights = one_weight_each(weights)
        options = self.from_logits, self.ignore_class, self.axis, tf.as_dtype(self.dtype)
        losses = dice(y_true, y_pred, *options, weights, self.class_weight)
        return reduce_samples(losses, reduction, weights)


@_serializable
class SparseDiceCrossentropy(_IdLoss):
    """`SparseCategoricalCrossentropy` plus `dice_weight` times `SparseDice`.

    Each is reduced as it is alone. Unreduced, a position has its own cross-entropy plus its
    sample's Dice loss.

    >>> loss = tf_onehot.losses.SparseDiceCrossentropy(from_logits=True, ignore_class=255)
    >>> round(float(loss([[0, 1, 255]], [[[0.0, 0.0], [0.0, 0.0], [9.0, 1.0]]])), 4)
    1.1931

    Args:
        from_logits: Whether `y_pred` holds logits rather than probabilities.
        ignore_class: A label, or a list of them, whose positions are left out of both losses.
        reduction: As for Keras's losses.
        axis: The axis of `y_pred` that holds the classes.
        name: As for Keras's losses.
        dtype: The type of the result, and that `y_pred` is cast to. The default is `floatx`.
        dice_weight: What the Dice loss is multiplied by.
        label_smoothing: The share of each target that the cross-entropy spreads over all classes.
        class_weight: A weight for each class in both losses, or a dict in which absent classes
            weigh 1.
        dice_class_weight: In place of `class_weight`, for the Dice loss alone. `{0: 0}` leaves
            the background out of Dice, while the cross-entropy still learns it.
    """

    _OPTIONS = ("dice_weight", "label_smoothing", "class_weight", "dice_class_weight")
    _SCOPE = "sparse_dice_crossentropy"

    def __init__(
        self,
        from_logits: bool = False,
        ignore_class: IgnoreClass = None,
        reduction: str | None = "sum_over_batch_size",
        axis: int = -1,
        name: str | None = "sparse_dice_crossentropy",
        dtype: Any = None,
        *,
        dice_weight: float = 1.0,
        label_smoothing: float = 0.0,
        class_weight: Sequence[float] | Mapping[int, float] | None = None,
        dice_class_weight: Sequence[float] | Mapping[int, float] | None = None,
    ) -> None:
        super().__init__(from_logits, ignore_class, reduction, axis, name, dtype)
        self.dice_weight = as_number(dice_weight, "dice_weight")
        self.label_smoothing = as_smoothing(label_smoothing)
        self.class_weight = as_dice_weights(class_weight, self.ignore_class)
        self.dice_class_weight = as_dice_weights(
            dice_class_weight, self.ignore_class, "dice_class_weight"
        )

    def _loss(self, y_true: Any, y_pred: Any, weights: Any, reduction: str | None) -> tf.Tensor:
        weights, dtype, axis = one_weight_each(weights), tf.as_dtype(self.dtype), self.axis
        name = "class_weight" if self.dice_class_weight is None else "dice_class_weight"
        x, is_logits = read_predictions(y_pred, self.from_logits, axis, dtype, prefers_logits=True)
        labels = dice_labels(y_true, y_pred, x, axis, self.ignore_class, self.class_weight)
        factors = position_factors(None, weights, labels.ids, axis)  # The labels hold any mask.
        if is_logits:
            for_dice = labels.read_weights(getattr(self, name), name)
            losses, overlap = crossentropy_and_dice(labels, x, self.label_smoothing, for_dice)
        else:
            losses = crossentropy(labels, x, False, self.label_smoothing, list(factors.values()))
            options = False, self.ignore_class, axis, dtype, weights
            overlap = dice(y_true, y_pred, *options, getattr(self, name), name)
        losses = reduce_positions(losses, reduction, factors, labels)
        overlap = reduce_samples(overlap, reduction, weights)
        return losses + self.dice_weight * broadcast_leading(overlap, losses)
