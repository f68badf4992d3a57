"""What `OneHotTable` learns and encodes."""

import datetime
import decimal
import gc
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.preprocessing import OneHotEncoder

from tests.support import assert_canonical, assert_same, run, run_python
from tests.tables.support import adapted
from tf_onehot import to_indices
from tf_onehot._table import scan
from tf_onehot.layers import OneHotTable

POOLS = {
    "text": ["a", "B", "é", "a b", "10", "9", "nan", "\U0001f600", "a\0b", "a\0c"],
    "number": [3, -1, 0, 10, 9, 2**24 + 1, -(2**40)],
    "huge": [2**63 - 1, 2**63 - 2, 1 - 2**63, 2**53 + 1],
    "flag": [True, False],
}
NULLABLE = {"text": "string[python]", "number": "Int64", "huge": "Int64", "flag": "boolean"}
ARROW = {"text": pa.string(), "number": pa.int64(), "huge": pa.int64(), "flag": pa.bool_()}


def as_categorical(values, kind):
    """With every category of the pool, used or not, and without hashing any string."""
    pool = sorted(POOLS[kind])
    codes = [-1 if x is None else pool.index(x) for x in values]
    return pd.Categorical.from_codes(codes, pd.Index(pd.array(pool, pd.ArrowDtype(ARROW[kind]))))


# Each takes a list that has None where a value is missing.
FORMS = {
    "list": lambda x, kind: x,
    "NaN": lambda x, kind: [np.nan if v is None else v for v in x],
    "pd.NA": lambda x, kind: np.array([pd.NA if v is None else v for v in x], object),
    "object": lambda x, kind: pd.Series(x, range(len(x), 0, -1), object),
    "inferred": lambda x, kind: pd.Series(x, dtype=object if kind == "huge" else None),
    "nullable": lambda x, kind: pd.array(x, NULLABLE[kind]),
    "Arrow": lambda x, kind: pd.array(x, pd.ArrowDtype(ARROW[kind])),
    "Categorical": as_categorical,
    "masked": lambda x, kind: np.ma.array(
        [POOLS[kind][0] if v is None else v for v in x], mask=[v is None for v in x]
    ),
    "floats": lambda x, kind: np.array(x, float) if kind == "number" else x,
    "empty strings": lambda x, kind: ["" if v is None else v for v in x],
    "pyarrow": lambda x, kind: pa.array(x, ARROW[kind]),
    "polars": lambda x, kind: pl.Series(x),
    "one-column frame": lambda x, kind: pd.DataFrame({0: pd.array(x, NULLABLE[kind])}),
}


@st.composite
def tables(draw, kinds, gaps):
    rows = draw(st.integers(1, 12))
    cells = {kind: st.sampled_from(POOLS[kind] + [None] * gaps) for kind in kinds}
    return {kind: draw(st.lists(cells[kind], min_size=rows, max_size=rows)) for kind in kinds}


def in_any_form(data, table):
    forms = st.sampled_from(list(FORMS))
    columns = {kind: FORMS[data.draw(forms)](values, kind) for kind, values in table.items()}
    no_series = np.ma.MaskedArray | pa.Array | pd.DataFrame | pl.Series
    if data.draw(st.booleans()) or any(isinstance(x, no_series) for x in columns.values()):
        return columns
    typed = {k: x if hasattr(x, "dtype") else np.array(x, object) for k, x in columns.items()}
    return pd.DataFrame({k: getattr(x, "array", x) for k, x in typed.items()})


def from_scikit_learn(seen, new, categories=None, min_frequency=None, **options):
    """A column at a time, so that it is never shown a missing value to learn."""
    blocks, names = [], []
    for name, values in seen.items():
        if isinstance(least := min_frequency, float):
            least = int(np.ceil(least * len(values)))
        if not (present := [[x] for x in values if x is not None]):
            continue
        listed = [np.array(categories[name], object)] if categories else "auto"
        encoder = OneHotEncoder(
            categories=listed, handle_unknown="ignore", min_frequency=least, **options
        ).fit(np.array(present, object))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            blocks.append(encoder.transform(np.array(new[name], object)[:, None]).toarray())
        names += list(encoder.get_feature_names_out([name]))
    return np.hstack([np.zeros((len(new[name]), 0)), *blocks]).astype(np.float32), names


