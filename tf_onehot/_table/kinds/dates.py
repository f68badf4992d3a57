"""A column of dates. Its keys are seconds since 1970, and each part of a date is a category."""

import dataclasses
import datetime
from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import tensorflow as tf

from ..._args.casts import MISSING
from ..._args.frames import Series
from ..._args.missing import filled, without_missing
from ..calendar import EARLIEST, LATEST, PARTS, date_parts, parse_iso
from ..faults import refuse
from ..keys import is_array_or_series, keys_as, read_column
from ..options import Options
from ..steps import Step
from .base import Block, Column, Finder, Ids, Keys, Learner, Request
from .category import CategoryFinder, CategoryGrower, CategoryLearner, Vocabulary

DATE_TYPES = (datetime.date, np.datetime64)
_YEAR = 365 * 86_400
_TEXT_RULE = "dates in ISO 8601, such as 2024-01-31 or 2024-01-31T08:30"
_PARSE = "Parse the column first, as with `pd.to_datetime(column, format=...)`"
_SECONDS = 'Make dates of the numbers, as with `pd.to_datetime(column, unit="ms")` or `format=`'


def _as_seconds_or_text(column: Any) -> Any:
    """An array or a Series, with any dates as seconds or, if they are objects, as their text."""
    if isinstance(column, Series) and getattr(column.dtype, "time_zone", None):
        column = column.dt.replace_time_zone(None)
    if isinstance(column, Series) and column.dtype == nw.String:
        return column
    values, missing, kinds = without_missing(column)
    if values.dtype.kind == "M":  # NaT is `MISSING`.
        return filled(values.astype("datetime64[s]").astype(np.int64), missing, MISSING)
    if not any(issubclass(kind, DATE_TYPES) for kind in kinds):
        return column
    return filled(np.array([str(x) if x == x else "" for x in values], object), missing, "")


def read_seconds(given: Any, name: str) -> tf.Tensor:
    """Takes dates of any type, text in ISO 8601, or seconds."""
    given = _as_seconds_or_text(given) if is_array_or_series(given) else given
    column = read_column(given, name).as_tensors()
    if column.keys.dtype == tf.string:
        (seconds, faults), rule, remedy = parse_iso(column.keys), _TEXT_RULE, _PARSE
    else:
        seconds = keys_as(column, name, tf.int64, np.inf, "")
        if not tf.executing_eagerly():  # There, a number that is no date is an unseen value.
            return seconds
        faults = (seconds != MISSING) & ((seconds < EARLIEST) | (seconds > LATEST))
        faults = faults if column.keyless is None else faults | column.keyless
        rule, remedy = "dates, or whole seconds since 1970 within the years 1 to 9999", _SECONDS
    if not tf.executing_eagerly():
        return refuse(faults, column.values, [name], rule, seconds)
    if len(wrong := np.ravel(column.values)[np.ravel(faults)].tolist()):
        shown = wrong[0].decode(errors="replace") if isinstance(wrong[0], bytes) else wrong[0]
        raise ValueError(f"column {name!r} must hold {rule}, got {shown!r}. {remedy}")
    return seconds


def _part_of(block: Block) -> str:
    return block.name.rpartition(".")[2]


class _Finder(Finder):
    def __init__(self, columns: Sequence["Dates"]) -> None:
        self.columns = [each for each in columns if each.parts]
        self._categories = CategoryFinder([part for each in columns for part in each.parts])
        self.groups = self._categories.groups

    def __call__(self, keys: Keys, strict: bool) -> list[Ids]:
        if not self.columns:
            return []
        found = date_parts(tf.stack([keys[each.name] for each in self.columns], axis=1))
        own = {
            part.name: found[_part_of(part)][:, place]
            for place, each in enumerate(self.columns)
            for part in each.parts
        }
        return self._categories(own, strict)


