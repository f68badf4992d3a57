"""Reads a table once, a batch at a time, for whatever learns from each of its columns."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import keras
import tensorflow as tf

from .frames import columns_of, rows_of
from .keys import Column, read_column

# Enough to hide the cost of a step, which is about that of 5,000 rows.
_ROWS_AT_ONCE = 2**16
_QUIET_SECONDS = 2.0


class Learner(Protocol):
    def add(self, column: Column) -> None: ...


_Learner = TypeVar("_Learner", bound=Learner)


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


def scan(
    data: Any, names: Sequence[str] | None, begin: Callable[[str, Any], _Learner]
) -> tuple[dict[str, _Learner], int]:
    """A learner for each named column, or all, that has seen every row; and how many those were.

    `begin` takes a column's name and, unless `data` is a dataset, the column.
    """
    if isinstance(data, tf.data.Dataset):
        columns, total, batches = {}, None, _batches_of(data, names)
    else:
        if not (columns := columns_of(data, names, "data")):
            raise ValueError("`data` must have one or more columns, got none")
        total = next(iter(rows_of({name: x.shape for name, x in columns.items()}) or ()), None)
        batches = _slices_of(columns, total)

    learners: dict[str, _Learner] = {}
    rows, start = 0, time.monotonic()
    bar = keras.utils.Progbar(total, unit_name="row")
    shows = False
    for batch in batches:
        for name, given in batch.items():
            if name not in learners:
                learners[name] = begin(name, columns.get(name))
            learners[name].add(column := read_column(given, name))
        rows += column.keys.shape.num_elements()
        if shows := time.monotonic() - start > _QUIET_SECONDS:
            bar.update(rows)
    if shows and total is None:
        bar.target = rows
        bar.update(rows)
    if not rows:
        raise ValueError("`data` must have one or more rows, got none")
    return learners, rows
