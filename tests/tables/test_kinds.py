"""Numbers, bins, buckets, tags and crosses."""

import json

import keras
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import assert_canonical, assert_same, crossed, run
from tests.tables.support import EVERYTHING, FRAMES, adapted, as_dataset, people, reference
from tf_onehot._table import crosses, scan
from tf_onehot.layers import OneHotTable

ROLES = {
    "city": ["plain", "hashed"],
    "age": ["plain", "numeric", "edges", "quantiles", "numeric edges", "numeric quantiles"],
    "genres": ["tags"],
    "user": ["plain", "hashed"],
    "rooms": ["plain", "numeric", "quantiles", "hashed"],
    "income": ["numeric", "quantiles", "numeric quantiles"],
    "zip": ["plain", "numeric", "quantiles"],
    "lines": ["tags"],
    "phone": ["plain", "hashed", "numeric"],
}


@st.composite
def mixtures(draw):
    names = draw(st.lists(st.sampled_from(list(ROLES)), min_size=1, unique=True))
    roles = {name: draw(st.sampled_from(ROLES[name])) for name in names}
    crossable = [name for name in names if roles[name] not in ("numeric", "tags")]
    options = {
        "drop": draw(st.sampled_from([None, "first", "if_binary"])),
        "min_frequency": draw(st.sampled_from([None, 3])),
        "max_categories": draw(st.sampled_from([None, 3])),
        "unseen": draw(st.sampled_from(["ignore", "infrequent"])),
        "numeric": [name for name in sorted(names) if "numeric" in roles[name]],
        "tags": [name for name in names if roles[name] == "tags"],
        "hashed": {x: draw(st.integers(1, 9)) for x in names if roles[x] == "hashed"},
        "bins": {x: draw(st.sampled_from([2, 4, 8])) for x in names if "quantiles" in roles[x]},
    }
    options["bins"] |= {name: [18, 40.5, 65] for name in names if "edges" in roles[name]}
    if len(crossable) > 1:
        members = st.lists(st.sampled_from(crossable), min_size=2, max_size=3, unique=True)
        options["crosses"] = draw(
            st.dictionaries(members.map(tuple), st.integers(1, 99), max_size=2)
        )
    return names, options


@settings(max_examples=120)
@given(mixtures(), st.integers(0, 999), st.sampled_from([0, 0.2]), st.data())
def test_any_mixture_equals_scikit_learn_and_keras(mixture, seed, gaps, data):
    (names, options), forms = mixture, st.sampled_from(list(FRAMES))
    seen, new = people(seed, 30, gaps), people(seed + 1, 12, strangers=True)
    expected, depths = reference({name: seen[name] for name in names}, new, **options)
    table = adapted(
        FRAMES[data.draw(forms)]({x: seen[x] for x in [*names, "age"]}), names, **options
    )
    table = OneHotTable.from_config(json.loads(json.dumps(table.get_config())))
    result = table(FRAMES[data.draw(forms)](new))
    np.testing.assert_allclose(result, expected, 1e-5, 1e-5)
    assert table.depths == depths and len(set(table.get_feature_names())) == expected.shape[1]
    table.sparse = True
    assert_canonical(table(new), result.numpy())


def test_every_kind_of_data_teaches_the_same_whatever_its_batches(monkeypatch):
    monkeypatch.setattr(scan, "_MOST_ROWS", 16)
    data = people(0, 70)
    table, rows = adapted(data, **EVERYTHING), as_dataset(data)
    np.testing.assert_allclose(table(data), reference(data, data, **EVERYTHING)[0], 1e-5, 1e-5)
    batches = [rows.ragged_batch(size) for size in (1, 9, 100)]
    for source in [rows, *batches, next(iter(batches[2])), *(f(data) for f in FRAMES.values())]:
        assert (
            adapted(source, **EVERYTHING).get_config()["columns"] == table.get_config()["columns"]
        )
    for source in [rows.map(table).batch(9), *(x.map(table) for x in batches)]:
        assert_same(tf.concat(list(source), 0), table(data))


@crossed(sparse=[False, True], mode=["graph", "dynamic", "shapeless", "data", "stock"])
def test_every_mode(mode, sparse):
    table = adapted(people(0, 40), **EVERYTHING, strict=True, drop="first", sparse=sparse)
    keys, dense = table.as_tensors(people(0, 40)), tf.sparse.to_dense if sparse else tf.identity

    def encode(*columns):
        return dense(table(dict(zip(keys, columns, strict=True))))

    expected = encode(*keys.values())
    assert_same(run(mode, encode, *keys.values()), expected)
    assert_same(run(mode, encode, *(x[5] for x in keys.values())), expected[5])
    assert_same(run(mode, encode, *(x[:0] for x in keys.values())), expected[:0])