OPTIONS = st.fixed_dictionaries(
    {
        "drop": st.sampled_from([None, "first", "if_binary"]),
        "min_frequency": st.sampled_from([None, None, 1, 2, 3, 0.25, 0.3]),
        "max_categories": st.sampled_from([None, None, 1, 2, 3, 5]),
    }
)
KINDS = st.lists(st.sampled_from(list(POOLS)), min_size=1, unique=True)


@settings(max_examples=300)
@given(st.data(), KINDS, OPTIONS, st.booleans())
def test_every_option_and_form_equals_scikit_learn(data, kinds, options, sparse):
    seen, new = data.draw(tables(kinds, gaps=2)), data.draw(tables(kinds, gaps=2))
    expected, names = from_scikit_learn(seen, new, **options)
    layer = OneHotTable(sparse=sparse, **options)
    layer.adapt(in_any_form(data, seen))
    assert layer.get_feature_names() == names
    reordered = {kind: new[kind] for kind in data.draw(st.permutations(kinds))}
    (assert_canonical if sparse else assert_same)(layer(in_any_form(data, reordered)), expected)


@settings(max_examples=60)
@given(st.data(), KINDS, OPTIONS)
def test_given_categories_equal_scikit_learn(data, kinds, options):
    seen, new = data.draw(tables(kinds, gaps=0)), data.draw(tables(kinds, gaps=1))
    some = {kind: st.lists(st.sampled_from(POOLS[kind]), min_size=1, unique=True) for kind in kinds}
    categories = {kind: data.draw(some[kind]) for kind in kinds}
    expected, names = from_scikit_learn(seen, new, categories, **options)
    layer = OneHotTable(categories, **options)
    layer = OneHotTable.from_config(layer.get_config())
    layer.adapt({"other": [0.5], **in_any_form(data, seen)})
    assert layer.get_feature_names() == names
    assert_same(OneHotTable.from_config(layer.get_config())(new), expected)


@settings(max_examples=25)
@given(st.data(), KINDS, OPTIONS, st.sampled_from([None, 1, 5]))
def test_a_dataset_teaches_what_its_table_does(data, kinds, options, batch):
    table = data.draw(tables(kinds, gaps=0))
    dataset = tf.data.Dataset.from_tensor_slices({k: np.array(x) for k, x in table.items()})
    layer = OneHotTable(**options)
    layer.adapt(dataset.batch(batch) if batch else dataset)
    expected, names = from_scikit_learn(table, table, **options)
    assert layer.get_feature_names() == names
    assert_same(tf.stack(list(dataset.map(layer))), expected)


def test_a_dataset_is_read_once_and_may_have_gaps_and_empty_batches():
    def batches():
        passes.append(1)
        yield {"n": [[np.nan], [2]], "s": [b"\xff", b""]}
        yield {"n": np.zeros((0, 1)), "s": []}
        yield {"n": [[1]], "s": [b"a"]}

    passes, spec = [], {"n": tf.TensorSpec([None, 1]), "s": tf.TensorSpec(None, tf.string)}
    layer = adapted(tf.data.Dataset.from_generator(batches, output_signature=spec))
    assert passes == [1] and layer.categories == {"n": [1, 2], "s": ["a", "\udcff"]}
    for each in (layer, OneHotTable(layer.categories)):
        assert_same(each({"n": 1, "s": b"\xff"}), np.float32([1, 0, 0, 1]))


