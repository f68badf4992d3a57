"""Reads a column of numbers, and finds its mean and deviation in one pass."""

import itertools
from typing import Any, NamedTuple, NoReturn

import numpy as np
import tensorflow as tf

from .._args.casts import MISSING
from .._args.cells import read_cells
from .._args.inputs import EXACT_BELOW
from .keys import remedy_for


class Scale(NamedTuple):
    mean: float
    deviation: float
    has_gaps: bool  # Whether the column gets a feature for its missing values.
    is_single: bool  # Whether float32 held every value exactly.
    is_constant: bool = False  # Whether no two values differed. Every value then gives 0.


def narrow_floats_of(column: Any) -> str | None:
    """The type of an array or a Series, if that is a float type narrower than float64."""
    name = getattr(column.dtype, "name", str(column.dtype).lower())
    return name if name in ("bfloat16", "float16", "float32") else None


def _is_number(text: Any) -> bool:
    try:
        float(text)
    except ValueError:
        return not text
    return True


def _refuse_text(cells: np.ndarray, name: str) -> NoReturn:
    """Blames the text that made a reader take the whole column for text, if there is any."""
    blamed = next(itertools.filterfalse(_is_number, cells.tolist()), cells[:1].tolist()[0])
    raise TypeError(
        f"column {name!r} must hold numbers, got {blamed!r}. Convert it, as with "
        "`pd.to_numeric`, or name the text for a gap in `read_csv`'s `na_values`"
    )


def read_numbers(column: Any, name: str) -> np.ndarray:
    """An array or a Series as floats: float64, unless it had narrower ones."""
    cells = read_cells(column, f"column {name!r}", "numbers", remedy_for)
    if cells.is_text and len(cells.values):
        _refuse_text(cells.values, name)
    is_narrow = cells.values.dtype.kind in "fV" and cells.values.itemsize < 8
    try:
        values = cells.values.astype(np.float32 if is_narrow else np.float64)
    except OverflowError as error:
        raise ValueError(f"column {name!r} must hold numbers within float64: {error}") from error
    if cells.values.dtype == np.int64:
        values[cells.values == MISSING] = np.nan
    return cells.filled(values, np.nan).reshape(cells.missing.shape[:1])


def holds_edges(floats: str, edges: tuple[float, ...]) -> bool:
    """Whether that type tells these edges apart, and each from the whole numbers near it."""
    if np.abs(edges).max(initial=0) >= EXACT_BELOW[floats]:
        return False
    rounded = np.array(edges).astype(tf.as_dtype(floats).as_numpy_dtype)
    return len(np.unique(rounded.astype(np.float64))) == len(edges)


class Moments:
    """Each batch's own mean and squares are merged into the total's, so no large sums cancel."""

    def __init__(self) -> None:
        self._origin = self._mean = self._squares = 0.0
        self._count, self._has_gaps, self._is_single = 0, False, True

    def add(self, values: np.ndarray, has_gaps: bool) -> None:
        self._has_gaps |= has_gaps
        if not (count := len(values)):
            return
        self._origin = self._origin if self._count else values[0]
        self._is_single &= np.array_equal(values.astype(np.float32), values)
        mean = (values := values - self._origin).mean()
        step, share = mean - self._mean, count / (self._count + count)
        self._squares += np.square(values - mean).sum() + step**2 * self._count * share
        self._mean += step * share
        self._count += count

    def scale(self) -> Scale:
        deviation = float(np.sqrt(self._squares / max(self._count, 1)))
        mean = float(self._origin + self._mean)
        # Values that differ only by their rounding are a constant.
        is_constant = bool(deviation <= 4 * np.spacing(abs(mean)))
        deviation = 1.0 if is_constant else deviation
        return Scale(mean, deviation, self._has_gaps, self._is_single, is_constant)
