"""Keras metrics that take labels as ids, and can ignore a label such as padding.

>>> float(tf_onehot.metrics.SparseCategoricalAccuracy(ignore_class=0)([1, 0], [[0, 9], [0, 9]]))
1.0
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ._args.arguments import as_int, as_static_depth
from ._loss.arguments import IgnoreClass, as_ignore_class, as_target_class_ids, listed
from ._loss.compiled import ignored_by_the_loss
from ._metric.sums import class_tally, entropy_and_weight
from ._runtime.constants import constant
from ._runtime.dispatch import name_scope
from ._runtime.nans import with_nans
from ._runtime.tf_private import set_direction, skip_autograph

__all__ = ["F1Score", "IoU", "Perplexity", "SparseCategoricalAccuracy"]

_serializable = keras.saving.register_keras_serializable("tf_onehot")
_AVERAGES = ("macro", "micro", "weighted", None)


class _IdMetric(keras.metrics.Metric):
    """A metric's state is sums over all positions seen, so batches may be of any size."""

    _OPTIONS: tuple[str, ...] = ()
    _HIGHER_IS_BETTER = True
    _asks_the_loss = True  # `_loss/compiled.py` then passes the arguments on unchanged.

    def __init__(
        self, shape: tuple[int, ...], ignore_class: Any, axis: int, name: str | None, dtype: Any
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        if not tf.as_dtype(self.dtype).is_floating:
            raise TypeError(f"`dtype` must be a float type, got {self.dtype}")
        self.ignore_class, self.axis = as_ignore_class(ignore_class), as_int(axis, "axis")
        # Inside a layer, mixed precision would round one from `add_variable`.
        state: Any = {"autocast": False, "aggregation": "sum", "synchronization": "on_read"}
        with keras.name_scope(self.name.replace("/", "_")):
            self._sums = keras.Variable("zeros", shape, "float64", False, name="sums", **state)
        set_direction(self, self._HIGHER_IS_BETTER)

    def _sums_of(self, y_true: Any, y_pred: Any, weights: Any, ignored: list[int]) -> tf.Tensor:
        raise NotImplementedError

    def _figure(self, sums: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    @skip_autograph
    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        ignored = listed(self.ignore_class) + ignored_by_the_loss(y_true, y_pred)
        with name_scope("update_state"):
            self._sums.assign_add(self._sums_of(y_true, y_pred, sample_weight, ignored))

    @skip_autograph
    def result(self) -> tf.Tensor:
        return tf.cast(self._figure(tf.convert_to_tensor(self._sums)), self.dtype)

    def get_config(self) -> dict[str, Any]:
        names = "ignore_class", "axis", *self._OPTIONS
        config = {name: getattr(self, name) for name in names}
        # Keras has wrapped each list, to track variables.
        plain = {name: list(x) if isinstance(x, list) else x for name, x in config.items()}
        return {**super().get_config(), **plain}


@_serializable
class SparseCategoricalAccuracy(_IdMetric):
    """The share of positions whose label is among the `k` best classes.

    >>> accuracy = tf_onehot.metrics.SparseCategoricalAccuracy(ignore_class=255)
    >>> float(accuracy([[0, 1, 255]], [[[9, 0], [0, 9], [9, 0]]]))
    1.0

    Args:
        ignore_class: A label, or a list of them, whose positions count for nothing. Any other
            that names no class is an error, or under XLA a result of NaN. Under `compile`, the
            labels that one of our losses ignores are added to these.
        k: How many of the best classes count as a hit. Ties go to the first class.
        axis: The axis of `y_pred` that holds the classes. `y_true` lacks it, or has a 1 there.
        name: The default is Keras's, or for `k=5` "sparse_top_5_categorical_accuracy".
        dtype: The type of the result. The default is `floatx`.
    """

    _OPTIONS = ("k",)

    def __init__(
        self,
        *,
        ignore_class: IgnoreClass = None,
        k: int = 1,
        axis: int = -1,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        k = as_static_depth(k, "k", lowest=1)
        name = name or f"sparse_{f'top_{k}_' * (k > 1)}categorical_accuracy"
        super().__init__((2,), ignore_class, axis, name, dtype)
        self.k = k

    def _sums_of(self, y_true: Any, y_pred: Any, weights: Any, ignored: list[int]) -> tf.Tensor:
        sums = class_tally(y_true, y_pred, weights, ignored, self.axis, self.k)
        return tf.reduce_sum(sums[1:], 1)

    def _figure(self, sums: tf.Tensor) -> tf.Tensor:
        return tf.math.divide_no_nan(sums[0], sums[1])


@_serializable
class Perplexity(_IdMetric):
    """`exp` of the mean cross-entropy of all positions, with no smoothing.

    >>> perplexity = tf_onehot.metrics.Perplexity(from_logits=True, ignore_class=-100)
    >>> float(perplexity([2, -100], [[0, 0, 0, 0], [9, 0, 0, 0]]))
    4.0

    Args:
        from_logits: Whether `y_pred` holds logits rather than probabilities.
        ignore_class: A label, or a list of them, whose positions do not count. Under `compile`,
            the labels that one of our losses ignores are added to these.
        axis: The axis of `y_pred` that holds the classes.
        name: The metric's name in logs.
        dtype: The type of the result. The default is `floatx`.
    """

    _OPTIONS = ("from_logits",)
    _HIGHER_IS_BETTER = False

    def __init__(
        self,
        from_logits: bool = False,
        ignore_class: IgnoreClass = None,
        axis: int = -1,
        name: str | None = "perplexity",
        dtype: Any = None,
    ) -> None:
        super().__init__((2,), ignore_class, axis, name, dtype)
        self.from_logits = bool(from_logits)

    def _sums_of(self, y_true: Any, y_pred: Any, weights: Any, ignored: list[int]) -> tf.Tensor:
        return entropy_and_weight(y_true, y_pred, weights, self.from_logits, ignored, self.axis)

    def _figure(self, sums: tf.Tensor) -> tf.Tensor:
        return tf.exp(tf.math.divide_no_nan(sums[0], sums[1]))


class _Overlap(_IdMetric):
    """A ratio for each class, of how it is chosen and labelled."""

    _OPTIONS = ("num_classes", "target_class_ids", "average")
    _NAME: str

    def __init__(
        self,
        num_classes: int,
        *,
        target_class_ids: Sequence[int] | None = None,
        ignore_class: IgnoreClass = None,
        axis: int = -1,
        average: str | None = "macro",
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        num_classes = as_static_depth(num_classes, "num_classes", lowest=1)
        if average not in _AVERAGES:
            raise ValueError(f"`average` must be one of {_AVERAGES}, got {average!r}")
        super().__init__((3, num_classes), ignore_class, axis, name or self._NAME, dtype)
        if target_class_ids is not None:
            target_class_ids = as_target_class_ids(target_class_ids, num_classes, self.ignore_class)
        self.num_classes, self.average = num_classes, average
        self.target_class_ids = target_class_ids

    def _ratio(self, hits: tf.Tensor, sizes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Numerator and denominator. `sizes` counts a class as the choice and as the label."""
        raise NotImplementedError

    def _sums_of(self, y_true: Any, y_pred: Any, weights: Any, ignored: list[int]) -> tf.Tensor:
        sums = class_tally(y_true, y_pred, weights, ignored, self.axis, 1, self.num_classes)
        # An ignored class may have been chosen. With no sums, it is in no average.
        classes = [label for label in ignored if 0 <= label < self.num_classes]
        counts = ~np.isin(np.arange(self.num_classes), classes)
        return sums * constant(counts.astype(float), tf.float64) if classes else sums

    def _figure(self, sums: tf.Tensor) -> tf.Tensor:
        if self.target_class_ids is not None:
            sums = tf.gather(sums, list(self.target_class_ids), axis=1)
        chosen, hits, labelled = tf.unstack(sums)
        above, below = self._ratio(hits, chosen + labelled)
        if self.average is None:
            # One NaN alone would pass for a class that was not seen.
            return with_nans(above / below, tf.reduce_any(tf.math.is_nan(hits)))
        if self.average != "micro":
            class_weights = labelled if self.average == "weighted" else tf.sign(below)
            above, below = class_weights * tf.math.divide_no_nan(above, below), class_weights
        return tf.math.divide_no_nan(tf.reduce_sum(above), tf.reduce_sum(below))


@_serializable
class IoU(_Overlap):
    """Intersection over union of the best classes and the labels: scikit-learn's `jaccard_score`.

    >>> iou = tf_onehot.metrics.IoU(3, ignore_class=255, average=None)
    >>> iou([0, 1, 255], [[9, 0, 0], [9, 0, 0], [0, 0, 9]]).numpy().tolist()
    [0.5, 0.0, nan]

    Args:
        num_classes: The size of `y_pred` along `axis`.
        target_class_ids: The classes to score, as in Keras's `IoU`. The default is all of them.
            Positions of the other classes still count against these.
        ignore_class: A label, or a list of them, whose positions do not count. Under `compile`,
            the labels that one of our losses ignores are added to these.
        axis: The axis of `y_pred` that holds the classes.
        average: "macro" for the mean over the classes that were chosen or labelled, "weighted" to
            weigh them by their labels, or "micro" to pool them. None gives each class's own, or
            NaN for one that was neither. An ignored class has NaN too, and is in no average.
        name: The metric's name in logs.
        dtype: The type of the result. The default is `floatx`.
    """

    _NAME = "iou"

    def _ratio(self, hits: tf.Tensor, sizes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return hits, sizes - hits


@_serializable
class F1Score(_Overlap):
    """The F1 or Dice score of the best classes and the labels: scikit-learn's `f1_score`.

    >>> float(tf_onehot.metrics.F1Score(2, average="micro")([0, 1], [[9, 0], [9, 0]]))
    0.5

    Args:
        num_classes: The number of classes in `y_pred`.
        target_class_ids: The classes to score. The default is all of them.
        ignore_class: A label, or a list of them, whose positions do not count.
        axis: The axis of `y_pred` that holds the classes.
        average: "macro", "weighted" or "micro", or None for each class's score, as for `IoU`.
        name: The metric's name in logs.
        dtype: The type of the result. The default is `floatx`.
    """

    _NAME = "f1_score"

    def _ratio(self, hits: tf.Tensor, sizes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return 2 * hits, sizes
