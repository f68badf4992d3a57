"""Fused equals unfused, on random graphs of ops that fusion may and may not see through."""

import itertools
import math
import re
from random import Random

import hypothesis
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import strategies as st

from tests.fusion.support import (
    assert_close,
    compare,
    fusion,
    stock_tensors,
    trace,
    unfused,
    whole_numbers,
    with_gradients,
    without_markers,
)
from tests.runtimes import on_litert, on_onnx
from tests.support import FLOATS, IS_OLD_TF
from tf_onehot import multi_hot, one_hot, one_hot_columns

DEPTH, UNITS, ROWS = 600, 3, 11


def as_bags(x):
    """Ragged, with the odd ids of each row."""
    kept = tf.equal(x % 2, 1)
    lengths = tf.reduce_sum(tf.cast(kept, tf.int64), 1)
    return tf.RaggedTensor.from_row_lengths(x[kept], lengths, validate=False)


def with_width(x, width):
    x.set_shape([*x.shape[:-1], width])
    return x


def grow(random, ids, numeric, dtype, lead, budget, floats):
    """A tensor of shape [batch, *lead, width], and whether fusion should know what it is."""
    x = tf.reshape(tf.tile(ids, [1, math.prod(lead)]), [-1, *lead, 3]) + random.randint(-1, 40)
    depth, ignored = random.choice([DEPTH, 2 * DEPTH]), random.choice([None, 2])
    options = {"dtype": dtype, "ignore_index": ignored}

    made = []

    def part(lead=lead, dtype=dtype):
        return grow(random, ids, numeric, dtype, lead, budget - 1, floats)

    def cast():
        inner, ok = part(dtype=random.choice(floats))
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
            numbers = tf.reshape(tf.tile(numeric, [1, math.prod(lead)]), [-1, *lead, 2])
            parts = [*parts[:1], tf.cast(numbers, dtype), *parts[1:]]
        return tf.concat(parts, random.choice([-1, len(lead) + 1])), all(oks)

    def times_features():
        inner, ok = part()
        return inner * tf.cast(tf.range(inner.shape[-1]) % 3, dtype), ok

    def in_a_function():
        return tf.function(lambda: made.append(part()) or made[0][0], autograph=False)(), made[0][1]

    def spoil():
        inner, _ = part()
        return random.choice(
            [inner * inner, inner[::-1], tf.cast(tf.cast(inner, bool), dtype) + 1]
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
            lambda: (multi_hot(as_bags(x), 8 * DEPTH, counts=True, **options), True),
            lambda: (multi_hot(as_bags(x), 8 * DEPTH, **options), True),
            lambda: (with_width(tf.cast(tf.math.bincount(abs(x), **bounds), dtype), depth), True),
        ]
    return random.choice(
        [cast, flatten, concat, concat, spoil, times_features, in_a_function, *leaves[:1]]
        if budget
        else leaves
    )()


@st.composite
def programs(draw):
    rows = draw(st.sampled_from([5, 1, 0]))
    ids = draw(st.lists(st.integers(-2, 250), min_size=3 * rows, max_size=3 * rows))
    return np.int32(ids).reshape(rows, 3), draw(st.integers(0, 2**32))


def build(ids, seed, floats=FLOATS):
    """A model, its arguments, and what is known of it."""
    dtype = Random(seed).choice([tf.float32, *floats])
    facts = {}

    def encode(ids, numeric):
        random = Random(seed)
        lead = random.choice([[], [], [2]])
        budget = random.randint(0, 3)
        encoding, facts["known"] = grow(random, ids, numeric, dtype, lead, budget, floats)
        facts["read twice"] = random.random() < 0.2
        return encoding, random

    def model(ids, numeric, matrix):
        encoding, random = encode(ids, numeric)
        result = random.choice([tf.matmul, lambda a, b: tf.tensordot(a, b, 1)])(encoding, matrix)
        return result + encoding[..., :1] if facts["read twice"] else result

    numeric = whole_numbers(len(ids), 2)
    with tf.Graph().as_default() as graph:
        width = encode(tf.constant(ids), tf.zeros(numeric.shape))[0].shape[-1]
    facts["ops"] = {op.type for op in graph.get_operations()}
    return model, [tf.constant(ids), numeric, whole_numbers(width, UNITS, dtype=dtype)], facts


