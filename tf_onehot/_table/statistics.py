"""Learns a column of numbers in one pass: its mean, deviation and quantiles."""

from typing import Any

import numpy as np

from .numbers import Number, Scale, holds_edges, read_numbers

# Quantiles are exact for up to this many distinct values. More are thinned to half as many.
_MOST_KEPT = 2**16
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
        is_constant = deviation <= 4 * np.spacing(abs(mean))
        return Scale(mean, 1.0 if is_constant else deviation, self._has_gaps, self._is_single)


class Quantiles:
    """Distinct values in rising order, and how many rows each stands for."""

    def __init__(self) -> None:
        self._values, self._weights = np.zeros(0), np.zeros(0)

    def add(self, values: np.ndarray) -> None:
        values, counts = np.unique(values, return_counts=True)
        self._keep(np.append(self._values, values), np.append(self._weights, counts))
        if len(self._values) > _MOST_KEPT:
            ranks, kept = np.cumsum(self._weights), _MOST_KEPT // 2
            places = np.searchsorted(ranks, (np.arange(kept) + 0.5) * ranks[-1] / kept)
            weights = np.append([0, 0], np.full(kept, ranks[-1] / kept))
            self._keep(self._values[np.append([0, -1], places)], weights)

    def _keep(self, values: np.ndarray, weights: np.ndarray) -> None:
        order = np.argsort(values, kind="stable")  # Quick for sorted runs.
        values, weights = values[order], weights[order]
        starts = np.flatnonzero(np.append(True, values[1:] != values[:-1])[: len(values)])
        self._values, self._weights = values[starts], np.add.reduceat(weights, starts)

    def edges(self, bins: int) -> tuple[float, ...]:
        """As scikit-learn's `KBinsDiscretizer`. An edge at the largest value gives it a bin."""
        if not len(values := self._values):
            return ()
        ranks = np.cumsum(self._weights)
        wanted = np.arange(1, bins) * ranks[-1] / bins
        low, high = (values[np.searchsorted(ranks, wanted, side)] for side in ("left", "right"))
        edges = np.unique(low / 2 + high / 2)
        return tuple(edges[edges > values[0]].tolist())


class Statistics:
    """`bins` is the edges, their number, or None."""

    def __init__(self, name: str, is_scaled: bool, bins: tuple[float, ...] | int | None) -> None:
        self._name, self._bins = name, bins
        self._moments = Moments() if is_scaled else None
        self._quantiles = Quantiles()

    def add(self, cells: Any) -> None:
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
        return Number(self._name, "float64" if is_wide else "float32", scale, edges)
