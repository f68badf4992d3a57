"""Reads data that may be text or have gaps. No Python code runs for each cell."""

import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .arrays import leaves
from .frames import Frame, as_series, is_frame
from .inputs import is_symbolic, is_tensor, refuse_symbolic
from .missing import also_missing, filled, kinds_of, without_missing


class Cells(NamedTuple):
    values: np.ndarray  # A vector of the cells that are not missing.
    missing: np.ndarray  # Bools, in the data's shape.
    is_text: bool

    def filled(self, values: np.ndarray, filler: Any) -> np.ndarray:
        """`values`, one for each of ours, in the data's shape."""
        return filled(values, self.missing, filler)

    def as_strings(self) -> tf.Tensor:
        """The text, with an empty string for each missing cell."""
        return tf.constant(self.filled(self.values.astype(object, copy=False), ""), tf.string)


def first_of(values: np.ndarray) -> str:
    return repr(values[:1].tolist()[0])


def _blanks(values: np.ndarray, kinds: set[type]) -> np.ndarray | None:
    """Where cells are NaN or empty, or None if none is. Empty strings among text may be left in."""
    is_text = all(issubclass(kind, str | bytes) for kind in kinds)
    if (is_text and any(values[:1])) or all(issubclass(kind, int | np.integer) for kind in kinds):
        return None
    if not all(map(_is_plain, kinds)):  # Arrays refuse to be compared.
        return None
    blanks = values != values
    for empty in ("", b""):
        if any(issubclass(kind, type(empty)) for kind in kinds):
            blanks |= values == empty
    return blanks if blanks.any() else None


def _is_plain(kind: type) -> bool:
    real = numbers.Number | np.bool_ | tf.bfloat16.as_numpy_dtype
    unreal = complex | np.complexfloating | np.timedelta64
    return issubclass(kind, str | bytes | real) and not issubclass(kind, unreal)


def as_container(data: Any, name: str) -> Any:
    """A tensor, or an array or Series that `read_cells` takes and that slices by position."""
    if isinstance(data, list | tuple):
        items, kinds, _ = leaves(data, name)
        others = (next(x for x in items if type(x) is kind) for kind in kinds - {str, int, float})
        # An array of objects, since NumPy would otherwise turn NaN into "nan".
        return tf.stack(data) if any(map(is_tensor, others)) else np.array(data, object)
    if isinstance(data, np.ndarray) or is_tensor(data) or is_symbolic(data):
        return data
    if is_frame(data):  # Objects keep a column's integers exact despite a gap.
        columns = (without_missing(column) for column in Frame(data, name).columns())
        return np.stack([filled(x.astype(object), gaps, None) for x, gaps, _ in columns], axis=1)
    if (series := as_series(data)) is not None:
        return series
    return np.array(data, object) if isinstance(data, str | bytes) else np.asarray(data)


def read_cells(
    container: Any, subject: str, rule: str, remedy: Callable[[set[type]], str] = lambda _: ""
) -> Cells:
    """All text or all real numbers, less `None`, NaN, `pd.NA` and masked entries.

    Anything else raises a TypeError, which says that `subject` must hold `rule`, and ends
    in the `remedy` for the types at fault.
    """
    values, missing, kinds = without_missing(container)
    if (
        values.dtype.kind == "T"
    ):  # NumPy's strings, which have a missing value of the user's choice.
        values, more, kinds = without_missing(values.astype(object))
        missing = also_missing(missing, more)
    if (blanks := _blanks(values, kinds)) is not None:
        values, missing = values[~blanks], also_missing(missing, blanks)
        kinds = kinds_of(values)
    is_text = {issubclass(kind, str | bytes) for kind in kinds}
    if len(values) and (len(is_text) > 1 or not all(map(_is_plain, kinds))):
        odd = {kind for kind in kinds if not _is_plain(kind)} or kinds
        examples = sorted(repr(next(x for x in values if type(x) is kind)) for kind in odd)
        raise TypeError(f"{subject} must hold {rule}, got {' and '.join(examples)}{remedy(odd)}")
    return Cells(values, missing, is_text == {True})


def as_strings(strings: Any, name: str) -> tf.Tensor | tf.RaggedTensor:
    """A string tensor. A missing value becomes the empty string."""
    container = as_container(strings, name)
    if is_symbolic(container):
        refuse_symbolic(container, name, "OneHotChars")
    if isinstance(container, tf.SparseTensor):
        raise TypeError(
            f"`{name}` must be dense or ragged, got a SparseTensor: use tf.sparse.to_dense"
        )
    if is_tensor(container):
        if container.dtype != tf.string:
            raise TypeError(f"`{name}` must hold strings, got {container.dtype.name}")
        is_ragged = isinstance(container, tf.RaggedTensor)
        return container if is_ragged else tf.convert_to_tensor(container)
    cells = read_cells(container, f"`{name}`", "strings")
    if len(cells.values) and not cells.is_text:
        raise TypeError(f"`{name}` must hold strings, got {first_of(cells.values)}")
    return cells.as_strings()
