"""A column of numbers, which is scaled, put in bins, or both. A missing one's key is NaN."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..._args.casts import MISSING, Casts
from ..._args.inputs import EXACT_BELOW, HALVES, REALS
from ..._runtime.callers import is_for_onnx
from ..._runtime.constants import constant
from ..._runtime.nans import nan_where
from ..keys import as_vector, is_array_or_series, narrowest_of, require_of_floats
from ..lookups import BLANK
from ..options import Options, as_clip
from ..quantiles import Quantiles
from ..statistics import Moments, Scale, holds_edges, narrow_floats_of, read_numbers
from ..steps import Step, StepKind
from .base import Block, Column, Finder, Ids, Keys, Learner, Request, weights_mismatch

# A value may have been rounded by this share of a deviation. The result of a half type is rounded
# by more, and then this many of its own last places are allowed.
_ROUNDING, _LAST_PLACES = 1e-3, 16
# float32 keys serve while the mean is within so many deviations of 0, or of the second number
# if they round no value. A scaled value is then off by under 1e-5, or unseen ones by 3e-4.
_NEAR, _NEAR_IF_EXACT = 64, 4096


def _shown(edge: float) -> str:
    return np.format_float_positional(edge, trim="-") if 1e-9 < abs(edge) < 1e19 else f"{edge:g}"


class NumberLearner:
    def __init__(self, request: Request) -> None:
        self._name, self._bins = request.name, request.options.bins.get(request.name)
        self._moments = Moments() if request.name in request.options.numeric else None
        self._needs_float64, self._clip = request.dtype == tf.float64, request.options.clip
        self._quantiles = Quantiles()
        self._floats: str | None = None

    def add(self, cells: Any) -> None:
        self._floats = narrow_floats_of(cells)
        values = read_numbers(cells, self._name).astype(np.float64, copy=False).ravel()
        finite = values[np.isfinite(values)]
        if isinstance(self._bins, int):
            self._quantiles.add(finite)
        if self._moments:
            if len(infinite := values[np.isinf(values)]):
                raise ValueError(
                    f"column {self._name!r} must hold finite numbers, got {infinite[0]}: "
                    "make it NaN if it is missing"
                )
            with np.errstate(over="ignore", invalid="ignore"):
                self._moments.add(finite, len(finite) < len(values))

    def finish(self, rows: int) -> "Number":
        edges = self._quantiles.edges(self._bins) if isinstance(self._bins, int) else self._bins
        is_wide = self._needs_float64 or not holds_edges("float32", edges or ())
        if scale := self._moments.scale() if self._moments else None:
            if not np.isfinite(scale.deviation):
                raise ValueError(f"column {self._name!r} must hold numbers under 1e150, got larger")
            near = _NEAR_IF_EXACT if scale.is_single else _NEAR
            is_wide |= abs(scale.mean) > near * scale.deviation
            is_wide |= not 1e-30 < scale.deviation < 1e30
        precision, clip = "float64" if is_wide else "float32", self._clip if scale else None
        return Number(self._name, precision, scale, edges, self._floats, clip)


class _Finder(Finder):
    def __call__(self, keys: Keys, strict: bool) -> list[Ids]:
        results = []
        for dtype in (tf.float32, tf.float64):
            if group := [x for x in self.columns if x.edges is not None and x.dtype == dtype]:
                bins = tf.stack([each.bins_of(keys[each.name]) for each in group], axis=1)
                gaps = tf.math.is_nan(tf.stack([keys[each.name] for each in group], axis=1))
                ids = tf.where(gaps, constant(BLANK, tf.int64), tf.cast(bins, tf.int64))
                results.append(Ids(group, ids, ids))
        return results


@dataclasses.dataclass(frozen=True)
class Number(Column):
    """What a table knows of the column.

    Attributes:
        precision: The type of the keys, "float32" or "float64".
        scale: None unless it is in `numeric`.
        edges: Those between its bins, or None unless it is in `bins`.
        adapted_from: The column's own type in `adapt`, if that was a narrow float. Input of that
            type has lost no digits.
        clip: The largest size of a scaled value, or None for no limit.
    """

    name: str
    precision: str
    scale: Scale | None = None
    edges: tuple[float, ...] | None = None
    adapted_from: str | None = None
    clip: float | None = None

    KIND, FINDER = "number", _Finder
    dtype = property(lambda self: tf.as_dtype(self.precision))

    @classmethod
    def learner(cls, request: Request) -> Learner | None:
        name, options = request[:2]
        return NumberLearner(request) if name in options.numeric or name in options.bins else None

    @property
    def size(self) -> int:
        return 0 if self.edges is None else len(self.edges) + 1

    @property
    def kinds(self) -> tuple[str, ...]:
        return ("numeric",) * bool(self.scale) + ("bins",) * (self.edges is not None)

    def blocks(self) -> Sequence[Block]:
        return [] if self.edges is None else [self]

    def labels(self) -> list[str]:
        bounds = ["-inf", *map(_shown, self.edges or ()), "inf"]
        return [f"{self.name}_[{a}, {b})" for a, b in itertools.pairwise(bounds)][: self.size]

    @property
    def digest(self) -> dict[str, Any]:
        scale = self.scale and list(self.scale if self.scale.is_constant else self.scale[:4])
        edges = None if self.edges is None else list(self.edges)
        digest = {"kind": "number", "precision": self.precision, "scale": scale, "edges": edges}
        later = {"adapted_from": self.adapted_from, "clip": self.clip}  # Format 3 has neither.
        return digest | {name: value for name, value in later.items() if value}

    def get_config(self) -> list[Any]:
        return [self.name, self.digest]

    @classmethod
    def from_config(cls, entry: Sequence[Any], options: Options | None = None) -> "Number":
        name, config = entry
        scale, edges = config["scale"] and Scale(*config["scale"]), config["edges"]
        if scale and not (np.isfinite(scale[:2]).all() and scale.deviation > 0):
            raise ValueError(
                f"column {name!r} must have a finite mean and a finite deviation above 0, got "
                f"{scale.mean} and {scale.deviation}"
            )
        if edges and not (np.isfinite(edges).all() and (np.diff(edges) > 0).all()):
            raise ValueError(f"column {name!r} must have finite, rising edges, got {edges}")
        edges = None if edges is None else tuple(edges)
        return cls(
            name,
            config["precision"],
            scale,
            edges,
            config.get("adapted_from"),
            as_clip(config.get("clip")),
        )

    def _is_close_to(self, other: "Number") -> bool:
        """Whether the two differ only as sums in another order do."""
        if self.edges != other.edges or not (self.scale and other.scale):
            return (self.edges, self.scale) == (other.edges, other.scale)
        return np.allclose(self.scale[:2], other.scale[:2], 1e-14, 1e-7 * self.scale.deviation)

    def with_digest(self, digest: Any, may_change: bool) -> Column:
        """The digest is all that was learned, and replaces that if the features are the same."""
        if not isinstance(digest, dict):
            return super().with_digest(digest, may_change)
        saved, remedy = Number.from_config([self.name, digest]), None
        forms = {(x.precision, x.size, x.scale and x.scale.has_gaps, x.clip) for x in (saved, self)}
        if len(forms) == 1:
            if may_change or saved._is_close_to(self):
                return saved if may_change else self
            remedy = "A graph holds its own: load the weights before the model is first run."
        elif saved.edges is not None and saved.size != self.size:
            remedy = f"Give `bins` the saved edges for it, {list(saved.edges)}."
        raise weights_mismatch(self.name, "mean, deviation and bins", remedy)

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

    def checks_keys(self, result: tf.DType) -> bool:
        return self.dtype != tf.float64 and self._too_large_for(self.precision, result) is not None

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
        return require_of_floats(~tf.reduce_any(is_coarse), lambda: [problem], values)

    def _narrowed(self, values: tf.Tensor) -> tf.Tensor:
        """The values as float32, but never rounded up onto an edge."""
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

    def keys_of(self, given: Any, strict: bool, result: tf.DType) -> tf.Tensor:
        if is_array_or_series(given):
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
                x.is_cast and tf.as_dtype(x.dtype) in HALVES for x in casts.steps()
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

    def steps(self) -> list[Step]:
        edges = np.array(self._bounds, "<f8").tobytes()
        return [Step(StepKind.BINS, size=self.size, list=edges, name=self.name)]

    def bins_of(self, keys: tf.Tensor) -> tf.Tensor:
        """Each value's bin, as int32. The bin of a NaN is unspecified."""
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
