"""Refuses categories that were probably meant as codes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .arrays import to_array
from .checks import require
from .frames import Frame, as_series, categories_of, is_categorical, is_frame
from .inputs import is_tensor


def _categories(indices: Any) -> list[tuple[Any, Any]]:
    """For each column of a frame, or for a lone one, its name and its categories or None."""
    if is_frame(indices):
        frame = Frame(indices, "indices")
        named = list(zip(frame.labels, frame.columns(), strict=True))
    else:
        named = [] if (series := as_series(indices)) is None else [(series.name or None, series)]
    return [(name, categories_of(x) if is_categorical(x) else None) for name, x in named]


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
        for item in indices if as_series(indices[0]) is not None else ():
            refuse_lost_categories(item, depths, ignore_index)
    if is_tensor(indices) or not (columns := _categories(indices)):
        return
    known = tf.get_static_value(depths) if tf.is_tensor(depths) else depths
    # Columns that do not match their depths get an error of their own.
    if np.size(known) not in (1, len(columns)):
        return
    each = [depths] * len(columns) if known is None else np.resize(known, len(columns))
    for (name, categories), depth in zip(columns, each, strict=True):
        if categories is not None:
            _refuse(name, categories, depth, ignore_index)
