import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support import assert_same
from tf_onehot.layers import CategoryEncoding, OneHot, OneHotChars

# A layer, its Input's dtype, a sequence, and the same with padding.
CASES = {
    "OneHot": (lambda **k: OneHot(3, ignore_index=0, **k), "int32", [[1, 2]], [[1, 2, 0, 0]]),
    "negative": (lambda **k: OneHot(3, ignore_index=-1, **k), "float32", [[1, 2]], [[1, 2, -1]]),
    "CategoryEncoding": (
        lambda **k: CategoryEncoding(3, "one_hot", ignore_index=255, **k),
        "uint8",
        [[1, 2]],
        [[1, 2, 255, 255]],
    ),
    "squeezed": (
        lambda **k: CategoryEncoding(3, "one_hot", ignore_index=0, **k),
        "int64",
        [[[1], [2]]],
        [[[1], [2], [0], [0]]],
    ),
    "OneHotChars": (lambda **k: OneHotChars("ACG", **k), "string", ["CG"], ["CG", "AAAA"]),
}


def mask_of(result):
    mask = getattr(result, "_keras_mask", None)
    return None if mask is None else mask.numpy().tolist()


@pytest.mark.parametrize("mask", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_padding_changes_an_lstm_only_without_the_mask(name, mask, tmp_path):
    make, dtype, short, padded = CASES[name]
    keras.utils.set_random_seed(0)
    inputs = keras.Input([None, 1][: np.ndim(short) - 1], dtype=dtype)
    model = keras.Model(inputs, keras.layers.LSTM(4)(make(mask=mask)(inputs)))
    model.save(tmp_path / "m.keras")
    expected = model(tf.constant(short, dtype))[0]
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    for call in (model, loaded.predict_on_batch):
        assert np.allclose(call(tf.constant(padded, dtype))[0], expected, atol=1e-6) == mask


@pytest.mark.parametrize("name", CASES)
def test_there_is_no_mask_by_default_if_the_padding_is_fixed(name):
    make, dtype, _, padded = CASES[name]
    layer = make(length=4) if dtype == "string" else make()
    assert not layer.supports_masking and mask_of(layer(tf.constant(padded, dtype))) is None


def test_a_model_must_say_how_its_reads_are_padded():
    reads, layer = keras.Input((), dtype="string"), OneHotChars("ACGT")
    for undecided in (layer, OneHotChars.from_config(layer.get_config())):
        with pytest.raises(ValueError, match="`length` or `mask` must be given"):
            undecided(reads)
    assert mask_of(layer(["G", "GA"])) == [[True, False], [True, True]]
    for options in ({"length": 3}, {"mask": False}, {"mask": True}):  # As any saved layer has.
        assert OneHotChars.from_config({**layer.get_config(), **options})(reads).shape[-1] == 4


def test_the_mask_holds_under_xla():
    model = keras.Sequential([CASES["OneHot"][0](mask=True), keras.layers.GlobalAveragePooling1D()])
    model(ids := tf.constant([[1, 2, 0, 0]]))
    assert_same(tf.function(model, jit_compile=True)(ids), np.float32([[0, 0.5, 0.5]]))


def test_only_the_ignored_id_is_left_out_and_it_is_never_converted():
    assert mask_of(OneHot(3, ignore_index=-1, mask=True)(np.uint8([255, 7]))) == [True, True]
    wide = np.int64([2**32 + 1, 1])
    assert mask_of(OneHot(3, ignore_index=1, mask=True)(wide)) == [True, False]
    assert mask_of(OneHot(3, ignore_index=1, mask=True)([1.5, 1.0, None])) == [True, False, True]
    assert mask_of(OneHot(3, mask=True)([0, 1])) is None
    assert mask_of(OneHotChars("A", 3, mask=True)([b"\0?", None])) == [[1, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize(("ignored", "last"), [(None, True), (1, False)])
def test_an_incoming_mask_is_kept(ignored, last):
    masked = keras.layers.Masking(9.0)(np.float32([[[0], [9], [1]]]))
    layer = CategoryEncoding(3, "one_hot", ignore_index=ignored, mask=True)
    assert mask_of(layer(masked)) == [[True, False, last]]
    assert mask_of(OneHot(3, ignore_index=ignored, mask=True)(masked)) == [[[1], [0], [last]]]
    strings = tf.constant(["A", "AA"])
    strings._keras_mask = tf.constant([True, False])
    assert mask_of(OneHotChars("A", mask=True)(strings)) == [[True, False], [False, False]]


def test_a_sequence_of_one_keeps_its_axis_in_a_model():
    layer = CategoryEncoding(3, "one_hot", ignore_index=0, mask=True)
    inputs = keras.Input([None], dtype="int32")
    assert mask_of(keras.Model(inputs, layer(inputs))(tf.constant([[0], [2]]))) == [[0], [1]]
    assert mask_of(layer([[0], [2]])) == [False, True]


def test_a_loss_leaves_out_masked_positions():
    model = keras.Sequential([keras.Input([2], dtype="int32"), CASES["OneHot"][0](mask=True)])
    model.compile(loss="mae")
    assert model.evaluate(np.int32([[1, 0]]), np.float32([[[0, 1, 0], [9, 9, 9]]]), verbose=0) == 0


def test_ragged_ids_get_a_ragged_mask():
    result = OneHot(3, ignore_index=0, mask=True)(tf.ragged.constant([[1, 0], [2]]))
    assert result._keras_mask.to_list() == [[True, False], [True]]


def test_a_mask_needs_a_row_for_each_id():
    with pytest.raises(ValueError, match='`mask=True` needs `output_mode="one_hot"`'):
        CategoryEncoding(3, "count", mask=True)
    with pytest.raises(ValueError, match="`axis` must be the last when `mask=True`, got 1"):
        OneHot(3, axis=1, mask=True)(keras.Input([4], dtype="int32"))
