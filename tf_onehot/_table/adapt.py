"""Counts a table's categories in one pass, and finds the infrequent ones."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .keys import AS_TEXT, Column, columns_of, read_column, rows_of
from .vocabulary import Category, as_categories, exact_keys, is_present

# Enough to hide the cost of a step, which is about that of 5,000 rows.
_ROWS_AT_ONCE = 2**16
_QUIET_SECONDS = 2.0


def whole_keys(column: Column, name: str) -> tf.Tensor:
    """The keys as a vector, provided that each value can be a category."""
    if column.keyless is not None and tf.reduce_any(column.keyless):
        value = tf.reshape(column.values, [-1])[tf.reshape(column.keyless, [-1])].numpy()[0]
        raise ValueError(
            f"column {name!r} must hold whole numbers within int64 to be categorical, got "
            f"{value.decode() if isinstance(value, bytes) else value}: "
            "leave it out, or convert it to text"
        )
    return tf.reshape(exact_keys(column, name), [-1])


class Tally:
    """How often each value of one column has occurred."""

    def __init__(self, name: str) -> None:
        self._name = name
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
        if self._unmerged > 2 * len(self._parts[0][0]) + _ROWS_AT_ONCE:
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
        return dict(zip(categories, counts[present].numpy().tolist(), strict=True))


def _batches_of(dataset: tf.data.Dataset, names: Sequence[str] | None) -> Iterator[dict[str, Any]]:
    if not isinstance(spec := dataset.element_spec, Mapping):
        raise TypeError(
            f"`data` must be a dataset of dicts, got elements like {spec}: "
            "to drop labels, use `dataset.map(lambda features, labels: features)`"
        )
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise ValueError("`data` must be finite, got a dataset that repeats: use `dataset.take`")
    names = list(map(str, spec)) if names is None else names

    def as_vectors(element: Any) -> dict[str, tf.Tensor]:
        columns = columns_of(element, names, "data").items()
        return {name: tf.reshape(read_column(x, name).values, [-1]) for name, x in columns}

    vectors = dataset.map(tf.autograph.experimental.do_not_convert(as_vectors))
    # A quarter, so that a slow source still shows progress.
    for batch in vectors.rebatch(_ROWS_AT_ONCE // 4).prefetch(1):
        yield {name: batch[name] for name in names}


def _slices_of(columns: dict[str, Any], rows: int | None) -> Iterator[dict[str, Any]]:
    if rows is None:
        yield columns
    for start in range(0, rows or 0, _ROWS_AT_ONCE):
        yield {name: column[start : start + _ROWS_AT_ONCE] for name, column in columns.items()}


def _in_order(counts: dict[Category, int], column: Any, name: str) -> dict[Category, int]:
    """Sorted, or in a Categorical's own order."""
    if not hasattr(column, "remove_unused_categories"):
        return dict(sorted(counts.items()))
    own = read_column(column.remove_unused_categories().categories.array, name)
    return {each: counts[each] for each in as_categories(own.keys, own.dtype) if each in counts}


def count(data: Any, names: Sequence[str] | None) -> tuple[dict[str, dict[Category, int]], int]:
    """For each named column, or all, the count of each category in order; and the rows read."""
    if isinstance(data, tf.data.Dataset):
        columns, total, batches = {}, None, _batches_of(data, names)
    else:
        if not (columns := columns_of(data, names, "data")):
            raise ValueError("`data` must have one or more columns, got none")
        total = next(iter(rows_of({name: x.shape for name, x in columns.items()}) or ()), None)
        batches = _slices_of(columns, total)

    tallies: dict[str, Tally] = {}
    rows, start = 0, time.monotonic()
    bar = keras.utils.Progbar(total, unit_name="row")
    shows = False
    for batch in batches:
        for name, given in batch.items():
            tallies.setdefault(name, Tally(name)).add(column := read_column(given, name))
        rows += column.keys.shape.num_elements()
        if shows := time.monotonic() - start > _QUIET_SECONDS:
            bar.update(rows)
    if shows and total is None:
        bar.target = rows
        bar.update(rows)
    if not rows:
        raise ValueError("`data` must have one or more rows, got none")
    return {
        name: _in_order(tally.counts(), columns.get(name), name) for name, tally in tallies.items()
    }, rows


def find_infrequent(counts: Sequence[int], least: float, most: int | None) -> tuple[int, ...]:
    """The positions that occur under `least` times, or are too rare to be among `most` ids.

    One of those ids is for all the infrequent. Of equally frequent ones, the later are kept.
    """
    is_rare = np.less(counts, least)
    if most is not None and np.count_nonzero(~is_rare) >= most:
        is_rare[np.argsort(counts, kind="stable")[: len(counts) - most + 1]] = True
    return tuple(np.flatnonzero(is_rare).tolist())
