"""Writes a narrow encoding from its parts. Stock ops multiply that faster than they gather rows."""

from collections.abc import Sequence

import tensorflow as tf

from .._encode.columns import stock_columns
from .._encode.multi_hot import stock_multi_hot
from .._runtime.constants import constant
from .._runtime.gpus import is_traced_for_a_gpu
from .._runtime.tf_private import is_compiling
from .cost import cost_of, total
from .parts import Part, starts_of


def is_narrow(parts: Sequence[Part], units: int | None, is_gradient: bool = False) -> bool:
    if is_traced_for_a_gpu() and not is_compiling():
        return False  # Writing the encoding splits int32 ids, which a GPU leaves to the host.
    cost = total(list(map(cost_of, parts)))
    return 0 < starts_of(parts)[-1] < cost.least_width_to_gather(units, is_gradient)


def _block(part: Part, dtype: tf.DType) -> tf.Tensor:
    if part.kind == "numeric":
        return tf.cast(part.values, dtype)
    if part.kind != "bags":
        ids = tf.expand_dims(part.values, -1) if part.kind == "one_hot" else part.values
        return stock_columns(ids, part.depths, part.ignored, dtype)
    splits, weights = ([] if x is None else [x] for x in (part.splits, part.weights))
    depth = constant(part.width, tf.int32)
    return stock_multi_hot(
        part.values, depth, splits, weights, part.counts, part.ignored, dtype, by_segments=True
    )


def dense_encoding(parts: Sequence[Part], dtype: tf.DType) -> tf.Tensor:
    blocks = [_block(part, dtype) for part in parts]
    return tf.concat(blocks, -1) if blocks[1:] else blocks[0]
