"""Checks the arguments of `OneHotTable`."""

import collections
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .._args.arguments import as_static_depth
from .frames import columns_of
from .keys import as_categories, as_key, is_present, read_column, whole_keys
from .vocabulary import Vocabulary


def as_vocabularies(categories: Any) -> tuple[Vocabulary, ...]:
    if not isinstance(categories, Mapping) or not categories:
        raise TypeError(
            f"`categories` must be a dict with a list for each column, got {categories!r}"
        )
    vocabularies = []
    for name in map(str, categories):
        given = columns_of(categories, [name], "categories")[name]
        if len(given.shape) != 1:
            raise TypeError(f"`categories` must have a list for column {name!r}, got {given!r}")
        if isinstance(given, np.ndarray) and given.dtype == object:
            given = np.array([as_key(x) if isinstance(x, str) else x for x in given], object)
        with tf.init_scope(), tf.device("CPU"):
            keys = whole_keys(column := read_column(given, name), name)
            listed = as_categories(keys[is_present(keys)], column.dtype)
        for category, times in collections.Counter(listed).most_common(1):
            if times > 1:
                raise ValueError(
                    f"`categories` must be distinct in column {name!r}, got {category!r} "
                    f"{times} times"
                )
        vocabularies.append(Vocabulary(name, tuple(listed)))
    return tuple(vocabularies)


def _as_frequency(value: Any) -> int | float | None:
    if value is None or isinstance(value, numbers.Integral):
        return None if value is None else as_static_depth(value, "min_frequency", lowest=1)
    if not isinstance(value, numbers.Real):
        raise TypeError(f"`min_frequency` must be a number, got {value!r}")
    if not 0 < float(value) < 1:
        raise ValueError(f"`min_frequency` must be an integer, or a share in (0, 1), got {value}")
    return float(value)


class Options(NamedTuple):
    drop: str | None
    min_frequency: int | float | None
    max_categories: int | None


def as_options(drop: Any, min_frequency: Any, max_categories: Any) -> Options:
    if not (drop is None or (isinstance(drop, str) and drop in ("first", "if_binary"))):
        raise ValueError(f'`drop` must be None, "first" or "if_binary", got {drop!r}')
    if max_categories is not None:
        max_categories = as_static_depth(max_categories, "max_categories", lowest=1)
    return Options(drop, _as_frequency(min_frequency), max_categories)
