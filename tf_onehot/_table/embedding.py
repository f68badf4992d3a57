"""Each column's features times their rows of a matrix, with no encoding made.

Every step is the fused product, so the lazy optimizers see which rows were read.
"""

import collections
import itertools

import numpy as np
import tensorflow as tf

from .._args.inputs import flat_values, sum_type
from .._product.entries import entries_of, is_valid, last_axis, valid_where
from .._product.parts import Part
from .._product.product import product
from .._runtime.constants import constant
from .binary_search import UNSEEN
from .encode_table import TableIds
from .layout import Layout
from .lookups import side_by_side

_Vectors = tuple[list[str], tf.Tensor]  # Some columns' names, and [rows, those columns, units].


def _features(ids: tf.Tensor, starts: np.ndarray | int) -> tf.Tensor:
    """Each id's feature, or -1."""
    return valid_where(is_valid(ids), ids + constant(starts, tf.int64))


def _product(
    part: Part, matrix: tf.Tensor, faults: tf.Tensor | None, *lead: int | None
) -> tf.Tensor:
    shape = tf.TensorShape([*lead, matrix.shape[1]])
    return product([part], matrix, shape, faults, may_be_dense=False)


def _of_tags(
    ids: tf.Tensor, start: int, matrix: tf.Tensor, is_mean: bool, strict: bool
) -> tf.Tensor:
    splits = tf.cast(ids.row_splits, tf.int64) if isinstance(ids, tf.RaggedTensor) else None
    part = Part("bags", _features(flat_values(ids), start), (matrix.shape[0],), splits=splits)
    faults = tf.reduce_any(tf.equal(ids, UNSEEN), 1)[:, None] if strict else None
    sums = _product(part, matrix, faults, ids.shape[0])
    if is_mean:
        features, _, rows = entries_of(part)  # Each distinct tag once.
        is_known = tf.cast(is_valid(features), tf.float32)
        if rows is None:
            counts = tf.reduce_sum(is_known, last_axis(is_known))
        else:
            counts = tf.math.unsorted_segment_sum(is_known, rows, tf.size(splits))[:-1]
        sums /= tf.cast(tf.maximum(counts, 1)[:, None], sums.dtype)
    return sums[:, None]


def _of_single_values(
    layout: Layout, found: TableIds, matrix: tf.Tensor, strict: bool
) -> list[_Vectors]:
    """For all but tags. A row has one entry for each block, each scaled number and each flag."""
    placed = zip(layout.blocks, layout.block_columns, layout.starts, strict=False)
    blocks = [each for each in placed if not each[0].is_list]
    numbers = [each.name for each in (*layout.scaled, *layout.flagged)]
    places = collections.defaultdict[str, list[int]](list)  # Each column's entries.
    for place, (block, name, _) in enumerate(blocks):
        places[name] += [place] * bool(block.depth)
    for place, name in enumerate(numbers, len(blocks)):
        places[name].append(place)

    features, weights, faults, dtype = [], [], None, sum_type(matrix.dtype)
    if blocks:
        ids = found.ids
        features.append(_features(ids, np.array([start for *_, start in blocks])))
        weights.append(tf.ones_like(ids, dtype))
        faults = tf.reduce_any(tf.equal(ids, UNSEEN), 1)[:, None, None] if strict else None
    if numbers:
        weights.append(tf.cast(found.numbers, dtype))
        own = constant(np.arange(layout.starts[-1], layout.width), tf.int64)
        features.append(tf.zeros_like(weights[-1], tf.int64) + own)

    results, depths = [], (matrix.shape[0],)
    plain = [name for name, own in places.items() if len(own) == 1 and own[0] < len(blocks)]
    if plain:
        ids = side_by_side([(range(len(blocks)), features[0])], [places[x][0] for x in plain])
        part = Part("one_hot", ids, depths)
        results.append((plain, _product(part, matrix, faults, ids.shape[0], len(plain))))
    if others := [name for name, own in places.items() if own and name not in plain]:
        # Their entries become bags of one size, filled up with a last entry that is invalid.
        spare = len(blocks) + len(numbers)
        entries = (places[name] for name in others)
        bags = np.array(list(itertools.zip_longest(*entries, fillvalue=spare))).T
        ids, given = (
            tf.gather(tf.concat([*x, tf.zeros_like(x[0][:, :1]) - 1], 1), constant(bags), axis=1)
            for x in (features, weights)
        )
        part = Part("bags", ids, depths, counts=True, weights=given)
        results.append((others, _product(part, matrix, faults, ids.shape[0], len(others))))
    return results


def embed(
    layout: Layout, found: TableIds, matrix: tf.Tensor, is_mean: bool, strict: bool
) -> tf.Tensor:
    """A vector for each of the layout's `feature_owners`, in each row."""
    strict = strict and not tf.executing_eagerly()  # For where assertions are dropped.
    vectors = _of_single_values(layout, found, matrix, strict)
    for block, start in zip(layout.blocks, layout.starts, strict=False):
        if block.is_list and block.depth:
            tags = _of_tags(found.tags[block.name], start, matrix, is_mean, strict)
            vectors.append(([block.name], tags))
    return side_by_side(vectors, layout.feature_owners)
