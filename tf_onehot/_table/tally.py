"""Learns a column of categories: counts them, and finds the infrequent ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .keys import AS_TEXT, Category, Column, as_categories, is_present, read_column, whole_keys

# Fewer keys than this are not worth a merge.
_FEW_KEYS = 2**16


class Tally:
    """How often each value of one column has occurred. `source` is the column, if whole."""

    def __init__(self, name: str, source: Any) -> None:
        self._name, self._source = name, source
        self.dtype: tf.DType | None = None
        self._parts: list[tuple[tf.Tensor, tf.Tensor]] = []  # Distinct keys, and their counts.
        self._unmerged = 0

    def add(self, column: Column) -> None:
        keys, _, counts = tf.unique_with_counts(whole_keys(column, self._name), tf.int32)
        present = is_present(keys)
        if not tf.reduce_any(present):
            return
        if self._parts and keys.dtype != self._parts[0][0].dtype:
            raise TypeError(
                f"column {self._name!r} must hold only text or only numbers, got both. {AS_TEXT}"
            )
        self.dtype = column.dtype if self.dtype in (None, tf.bool) else self.dtype
        self._parts.append((keys, tf.cast(counts, tf.int64)))
        self._unmerged += len(keys)
        # Only when that pays for itself, so that time stays linear if most values are new.
        if self._unmerged > 2 * len(self._parts[0][0]) + _FEW_KEYS:
            self._merge()

    def _merge(self) -> tuple[tf.Tensor, tf.Tensor]:
        keys, counts = (tf.concat(each, 0) for each in zip(*self._parts, strict=True))
        keys, places = tf.unique(keys)
        self._parts = [(keys, tf.math.unsorted_segment_sum(counts, places, len(keys)))]
        self._unmerged = 0
        return self._parts[0]

    def counts(self) -> dict[Category, int]:
        if not self._parts:
            return {}
        keys, counts = self._merge()
        present = is_present(keys)
        categories = as_categories(keys[present], self.dtype)
        counted = dict(zip(categories, counts[present].numpy().tolist(), strict=True))
        return _in_order(counted, self._source, self._name)


def _in_order(counts: dict[Category, int], column: Any, name: str) -> dict[Category, int]:
    """Sorted, or in a Categorical's own order."""
    if not hasattr(column, "remove_unused_categories"):
        return dict(sorted(counts.items()))
    own = read_column(column.remove_unused_categories().categories.array, name)
    return {each: counts[each] for each in as_categories(own.keys, own.dtype) if each in counts}


def find_infrequent(counts: Sequence[int], least: float, most: int | None) -> tuple[int, ...]:
    """The positions that occur under `least` times, or are too rare to be among `most` ids.

    One of those ids is for all the infrequent. Of equally frequent ones, the later are kept.
    """
    is_rare = np.less(counts, least)
    if most is not None and np.count_nonzero(~is_rare) >= most:
        is_rare[np.argsort(counts, kind="stable")[: len(counts) - most + 1]] = True
    return tuple(np.flatnonzero(is_rare).tolist())
