"""Chooses a kind for a column that no option names."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import tensorflow as tf

from .._args.frames import Series, is_categorical
from .._args.lists import may_hold_lists
from .._args.missing import without_missing
from .keys import is_array_or_series, read_column
from .kinds.base import Column, Learner, Request
from .kinds.category import CategoryLearner
from .kinds.dates import DATE_TYPES
from .kinds.number import NumberLearner
from .options import Options

# Whole numbers are categories up to this many distinct ones. Other numbers get so many bins.
_MOST_CATEGORIES = _BINS = 32
_NUMBER = ("numeric", "bins")


def with_kinds(options: Options, name: str, kinds: Sequence[str]) -> Options:
    """The options, as if they gave this column those `kinds`."""
    added = {
        "numeric": (*options.numeric, name),
        "bins": {**options.bins, name: _BINS},
        "tags": (*options.tags, name),
        "dates": {**options.dates, name: None},
    }
    return options.replace(**{kind: added[kind] for kind in kinds if kind in added})


def kinds_by_type(column: Any) -> tuple[str, ...] | None:
    """For cells, or a dataset's spec of them. None if the values must decide."""
    if not is_array_or_series(column):
        is_ragged = isinstance(column, tf.RaggedTensor | tf.RaggedTensorSpec)
        if is_ragged or isinstance(column, tf.SparseTensor | tf.SparseTensorSpec):
            return ("tags",)
        return ("category",) if column.dtype in (tf.string, tf.bool) else None
    if isinstance(column, Series) and (is_categorical(column) or column.dtype == nw.String):
        return ("category",)
    if may_hold_lists(column) or (len(column.shape) == 2 and column.shape[1] != 1):
        return ("tags",)
    types = without_missing(column)[2]
    if any(issubclass(each, DATE_TYPES) for each in types):
        return ("dates",)
    return ("category",) if any(issubclass(each, str | bytes) for each in types) else None


class NumberOrCategory:
    """Learns a column of numbers in both ways, until its values show which suits it."""

    def __init__(self, request: Request) -> None:
        options = with_kinds(request.options, request.name, _NUMBER)
        self._name, self._number = request.name, NumberLearner(request._replace(options=options))
        self._categories: CategoryLearner | None = CategoryLearner(request)

    def add(self, cells: Any) -> None:
        if self._categories:
            column = read_column(cells, self._name)
            is_few = len(np.unique(column.keys)) <= _MOST_CATEGORIES + 1  # One may be a gap.
            if may_be_category := column.keyless is None and is_few:
                self._categories.add(cells)
            if not may_be_category or len(self._categories.counts()) > _MOST_CATEGORIES:
                self._categories = None
        self._number.add(cells)

    def finish(self, rows: int) -> Column:
        learner: Learner = self._categories or self._number
        return learner.finish(rows)
