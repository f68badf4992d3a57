"""Recognises the cells that users' containers have no value for. NaN is a value here."""

from typing import Any

import numpy as np

from .frames import Series, present_values

_ABSENT = ("NoneType", "NAType", "NaTType", "MaskedConstant")


def kinds_of(values: np.ndarray) -> set[type]:
    return set(map(type, values)) if values.dtype == object else {values.dtype.type}


def _unwrap(data: Any) -> tuple[np.ndarray, np.ndarray]:
    """The values that the container does not mark as missing, and its marks."""
    if isinstance(data, Series):
        return present_values(data)
    if isinstance(data, np.ma.MaskedArray):
        return np.asarray(data.compressed()).ravel(), np.ma.getmaskarray(data).copy()
    array = np.asarray(data)
    return array.ravel(), np.zeros(array.shape, bool)


def also_missing(missing: np.ndarray, among_the_rest: np.ndarray) -> np.ndarray:
    both = np.array(missing)
    both[~missing] = among_the_rest
    return both


def without_missing(data: Any) -> tuple[np.ndarray, np.ndarray, set[type]]:
    """A vector of the other cells, bools in the data's shape for the missing, and the types left.

    `data` is an array or a Series. No Python code runs for each cell.
    """
    values, missing = _unwrap(data)
    kinds = kinds_of(values)
    # By their types, since `pd.NA` refuses to be compared.
    if absent := {kind for kind in kinds if kind.__name__ in _ABSENT}:
        is_absent = np.fromiter(map(absent.__contains__, map(type, values)), bool, len(values))
        values, missing = values[~is_absent], also_missing(missing, is_absent)
    return values, missing, kinds - absent


def filled(values: np.ndarray, missing: np.ndarray, filler: Any) -> np.ndarray:
    """`values` back in the data's shape."""
    if len(values) == missing.size:
        return values.reshape(missing.shape)
    result = np.full(missing.shape, filler, values.dtype)
    result[~missing] = values
    return result
