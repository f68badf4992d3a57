"""Ways from the keys of many columns at once to their ids, in ops that the converters take.

They have a hash table for text only. So text is numbered, and numbers are found by position or
by a binary search.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .._args.casts import MISSING
from .._runtime.callers import is_for_onnx
from .._runtime.constants import Constant, constant
from .._stock.classes import join, kept_or, take
from .binary_search import UNSEEN, look_up

BLANK = -2  # The id of a missing value. Like `UNSEEN` it gives zeros, but `strict` allows it.

# Numbers get an id for every value in their span if that is at most their share of this, and so
# many more for each category. That takes 7 stock ops, and a search 4 for each doubling.
_FREE_SPAN, _SPAN_PER_CATEGORY = 2**14, 16


def side_by_side(blocks: Sequence[tuple[Sequence[Any], tf.Tensor]], order: Sequence[Any]) -> Any:
    """The columns of some matrices, each given with its columns' names, in that order."""
    places = {name: i for i, name in enumerate(name for names, _ in blocks for name in names)}
    joined = tf.concat([x for _, x in blocks], 1) if len(blocks) > 1 else blocks[0][1]
    if list(places) == list(order):
        return joined
    return tf.gather(joined, constant([places[name] for name in order], tf.int32), axis=1)


_Pairs = tuple[np.ndarray, np.ndarray]  # A column's keys, and the id of each.


class _Spans:
    def __init__(self, columns: Sequence[_Pairs]) -> None:
        below = np.array([keys.min() - 1 for keys, _ in columns])
        last = np.array([keys.max() for keys, _ in columns])
        starts = np.append(0, np.cumsum(last - below + 1))
        table = np.full(starts[-1], UNSEEN, np.int64)
        for (keys, ids), low, start in zip(columns, below, starts, strict=False):
            table[keys - low + start] = ids
        self._arrays = list(map(Constant, (table, below, last, starts[:-1])))

    def __call__(self, keys: tf.Tensor) -> tf.Tensor:
        table, below, last, starts = (each() for each in self._arrays)
        return take(table, kept_or(0, (keys >= below) & (keys <= last), keys - below) + starts)


class _Search:
    """For several columns, it numbers the keys, and then searches for a column and a number."""

    def __init__(self, columns: Sequence[_Pairs]) -> None:
        keys, ids = map(np.concatenate, zip(*columns, strict=True))
        self._numbering: list[Constant] = []
        if len(columns) > 1:
            every, numbers = np.unique(keys, return_inverse=True)
            starts = np.arange(len(columns)) * (len(every) + 1)  # With room for `UNSEEN`.
            keys = numbers + np.repeat(starts, [len(own) for own, _ in columns])
            self._numbering = list(map(Constant, (every, np.arange(len(every)), starts)))
        order = np.argsort(keys)
        self._keys, self._ids = Constant(keys[order]), Constant(ids[order])

    def __call__(self, keys: tf.Tensor) -> tf.Tensor:
        if self._numbering:
            every, numbers, starts = (each() for each in self._numbering)
            keys = look_up(keys, every, numbers) + starts
        return look_up(keys, self._keys(), self._ids())


class Words(tf.Module):
    """Numbers text from 0. Other text gets `UNSEEN`, and the empty string `MISSING`."""

    def __init__(self, words: Sequence[bytes]) -> None:
        super().__init__()
        self._keys = np.array([b"", *words], object)
        self._numbers = np.append(MISSING, np.arange(len(words)))
        pairs = tf.constant(self._keys), tf.constant(self._numbers)
        self._table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(*pairs), UNSEEN)

    def __call__(self, columns: Sequence[tf.Tensor]) -> tf.Tensor:
        """Takes vectors, and gives a matrix. TFLite cannot stack text, so each is found alone."""
        if is_for_onnx():  # Keras's export reads no hash table.
            found = list(map(self._by_first_sight, columns))
        else:
            table, unseen = self._table.resource_handle, constant(UNSEEN, tf.int64)
            find = tf.raw_ops.LookupTableFindV2
            found = [find(table_handle=table, keys=x, default_value=unseen) for x in columns]
        # The converters lose the rank in a lookup.
        numbers = tf.reshape(tf.stack(found, axis=-1), [-1, len(columns)])
        numbers.set_shape([columns[0].shape[0], len(columns)])
        return numbers

    def _by_first_sight(self, keys: tf.Tensor) -> tf.Tensor:
        """`Unique` numbers the words first, and so any other text past them."""
        count = len(self._keys)
        places = tf.unique(join(tf.constant(self._keys), keys), tf.int64).idx[count:]
        return take(tf.constant(np.append(self._numbers, UNSEEN)), tf.minimum(places, count))


class Lookup:
    """Finds the ids of some columns of one type: `UNSEEN`, or `BLANK` for a missing key.

    Attributes:
        words: For text, what an export must find.
    """

    def __init__(self, keys: Sequence[Sequence[Any]], ids: Sequence[np.ndarray], is_text: bool):
        self.words = None
        if is_text:
            numbers: dict[bytes, int] = {}
            keys = [[numbers.setdefault(word, len(numbers)) for word in own] for own in keys]
            with tf.init_scope(), tf.device("CPU"):
                self.words = Words(list(numbers))
        groups: dict[Any, dict[int, _Pairs]] = {}
        for place, (own, their_ids) in enumerate(zip(keys, ids, strict=True)):
            pairs = np.array(own or [0], np.int64), their_ids if own else np.array([UNSEEN])
            span = int(pairs[0].max()) - int(pairs[0].min())
            is_close = span <= _FREE_SPAN // len(keys) + _SPAN_PER_CATEGORY * len(own)
            groups.setdefault(_Spans if is_close else _Search, {})[place] = pairs
        self._groups = [(list(x), kind(list(x.values()))) for kind, x in groups.items()]

    def __call__(self, columns: Sequence[tf.Tensor]) -> tf.Tensor:
        """Takes a vector for each column, and gives a matrix."""
        keys = self.words(columns) if self.words else tf.stack(columns, axis=1)
        every = range(len(columns))
        found = [(own, find(side_by_side([(every, keys)], own))) for own, find in self._groups]
        is_missing = tf.equal(keys, constant(MISSING, tf.int64))
        return side_by_side(found, every) - tf.cast(is_missing, tf.int64)  # `BLANK` is one less.