def test_the_order_and_names_of_features():
    data = {
        "age": [20, None],
        "tags": [["b"], ["a"]],
        "id": [1, 2],
        "sex": ["m", "f"],
        "kg": [1, 2],
    }
    options = {"bins": {"age": [18, 65.5]}, "hashed": {"id": 2}, "crosses": {("sex", "id"): 5}}
    table = adapted(data, numeric=["kg", "age"], tags=["tags"], drop="first", **options)
    assert table.get_feature_names() == [
        *(
            "age_[-inf, 18)",
            "age_[18, 65.5)",
            "age_[65.5, inf)",
            "tags_a",
            "tags_b",
            "id_0",
            "id_1",
        ),
        *("sex_m", "sex_f_X_id_0", "sex_f_X_id_1", "sex_m_X_id_0", "sex_m_X_id_1", "sex_X_id_4"),
        *("age", "kg", "age_missing"),
    ]
    assert table.depths == (3, 2, 2, 1, 5) and table.categories == {"sex": ["f", "m"]}


def test_feature_names_are_distinct():
    table = OneHotTable({"a": ["b_c", "b_c_2"], "a_b": ["c"]})
    assert table.get_feature_names() == ["a_b_c", "a_b_c_2", "a_b_c_3"]


@pytest.mark.parametrize(
    ("mean", "deviation"), [(1e9, 1), (-1e15, 100), (60, 1), (4000, 1), (0, 1e-35), (0, 1e100)]
)
def test_a_mean_far_from_zero_is_scaled_correctly(mean, deviation):
    values = np.random.default_rng(0).normal(mean, deviation, 70_000)
    near = values - mean
    table = adapted({"x": values}, numeric=["x"])
    inputs = table.get_inputs()
    model = keras.Model(inputs, table(inputs))
    result = model.predict(table.as_dataset({"x": values}, batch_size=2**15), verbose=0)
    # At 1e15, the mean itself is rounded to an eighth.
    error = 1e-5 + np.spacing(abs(mean)) / deviation
    np.testing.assert_allclose(result[:, 0], (near - near.mean()) / near.std(), 0, error)


@pytest.mark.parametrize("options", [{"numeric": ["x"]}, {"bins": {"x": [1e9 + 1]}}], ids=str)
def test_numbers_that_lost_their_digits_on_the_way_are_refused(options):
    table = adapted(data := {"x": 1e9 + np.arange(4.0)}, **options)
    inputs = table.get_inputs()
    model = keras.Model(inputs, table(inputs))
    assert_same(model(table.as_tensors(data)), table(data))
    for call in (
        lambda: model.predict(table.as_tensors(data), verbose=0),
        lambda: model({"x": np.float32(data["x"])}),
        lambda: table(pl.DataFrame(data).cast(pl.Float32)),
        lambda: table(pd.DataFrame(data, dtype="Float32")),
    ):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"keep its digits.*as_dataset"):
            call()


def test_years_stay_float32_and_a_column_that_was_constant_or_empty_gives_0():
    data = {"year": [2013, 2016, 2016], "same": [0.1] * 3, "none": [None] * 3}
    table = adapted(data, numeric=list(data))
    assert {x.dtype for x in table.get_inputs().values()} == {"float32"}
    for each in (table, OneHotTable.from_config(json.loads(json.dumps(table.get_config())))):
        result = each({"year": [2013], "same": [2.1], "none": [52000]})
        np.testing.assert_allclose(result, [[-(2**0.5), 0, 0, 0]], 1e-6)


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_an_infinite_number_is_an_error_but_has_a_bin(mode):
    table = adapted({"a": [1, 2], "b": [1, 2]}, numeric=["a", "b"])
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"b\W+ must hold finite.*inf\W+in row\W*1"
    ):
        run(mode, lambda b: table({"a": [1, 2], "b": b}), [1, -np.inf], kernel=False)
    table = adapted({"x": [-np.inf, 1, 2, np.inf]}, bins={"x": 2})
    result = run(mode, lambda x: table({"x": x}), [-np.inf, np.nan, np.inf])
    assert_same(result, np.float32([[1, 0], [0, 0], [0, 1]]))