def test_counts_are_merged_across_slices(monkeypatch):
    monkeypatch.setattr(scan, "_MOST_ROWS", 8)
    numbers = np.random.default_rng(0).zipf(1.5, 300).tolist()
    table = {"n": [None] * 20 + numbers, "s": [*map(str, numbers), *[None] * 20]}
    expected, names = from_scikit_learn(table, table, min_frequency=3)
    layer = adapted(pd.DataFrame(table), min_frequency=3)
    assert layer.get_feature_names() == names
    assert_same(layer(table), expected)
    with pytest.raises(TypeError, match="column 'x' must hold only text or only numbers"):
        adapted({"x": [1] * 8 + ["a"]})


def test_only_a_long_adapt_shows_progress(monkeypatch, capsys):
    adapted(table := {"x": [1, 2, 3]})
    assert not capsys.readouterr().out
    monkeypatch.setattr(scan, "_QUIET_SECONDS", -1)
    for data in (table, tf.data.Dataset.from_tensor_slices(table)):
        adapted(data)
        assert "3/3" in (text := capsys.readouterr().out) and text.endswith("\n")


def test_a_categorical_keeps_its_order_but_not_its_unused_categories():
    sizes = pd.Categorical(["L", "S", None, "M"], ["S", "M", "L", "XL"])
    layer = adapted(pd.DataFrame({"size": sizes, 7: pd.Categorical([1, 2, 2, 1], [2.0, 0.5, 1.0])}))
    assert layer.categories == {"size": ["S", "M", "L"], "7": [2, 1]}
    ids = to_indices(layer({7: [1, 3], "size": ["L", "S"]}), depths=layer.depths)
    assert_same(ids, np.int32([[2, 1], [0, -1]]))


@pytest.mark.parametrize("as_tensor", [False, True])
@pytest.mark.parametrize("dtype", [*"?bBhHiIlLefd", tf.bfloat16.as_numpy_dtype], ids=str)
def test_numbers_of_any_type_are_one_category(dtype, as_tensor):
    column = np.array([1, 0], dtype)
    table = {"x": tf.constant(column) if as_tensor else column}
    assert_same(OneHotTable({"x": [0, 1]})(table), np.float32([[0, 1], [1, 0]]))
    assert adapted(table).categories == {"x": [0, 1]}


STRAYS = [
    np.uint64([2**64 - 1, 2**63]),
    np.float64([2.0**63, np.inf]),
    np.float64([-1.5, 1e-3]),
    np.array([2**64 - 1, decimal.Decimal("0.5")], object),
    np.array([10**400, -(2**63) - 1], object),
]


@pytest.mark.parametrize("values", STRAYS, ids=lambda x: x.dtype.name)
def test_values_are_never_wrapped_or_rounded(values):
    categories = {"x": [-1, 0, 2**63 - 1]}
    for column in [values] if values.dtype == object else [values, tf.constant(values)]:
        assert not OneHotTable(categories)({"x": column}).numpy().any()
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"column 'x' .* in row 0"):
            OneHotTable(categories, strict=True)({"x": column})
        with pytest.raises(ValueError, match="column 'x' must hold whole numbers"):
            adapted({"x": column})


@pytest.mark.parametrize("mode", ["eager", "graph", "dynamic", "shapeless", "data", "stock"])
def test_every_mode_and_strict(mode):
    table = {"s": ["a", "b", "c", "c"], "n": [1, 2, 2, 3]}
    layer = adapted(table, strict=True, drop="first")

    def encode(s, n):
        return layer({"n": n, "s": s})

    expected = np.float32([[0, 0, 0, 1], [0, 1, 0, 0], [0, 0, 0, 0]])
    assert_same(run(mode, encode, ["a", "c", ""], [[3], [1], [np.nan]]), expected)
    for s, n, text in [("z", 1.0, "s.*z"), ("a", 7.0, "n.*7"), ("a", 2.5, r"n.*2\.5")]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=rf"column \W+{text}\W+in row\W*1"):
            run(mode, encode, ["a", s], [1.0, n])


