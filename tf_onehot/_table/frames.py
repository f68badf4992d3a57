"""Takes the columns out of a DataFrame or a dict."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from .._args.cells import as_container
from .._args.pandas import pandas_types


def columns_of(data: Any, names: Sequence[str] | None, argument: str) -> dict[str, Any]:
    """The named columns, or all, each as a tensor or an array."""
    is_frame = isinstance(data, pandas_types("DataFrame"))
    if not (is_frame or isinstance(data, Mapping)):
        raise TypeError(
            f"`{argument}` must be a DataFrame or a dict of columns, got {type(data).__name__}"
        )
    labels = collections.defaultdict(list)
    for label in data:
        labels[str(label)].append(label)
    columns = {}
    for name in labels if names is None else names:
        if name not in labels:
            raise ValueError(f"`{argument}` must have column {name!r}, got {list(labels)}")
        if len(labels[name]) > 1:
            raise ValueError(
                f"`{argument}` must have one column named {name!r}, got {len(labels[name])}"
            )
        columns[name] = as_container(data[labels[name][0]], name)
    if not is_frame:
        rows_of({name: column.shape for name, column in columns.items()})
    return columns


def rows_of(shapes: Mapping[str, Any]) -> tuple[int | None, ...] | None:
    """The shape that the columns share, as far as it is known: `(rows,)`, or `()` for one row."""
    rows, source = tf.TensorShape(None), None
    for name, given in shapes.items():
        if (shape := tf.TensorShape(given)).rank is None:
            continue
        if shape.rank > 2 or not shape[1:].is_compatible_with([1] * (shape.rank - 1)):
            raise ValueError(f"column {name!r} must have one value in each row, got shape {shape}")
        if not rows.is_compatible_with(shape[:1]):
            raise ValueError(
                f"column {name!r} must have as many rows as {source!r}, {rows}, got shape {shape}"
            )
        if not rows.is_fully_defined():
            rows, source = rows.merge_with(shape[:1]), name
    return None if rows.rank is None else tuple(rows)
