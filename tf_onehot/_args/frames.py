"""Reads the frames and columns of pandas, polars and Arrow, through narwhals."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow

Series = nw.Series
_NEITHER = (int, float, str, bytes, list, tuple, dict, np.generic, np.ndarray)


def _wrap(data: Any) -> Any:
    """`data` in narwhals' class for it, if there is one, which a bare array has not."""
    if isinstance(data, _NEITHER):
        return data
    if (pd := get_pandas()) and isinstance(data, pd.Index | pd.api.extensions.ExtensionArray):
        data = pd.Series(data, copy=False)
    elif (pa := get_pyarrow()) and isinstance(data, pa.Array | pa.RecordBatch):
        data = pa.chunked_array([data]) if isinstance(data, pa.Array) else pa.table(data)
    return nw.from_native(data, pass_through=True, allow_series=True)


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
        return self._frame.get_column(self._keys[place])

    def columns(self) -> list[Series]:
        return [self[place] for place in range(len(self._keys))]


def is_coded(series: Series) -> bool:
    return isinstance(series.dtype, nw.Categorical | nw.Enum)


def is_pandas_categorical(series: Series) -> bool:
    return series.implementation.is_pandas() and series.to_native().dtype == "category"


def categories_of(series: Series) -> Series:
    """Those of a coded column, used or not."""
    if series.implementation.is_pandas() and not is_pandas_categorical(series):
        series = _wrap(series.to_arrow())
    return series.cat.get_categories()


def spans_as_text(series: Series) -> Series:
    """With text for categories that are intervals or periods, as from `pd.cut`."""
    if not is_pandas_categorical(series):
        return series
    pd, coded = get_pandas(), series.to_native().cat
    if not isinstance(coded.categories, pd.IntervalIndex | pd.PeriodIndex):
        return series
    return _wrap(coded.rename_categories(str))


def factorize(series: Series) -> tuple[Series, np.ndarray] | None:
    """Its distinct values and each cell's place among them, where that saves reading cells."""
    native = series.to_native()
    if is_pandas_categorical(series):
        codes, distinct = native.array.factorize(use_na_sentinel=False)
        return _wrap(distinct), codes
    is_objects = series.implementation.is_pandas() and native.dtype == object
    if is_objects or series.dtype != nw.String or not get_pyarrow():
        return None
    text = _wrap(series.to_arrow()).to_arrow()  # In one chunk.
    coded = text.dictionary_encode(null_encoding="encode")
    return _wrap(coded.dictionary), coded.indices.to_numpy()


def present_values(series: Series) -> tuple[np.ndarray, np.ndarray]:
    """A vector of the values that are not null, and bools for those that are."""
    dtype = series.dtype
    if series.implementation.is_pyarrow() and dtype == nw.String:
        series = series.cast(nw.String)  # Arrow cannot filter its string views.
    # Gaps go first, or integers would be rounded to floats.
    missing = np.array(series.is_null().to_numpy(), bool)
    present = series.drop_nulls() if missing.any() else series
    if dtype.is_nested() or isinstance(dtype, nw.Int128 | nw.UInt128):
        return np.fromiter(present.to_list(), object, len(present)), missing
    return present.to_numpy(), missing
