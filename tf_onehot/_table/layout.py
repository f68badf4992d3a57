"""What a table has learned, and where each column lies in its result."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .crosses import Cross
from .kinds import KINDS
from .kinds.base import Block, Column
from .kinds.category import Vocabulary
from .options import Options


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

    columns: tuple[Column, ...] = ()
    crosses: tuple[Cross, ...] = ()

    @classmethod
    def of(cls, columns: Iterable[Column], crosses: Mapping[tuple[str, ...], int]) -> "Layout":
        columns = tuple(columns)
        # The parts of dates go last, so that a column with the name of one is noticed.
        blocks = [(block is not each, block) for each in columns for block in each.blocks()]
        named = {block.name: block for _, block in sorted(blocks, key=lambda pair: pair[0])}
        if clashes := [x.name for x in columns if x.name in named and named[x.name] is not x]:
            raise ValueError(
                f"column {clashes[0]!r} must not be named as a date's part is, got both: rename it"
            )
        made = (Cross(tuple(named[x] for x in members), size) for members, size in crosses.items())
        return cls(columns, tuple(made))

    @classmethod
    def from_config(cls, columns: Sequence[Sequence[Any]], options: Options) -> "Layout":
        """A category's entry has a list after its name, and any other has a dict with its kind."""
        by_name = {kind.KIND: kind for kind in KINDS}
        kinds = (
            by_name["category" if isinstance(x[1], Sequence) else x[1]["kind"]] for x in columns
        )
        return cls.of(
            (kind.from_config(x, options) for kind, x in zip(kinds, columns, strict=True)),
            options.crosses,
        )

    @functools.cached_property
    def names(self) -> list[str]:
        return [each.name for each in self.columns]

    @functools.cached_property
    def blocks(self) -> list[Block]:
        return [*(block for each in self.columns for block in each.blocks()), *self.crosses]

    @functools.cached_property
    def lists(self) -> set[str]:
        """The columns that have a list in each row."""
        return {each.name for each in self.columns if each.is_list}

    @functools.cached_property
    def block_columns(self) -> list[str]:
        """For each block, the name of its column or cross."""
        owners = [each.name for each in self.columns for _ in each.blocks()]
        return owners + [each.name for each in self.crosses]

    @functools.cached_property
    def starts(self) -> list[int]:
        """The first feature of each block, and then of the scaled numbers."""
        return list(itertools.accumulate(self.depths, initial=0))

    @functools.cached_property
    def vocabularies(self) -> list[Vocabulary]:
        """The blocks whose features stand for categories."""
        return [each for each in self.blocks if isinstance(each, Vocabulary)]

    @functools.cached_property
    def depths(self) -> tuple[int, ...]:
        return tuple(each.depth for each in self.blocks)

    @functools.cached_property
    def scaled(self) -> list[Column]:
        return [each for each in self.columns if each.scale]

    @functools.cached_property
    def flagged(self) -> list[Column]:
        return [each for each in self.scaled if each.scale.has_gaps]

    @property
    def width(self) -> int:
        return sum(self.depths) + len(self.scaled) + len(self.flagged)

    def feature_names(self) -> list[str]:
        names = [name for block in self.blocks for name in block.labels()[block.dropped :]]
        names += [each.name for each in self.scaled]
        return _distinct(names + [f"{each.name}_missing" for each in self.flagged])

    def feature_columns(self) -> list[str]:
        """For each feature, the name of its column or cross."""
        names: list[str] = []
        for name, depth in zip(self.block_columns, self.depths, strict=True):
            names += [name] * depth
        return names + [each.name for each in (*self.scaled, *self.flagged)]

    @functools.cached_property
    def feature_owners(self) -> list[str]:
        """The columns and crosses that have features, in the order of their first ones."""
        return list(dict.fromkeys(self.feature_columns()))
