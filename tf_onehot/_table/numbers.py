"""A column of numbers, which is scaled, put in bins, or both. A missing one's key is NaN."""

import dataclasses
import functools
import itertools
from typing import Any, NamedTuple, NoReturn

import numpy as np
import tensorflow as tf

from .._args.casts import MISSING, Casts
from .._args.cells import read_cells
from .._args.inputs import EXACT_BELOW, HALVES, REALS
from .._runtime.callers import is_for_onnx
from .._runtime.constants import constant
from .._runtime.nans import nan_where
from .keys import as_vector, check_kind, insist_on_floats, is_held, narrowest_of, remedy_for

# A value may have been rounded by this share of a deviation. The result of a half type is rounded
# by more, and then this many of its own last places are allowed.
_ROUNDING, _LAST_PLACES = 1e-3, 16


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


def _shown(edge: float) -> str:
    return np.format_float_positional(edge, trim="-") if 1e-9 < abs(edge) < 1e19 else f"{edge:g}"


@dataclasses.dataclass(frozen=True)
class Number:
    """What a table knows of the column.

    Attributes:
        precision: The type of the keys, "float32" or "float64".
        scale: None unless it is in `numeric`.
        edges: Those between its bins, or None unless it is in `bins`.
        adapted_from: The column's own type in `adapt`, if that was a narrow float. Input of that
            type has lost no digits.
    """

    name: str
    precision: str
    scale: Scale | None
    edges: tuple[float, ...] | None
    adapted_from: str | None = None

    dtype = property(lambda self: tf.as_dtype(self.precision))

    @property
    def size(self) -> int:
        return 0 if self.edges is None else len(self.edges) + 1

    depth = size

    def labels(self) -> list[str]:
        bounds = ["-inf", *map(_shown, self.edges or ()), "inf"]
        return [f"{self.name}_[{a}, {b})" for a, b in itertools.pairwise(bounds)][: self.size]

    @property
    def digest(self) -> dict[str, Any]:
        scale = self.scale and list(self.scale if self.scale.is_constant else self.scale[:4])
        edges = None if self.edges is None else list(self.edges)
        digest = {"kind": "number", "precision": self.precision, "scale": scale, "edges": edges}
        return digest | ({"adapted_from": self.adapted_from} if self.adapted_from else {})

    def get_config(self) -> list[Any]:
        return [self.name, self.digest]

    @classmethod
    def from_config(cls, name: str, config: dict[str, Any]) -> "Number":
        scale, edges = config["scale"] and Scale(*config["scale"]), config["edges"]
        if scale and not (np.isfinite(scale[:2]).all() and scale.deviation > 0):
            raise ValueError(
                f"column {name!r} must have a finite mean and a finite deviation above 0, got "
                f"{scale.mean} and {scale.deviation}"
            )
        if edges and not (np.isfinite(edges).all() and (np.diff(edges) > 0).all()):
            raise ValueError(f"column {name!r} must have finite, rising edges, got {edges}")
        edges = None if edges is None else tuple(edges)
        return cls(name, config["precision"], scale, edges, config.get("adapted_from"))

    def check_type(self, dtype: tf.DType) -> None:
        check_kind(self.name, self.dtype, dtype)

    def _too_large_for(self, floats: str, result: tf.DType) -> float | None:
        """The size from which values that were such floats are too coarse, if any are."""
        limits, exact = [], EXACT_BELOW[floats]
        if self.edges and not holds_edges(floats, self.edges):
            limits.append(min(exact, np.abs(self.edges).max() / 2))
        is_exact = self.scale and self.scale.is_single and floats == "float32"
        if self.scale and not (is_exact or self.scale.is_constant):
            allowed = max(_ROUNDING, _LAST_PLACES / EXACT_BELOW.get(result.name, np.inf))
            if abs(self.scale.mean) >= (limit := allowed * self.scale.deviation * exact):
                limits.append(limit / 2)
        return min(limits, default=None)

    def _checked(self, values: tf.Tensor, floats: str | None, result: tf.DType) -> tf.Tensor:
        if floats is None or EXACT_BELOW[floats] >= EXACT_BELOW[self.adapted_from or "float64"]:
            return values
        limit = self._too_large_for(floats, result)
        return values if limit is None else self._refuse_from(limit, values, floats)

    def _refuse_from(self, limit: float, values: tf.Tensor, floats: str | None) -> tf.Tensor:
        problem = (
            f"column {self.name!r} must keep its digits, got {floats}, which has too few. Begin "
            "a model with `get_inputs()`, and feed it `as_dataset(data)`: `fit` and `predict` "
            "make float32 of arrays and tensors. Under mixed precision, give a subclassed model "
            "`autocast=False`."
        )
        is_coarse = tf.abs(values) >= constant(limit, values.dtype)
        return insist_on_floats(~tf.reduce_any(is_coarse), lambda: [problem], values)

    def _narrowed(self, values: tf.Tensor) -> tf.Tensor:
        """As float32, but never rounded up onto an edge."""
        narrow = tf.cast(values, tf.float32)
        if not self.edges:
            return narrow
        edges = np.array([*self.edges, np.inf], np.float32)
        tops = np.minimum(np.nextafter(edges, -np.inf), edges - np.finfo(np.float32).tiny)
        tops = tf.gather(np.append(tops[:-1], edges[-1]), _search(values, self.edges))
        return tf.where(narrow > tops, tops, narrow)

    def _back_on_edges(self, values: tf.Tensor, floats: str) -> tf.Tensor:
        """A value that was on an edge may have been rounded to just below it."""
        with np.errstate(over="ignore"):
            rounded = np.array(self._bounds).astype(tf.as_dtype(floats).as_numpy_dtype)
        lows = rounded.astype(np.float64)
        if (lows >= self._bounds).all():
            return values
        places = _search(tf.cast(values, tf.float64), lows)
        low, edge = (
            tf.gather(constant([np.nan, *x], self.dtype), places) for x in (lows, self._bounds)
        )
        return tf.where(tf.equal(values, low), tf.maximum(values, edge), values)

    def keys_of(self, given: Any, result: tf.DType) -> tf.Tensor:
        """Takes the type of the table's result too."""
        if is_held(given):
            floats = narrow_floats_of(given)
            values = tf.constant(read_numbers(given, self.name))
        else:
            if isinstance(given, tf.Tensor):
                given = Casts(given).before_halves()
            values = as_vector(given, self.name)
            if values.dtype not in REALS:
                raise TypeError(f"column {self.name!r} must hold numbers, got {values.dtype.name}")
            floats = narrowest_of(casts := Casts(values))
            if self.edges and any(
                x.is_cast and tf.as_dtype(x.dtype) in HALVES for x in casts.stops()
            ):
                values = self._refuse_from(0, values, floats)
        if not values.dtype.is_floating:
            whole, values = values, tf.cast(values, self.dtype)
            if whole.dtype == tf.int64:
                values += nan_where(tf.equal(whole, constant(MISSING, tf.int64)), self.dtype)
        elif values.dtype == tf.float64 and self.dtype == tf.float32:
            values = self._narrowed(values)
        elif values.dtype != self.dtype:
            values = tf.cast(values, self.dtype)
        if self.edges and floats and EXACT_BELOW[floats] < EXACT_BELOW[self.precision]:
            values = self._back_on_edges(values, floats)
        return self._checked(values, floats, result)

    @functools.cached_property
    def _bounds(self) -> list[float]:
        return np.array(self.edges, self.precision).tolist()

    def bins_of(self, keys: tf.Tensor) -> tf.Tensor:
        """As int32. That of NaN is any."""
        if is_for_onnx():  # tf2onnx has neither of TensorFlow's searches.
            is_above = tf.expand_dims(keys, 1) >= constant([-np.inf, *self._bounds], keys.dtype)
            return tf.reduce_sum(tf.cast(is_above, tf.int32), 1) - 1
        if keys.dtype == tf.float64:
            return _search(keys, self._bounds)
        return tf.raw_ops.Bucketize(input=keys, boundaries=self._bounds)


def _search(values: tf.Tensor, edges: Any) -> tf.Tensor:
    """`Bucketize` for float64, since that keeps its edges as float32."""
    if not len(edges):
        return tf.zeros_like(values, tf.int32)
    found = tf.searchsorted(constant(edges, tf.float64), tf.reshape(values, [-1]), side="right")
    return tf.reshape(found, tf.shape(values))


def holds_edges(floats: str, edges: tuple[float, ...]) -> bool:
    """Whether that type tells these edges apart, and each from the whole numbers near it."""
    if np.abs(edges).max(initial=0) >= EXACT_BELOW[floats]:
        return False
    rounded = np.array(edges).astype(tf.as_dtype(floats).as_numpy_dtype)
    return len(np.unique(rounded.astype(np.float64))) == len(edges)
