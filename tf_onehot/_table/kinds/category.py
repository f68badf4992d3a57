"""A column of categories, and the id of each."""

import collections
import dataclasses
import functools
import hashlib
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..._args.casts import MISSING
from ..._runtime.constants import constant
from ..binary_search import UNSEEN
from ..counts import Counts, find_infrequent
from ..faults import KNOWN, refuse
from ..keys import (
    Category,
    as_category,
    as_key,
    as_vector,
    check_kind,
    counted_keys,
    keys_as,
    missing_keys,
    read_column,
    require_of_floats,
)
from ..lookups import BLANK, Lookup
from ..options import Options
from ..select import columns_of, folded
from ..steps import Step, StepKind, with_hash_table
from .base import Column, Finder, Ids, Keys, Learner, Request

# A column that no one named is refused if it has this many values, and this share of them differ.
_ENOUGH_TO_TELL, _NEARLY_ALL = 100, 0.9


def lookup_for(group: Sequence["Vocabulary"]) -> Lookup:
    """For vocabularies whose keys have one type."""
    keys = [each.keys() for each in group]
    return Lookup(keys, [each.ids for each in group], group[0].dtype == tf.string)


def _as_features(ids: tf.Tensor, group: Sequence["Vocabulary"]) -> tf.Tensor:
    """The ids, with the unseen where they are wanted, and without the dropped."""
    if any(each.unseen_id is not None for each in group):
        instead = [UNSEEN if each.unseen_id is None else each.unseen_id for each in group]
        ids = tf.where(tf.equal(ids, UNSEEN), constant(instead, tf.int64), ids)
    if any(each.dropped for each in group):
        dropped = constant([each.dropped for each in group], tf.int64)
        kept = tf.where(ids >= dropped, ids - dropped, constant(BLANK, tf.int64))
        ids = tf.where(tf.equal(ids, UNSEEN), ids, kept)
    return ids


class CategoryFinder(Finder):
    def __init__(self, columns: Sequence["Vocabulary"]) -> None:
        groups = ([x for x in columns if x.dtype == dtype] for dtype in (tf.string, tf.int64))
        self._groups = [(group, lookup_for(group)) for group in groups if group]
        self.words = [lookup.words for _, lookup in self._groups if lookup.words]
        self.groups = [group for group, _ in self._groups]

    def __call__(self, keys: Keys, strict: bool) -> list[Ids]:
        results = []
        for group, lookup in self._groups:
            names = [each.name for each in group]
            ids = _as_features(found := lookup(columns := [keys[x] for x in names]), group)
            if strict:
                ids = refuse(tf.equal(ids, UNSEEN), tf.stack(columns, axis=1), names, KNOWN, ids)
            results.append(Ids(group, found, ids))
        return results


class CategoryLearner(Counts):
    def __init__(self, request: Request) -> None:
        super().__init__(request.name, request.whole)
        self._request = request

    def finish(self, rows: int) -> "Vocabulary":
        counts, options, given = self.counts(), self._request.options, self._request.given
        if given and self.dtype:
            given.check_type(self.dtype)
        values = sum(counts.values())
        is_unique = values >= _ENOUGH_TO_TELL and len(counts) >= _NEARLY_ALL * values
        if is_unique and not self._request.is_named:
            raise ValueError(
                f"column {self.name!r} must repeat its values to be categorical, got "
                f"{len(counts):,} distinct ones among {values:,}: a model would learn little from "
                "each, and would store them all. Name it in `hashed`, `numeric`, `bins` or "
                "`dates`, or leave it out with `columns`. To keep it as categories, name it in "
                "`columns`."
            )
        categories = given.categories if given else list(counts)
        times = [counts.get(category, 0) for category in categories]
        ranks = range(len(times)) if given else categories
        infrequent = find_infrequent(
            times, ranks, options.least_count(rows), options.max_categories
        )
        return Vocabulary.from_config([self.name, categories, infrequent], options)