@pytest.mark.parametrize("form", [np.array, tf.constant])
@pytest.mark.parametrize("edge", [0.0, 0.1, 0.7, -3.3, 18, 2**24 + 1, 1e18], ids=str)
def test_a_value_on_an_edge_goes_above_and_the_one_before_it_below(edge, form):
    values = np.array([min(np.nextafter(edge, -np.inf), edge - 1e-60), edge])
    table = adapted({"x": values}, bins={"x": [edge]})
    assert_same(table({"x": form(values)}), np.eye(2, dtype=np.float32))


@pytest.mark.parametrize(
    "values", [[True, False], [3.0, -7.0], ["é", "3"], [2**63 - 1, 0]], ids=str
)
def test_buckets_are_those_of_keras(values):
    table = adapted({"x": values}, hashed={"x": 10**6}, sparse=True)
    expected = keras.layers.Hashing(10**6)(tf.constant(values))
    assert_same(table({"x": [None, *values]}).indices, np.stack([[1, 2], expected], 1))


def test_a_cross_has_the_same_buckets_whether_or_not_they_are_listed(monkeypatch):
    data, options = people(0, 50), {"crosses": {("city", "rooms"): 5}}
    listed = adapted(data, ["city"], **options)(data)
    monkeypatch.setattr(crosses, "_MOST_LISTED", 0)
    assert_same(adapted(data, ["city"], **options)(data), listed)
    hashed = dict.fromkeys(["user", "phone", "zip"], 2**31 - 1)  # Too many to number.
    huge = adapted(data, [], hashed=hashed, crosses={tuple(hashed): 5}, sparse=True)
    assert set(huge(data).indices.numpy()[:, 1] - sum(hashed.values())) >= set(range(5))


TAGS = [[2**60 + 1, 2], [], [2, None]]


@pytest.mark.parametrize(
    "column",
    [
        [{2**60 + 1, 2}, np.nan, (2, 2)],
        np.array([[2**60 + 1, 2], [None, None], [2, np.nan]], object),
        pd.Series([np.array(TAGS[0]), "", [2.0]]),
        pl.Series(TAGS),
        pl.Series([TAGS[0], None, TAGS[2]], dtype=pl.Array(pl.Int64, 2)),
        pa.array([[9], *TAGS], pa.large_list(pa.int64()))[1:],
        pa.array([TAGS[0], None, TAGS[2]], pa.list_(pa.int64(), 2)),
        tf.ragged.constant([TAGS[0], [], [2]], tf.int64),
        tf.ragged.constant([TAGS[0], [], [2]], tf.int64).to_sparse(),
    ],
    ids=lambda x: type(x).__name__,
)
def test_tags_in_any_form(column):
    table = adapted({"x": column}, tags=["x"], strict=True)
    assert table.get_feature_names() == ["x_2", f"x_{2**60 + 1}"]
    assert_same(table({"x": column}), np.float32([[1, 1], [0, 0], [1, 0]]))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"column 'x' .* got 7 in row 2"):
        table({"x": [[2, 2], [], [2, 7]]})


