"""Cuts a table's keys into batches, at a cost for each that does not depend on the rows.

A dataset's elements are copied as they pass, and strings one by one. So the whole columns are
never elements: a function holds them, and gathers each batch's rows. Text is held as codes, so a
batch copies each of its strings once.
"""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .._args.arguments import as_int, as_static_depth
from .._runtime.tf_private import is_in_a_cluster, skip_autograph
from .keys import CodedText, gather_text
from .kinds.tags import padded


def _random_seeds(seed: int | None) -> tf.data.Dataset:
    """One number, which is new on each pass. Given a `seed`, no global seed changes it."""
    if seed is None and not is_in_a_cluster():
        return tf.data.Dataset.random(rerandomize_each_iteration=True).take(1)
    # Each worker keeps its own part of each batch, so all must draw the same orders.
    variant = tf.raw_ops.RandomDatasetV2(
        seed=(seed or 0) % 2**63,
        seed2=1,  # Two zeros would ask for a random seed.
        seed_generator=tf.raw_ops.DummySeedGenerator(),
        rerandomize_each_iteration=True,
        output_types=[tf.int64],
        output_shapes=[[]],
    )
    return tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.int64)).take(1)


def _places(rows: int, size: int, shuffle: bool, seed: int | None) -> tf.data.Dataset:
    """The rows of each batch. A shuffled order is new on each pass."""
    starts = tf.data.Dataset.range(0, rows, size)
    if not shuffle:
        return starts.map(skip_autograph(lambda i: tf.range(i, tf.minimum(i + size, rows))))

    @skip_autograph
    def one_pass(own_seed: tf.Tensor) -> tf.data.Dataset:
        order = tf.random.experimental.stateless_shuffle(
            tf.range(rows, dtype=tf.int64), [own_seed, own_seed]
        )
        return starts.map(skip_autograph(lambda i: order[i : i + size]))

    shuffled = _random_seeds(seed).flat_map(one_pass)
    return shuffled.apply(tf.data.experimental.assert_cardinality(len(starts)))


def _stacked(columns: Sequence[Any]) -> tuple[tf.Tensor, tf.Tensor | None]:
    """A matrix with these columns. For text it has codes, and the vector that they index."""
    if not isinstance(columns[0], CodedText):
        return tf.stack(columns, axis=1), None
    starts = np.cumsum([0, *(len(each.distinct) for each in columns)])
    dtype = np.int32 if starts[-1] < 2**31 else np.int64
    codes = [np.add(x.codes, at, dtype=dtype) for x, at in zip(columns, starts, strict=False)]
    return tf.transpose(np.stack(codes)), tf.concat([each.distinct for each in columns], 0)


def batches(
    keys: Mapping[str, Any],
    others: Mapping[str, Any],
    targets: tuple[Any, ...],
    batch_size: Any,
    shuffle: Any,
    seed: Any,
) -> tf.data.Dataset:
    """`keys` has numbers, `CodedText` or ragged tags for each column. `others` has any tensors."""
    size = as_static_depth(batch_size, "batch_size", lowest=1)
    seed = None if seed is None else as_int(seed, "seed")
    if targets and shuffle is None:
        raise ValueError(
            "`shuffle` must be given with `labels`, since `fit` cannot shuffle a dataset: pass "
            "`shuffle=True` for training, and `shuffle=False` to evaluate or predict in order"
        )
    tags = {name: x for name, x in keys.items() if isinstance(x, tf.RaggedTensor)}
    groups = collections.defaultdict(list)
    for name in keys:
        if name not in tags:
            groups[keys[name].dtype].append(name)
    stored = [(names, *_stacked([keys[x] for x in names])) for names in groups.values()]

    @skip_autograph
    def take(places: tf.Tensor) -> Any:
        columns = {name: padded(tf.gather(x, places)) for name, x in tags.items()}
        for names, matrix, text in stored:
            cells = tf.gather(matrix, places)
            if text is not None:  # Unstacking along the first axis copies nothing.
                cells = gather_text(text, tf.transpose(cells))
            columns |= zip(names, tf.unstack(cells, axis=int(text is None)), strict=True)
        features = {name: columns[name] for name in keys}
        features |= {name: tf.gather(x, places) for name, x in others.items()}
        rest = tf.nest.map_structure(lambda x: tf.gather(x, places), targets)
        return (features, *rest) if rest else features

    rows = next(iter(keys.values())).shape[0]
    return _places(rows, size, shuffle, seed).map(take).prefetch(2)
