"""Reads a table's columns as keys: strings, or int64 for numbers.

A missing value's key is the empty string, or `MISSING`.
"""

import collections
import dataclasses
import datetime
import functools
from collections.abc import Collection
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from .._args.casts import MISSING, Casts
from .._args.cells import read_cells
from .._args.checks import require_or_fail
from .._args.frames import Series, factorize
from .._args.inputs import EXACT_BELOW, REALS, is_symbolic
from .select import FOR_LISTS

Category: TypeAlias = str | int

# With this codec, any bytes survive as text in a config.
_CODEC = ("utf-8", "surrogateescape")
require_of_floats = functools.partial(
    require_or_fail, for_xla="a table's floats cannot be checked: feed it `as_tensors(data)`"
)
_RULE = "only strings, or only integers, bools and whole floats"
_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
AS_TEXT = 'Make it all text, as with `astype("string")`, or `dtype="string"` in `read_csv`'


def remedy_for(kinds: set[type]) -> str:
    """What to do with a column that holds these types."""
    if any(issubclass(kind, _TIMES) or kind.__name__ == "Period" for kind in kinds):
        return (
            ". Name a column of dates in `dates`. Of other times, take a part, such as `.dt.hour`"
        )
    is_nested = any(issubclass(kind, Collection) for kind in kinds - {str, bytes, np.str_})
    return f". {FOR_LISTS}" if is_nested else f". {AS_TEXT}"


class RawKeys(NamedTuple):
    """A column's keys, and what they were made from: tensors, or arrays if it was no tensor.

    Attributes:
        keys: A scalar or a vector.
        dtype: string, bool or another real type; or None if no value shows which.
        values: For messages, the cells as they were given.
        keyless: Where a number that is not missing has no key: a fraction, or one beyond int64.
            Those have `MISSING`. None if there can be none.
        narrowest: The narrowest float type that the values are known to have had.
        codes: If the arrays hold each distinct value once, the place there of each row's.
    """

    keys: Any
    dtype: tf.DType | None
    values: Any
    keyless: Any = None
    narrowest: str | None = None
    codes: np.ndarray | None = None

    def as_tensors(self) -> "RawKeys":
        if not isinstance(self.keys, np.ndarray):
            return self

        def whole(x: np.ndarray) -> tf.Tensor:
            dtype = tf.string if x.dtype == object else None
            if self.codes is None or len(self.codes) <= len(x):
                return tf.constant(x if self.codes is None else x[self.codes], dtype)
            return gather_text(tf.constant(x, dtype), self.codes)

        if self.keyless is None:
            return RawKeys(keys := whole(self.keys), self.dtype, keys, None, self.narrowest)
        keys, values, keyless = map(whole, (self.keys, self.values, self.keyless))
        return RawKeys(keys, self.dtype, values, keyless, self.narrowest)


def gather_text(values: tf.Tensor, places: Any) -> tf.Tensor:
    """`tf.gather` from a vector. On text, this op takes a third of that one's time."""
    return tf.raw_ops.GatherNd(params=values, indices=places[..., None])


@dataclasses.dataclass(frozen=True)
class CodedText:
    """The keys of a column of text, at 4 bytes for each row."""

    distinct: tf.Tensor
    codes: np.ndarray  # Each row's place in `distinct`.

    dtype = tf.string
    shape = property(lambda self: self.codes.shape)

    def rows(self, step: int = 1) -> tf.Tensor:
        return gather_text(self.distinct, self.codes[::step])


def is_array_or_series(column: Any) -> bool:
    """Whether it is an array or a Series, rather than a tensor."""
    return isinstance(column, np.ndarray | Series)


def as_vector(given: Any, name: str) -> tf.Tensor:
    """A column that is a tensor, as a vector or a scalar."""
    if is_symbolic(given):
        raise TypeError(f"column {name!r} must have values, got a symbolic KerasTensor")
    if isinstance(given, tf.RaggedTensor | tf.SparseTensor):
        raise TypeError(f"column {name!r} must be dense, got a {type(given).__name__}. {FOR_LISTS}")
    values = given if isinstance(given, tf.Tensor) else tf.convert_to_tensor(given)
    return values if values.shape.rank in (0, 1) else tf.reshape(values, tf.shape(values)[:1])


def narrowest_of(casts: Casts) -> str | None:
    floats = (step.dtype for step in casts.steps() if "float" in step.dtype)
    return min(floats, key=EXACT_BELOW.__getitem__, default=None)


def _from_tensor(values: tf.Tensor, name: str) -> RawKeys:
    if (dtype := values.dtype) == tf.string:
        return RawKeys(values, dtype, values)
    if dtype not in REALS:
        raise TypeError(f"column {name!r} must hold {_RULE}, got {dtype.name}")
    narrowest = narrowest_of(casts := Casts(values))
    if dtype.is_floating:
        x = values if dtype == tf.float64 else tf.cast(values, tf.float32)
        fits, keys = tf.equal(x, tf.floor(x)) & (tf.abs(x) < 2.0**63), tf.cast(x, tf.int64)
        keyless = ~fits & ~tf.math.is_nan(x)
    elif dtype == tf.uint64:
        keys = tf.cast(values, tf.int64)
        fits, keyless = keys >= 0, keys < 0
    else:
        keys = casts.with_exact_ids()
        keys = keys if keys.dtype == tf.int64 else tf.cast(keys, tf.int64)
        return RawKeys(keys, dtype, values, None, narrowest)
    keys = tf.where(fits, keys, tf.constant(MISSING, tf.int64))
    return RawKeys(keys, dtype, values, keyless, narrowest)


