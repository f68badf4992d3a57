"""A column of categories, and the id of each."""

import dataclasses
import functools
import hashlib
import json
from typing import Any

import numpy as np
import tensorflow as tf

from .._args.checks import Check, require
from .keys import Category, Column, as_key, exact_keys, insist_on_floats, is_present, missing_key
from .look_up import UNSEEN
from .lookups import BLANK, Lookup, make_lookup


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
        ids = np.where(is_frequent, np.cumsum(is_frequent, dtype=np.int64) - 1, is_frequent.sum())
        is_binary = ids.max(initial=0) == 1
        if self.drop == "first" or (self.drop == "if_binary" and is_binary):
            return np.where(ids == 0, BLANK, ids - 1)
        return ids

    @functools.cached_property
    def depth(self) -> int:
        return int(self._ids.max(initial=-1)) + 1

    def feature_names(self) -> list[str]:
        labels = dict(zip(self._ids.tolist(), self.categories, strict=True))
        if self.infrequent:
            labels[int(self._ids[self.infrequent[0]])] = "infrequent_sklearn"
        return [f"{self.name}_{labels[i]}" for i in range(self.depth)]

    @functools.cached_property
    def digest(self) -> str:
        """Differs if any value would get another id. Weights files hold it, so it never changes."""
        keys = (x if isinstance(x, str) else int(x) for x in self.categories)
        pairs = sorted(zip(keys, self._ids.tolist(), strict=True))
        return hashlib.sha256(json.dumps(pairs).encode()).hexdigest()

    def make_lookup(self) -> Lookup:
        return make_lookup(list(map(as_key, self.categories)), self._ids)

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
            f"{self.categories[0]!r} do, got {got}. Read it as one type everywhere, as "
            "with `dtype=` in `read_csv`"
        )

    def check_type(self, dtype: tf.DType) -> None:
        if self.categories and (dtype == tf.string) == self._is_numeric:
            raise TypeError(self._kind_rule())

    def keys_of(self, column: Column, strict: bool) -> tf.Tensor:
        """The column's keys, in this vocabulary's type."""
        keys, unseen = column.keys, column.keyless
        if keys.dtype == self.dtype:
            keys = exact_keys(column, self.name, self._largest) if self._is_numeric else keys
        else:
            unseen = is_present(keys) if unseen is None else is_present(keys) | unseen
            keys = tf.fill(tf.shape(keys), tf.constant(missing_key(self.dtype), self.dtype))
            if self.categories and column.values.dtype.is_floating:
                # They may all be NaN, or be the floats on which Keras builds and exports a model.
                return insist_on_floats(~tf.reduce_any(unseen), lambda: [self._kind_rule()], keys)
            if column.dtype is not None:
                self.check_type(column.dtype)
        if strict and unseen is not None:
            return self._refuse(unseen, column.values, keys, insist_on_floats)
        return keys

    def look_up(self, lookup: Lookup, keys: tf.Tensor, strict: bool) -> tf.Tensor:
        """The ids. With `strict`, only those that it refuses are `UNSEEN`."""
        ids = lookup(keys)
        if not strict:
            return ids
        if self._is_numeric:  # A lookup of text does this itself.
            ids = tf.where(is_present(keys), ids, tf.constant(BLANK, tf.int64))
        return self._refuse(tf.equal(ids, UNSEEN), keys, ids, require)

    def _refuse(self, unseen: tf.Tensor, values: tf.Tensor, result: tf.Tensor, check: Check) -> Any:
        """Returns `result`, unless any of `values` is `unseen`."""

        def message() -> list[Any]:
            row = tf.where(tf.reshape(unseen, [-1]))[:1, 0]
            value = tf.gather(tf.reshape(values, [-1]), row)
            if tf.executing_eagerly():
                value, row = value[0], row[0]
            rule = f"column {self.name!r} must hold known categories or missing values, got"
            return [rule, value, "in row", row]

        return check(~tf.reduce_any(unseen), message, result)
