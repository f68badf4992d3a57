"""Reads a table's columns as keys: strings, or int64 for numbers.

A missing value's key is the empty string, or `MISSING`.
"""

import collections
import datetime
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .._args.arrays import PANDAS_ARRAY, pandas_types
from .._args.casts import MISSING, Casts
from .._args.cells import as_container, read_cells
from .._args.inputs import EXACT_BELOW, REALS, is_symbolic

_RULE = "only strings, or only integers, bools and whole floats"
_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
AS_TEXT = 'Make it all text, as with `astype("string")`, or `dtype="string"` in `read_csv`'


def _remedy(kinds: set[type]) -> str:
    """What to do with a column that holds these types."""
    if any(issubclass(kind, _TIMES) or kind.__name__ == "Period" for kind in kinds):
        return '. Take a part of each time, such as `.dt.dayofweek` or `.dt.strftime("%Y-%m")`'
    is_nested = any(issubclass(kind, Collection) for kind in kinds - {str, bytes, np.str_})
    return ". For bags, use `multi_hot`" if is_nested else f". {AS_TEXT}"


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


class Column(NamedTuple):
    """A column's keys, and what they were made from.

    Attributes:
        keys: A scalar or a vector.
        dtype: string, bool or another real type; or None if no value shows which.
        values: For messages, the cells as they were given.
        keyless: Where a number that is not missing has no key: a fraction, or one beyond int64.
            Those have `MISSING`. None if there can be none.
        narrowest: The narrowest float type that the values are known to have had.
    """

    keys: tf.Tensor
    dtype: tf.DType | None
    values: tf.Tensor
    keyless: tf.Tensor | None = None
    narrowest: str | None = None


def _from_tensor(given: Any, name: str) -> Column:
    if isinstance(given, tf.RaggedTensor | tf.SparseTensor):
        raise TypeError(f"column {name!r} must be dense, got a {type(given).__name__}")
    values = tf.convert_to_tensor(given)
    if values.shape.rank not in (0, 1):
        values = tf.reshape(values, tf.shape(values)[:1])
    if (dtype := values.dtype) == tf.string:
        return Column(values, dtype, values)
    if dtype not in REALS:
        raise TypeError(f"column {name!r} must hold {_RULE}, got {dtype.name}")
    casts = Casts(values)
    floats = (stop.dtype for stop in casts.stops() if "float" in stop.dtype)
    narrowest = min(floats, key=EXACT_BELOW.__getitem__, default=None)
    if dtype.is_floating:
        x = values if dtype == tf.float64 else tf.cast(values, tf.float32)
        fits, keys = tf.equal(x, tf.floor(x)) & (tf.abs(x) < 2.0**63), tf.cast(x, tf.int64)
        keyless = ~fits & ~tf.math.is_nan(x)
    elif dtype == tf.uint64:
        keys = tf.cast(values, tf.int64)
        fits, keyless = keys >= 0, keys < 0
    else:
        return Column(tf.cast(casts.without_accidents(), tf.int64), dtype, values, None, narrowest)
    keys = tf.where(fits, keys, tf.constant(MISSING, tf.int64))
    return Column(keys, dtype, values, keyless, narrowest)


def _narrowest_among(objects: np.ndarray) -> str | None:
    """The type of any floats among these numbers that are too large for it to be exact."""
    for kind in set(map(type, objects)):
        if "float" in (name := np.dtype(kind).name) and name in EXACT_BELOW:
            is_kind = np.fromiter(map({kind}.__contains__, map(type, objects)), bool, len(objects))
            if np.abs(objects[is_kind].astype(np.float64)).max() >= EXACT_BELOW[name]:
                return name
    return None


def _from_array(array: Any, name: str) -> Column:
    cells = read_cells(array, f"column {name!r}", _RULE, _remedy)
    cells = cells._replace(missing=cells.missing.reshape(cells.missing.shape[:1]))
    if not len(numbers := cells.values):
        return Column(keys := tf.fill(cells.missing.shape, ""), None, keys)
    if cells.is_text:
        return Column(keys := cells.as_strings(), tf.string, keys)

    is_bool = numbers.dtype == bool or (
        numbers.dtype == object and set(map(type, numbers)) <= {bool, np.bool_}
    )
    dtype = tf.bool if is_bool else tf.int64
    if np.can_cast(numbers.dtype, np.int64):
        keys = tf.constant(cells.filled(numbers.astype(np.int64, copy=False), MISSING))
        return Column(keys, dtype, keys)
    narrowest = None
    if numbers.dtype == object:
        narrowest = _narrowest_among(numbers)
    elif numbers.dtype.kind in "fV":
        dtype = tf.as_dtype(numbers.dtype.name) if numbers.itemsize < 8 else tf.float64
        narrowest = dtype.name if numbers.itemsize <= 8 else None
        numbers = numbers.astype(np.promote_types(numbers.dtype, np.float64))
    with np.errstate(all="ignore"):
        fits = (numbers >= MISSING) & (numbers < 2**63)
        whole = np.where(fits, numbers, 0).astype(np.int64)
    fits &= whole == numbers
    keys = tf.constant(cells.filled(np.where(fits, whole, MISSING), MISSING))
    if fits.all():
        return Column(keys, dtype, keys, None, narrowest)
    shown = np.where(fits, "", str(numbers[~fits][0]))  # Only the first is ever reported.
    values = tf.constant(cells.filled(shown.astype(object), ""))
    return Column(keys, dtype, values, tf.constant(cells.filled(~fits, False)), narrowest)


def _repeats_cheaply(column: Any) -> bool:
    """Whether to convert each distinct value once. On objects, pandas would stop at a NUL."""
    if isinstance(column, pandas_types("arrays.ArrowExtensionArray")):
        return column.dtype.type is str
    return isinstance(column, pandas_types("Categorical"))


def read_column(column: Any, name: str) -> Column:
    """Takes one of `columns_of`."""
    if _repeats_cheaply(column):
        codes, distinct = column.factorize(use_na_sentinel=False)
        few, places = _from_array(distinct, name), tf.constant(codes)
        keys = tf.gather(few.keys, places)
        if few.keyless is None:
            return few._replace(keys=keys, values=keys)
        values, keyless = (tf.gather(x, places) for x in (few.values, few.keyless))
        return few._replace(keys=keys, values=values, keyless=keyless)
    if isinstance(column, (np.ndarray, *pandas_types(PANDAS_ARRAY))):
        return _from_array(column, name)
    if is_symbolic(column):
        raise TypeError(f"column {name!r} must have values, got a symbolic KerasTensor")
    return _from_tensor(column, name)
