"""Cuts a table's keys into batches, at a cost for each that does not depend on the rows.

A dataset's elements are copied as they pass, and strings one by one. So the whole columns are
never elements: a function holds them, and gathers each batch's rows.
"""

import collections
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from .._args.arguments import as_int, as_static_depth
from .._args.inputs import as_reals
from .._runtime.tf_private import skip_autograph
from .frames import columns_of, names_of
from .tags import padded


def as_targets(values: Any, argument: str, data: Any, rows: int, taken: Collection[str]) -> Any:
    """Labels or weights, or a dict of them for each output, as tensors.

    Each may be the name of a column of `data` that is not `taken`, or a list of names.
    """
    rest = argument, data, rows, taken
    if isinstance(values, Mapping):
        return {key: as_targets(each, *rest) for key, each in values.items()}
    if isinstance(values, list) and values and isinstance(values[0], str):
        names = set(names_of(data))
        if all(isinstance(x, str) and x in names for x in values):
            return tf.stack([tf.cast(as_targets(x, *rest), tf.float64) for x in values], 1)
    if isinstance(values, str | int):
        if str(values) in taken:
            raise ValueError(
                f"`{argument}` must not be a column that the table encodes, got {values!r}: "
                "leave it out with `adapt(data, columns=...)`"
            )
        (values,) = columns_of(data, [str(values)], "data").values()
    values = as_reals(values, argument)
    if not isinstance(values, tf.Tensor) or values.shape[:1] != [rows]:
        raise ValueError(f"`{argument}` must be dense, with {rows} rows, got shape {values.shape}")
    if values.dtype.is_floating and len(gaps := np.argwhere(tf.math.is_nan(values))):
        raise ValueError(
            f"`{argument}` must have no missing values, got one in row {gaps[0, 0]}: drop such rows"
        )
    return values


def _places(rows: int, size: int, shuffle: bool, seed: int | None) -> tf.data.Dataset:
    """The rows of each batch. A shuffled order is new on each pass."""
    starts = tf.data.Dataset.range(0, rows, size)
    if not shuffle:
        return starts.map(skip_autograph(lambda i: tf.range(i, tf.minimum(i + size, rows))))

    @skip_autograph
    def one_pass(key: tf.Tensor) -> tf.data.Dataset:
        order = tf.random.experimental.stateless_shuffle(tf.range(rows, dtype=tf.int64), [key, key])
        return starts.map(skip_autograph(lambda i: order[i : i + size]))

    keys = tf.data.Dataset.random(seed, rerandomize_each_iteration=True).take(1)
    return keys.flat_map(one_pass).apply(tf.data.experimental.assert_cardinality(len(starts)))


def batches(
    keys: Mapping[str, Any], targets: tuple[Any, ...], batch_size: Any, shuffle: bool, seed: Any
) -> tf.data.Dataset:
    """Takes a vector, or ragged tags, for each column."""
    size = as_static_depth(batch_size, "batch_size", lowest=1)
    seed = None if seed is None else as_int(seed, "seed")
    tags = {name: x for name, x in keys.items() if isinstance(x, tf.RaggedTensor)}
    groups = collections.defaultdict(list)
    for name in keys:
        if name not in tags:
            groups[keys[name].dtype].append(name)
    matrices = [(names, tf.stack([keys[x] for x in names], axis=1)) for names in groups.values()]

    @skip_autograph
    def take(places: tf.Tensor) -> Any:
        columns = {name: padded(tf.gather(x, places)) for name, x in tags.items()}
        for names, matrix in matrices:
            columns |= zip(names, tf.unstack(tf.gather(matrix, places), axis=1), strict=True)
        features = {name: columns[name] for name in keys}
        rest = tf.nest.map_structure(lambda x: tf.gather(x, places), targets)
        return (features, *rest) if rest else features

    rows = next(iter(keys.values())).shape[0]
    return _places(rows, size, shuffle, seed).map(take).prefetch(2)
