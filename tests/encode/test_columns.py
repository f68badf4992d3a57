import numpy as np
import pytest
import tensorflow as tf

from tests import reference
from tests.support import VALUE_TYPES, assert_same, every_mode, main_modes, run
from tf_onehot import one_hot_columns

TABLE = np.array([[1, 0, 3], [2, -1, 0], [0, 3, 4]], np.int32)

CASES = {
    "bad ids do not spill": (TABLE, [2, 3, 4], {}),
    "one row": (TABLE[0], [2, 3, 4], {}),
    "rank 3": (np.stack([TABLE, TABLE[::-1]]), [2, 3, 4], {}),
    "one column": (TABLE[:, :1], [3], {}),
    "empty blocks": (TABLE, [0, 4, 0], {}),
    "no rows": (TABLE[:0], [2, 3, 4], {}),
    "no columns": (TABLE[:, :0], [], {}),
    "ignore_index": (TABLE, [2, 3, 4], {"ignore_index": 0}),
    "too many for a concat": (np.arange(900).reshape(3, 300) % 7 - 1, [2, 0, 5] * 100, {}),
    "shuffled rows": (np.arange(3003).reshape(-1, 3) % 5, [2, 3, 4], {}),
    "wide rows": (np.arange(30).reshape(-1, 3) ** 3 % 4001, [9, 4000, 3000], {}),
}


@every_mode
@pytest.mark.parametrize("case", CASES)
def test_cases_match_the_reference(case, mode, device):
    ids, depths, options = CASES[case]
    expected = reference.one_hot_columns(ids, depths, **options)
    # Grappler folds an empty result of known shape into a constant.
    if expected.size == 0 and mode in ("graph", "data"):
        mode = "dynamic"
    assert_same(run(mode, lambda x: one_hot_columns(x, depths, **options), ids), expected)


@main_modes
def test_every_value_type(mode, device):
    results = run(
        mode, lambda x: [one_hot_columns(x, (2, 3, 4), dtype=t) for t in VALUE_TYPES], TABLE
    )
    for result, dtype in zip(results, VALUE_TYPES, strict=True):
        assert_same(result, reference.one_hot_columns(TABLE, [2, 3, 4], dtype.as_numpy_dtype))


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_ragged_rows_keep_their_partitions(mode):
    ids = tf.RaggedTensor.from_row_lengths(TABLE, [2, 0, 1])
    result = run(mode, lambda x: one_hot_columns(x, tf.constant([2, 3, 4])), ids)
    assert_same(result.row_splits, ids.row_splits)
    assert_same(result.flat_values, reference.one_hot_columns(TABLE, [2, 3, 4]))


def test_static_shape_has_the_total_width():
    traced = tf.function(lambda x: one_hot_columns(x, [2, 3]))
    concrete = traced.get_concrete_function(tf.TensorSpec([None, 7, None], tf.int32))
    assert concrete.output_shapes.as_list() == [None, 7, 5]
