"""Finds the edges of quantile bins, in one pass and in bounded memory."""

import numpy as np

# Quantiles are exact for up to this many distinct values. More are thinned to half as many.
_MOST_KEPT = 2**16


def _plain_edges(values: np.ndarray, weights: np.ndarray, bins: int) -> np.ndarray | None:
    """The edges of scikit-learn's `KBinsDiscretizer`, or None if they leave a bin empty."""
    ranks = np.cumsum(weights)
    wanted = np.arange(1, bins) * ranks[-1] / bins
    low, high = (values[np.searchsorted(ranks, wanted, side)] for side in ("left", "right"))
    edges = low / 2 + high / 2
    return edges if (np.diff(np.searchsorted(values, edges), prepend=0) > 0).all() else None


def _bins_below(weights: np.ndarray, top: int, bins: int) -> int:
    """How many of `bins` go to the values below the one at `top`, which takes one itself."""
    # No value can use more than one bin, so none counts for more than a bin's weight.
    rising = np.sort(weights)
    bin_weight = (np.cumsum(rising)[-bins:] / np.arange(1, bins + 1)).min()
    below, above = (np.minimum(x, bin_weight).sum() for x in (weights[:top], weights[top + 1 :]))
    count_above = len(weights) - top - 1
    wanted = round((bins - 1) * below / (below + above)) if below else 0
    if bins > 2:  # Each side can then have a bin.
        wanted = min(max(wanted, 1), bins - 1 - bool(count_above))
    return min(max(wanted, bins - 1 - count_above), top)


def _edges(values: np.ndarray, weights: np.ndarray, bins: int) -> list[float]:
    """Where quantiles coincide, the commonest value takes one bin, and the others the rest."""
    edges: list[float] = []
    pending = [(values, weights, bins)]
    while pending:
        values, weights, bins = pending.pop()
        if 1 < bins <= len(values) and (plain := _plain_edges(values, weights, bins)) is not None:
            edges += plain.tolist()
        elif bins >= len(values):
            edges += values[1:].tolist()
        elif bins > 1:
            top = int(weights.argmax())
            below = _bins_below(weights, top, bins)
            sides = (slice(top), below, top), (slice(top + 1, None), bins - 1 - below, top + 1)
            for side, count, boundary in sides:
                if count:
                    edges.append(float(values[boundary]))
                    pending.append((values[side], weights[side], count))
    return sorted(edges)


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
        """There are fewer bins than were asked for only if there are fewer distinct values."""
        return tuple(_edges(self._values, self._weights, bins))
