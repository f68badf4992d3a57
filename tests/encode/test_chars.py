import re

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import (
    FLOATS,
    MODES,
    VALUE_TYPES,
    assert_same,
    counting,
    name_of,
    needs_library,
    run,
)
from tf_onehot import one_hot_chars, raw_ops
from tf_onehot.layers import OneHotChars

string_modes = pytest.mark.parametrize("mode", [mode for mode in MODES if mode != "xla"])


def reference(strings, alphabet, length=None, ambiguous=(), case_sensitive=False, dtype=np.float32):
    strings = np.array(strings, object)
    length = max(map(len, strings.flat), default=0) if length is None else length
    fold = (lambda x: x) if case_sensitive else bytes.lower
    meanings = {**{letter: letter for letter in alphabet}, **dict(ambiguous)}
    meanings = {fold(code.encode()): fold(shared.encode()) for code, shared in meanings.items()}
    result = np.zeros((*strings.shape, length, len(alphabet)))
    for place, string in np.ndenumerate(strings):
        for i, byte in enumerate(fold(string)):
            for letter in (shared := meanings.get(bytes([byte]), b"")):
                result[(*place, i, fold(alphabet.encode()).index(letter))] = 1 / len(shared)
    return result.astype(dtype)


def failure(mode, strings, *args, **options):
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        run(mode, lambda x: one_hot_chars(x, *args, **options), strings)
    return re.sub(r"[][]", "", caught.value.message)


@given(st.data(), st.booleans(), st.sampled_from(["eager", "shapeless", "stock"]))
def test_any_bytes_give_the_reference(data, case_sensitive, mode):
    letters = st.characters(max_codepoint=127) | st.sampled_from("\0aZ@`")
    key = str if case_sensitive else str.lower
    letters = data.draw(st.lists(letters, min_size=2, max_size=12, unique_by=key))
    alphabet, code = "".join(letters[1:]), letters[0]
    ambiguous = data.draw(st.sampled_from([{}, {code: alphabet[:3]}]))
    likely = st.sampled_from(list("".join(letters).swapcase().encode() + alphabet.encode()))
    string = st.lists(likely | st.integers(0, 255), max_size=9).map(bytes)
    strings = data.draw(st.lists(string, min_size=1, max_size=4))
    options = {"ambiguous": ambiguous, "case_sensitive": case_sensitive}
    options["length"] = data.draw(st.sampled_from([None, 9, 12]))
    result = run(mode, lambda x: one_hot_chars(x, alphabet, **options), strings)
    assert_same(result, reference(strings, alphabet, **options))


@string_modes
@pytest.mark.parametrize("length", [None, 3])
@pytest.mark.parametrize(
    "strings", [b"Gt", [[b"\0A"], [b"\xff\0a"]], [b"", b""], np.zeros((0, 2), object)], ids=repr
)
def test_every_rank_and_nul_that_is_not_padding(strings, length, mode):
    if np.size(strings) == 0 and mode in ("graph", "data"):
        mode = "dynamic"
    encode = lambda x: one_hot_chars(x, "A\0GT", length=length)  # noqa: E731
    result = run(mode, encode, tf.constant(strings, tf.string))
    assert_same(result, reference(strings, "A\0GT", length))


@pytest.mark.parametrize("mode", ["eager", "stock"])
@pytest.mark.parametrize("dtype", VALUE_TYPES, ids=name_of)
def test_every_dtype(dtype, mode):
    strings, options = [b"GATTACAB", b"c"], {"ambiguous": {"B": "CGT"} if dtype in FLOATS else {}}
    result = run(mode, lambda x: one_hot_chars(x, "ACGT", dtype=dtype, **options), strings)
    assert_same(result, reference(strings, "ACGT", dtype=dtype.as_numpy_dtype, **options))


def test_a_result_large_enough_for_threads_and_streaming():
    bases = np.random.default_rng(0).choice(np.frombuffer(b"ACGTN", np.uint8), (301, 9001))
    expected = (bases[..., None] == np.frombuffer(b"ACGT", np.uint8)).astype(np.float32)
    assert_same(one_hot_chars([row.tobytes() for row in bases], "ACGT"), expected)


@string_modes
def test_a_longer_string_is_never_cut(mode):
    text = failure(mode, [["AC", "ACG"], ["ACGT", "ACGTA"]], "ACGT", length=3)
    assert re.search("at most 3 bytes each, the `length`, got ?4 ?at position ?1 0", text)


@string_modes
@pytest.mark.parametrize(("stray", "shown"), [(b"X", "X"), (b"\0", "x00"), (b"\xff", "xff")])
def test_strict_names_the_byte_and_its_place(stray, shown, mode):
    options = {"strict": True, "ambiguous": {"N": "AC"}, "length": 5}
    text = failure(mode, [b"an", b"CC" + stray], "AC", **options)
    assert re.search(rf"letters of .*AC.*got.*{shown}.*at position ?1 2", text)
    good = [b"an", b""]
    result = run(mode, lambda x: one_hot_chars(x, "AC", **options), good)
    assert_same(result, reference(good, "AC", 5, {"N": "AC"}))


