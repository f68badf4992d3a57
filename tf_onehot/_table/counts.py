"""Counts a column's categories, and finds the infrequent ones."""

import collections
from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import tensorflow as tf

from .._args.frames import (
    Series,
    categories_of,
    is_categorical,
    is_pandas_categorical,
    spans_as_text,
)
from .keys import AS_TEXT, Category, as_category, counted_keys, read_column


class KeyType:
    """Whether one column holds text, bools or other numbers."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.dtype: tf.DType | None = None

    def add(self, cells: Any) -> None:
        self.count(cells)

    def count(self, cells: Any) -> dict[Any, int]:
        """Notes the type of these cells, and counts their keys."""
        column = read_column(cells, self.name)
        if keys := counted_keys(column, self.name):
            if self.dtype and (self.dtype == tf.string) != (column.dtype == tf.string):
                raise TypeError(
                    f"column {self.name!r} must hold only text or only numbers, got both. {AS_TEXT}"
                )
            self.dtype = column.dtype if self.dtype in (None, tf.bool) else self.dtype
        return keys


class Counts(KeyType):
    """How often each value of one column has occurred. `source` is the column, if whole."""

    def __init__(self, name: str, source: Any = None) -> None:
        super().__init__(name)
        self._source = source
        self._counts: collections.Counter[Any] = collections.Counter()

    def add(self, cells: Any) -> None:
        self._counts.update(self.count(cells))

    def counts(self) -> dict[Category, int]:
        """Sorted, or in the column's own order if it has one."""
        counts: collections.Counter[Category] = collections.Counter()
        for key, times in self._counts.items():  # Text may have come as bytes too.
            counts[as_category(key, self.dtype)] += times
        if not (counts and _has_order(self._source)):
            return dict(sorted(counts.items()))
        listed = categories_of(spans_as_text(self._source))
        own = (as_category(x, self.dtype) if isinstance(x, bytes) else x for x in listed.to_list())
        places = {category: place for place, category in enumerate(own)}
        return {category: counts[category] for category in sorted(counts, key=places.__getitem__)}


def _has_order(column: Any) -> bool:
    if not (isinstance(column, Series) and is_categorical(column)):
        return False
    return is_pandas_categorical(column) or nw.is_ordered_categorical(column)


def find_infrequent(
    counts: Sequence[int], ranks: Sequence[Any], least: float, most: int | None
) -> tuple[int, ...]:
    """The positions that occur under `least` times, or are too rare to be among `most` ids.

    One of those ids is for all the infrequent. Of equally frequent ones, higher `ranks` are kept.
    """
    is_rare = np.less(counts, least)
    if most is not None and np.count_nonzero(~is_rare) >= most:
        rarest = sorted(range(len(counts)), key=lambda i: (counts[i], ranks[i]))
        is_rare[rarest[: len(counts) - most + 1]] = True
    return tuple(np.flatnonzero(is_rare).tolist())
