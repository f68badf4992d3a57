"""Reads a column whose cells are lists. No Python code runs for each cell."""

import itertools
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .frames import Series, as_series
from .missing import filled, without_missing


class Lists(NamedTuple):
    items: Series | np.ndarray  # The items of all cells, in order.
    lengths: np.ndarray  # 0 for a missing cell.


def is_list(kind: type) -> bool:
    return issubclass(kind, Collection) and not issubclass(kind, str | bytes | Mapping)


def _from_typed(series: Series) -> Lists:
    if isinstance(series.dtype, nw.Array):
        series = series.cast(nw.List(series.dtype.inner))
    lengths = series.list.len().fill_null(0)
    if series.implementation.is_polars():
        items = series.filter(lengths > 0).alias("x").to_frame().explode("x")["x"]
    else:  # narwhals has no `explode` for Arrow.
        items = as_series(series.to_arrow().flatten())
    return Lists(items, lengths.to_numpy().astype(np.int64))


def has_typed_lists(column: Any) -> bool:
    return isinstance(column, Series) and isinstance(column.dtype, nw.List | nw.Array)


def may_hold_lists(column: Any) -> bool:
    """Whether it is a column of objects, and one of them is a list."""
    if isinstance(column, Series):
        is_objects = column.dtype == nw.Object
        return has_typed_lists(column) or (is_objects and may_hold_lists(column.to_numpy()))
    is_objects = isinstance(column, np.ndarray) and column.dtype == object and column.ndim == 1
    return is_objects and any(map(is_list, without_missing(column)[2]))


def read_lists(column: Series | np.ndarray, subject: str) -> Lists:
    """Takes a column of lists, tuples, sets or arrays, or a matrix."""
    if has_typed_lists(column):
        return _from_typed(column)  # type: ignore[arg-type]
    if isinstance(column, np.ndarray) and column.ndim == 2:
        return Lists(column.ravel(), np.full(len(column), column.shape[1]))
    cells, missing, kinds = without_missing(column)
    if odd := {kind for kind in kinds if not is_list(kind)}:
        is_odd = np.fromiter(map(odd.__contains__, map(type, cells)), bool, len(cells))
        others = cells[is_odd].astype(object)
        if len(others := others[(others == others) & (others != "")]):
            remedy = ': split it first, as with `.str.split("|")`' * isinstance(others[0], str)
            raise TypeError(f"{subject} must hold a list in each row, got {others[0]!r}{remedy}")
        cells, missing[~missing] = cells[~is_odd], is_odd
    lengths = np.fromiter(map(len, cells), np.int64, len(cells))
    items = np.fromiter(itertools.chain.from_iterable(cells), object, lengths.sum())
    return Lists(items, filled(lengths, missing, 0))
