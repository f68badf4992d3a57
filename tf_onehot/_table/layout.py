"""What a table has learned, and where each column lies in its result."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any

from .crosses import Cross
from .hashed import Hashed
from .numbers import Number
from .options import Options
from .tags import Tags
from .vocabulary import Vocabulary

Source = Vocabulary | Number | Hashed | Tags


def _distinct(names: Sequence[str]) -> list[str]:
    """Each name that was given before gets a number, from 2."""
    taken, times, result = set(names), collections.Counter[str](), list(names)
    for place, name in enumerate(names if len(taken) < len(names) else ()):
        times[name] += 1
        if times[name] > 1:
            while f"{name}_{times[name]}" in taken:
                times[name] += 1
            result[place] = f"{name}_{times[name]}"
            taken.add(result[place])
    return result


@dataclasses.dataclass(frozen=True)
class Layout:
    """The result has the `blocks`, then the scaled numbers, then their flags for missing ones.

    Attributes:
        columns: All that are read, in the data's order.
    """

    columns: tuple[Source, ...] = ()
    crosses: tuple[Cross, ...] = ()

    @classmethod
    def of(cls, columns: Iterable[Source], options: Options) -> "Layout":
        named: dict[str, Any] = {each.name: each for each in columns}
        crosses = (
            Cross(members, tuple(named[name].size for name in members), buckets)
            for members, buckets in options.crosses.items()
        )
        return cls(tuple(named.values()), tuple(crosses))

    @classmethod
    def from_config(cls, columns: Sequence[Sequence[Any]], options: Options) -> "Layout":
        def restored(name: str, facts: Any, infrequent: Sequence[int] = ()) -> Source:
            if isinstance(facts, Sequence):
                return options.vocabulary(name, facts, infrequent)
            if facts["kind"] == "tags":
                return Tags(Vocabulary(name, tuple(facts["categories"])))
            if facts["kind"] == "hashed":
                return Hashed(name, facts["size"], facts["holds"])
            return Number.from_config(name, facts)

        return cls.of((restored(*each) for each in columns), options)

    def of_kind(self, kind: Any) -> list[Any]:
        return [each for each in self.columns if isinstance(each, kind)]

    @functools.cached_property
    def names(self) -> list[str]:
        return [each.name for each in self.columns]

    @functools.cached_property
    def blocks(self) -> list[Source | Cross]:
        encoded = (x for x in self.columns if not isinstance(x, Number) or x.edges is not None)
        return [*encoded, *self.crosses]

    @functools.cached_property
    def depths(self) -> tuple[int, ...]:
        return tuple(each.depth for each in self.blocks)

    @functools.cached_property
    def scaled(self) -> list[Any]:
        return [each for each in self.of_kind(Number) if each.scale]

    @functools.cached_property
    def flagged(self) -> list[Number]:
        return [each for each in self.scaled if each.scale.has_gaps]

    @property
    def width(self) -> int:
        return sum(self.depths) + len(self.scaled) + len(self.flagged)

    def feature_names(self) -> list[str]:
        named, names = dict(zip(self.names, self.columns, strict=True)), []
        for block in self.blocks:
            if isinstance(block, Cross):
                members = [named[x].labels() for x in block.members] if block.is_exact else None
                names += block.labels(members)
            else:
                names += block.labels()[block.dropped if isinstance(block, Vocabulary) else 0 :]
        names += [each.name for each in self.scaled]
        return _distinct(names + [f"{each.name}_missing" for each in self.flagged])
