"""A column of categories, and the id of each."""

import dataclasses
import functools
import hashlib
import itertools
import json
from typing import Any

import numpy as np
import tensorflow as tf

from .._args.casts import MISSING
from .faults import KNOWN, refuse
from .frames import folded
from .keys import (
    Category,
    as_category,
    as_key,
    blank_keys,
    check_kind,
    insist_on_floats,
    keys_as,
    read_column,
)
from .lookups import BLANK


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """A column's categories, in order.

    Attributes:
        infrequent: The positions of those that share one id, after all the others.
        drop: The layer's.
        takes_unseen: Whether unseen values share that id too, if there is one.
    """

    name: str
    categories: tuple[Category, ...]
    infrequent: tuple[int, ...] = ()
    drop: str | None = None
    takes_unseen: bool = False

    @functools.cached_property
    def dtype(self) -> tf.DType:
        """That of the keys."""
        return tf.int64 if self.categories and isinstance(self.categories[0], int) else tf.string

    @functools.cached_property
    def ids(self) -> np.ndarray:
        """Each category's, before any is dropped."""
        is_frequent = np.ones(len(self.categories), bool)
        is_frequent[list(self.infrequent)] = False
        return np.where(is_frequent, np.cumsum(is_frequent, dtype=np.int64) - 1, is_frequent.sum())

    @property
    def size(self) -> int:
        """The number of `ids`."""
        return len(self.categories) - max(len(self.infrequent) - 1, 0)

    @property
    def dropped(self) -> int:
        """1 if the first id has no feature, else 0."""
        drops = self.drop == "first" or (self.drop == "if_binary" and self.size == 2)
        return int(drops and self.size > 0)

    @property
    def depth(self) -> int:
        return self.size - self.dropped

    @property
    def unseen_id(self) -> int | None:
        return self.size - 1 if self.takes_unseen and self.infrequent else None

    def values(self) -> list[Category | None]:
        """The category that each id stands for, or None for the infrequent."""
        rare = set(self.infrequent)
        return [x for i, x in enumerate(self.categories) if i not in rare] + [None] * bool(rare)

    def labels(self) -> list[str]:
        """A name for each id."""
        return [f"{self.name}_{'infrequent_sklearn' if x is None else x}" for x in self.values()]

    @functools.cached_property
    def digest(self) -> str:
        """Differs if any value would get another id. Weights files hold it, so it never changes."""
        keys = (x if isinstance(x, str) else int(x) for x in self.categories)
        ids = np.where(self.ids >= self.dropped, self.ids - self.dropped, BLANK)
        pairs = sorted(zip(keys, ids.tolist(), strict=True))
        if self.unseen_id is not None:
            pairs.append(("", self.unseen_id))  # No category is empty.
        return hashlib.sha256(json.dumps(pairs).encode()).hexdigest()

    def get_config(self) -> list[Any]:
        return [self.name, list(self.categories), list(self.infrequent)]

    @functools.cached_property
    def _largest(self) -> int:
        return max(abs(int(x)) for x in self.categories) if self.dtype == tf.int64 else 0

    @functools.cached_property
    def _stranger(self) -> int:
        """A number that is neither a category nor missing."""
        taken = set(self.categories)
        return next(key for key in itertools.count(MISSING + 1) if key not in taken)

    @property
    def _example(self) -> str:
        return f", as its categories such as {self.categories[0]!r} do"

    def check_type(self, dtype: tf.DType) -> None:
        if self.categories:
            check_kind(self.name, self.dtype, dtype, self._example)

    @functools.cached_property
    def _known_text(self) -> frozenset[Any]:
        return frozenset([*self.categories, *map(as_key, self.categories)])

    @functools.cached_property
    def _by_folded(self) -> dict[str, Category]:
        return {folded(str(category)): category for category in self.categories}

    def _refuse_respelled(self, keys: np.ndarray) -> None:
        """Raises if no text is known, although some would be but for its spaces or case."""
        if not self._known_text.isdisjoint(keys):
            return
        for key in filter(None, dict.fromkeys(keys)):
            text = str(as_category(key, tf.string))
            if (category := self._by_folded.get(folded(text))) is not None:
                raise ValueError(
                    f"column {self.name!r} must be spelled as its categories are, such as "
                    f"{category!r}, got {text!r} and no known value. Clean the text in one way "
                    "everywhere, as with `.str.strip()`, or `skipinitialspace=True` in `read_csv`"
                )

    def keys_of(self, given: Any, strict: bool, place: str = "in row") -> tf.Tensor:
        """The column's keys, in this vocabulary's type."""
        column = read_column(given, self.name)
        if isinstance(column.keys, np.ndarray) and column.dtype == self.dtype == tf.string:
            self._refuse_respelled(column.keys.ravel())
        column = column.as_tensors()
        if self.categories or column.keys.dtype == tf.string:
            example = self._example if self.categories else ""
            keys = keys_as(column, self.name, self.dtype, self._largest, example)
            unseen = column.keyless if self.dtype == tf.int64 else None
        else:
            keys, unseen = blank_keys(column, self.dtype)
        if unseen is not None and self.unseen_id is not None:
            return tf.where(unseen, tf.constant(self._stranger, tf.int64), keys)
        if unseen is not None and strict:
            values = [column.values]  # Numbers, which may have been written out.
            return refuse(unseen, values, [self.name], KNOWN, keys, insist_on_floats, place, False)
        return keys