class _Learner:
    """Shows each part of the dates to a learner of its own.

    Args:
        name: The column's.
        learners: By the name of their part.
        kept: The parts that get features even if they take only one value.
        is_first: Whether this is `adapt`, rather than `grow`.
    """

    def __init__(self, name: str, learners: dict[str, Any], kept: set[str], is_first: bool) -> None:
        self._name, self._learners, self._kept, self._is_first = name, learners, kept, is_first
        self._has_dates = False

    def add(self, cells: Any) -> None:
        seconds = read_seconds(cells, self._name)
        present = seconds[seconds != MISSING].numpy()
        # Numbers such as 2024 or 20240131 would all be taken for moments in 1970.
        self._has_dates |= bool(((present < 0) | (present >= _YEAR)).any())
        self._has_dates |= bool(len(present)) and not holds_numbers(cells)
        for part, values in date_parts(seconds).items():
            if part in self._learners:
                self._learners[part].add(values.numpy())

    def finish(self, rows: int) -> "Dates":
        if self._is_first and not self._has_dates:
            raise ValueError(
                f"column {self._name!r} must hold dates, got only gaps, or numbers too small to be "
                f"seconds since 1970. {_PARSE}, or leave it out with `columns`"
            )
        parts, constants = [], []
        for part, learner in self._learners.items():
            learned = learner.finish(rows)
            if part in self._kept or len(learned.categories) > 1:
                parts.append(learned)
            else:
                constants.append((part, learned.categories[0]))
        return Dates(self._name, tuple(parts), tuple(constants))


def holds_numbers(cells: Any) -> bool:
    kinds = without_missing(cells)[2]
    return not any(issubclass(kind, (*DATE_TYPES, str, bytes)) for kind in kinds)


@dataclasses.dataclass(frozen=True)
class Dates(Column):
    """A column of dates.

    Attributes:
        parts: The categories of each part that has features, named as in "when.month".
        constants: Each part that was left out, with the one value that it took.
    """

    name: str
    parts: tuple[Vocabulary, ...]
    constants: tuple[tuple[str, int], ...]

    KIND, FINDER, dtype, kinds = "dates", _Finder, tf.int64, ("dates",)
    digest = property(lambda self: [[_part_of(part), part.digest] for part in self.parts])

    @classmethod
    def learner(cls, request: Request) -> Learner | None:
        name, options = request[:2]
        if name not in options.dates:
            return None
        asked = options.dates[name]
        learners = {
            part: CategoryLearner(Request(f"{name}.{part}", options, request.dtype))
            for part in PARTS
            if asked is None or part in asked
        }
        crossed = {part for part in PARTS if f"{name}.{part}" in options.crossed}
        return _Learner(name, learners, {*(asked or ()), *crossed}, is_first=True)

    def grower(self, options: Options, whole: Any) -> Learner:
        known = {_part_of(part): part for part in self.parts}
        kept = set(known)
        for part, value in self.constants:
            # Its old value gets no feature, so that old rows are encoded as they were.
            alone = Vocabulary.from_config([f"{self.name}.{part}", [value], []], options)
            known[part] = dataclasses.replace(alone, drop="first")
        growers = {x: CategoryGrower(known[x], options, None) for x in PARTS if x in known}
        return _Learner(self.name, growers, kept, is_first=False)

    @classmethod
    def from_config(cls, config: Sequence[Any], options: Options) -> "Dates":
        name, facts = config
        parts = tuple(Vocabulary.from_config(part, options) for part in facts["parts"])
        return cls(name, parts, tuple(map(tuple, facts["constants"])))

    def get_config(self) -> list[Any]:
        parts, constants = [x.get_config() for x in self.parts], list(map(list, self.constants))
        return [self.name, {"kind": self.KIND, "parts": parts, "constants": constants}]

    def blocks(self) -> Sequence[Block]:
        return self.parts

    def steps(self) -> list[Step]:
        return [x.steps()[0]._replace(part=PARTS.index(_part_of(x)) + 1) for x in self.parts]

    def checks_keys(self, result: tf.DType) -> bool:
        return True

    def keys_of(self, given: Any, strict: bool, result: tf.DType) -> tf.Tensor:
        return read_seconds(given, self.name)