def check(ids, seed):
    model, args, facts = build(ids, seed)
    ran, left = compare(model, *args, known=seed % 4 == 0, stock=True)
    if facts["known"]:
        assert ran["Product"] == ran["ProductGradient"] == 1
        assert bool(left) == facts["read twice"] or len(ids) == 0
    hypothesis.event(f"fused: {'Product' in ran}")


@hypothesis.settings(max_examples=20)
@hypothesis.example((np.zeros([0, 3], np.int32), 0))  # Weights in a batch known to be empty.
@hypothesis.given(programs())
def test_values_and_gradients(program):
    check(*program)


@pytest.mark.parametrize("known", [True, False])
def test_numbers_behind_a_factor_for_each_feature_get_their_gradient_alone(known):
    def model(ids, numeric, matrix):
        features = tf.concat([one_hot(ids, DEPTH), numeric], 1)
        return features * tf.range(DEPTH + 2.0) @ matrix

    args = tf.range(ROWS), whole_numbers(ROWS, 2), whole_numbers(DEPTH + 2, UNITS)
    compare(model, *args, known=known)
    concrete = trace(with_gradients(model), args, known)
    assert not [
        x for x in stock_tensors(concrete) if x[1] in ([ROWS, DEPTH + 2], [None, DEPTH + 2])
    ]


@pytest.mark.slow
@hypothesis.settings(max_examples=600)
@hypothesis.given(programs())
def test_values_and_gradients_at_length(program):
    check(*program)


def on_stock_kernels(function, args):
    concrete = trace(function, args, known=True)
    return without_markers(concrete)(*args), [shape for _, shape in stock_tensors(concrete)]


def under_xla(function, args):
    compiled = tf.function(function, jit_compile=True, autograph=False)
    # Before 2.22, TensorFlow leaves it to XLA to drop what is dead.
    stage = "optimized_hlo" if IS_OLD_TF else "hlo"
    text = compiled.experimental_get_compiler_ir(*args)(stage)
    shapes = [list(map(int, re.findall(r"\d+", x))) for x in re.findall(r"\w\[([\d,<=]+)\]", text)]
    return compiled(*args), shapes


def converted(convert):
    def run(function, args):
        """Every argument and result goes in one vector."""

        def flat(vector):
            pieces = tf.split(vector, [x.shape.num_elements() for x in args])
            given = [
                tf.cast(tf.reshape(x, y.shape), y.dtype) for x, y in zip(pieces, args, strict=True)
            ]
            return tf.concat([tf.reshape(x, [-1]) for x in function(*given)], 0)

        vector = np.concatenate([np.float32(x).ravel() for x in args])
        call, like = convert(flat, tf.TensorSpec(vector.shape)), function(*args)
        pieces = tf.split(call(vector), [x.shape.num_elements() for x in like])
        return [tf.reshape(x, y.shape) for x, y in zip(pieces, like, strict=True)], call.shapes()

    return run


RUNTIMES = {
    "stock": (on_stock_kernels, FLOATS),
    "xla": (under_xla, FLOATS),
    "litert": (converted(on_litert), [tf.float32]),
    "onnx": (converted(on_onnx), [tf.float32]),
}


def fusable(floats, count):
    """The first so many programs that need no encoding."""
    for seed in itertools.count():
        ids = np.random.default_rng(seed).integers(-2, 250, [ROWS, 3], np.int32)
        ids[::2, 1] = ids[::2, 0]
        model, args, facts = build(ids, seed, floats)
        if facts["known"] and not facts["read twice"]:
            yield seed, with_gradients(model), args
            if not (count := count - 1):
                return


@pytest.mark.parametrize("count", [6, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", RUNTIMES)
def test_every_runtime_agrees_and_holds_no_tensor_of_batch_by_depth(name, count):
    run, floats = RUNTIMES[name]
    for seed, function, args in fusable(floats, count):
        with fusion(stock=True):
            actual, shapes = run(function, args)
        assert_close(actual, unfused(function, *args))
        sizes = {math.prod(size or 1 for size in shape) for shape in shapes if shape != None}  # noqa: E711
        matrix = args[2].shape.num_elements()
        large = [
            n for n in sizes if n % ROWS == 0 and n >= ROWS * DEPTH and not 0 <= n - matrix < 999
        ]
        assert not large, seed
