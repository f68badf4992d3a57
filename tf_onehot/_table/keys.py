"""Reads a table's columns as keys: strings, or int64 for numbers.

A missing value's key is the empty string, or `MISSING`.
"""

import datetime
import functools
from collections.abc import Collection
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from .._args.casts import MISSING, Casts
from .._args.cells import read_cells
from .._args.checks import insist
from .._args.inputs import EXACT_BELOW, REALS, is_symbolic
from .._args.pandas import PANDAS_ARRAY, pandas_types

Category: TypeAlias = str | int

# So that any bytes survive as text in a config.
_CODEC = ("utf-8", "surrogateescape")
insist_on_floats = functools.partial(
    insist, for_xla="a table's floats cannot be checked: feed it `as_tensors(data)`"
)
_RULE = "only strings, or only integers, bools and whole floats"
_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
AS_TEXT = 'Make it all text, as with `astype("string")`, or `dtype="string"` in `read_csv`'


def _remedy(kinds: set[type]) -> str:
    """What to do with a column that holds these types."""
    if any(issubclass(kind, _TIMES) or kind.__name__ == "Period" for kind in kinds):
        return '. Take a part of each time, such as `.dt.dayofweek` or `.dt.strftime("%Y-%m")`'
    is_nested = any(issubclass(kind, Collection) for kind in kinds - {str, bytes, np.str_})
    return ". For bags, use `multi_hot`" if is_nested else f". {AS_TEXT}"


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


def as_categories(keys: tf.Tensor, dtype: tf.DType | None) -> list[Category]:
    """Keys as the Python values that they stand for."""
    if keys.dtype == tf.string:
        return [key.decode(*_CODEC) for key in keys.numpy()]
    return keys.numpy().astype(bool if dtype == tf.bool else np.int64).tolist()


def as_key(category: Any) -> Any:
    """Text as bytes, and a bool as an integer."""
    if isinstance(category, str):
        return category.encode(*_CODEC)
    return int(category) if isinstance(category, bool) else category


def missing_key(dtype: tf.DType) -> Category:
    return "" if dtype == tf.string else MISSING


def is_present(keys: tf.Tensor) -> tf.Tensor:
    return tf.not_equal(keys, tf.constant(missing_key(keys.dtype), keys.dtype))


def exact_keys(column: Column, name: str, largest: float = np.inf) -> tf.Tensor:
    """The keys, provided that no float can have been rounded to a category of up to `largest`."""
    keys, limit = column.keys, EXACT_BELOW.get(column.narrowest or "")
    if limit is None or largest < limit:
        return keys
    problem = (
        f"column {name!r} must hold exact numbers, got {column.narrowest} of {limit} or more. Keep "
        'them as integers, as pandas\' "Int64" does despite gaps. Begin a model with '
        "`get_inputs()`, and feed it `as_tensors(data)`."
    )
    is_large = is_present(keys) & ((keys >= limit) | (keys <= -limit))
    return insist_on_floats(~tf.reduce_any(is_large), lambda: [problem], keys)


def whole_keys(column: Column, name: str) -> tf.Tensor:
    """The keys as a vector, provided that each value can be a category."""
    if column.keyless is not None and tf.reduce_any(column.keyless):
        value = tf.reshape(column.values, [-1])[tf.reshape(column.keyless, [-1])].numpy()[0]
        raise ValueError(
            f"column {name!r} must hold whole numbers within int64 to be categorical, got "
            f"{value.decode() if isinstance(value, bytes) else value}: "
            "leave it out, or convert it to text"
        )
    return tf.reshape(exact_keys(column, name), [-1])
