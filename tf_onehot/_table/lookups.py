"""Ways from a column's keys to its ids, in ops that the converters take.

They have a hash table for text only. So numbers are found by position, or by a binary search.
"""

import functools
import sys
import traceback
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from .._runtime.constants import constant
from .._stock.classes import flatten, join, take
from .look_up import UNSEEN, look_up

BLANK = -2  # Like `UNSEEN` it lights nothing, but it is no error under `strict`.

# Numbers get an id for every value in their span if that is at most this long, and so many more
# for each category. That takes 6 stock ops, and a search 4 for each doubling of the categories.
_FREE_SPAN, _SPAN_PER_CATEGORY = 4096, 16


class _Constant:
    """An array that is copied only once for eager calls, and that a graph holds itself."""

    def __init__(self, array: np.ndarray) -> None:
        self._array = array

    @functools.cached_property
    def _eager(self) -> tf.Tensor:
        return tf.constant(self._array)

    def __call__(self) -> tf.Tensor:
        return self._eager if tf.executing_eagerly() else tf.constant(self._array)


class _Span:
    def __init__(self, keys: np.ndarray, ids: np.ndarray) -> None:
        self._below, self._last = keys.min() - 1, keys.max()
        table = np.full(self._last - self._below + 1, UNSEEN, np.int64)
        table[keys - self._below] = ids
        self._ids = _Constant(table)

    def __call__(self, keys: tf.Tensor) -> tf.Tensor:
        below, last = constant(self._below), constant(self._last)
        return take(self._ids(), tf.where((keys >= below) & (keys <= last), keys, below) - below)


class _Search:
    def __init__(self, keys: np.ndarray, ids: np.ndarray) -> None:
        order = np.argsort(keys)
        self._keys, self._ids = _Constant(keys[order]), _Constant(ids[order])

    def __call__(self, keys: tf.Tensor) -> tf.Tensor:
        return look_up(keys, self._keys(), self._ids())


def _is_for_onnx() -> bool:
    """Whether Keras or tf2onnx is tracing this for ONNX, which then gets no hash table."""
    return any(
        (frame.f_globals.get("__name__", "").partition(".")[0], frame.f_code.co_name)
        in (("keras", "export_onnx"), ("tf2onnx", "from_function"))
        for frame, _ in traceback.walk_stack(sys._getframe())
    )


class _Words(tf.Module):
    def __init__(self, keys: Sequence[bytes], ids: np.ndarray) -> None:
        super().__init__()
        self._keys, self._ids = np.array([b"", *keys], object), np.append(BLANK, ids)
        pairs = tf.constant(self._keys), tf.constant(self._ids)
        self._table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(*pairs), UNSEEN)

    def __call__(self, keys: tf.Tensor) -> tf.Tensor:
        if tf.executing_eagerly():
            return self._table.lookup(keys)
        ids = self._by_first_sight(keys) if _is_for_onnx() else self._table.lookup(keys)
        # The converters lose the rank in a lookup.
        return tf.reshape(ids, [-1]) if keys.shape.rank == 1 else ids

    def _by_first_sight(self, keys: tf.Tensor) -> tf.Tensor:
        """`Unique` numbers the categories first, and so any other text past them."""
        count = len(self._keys)
        places = tf.unique(join(tf.constant(self._keys), flatten(keys)), tf.int64).idx[count:]
        ids = take(tf.constant(np.append(self._ids, UNSEEN)), tf.minimum(places, count))
        return ids if keys.shape.rank == 1 else tf.reshape(ids, tf.shape(keys))


Lookup = _Span | _Search | _Words


def make_lookup(keys: Sequence[bytes] | Sequence[int], ids: np.ndarray) -> Lookup:
    """A function from a tensor of keys to their int64 `ids`, or to `UNSEEN`."""
    if not keys or isinstance(keys[0], bytes):
        return _Words(keys, ids)  # type: ignore[arg-type]
    numbers = np.array(keys, np.int64)
    low, high = int(numbers.min()), int(numbers.max())
    is_close = high - low <= _FREE_SPAN + _SPAN_PER_CATEGORY * len(keys)
    return _Span(numbers, ids) if is_close else _Search(numbers, ids)
