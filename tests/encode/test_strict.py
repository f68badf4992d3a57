import re

import numpy as np
import pytest
import tensorflow as tf

from tests import reference
from tests.support import ID_TYPES, MODES, assert_same, every_mode, modes_without_xla, name_of, run
from tf_onehot import multi_hot, one_hot, one_hot_columns

ENCODERS = {
    "one_hot": lambda x, **k: one_hot(x, 3, **k),
    "multi_hot": lambda x, **k: multi_hot(x, 3, **k),
    "columns": lambda x, **k: one_hot_columns(x, [3, 3], **k),
}
every_encoder = pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)


def message_of(mode, function, *args):
    """The error's text, without the brackets that a graph's Assert adds."""
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        run(mode, function, *args)
    return re.sub(r"[][]", "", caught.value.message)


@pytest.mark.parametrize("mode", [mode for mode in MODES if mode != "xla"])
@every_encoder
def test_the_first_bad_id_is_reported_with_its_position_and_the_range(encode, mode):
    text = message_of(mode, lambda x: encode(x, strict=True, ignore_index=-1), [[0, -1], [7, 9]])
    assert "got 7 at position 1 0" in text
    assert "in 0, 3)" in text or "where depth is 3" in text


@every_mode
@every_encoder
@pytest.mark.parametrize(
    "ids", [[[0, 255], [2, 1]], np.zeros((0, 2), np.int32)], ids=["void", "empty"]
)
def test_good_ids_pass(encode, ids, mode):
    if np.size(ids) == 0 and mode in ("graph", "data"):
        mode = "dynamic"
    assert_same(run(mode, lambda x: encode(x, strict=True, ignore_index=255), ids), encode(ids))


@modes_without_xla
@pytest.mark.parametrize("dtype", ID_TYPES, ids=name_of)
def test_every_id_type_is_checked(dtype, mode):
    ids = np.array([0, 1], dtype.as_numpy_dtype)
    assert "at position 1" in message_of(mode, lambda x: one_hot(x, 1, strict=True), ids)
    allowed = run(mode, lambda x: one_hot(x, 1, strict=True, ignore_index=1), ids)
    assert_same(allowed, reference.one_hot(ids, 1))


@modes_without_xla
@pytest.mark.parametrize(
    ("value", "ignore_index", "is_bad"),
    [
        (np.float32(1.5), 1, True),
        (np.float32("nan"), -1, True),
        (np.float64("-inf"), -(2**63), True),
        (np.float32(-100), -100, False),
        (np.float32(2**40), 2**40, False),
        (np.float32(2**40), 2**40 + 1, True),
        (np.uint8(255), -1, True),
        (np.int8(-1), 255, True),
        (np.uint64(2**64 - 1), -1, True),
        (np.uint64(2**64 - 1), 2**64 - 1, False),
        (np.int64(-1), 2**64 - 1, True),
        (np.int64(2**32 + 1), 1, True),
    ],
)
def test_ignore_index_is_compared_at_full_width(value, ignore_index, is_bad, mode):
    def encode(x):
        return one_hot(x, 3, strict=True, ignore_index=ignore_index)

    if is_bad:
        assert "at position 0" in message_of(mode, encode, np.array([value]))
    else:
        assert not run(mode, encode, np.array([value])).numpy().any()


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_positions_index_ragged_and_sparse_input(mode):
    ragged = tf.ragged.constant([[[0]], [], [[], [1, 2, 5]]])
    assert "got 5 at position 2 1 2" in message_of(
        mode, lambda x: one_hot(x, 3, strict=True), ragged
    )
    sparse = tf.SparseTensor([[0, 1], [3, 2]], [1, 5], [4, 4])
    assert "got 5 at position 3 2" in message_of(
        mode, lambda x: multi_hot(x, 3, strict=True), sparse
    )


@pytest.mark.parametrize("ignore_index", [255, -1])
@pytest.mark.parametrize("position", [1023, 1024, 2999])
def test_a_bad_id_is_found_past_whole_batches_of_good_ones(position, ignore_index):
    ids = np.resize([0, 2, ignore_index], 3000)
    assert one_hot(ids, 3, strict=True, ignore_index=ignore_index).numpy().sum() == 2000
    ids[position] = 3
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"position \[{position}\]"):
        one_hot(ids, 3, strict=True, ignore_index=ignore_index)


@modes_without_xla
def test_each_column_has_its_own_range(mode):
    text = message_of(mode, lambda x: one_hot_columns(x, [9, 2], strict=True), [[8, 1], [8, 2]])
    assert "got 2 at position 1 1" in text
    assert "in 0, 2)" in text or "where depth is 2" in text


@every_encoder
def test_sparse_results_are_checked_too(encode):
    assert "got 7" in message_of("graph", lambda x: encode(x, strict=True, sparse=True), [[7, 1]])


def test_the_check_fires_in_a_session():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        ids = tf.compat.v1.placeholder(tf.int32, [None])
        with pytest.raises(tf.errors.InvalidArgumentError, match="at position"):
            session.run(one_hot(ids, 3, strict=True), {ids: [3]})
