"""Does to an encoding's parts what a reshape, a cast or a factor does to the encoding."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from .._args.inputs import sum_type
from .._product.entries import Entries, entries_of, entry_for_each_id, is_valid, totals, valid_where
from .._product.parts import Part, starts_of
from .._runtime.constants import constant
from .._stock.classes import join, take

# A step lists each column's depth.
_MOST_COLUMNS = 1024


def _movable(ids: tf.Tensor) -> tf.Tensor:
    """A GPU would reshape int32 on the host."""
    return tf.cast(ids, tf.int64) if ids.dtype == tf.int32 else ids


def _size(x: tf.Tensor) -> tf.Tensor:
    """The size of the last axis, as a vector."""
    return tf.shape(x)[-1:] if x.shape[-1] is None else constant([x.shape[-1]], tf.int32)


def as_columns(part: Part) -> Part:
    if part.kind != "one_hot":
        return part
    return dataclasses.replace(
        part, kind="columns", values=tf.expand_dims(_movable(part.values), -1)
    )


def moved(part: Part, move: Callable[[tf.Tensor], tf.Tensor]) -> Part:
    """After `move`, which changes a tensor's leading axes and leaves its last."""
    part = as_columns(part)
    weights = None if part.weights is None else move(part.weights)
    return dataclasses.replace(part, values=move(_movable(part.values)), weights=weights)


def with_lead(x: tf.Tensor, lead: tf.Tensor, known: tf.TensorShape) -> tf.Tensor:
    if not x.shape[-1]:  # With no elements, `x` could not show what a -1 stands for.
        lead = tf.shape(tf.reshape(tf.zeros(tf.shape(x)[:-1]), lead))
    result = tf.reshape(x, join(lead, _size(x)))
    result.set_shape(known.concatenate(x.shape[-1:]))
    return result


def reshaped(part: Part, lead: tf.Tensor, known: tf.TensorShape) -> Part:
    """With these leading axes, of which `known` is known. It fails if they do not fit."""
    if part.splits is None:
        return moved(part, lambda x: with_lead(x, lead, known))
    return dataclasses.replace(
        part, splits=join(part.splits[:1], tf.reshape(part.splits[1:], lead))
    )


def weighted(part: Part, dtype: tf.DType) -> Part:
    """The same cells with a scale of 1: as numbers, or as bags with weights of `dtype`."""
    scale = constant(part.scale, dtype)
    if part.kind == "numeric":
        return Part("numeric", tf.cast(part.values, dtype) * scale, part.depths)
    if part.splits is not None and not part.counts:  # Sorting would lose the rows' bounds.
        cells, weights, _ = entries = entry_for_each_id(part)
        weights = tf.sign(totals(entries, part.width, dtype))
    else:
        cells, weights, _ = entries_of(part)
    weights = (
        tf.fill(tf.shape(cells), scale) if weights is None else tf.cast(weights, dtype) * scale
    )
    return Part("bags", cells, (part.width,), -1, True, part.splits, weights)


def times_features(parts: Sequence[Part], factors: tf.Tensor) -> list[Part]:
    """The parts after each feature is multiplied by its own factor, as by `tf_idf`."""
    scaled, wide = [], tf.cast(factors, sum_type(factors.dtype))
    for part, start in zip(parts, starts_of(parts), strict=False):
        if not (part := weighted(part, wide.dtype)).width:
            scaled.append(part)
        elif part.kind == "numeric":
            values = part.values * wide[start : start + part.width]
            scaled.append(dataclasses.replace(part, values=values))
        else:
            own = take(wide, tf.maximum(part.values, 0) + constant(start, tf.int64))
            scaled.append(dataclasses.replace(part, weights=part.weights * own))
    return scaled