def test_unseen_values_and_fractions_go_to_the_infrequent_where_there_is_one():
    data = {"rare": [1, 1, 2], "even": [1, 1, 1]}
    table = adapted(data, min_frequency=2, unseen="infrequent", strict=True)
    result = table({"rare": [9, 0.5, None], "even": [1, 1, 1]})
    assert_same(result, np.float32([[0, 1, 1], [0, 1, 1], [0, 0, 1]]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="column 'even'"):
        table({"rare": [1], "even": [9]})


def test_ties_do_not_depend_on_a_categoricals_order():
    for order in ("abc", "cba", "bca"):
        table = adapted({"x": pd.Categorical([*"abc"], [*order])}, max_categories=2)
        assert table.get_feature_names() == ["x_c", "x_infrequent_sklearn"]


def test_intervals_and_periods_are_read_by_their_text_and_keep_their_order():
    months = pd.Series(pd.PeriodIndex(["2013-02", None, "2013-01"], freq="M"), dtype="category")
    data = pd.DataFrame({"age": pd.cut([50, 5, 99], [2, 10, 60]), "month": months})
    table = adapted(data)
    assert table.categories == {"age": ["(2, 10]", "(10, 60]"], "month": ["2013-01", "2013-02"]}
    assert_same(table(data), np.float32([[0, 1, 0, 1], [1, 0, 0, 0], [0, 0, 1, 0]]))


def test_only_ordered_categories_of_polars_and_arrow_keep_their_order():
    sizes, order = ["L", "S", "M"], ["S", "M", "L", "XL"]
    ordered = pa.DictionaryArray.from_arrays([2, 0, 1], order, ordered=True)
    data = {"a": pl.Series(sizes, dtype=pl.Enum(order)), "b": ordered}
    data |= {"c": pl.Series(sizes, dtype=pl.Categorical), "d": pa.array(sizes).dictionary_encode()}
    assert list(map("".join, adapted(data).categories.values())) == ["SML", "SML", "LMS", "LMS"]


def test_columns_pick_the_plain_categories_and_given_ones_keep_their_order():
    data = pd.DataFrame([[0.5, "a", 1, 2, 3, 0.5, 0.5]], columns=[*"uvwxyzz"])
    table = adapted(data, ["y", "v"], numeric=["u"], crosses={("x", "v"): 1})
    assert list(table.get_inputs()) == [*"uvxy"]
    table = adapted(data, categories={"y": [3, 4], "v": ["a"]}, hashed={"w": 1})
    again = OneHotTable.from_config(table.get_config())
    again.adapt(data)
    assert table.get_feature_names() == again.get_feature_names() == ["y_3", "y_4", "w_0", "v_a"]


@pytest.mark.parametrize("form", [dict, lambda x: tf.data.Dataset.from_tensor_slices(x).batch(64)])
@pytest.mark.parametrize("values", [np.arange(200), [f"{i}@example.com" for i in range(200)]])
def test_a_column_whose_values_all_differ_is_refused_unless_it_is_named(values, form, recwarn):
    data = form({"id": values, "few": np.arange(200) % 100})
    with pytest.raises(ValueError, match=r"column 'id' must repeat.*`hashed`.*`columns`"):
        adapted(data)
    assert adapted(data, hashed={"id": 9}).depths == (9, 100)
    assert adapted(data, ["id"]).depths == (200,) and not recwarn


def test_one_long_row_of_tags_does_not_pad_the_others(monkeypatch):
    data = {"x": [["a", "b"]] * 1000 + [["a", "c"] * 1000]}
    table = adapted(data, tags=["x"])
    monkeypatch.delattr(tf.RaggedTensor, "to_tensor")
    for frame in (data, pd.DataFrame(data), pl.DataFrame(data)):
        assert_same(table(frame), np.float32([[1, 1, 0]] * 1000 + [[1, 0, 1]]))


@pytest.mark.parametrize("kind", [{}, {"tags": ["x"]}], ids=str)
@pytest.mark.parametrize(
    ("seen", "given"), [([" a", " b"], ["a", "b"]), (["a b", "c"], ["z", "A  B"])], ids=str
)
def test_text_that_is_known_only_in_another_spelling_is_refused(seen, given, kind):
    def frame(cells):
        return pd.DataFrame({"x": [[x] for x in cells] if kind else cells})

    table = adapted(frame(seen), **kind)
    for call in (table, table.as_tensors, table.as_dataset):
        with pytest.raises(ValueError, match=rf"column 'x'.*'{seen[0]}', got '(a|A  B)'"):
            call(frame(given))
    # Beside a known value, or with no such match, a value is simply unseen.
    assert table(frame([*given, seen[0]])).numpy().sum() == 1
    assert not table(frame(["y", "z"])).numpy().any()


_TEXT = pa.array(["b", None, "a", "a"])


@pytest.mark.parametrize(
    "form",
    [pa.table, lambda x: pa.table(x).to_pandas(types_mapper=pd.ArrowDtype), dict],
    ids=["Arrow", "pandas", "dict"],
)
@pytest.mark.parametrize(
    "column",
    [
        _TEXT.dictionary_encode(),
        _TEXT.dictionary_encode(null_encoding="encode"),
        _TEXT.cast(pa.string_view()),
        _TEXT.cast(pa.binary()).cast(pa.binary_view()),
        pc.run_end_encode(_TEXT),
        pc.run_end_encode(pa.array([7, None, 3, 3])),
    ],
    ids=lambda x: str(x.type),
)
def test_every_layout_of_arrow_may_have_a_gap(column, form):
    data = form({"x": column})
    assert_same(adapted(data)(data), np.float32([[0, 1], [0, 0], [1, 0], [1, 0]]))


@pytest.mark.parametrize("form", [dict, pd.DataFrame, pa.table, pl.DataFrame])
def test_a_column_of_float16_has_lost_no_digits_if_it_was_adapted_so(form):
    data = form({"x": (values := np.float16([98, 99.5, 101, 98.5]))})
    table = OneHotTable.from_config(adapted(data, numeric=["x"]).get_config())
    wide = values.astype(float)
    np.testing.assert_allclose(table(data)[:, 0], (wide - wide.mean()) / wide.std(), 1e-5)


def test_strict_quotes_the_value():
    with pytest.raises(tf.errors.InvalidArgumentError, match="got ' a' in row 1"):
        adapted({"x": ["a"]}, strict=True)({"x": ["a", " a"]})


@pytest.mark.parametrize(
    "damage",
    [{"scale": [0, x, False, True]} for x in (0, -1, np.nan)] + [{"edges": [2, 1]}],
    ids=str,
)
def test_a_config_that_adapt_cannot_have_made_is_refused(damage):
    config = adapted({"x": [1, 2, 3]}, numeric=["x"], bins={"x": 3}).get_config()
    config["columns"][0][1] |= damage
    with pytest.raises(ValueError, match=r"column 'x' must have .*finite"):
        OneHotTable.from_config(config)


def test_names_with_a_space_cause_no_warning(recwarn):
    table = adapted(data := {"lot area": [1, 2], "class": ["a", "b"]})
    model = keras.Model(inputs := table.get_inputs(), table(inputs))
    assert model.predict(table.as_dataset(data), verbose=0).sum() == 4
    assert not [each for each in recwarn if "`inputs`" in str(each.message)]


@pytest.mark.parametrize(
    ("data", "options", "error", "text"),
    [
        ({"x": [0.5]}, {}, ValueError, "got 0.5: name it in `numeric` or `bins`"),
        ({"x": [0.5]}, {"hashed": {"x": 2}}, ValueError, "name it in `numeric` or `bins`"),
        ({"x": [[1], [1, 2]]}, {}, ValueError, "column 'x' .* name it in `tags`"),
        ({"x": [[1, 2]]}, {}, ValueError, "name it in `tags`"),
        ({"x": pd.Series([["a"]])}, {}, TypeError, "name it in `tags`"),
        (pl.DataFrame({"x": [["a"]]}), {}, TypeError, "name it in `tags`"),
        (pa.table({"x": [[1]]}), {"numeric": ["x"]}, TypeError, "name it in `tags`"),
        ({"x": tf.ragged.constant([[1], []])}, {}, TypeError, "name it in `tags`"),
        ({"x": ["a|b"]}, {"tags": ["x"]}, TypeError, r"a list in each row, got 'a\|b': split"),
        (pl.DataFrame({"x": [3]}), {"tags": ["x"]}, TypeError, "a list in each row, got 3"),
        ({"x": [[[1]]]}, {"tags": ["x"]}, TypeError, "column 'x' must hold only"),
        ({"x": ["1.5", "?"]}, {"numeric": ["x"]}, TypeError, r"numbers, got '\?'.*na_values"),
        ({"x": [1, np.inf]}, {"numeric": ["x"]}, ValueError, "'x' must hold finite numbers"),
        ({"x": [1e300, -1e300]}, {"numeric": ["x"]}, ValueError, "under 1e150"),
        ({"x": [10**400]}, {"bins": {"x": 2}}, ValueError, "within float64"),
        ({"x": [1]}, {"numeric": ["y"]}, ValueError, "must have column 'y'"),
        ({"Lot Area": [1], "z": [1]}, {"numeric": ["lotarea"]}, ValueError, "mean 'Lot Area'"),
        ({"x": [1]}, {"columns": "x"}, TypeError, "`columns` must be a list"),
        ({"x": [1]}, {"columns": []}, ValueError, "one or more columns"),
        ({"x": [1]}, {"columns": ["x"], "categories": {"y": [1]}}, ValueError, "among the `cat"),
        (pl.LazyFrame({"x": [1]}), {}, TypeError, "collect it first"),
    ],
)
def test_adapt_names_the_option_to_use(data, options, error, text):
    with pytest.raises(error, match=text):
        adapted(data, **options)


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"numeric": "age"}, TypeError, "`numeric` must be a list"),
        ({"tags": ["a", "a"]}, ValueError, "`tags` must name a column once"),
        ({"bins": ["a"]}, TypeError, "`bins` must be a dict"),
        ({"bins": {"a": 1}}, ValueError, "`bins` must be in"),
        ({"bins": {"a": 10**9}}, ValueError, "`bins` must be in .* for column 'a'"),
        ({"bins": {"a": [2, 2]}}, ValueError, "rising edges for column 'a'"),
        ({"bins": {"a": [0, np.inf]}}, ValueError, "finite edges"),
        ({"hashed": {"a": 0}}, ValueError, "`hashed` must be in"),
        ({"hashed": {"a": 2}, "numeric": ["a"]}, ValueError, "in `numeric` or `hashed`"),
        ({"categories": {"a": [1]}, "tags": ["a"]}, ValueError, "in `categories` or `tags`"),
        ({"crosses": {"ab": 2}}, ValueError, "tuples of two or more"),
        ({"crosses": {("a", "b"): 2}, "numeric": ["a"]}, ValueError, "which is in `numeric`"),
        ({"crosses": {("a", "b"): 2}, "categories": {"a": [1]}}, ValueError, "list column 'b'"),
        ({"unseen": "error"}, ValueError, "`unseen` must be"),
        ({"numeric": ["a"], "dtype": "int32"}, ValueError, "a float type for `numeric`"),
    ],
)
def test_options_are_checked_at_once(options, error, text):
    with pytest.raises(error, match=text):
        OneHotTable(**options)


