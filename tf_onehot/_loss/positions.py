"""What the losses' ops share, chiefly what their stock forms know of each position's label."""

import functools
from collections.abc import Sequence

import tensorflow as tf

from .._runtime.constants import constant
from .._runtime.nans import nan_where
from .._runtime.signature import Signature
from .._stock.classes import below, count_to, flatten, shape_of, widen
from .._stock.scatter import add_at


def labelled(name: str, *reals: str, more: str = "", outputs: int = 1) -> Signature:
    """The signature of an op on predictions, labels, and then `reals` of the `sum_type`.

    `more` lists its attrs besides those that all have.
    """
    inputs = ", ".join(["predictions: T", "labels: TI", *(f"{each}: S" for each in reals)])
    attrs = "axis: int, ignored: list(int)" + ("" if reals else ", S: type")
    return Signature(name, inputs, f"{attrs}, {more}", outputs)


def add_at_cells(x: tf.Tensor, cells: tf.Tensor, values: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """`x` with `values` added at its flat `cells`, in the shape of `like`."""
    return tf.reshape(add_at(flatten(x), flatten(cells), flatten(values)), tf.shape(like))


class Positions:
    """Labels for `count` classes. Each property has their shape, and is computed on first use."""

    def __init__(self, labels: tf.Tensor, count: tf.Tensor, ignored: Sequence[int]) -> None:
        self._labels, self._count, self._ignored = labels, count, ignored

    @functools.cached_property
    def _wide(self) -> tf.Tensor:
        return widen(self._labels)

    @functools.cached_property
    def _is_class(self) -> tf.Tensor:
        count = tf.cast(self._count, tf.int64)
        return (self._wide >= constant(0, tf.int64)) & below(self._wide, count)

    @functools.cached_property
    def kept(self) -> tf.Tensor:
        """Whether each is not ignored."""
        if not self._ignored:
            return tf.ones_like(self._labels, tf.bool)
        if self._labels.dtype == tf.int32:
            return tf.not_equal(self._labels, constant(self._ignored[0], tf.int32))
        return tf.not_equal(self._wide, constant(self._ignored[0], tf.int64))

    @functools.cached_property
    def classes(self) -> tf.Tensor:
        """Each as int64, or 0 if it names no class."""
        return tf.where(self._is_class, self._wide, constant(0, tf.int64))

    @functools.cached_property
    def is_bad(self) -> tf.Tensor:
        """Whether each is kept although it names no class."""
        return self.kept & ~self._is_class

    def masked(self, values: tf.Tensor, axis: int | None = None, fill: int = 0) -> tf.Tensor:
        """`values`, which has classes along any `axis`, with `fill` in ignored positions."""
        if not self._ignored:
            return values
        kept = self.kept if axis is None else tf.expand_dims(self.kept, axis)
        return tf.where(kept, values, constant(fill, values.dtype))

    def poison(self, dtype: tf.DType) -> tf.Tensor:
        """NaN for a bad label, and otherwise 0."""
        return nan_where(self.is_bad, dtype)

    def cells(self, predictions: tf.Tensor, axis: int) -> tf.Tensor:
        """Where the flattened predictions hold each label's own."""
        sizes = shape_of(predictions)[axis:]
        places = tf.cast(count_to(tf.size(self.classes)), tf.int64)
        places = tf.reshape(places, tf.shape(self.classes))
        if axis == -1:
            return places * sizes[0] + self.classes
        inner = tf.maximum(tf.reduce_prod(sizes[1:]), constant(1, tf.int64))
        return places + (places // inner * (sizes[0] - 1) + self.classes) * inner
