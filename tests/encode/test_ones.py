import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import VALUE_TYPES, assert_same, name_of, run, run_on_two_cpus
from tf_onehot import ones

QUANTIZED = [tf.qint8, tf.quint8, tf.qint16, tf.quint16, tf.qint32]


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ([2, 3], (2, 3)),
        ((2, 0), (2, 0)),
        ([], ()),
        (4, (4,)),
        (np.int64(4), (4,)),
        (np.array([2, 3], np.uint8), (2, 3)),
        (np.array([]), ()),
        (np.array([2.0, 3.0]), (2, 3)),
        (tf.TensorShape([2, 3]), (2, 3)),
        (tf.constant([2, 3]), (2, 3)),
        (tf.constant([2, 3], tf.int64), (2, 3)),
        (tf.constant(4), (4,)),
        ([2, tf.constant(3, tf.int64), tf.constant(1)], (2, 3, 1)),
        ([0, 2**40], (0, 2**40)),
    ],
    ids=str,
)
@pytest.mark.stock_kernels
def test_every_kind_of_shape(shape, expected, mode, device):
    assert_same(run(mode, lambda: ones(shape), kernel=False), np.ones(expected, np.float32))


@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize("dtype", [*VALUE_TYPES, *QUANTIZED], ids=name_of)
def test_every_type(dtype, mode):
    result = run(mode, lambda x: ones(x, dtype), [2, 3], kernel=False)
    assert result.dtype == dtype
    assert_same(result, tf.ones([2, 3], dtype))


@given(st.lists(st.integers(0, 6), max_size=5), st.sampled_from(VALUE_TYPES))
def test_equals_stock(shape, dtype):
    assert_same(ones(shape, dtype), tf.ones(shape, dtype))


@pytest.mark.parametrize("out_type", [tf.int32, tf.int64], ids=name_of)
def test_partly_known_shapes_stay_partly_known(out_type):
    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def make(x):
        shape = tf.shape(x, out_type)
        return ones(shape), ones([shape[0], 5]), ones(shape[0])

    static = [x.shape.as_list() for x in make.get_concrete_function().outputs]
    assert static == [[None, 3], [None, 5], [None]]
    assert [x.shape for x in make(tf.zeros([2, 3]))] == [[2, 3], [2, 5], [2]]


def test_an_iterator_is_a_shape():
    assert ones(reversed([2, 3])).shape == [3, 2]


def test_a_ragged_shape_gives_ragged_ones():
    shape = tf.shape(tf.ragged.constant([[5, 6], [], [7]]))
    assert ones(shape, tf.int32).to_list() == [[1, 1], [], [1]]


def test_a_graph_holds_only_a_scalar_and_a_fill():
    graph = tf.function(lambda: ones([1000, 1000])).get_concrete_function().graph
    assert {op.type for op in graph.get_operations()} == {"Const", "Fill", "Identity"}
    assert graph.as_graph_def().ByteSize() < 1000


def test_layout_is_handed_to_the_fill_and_one_hot_takes_the_dtensor():
    run_on_two_cpus("""
        import tensorflow as tf, tf_onehot
        from tensorflow.experimental import dtensor
        mesh = dtensor.create_mesh([("x", 2)], device_type="CPU")
        layout = dtensor.Layout(["x", dtensor.UNSHARDED], mesh)
        result = tf_onehot.ones([4, 3], layout=layout)
        assert dtensor.fetch_layout(result) == layout
        assert [part.numpy().tolist() for part in dtensor.unpack(result)] == [[[1] * 3] * 2] * 2
        for encode in (tf_onehot.one_hot, tf.function(tf_onehot.one_hot)):
            part, _ = dtensor.unpack(encode(tf.cast(result, tf.int32), 2))
            assert part.numpy().tolist() == [[[0, 1]] * 3] * 2
    """)
