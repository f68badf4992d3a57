"""Fused equals unfused, on random graphs of ops that the pass may and may not see through."""

import math
from random import Random

import hypothesis
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import strategies as st

from tests.fusion.support import compare, fusion, whole_numbers
from tests.support import FLOATS, counting
from tf_onehot import multi_hot, one_hot, one_hot_columns


def as_bags(x):
    """Ragged, with the odd ids of each row."""
    kept = tf.equal(x % 2, 1)
    lengths = tf.reduce_sum(tf.cast(kept, tf.int64), 1)
    return tf.RaggedTensor.from_row_lengths(x[kept], lengths, validate=False)


def with_width(x, width):
    x.set_shape([*x.shape[:-1], width])
    return x


def grow(random, ids, numeric, dtype, lead, budget):
    """A tensor of shape [batch, *lead, width], and whether the pass should know what it is."""
    x = tf.reshape(tf.tile(ids, [1, math.prod(lead)]), [-1, *lead, 3]) + random.randint(-1, 40)
    depth, ignored = random.choice([120, 240]), random.choice([None, 2])
    options = {"dtype": dtype, "ignore_index": ignored}

    def part(lead=lead, dtype=dtype):
        return grow(random, ids, numeric, dtype, lead, budget - 1)

    def cast():
        inner, ok = part(dtype=random.choice(FLOATS))
        return tf.cast(inner, dtype), ok

    def flatten():
        inner, ok = part(lead=[*lead, 2])
        by_shape = tf.concat([tf.shape(inner)[:-2], [2 * inner.shape[-1]]], 0)
        shape = random.choice([by_shape, [-1, *lead, 2 * inner.shape[-1]]])
        result = tf.reshape(inner, shape)
        result.set_shape([None, *lead, 2 * inner.shape[-1]])
        return result, ok

    def concat():
        parts, oks = zip(*(part() for _ in range(random.randint(1, 3))), strict=True)
        if random.random() < 0.5:
            floats = tf.reshape(tf.tile(numeric, [1, math.prod(lead)]), [-1, *lead, 2])
            parts = [*parts[:1], tf.cast(floats, dtype), *parts[1:]]
        return tf.concat(parts, random.choice([-1, len(lead) + 1])), all(oks)

    def spoil():
        inner, _ = part()
        return random.choice(
            [inner * 2, inner[::-1], tf.cast(tf.cast(inner, bool), dtype) + 1]
        ), False

    leaves = [
        lambda: (one_hot(x[..., 0], depth, **options), True),
        lambda: (one_hot(x[..., 1], depth, 0.5, **options), True),
        lambda: (one_hot_columns(x, [depth, 5, 70], **options), True),
        lambda: (multi_hot(x, depth, **options), True),
        lambda: (multi_hot(x, depth, counts=True, **options), True),
        lambda: (multi_hot(x, depth, counts=True, weights=tf.cast(x % 4, dtype), **options), True),
        lambda: (tf.one_hot(x[..., 2], depth, dtype=dtype), True),
        lambda: (one_hot(x[..., 0], depth, 1, 0.25, **options), False),
    ]
    if not lead:
        bounds = {"minlength": depth, "maxlength": depth, "axis": -1}
        leaves += [
            lambda: (multi_hot(as_bags(x), 1600, counts=True, **options), True),
            lambda: (with_width(tf.cast(tf.math.bincount(abs(x), **bounds), dtype), depth), True),
        ]
    return random.choice(
        [cast, flatten, concat, concat, spoil, *leaves[:1]] if budget else leaves
    )()


@st.composite
def programs(draw):
    rows = draw(st.sampled_from([5, 1, 0]))
    ids = draw(st.lists(st.integers(-2, 250), min_size=3 * rows, max_size=3 * rows))
    return np.int32(ids).reshape(rows, 3), draw(st.integers(0, 2**32))


def check(ids, seed):
    dtype = Random(seed).choice([tf.float32, *FLOATS])
    facts = {}

    def encode(ids, numeric):
        random = Random(seed)
        lead = random.choice([[], [], [2]])
        encoding, facts["known"] = grow(random, ids, numeric, dtype, lead, random.randint(0, 3))
        return encoding, random

    def model(ids, numeric, matrix):
        encoding, random = encode(ids, numeric)
        result = random.choice([tf.matmul, lambda a, b: tf.tensordot(a, b, 1)])(encoding, matrix)
        facts["read twice"] = random.random() < 0.2
        return result + encoding[..., :1] if facts["read twice"] else result

    numeric = whole_numbers(len(ids), 2)
    with tf.Graph().as_default():
        width = encode(tf.constant(ids), tf.zeros(numeric.shape))[0].shape[-1]
    matrix = whole_numbers(width, 3, dtype=dtype)
    ran, left = compare(model, ids, numeric, matrix, known=seed % 4 == 0, stock=True)
    if facts["known"]:
        assert ran["Product"] == ran["ProductGradient"] == 1
        assert bool(left) == facts["read twice"] or len(ids) == 0
    hypothesis.event(f"fused: {'Product' in ran}")


@hypothesis.settings(max_examples=70)
@hypothesis.given(programs())
def test_values_and_gradients(program):
    check(*program)


@pytest.mark.slow
@hypothesis.settings(max_examples=1500)
@hypothesis.given(programs())
def test_values_and_gradients_at_length(program):
    check(*program)


def reshaped(ids, shape, matrix):
    encoding = tf.reshape(one_hot(ids, 120), shape)
    return tf.raw_ops.BatchMatMulV2(x=encoding, y=matrix), tf.shape(encoding)


@pytest.fixture(scope="module")
def reshapers():
    specs = [tf.TensorSpec(None, dtype) for dtype in (tf.int32, tf.int64, tf.float32)]
    both = []
    for fused in (False, True):
        both.append(tf.function(reshaped, specs, autograph=False))
        with fusion(fused), counting() as ran:
            both[-1](0, [1, -1], tf.ones([120, 1]))
    assert ran == {"Product": 1, "EncodedShape": 1}
    return both


@hypothesis.settings(max_examples=400)
@hypothesis.given(
    st.lists(st.integers(0, 3), max_size=2),
    st.lists(st.sampled_from([-1, -1, 0, 1, 2, 3, 40, 120, 240, -2, 2**62]), max_size=3),
)
def test_any_reshape_gives_the_same_result_or_an_error_in_both(reshapers, lead, shape):
    ids = np.resize(np.int32([119, 0, 41, -1, 80]), lead)
    outcomes = []
    for function in reshapers:
        try:
            width = tf.reshape(tf.zeros([*lead, 120]), np.int64(shape)).shape[-1:].num_elements()
        except tf.errors.InvalidArgumentError:
            width = 120
        try:
            with tf.device("CPU"):
                results = function(ids, np.int64(shape), whole_numbers(min(width, 2000), 2))
            outcomes.append([x.numpy().tolist() for x in results])
        except tf.errors.InvalidArgumentError:
            outcomes.append("refused")
    assert outcomes[0] == outcomes[1]
