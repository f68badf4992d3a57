"""One table of calls, which reaches every op and every path through its stock form.

Each goes through every mode, every place where a graph can run, `vectorized_map`, XLA's dynamic
sizes and the converters, and must equal the eager call. An op's own tests say what that should be.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_onehot import multi_hot, one_hot, one_hot_chars, one_hot_columns, to_indices
from tf_onehot._loss.class_sums import class_sums
from tf_onehot._loss.cross_entropy import cross_entropy
from tf_onehot._loss.extremes import extremes
from tf_onehot._loss.sums_and_entropy import sums_and_entropy
from tf_onehot._metric.best_class import best_class
from tf_onehot._metric.in_top import label_in_top
from tf_onehot._metric.tally import tally
from tf_onehot._product.parts import Part
from tf_onehot._product.product import columns_product
from tf_onehot._product.product import product as product_of
from tf_onehot._product.rows import row_gradient
from tf_onehot._table.binary_search import LOOK_UP
from tf_onehot.layers import OneHotTable

IDS = np.array([[0, 2], [-1, 1], [2, 2], [7, 0]], np.int32)


class Case(NamedTuple):
    op: str  # The one that must run.
    call: Callable  # Takes int32 ids of rank 2, and gives a dense tensor.
    two_columns: bool = False  # Whether the ids must be known to have those.
    is_portable: bool = True  # Sparse forms, strings and gradients need not convert.
    onnx_takes_no_ids: bool = True


def weighted(x, depth):
    """Id -1 weighs infinity, which must reach no cell."""
    return multi_hot(x, depth, counts=True, weights=24 / tf.cast(x + 1, tf.float32))


def as_ragged(x):
    size = tf.size(x)
    splits = tf.stack([0, 0, 0, tf.minimum(3, size), size, size])
    return tf.RaggedTensor.from_row_splits(tf.reshape(x, [-1]), splits, validate=False)


def product(x, dtype=tf.float32):
    return columns_product(x, [2, 3], 1, tf.constant(np.arange(20).reshape(5, 4), dtype))


def mixed_product(x, counts, depth=198):
    """Bags beside numeric features, as only the rewriter would give them."""
    bags, numbers = tf.cast(x, tf.int64), tf.cast(x, tf.float32)
    weights = numbers + 2 if counts else None
    parts = [Part("bags", bags, (depth,), 1, counts, None, weights), Part("numeric", numbers, (2,))]
    matrix = tf.constant(np.arange(4 * depth + 8).reshape(-1, 4), tf.float32)
    return product_of(parts, matrix, tf.TensorShape([None, 4]))


def product_gradient(x):
    with tf.GradientTape() as tape:
        tape.watch(matrix := tf.ones([100, 2]))
        result = columns_product(x, [2, 98], None, matrix)
    return tape.gradient(result, matrix, tf.cast(x, tf.float32))


def rows_of_gradient(x):
    """Made dense, since the two forms list other rows of zeros."""
    rows, sums = row_gradient([Part("columns", x, (20, 30))], tf.cast(x, tf.float32))
    return tf.math.unsorted_segment_sum(sums, rows, 50)


def loss(op, x, gradient=False):
    """Rounded, since sums agree only to rounding."""
    logits = tf.cast(tf.stack([x, x * x, 1 - x], -1), tf.float32) / 8
    with tf.GradientTape() as tape:
        tape.watch(logits)
        result = op(logits, tf.minimum(x, 2), ignored=[-1])
    return tf.floor(64 * (tape.gradient(result, logits) if gradient else result) + 0.3)


@tf.autograph.experimental.do_not_convert
def looked_up(x):
    known, ids = (tf.constant(each, tf.int64) for each in ([-1, 2, 7], [4, 0, 5]))
    return tf.cast(LOOK_UP((tf.cast(x, tf.int64), known, ids)), tf.float32)


TABLE = OneHotTable(bins={"b": [1]}, crosses={("a", "b"): 9})
TABLE.adapt({"a": [0, 2], "b": [0, 2]})


def smoothed(*args, **options):
    return cross_entropy(*args, **options, smoothing=0.25, class_weights=[2, 3])[0]


def softmax_sums(*args, **options):
    return class_sums(*args, **options, logits=True)


def both(*args, **options):
    sums, losses = sums_and_entropy(*args, **options, smoothing=0.25)
    return losses + sums[1, :, :1]


def scores(x):
    return tf.cast(tf.stack([x, 2 * x - 2, 1 - x], -1), tf.float32)


def in_top(x):
    return tf.cast(label_in_top(scores(x), tf.minimum(x, 2), ignored=[-1], k=2), tf.float32)


def tallied(x):
    weights = tf.cast(x + 2, tf.float32)
    return tally(tf.cast(x * x - 2, tf.int64), tf.minimum(x, 2), weights, tf.constant(3), [-1])


CASES = {
    "one_hot": Case("OneHot", lambda x: one_hot(x, 3, ignore_index=1)),
    "depth 0": Case("OneHot", lambda x: one_hot(x, 0)),
    "table": Case("OneHot", lambda x: one_hot(x, 3, 5, -2, dtype=tf.int8)),
    "table pieces": Case("OneHot", lambda x: one_hot(x * 99, 600, dtype=tf.float16)),
    "table pieces with a rest": Case("OneHot", lambda x: one_hot(x * 131, 263, dtype=tf.uint8)),
    "inner axis": Case("OneHot", lambda x: one_hot(x, 3, 0.75, 0.25, axis=1, dtype=tf.float16)),
    "marks": Case("MultiHot", lambda x: multi_hot(x, 3)),
    "marks at depth 0": Case("MultiHot", lambda x: multi_hot(x, 0)),
    "marks at rank 3": Case(
        "MultiHot", lambda x: multi_hot(tf.expand_dims(x, 1), 3, dtype=tf.bool)
    ),
    "one bag": Case("MultiHot", lambda x: multi_hot(tf.reshape(x, [-1]), 3, counts=True)),
    "counts": Case("MultiHot", lambda x: multi_hot(x, 50, counts=True)),
    "counts at rank 3": Case(
        "MultiHot", lambda x: multi_hot(tf.expand_dims(x, 0), 3, counts=True, dtype=tf.int16)
    ),
    "weights": Case("MultiHot", lambda x: weighted(x, 50)),
    "ragged": Case("MultiHot", lambda x: multi_hot(as_ragged(x), 3, counts=True)),
    "counts by segments": Case(
        "MultiHot", lambda x: multi_hot(x, 3, counts=True), two_columns=True
    ),
    "weights by segments": Case("MultiHot", lambda x: weighted(x, 3), two_columns=True),
    "columns": Case("OneHotColumns", lambda x: one_hot_columns(x, [2, 3]), two_columns=True),
    "half columns": Case(
        "OneHotColumns", lambda x: one_hot_columns(x, [0, 300], dtype=tf.float16), two_columns=True
    ),
    "no width": Case("OneHotColumns", lambda x: one_hot_columns(x, [0, 0]), two_columns=True),
    "many columns": Case(
        "OneHotColumns",
        lambda x: one_hot_columns(tf.tile(x, [1, 150]), [2, 3] * 150),
        two_columns=True,
    ),
    "product": Case("Product", product, two_columns=True),
    "product at rank 3": Case("Product", lambda x: product(x[None]), two_columns=True),
    "narrow product": Case("Product", lambda x: mixed_product(x, True, 3), two_columns=True),
    "product of marks": Case("Product", lambda x: mixed_product(x, False), two_columns=True),
    "product of sums": Case("Product", lambda x: mixed_product(x, True), two_columns=True),
    "half product": Case("Product", lambda x: product(x, tf.float16), two_columns=True),
    "product's gradient": Case(
        "ProductGradient", product_gradient, two_columns=True, is_portable=False
    ),
    "its rows": Case("RowGradient", rows_of_gradient, two_columns=True, is_portable=False),
    "cross-entropy": Case("CrossEntropy", lambda x: loss(smoothed, x), onnx_takes_no_ids=False),
    "cross-entropy's gradient": Case(
        "CrossEntropyGradient", lambda x: loss(smoothed, x, True), is_portable=False
    ),
    "class sums": Case("ClassSums", lambda x: loss(class_sums, x), onnx_takes_no_ids=False),
    "class sums' gradient": Case(
        "ClassSumsGradient", lambda x: loss(class_sums, x, True), is_portable=False
    ),
    "softmax sums": Case("ClassSums", lambda x: loss(softmax_sums, x), onnx_takes_no_ids=False),
    "softmax sums' gradient": Case(
        "ClassSumsGradient", lambda x: loss(softmax_sums, x, True), is_portable=False
    ),
    "sums and entropy": Case("SumsAndEntropy", lambda x: loss(both, x), onnx_takes_no_ids=False),
    "their gradient": Case(
        "SumsAndEntropyGradient", lambda x: loss(both, x, True), is_portable=False
    ),
    "best class": Case(
        "BestClass", lambda x: tf.cast(best_class(scores(x)), tf.float32), onnx_takes_no_ids=False
    ),
    "to_indices": Case(
        "BestClass", lambda x: to_indices(scores(x), depths=[1, 2]), onnx_takes_no_ids=False
    ),
    "in the top": Case("LabelInTop", in_top, onnx_takes_no_ids=False),
    "tally": Case("Tally", tallied, onnx_takes_no_ids=False),
    "extremes": Case("Extremes", lambda x: loss(extremes, x), onnx_takes_no_ids=False),
    "look up": Case("LookUp", looked_up),
    "raw columns": Case(
        "EncodeTable", lambda x: TABLE({"a": x[:, 0], "b": x[:, 1]}), two_columns=True
    ),
    "strings": Case(
        "OneHotChars", lambda x: one_hot_chars(tf.as_string(x), "-12", length=2), is_portable=False
    ),
    "strict": Case("FirstBadId", lambda x: one_hot(x, 9, strict=True, ignore_index=-1)),
    "sparse ids": Case(
        "GroupByRow", lambda x: multi_hot(tf.sparse.from_dense(x), 3), is_portable=False
    ),
    "sparse counts": Case(
        "CountBags", lambda x: multi_hot(x, 3, counts=True, sparse=True).values, is_portable=False
    ),
}
PORTABLE = [name for name, case in CASES.items() if case.is_portable]
# The first for each op.
ONE_OF_EACH = list({case.op: name for name, case in reversed(CASES.items())}.values())
