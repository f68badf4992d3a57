"""On a GPU, nothing as large as the ids or the result crosses to the host."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

import tf_onehot
from tests.mock_gpu.placement import place
from tests.support import ID_TYPES, name_of
from tf_onehot import (
    layers,
    losses,
    metrics,
    multi_hot,
    one_hot,
    one_hot_chars,
    one_hot_columns,
    optimizers,
    to_indices,
)
from tf_onehot._product.parts import Part
from tf_onehot._product.rows import row_gradient
from tf_onehot._update.update import new_rows, without_padding_rows

pytestmark = pytest.mark.gpu

ROWS = 200
IDS = np.arange(2 * ROWS).reshape(ROWS, 2) % 7
WEIGHTS, CHANCES = np.ones((ROWS, 2), np.float32), np.full((ROWS, 2, 9), 1 / 9, np.float32)
STRINGS = np.array([b"AC"] * ROWS, object)
# These may go where their input is, and copy nothing.
PLUMBING = {"_Arg", "_Retval", "Const", "Identity", "NoOp", "Shape", "Size", "Switch"}


def with_gradient(function):
    def both(ids, trained):
        with tf.GradientTape() as tape:
            tape.watch(trained)
            total = tf.reduce_sum(tf.square(result := function(ids, trained)))
        return result, tf.convert_to_tensor(tape.gradient(total, trained))

    return both


def ragged(x):
    splits = tf.range(0, tf.size(x, tf.int64) + 1, 2)
    return tf.RaggedTensor.from_row_splits(tf.reshape(x, [-1]), splits, validate=False)


def sparse(x):
    places = tf.where(tf.ones(tf.shape(x), tf.bool))
    return tf.SparseTensor(places, tf.reshape(x, [-1]), tf.shape(x, tf.int64))


with tf.device("CPU"):
    DENSE = layers.OneHotDense([9, 9], 4, use_bias=False)
    DENSE.build(None)


def through_dense(ids, kernel):
    return DENSE.stateless_call([tf.ensure_shape(kernel, [18, 4])], [], ids)[0]


def masked(layer):
    return lambda x: (result := layer(x), result._keras_mask)


def bags(ids, weights=None, **options):
    return multi_hot(ids, 9, counts=True, weights=weights, **options)


def fused(encode, width=3200):
    def product(ids, matrix):
        return encode(ids) @ tf.ensure_shape(matrix, [width, 2])

    return [with_gradient(product), np.ones((width, 2), np.float32)]


def through_fused_head(ids, hidden):
    loss = losses.SparseCategoricalCrossentropy(True, **SMOOTH, fuse=True)
    return loss(ids, tf.ensure_shape(hidden, [None, None, 9]) @ tf.ones([9, 9]))


def counted(make, *args, **options):
    with tf.device("CPU"):
        metric = make(*args, ignore_class=1, **options)
    return [lambda *batch: metric._figure(metric._sums_of(*batch, [1])), CHANCES, WEIGHTS]


def stepped(rule, ids, upstream):
    """An optimizer's stock form, less the variables, which `place` cannot hold."""
    rows, sums = row_gradient([Part("columns", ids, (1600, 1600))], upstream)
    matrices, count = {"adam": (3, 4), "adagrad": (2, 2), "ftrl": (3, 5)}[rule]
    return without_padding_rows(rows), new_rows(
        rule, sums, [tf.constant(0.5)] * count, [sums + 1] * matrices
    )


