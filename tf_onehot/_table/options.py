"""Checks the arguments of `OneHotTable`."""

import collections
import copy
import dataclasses
import itertools
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._args.arguments import as_int, as_static_depth
from .calendar import PARTS

_MOST_BINS = 2**20


def _as_frequency(value: Any) -> int | float | None:
    if value is None or isinstance(value, numbers.Integral):
        return None if value is None else as_static_depth(value, "min_frequency", lowest=1)
    if not isinstance(value, numbers.Real):
        raise TypeError(f"`min_frequency` must be a number, got {value!r}")
    if not 0 < float(value) < 1:
        raise ValueError(f"`min_frequency` must be an integer, or a share in (0, 1), got {value}")
    return float(value)


def as_names(value: Any, argument: str) -> tuple[str, ...]:
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise TypeError(f"`{argument}` must be a list of columns' names, got {value!r}")
    names = tuple(map(str, value))
    for name, times in collections.Counter(names).most_common(1):
        if times > 1:
            raise ValueError(f"`{argument}` must name a column once, got {name!r} {times} times")
    return names


def _items(value: Any, argument: str, example: str) -> Iterable[tuple[Any, Any]]:
    if not (value is None or isinstance(value, Mapping)):
        raise TypeError(f"`{argument}` must be a dict, such as {example}, got {value!r}")
    return (value or {}).items()


def _as_bins(value: Any, name: str) -> tuple[float, ...] | int:
    if np.ndim(value) == 0:
        if not 2 <= (count := as_int(value, "bins")) <= _MOST_BINS:
            raise ValueError(
                f"`bins` must be in [2, {_MOST_BINS}] for column {name!r}, got {count}"
            )
        return count
    edges = np.asarray(value)
    is_numbers = edges.ndim == 1 and edges.dtype.kind in "iuf"
    if not (is_numbers and np.isfinite(edges := edges.astype(np.float64)).all()):
        raise ValueError(
            f"`bins` must have a number, or finite edges between the bins, for column {name!r}, "
            f"got {value!r}"
        )
    if (np.diff(edges) <= 0).any():
        raise ValueError(f"`bins` must have rising edges for column {name!r}, got {value!r}")
    return tuple(edges.tolist())


