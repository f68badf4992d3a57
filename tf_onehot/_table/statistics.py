"""Learns a column of numbers in one pass: its mean, deviation and quantiles."""

from typing import Any

import numpy as np

from .numbers import Number, Scale, holds_edges, narrow_floats_of, read_numbers
from .quantiles import Quantiles

# float32 keys serve while the mean is within so many deviations of 0, or of the second number
# if they round no value. A scaled value is then off by under 1e-5, or unseen ones by 3e-4.
_NEAR, _NEAR_IF_EXACT = 64, 4096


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


class Statistics:
    """`bins` is the edges, their number, or None."""

    def __init__(self, name: str, is_scaled: bool, bins: tuple[float, ...] | int | None) -> None:
        self._name, self._bins = name, bins
        self._moments = Moments() if is_scaled else None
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

    def number(self, needs_float64: bool) -> Number:
        edges = self._quantiles.edges(self._bins) if isinstance(self._bins, int) else self._bins
        is_wide = needs_float64 or not holds_edges("float32", edges or ())
        if scale := self._moments.scale() if self._moments else None:
            if not np.isfinite(scale.deviation):
                raise ValueError(f"column {self._name!r} must hold numbers under 1e150, got larger")
            near = _NEAR_IF_EXACT if scale.is_single else _NEAR
            is_wide |= abs(scale.mean) > near * scale.deviation
            is_wide |= not 1e-30 < scale.deviation < 1e30
        return Number(self._name, "float64" if is_wide else "float32", scale, edges, self._floats)
