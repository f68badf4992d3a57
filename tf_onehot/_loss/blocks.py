"""Makes a head's logits for one block of positions at a time, and only for those that count.

The positions that count are moved to the front. The number of trips depends on the data, but no
shape does, so XLA compiles the loop.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .._args.inputs import sum_type
from .._runtime.constants import constant
from .._runtime.tf_private import is_compiling, stop_recording
from .._stock.classes import ascending, below, join, take
from .head import Head, gradient_type

# A block has about this many logits, within the limits below on its positions.
_LOGITS = 2**23
# Each trip also passes over the whole matrix and its gradient. With 64,000 classes of width 256,
# that adds a fifth to the time of 256 positions, and a twentieth to that of 300.
# XLA keeps more copies of a block in memory.
_FEWEST, _FEWEST_UNDER_XLA, _MOST = 304, 256, 1024

# Takes a block's logits and its positions' places. Gives vectors, with an entry for each.
Figures = Callable[[tf.Tensor, tf.Tensor], Sequence[tf.Tensor]]


def _blocks_for(positions: tf.Tensor, classes: int) -> tuple[tf.Tensor, tf.Tensor]:
    """How many blocks of one size hold all the positions, and that size."""
    largest = min(max(_LOGITS // classes, _FEWEST_UNDER_XLA if is_compiling() else _FEWEST), _MOST)
    blocks = tf.maximum((positions + largest - 1) // largest, 1)
    return blocks, (positions + blocks - 1) // blocks


def _for_each_position(blocks: tf.TensorArray, counts: tf.Tensor) -> tf.Tensor:
    """What the blocks hold, in the positions' own order, with zeros where they do not count."""
    stacked = blocks.stack()
    flat = tf.reshape(stacked, [-1, *stacked.shape[2:]])
    found = take(
        flat, tf.cumsum(tf.cast(counts, tf.int64), exclusive=True) * tf.cast(counts, tf.int64)
    )
    return tf.where(
        counts[:, None] if flat.shape.rank == 2 else counts, found, tf.zeros((), flat.dtype)
    )


def over_blocks(
    head: Head,
    counts: tf.Tensor,
    figures: Figures,
    types: Sequence[tf.DType],
    upstream: tf.Tensor | None = None,
) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
    """Each position's `figures`, which have those `types`, and perhaps gradients.

    Args:
        head: Its hidden states are a matrix.
        counts: For each position, whether it counts. The figures of the others are 0.
        figures: Of these, only the first is differentiated.
        types: Those of the figures.
        upstream: That first figure's gradient. If given, there is one for each of the head's
            tensors. TensorFlow prunes those that nothing reads.
    """
    hidden, matrix, *vectors = head.tensors
    real = gradient_type(head.dtype)
    with stop_recording():
        rounded = tf.cast(matrix, head.dtype)
        for_gradient = tf.cast(rounded, real)
        order = ascending(tf.cast(~counts, tf.int64))
        count = tf.reduce_sum(tf.cast(counts, tf.int64))
        blocks, size = _blocks_for(tf.size(counts), head.classes)
        offsets, step = tf.cast(tf.range(size), tf.int64), tf.cast(size, tf.int64)

        def empty(dtype: tf.DType, *rest: int) -> tf.TensorArray:
            zeros = tf.zeros(join([blocks, size], constant(rest, tf.int32)), dtype)
            return tf.TensorArray(dtype, blocks, element_shape=[None, *rest]).unstack(zeros)

        def body(trip: tf.Tensor, lists: list[Any], sums: list[tf.Tensor]) -> tuple[Any, ...]:
            ranks = tf.cast(trip, tf.int64) * step + offsets
            # The last block is filled up with its last position, whose repeats weigh nothing.
            places = take(order, tf.minimum(ranks, count - 1))
            rows, own = take(hidden, places), [tf.identity(x) for x in vectors]
            product = tf.cast(tf.matmul(rows, rounded, transpose_b=head.is_transposed), real)
            results = list(figures(head.after_product(product, own), places))
            if upstream is not None:
                weights = take(upstream, places) * tf.cast(below(ranks, count), upstream.dtype)
                slopes, *of_vectors = tf.gradients(results[0], [product, *own], weights)
                results.append(tf.matmul(slopes, for_gradient, transpose_b=not head.is_transposed))
                pair = [tf.cast(rows, real), slopes][:: -1 if head.is_transposed else 1]
                terms = [tf.matmul(*pair, transpose_a=True), *of_vectors]
                sums = [
                    total + tf.cast(x, total.dtype) for total, x in zip(sums, terms, strict=True)
                ]
            return trip + 1, [x.write(trip, y) for x, y in zip(lists, results, strict=True)], sums

        lists, sums = list(map(empty, types)), []
        if upstream is not None:
            lists.append(empty(real, head.width))
            sums = [tf.zeros(tf.shape(x), sum_type(x.dtype)) for x in (matrix, *vectors)]
        _, lists, sums = tf.while_loop(
            lambda trip, *_: below(tf.cast(trip, tf.int64) * step, count),
            body,
            (constant(0, tf.int32), lists, sums),
            parallel_iterations=1,
        )
        results = [_for_each_position(each, counts) for each in lists]
    return results[: len(types)], [*results[len(types) :], *sums]
