"""Seeded random calls, valid and invalid, against the reference."""

import collections

import numpy as np
import pytest
import tensorflow as tf

import tf_onehot
from tests import reference
from tests.support import HAS_LIBRARY, ID_TYPES, VALUE_TYPES, assert_canonical, assert_same
from tf_onehot import raw_ops

EXTREMES = [-1, -129, 255, 256, 2**15, 2**31, 2**32 + 1, -(2**63), 2**63 - 1]
FRACTIONS = [0.5, 1.25, -0.0, np.nan, np.inf, -np.inf]
ERRORS = (TypeError, ValueError, tf.errors.InvalidArgumentError)


class Call:
    """Draws one call. Whatever makes it invalid is noted in `faults`."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.faults = []
        self.xla_refuses = False
        self.raw = self.chance(0.4) and HAS_LIBRARY
        self.strict = not self.raw and self.chance(0.15)
        self.sparse = not self.raw and self.chance(0.1)
        self.dtype = self.pick(VALUE_TYPES).as_numpy_dtype
        self.ignore_index = self.pick([None, None, 0, 2, -1, 255, 2**32 + 1])
        self.shape = [int(n) for n in rng.integers(5, size=rng.integers(5))]
        if self.shape and self.chance(0.04):
            self.shape = [int(rng.integers(100, 1500)), int(rng.integers(1, 4))][
                :: self.pick([1, -1])
            ]

    def chance(self, p):
        return self.rng.random() < p

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def fault(self, name):
        if happens := self.chance(0.04):
            self.faults.append(name)
        return happens

    def depth(self):
        if self.fault("depth"):
            return self.pick([-1, -(2**31), [2]] + ([] if self.raw else [2**32 + 2, 2.0]))
        return int(self.rng.integers(self.pick([4, 12, 40, 300])))

    def ids(self):
        ids = self.rng.integers(self.pick([2, 6, 300]), size=self.shape)
        dtype = self.pick(ID_TYPES)
        for odd in [EXTREMES, FRACTIONS][: 1 + dtype.is_floating]:
            ids = np.where(
                self.rng.random(self.shape) < 0.05, self.rng.choice(odd, self.shape), ids
            )
        with np.errstate(over="ignore"):
            return ids.astype(np.complex64 if self.fault("id type") else dtype.as_numpy_dtype)

    def options(self, ids, depths):
        if self.raw:
            return {"ignore_index": self.ignore_index}
        if (
            self.strict
            and not self.faults
            and reference.first_bad(ids, depths, self.ignore_index) is not None
        ):
            self.faults.append("strict")
        return {"ignore_index": self.ignore_index, "strict": self.strict, "sparse": self.sparse}

    def one_hot(self):
        ids, depth, rank = self.ids(), self.depth(), len(self.shape)
        axis = int(self.rng.integers(-rank - 1, rank + 1))
        if self.fault("axis"):
            axis = self.pick([rank + 1, -rank - 2, 2**32])
        on, off = np.array([3, 0 if self.sparse else self.pick([0, 2])]).astype(self.dtype)
        values = [tf.constant(np.array(x)) for x in ([on] if self.fault("on") else on, off)]
        encode = raw_ops.tf_onehot_one_hot if self.raw else tf_onehot.one_hot
        options = self.options(ids, depth)
        return (
            lambda: encode(tf.constant(ids), depth, *values, axis, **options),
            lambda: reference.one_hot(ids, depth, on, off, axis, self.dtype, self.ignore_index),
        )

    def multi_hot(self):
        ids, depth, counts, weights = self.ids(), self.depth(), self.chance(0.6), None
        if counts and self.chance(0.5):
            shape = [*self.shape, 2] if self.fault("weights") else self.shape
            weights = np.asarray(self.rng.integers(-9, 9, size=shape))
            counts = not self.fault("counts")
        options = {"counts": counts, **self.options(ids, depth)}
        bags, splits = [Ellipsis], None
        if ids.ndim == 1 and self.chance(0.7):
            splits = np.sort(
                [0, len(ids), *self.rng.integers(len(ids) + 1, size=self.rng.integers(4))]
            )
            bags = list(map(slice, splits, splits[1:]))
            if self.fault("splits"):
                splits[self.rng.integers(len(splits))] = self.pick([-1, len(ids) + 1, 2**40])
            # The check of ragged weights needs a result that can hold NaN.
            self.xla_refuses = weights is not None and np.dtype(self.dtype).kind in "biu"

        def call():
            if self.raw:
                floats = [] if weights is None else [tf.cast(weights, self.pick(ID_TYPES[-4:]))]
                lists = ([] if splits is None else [tf.constant(splits)], floats)
                return raw_ops.tf_onehot_multi_hot(
                    tf.constant(ids), depth, *lists, T=self.dtype, **options
                )
            x, w = (
                x if x is None or splits is None else tf.RaggedTensor.from_row_splits(x, splits)
                for x in (ids, weights)
            )
            return tf_onehot.multi_hot(x, depth, weights=w, dtype=self.dtype, **options)

        def expected():
            rows = [
                reference.multi_hot(
                    ids[bag],
                    depth,
                    counts,
                    None if weights is None else weights[bag],
                    self.dtype,
                    self.ignore_index,
                )
                for bag in bags
            ]
            return rows[0] if splits is None else np.stack(rows)

        return call, expected

    def columns(self):
        self.shape = self.shape if self.shape and self.shape[-1] < 5 else [*self.shape[::-1], 2]
        ids = self.ids()
        depths = self.rng.integers(
            self.pick([4, 40]), size=self.shape[-1] + self.fault("columns")
        ).tolist()
        if depths and self.fault("depths"):
            depths[-1] = self.pick([-1, 2**31])
        options = {"T" if self.raw else "dtype": self.dtype, **self.options(ids, depths)}
        encode = raw_ops.tf_onehot_one_hot_columns if self.raw else tf_onehot.one_hot_columns
        return (
            lambda: encode(tf.constant(ids), depths, **options),
            lambda: reference.one_hot_columns(ids, depths, self.dtype, self.ignore_index),
        )


def check(seed):
    """Returns the call's kind."""
    call = Call(seed)
    draw = call.pick([call.one_hot, call.one_hot, call.multi_hot, call.columns])
    actual, expected = draw()
    if not call.raw and call.chance(0.01):
        xla = not (call.sparse or call.strict or call.faults) and call.chance(0.3)
        actual = tf.function(actual, autograph=False, jit_compile=xla)
        if xla and call.xla_refuses:
            call.faults.append("XLA")
    if call.faults:
        with pytest.raises(ERRORS):
            actual()
    else:
        (assert_canonical if call.sparse else assert_same)(actual(), expected())
    return draw.__name__, "raw" if call.raw else "wrapper", "invalid" if call.faults else "valid"


@pytest.mark.parametrize("calls", [3000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_random_calls_match_the_reference_or_are_refused(calls):
    kinds = collections.Counter()
    with tf.device("CPU"):
        for seed in range(calls):
            try:
                kinds[check(seed)] += 1
            except BaseException:
                print(f"check({seed}) failed")
                raise
    assert len(kinds) == (12 if HAS_LIBRARY else 6) and min(kinds.values()) > calls / 200, kinds
