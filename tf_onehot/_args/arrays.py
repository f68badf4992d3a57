"""Turns lists, NumPy arrays and pandas objects into plain arrays without changing a value."""

import itertools
import numbers
import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

_REAL_ARRAYS = frozenset(map(np.dtype, [*"?bBhHiIlLefd", tf.bfloat16.as_numpy_dtype]))
_MAX_LEVELS = 64  # NumPy's. A list may hold itself.

PANDAS_ARRAY = "api.extensions.ExtensionArray"
STRINGS_HINT = ". Map strings to ids first, as keras.layers.StringLookup does"
_CODES_HINT = ". For a pandas category column, pass its `.cat.codes`"


def not_real(name: str, received: object, hint: str = "") -> TypeError:
    return TypeError(f"`{name}` must be integers, bools or floats, got {received}{hint}")


def uneven(name: str) -> ValueError:
    return ValueError(
        f"`{name}` must have rows of one length, got uneven ones: pad them, or give an encoder "
        "a tf.ragged.constant"
    )


def pandas_types(*names: str) -> Any:
    """Those classes, for `isinstance`; or none if pandas is not in use. It is not a dependency."""
    pd = sys.modules.get("pandas")
    return tuple(operator.attrgetter(name)(pd) for name in names) if pd else ()


def pandas_columns(value: Any) -> list[Any] | None:
    """The Series in a pandas object, or None for anything else."""
    if isinstance(value, pandas_types("DataFrame")):
        return [column for _, column in value.items()]
    is_column = isinstance(value, pandas_types("Series", "Index", PANDAS_ARRAY))
    return [sys.modules["pandas"].Series(value, copy=False)] if is_column else None


def _from_objects(array: np.ndarray, name: str) -> np.ndarray:
    items = array.ravel().tolist()
    for kind in dict.fromkeys(map(type, items)):
        if kind.__name__ in ("NAType", "MaskedConstant"):
            items = [None if type(item) is kind else item for item in items]
        elif not issubclass(kind, numbers.Real | np.bool_ | tf.bfloat16.as_numpy_dtype | None):
            first = next(item for item in items if type(item) is kind)
            raise not_real(name, repr(first), STRINGS_HINT * issubclass(kind, str | bytes))
    try:
        return np.array(items, np.float64).reshape(array.shape)
    except OverflowError:
        # An integer too large for a float is out of range all the same.
        items = [min(max(x, -1e308), 1e308) if isinstance(x, int) else x for x in items]
        return np.array(items, np.float64).reshape(array.shape)


def _from_series(series: Any, name: str) -> np.ndarray:
    if series.dtype == "category":
        try:
            categories = _from_series(series.cat.categories.to_series(), name)
        except TypeError as error:
            raise not_real(
                name, f"categories {series.cat.categories[:3].tolist()}", _CODES_HINT
            ) from error
        # The code of a missing value, -1, takes the NaN.
        return (np.append(categories, np.nan) if series.hasnans else categories)[series.cat.codes]
    if series.dtype.kind == "b" and series.hasnans:  # NumPy would be given objects.
        return series.to_numpy(np.float32, na_value=np.nan)
    return _from_numpy(np.asarray(series), name)


def _from_numpy(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype == object:
        return _from_objects(array, name)
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    if native not in _REAL_ARRAYS:
        raise not_real(name, array.dtype, STRINGS_HINT * (array.dtype.kind in "SUT"))
    return array.astype(native, copy=False)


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
        if not np.ma.is_masked(value):
            return _from_numpy(value.data, name)
        return np.where(value.mask, np.nan, _from_numpy(np.asarray(value.filled(0)), name))
    if type(value) is not np.ndarray and (columns := pandas_columns(value)):
        if value.ndim == 1:
            return _from_series(columns[0], name)
        return np.stack([_from_series(column, name) for column in columns]).T
    return _from_numpy(np.asarray(value), name)