@pytest.mark.parametrize("gap", [[], [None]])
@pytest.mark.parametrize("dtype", [pl.Int64, pl.UInt64, pl.Int128])
def test_polars_integers_stay_exact(dtype, gap):
    table = adapted({"x": pl.Series([2**53, 2**53 + 1, *gap], dtype=dtype)})
    assert table.categories == {"x": [2**53, 2**53 + 1]}


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([2**53, 2**53 + 1, None]),
        pd.Series([2**53, 2**53 + 1, None]).astype("category"),
        [1, float(2**53 + 1)],
        np.float32([2**24 + 1]),
    ],
)
def test_adapt_learns_nothing_from_floats_that_may_have_been_rounded(column):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"'x' must hold exact.*Int64"):
        adapted({"x": column})


def test_a_column_with_no_values_matches_any_kind():
    layer = adapted({"s": ["a"], "n": [1], "none": [None]}, strict=True)
    gaps = pd.DataFrame({"s": [np.nan], "n": pd.array([None], "string"), "none": [np.nan]})
    assert_same(layer(gaps), np.float32([[0, 0]]))
    assert_same(layer(gaps[:0]), np.zeros((0, 2), np.float32))
    for value in ("a", 1):
        with pytest.raises(tf.errors.InvalidArgumentError, match="column 'none'"):
            layer(gaps.assign(none=value))


@pytest.mark.parametrize("form", [np.float16, lambda x: tf.constant(x, tf.float16)])
def test_a_float_that_may_have_been_rounded_to_a_category_is_refused(form):
    layer = OneHotTable({"n": [1, 2048]})
    assert_same(layer({"n": form([1, np.nan])}), np.float32([[1, 0], [0, 0]]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="'n' must hold exact numbers"):
        layer({"n": form([2049])})


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_floats_for_text_must_all_be_missing(mode):
    layer = OneHotTable({"s": ["a"]})
    assert_same(run(mode, lambda x: layer({"s": x}), [np.nan]), np.float32([[0]]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="must hold text"):
        run(mode, lambda x: layer({"s": x}), [np.nan, 0.5])


def test_autograph_leaves_the_layer_alone(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_STRICT_CONVERSION", "1")
    encoded = tf.data.Dataset.from_tensors({"s": "a"}).map(OneHotTable({"s": ["a"]}))
    assert_same(next(iter(encoded)), np.float32([1]))


TWICE = pd.DataFrame([["a", 1, 2]], columns=["s", "n", "n"])


@pytest.mark.parametrize(
    ("data", "error", "text"),
    [
        ({"x": [1, 2.5]}, ValueError, "column 'x' must hold whole numbers.* got 2.5"),
        (TWICE, ValueError, "one column named 'n', got 2"),
        ({1: [1], "1": [2]}, ValueError, "one column named '1', got 2"),
        ({"x": ["a", 1]}, TypeError, "column 'x' must hold only strings.* got 'a' and 1"),
        ({"x": [datetime.date(2013, 1, 1)]}, TypeError, "column 'x' .* got datetime.date"),
        ({"x": pd.to_datetime(["2013"])}, TypeError, "column 'x' .* got .*datetime64"),
        ({"x": np.array([1], "m8[s]")}, TypeError, "column 'x' .* got .*timedelta64"),
        ({"x": ["a", 1]}, TypeError, r'Make it all text, as with `astype\("string"\)`'),
        ({"x": ["a"] * 2**16 + [1]}, TypeError, "got both. Make it all text"),
        ({"x": pd.to_datetime(["2013"])}, TypeError, "Name a column of dates in `dates`"),
        ({"x": pd.period_range("2013", periods=1)}, TypeError, "take a part"),
        ({"x": [1j]}, TypeError, "column 'x' .* got 1j"),
        (pd.DataFrame({"x": [[1], [2, 3]]}), TypeError, r"column 'x' .* got \[1\]"),
        ({"x": [[1, 2]]}, ValueError, "column 'x' must have one value in each row"),
        ({"x": tf.ragged.constant([[1], []])}, TypeError, "column 'x' must be dense"),
        ({"x": [1], "y": [1, 2]}, ValueError, "column 'y' must have as many rows as 'x'"),
        ({}, ValueError, "one or more columns"),
        ({"x": []}, ValueError, "one or more rows"),
        (np.zeros((2, 2)), TypeError, "or a dict of columns, got ndarray"),
        (tf.data.Dataset.from_tensors(({"x": 1}, 0)), TypeError, "to drop labels"),
        (tf.data.Dataset.from_tensors({"x": 1}).repeat(), ValueError, "must be finite"),
        (tf.data.Dataset.from_tensors({"x": 0.5}), ValueError, "column 'x' .* got 0.5"),
    ],
)
def test_adapt_names_the_cause(data, error, text):
    with pytest.raises(error, match=text):
        adapted(data)


@pytest.mark.parametrize(
    ("data", "error", "text"),
    [
        ({"s": ["a"], "n": ["1"]}, TypeError, "column 'n' must hold numbers.* got text"),
        ({"s": ["a"], "n": tf.constant(["1"])}, TypeError, "column 'n' must hold numbers"),
        ({"s": [1], "n": [1]}, TypeError, "column 's' must hold text.* got numbers"),
        ({"s": ["a"], "N": [1]}, ValueError, r"must have column 'n', got \['s', 'N'\]"),
        (TWICE, ValueError, "one column named 'n', got 2"),
    ],
)
def test_a_call_names_the_cause(data, error, text):
    layer = OneHotTable({"s": ["a"], "n": [1, 4097]})
    for call in (lambda: layer(data), tf.function(lambda: layer(data), autograph=False)):
        with pytest.raises(error, match=text):
            call()


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"categories": [["a"]]}, TypeError, "a dict with a list for each column"),
        ({"categories": {"x": "abc"}}, TypeError, "a list for column 'x'"),
        ({"categories": {"x": [3, 3.0]}}, ValueError, "distinct in column 'x', got 3 2 times"),
        ({"categories": {"x": [0.5]}}, ValueError, "column 'x' must hold whole numbers"),
        ({"drop": "last"}, ValueError, "`drop` must be"),
        ({"min_frequency": 0}, ValueError, "`min_frequency` must be in"),
        ({"min_frequency": 1.5}, ValueError, "a share in"),
        ({"min_frequency": "1"}, TypeError, "`min_frequency` must be a number"),
        ({"max_categories": 0}, ValueError, "`max_categories` must be in"),
    ],
)
def test_arguments_are_checked_at_once(options, error, text):
    with pytest.raises(error, match=text):
        OneHotTable(**options)


