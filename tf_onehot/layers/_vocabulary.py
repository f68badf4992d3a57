"""One column of `OneHotTable`: its categories, and the id of each."""

import dataclasses
import functools
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from .._args.checks import require
from .._args.tables import MISSING, Column
from ._base import EXACT_CLASSES

Category: TypeAlias = str | int

# Neither lights anything, but only the second is an error under `strict`.
_BLANK, _UNSEEN = -2, -1
# So that any bytes survive as text in a config.
_CODEC = ("utf-8", "surrogateescape")


def as_categories(keys: tf.Tensor, dtype: tf.DType | None) -> list[Category]:
    """Keys as the Python values that they stand for."""
    if keys.dtype == tf.string:
        return [key.decode(*_CODEC) for key in keys.numpy()]
    return keys.numpy().astype(bool if dtype == tf.bool else np.int64).tolist()


def as_key(category: Any) -> Any:
    """Text as bytes, and a bool as an integer."""
    if isinstance(category, str):
        return category.encode(*_CODEC)
    return int(category) if isinstance(category, bool) else category


def missing_key(dtype: tf.DType) -> Category:
    return "" if dtype == tf.string else MISSING


def is_present(keys: tf.Tensor) -> tf.Tensor:
    return tf.not_equal(keys, tf.constant(missing_key(keys.dtype), keys.dtype))


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """A column's categories, in order.

    Attributes:
        infrequent: The positions of those that share one id, after all the others.
        drop: The layer's.
    """

    name: str
    categories: tuple[Category, ...]
    infrequent: tuple[int, ...] = ()
    drop: str | None = None

    @property
    def dtype(self) -> tf.DType:
        """That of the keys."""
        return tf.int64 if self.categories and isinstance(self.categories[0], int) else tf.string

    @functools.cached_property
    def _ids(self) -> np.ndarray:
        is_frequent = np.ones(len(self.categories), bool)
        is_frequent[list(self.infrequent)] = False
        ids = np.where(is_frequent, np.cumsum(is_frequent) - 1, is_frequent.sum())
        is_binary = ids.max(initial=0) == 1
        if self.drop == "first" or (self.drop == "if_binary" and is_binary):
            return np.where(ids == 0, _BLANK, ids - 1)
        return ids

    @functools.cached_property
    def depth(self) -> int:
        return int(self._ids.max(initial=-1)) + 1

    def feature_names(self) -> list[str]:
        labels = dict(zip(self._ids.tolist(), self.categories, strict=True))
        if self.infrequent:
            labels[int(self._ids[self.infrequent[0]])] = "infrequent_sklearn"
        return [f"{self.name}_{labels[i]}" for i in range(self.depth)]

    def make_table(self) -> tf.lookup.StaticHashTable:
        keys = list(map(as_key, (missing_key(self.dtype), *self.categories)))
        pairs = tf.constant(keys, self.dtype), tf.constant([_BLANK, *self._ids.tolist()], tf.int64)
        return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(*pairs), _UNSEEN)

    @property
    def _is_numeric(self) -> bool:
        return self.dtype == tf.int64

    @functools.cached_property
    def _largest(self) -> int:
        return max(abs(int(number)) for number in self.categories)

    def _kind_rule(self) -> str:
        held, got = ("numbers", "text") if self._is_numeric else ("text", "numbers")
        return (
            f"column {self.name!r} must hold {held}, as its categories such as "
            f"{self.categories[0]!r} do, got {got}"
        )

    def check_type(self, dtype: tf.DType) -> None:
        if self.categories and (dtype == tf.string) == self._is_numeric:
            raise TypeError(self._kind_rule())

    def _exact_keys(self, column: Column) -> tf.Tensor:
        """The keys, provided that a narrow float cannot have been rounded to a category."""
        keys, name = column.keys, getattr(column.dtype, "name", "")
        if "float" not in name or self._largest < (limit := EXACT_CLASSES.get(name, np.inf)):
            return keys
        problem = (
            f"column {self.name!r} must hold exact numbers, got {name} of {limit} or more. Keep "
            "them as integers: begin a model with `get_inputs()`, and feed it `as_tensors(data)`."
        )
        is_large = is_present(keys) & (tf.abs(keys) >= limit)
        return require(~tf.reduce_any(is_large), lambda: [problem], keys)

    def keys_of(self, column: Column, strict: bool) -> tf.Tensor:
        """The column's keys, in this vocabulary's type."""
        keys, unseen = column.keys, column.keyless
        if keys.dtype == self.dtype:
            keys = self._exact_keys(column) if self._is_numeric else keys
        else:
            unseen = is_present(keys) if unseen is None else is_present(keys) | unseen
            keys = tf.fill(tf.shape(keys), tf.constant(missing_key(self.dtype), self.dtype))
            if self.categories and column.values.dtype.is_floating:
                # They may all be NaN, or be the floats on which Keras builds and exports a model.
                return require(~tf.reduce_any(unseen), lambda: [self._kind_rule()], keys)
            if column.dtype is not None:
                self.check_type(column.dtype)
        return self._refuse(unseen, column.values, keys) if strict and unseen is not None else keys

    def look_up(self, table: tf.lookup.StaticHashTable, keys: tf.Tensor, strict: bool) -> tf.Tensor:
        ids = table.lookup(keys)
        if keys.shape.rank == 1 and not tf.executing_eagerly():
            ids = tf.reshape(ids, [-1])  # The converters lose the rank in a lookup.
        return self._refuse(tf.equal(ids, _UNSEEN), keys, ids) if strict else ids

    def _refuse(self, unseen: tf.Tensor, values: tf.Tensor, result: tf.Tensor) -> tf.Tensor:
        """Returns `result`, unless any of `values` is `unseen`."""

        def message() -> list[Any]:
            row = tf.where(tf.reshape(unseen, [-1]))[:1, 0]
            value = tf.gather(tf.reshape(values, [-1]), row)
            if tf.executing_eagerly():
                value, row = value[0], row[0]
            rule = f"column {self.name!r} must hold known categories or missing values, got"
            return [rule, value, "in row", row]

        return require(~tf.reduce_any(unseen), message, result)
