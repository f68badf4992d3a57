"""The encoders in plain Python and NumPy, one id at a time."""

import math

import numpy as np


def class_of(value, depth, ignore_index=None):
    """The class that one id lights, or None."""
    value = value.item()
    if isinstance(value, float) and not (math.isfinite(value) and value.is_integer()):
        return None
    return int(value) if 0 <= value < depth and value != ignore_index else None


def first_bad(ids, depths, ignore_index=None):
    """The position of the first id that `strict` refuses, or None."""
    depths = np.broadcast_to(depths, ids.shape)
    for at in np.ndindex(ids.shape):
        if class_of(ids[at], int(depths[at])) is None and ids[at].item() != ignore_index:
            return at
    return None


def one_hot(ids, depth, on=1, off=0, axis=-1, dtype=np.float32, ignore_index=None):
    ids = np.asarray(ids)
    result = np.full((*ids.shape, depth), off, dtype)
    for at in np.ndindex(ids.shape):
        if (j := class_of(ids[at], depth, ignore_index)) is not None:
            result[(*at, j)] = on
    return np.moveaxis(result, -1, axis)


def multi_hot(ids, depth, counts=False, weights=None, dtype=np.float32, ignore_index=None):
    ids = np.atleast_1d(ids)
    weights = np.ones(ids.shape) if weights is None else np.atleast_1d(weights)
    sums = np.zeros((*ids.shape[:-1], depth))
    for at in np.ndindex(ids.shape):
        if (j := class_of(ids[at], depth, ignore_index)) is not None:
            sums[(*at[:-1], j)] += float(weights[at])
    if not counts:
        sums = np.minimum(sums, 1)
    if np.issubdtype(dtype, np.integer):
        sums = np.clip(sums, np.iinfo(dtype).min, np.iinfo(dtype).max)
    with np.errstate(over="ignore"):
        return sums.astype(dtype)


def one_hot_columns(ids, depths, dtype=np.float32, ignore_index=None):
    ids = np.asarray(ids)
    blocks = [
        one_hot(ids[..., i], depth, dtype=dtype, ignore_index=ignore_index)
        for i, depth in enumerate(depths)
    ]
    return np.concatenate([np.zeros((*ids.shape[:-1], 0), dtype), *blocks], axis=-1)