def test_a_csv_file_with_nan_for_its_default_teaches_no_zero(tmp_path):
    (path := tmp_path / "cars.csv").write_text("doors,fuel\n3,gas\n,\n5,gas\n")
    options = {"column_defaults": [tf.constant([np.nan], tf.float64), ""], "num_epochs": 1}
    table = adapted(tf.data.experimental.make_csv_dataset(str(path), 2, **options))
    assert table.categories == {"doors": [3, 5], "fuel": ["gas"]}


@pytest.mark.parametrize(
    "options", [{"numeric": ["x"], "bins": {"x": 10}}, {"bins": {"x": [98.6]}, "dtype": "float64"}]
)
def test_a_value_on_an_edge_keeps_its_bin_when_keras_narrows_it(options):
    data = pd.DataFrame({"x": np.random.default_rng(0).normal(98.6, 0.7, 500).round(1)})
    table = adapted(data, **options)
    model, bins = keras.Model(inputs := table.get_inputs(), table(inputs)), table.depths[0]
    assert inputs["x"].dtype == "float64"
    for result in (model.predict(table.as_tensors(data), verbose=0), table(data.astype("f4"))):
        assert_same(result[:, :bins], table(data)[:, :bins])


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_a_model_in_mixed_precision_moves_no_value_to_another_bin(policy):
    class Slices(keras.Model):
        def call(self, x):
            return table({"x": x["x"][:, None][:, 0]})

    table = adapted(data := {"x": [17.999, 64.9, 64.99]}, bins={"x": [18, 65]}, dtype=policy)
    model, tensors = keras.Sequential([table]), table.as_tensors(data)
    model.dtype_policy = policy
    for result in (model.predict(table.as_dataset(data), verbose=0), model(tensors)):
        assert np.argmax(np.float32(result), 1).tolist() == [0, 1, 1]
    with pytest.raises(tf.errors.InvalidArgumentError, match="autocast=False"):
        Slices(dtype=policy).predict(table.as_dataset(data), verbose=0)


def test_a_number_that_overflows_once_scaled_is_an_error():
    table = adapted({"x": [-1, 1]}, numeric=["x"], dtype="mixed_float16")
    with pytest.raises(tf.errors.InvalidArgumentError, match="within float16, got 100000"):
        table({"x": [1e5]})


@pytest.mark.parametrize("form", [list, np.array, tf.constant])
def test_a_single_row_may_have_tags(form):
    table = adapted({"g": [tf.constant(["a"]), tf.constant(["b", "c"])], "c": [1, 2]}, tags=["g"])
    assert_same(table({"g": form(["a", "c"]), "c": 2}), np.float32([1, 0, 1, 0, 1]))
    assert_same(table({"g": [], "c": 2}), np.float32([0, 0, 0, 0, 1]))


def test_an_id_that_cannot_be_hashed_is_not_lost():
    with pytest.raises(tf.errors.InvalidArgumentError, match="adapted as text"):
        adapted({"x": [1]}, hashed={"x": 9})({"x": np.uint64([1, 2**63])})
