"""`explain` says what then happens, and why."""

import re

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from tests.fusion.support import fusion, trace, whole_numbers
from tests.fusion.test_rewrites import FUSED, LEFT_ALONE, NUMERIC
from tests.fusion.test_rewrites import IDS as SMALL_IDS
from tests.support import counting
from tf_onehot import explain, layers, one_hot, one_hot_columns

IDS, MATRIX = np.int32([[1, 2], [3, 4]]), tf.ones([1000, 2])
Dense, Dropout = keras.layers.Dense, keras.layers.Dropout


def model(*first):
    return keras.Sequential([keras.Input([2], dtype="int32"), *first, Dense(1)])


def columns(depth=500):
    return layers.OneHotColumns([depth] * 2)


def hot(x):
    return one_hot_columns(x, [500] * 2)


def in_a_branch(x):
    return tf.cond(x[0, 0] > 0, lambda: hot(x) @ MATRIX, lambda: tf.zeros([2, 2]))


def before_a_branch(x):
    e = hot(x)
    return tf.cond(x[0, 0] > 0, lambda: e @ MATRIX, lambda: tf.zeros([2, 2]))


def read_twice(x):
    return (e := hot(x)) @ MATRIX + e[:, :2]


CASES = {
    "fused": (lambda: model(columns(), Dropout(0.1)), True, "^$"),
    "OneHotDense": (lambda: model(layers.OneHotDense([500] * 2, 3)), True, "^$"),
    "in a branch": (lambda: in_a_branch, True, "^$"),
    "in another function": (lambda: lambda x: tf.function(hot)(x) @ MATRIX, True, "^$"),
    "in a compiled function": (
        lambda: lambda x: tf.function(hot, jit_compile=True)(x) @ MATRIX,
        False,
        "a function that is compiled",
    ),
    "a gradient for each batch": (
        lambda: lambda x: tf.matmul(one_hot(x, 1000), tf.ones([2, 2, 3]), transpose_a=True),
        False,
        "rank 2",
    ),
    "stock": (
        lambda: model(keras.layers.CategoryEncoding(1000)),
        False,
        r"accelerate\(fuse=True\)",
    ),
    "an op": (lambda: lambda x: tf.nn.relu(hot(x)) @ MATRIX, False, "a Relu reads it: put"),
    "a layer": (
        lambda: model(columns(), keras.layers.BatchNormalization(name="scale")),
        False,
        "^a BatchNormalization layer reads it: put",
    ),
    "a layer in a function": (
        lambda: (lambda layer: lambda x: layer(hot(x)) @ MATRIX)(keras.layers.ReLU()),
        False,
        "^a ReLU layer reads it: put",
    ),
    "a noise shape": (lambda: model(columns(), Dropout(0.1, (1, 1000))), False, "`noise_shape`"),
    "before a branch": (lambda: before_a_branch, False, "leaves its branch"),
    "read twice": (lambda: read_twice, False, "is fused, but a StridedSlice reads it"),
    "off_value": (lambda: lambda x: one_hot(x, 1000, 1, 0.5) @ MATRIX, False, "`off_value`"),
    "transposed": (
        lambda: lambda x: tf.matmul(hot(x), tf.ones([2, 1000]), transpose_b=True),
        False,
        "its matrix is transposed",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_it_names_what_is_in_the_way_and_runs_nothing(name):
    make, fused, reason = CASES[name]
    with counting() as ran:
        (record,) = explain(make(), IDS)
    assert (record.width, record.fused, ran) == (1000, fused, {})
    assert re.search(reason, record.reason)


@pytest.mark.parametrize("name", FUSED | LEFT_ALONE)
def test_its_verdict_is_what_happens(name):
    encode = (FUSED | LEFT_ALONE)[name]
    sample = encode(tf.constant(SMALL_IDS), NUMERIC)
    args = tf.constant(SMALL_IDS), NUMERIC, whole_numbers(sample.shape[-1], 5, dtype=sample.dtype)

    def product(x, d, w):
        return encode(x, d) @ w

    with fusion(stock=True), counting() as ran:
        records, concrete = explain(product, *args), trace(product, args, known=True)
        concrete(*args)
    assert records and {record.fused for record in records} == {"Product" in ran}


def test_a_call_that_nothing_reads_has_no_record():
    def unread(x):
        tf.function(lambda x: hot(x) @ MATRIX)(x)
        return x

    assert not any(record.fused for record in explain(unread, IDS))


def test_a_dataset_stands_for_its_batches():
    batches = tf.data.Dataset.from_tensors((IDS, [1.0, 0.0]))
    for call in (model(columns()), lambda x, y: hot(x) @ MATRIX * y):
        assert [(each.width, each.fused) for each in explain(call, batches)] == [(1000, True)]


def test_narrow_encodings_and_the_switch():
    (narrow,), (narrower,) = (explain(model(columns(depth)), IDS) for depth in (14, 3))
    assert narrow.fused and not narrow.reason
    assert not narrower.fused and "as fast at a width of 6, under 24" in narrower.reason
    with fusion(ours=False):
        assert "TF_ONEHOT_FUSE" in explain(model(columns()), IDS)[0].reason


@pytest.mark.parametrize("was_on", [False, True])
def test_a_loaded_model(was_on, tmp_path):
    with fusion(ours=was_on):
        model(columns()).export(tmp_path, verbose=False)
    loaded = tf.saved_model.load(tmp_path)
    (record,) = explain(loaded.serve, IDS)
    assert record.fused and explain(loaded.signatures["serve"], IDS)[0].fused == was_on
    with pytest.raises(TypeError, match="must be callable"):
        explain(loaded, IDS)


def test_it_prints_as_a_table_and_takes_a_frame():
    frame = pd.DataFrame({"a": np.arange(1500).astype(str)})
    (table := layers.OneHotTable(name="table")).adapt(frame, ["a"])
    lines = str(explain(lambda rows: table(rows) @ tf.ones([1500, 1]), frame)).splitlines()
    assert lines[0].split() == ["name", "width", "fused", "reason"] and len(lines) == 2
    assert re.fullmatch(r"table\S*/one_hot_columns  1,500  yes", lines[1])
    assert explain(model(), IDS) == [] and str(explain(model(), IDS)) == "no encoders"
