"""Finds the entries of a sparse `multi_hot`. cc/tf/sparse.cc describes the op."""

from collections.abc import Sequence

import tensorflow as tf

from .._runtime.dispatch import Op
from .._runtime.signature import Signature
from .._stock.bags import cell_of_each_id
from .._stock.classes import ascending, flatten, wide_classes
from .._stock.scatter import sum_integers


def _stock(
    ids: tf.Tensor,
    depth: tf.Tensor,
    row_splits: Sequence[tf.Tensor],
    ignore_index: int,
    with_entries: bool,
) -> list[tf.Tensor]:
    (classes, valid), width = wide_classes(ids, depth, ignore_index), tf.cast(depth, tf.int64)
    valid = flatten(valid)
    cells = tf.boolean_mask(cell_of_each_id(classes, depth, row_splits), valid)
    cells, groups, counts = tf.unique_with_counts(cells, out_idx=tf.int64)
    order = ascending(cells)
    cells, entries = tf.gather(cells, order), tf.zeros([0], tf.int64)
    if with_entries:
        ranks = sum_integers(tf.range(tf.size(order, tf.int64)), order, tf.size(order))
        entries = sum_integers(tf.gather(ranks, groups) + 1, tf.where(valid)[:, 0], tf.size(valid))
        entries -= 1
    return [tf.stack([cells // width, cells % width], axis=1), tf.gather(counts, order), entries]


count_bags = Op(
    Signature(
        "TfOnehot>CountBags",
        "indices: TI, depth: int32, row_splits: num_splits * int64",
        "ignore_index: int, with_entries: bool",
        outputs=3,
    ),
    _stock,
)
