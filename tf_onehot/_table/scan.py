"""Reads a table once, a batch at a time, for whatever learns from each of its columns."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .._args.inputs import is_symbolic
from .keys import as_vector, is_array_or_series
from .kinds.base import Learner
from .kinds.tags import as_ragged
from .select import columns_of, rows_of, shapes_of

# Enough rows to hide the cost of a step, but fewer in a wide table. Every kind of data is cut
# alike, so that its sums round alike.
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 2**10, 2**15, 2**24
_QUIET_SECONDS = 2.0


def spec_of(dataset: tf.data.Dataset) -> Mapping[Any, Any]:
    if not isinstance(spec := dataset.element_spec, Mapping):
        raise TypeError(
            f"`data` must be a dataset of dicts, got elements like {spec}: "
            "to drop labels, use `dataset.map(lambda features, labels: features)`"
        )
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise ValueError(
            "`data` must be finite, got a dataset that repeats: use `dataset.take`, or give "
            "`make_csv_dataset` `num_epochs=1`"
        )
    return spec


def _as_rows(column: Any, name: str, is_tags: bool) -> Any:
    """A tensor as one with an axis of rows."""
    if is_tags and not is_symbolic(column):
        return as_ragged(column)
    vector = as_vector(column, name)
    return vector if vector.shape.rank == 1 else tf.reshape(vector, [-1])


def _batches_of(
    dataset: tf.data.Dataset, names: Sequence[str], tags: Collection[str], size: int
) -> Iterator[tuple[dict[str, Any], int]]:
    # Tags pass as text: on ragged tensors, `rebatch` logs an error for each element.
    def packed(x: Any, name: str) -> tf.Tensor:
        rows = _as_rows(x, name, name in tags)
        if name not in tags:
            return rows
        types[name] = rows.dtype
        return tf.io.serialize_many_sparse(rows.to_sparse())

    def as_rows(element: Any) -> dict[str, tf.Tensor]:
        return {
            name: packed(x, name) for name, x in columns_of(element, names, "data", tags).items()
        }

    types: dict[str, tf.DType] = {}
    for batch in dataset.map(tf.autograph.experimental.do_not_convert(as_rows)).rebatch(size):
        lists = {x: as_ragged(tf.io.deserialize_many_sparse(batch[x], types[x])) for x in types}
        yield batch | lists, len(batch[names[0]])


def _slices_of(
    columns: dict[str, Any], tags: Collection[str], rows: int, size: int
) -> Iterator[tuple[dict[str, Any], int]]:
    whole = {
        name: (x if x.shape else np.ravel(x))
        if is_array_or_series(x)
        else _as_rows(x, name, name in tags)
        for name, x in columns.items()
    }
    if 0 < rows <= size:
        yield whole, rows
    for start in range(0, rows if rows > size else 0, size):
        yield {name: x[start : start + size] for name, x in whole.items()}, min(size, rows - start)


def scan(data: Any, learners: Mapping[str, Learner], tags: Collection[str]) -> int:
    """Shows each learner all of its column, in a dataset or in `columns_of`. Gives the rows."""
    size = min(max(_MOST_CELLS // len(learners), _FEWEST_ROWS), _MOST_ROWS)
    if isinstance(data, tf.data.Dataset):
        total, batches = None, _batches_of(data, list(learners), tags, size)
    else:
        (total,) = rows_of(shapes_of(data, tags), tags) or (1,)
        batches = _slices_of(data, tags, total or 0, size)

    rows, start = 0, time.monotonic()
    bar = keras.utils.Progbar(total, unit_name="row")
    shows = False
    for batch, count in batches:
        for name, learner in learners.items():
            learner.add(x.numpy() if isinstance(x := batch[name], tf.Tensor) else x)
        rows += count
        if shows := time.monotonic() - start > _QUIET_SECONDS:
            bar.update(rows)
    if shows and total is None:
        bar.target = rows
        bar.update(rows)
    if not rows:
        raise ValueError("`data` must have one or more rows, got none")
    return rows
