"""Turns lists, arrays, frames and their columns into plain arrays without changing a value."""

import itertools
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .frames import Frame, Series, as_series, categories_of, is_categorical, is_frame
from .missing import filled, without_missing

_REAL_ARRAYS = frozenset(map(np.dtype, [*"?bBhHiIlLqQefd", tf.bfloat16.as_numpy_dtype]))
_MAX_LEVELS = 64  # NumPy's. A list may hold itself.

STRINGS_HINT = ". Map strings to ids first, as keras.layers.StringLookup does"
_CODES_HINT = ". For a pandas category column, pass its `.cat.codes`"


def not_real(name: str, received: object, hint: str = "") -> TypeError:
    return TypeError(f"`{name}` must be integers, bools or floats, got {received}{hint}")


class Uneven(ValueError):
    """Rows have several lengths."""


def uneven(name: str) -> Uneven:
    return Uneven(
        f"`{name}` must have rows of one length, got uneven ones: pad them, or give an encoder "
        "a tf.ragged.constant or a frame's column of lists"
    )


def _from_objects(values: np.ndarray, kinds: set[type], name: str) -> np.ndarray:
    real = numbers.Real | np.bool_ | tf.bfloat16.as_numpy_dtype
    if odd := {kind for kind in kinds if not issubclass(kind, real)}:
        first = next(item for item in values if type(item) in odd)
        raise not_real(name, repr(first), STRINGS_HINT * isinstance(first, str | bytes))
    try:
        return values.astype(np.float64)
    except OverflowError:
        # An integer too large for a float is out of range all the same.
        items = [min(max(x, -1e308), 1e308) if isinstance(x, int) else x for x in values]
        return np.array(items, np.float64)


def _with_nans(data: Any, name: str) -> np.ndarray:
    """An array or a Series that may have missing cells."""
    values, missing, kinds = without_missing(data)
    values = _from_objects(values, kinds, name) if values.dtype == object else _real(values, name)
    if values.dtype.kind in "biu" and missing.any():
        values = values.astype(np.float32 if values.dtype == bool else np.float64)
    return filled(values, missing, np.nan)


def _real(array: np.ndarray, name: str) -> np.ndarray:
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    if native not in _REAL_ARRAYS:
        raise not_real(name, array.dtype, STRINGS_HINT * (array.dtype.kind in "SUT"))
    return array.astype(native, copy=False)


def _from_numpy(array: np.ndarray, name: str) -> np.ndarray:
    return _with_nans(array, name) if array.dtype == object else _real(array, name)


def _from_series(series: Series, name: str) -> np.ndarray:
    try:
        return _with_nans(series, name)
    except TypeError as error:
        if not is_categorical(series):
            raise
        listed = categories_of(series)[:3].to_list()
        raise not_real(name, f"categories {listed}", _CODES_HINT) from error


def leaves(nested: Sequence[Any], name: str) -> tuple[Sequence[Any], set[type], list[int]]:
    """The items under all whole levels of lists, their types, and the shape that they fill.

    It goes a level at a time, so that no Python code runs for each item.
    """
    items, shape = nested, [len(nested)]
    while (kinds := set(map(type, items))) and all(issubclass(k, list | tuple) for k in kinds):
        if len(lengths := set(map(len, items))) > 1:
            raise uneven(name)
        if len(shape) == _MAX_LEVELS:
            raise ValueError(f"`{name}` must be nested at most {_MAX_LEVELS} deep, got more")
        shape += lengths
        items = list(itertools.chain.from_iterable(items))
    return items, kinds, shape


def from_leaves(items: Sequence[Any], kinds: set[type], name: str) -> np.ndarray:
    """`leaves` that hold no tensor, as an array whose first axis runs over them."""
    # NumPy would drop a mask, and fumble what else `to_array` has a case for.
    if any(hasattr(kind, "__len__") and kind not in (np.ndarray, str, bytes) for kind in kinds):
        items = [item if item is None else to_array(item, name) for item in items]
    try:
        array = np.asarray(items)
    except ValueError as error:
        raise uneven(name) from error
    return _from_numpy(array, name)


def to_array(value: Any, name: str) -> np.ndarray:
    """What is not a list, as an array of a real type.

    Missing values become NaN; Python floats stay 64-bit.
    """
    if value is None:
        raise not_real(name, None)
    if isinstance(value, np.ma.MaskedArray):
        return _with_nans(value, name)
    if is_frame(value) and (columns := Frame(value, name).columns()):
        return np.stack([_from_series(column, name) for column in columns]).T
    if (series := as_series(value)) is not None:
        return _from_series(series, name)
    return _from_numpy(np.asarray(value), name)
