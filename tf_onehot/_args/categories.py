"""Warns of pandas categories that were probably meant as codes."""

import itertools
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .arrays import pandas_columns, to_array


def _own_frames() -> int:
    """The `stacklevel` at which this function's caller blames the first frame that is not ours."""
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe())
    )
    return len(list(itertools.takewhile(lambda name: name.startswith("tf_onehot."), modules)))


def warn_of_lost_categories(
    indices: Any, depths: tf.Tensor | Sequence[int] | int, ignore_index: int | None
) -> None:
    """A category column is read by value, so categories 1, 2, 3 need a depth of 4."""
    if not hasattr(indices, "to_numpy") or not (columns := pandas_columns(indices)):
        return
    known = tf.get_static_value(depths) if tf.is_tensor(depths) else depths
    # Columns that do not match their depths get an error of their own.
    if known is None or (np.size(known) not in (1, len(columns)) and indices.ndim > 1):
        return
    for column, depth in zip(columns, np.resize(known, len(columns)), strict=True):
        if column.dtype != "category" or (indices.ndim == 1 and np.size(known) > 1):
            continue
        values = to_array(column.cat.categories, "indices").astype(np.float64)
        lost = (values < 0) | (values >= depth) | (values != np.floor(values))
        if (lost := lost & (values != ignore_index)).any():
            which = (
                "a category column" if column.name is None else f"category column {column.name!r}"
            )
            warnings.warn(
                f"`indices` has {which}, which is read by value, so category "
                f"{column.cat.categories[lost][0]} lights nothing at depth {depth}. "
                "To encode the categories by position, pass `.cat.codes`.",
                stacklevel=_own_frames(),
            )