class CategoryGrower(Counts):
    def __init__(self, old: "Vocabulary", options: Options, whole: Any) -> None:
        super().__init__(old.name, whole)
        self._old, self._options = old, options

    def finish(self, rows: int) -> "Vocabulary":
        old, known = self._old, set(self._old.categories)
        if self.dtype and not known and self.dtype != tf.string:
            raise TypeError(
                f"column {old.name!r} must hold text, since it was empty in `adapt` and its input "
                "is therefore text, got numbers: make them text, or adapt a new table"
            )
        if self.dtype:
            old.check_type(self.dtype)
        counts = {x: times for x, times in self.counts().items() if x not in known}
        most = self._options.max_categories
        room = None if most is None else most - old.size + bool(old.infrequent)
        if not counts or (room is not None and room < 1):
            return old
        rare = find_infrequent([*counts.values()], [*counts], self._options.least_count(rows), room)
        return dataclasses.replace(
            old,
            categories=(*old.categories, *counts),
            infrequent=(*old.infrequent, *(len(known) + place for place in rare)),
            drop="first" if old.dropped else None,
            is_grown=True,
            fixed_infrequent_id=old.infrequent_id,
        )


@dataclasses.dataclass(frozen=True)
class Vocabulary(Column):
    """A column's categories, in order.

    Attributes:
        infrequent: The positions of those that share one id, after all the others.
        drop: The layer's, or after `grow` whatever goes on dropping the same id.
        takes_unseen: Whether unseen values share that id too, if there is one.
        is_grown: Whether `grow` added categories. They come last, and no old id changed.
        fixed_infrequent_id: The shared id, if it is from before `grow` and so is not the last.
    """

    name: str
    categories: tuple[Category, ...]
    infrequent: tuple[int, ...] = ()
    drop: str | None = None
    takes_unseen: bool = False
    is_grown: bool = False
    fixed_infrequent_id: int | None = None

    KIND, FINDER, kinds = "category", CategoryFinder, ("category",)

    @classmethod
    def learner(cls, request: Request) -> Learner:
        return CategoryLearner(request)

    @classmethod
    def from_config(cls, config: Sequence[Any], options: Options) -> "Vocabulary":
        name, categories, infrequent, *grown = config
        drop, fixed = grown[0] if grown else (options.drop, None)
        if fixed is not None and not 0 <= fixed <= len(categories) - len(infrequent):
            raise ValueError(
                f"column {name!r} must have its infrequent id among its ids, got {fixed}"
            )
        takes_unseen = options.unseen == "infrequent"
        return cls(
            name, tuple(categories), tuple(infrequent), drop, takes_unseen, bool(grown), fixed
        )

    def grower(self, options: Options, whole: Any) -> Learner:
        return CategoryGrower(self, options, whole)

    @property
    def infrequent_id(self) -> int | None:
        last = self.size - 1 if self.infrequent else None
        return last if self.fixed_infrequent_id is None else self.fixed_infrequent_id

    @functools.cached_property
    def dtype(self) -> tf.DType:
        """The type of the keys."""
        return tf.int64 if self.categories and isinstance(self.categories[0], int) else tf.string

    @functools.cached_property
    def ids(self) -> np.ndarray:
        """Each category's, before any is dropped."""
        is_frequent = np.ones(len(self.categories), bool)
        is_frequent[list(self.infrequent)] = False
        ranks = np.cumsum(is_frequent, dtype=np.int64) - 1
        shared = self.size if self.infrequent_id is None else self.infrequent_id
        return np.where(is_frequent, ranks + (ranks >= shared), shared)

    @property
    def size(self) -> int:
        """The number of `ids`."""
        return len(self.categories) - max(len(self.infrequent) - 1, 0)

    @property
    def dropped(self) -> int:
        """1 if the first id has no feature, else 0."""
        drops = self.drop == "first" or (self.drop == "if_binary" and self.size == 2)
        return int(drops and self.size > 0)

    @property
    def unseen_id(self) -> int | None:
        return self.infrequent_id if self.takes_unseen else None

    def keys(self) -> list[Any]:
        return list(map(as_key, self.categories))

    def steps(self) -> list[Step]:
        unseen = UNSEEN if self.unseen_id is None else self.unseen_id
        step = Step(
            StepKind.CATEGORY, size=self.size, unseen=unseen, dropped=self.dropped, name=self.name
        )
        return [with_hash_table(step, self.keys(), self.ids)]

    def values(self) -> list[Category | None]:
        """The category that each id stands for, or None for the infrequent."""
        rare = set(self.infrequent)
        values: list[Any] = [x for i, x in enumerate(self.categories) if i not in rare]
        if self.infrequent_id is not None:
            values.insert(self.infrequent_id, None)
        return values

    def labels(self) -> list[str]:
        return [f"{self.name}_{'infrequent_sklearn' if x is None else x}" for x in self.values()]

    @functools.cached_property
    def digest(self) -> str:
        """Differs if any value would get another id. Weights files hold it, so it never changes."""
        keys = (x if isinstance(x, str) else int(x) for x in self.categories)
        ids = np.where(self.ids >= self.dropped, self.ids - self.dropped, BLANK)
        pairs = sorted(zip(keys, ids.tolist(), strict=True))
        if self.unseen_id is not None:
            pairs.append(("", self.unseen_id))  # No category is empty.
        return hashlib.sha256(json.dumps(pairs).encode()).hexdigest()

    def get_config(self) -> list[Any]:
        grown = [[self.drop, self.fixed_infrequent_id]] * self.is_grown
        return [self.name, list(self.categories), list(self.infrequent), *grown]

    @functools.cached_property
    def _largest(self) -> int:
        return max(abs(int(x)) for x in self.categories) if self.dtype == tf.int64 else 0

    @functools.cached_property
    def _stranger(self) -> int:
        """A number that is neither a category nor missing."""
        taken = set(self.categories)
        return next(key for key in itertools.count(MISSING + 1) if key not in taken)

    @property
    def _example(self) -> str:
        return f", as its categories such as {self.categories[0]!r} do"

    def check_type(self, dtype: tf.DType) -> None:
        if self.categories:
            check_kind(self.name, self.dtype, dtype, self._example)

    @functools.cached_property
    def _known_text(self) -> frozenset[Any]:
        return frozenset([*self.categories, *self.keys()])

    @functools.cached_property
    def _by_folded(self) -> dict[str, Category]:
        return {folded(str(category)): category for category in self.categories}

    def _refuse_respelled(self, keys: np.ndarray) -> None:
        """Raises if no text is known, although some would be but for its spaces or case."""
        if not self._known_text.isdisjoint(keys):
            return
        for key in filter(None, dict.fromkeys(keys)):
            text = str(as_category(key, tf.string))
            if (category := self._by_folded.get(folded(text))) is not None:
                raise ValueError(
                    f"column {self.name!r} must be spelled as its categories are, such as "
                    f"{category!r}, got {text!r} and no known value. Clean the text in one way "
                    "everywhere, as with `.str.strip()`, or `skipinitialspace=True` in `read_csv`"
                )

    def keys_of(self, given: Any, strict: bool, result: Any, place: str = "in row") -> tf.Tensor:
        if isinstance(given, tf.Tensor) and given.dtype == self.dtype == tf.string:
            return as_vector(given, self.name)
        column = read_column(given, self.name)
        if isinstance(column.keys, np.ndarray) and column.dtype == self.dtype == tf.string:
            self._refuse_respelled(column.keys.ravel())
        column = column.as_tensors()
        if self.categories or column.keys.dtype == tf.string:
            example = self._example if self.categories else ""
            keys = keys_as(column, self.name, self.dtype, self._largest, example)
            unseen = column.keyless if self.dtype == tf.int64 else None
        else:
            keys, unseen = missing_keys(column, self.dtype)
        if unseen is not None and self.unseen_id is not None:
            return tf.where(unseen, tf.constant(self._stranger, tf.int64), keys)
        if unseen is not None and strict:
            values = column.values  # Numbers, which may have been written out.
            return refuse(unseen, values, [self.name], KNOWN, keys, require_of_floats, place, False)
        return keys


def as_vocabularies(categories: Any) -> tuple[Vocabulary, ...]:
    if not isinstance(categories, Mapping) or not categories:
        raise TypeError(
            f"`categories` must be a dict with a list for each column, got {categories!r}"
        )
    vocabularies = []
    for name in map(str, categories):
        given = columns_of(categories, [name], "categories")[name]
        if len(given.shape) != 1:
            raise TypeError(f"`categories` must have a list for column {name!r}, got {given!r}")
        with tf.init_scope(), tf.device("CPU"):
            column = read_column(np.asarray(given) if tf.is_tensor(given) else given, name)
            known = counted_keys(column, name)
        keys = column.keys if column.codes is None else column.keys[column.codes]
        listed = [as_category(key, column.dtype) for key in keys.ravel().tolist() if key in known]
        for category, times in collections.Counter(listed).most_common(1):
            if times > 1:
                raise ValueError(
                    f"`categories` must be distinct in column {name!r}, got {category!r} "
                    f"{times} times"
                )
        vocabularies.append(Vocabulary(name, tuple(listed)))
    return tuple(vocabularies)