def _narrowest_among(objects: np.ndarray) -> str | None:
    """The type of any floats among these numbers that are too large for it to be exact."""
    for kind in set(map(type, objects)):
        if "float" in (name := np.dtype(kind).name) and name in EXACT_BELOW:
            is_kind = np.fromiter(map({kind}.__contains__, map(type, objects)), bool, len(objects))
            if np.abs(objects[is_kind].astype(np.float64)).max() >= EXACT_BELOW[name]:
                return name
    return None


def _from_array(array: Any, name: str) -> RawKeys:
    cells = read_cells(array, f"column {name!r}", _RULE, remedy_for)
    cells = cells._replace(missing=cells.missing.reshape(cells.missing.shape[:1]))
    if not len(numbers := cells.values):
        return RawKeys(keys := np.full(cells.missing.shape, "", object), None, keys)
    if cells.is_text:
        return RawKeys(
            keys := cells.filled(numbers.astype(object, copy=False), ""), tf.string, keys
        )

    is_bool = numbers.dtype == bool or (
        numbers.dtype == object and set(map(type, numbers)) <= {bool, np.bool_}
    )
    dtype = tf.bool if is_bool else tf.int64
    if np.can_cast(numbers.dtype, np.int64):
        keys = cells.filled(numbers.astype(np.int64, copy=False), MISSING)
        return RawKeys(keys, dtype, keys)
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
    keys = cells.filled(np.where(fits, whole, MISSING), MISSING)
    if fits.all():
        return RawKeys(keys, dtype, keys, None, narrowest)
    shown = np.where(fits, "", str(numbers[~fits][0]))  # Only the first is ever reported.
    values = cells.filled(shown.astype(object), "")
    return RawKeys(keys, dtype, values, cells.filled(~fits, False), narrowest)


def read_column(column: Any, name: str) -> RawKeys:
    """The keys of a column as `columns_of` gives it."""
    if isinstance(column, Series) and (coded := factorize(column)):
        return _from_array(coded[0], name)._replace(codes=coded[1])
    if is_array_or_series(column):
        return _from_array(column, name)
    return _from_tensor(as_vector(column, name), name)


def as_category(key: Any, dtype: tf.DType | None) -> Category:
    """The Python value that a key stands for."""
    if isinstance(key, bytes):
        return key.decode(*_CODEC)
    return bool(key) if dtype == tf.bool else key if type(key) is int else str.__str__(key)


def as_key(category: Any) -> Any:
    """Text as bytes, and a bool as an integer."""
    if isinstance(category, str):
        return category.encode(*_CODEC)
    return int(category) if isinstance(category, bool) else category


def missing_key(dtype: tf.DType) -> Category:
    return "" if dtype == tf.string else MISSING


def is_present(keys: tf.Tensor) -> tf.Tensor:
    return tf.not_equal(keys, tf.constant(missing_key(keys.dtype), keys.dtype))


def exact_keys(column: RawKeys, name: str, largest: float = np.inf) -> tf.Tensor:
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
    return require_of_floats(~tf.reduce_any(is_large), lambda: [problem], keys)


def check_kind(name: str, wanted: tf.DType, got: tf.DType, example: str = "") -> None:
    if (wanted == tf.string) != (got == tf.string):
        raise TypeError(_kind_rule(name, wanted, example))


def _kind_rule(name: str, wanted: tf.DType, example: str) -> str:
    held, got = ("text", "numbers") if wanted == tf.string else ("numbers", "text")
    return (
        f"column {name!r} must hold {held}{example}, got {got}. Read it as one type everywhere, "
        "as with `dtype=` in `read_csv`"
    )


def missing_keys(column: RawKeys, wanted: tf.DType) -> tuple[tf.Tensor, tf.Tensor]:
    """For a column of the wrong type: missing keys of the right one, and where it has values."""
    strays = is_present(column.keys)
    blanks = tf.fill(tf.shape(column.keys), tf.constant(missing_key(wanted), wanted))
    return blanks, strays if column.keyless is None else strays | column.keyless


def keys_as(
    column: RawKeys, name: str, wanted: tf.DType, largest: float, example: str
) -> tf.Tensor:
    """The keys, which must be exact up to `largest`, and of that type unless all are missing."""
    if column.keys.dtype == wanted:
        return column.keys if wanted == tf.string else exact_keys(column, name, largest)
    blanks, strays = missing_keys(column, wanted)
    if column.values.dtype.is_floating:
        # Floats may all be NaN, or be the dummy input on which Keras builds and exports a model.
        rule = _kind_rule(name, wanted, example)
        return require_of_floats(~tf.reduce_any(strays), lambda: [rule], blanks)
    if column.dtype is not None:
        check_kind(name, wanted, column.dtype, example)
    return blanks


def counted_keys(column: RawKeys, name: str) -> dict[Any, int]:
    """How often each key is in a column of arrays, provided that each can be a category."""
    if column.keyless is not None:
        raise ValueError(
            f"column {name!r} must hold whole numbers within int64 to be categorical, got "
            f"{column.values[column.keyless][0]}: name it in `numeric` or `bins`, leave it out, "
            "or convert it to text"
        )
    keys, counts = column.keys.ravel(), collections.Counter[Any]()
    if column.codes is not None:
        counts.update(dict(zip(keys.tolist(), np.bincount(column.codes).tolist(), strict=True)))
    elif keys.dtype == object:
        counts.update(keys.tolist())
    else:
        distinct, times = np.unique(keys, return_counts=True)
        counts.update(dict(zip(distinct.tolist(), times.tolist(), strict=True)))
    for missing in ("", b"", MISSING):
        del counts[missing]
    if column.narrowest and max(map(abs, counts), default=0) >= EXACT_BELOW[column.narrowest]:
        exact_keys(column.as_tensors(), name)
    return counts
