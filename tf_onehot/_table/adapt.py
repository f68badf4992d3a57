"""Chooses a table's columns, and learns each as its options say."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from .frames import columns_of, names_of
from .hashed import Hashed
from .layout import Layout, Source
from .options import Options, as_names
from .scan import scan, spec_of
from .statistics import Statistics
from .tags import Tags, TagTally
from .tally import Kind, Tally, find_infrequent
from .vocabulary import Vocabulary

# A column that no one named is refused if it has this many values, and this share of them differ.
_ENOUGH_TO_TELL, _NEARLY_ALL = 100, 0.9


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


def _learner(name: str, column: Any, options: Options) -> Any:
    if name in options.numeric or name in options.bins:
        return Statistics(name, name in options.numeric, options.bins.get(name))
    if name in options.hashed:
        return Kind(name)
    return TagTally(name) if name in options.tags else Tally(name, column)


def _vocabulary(
    tally: Tally, given: Vocabulary | None, rows: int, options: Options, is_named: bool
) -> Vocabulary:
    counts, least = tally.counts(), options.min_frequency or 0
    least = least * rows if isinstance(least, float) else least
    if given and tally.dtype:
        given.check_type(tally.dtype)
    values = sum(counts.values())
    if not is_named and values >= _ENOUGH_TO_TELL and len(counts) >= _NEARLY_ALL * values:
        raise ValueError(
            f"column {tally.name!r} must repeat its values to be categorical, got {len(counts):,} "
            f"distinct ones among {values:,}: a model would learn little from each, and would "
            "store them all. Name it in `hashed`, `numeric` or `bins`, or leave it out with "
            "`columns`. To keep it as categories, name it in `columns`."
        )
    categories = given.categories if given else list(counts)
    times = [counts.get(category, 0) for category in categories]
    ranks = range(len(times)) if given else categories
    infrequent = find_infrequent(times, ranks, least, options.max_categories)
    return options.vocabulary(tally.name, categories, infrequent)


def learn(
    data: Any, columns: Any, given: Mapping[str, Vocabulary], options: Options, dtype: tf.DType
) -> tuple[Layout, list[str]]:
    """The layout for a result of `dtype`, and the columns that were taken although unnamed."""
    is_dataset = isinstance(data, tf.data.Dataset)
    names = _choose(names_of(spec_of(data) if is_dataset else data), columns, list(given), options)
    named = {*options.special, *options.crossed}
    unnamed = [] if given or columns is not None else [x for x in names if x not in named]
    whole = {} if is_dataset else columns_of(data, names, "data", options.tags)
    learners = {name: _learner(name, whole.get(name), options) for name in names}
    rows = scan(data if is_dataset else whole, learners, options.tags)

    def learned(name: str, learner: Any) -> Source:
        if isinstance(learner, Statistics):
            return learner.number(needs_float64=dtype == tf.float64)
        if isinstance(learner, TagTally):
            return Tags(Vocabulary(name, tuple(learner.counts())))
        if isinstance(learner, Tally):
            return _vocabulary(learner, given.get(name), rows, options, name not in unnamed)
        holds = learner.dtype or tf.string
        holds = holds.name if holds in (tf.string, tf.bool) else "int64"
        return Hashed(name, options.hashed[name], holds)

    return Layout.of(list(map(learned, names, learners.values())), options), unnamed
