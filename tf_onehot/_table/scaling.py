"""Scales a table's numeric columns, all at once."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .._args.inputs import sum_type
from .._runtime.constants import constant
from .._runtime.nans import with_nans
from .faults import refuse
from .lookups import side_by_side

FACTOR, CLIP = 1, 4  # Their columns in `scales_of`.


def scales_of(numbers: Sequence[Any], dtype: tf.DType) -> np.ndarray:
    """For each `Number`, a row that is a `NumberScale` of cc/table/encode_table.h."""
    rows = []
    for each in numbers:
        mean, deviation = each.scale[:2]
        # What float32 cannot hold of the mean is taken off last, when the values are small.
        near = float(each.dtype.as_numpy_dtype(mean))
        # No weight was trained on a constant, so its other values give 0.
        clip = 0 if each.scale.is_constant else each.clip or np.inf
        fitting = min(float(each.dtype.max), float(dtype.max))
        largest = float(each.dtype.max) if clip <= fitting else fitting
        rows.append([near, 1 / deviation, (near - mean) / deviation, largest, clip])
    return np.array(rows, np.float64).reshape(-1, 5)


def scaled_and_flags(
    numbers: Sequence[Any], keys: Mapping[str, tf.Tensor], dtype: tf.DType
) -> tf.Tensor:
    """A column for each `Number`, then one for each that has had gaps, in the type of sums."""
    scaled, flags = [], []
    for precision in (tf.float32, tf.float64):
        if not (group := [each for each in numbers if each.dtype == precision]):
            continue
        names, scales = [each.name for each in group], scales_of(group, dtype).T
        means, factors, rests, largest = (constant(x, precision) for x in scales[:CLIP])
        given = tf.stack([keys[name] for name in names], axis=1)
        gaps, values = tf.math.is_nan(given), (given - means) * factors + rests
        infinite = tf.abs(values) > largest
        rule = f"finite numbers that scale within {dtype.name}"
        values = refuse(infinite, given, names, rule, values)
        is_zero = gaps if scales[CLIP].all() else gaps | constant(scales[CLIP] == 0)
        values = tf.where(is_zero, constant(0, precision), values)
        if clip := group[0].clip:
            values = tf.clip_by_value(values, constant(-clip, precision), constant(clip, precision))
        values = values if tf.executing_eagerly() else with_nans(values, infinite)
        scaled.append((names, tf.cast(values, sum_type(dtype))))
        if any(each.scale.has_gaps for each in group):
            flags.append(([(name,) for name in names], tf.cast(gaps, sum_type(dtype))))
    order = [x.name for x in numbers] + [(x.name,) for x in numbers if x.scale.has_gaps]
    return side_by_side(scaled + flags, order)