def _as_dates(value: Any) -> dict[str, tuple[str, ...] | None]:
    """Each column's parts, or None for those that vary."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(as_names(value, "dates"))
    dates = {}
    for name, parts in value.items():
        dates[str(name)] = own = None if parts is None else as_names(parts, "dates")
        if own is not None and not (own and set(own) <= set(PARTS)):
            raise ValueError(f"`dates` must have some of {PARTS} for column {name!r}, got {parts}")
    return dates


def as_clip(value: Any) -> float | None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, numbers.Real)):
        raise TypeError(f"`clip` must be a number, got {value!r}")
    if value is not None and not 0 < float(value) < np.inf:
        raise ValueError(f"`clip` must be finite and above 0, got {value}")
    return None if value is None else float(value)


def _as_members(value: Any) -> tuple[str, ...]:
    if not isinstance(value, tuple) or len(value) < 2:
        raise ValueError(f"`crosses` must have tuples of two or more columns, got {value!r}")
    return as_names(value, "crosses")


@dataclasses.dataclass
class Options:
    """The layer's arguments, as it was given them and then as they are kept."""

    drop: Any = None
    min_frequency: Any = None
    max_categories: Any = None
    numeric: Any = ()
    bins: Any = None
    hashed: Any = None
    tags: Any = ()
    crosses: Any = None
    unseen: Any = "ignore"
    dates: Any = ()
    infer: Any = False
    clip: Any = None

    def __post_init__(self) -> None:
        if not (self.drop is None or str(self.drop) in ("first", "if_binary")):
            raise ValueError(f'`drop` must be None, "first" or "if_binary", got {self.drop!r}')
        if str(self.unseen) not in ("ignore", "infrequent"):
            raise ValueError(f'`unseen` must be "ignore" or "infrequent", got {self.unseen!r}')
        self.min_frequency = _as_frequency(self.min_frequency)
        if self.max_categories is not None:
            self.max_categories = as_static_depth(self.max_categories, "max_categories", lowest=1)
        self.numeric, self.tags = as_names(self.numeric, "numeric"), as_names(self.tags, "tags")
        bins = _items(self.bins, "bins", '{"age": [18, 65]}')
        self.bins = {str(name): _as_bins(value, str(name)) for name, value in bins}
        hashed = _items(self.hashed, "hashed", '{"user": 1000}')
        self.hashed = {str(name): as_static_depth(n, "hashed", lowest=1) for name, n in hashed}
        crosses = _items(self.crosses, "crosses", '{("origin", "dest"): 1000}')
        self.crosses = {_as_members(x): as_static_depth(n, "crosses", lowest=1) for x, n in crosses}
        self.dates, self.infer, self.clip = (
            _as_dates(self.dates),
            bool(self.infer),
            as_clip(self.clip),
        )
        self.check_roles(())

    def replace(self, **kept: Any) -> "Options":
        """A copy with other values, which are given as they are kept."""
        vars(copied := copy.copy(self)).update(kept)
        return copied

    def check_roles(self, plain: Sequence[str]) -> None:
        """Refuses a column with two kinds. `plain` has those whose `categories` were given."""
        roles = {"categories": plain, "numeric": self.numeric, "bins": self.bins}
        roles |= {"hashed": self.hashed, "tags": self.tags, "dates": self.dates}
        for a, b in itertools.combinations(roles, 2):
            if (a, b) != ("numeric", "bins") and (both := set(roles[a]) & set(roles[b])):
                raise ValueError(f"column {min(both)!r} must be in `{a}` or `{b}`, got it in both")
        for name in self.crossed:
            if name in self.tags or (name in self.numeric and name not in self.bins):
                raise ValueError(
                    "`crosses` must name categories, `bins` or `hashed` columns, got "
                    f"{name!r}, which is in `{'tags' if name in self.tags else 'numeric'}`"
                )
            column, _, part = name.rpartition(".")
            is_part = column in self.dates and part in (self.dates[column] or PARTS)
            if name in self.dates or (column in self.dates and part in PARTS and not is_part):
                raise ValueError(
                    "`crosses` must name a part that a date has in `dates`, as in 'when.month', "
                    f"got {name!r}"
                )
            if plain and not (name in plain or name in self.special or is_part):
                raise ValueError(f"`categories` must list column {name!r}, since it is crossed")

    @property
    def special(self) -> list[str]:
        """The columns that are no plain categories."""
        return list(
            dict.fromkeys([*self.numeric, *self.bins, *self.hashed, *self.tags, *self.dates])
        )

    @property
    def crossed(self) -> list[str]:
        return list(dict.fromkeys(itertools.chain(*self.crosses)))

    @property
    def needs_data(self) -> bool:
        """Whether there is more to learn than `categories` could give."""
        return bool(self.special or self.min_frequency or self.max_categories)

    def least_count(self, rows: int) -> float:
        """How often a category must be among so many rows, to have a feature of its own."""
        least = self.min_frequency or 0
        return least * rows if isinstance(least, float) else least

    def get_config(self) -> dict[str, Any]:
        """Dicts become lists of pairs, since Keras reads some keys of a dict as its own."""

        def listed(x: Any) -> Any:
            items = x.items() if isinstance(x, dict) else x
            return list(map(listed, items)) if isinstance(x, dict | tuple) else x

        return {name: listed(value) for name, value in vars(self).items()}


def from_pairs(config: Mapping[str, Any]) -> dict[str, Any]:
    """A config, with the dicts that `Options.get_config` made lists of."""
    dicts = {name: dict(config.get(name, ())) for name in ("bins", "hashed", "dates")}
    if config.get("is_ready"):  # Format 3 had no limit, and the edges are already learned.
        counts = {name: n for name, n in dicts["bins"].items() if isinstance(n, int)}
        dicts["bins"] |= {name: min(n, _MOST_BINS) for name, n in counts.items()}
    return {**config, **dicts, "crosses": {tuple(x): n for x, n in config.get("crosses", ())}}
