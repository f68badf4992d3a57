"""Finds the entries of a sparse `multi_hot`. cc/tf/sparse.cc describes the op."""

from collections.abc import Sequence

import tensorflow as tf

from .._runtime.dispatch import Op
from .bags import flat_cells, row_of_each_id
from .classes import classes_of, flatten, shape_of


def _stock(
    ids: tf.Tensor,
    depth: tf.Tensor,
    row_splits: Sequence[tf.Tensor],
    ignore_index: int,
    with_entries: bool,
) -> list[tf.Tensor]:
    classes, width = classes_of(ids, ignore_index), tf.cast(depth, tf.int64)
    rows, _ = row_of_each_id(classes, row_splits)
    valid = flatten(classes < depth)
    cells = tf.boolean_mask(flat_cells(rows, classes, depth), valid)
    cells, groups, counts = tf.unique_with_counts(cells, out_idx=tf.int64)
    order = tf.argsort(cells)
    cells, entries = tf.gather(cells, order), tf.zeros([0], tf.int64)
    if with_entries:
        places = tf.cast(tf.gather(tf.math.invert_permutation(order), groups), tf.int64)
        entries = tf.scatter_nd(tf.where(valid), places + 1, shape_of(valid)) - 1
    return [tf.stack([cells // width, cells % width], axis=1), tf.gather(counts, order), entries]


count_bags = Op("TfOnehot>CountBags", _stock)
