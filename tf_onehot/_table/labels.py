"""Reads the labels and weights of `as_dataset`, and refuses labels that a feature gives away."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from .._args.frames import as_series, refuse_reordered
from .._args.inputs import as_reals
from .keys import CodedText
from .select import columns_of, indexed_parts, names_of

# A column may determine the labels of a few rows by chance. This share of tables with random
# labels is refused all the same.
_FALSE_ALARMS = 1e-3
# Most columns are cleared on this many rows, without a pass over the others.
_SAMPLE = 2048
_RULE = "`labels` must not be a column that the table encodes, got"
_REMEDY = "leave it out with `adapt(data, columns=...)`"


def _determined(keys: tf.Tensor, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns of `labels` in which equal keys have equal labels, and a row for each key."""
    _, firsts, groups = np.unique(tf.unique(keys).idx, return_index=True, return_inverse=True)
    # Keys that differ by a hair may have been rounded to one.
    return labels[:, np.isclose(labels, labels[firsts[groups]], 1e-6, 0).all(0)], firsts


def _log_chance_of_order(keys: tf.Tensor, labels: np.ndarray, counts: np.ndarray) -> float:
    """If the labels only rise or only fall with the keys, how likely that was. Otherwise 0."""
    steps = np.diff(labels[np.lexsort([labels, keys])].astype(np.float64))
    if np.isnan(keys).any() or not ((steps >= 0).all() or (steps <= 0).all()):
        return 0
    return np.log(2) + sum(map(math.lgamma, counts + 1)) - math.lgamma(len(labels) + 1)


def _gives_away(keys: tf.Tensor | CodedText, labels: np.ndarray, chance: float) -> bool:
    """Whether the keys determine a column of `labels`, as random ones would by that `chance`."""
    step = max(len(labels) // _SAMPLE, 1)
    sample = keys.rows(step) if isinstance(keys, CodedText) else keys[::step]
    if not _determined(sample, labels[::step])[0].size:
        return False
    keys = keys.rows() if isinstance(keys, CodedText) else keys
    determined, firsts = _determined(keys, labels)
    for column in determined.T:
        _, classes, counts = np.unique(column, return_inverse=True, return_counts=True)
        # Each row but the first of its key had to repeat that row's label.
        log_shares = np.log(counts / len(column))[classes]
        if log_shares.sum() - log_shares[firsts].sum() <= np.log(chance):
            return True
        if keys.dtype.is_floating and _log_chance_of_order(keys, column, counts) <= np.log(chance):
            return True
        if len(counts) > 1 and keys.dtype != tf.string and np.array_equal(keys, column):
            return True
    return False


def _as_matrix(labels: tf.Tensor) -> np.ndarray:
    """A column for each thing to predict. One-hot labels are one thing."""
    matrix = labels.numpy().reshape(len(labels), -1)
    is_one_hot = matrix.shape[1] > 1 and (np.count_nonzero(matrix, axis=1) == 1).all()
    return (matrix != 0).argmax(1)[:, None] if is_one_hot else matrix


class Targets:
    """Labels and weights for the rows of `data`.

    Args:
        data: As `as_dataset` was given it.
        keys: Each column that a batch has: the keys of the table's, and any passed through.
        unnamed: Those columns that `adapt` took by default.
    """

    def __init__(self, data: Any, keys: Mapping[str, Any], unnamed: Collection[str]) -> None:
        self._data, self._keys = data, keys
        self._unnamed = [name for name in unnamed if not isinstance(keys[name], tf.RaggedTensor)]
        self._rows = next(iter(keys.values())).shape[0]

    def read(self, values: Any, argument: str) -> Any:
        """A tensor, or a dict of them for each output. `values` may name columns of the data."""
        if isinstance(values, Mapping):
            return {key: self.read(each, argument) for key, each in values.items()}
        if isinstance(values, list) and values and isinstance(values[0], str):
            names = set(names_of(self._data))
            if all(isinstance(x, str) and x in names for x in values):
                return tf.stack([tf.cast(self.read(x, argument), tf.float64) for x in values], 1)
        others = indexed_parts(self._data, self._keys)
        if isinstance(values, str | int):
            name = str(values)
            if argument == "labels" and name in self._keys:
                raise ValueError(f"{_RULE} {values!r}: {_REMEDY}")
            refuse_reordered(others | indexed_parts(self._data, [name]))
            (values,) = columns_of(self._data, [name], "data").values()
        else:
            refuse_reordered(others | {f"`{argument}`": values})
        tensor = self._as_tensor(values, argument)
        if argument == "labels" and self._unnamed and self._rows:
            self._refuse_leaks(_as_matrix(tensor), getattr(as_series(values), "name", None))
        return tensor

    def _as_tensor(self, values: Any, argument: str) -> tf.Tensor:
        x, rows = as_reals(values, argument), self._rows
        if not isinstance(x, tf.Tensor) or x.shape[:1] != [rows]:
            raise ValueError(f"`{argument}` must be dense, with {rows} rows, got shape {x.shape}")
        if x.dtype.is_floating and len(gaps := np.argwhere(tf.math.is_nan(x))):
            raise ValueError(
                f"`{argument}` must have no missing values, got one in row {gaps[0, 0]}: "
                "drop such rows"
            )
        # `fit(class_weight=)` rounds the labels, which TensorFlow cannot do to bools.
        return tf.cast(x, tf.float32) if x.dtype == tf.bool else x

    def _refuse_leaks(self, labels: np.ndarray, source: Any) -> None:
        """`source` is the labels' own name, which `frame.y == "yes"` keeps."""
        by_chance = _FALSE_ALARMS / (len(self._unnamed) * max(labels.shape[1], 1))
        for name in self._unnamed:
            if _gives_away(self._keys[name], labels, 1 if name == str(source) else by_chance):
                raise ValueError(
                    f"{_RULE} labels that column {name!r} gives away: {_REMEDY}. If it is meant "
                    "as a feature, name it there."
                )
