"""Chooses a table's columns, and learns each as its options say."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from .kinds import KINDS
from .kinds.base import Learner, Request
from .kinds.category import Vocabulary
from .layout import Layout
from .options import Options, as_names
from .scan import scan, spec_of
from .select import columns_of, names_of


def _choose(
    present: Sequence[str], columns: Any, given: Sequence[str], options: Options
) -> list[str]:
    """The columns to read, in the data's order. Those that were `given` keep theirs."""
    special = set(options.special)
    plain = (given or present) if columns is None else as_names(columns, "columns")
    wanted = dict.fromkeys([*plain, *options.special, *options.crossed])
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


def learn(
    data: Any, columns: Any, given: Mapping[str, Vocabulary], options: Options, dtype: tf.DType
) -> tuple[Layout, list[str]]:
    """The layout for a result of `dtype`, and the columns that were taken although unnamed."""
    is_dataset = isinstance(data, tf.data.Dataset)
    names = _choose(names_of(spec_of(data) if is_dataset else data), columns, list(given), options)
    named = {*options.special, *options.crossed}
    unnamed = [] if given or columns is not None else [x for x in names if x not in named]
    whole = {} if is_dataset else columns_of(data, names, "data", options.tags)
    learners = {
        name: _learner(
            Request(name, options, dtype, whole.get(name), given.get(name), name not in unnamed)
        )
        for name in names
    }
    rows = scan(data if is_dataset else whole, learners, options.tags)
    return Layout.of((each.finish(rows) for each in learners.values()), options.crosses), unnamed