@pytest.mark.parametrize("mode", ["eager", "graph", "stock"])
def test_ragged_strings(mode):
    strings = tf.ragged.constant([["A", "CC"], [], ["AX"]])
    result = run(mode, lambda x: one_hot_chars(x, "AC"), strings)
    assert result.row_lengths().numpy().tolist() == [2, 0, 1]
    assert_same(result.flat_values, reference([b"A", b"CC", b"AX"], "AC"))
    assert re.search("position ?2 0 1", failure(mode, strings, "AC", strict=True))
    assert re.search("position ?0 1", failure(mode, strings, "AC", length=1))


FORMS = {
    "list": lambda x: x,
    "NaN": lambda x: (x[0], np.nan, x[2]),
    "bytes": lambda x: [(s or "").encode() for s in x],
    "tensors": lambda x: [tf.constant(s or "") for s in x],
    "unicode array": lambda x: np.array([s or "" for s in x]),
    "bytes array": lambda x: np.array([(s or "").encode() for s in x]),
    "StringDType": lambda x: np.array(x, np.dtypes.StringDType(na_object=None)),
    "masked": lambda x: np.ma.array([s or "CCCC" for s in x], mask=[0, 1, 0]),
    "variable": lambda x: tf.Variable([s or "" for s in x]),
    **{
        f"pandas {dtype}": lambda x, dtype=dtype: pd.Series(x, [7, 3, 5], dtype)
        for dtype in ("object", "string[python]", "string[pyarrow]", "category")
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_strings_as_users_hold_them(form):
    expected = reference([b"Ac", b"", "éA".encode()], "AC")
    assert_same(one_hot_chars(FORMS[form](["Ac", None, "éA"]), "AC"), expected)
    assert_same(OneHotChars("AC")(FORMS[form](["Ac", None, "éA"])), expected)


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"strings": [1, 2]}, TypeError, "`strings` must hold strings, got 1"),
        ({"strings": ["A", 2]}, TypeError, "`strings` must hold strings, got 'A' and 2"),
        ({"strings": tf.constant([1])}, TypeError, "`strings` must hold strings, got int32"),
        ({"strings": [["A"], []]}, ValueError, "rows of one length"),
        ({"strings": tf.sparse.from_dense(["A"])}, TypeError, "SparseTensor"),
        ({"strings": keras.Input((), dtype="string")}, TypeError, "layers.OneHotChars"),
        ({"alphabet": ""}, ValueError, "one or more ASCII"),
        ({"alphabet": "Aé"}, ValueError, "ASCII characters, got 'Aé'"),
        ({"alphabet": ["A", "C"]}, TypeError, "as a string"),
        ({"alphabet": "ACA"}, ValueError, "distinct characters, got 'ACA'$"),
        ({"alphabet": "Aa"}, ValueError, "case_sensitive=True"),
        ({"ambiguous": "N"}, TypeError, "must be a dict"),
        ({"ambiguous": {"a": "C"}}, ValueError, "outside the alphabet 'AC', got 'a'"),
        ({"ambiguous": {"N": "A", "n": "C"}}, ValueError, "got 'n'"),
        ({"ambiguous": {"NN": "A"}}, ValueError, "got 'NN'"),
        ({"ambiguous": {"N": "AG"}}, ValueError, "map 'N' to distinct letters"),
        ({"ambiguous": {"N": "AA"}}, ValueError, "map 'N' to distinct letters"),
        ({"ambiguous": {"N": "A"}, "dtype": tf.uint8}, TypeError, "float type"),
        ({"length": -1}, ValueError, "`length` must be in"),
        ({"dtype": tf.string}, TypeError, "`dtype` must be one of"),
    ],
)
def test_mistakes_are_named_eagerly_and_while_tracing(arguments, error, text):
    def call():
        return one_hot_chars(**{"strings": "A", "alphabet": "AC", **arguments})

    for form in (call, tf.function(call, autograph=False)):
        with pytest.raises(error, match=text):
            form()


@needs_library
@pytest.mark.parametrize("shape", [[255, 4], [256], [256, 129], [256, 2, 2]])
def test_the_raw_op_refuses_a_wrong_table(shape):
    with pytest.raises(tf.errors.InvalidArgumentError, match="`table` must have 256 rows"):
        raw_ops.tf_onehot_one_hot_chars([b"\xff"], tf.ones(shape))


def test_a_result_too_large_for_memory_is_an_error():
    with pytest.raises(tf.errors.ResourceExhaustedError), tf.device("CPU"):
        one_hot_chars(["A"] * 10**4, "ACGT", length=2**31 - 1)


def test_a_sequential_needs_an_input():
    with pytest.raises(TypeError, match="begin the model with"):
        keras.Sequential([OneHotChars("A")])(tf.constant(["A"]))


@needs_library
def test_the_layer_declares_what_it_returns_and_survives_saving(tmp_path):
    options = {"ambiguous": {"n": "aC"}, "case_sensitive": True}
    layer = OneHotChars("aC", 3, strict=True, dtype="float16", **options)
    model = keras.Sequential([keras.Input((), dtype="string"), layer])
    expected = reference([b"nC", b"a"], "aC", 3, dtype=np.float16, **options)
    assert_same(model(strings := tf.constant(["nC", "a"])), expected)
    assert (model.output_shape[1:], model.outputs[0].dtype) == ((3, 2), "float16")
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    with tf.device("CPU"), counting() as ran:
        assert_same(loaded.predict(strings, verbose=0), expected)
    assert ran["OneHotChars"] == 2  # Once for `strict`.
    with pytest.raises(tf.errors.InvalidArgumentError, match="only letters"):
        loaded(tf.constant(["A", ""]))
