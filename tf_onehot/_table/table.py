"""What a table knows of its columns, how it learns that, and how it encodes them."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from .._encode.columns import one_hot_columns
from .adapt import scan
from .digests import Digests
from .frames import columns_of
from .keys import read_column
from .lookups import BLANK
from .options import Options
from .tally import Tally, find_infrequent
from .vocabulary import Vocabulary


class Table:
    """All of `OneHotTable` but its dealings with Keras.

    Attributes:
        digests: What checkpoints and exports must find, so the layer holds it too.
        is_in_use: Whether something relies on the ids, which then must not change.
    """

    def __init__(self, name: str, given: Sequence[Vocabulary], options: Options) -> None:
        self._name, self._given, self.options = name, tuple(given), options
        self._known: tuple[Vocabulary, ...] = ()
        self.digests, self.is_in_use = Digests(), False
        if given and options.min_frequency is None and options.max_categories is None:
            self._learn([(each.name, each.categories, ()) for each in given])

    def _learn(self, columns: Sequence[Sequence[Any]]) -> None:
        """Takes each column's name, its categories, and the positions of the infrequent ones."""
        known = tuple(
            Vocabulary(name, tuple(categories), tuple(infrequent), self.options.drop)
            for name, categories, infrequent in columns
        )
        if known == self._known:
            return
        if self.is_in_use:
            raise RuntimeError(
                "`adapt` must not change the categories of a layer that a model or a graph "
                "already uses, or that was loaded: make a new layer"
            )
        self.digests.accept(known)
        self._known = known

    @property
    def is_ready(self) -> bool:
        return bool(self._known)

    @property
    def columns(self) -> tuple[Vocabulary, ...]:
        if not self._known:
            way = "to count the categories" if self._given else "first, or give it `categories`"
            raise RuntimeError(f"{self._name} is not adapted: call `adapt(data)` {way}")
        return self._known

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.columns]

    @property
    def depths(self) -> tuple[int, ...]:
        return tuple(each.depth for each in self.columns)

    def adapt(self, data: Any) -> None:
        given = {each.name: each for each in self._given}
        with tf.device("CPU"):
            tallies, rows = scan(data, list(given) or None, Tally)
            counted = {name: tally.counts() for name, tally in tallies.items()}
        least, most = self.options.min_frequency or 0, self.options.max_categories
        least = least * rows if isinstance(least, float) else least
        columns = []
        for name, counts in counted.items():
            if name in given and counts:
                given[name].check_type(Vocabulary(name, tuple(counts)).dtype)
            categories = given[name].categories if given else counts
            times = [counts.get(category, 0) for category in categories]
            columns.append((name, categories, find_infrequent(times, least, most)))
        self._learn(columns)

    def select(self, data: Any, argument: str) -> dict[str, Any]:
        return columns_of(data, self.names, argument)

    def keys(self, selected: Mapping[str, Any], strict: bool) -> dict[str, tf.Tensor]:
        with tf.device("CPU"):  # Where the lookups are.
            return {
                each.name: each.keys_of(read_column(selected[each.name], each.name), strict)
                for each in self.columns
            }

    def encode(
        self, keys: Mapping[str, tf.Tensor], dtype: Any, strict: bool, sparse: bool
    ) -> tf.Tensor | tf.SparseTensor:
        with tf.device("CPU"):
            ids = [
                each.look_up(lookup, keys[each.name], strict)
                for each, lookup in zip(self.columns, self.digests.lookups, strict=True)
            ]
        options: dict[str, Any] = {"dtype": dtype, "sparse": sparse}
        if strict and not tf.executing_eagerly():  # For where assertions are dropped.
            options |= {"strict": True, "ignore_index": BLANK}
        return one_hot_columns(tf.stack(ids, axis=-1), self.depths, **options)

    def get_config(self) -> dict[str, Any]:
        # Lists, since Keras reads some keys of a dict as its own.
        columns = [
            [x.name, list(x.categories), list(x.infrequent)] for x in self._known or self._given
        ]
        return {
            **self.options._asdict(),
            "columns": columns,
            "is_given": bool(self._given),
            "is_ready": self.is_ready,
        }

    def restore(self, columns: Sequence[Sequence[Any]], is_given: bool, is_ready: bool) -> None:
        """Takes back what `get_config` gives besides the options."""
        if is_given:
            self._given = tuple(Vocabulary(name, tuple(listed)) for name, listed, _ in columns)
        if is_ready:
            self._learn(columns)