def _as_one_bag(parts: Sequence[Part], dtype: tf.DType) -> Part:
    """All that the parts hold. The scale stays if they share it."""
    if len({part.scale for part in parts}) > 1:
        parts = [part if part.scale == 1 else weighted(part, dtype) for part in parts]
    # Blocks do not overlap, so marks can still drop their repeats later.
    counts = not (all(x.is_binary for x in parts) and any(x.kind == "bags" for x in parts))
    lists, starts = [], starts_of(parts)
    for part, start in zip(parts, starts, strict=False):
        if part.kind == "numeric":
            cells = tf.range(start, start + part.width, dtype=tf.int64)
            lists.append(Entries(tf.zeros_like(part.values, tf.int64) + cells, part.values))
        else:
            lists.append(entries_of(part, start) if counts else entry_for_each_id(part, start))
    cells, weights = tf.concat([each.cells for each in lists], -1), None
    if any(each.weights is not None for each in lists):
        weights = tf.concat(
            [tf.ones_like(x, dtype) if w is None else tf.cast(w, dtype) for x, w, _ in lists], -1
        )
    return Part("bags", cells, (starts[-1],), -1, counts, None, weights, parts[0].scale)


def regrouping(width: int, new_width: int) -> tuple[int, int]:
    """How many rows are joined to change the width, and how many they are then cut into."""
    both = math.lcm(width, new_width)
    return both // width, both // new_width


def stays_columns(columns: int, width: int, new_width: int) -> bool:
    joined, cuts = regrouping(width, new_width)
    return cuts == 1 and joined * columns <= _MOST_COLUMNS


def _joined(x: tf.Tensor, rows: int) -> tf.Tensor:
    """With that many rows at a time as a matrix."""
    return with_lead(x, constant([-1, rows], tf.int32), tf.TensorShape([None, rows]))


def _flat(x: tf.Tensor) -> tf.Tensor:
    """Each of those matrices as a row."""
    size = None if x.shape[2] is None else x.shape[1] * x.shape[2]
    result = tf.reshape(x, tf.stack([tf.shape(x)[0], size or x.shape[1] * tf.shape(x)[2]]))
    result.set_shape([None, size])
    return result


def regrouped(parts: Sequence[Part], new_width: int, dtype: tf.DType) -> Part:
    """The same cells in rows of another width. No part is ragged."""
    width = starts_of(parts)[-1]
    rows, cuts = regrouping(width, new_width)
    first = parts[0]
    is_columns = len(parts) == 1 and first.kind in ("one_hot", "columns")
    if is_columns and stays_columns(len(first.depths), width, new_width):
        ids = tf.reshape(_movable(first.values), [-1, rows * len(first.depths)])
        return Part("columns", ids, first.depths * rows, first.ignored, scale=first.scale)

    bag = moved(_as_one_bag(parts, sum_type(dtype)), lambda x: _joined(x, rows))
    shifted = bag.values + constant(np.arange(rows)[:, None] * width, tf.int64)
    bag = moved(dataclasses.replace(bag, values=valid_where(is_valid(bag.values), shifted)), _flat)
    if cuts > 1:  # Each new row gets every id, and those of the others are out of its range.
        bag = moved(bag, lambda x: tf.tile(tf.expand_dims(x, 1), [1, cuts, 1]))
        firsts = constant(np.arange(cuts)[:, None] * new_width, tf.int64)
        bag = dataclasses.replace(bag, values=bag.values - firsts)
    return dataclasses.replace(bag, depths=(new_width,))


def regrouped_faults(faults: tf.Tensor, width: int, new_width: int) -> tf.Tensor:
    """For each new row, whether any of the old rows that were joined for it has one."""
    rows, cuts = regrouping(width, new_width)
    return tf.tile(tf.reduce_any(_joined(faults, rows), 1, keepdims=True), [1, cuts, 1])


def cast(part: Part, source: tf.DType, target: tf.DType) -> Part:
    """After a cast between float types.

    A bag's sums keep their digits until a cast to a type that would show them. So one that ends
    in a product is as if that product had rounded less.
    """
    if part.is_binary:
        return dataclasses.replace(part, scale=float(target.as_numpy_dtype(part.scale)))
    if part.kind == "numeric":
        part = part if part.scale == 1 else weighted(part, source)
        return dataclasses.replace(part, values=tf.cast(part.values, target))
    size = None if part.splits is not None else part.values.shape[-1]
    most = {tf.bfloat16: 2**8, tf.float16: 2**11}.get(source, math.inf)
    is_exact = part.weights is None and part.scale == 1 and (size or math.inf) <= most
    if target.size < source.size or is_exact:
        return part
    sums = totals(entry_for_each_id(part), part.width, sum_type(source)) * part.scale
    return dataclasses.replace(part, weights=tf.cast(sums, source), scale=1.0)
