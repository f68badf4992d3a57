"""A fused dropout drops cells as the unfused one would, and all that follows agrees on which."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.fusion.support import fusion, trace, without_markers
from tests.support import FLOATS, counting, crossed
from tf_onehot import explain, layers, multi_hot, one_hot, one_hot_columns

DEPTH, RATE, SEED = 400, 0.25, tf.constant([1, 2])
IDS = tf.constant(np.resize([[3, 3], [0, 399], [-1, 5], [7, 400]], [600, 2]), tf.int32)
NUMERIC = tf.constant(np.resize([[1.0, 2], [3, -1], [2, 2]], [600, 2]), tf.float32)

ENCODINGS = {
    "one_hot": lambda x, d: one_hot(x, DEPTH, 3.0),
    "columns": lambda x, d: one_hot_columns(
        tf.cast(x, tf.float32) / 3, [DEPTH] * 2, ignore_index=0
    ),
    "marks": lambda x, d: multi_hot(x, DEPTH),
    "sums": lambda x, d: multi_hot(x, DEPTH, counts=True, weights=d),
    "ragged": lambda x, d: multi_hot(
        tf.RaggedTensor.from_uniform_row_length(tf.reshape(x, [-1]), 2, validate=False), 3200
    ),
    "with numbers": lambda x, d: tf.concat([d, multi_hot(x, DEPTH), d * 2], -1),
    "flattened": lambda x, d: tf.reshape(
        tf.concat([one_hot(x, DEPTH), d[..., None]], -1), [-1, 2 * DEPTH + 2]
    ),
}


def drop(x, seed, rate=RATE):
    return tf.nn.experimental.stateless_dropout(x, rate, seed)


def revealed(encode, mode="graph"):
    """The dropped encoding, as its product with the identity, and each gradient of that."""
    width = encode(IDS, NUMERIC).shape[-1]

    def function(x, d, w, upstream, seed):
        with tf.GradientTape() as tape:
            tape.watch([d, w])
            result = tf.tensordot(drop(encode(x, d), seed), w, 1)
        return [result, *tape.gradient(result, [d, w], upstream, "zero")]

    upstream = np.random.default_rng(0).integers(-3, 4, encode(IDS, NUMERIC).shape)
    args = IDS, NUMERIC, tf.eye(width), tf.cast(upstream, tf.float32)
    assert all(each.fused and not each.reason for each in explain(function, *args, SEED))
    call = (
        tf.function(function, jit_compile=True) if mode == "xla" else trace(function, [*args, SEED])
    )
    call = without_markers(call) if mode == "stock" else call
    return lambda seed: call(*args, tf.constant(seed)), args[-1]


@crossed(name=ENCODINGS, mode=["graph", "xla", "stock"])
def test_cells_are_dropped_whole_at_the_rate_and_gradients_use_the_same_mask(name, mode):
    call, upstream = revealed(encode := ENCODINGS[name], mode)
    (dropped, *gradients), whole = call([1, 2]), encode(IDS, NUMERIC).numpy()
    kept = dropped.numpy() != 0
    np.testing.assert_allclose(dropped, np.where(kept, whole / (1 - RATE), 0), rtol=1e-6)
    count = np.count_nonzero(whole)
    assert abs(kept.sum() / count - (1 - RATE)) < 4 * np.sqrt(RATE * (1 - RATE) / count)

    with tf.GradientTape() as tape:
        tape.watch([NUMERIC, matrix := tf.eye(whole.shape[-1])])
        result = tf.tensordot(encode(IDS, NUMERIC) * (kept / np.float32(1 - RATE)), matrix, 1)
    expected = tape.gradient(result, [NUMERIC, matrix], upstream, "zero")
    for got, wanted in zip(gradients, expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-3)
    assert np.array_equal(call([1, 2])[0], dropped) and not np.array_equal(call([1, 3])[0], dropped)


@pytest.mark.parametrize("dtype", FLOATS, ids=lambda dtype: dtype.name)
def test_the_share_is_stocks_and_rows_columns_and_seeds_are_independent(dtype):
    ids, matrix = (
        tf.zeros([10**5, 2], tf.int32),
        tf.cast(tf.one_hot([0, DEPTH], 2 * DEPTH, axis=0), dtype),
    )
    call = tf.function(
        lambda s: drop(one_hot_columns(ids, [DEPTH] * 2, dtype=dtype), s, 0.1) @ matrix
    )
    with counting() as ran:
        first, second = (np.float32(call(tf.constant([0, n]))) != 0 for n in (0, 1))
    assert ran == {"Product": 2}
    stock = np.float32(drop(tf.ones([10**6], dtype), SEED, 0.1)) != 0
    assert abs(first.mean() - stock.mean()) < 0.003
    draws = [first[1:, 0], first[1:, 1], first[:-1, 0], second[1:, 0], second[:-1, 1]]
    assert np.abs(np.corrcoef(draws) - np.eye(5)).max() < 0.015


@pytest.mark.parametrize(
    "other",
    [
        lambda e, w: tf.identity(e),
        lambda e, w: e @ (w * 1),
        lambda e, w: tf.custom_gradient(lambda y: (y, lambda g: g))(e @ w),
    ],
    ids=["no product", "another product", "a custom gradient"],
)
def test_every_reader_of_one_dropout_sees_one_mask(other):
    def both(x, w):
        dropped = drop(multi_hot(x, DEPTH), SEED)
        return dropped @ w, other(dropped, w)

    first, second = tf.function(both)(IDS, tf.eye(DEPTH))
    assert np.array_equal(first, second) and 0 < np.count_nonzero(first) < 750


def recomputed(x, w):
    return tf.recompute_grad(lambda e, w: drop(e, [1, 2]) @ w + 0)(multi_hot(x, DEPTH), w)


def recomputed_with_its_encoder(x, w):
    def with_a_spare_result(w):
        return (y := drop(multi_hot(x, DEPTH), [1, 2]) @ w) + 0, y

    return tf.recompute_grad(with_a_spare_result)(w)[0]


def recomputed_by_hand(x, w):
    def dropped():
        return drop(multi_hot(x, DEPTH), [1, 2])

    return tf.custom_gradient(
        lambda w: (dropped() @ w + 0, lambda g: tf.matmul(dropped(), g, transpose_a=True))
    )(w)


def from_a_closure(x, w):
    dropped = drop(multi_hot(x, DEPTH), SEED)

    @tf.custom_gradient
    def attach(y, w):
        return y, lambda g: (None, tf.matmul(dropped, g, transpose_a=True))

    return attach(dropped @ w + 0, w)


@pytest.mark.parametrize("place", ["inside", "outside", "around a branch"])
@pytest.mark.parametrize(
    "layer", [recomputed, recomputed_with_its_encoder, recomputed_by_hand, from_a_closure]
)
def test_a_custom_gradient_sees_the_same_mask(layer, place):
    def forward(x, w):
        if place == "around a branch":
            return tf.cond(x[0, 0] > 0, lambda: layer(x, w), lambda: w[:1])
        return layer(x, w)

    def both(x, w):
        with tf.GradientTape() as tape:
            tape.watch(w)
            dropped = (tf.function(forward) if place == "outside" else forward)(x, w)
        return dropped, tape.gradient(dropped, w)

    dropped, gradient = (both if place == "outside" else tf.function(both))(IDS, tf.eye(DEPTH))
    np.testing.assert_allclose(gradient[:, 0], tf.reduce_sum(dropped, 0), rtol=1e-5)


def test_a_custom_gradient_that_only_follows_is_not_in_the_way():
    call = tf.function(lambda x, w: tf.nn.silu(drop(multi_hot(x, DEPTH), SEED) @ w))
    with counting() as ran:
        call(IDS, tf.eye(DEPTH))
    assert ran == {"Product": 1}


def test_a_noise_shape_that_is_known_only_at_run_time_holds():
    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.int32)])
    def call(x, rows):
        dropped = tf.nn.experimental.stateless_dropout(
            one_hot(x, DEPTH), 0.5, SEED, noise_shape=[rows, DEPTH]
        )
        return dropped @ tf.ones([DEPTH, 1])

    assert len(np.unique(call(tf.zeros([99], tf.int32), 1))) == 1


def test_with_the_tape_outside():
    matrix = tf.Variable(tf.eye(DEPTH + 4))
    call = tf.function(lambda d: drop(ENCODINGS["with numbers"](IDS, d), SEED) @ matrix)
    with counting() as ran, tf.GradientTape() as tape:
        dropped = call(NUMERIC)
        gradient = tape.gradient(dropped, matrix)
    assert ran == {"Product": 1, "ProductGradient": 1}
    np.testing.assert_allclose(gradient[:, 0], tf.reduce_sum(dropped, 0), rtol=1e-5)


@pytest.mark.parametrize("jit", [False, True])
def test_keras_trains_with_a_new_mask_for_each_step_and_predicts_with_none(jit):
    """Any tensor of batch by depth would take a terabyte."""
    keras.utils.set_random_seed(0)
    ids = keras.Input([1], dtype="int32")
    trained = keras.layers.Flatten()(keras.layers.Embedding(2, 1)(ids))
    joined = keras.layers.Concatenate()([layers.OneHotColumns([2**20])(ids), trained])
    model = keras.Model(ids, keras.layers.Dense(1)(keras.layers.Dropout(0.5)(joined)))
    model.compile(keras.optimizers.SGD(0.2), "mse", jit_compile=jit)
    x = np.int32(np.arange(2**18)[:, None] % 2)
    with fusion():
        losses = [model.train_on_batch(x, np.float32(x)) for _ in range(25)]
        predicted = model.predict_on_batch(x)
        noisy = tf.function(lambda x: model(x, training=True), jit_compile=jit)
        assert not np.array_equal(noisy(x), noisy(x))
    assert losses[-1] < losses[0] / 2
    assert len(np.unique(predicted)) == 2 and predicted[1] - predicted[0] > 0.4


@pytest.mark.parametrize("is_known", [True, False])
def test_a_jacobian_has_the_mask_of_the_forward_pass(is_known):
    def both(x, d):
        with tf.GradientTape() as tape:
            tape.watch(d)
            result = drop(tf.concat([d, multi_hot(x, DEPTH)], 1), SEED) @ tf.eye(DEPTH + 2, 2)
        return result, tf.linalg.diag_part(tape.batch_jacobian(result, d))

    args = IDS[:20], tf.ones([20, 2])
    result, slopes = trace(both, args, is_known)(*args)
    assert np.array_equal(result, slopes) and 0 < np.count_nonzero(result) < 40
