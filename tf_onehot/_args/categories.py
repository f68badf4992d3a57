"""Refuses categories that were probably meant as codes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .arrays import to_array
from .checks import require
from .pandas import pandas_columns, pandas_types


def _of_arrow(array: Any) -> np.ndarray | None:
    """The categories of a dictionary array, chunked or not."""
    if type(getattr(array, "type", None)).__name__ != "DictionaryType":
        return None
    return np.asarray(getattr(array, "combine_chunks", lambda: array)().dictionary)


def _of_pandas(column: Any) -> Any:
    if isinstance(column.dtype, pandas_types("ArrowDtype")):
        return _of_arrow(column.array.__arrow_array__())
    return column.cat.categories if column.dtype == "category" else None


def _categories(indices: Any) -> list[tuple[Any, Any]]:
    """For each column of a pandas or Arrow object, its name, and its categories or None."""
    if columns := pandas_columns(indices):
        return [(column.name, _of_pandas(column)) for column in columns]
    return [(None, _of_arrow(indices))]


def _refuse(name: Any, categories: Any, depth: Any, ignore_index: int | None) -> None:
    values = to_array(categories, "indices").astype(np.float64)
    values = values[values != ignore_index]
    which = "a category column" if name is None else f"category column {name!r}"
    rule = f"`indices` has {which}, which is read by value, so its categories must be in [0,"
    remedy = "To encode them by position, pass `.cat.codes`."
    lost = (values < 0) | (values != np.floor(values))
    if tf.is_tensor(depth):  # Known only at run time.
        largest = tf.constant(np.where(lost, np.inf, values).max(initial=-1))
        require(largest < tf.cast(depth, tf.float64), lambda: [rule, depth, f"). {remedy}"], depth)
    elif (lost := lost | (values >= depth)).any():
        raise ValueError(f"{rule} {depth}), got {values[lost][0]:.15g}. {remedy}")


def refuse_lost_categories(
    indices: Any, depths: tf.Tensor | Sequence[int] | int, ignore_index: int | None
) -> None:
    """A category column is read by value, so categories 1, 2, 3 need a depth of 4."""
    if isinstance(indices, list | tuple) and indices:
        kinds = pandas_types("Series", "Index", "Categorical")
        for item in indices if isinstance(indices[0], kinds) else ():
            refuse_lost_categories(item, depths, ignore_index)
    if not hasattr(indices, "to_numpy"):
        return
    columns = _categories(indices)
    known = tf.get_static_value(depths) if tf.is_tensor(depths) else depths
    # Columns that do not match their depths get an error of their own.
    if np.size(known) not in (1, len(columns)):
        return
    each = [depths] * len(columns) if known is None else np.resize(known, len(columns))
    for (name, categories), depth in zip(columns, each, strict=True):
        if categories is not None:
            _refuse(name, categories, depth, ignore_index)