def test_it_says_when_it_needs_adapt():
    for layer in (OneHotTable(), OneHotTable({"x": [1]}, min_frequency=2)):
        for call in (layer.get_inputs, layer.get_feature_names, lambda x=layer: x({"x": [1]})):
            with pytest.raises(RuntimeError, match=r"not adapted: call `adapt\(data\)`"):
                call()
    with pytest.raises(TypeError, match="column 'x' must hold numbers"):
        layer.adapt({"x": ["1"]})


@pytest.mark.parametrize("form", FORMS)
def test_no_python_runs_for_each_cell(form):
    def calls(repeats):
        table = {k: FORMS[form]([*POOLS[k][:2], None] * repeats, k) for k in POOLS}
        events = []
        gc.disable()  # A collection would run what other tests left to finalise.
        sys.setprofile(lambda *event: events.append(event[1]))
        try:
            adapted(table)(table)
        finally:
            sys.setprofile(None)
            gc.enable()
        return len(events)

    calls(1)
    assert calls(1000) < calls(1) + 1000


def test_it_needs_no_pandas():
    run_python("""
        import sys
        sys.modules["pandas"] = None
        import tf_onehot
        layer = tf_onehot.layers.OneHotTable()
        layer.adapt({"s": ["a", None, float("nan")], "n": [None, 2.0, 3]})
        assert layer({"s": ["a"], "n": [3]}).numpy().tolist() == [[1, 0, 1]]
    """)
