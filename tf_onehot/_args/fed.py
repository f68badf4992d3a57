"""Finds what a Keras model was fed eagerly, where no graph records the cast that it made.

Keras has no hook before that cast. But the models are still being called, so their arguments
are on the stack, and the one in question is known by its values.
"""

import itertools
import math
from typing import Any

import numpy as np
import tensorflow as tf

from .._runtime.callers import model_arguments
from .inputs import EXACT_BELOW, REALS, is_symbolic

_TYPES = {dtype.name for dtype in REALS}


def _may_be_changed(array: np.ndarray, dtype: tf.DType) -> bool:
    """Whether `array` has a NaN, or a number too large for its own float type or for `dtype`."""
    if array.dtype.kind in "biu" and dtype.is_integer:
        return bool((array.astype(dtype.as_numpy_dtype) != array).any())
    limit = min(EXACT_BELOW.get(x.name, 2**31) for x in (array.dtype, dtype))
    wide = array.astype(np.float64)
    return not (np.abs(wide) < limit).all() or (dtype.is_unsigned and bool((wide < 0).any()))


def _is_real_array(given: Any) -> bool:
    """Whether `given` is an array, a column or a dense tensor, of real numbers."""
    is_real = getattr(getattr(given, "dtype", None), "name", None) in _TYPES
    has_values = not (is_symbolic(given) or tf.is_symbolic_tensor(given))
    return is_real and has_values and hasattr(given, "__array__")


def _casts_to(array: np.ndarray, x: tf.Tensor) -> bool:
    return tf.cast(tf.constant(array), x.dtype).numpy().tobytes() == x.numpy().tobytes()


def input_before_cast(x: tf.Tensor, always: bool = False) -> tf.Tensor | None:
    """What a model cast to make the eager `x`: `always`, or if an id may have been lost."""
    if not tf.executing_eagerly():  # A constant in a graph.
        return None
    size = x.shape.num_elements()
    uncast = model_arguments(before_casts=True) if always else ()
    for arguments in itertools.chain(model_arguments(before_casts=False), uncast):
        arrays = [a for a in filter(_is_real_array, arguments) if math.prod(a.shape) == size]
        for other in arrays:
            if other.dtype.name == x.dtype.name:
                continue
            array = np.asarray(other)
            if (always or _may_be_changed(array, x.dtype)) and _casts_to(array, x):
                # If two fit, there is no telling.
                is_alone = sum(_casts_to(np.asarray(given), x) for given in arrays) == 1
                return tf.constant(array.reshape(x.shape)) if is_alone else None
    return None