VOID = {"ignore_class": 1}
SMOOTH = {"label_smoothing": 0.1, "class_weight": {2: 3}, **VOID}
# Each is named after what it calls, takes the ids, and then any other arrays.
ON_IDS = {
    "one_hot": [lambda x: one_hot(x, 9, dtype=tf.uint8)],
    "one_hot, strict": [lambda x: one_hot(x, 9, strict=True, ignore_index=-1)],
    "one_hot, sparse": [lambda x: one_hot(x, 9, axis=1, sparse=True, ignore_index=1)],
    "one_hot, ragged and sparse": [lambda x: one_hot(ragged(x), 9, sparse=True)],
    "one_hot_columns, strict": [lambda x: one_hot_columns(x, [9, 9], strict=True)],
    "one_hot_columns, sparse": [lambda x: one_hot_columns(x, [9, 9], sparse=True)],
    "multi_hot, ragged and strict": [lambda x: multi_hot(ragged(x), 9, strict=True)],
    "multi_hot, of sparse ids": [lambda x: multi_hot(sparse(x), 9, strict=True)],
    "multi_hot, sparse counts": [lambda x: bags(x, sparse=True)],
    "multi_hot, sparse sums": [lambda x, w: bags(ragged(x), ragged(w), sparse=True), WEIGHTS],
    "multi_hot, weights": [with_gradient(bags), WEIGHTS],
    "multi_hot, ragged weights": [with_gradient(lambda x, w: bags(ragged(x), ragged(w))), WEIGHTS],
    "ones": [lambda x: tf_onehot.ones(tf.shape(x))],
    "to_indices": [lambda x: to_indices(one_hot(x, 9))],
    "to_indices, columns": [lambda x: to_indices(one_hot_columns(x, [9, 9]), depths=[9, 9])],
    "to_indices, sparse": [lambda x: to_indices(one_hot(x, 9, sparse=True))],
    "OneHot": [masked(layers.OneHot(9, ignore_index=0, mask=True))],
    "CategoryEncoding": [layers.CategoryEncoding(9, "count")],
    "OneHotColumns": [layers.OneHotColumns([9, 9])],
    "OneHotDense": [with_gradient(through_dense), np.ones((18, 4), np.float32)],
    "one_hot_columns, fused": fused(lambda x: one_hot_columns(x, [1600] * 2)),
    "one_hot_columns, fused and narrow": fused(lambda x: one_hot_columns(x, [20] * 2), 40),
    "one_hot, fused and flattened": fused(lambda x: tf.reshape(one_hot(x, 1600), [-1, 3200])),
    "multi_hot, fused": fused(lambda x: multi_hot(x, 3200)),
    "multi_hot, fused and ragged": fused(lambda x: multi_hot(ragged(x), 3200)),
    "multi_hot, fused with dropout": fused(
        lambda x: tf.nn.experimental.stateless_dropout(multi_hot(x, 3200), 0.5, [1, 2])
    ),
    "LazyAdam": [lambda x, w: stepped("adam", x, w), WEIGHTS],
    "LazyAdagrad": [lambda x, w: stepped("adagrad", x, w), WEIGHTS],
    "LazyFtrl": [lambda x, w: stepped("ftrl", x, w), WEIGHTS],
    "SparseCategoricalCrossentropy": [
        with_gradient(losses.SparseCategoricalCrossentropy(True, **SMOOTH)),
        CHANCES,
    ],
    "SparseCategoricalCrossentropy, fused": [with_gradient(through_fused_head), CHANCES],
    "sparse_categorical_crossentropy": [
        with_gradient(lambda y, p: losses.sparse_categorical_crossentropy(y, p, axis=1, **SMOOTH)),
        CHANCES.transpose(0, 2, 1),
    ],
    "SparseDice": [with_gradient(losses.SparseDice(True, **VOID)), CHANCES],
    "sparse_dice": [with_gradient(losses.sparse_dice), CHANCES],
    "SparseDiceCrossentropy": [
        with_gradient(losses.SparseDiceCrossentropy(True, [1, 3], class_weight={0: 0})),
        CHANCES,
    ],
    "SparseCategoricalAccuracy": counted(metrics.SparseCategoricalAccuracy, k=2, axis=2),
    "Perplexity": counted(metrics.Perplexity, from_logits=True),
    "IoU": counted(metrics.IoU, 9),
    "F1Score": counted(metrics.F1Score, 9),
}
ON_STRINGS = {
    "one_hot_chars": lambda x: one_hot_chars(x, "AC", length=3, strict=True, dtype=tf.uint8),
    "OneHotChars": masked(layers.OneHotChars("AC", mask=True)),
    "OneHotTable": lambda x: TABLE({"a": x, "b": tf.strings.length(x)}),
    "TableEmbedding": lambda x: EMBEDDING.stateless_call(
        [tf.ones([3, 2])], [], {"a": x, "b": tf.strings.to_hash_bucket_fast(x, 3)}
    )[0],
}
TABLE = layers.OneHotTable({"a": ["AC"], "b": [1, 2]})
with tf.device("CPU"):
    (EMBEDDING := layers.TableEmbedding(TABLE, 2)).build(None)


