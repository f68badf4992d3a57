"""Reads the frames and columns of pandas, polars and Arrow, through narwhals."""

import importlib
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow

Series = nw.Series
_NEITHER = (int, float, str, bytes, list, tuple, dict, np.generic, np.ndarray)


def _plain_arrow(cells: Any) -> Any:
    """An Arrow column in a layout whose gaps Arrow can find and filter."""
    pa, kind = get_pyarrow(), cells.type
    if pa.types.is_run_end_encoded(kind):
        return _plain_arrow(importlib.import_module("pyarrow.compute").run_end_decode(cells))
    if pa.types.is_dictionary(kind) and any(x.dictionary.null_count for x in cells.chunks):
        return _plain_arrow(cells.cast(kind.value_type))
    plain = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}.get(str(kind))
    return cells if plain is None else cells.cast(plain)


def _readable(series: Series) -> Series:
    """Arrow's columns in a plain layout, and out of pandas, which cannot read every Arrow type."""
    native = series.to_native()
    if series.implementation.is_pandas() and isinstance(native.dtype, get_pandas().ArrowDtype):
        native = native.array.__arrow_array__()
    elif not series.implementation.is_pyarrow():
        return series
    return nw.from_native(_plain_arrow(native), series_only=True).alias(series.name)


def _wrap(data: Any) -> Any:
    """`data` in narwhals' class for it, if there is one, which a bare array has not."""
    if isinstance(data, _NEITHER):
        return data
    if (pd := get_pandas()) and isinstance(data, pd.Index | pd.api.extensions.ExtensionArray):
        data = pd.Series(data, copy=False)
    elif (pa := get_pyarrow()) and isinstance(data, pa.Array | pa.RecordBatch):
        data = pa.chunked_array([data]) if isinstance(data, pa.Array) else pa.table(data)
    wrapped = nw.from_native(data, pass_through=True, allow_series=True)
    return _readable(wrapped) if isinstance(wrapped, Series) else wrapped


def as_series(data: Any) -> Series | None:
    if is_frame(data):
        return None
    return wrapped if isinstance(wrapped := _wrap(data), Series) else None


def is_frame(data: Any) -> bool:
    return not isinstance(data, _NEITHER) and hasattr(type(data), "columns")


class Frame:
    """A frame's columns by position, since their labels may repeat."""

    def __init__(self, data: Any, name: str) -> None:
        if nw.dependencies.is_pandas_dataframe(data) and not data.columns.is_unique:
            labels, data = list(data.columns), data.set_axis(range(data.shape[1]), axis=1)
        else:
            labels = None
        self._frame = _wrap(data)
        if not isinstance(self._frame, nw.DataFrame):
            raise TypeError(
                f"`{name}` must be a frame that holds its rows, got {type(data).__name__}: "
                "collect it first"
            )
        self._keys = self._frame.columns
        self.labels = labels or self._keys

    def __getitem__(self, place: int) -> Series:
        return _readable(self._frame.get_column(self._keys[place]))

    def columns(self) -> list[Series]:
        return [self[place] for place in range(len(self._keys))]


def refuse_reordered(named: Mapping[str, Any]) -> None:
    """Rows are paired by position. Raises if pandas indexes show that to be the wrong pairing."""
    if not (pd := get_pandas()):
        return
    indexes = {
        name: x.index for name, x in named.items() if isinstance(x, pd.Series | pd.DataFrame)
    }
    for name, index in list(indexes.items())[1:]:
        source, first = next(iter(indexes.items()))
        if index.nlevels != first.nlevels or index.equals(first):
            continue
        if index.isin(first).all() and first.isin(index).all() and len(index) == len(first):
            raise ValueError(
                f"{name} must have its rows in the order of {source}, got the same index in "
                "another order: align it with `.loc[index]`, or pass `.to_numpy()` to pair the "
                "rows by position"
            )


def is_categorical(series: Series) -> bool:
    return isinstance(series.dtype, nw.Categorical | nw.Enum)


def is_pandas_categorical(series: Series) -> bool:
    return series.implementation.is_pandas() and series.to_native().dtype == "category"


def categories_of(series: Series) -> Series:
    """The categories of a categorical column, used or not."""
    return series.cat.get_categories()


def spans_as_text(series: Series) -> Series:
    """With text for categories that are intervals or periods, as from `pd.cut`."""
    if not is_pandas_categorical(series):
        return series
    pd, coded = get_pandas(), series.to_native().cat
    if not isinstance(coded.categories, pd.IntervalIndex | pd.PeriodIndex):
        return series
    return _wrap(coded.rename_categories(str))


def factorize(series: Series) -> tuple[Series | np.ndarray, np.ndarray] | None:
    """A column's distinct values and each cell's place among them, if those are quick to find."""
    native = series.to_native()
    if is_pandas_categorical(series):
        codes, distinct = native.array.factorize(use_na_sentinel=False)
        return spans_as_text(_wrap(distinct)), codes
    is_objects = series.implementation.is_pandas() and native.dtype == object
    if is_objects or series.dtype != nw.String or not (pa := get_pyarrow()):
        return None
    text = series.to_arrow()
    text = _plain_arrow(text if isinstance(text, pa.ChunkedArray) else pa.chunked_array([text]))
    coded = text.dictionary_encode(null_encoding="encode").combine_chunks()
    return coded.dictionary.to_numpy(zero_copy_only=False), coded.indices.to_numpy()


def present_values(series: Series) -> tuple[np.ndarray, np.ndarray]:
    """A vector of the values that are not null, and bools for those that are."""
    dtype = series.dtype
    # Gaps go first, or integers would be rounded to floats.
    missing = np.array(series.is_null().to_numpy(), bool)
    present = series.drop_nulls() if missing.any() else series
    if dtype.is_nested() or isinstance(dtype, nw.Int128 | nw.UInt128):
        return np.fromiter(present.to_list(), object, len(present)), missing
    return present.to_numpy(), missing
