"""Chooses a table's columns, and learns each as its options say."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import tensorflow as tf

from .calendar import PARTS
from .infer import NumberOrCategory, kinds_by_type, with_kinds
from .kinds import KINDS
from .kinds.base import Learner, Request
from .kinds.category import Vocabulary
from .layout import Layout
from .options import Options, as_names
from .scan import scan, spec_of
from .select import as_cells, columns_of, names_of, raw_columns


def _date_behind(name: str, columns: Collection[str]) -> str | None:
    """The one among these columns of which `name` names a part, as "when.month" does."""
    column, _, part = name.rpartition(".")
    return column if part in PARTS and column in columns else None


def _choose(
    present: Sequence[str], columns: Any, given: Sequence[str], options: Options
) -> list[str]:
    """The columns to read, in the data's order. Those that were `given` keep theirs."""
    special = set(options.special)
    plain = (given or present) if columns is None else as_names(columns, "columns")
    crossed = [name for name in options.crossed if not _date_behind(name, options.dates)]
    wanted = dict.fromkeys([*plain, *options.special, *crossed])
    if given and (others := [x for x in wanted if x not in given and x not in special]):
        raise ValueError(f"`columns` must be among the `categories`, got {others[0]!r}")
    places = {name: place for place, name in enumerate(present)}
    names = sorted(wanted, key=lambda name: places.get(name, -1))
    if not names:
        raise ValueError("`data` must have one or more columns, got none")
    in_order = (name for name in given if name in wanted)
    return [next(in_order) if given and name not in special else name for name in names]


def _learner(request: Request) -> Learner:
    return next(filter(None, (kind.learner(request) for kind in KINDS)))


def _inferred(data: Any, names: Sequence[str], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The kinds of these columns, or None where the values must decide."""
    if isinstance(data, tf.data.Dataset):
        cells = raw_columns(spec_of(data), names, "data")
    else:
        cells = {name: as_cells(x, name) for name, x in raw_columns(data, names, "data").items()}
    return {name: chosen.get(name) or kinds_by_type(x) for name, x in cells.items()}


def learn(
    data: Any,
    columns: Any,
    given: Mapping[str, Vocabulary],
    options: Options,
    dtype: tf.DType,
    chosen: Mapping[str, tuple[str, ...]],
) -> tuple[Layout, list[str]]:
    """The layout for a result of `dtype`, and the columns that were taken although unnamed.

    `chosen` has the kinds of the columns that an earlier `adapt` read, which `infer` keeps.
    """
    is_dataset = isinstance(data, tf.data.Dataset)
    present = names_of(spec_of(data) if is_dataset else data)
    for name in options.crossed if options.infer else ():
        column = None if name in present else _date_behind(name, present)
        if column and column not in options.special:
            options = with_kinds(options, column, ["dates"])
    names = _choose(present, columns, list(given), options)
    others = [name for name in names if name not in options.special and name not in given]
    unnamed = [name for name in others if columns is None and name not in options.crossed]
    inferred = _inferred(data, others, chosen) if options.infer else {}
    for name, kinds in inferred.items():
        options = with_kinds(options, name, kinds or ())
    options.check_roles(())

    whole = {} if is_dataset else columns_of(data, names, "data", options.tags)
    learners: dict[str, Learner] = {}
    for name in names:
        request = Request(
            name, options, dtype, whole.get(name), given.get(name), name not in unnamed
        )
        is_open = name in inferred and inferred[name] is None
        learners[name] = NumberOrCategory(request) if is_open else _learner(request)
    rows = scan(data if is_dataset else whole, learners, options.tags)
    layout = Layout.of((each.finish(rows) for each in learners.values()), options.crosses)
    if not (layout.blocks or layout.scaled):
        raise ValueError(
            f"`data` must give a feature, got only dates that never differ, in {names}: "
            "name their parts in `dates`"
        )
    return layout, unnamed