def large(placement):
    return {edge: size for edge, size in placement.to_host.items() if size >= ROWS}


def test_every_public_name_is_here():
    public = {*tf_onehot.__all__, *layers.__all__, *losses.__all__, *metrics.__all__}
    public |= set(optimizers.__all__)
    no_ops = {
        "accelerate",
        "explain",
        "grow",
        "kernel_runs",
        "release_memory",
        "layers",
        "losses",
        "metrics",
        "optimizers",
        "raw_ops",
    }
    assert {name.partition(",")[0] for name in ON_IDS | ON_STRINGS} == public - no_ops


@pytest.mark.parametrize(
    ("dtype", "is_known"), [(np.int32, False), (np.uint8, True), (np.float32, False)]
)
@pytest.mark.parametrize("name", ON_IDS)
def test_calls_on_ids_stay_on_the_gpu(name, dtype, is_known):
    function, *arrays = ON_IDS[name]
    placement = place(function, IDS.astype(dtype), *arrays, shape_is_known=is_known)
    assert not large(placement) and placement.ops["CPU"] <= PLUMBING


@pytest.mark.parametrize("dtype", ID_TYPES, ids=name_of)
def test_strict_needs_no_soft_placement(dtype):
    tf.config.set_soft_device_placement(False)
    try:
        placement = place(ON_IDS["one_hot, strict"][0], IDS.astype(dtype.as_numpy_dtype))
    finally:
        tf.config.set_soft_device_placement(True)
    assert not large(placement) and "TfOnehot>OneHot" in placement.ops["GPU"]


@pytest.mark.parametrize("name", ON_STRINGS)
def test_strings_are_read_on_the_host_and_encoded_on_the_gpu(name):
    placement = place(ON_STRINGS[name], STRINGS, shape_is_known=False)
    assert not large(placement)
    assert placement.ops["GPU"] & {"GatherV2", "TfOnehot>OneHotColumns"}


def test_a_tensor_depth_adds_no_work_for_the_gpu():
    def ops(encode):
        placement = place(lambda x: encode(x, tf.shape(x)[0]), IDS, shape_is_known=False)
        assert not any(edge.startswith(("Cast", "Logical")) for edge in placement.to_host)
        return placement.ops["GPU"]

    assert not (ops(one_hot) - ops(tf.one_hot)) & {"SelectV2", "LogicalAnd", "LessEqual"}


@pytest.mark.parametrize(
    ("function", "edge"),
    [(tf.reduce_min, "to Min"), (lambda x: tf.cast(x, tf.int32) < 3, "Cast to Less")],
    ids=["an op with no GPU kernel", "an op that runs on the GPU's host"],
)
def test_a_copy_to_the_host_is_noticed(function, edge):
    ((name, size),) = large(place(function, IDS)).items()
    assert edge in name and size == IDS.size


def test_if_alone_keeps_int32_in_device_memory():
    """That is in TensorFlow's registry, and so the same on a real GPU."""
    registered = kernels.get_registered_kernels_for_op("StatelessIf").kernel
    (kernel,) = [each for each in registered if each.device_type in ("GPU", "DEFAULT")]
    assert list(kernel.host_memory_arg) == ["cond"]
