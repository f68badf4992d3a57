"""Scales a table's numeric columns, all at once."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .._args.checks import Checks
from .._runtime.constants import constant
from .faults import refuse
from .lookups import side_by_side


def _scaled(group: Sequence[Any], values: tf.Tensor) -> tf.Tensor:
    means, deviations = np.array([each.scale[:2] for each in group]).T
    # What float32 cannot hold of the mean is taken off last, when the values are small.
    near = means.astype(values.dtype.as_numpy_dtype)
    factors, rest = (constant(x / deviations, values.dtype) for x in (1, near - means))
    return (values - constant(near)) * factors + rest


def scaled_and_flags(
    numbers: Sequence[Any], keys: Mapping[str, tf.Tensor], dtype: tf.DType, sparse: bool
) -> tf.Tensor:
    """A column for each `Number`, and then one for each that has had gaps."""
    scaled, flags = [], []
    for precision in (tf.float32, tf.float64):
        if not (group := [each for each in numbers if each.dtype == precision]):
            continue
        names = [each.name for each in group]
        values = tf.stack(columns := [keys[name] for name in names], axis=1)
        gaps = tf.math.is_nan(values)
        values = _scaled(group, values)
        # No weight was trained on a constant, so its other values give 0, and need not fit `dtype`.
        is_constant, clip = [each.scale.is_constant for each in group], group[0].clip
        largest = float(precision.max), min(float(precision.max), float(dtype.max))
        is_limited = np.logical_or(is_constant, (clip or np.inf) <= largest[1])
        infinite = tf.abs(values) > constant(np.where(is_limited, *largest), precision)
        checks = Checks(dtype, sparse)
        check = checks.of_rows(lambda infinite=infinite: infinite)  # type: ignore[misc]
        values = refuse(
            infinite,
            columns,
            names,
            f"finite numbers that scale within {dtype.name}",
            values,
            check,
        )
        is_zero = gaps | constant(is_constant) if any(is_constant) else gaps
        values = tf.where(is_zero, constant(0, precision), values)
        if clip:
            values = tf.clip_by_value(values, constant(-clip, precision), constant(clip, precision))
        scaled.append((names, tf.cast(checks.nan_where_failed(values), dtype)))
        if any(each.scale.has_gaps for each in group):
            flags.append(([(name,) for name in names], tf.cast(gaps, dtype)))
    order = [x.name for x in numbers] + [(x.name,) for x in numbers if x.scale.has_gaps]
    return side_by_side(scaled + flags, order)
