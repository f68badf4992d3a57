"""Columns of dates: their parts, and the types that hold them."""

import datetime

import keras
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.runtimes import every_runtime
from tests.support import assert_same, main_modes, run
from tests.tables.support import adapted
from tf_onehot._table.calendar import EARLIEST, LATEST, PARTS, date_parts

MISSING = -(2**63)
TEXT = ["1969-12-31T23:59:59", "2024-02-29T08:30:00", None, "1900-03-01T00:00:00"]
STAMPS = pd.Series(pd.to_datetime(TEXT))
SECONDS = np.array(TEXT, "datetime64[s]").astype(np.int64)
OBJECTS = [x and datetime.datetime.fromisoformat(x) for x in TEXT]


def parts_by_pandas(stamps):
    return {part: getattr(stamps.dt, part).tolist() for part in PARTS}


def parts_by_table(data):
    table = adapted(data, dates={"when": PARTS})
    return {name.removeprefix("when."): x for name, x in table.decode(table(data)).items()}


@settings(max_examples=40)
@given(st.lists(st.integers(EARLIEST, LATEST) | st.integers(-(2**32), 2**32), min_size=1))
@example([EARLIEST, LATEST, -1, 0, 951_782_400, 951_868_800, -2_203_891_200, 4_107_542_400])
def test_parts_equal_pandas(seconds):
    stamps = pd.Series(np.array(seconds, "datetime64[s]"))
    assert parts_by_table({"when": stamps}) == parts_by_pandas(stamps)


def test_every_day_of_eight_centuries_equals_pandas():
    stamps = pd.Series(np.arange("1600-01-01", "2401-01-01", dtype="datetime64[D]"))
    parts = date_parts(tf.constant(stamps.to_numpy("datetime64[s]").astype(np.int64)))
    assert {name: x.numpy().tolist() for name, x in parts.items()} == parts_by_pandas(stamps)


@pytest.mark.parametrize("start", ["2024-03-10", "2024-11-03"])
@pytest.mark.parametrize(
    "holder",
    [
        pd.DataFrame,
        lambda x: pl.from_pandas(pd.DataFrame(x)),
        lambda x: pa.table(pd.DataFrame(x)),
        lambda x: pd.DataFrame(x).convert_dtypes(dtype_backend="pyarrow"),
        lambda x: {"when": list(x["when"].dt.to_pydatetime())},
        lambda x: {"when": [each.isoformat() for each in x["when"]]},
    ],
    ids=["pandas", "polars", "Arrow", "pandas on Arrow", "objects", "text"],
)
def test_a_zoned_column_keeps_its_hour_across_a_change_of_the_clocks(start, holder):
    stamps = pd.Series(pd.date_range(start, periods=60, freq="30min", tz="America/New_York"))
    assert parts_by_table(holder({"when": stamps})) == parts_by_pandas(stamps)


HOLDERS = {
    "pandas": STAMPS,
    "nanoseconds": STAMPS.astype("datetime64[ns]"),
    "a fraction before 1970": STAMPS + pd.Timedelta(milliseconds=600),
    # pandas 3.0.6 overwrites the NaT in what it converts.
    "pandas on Arrow": STAMPS.copy().astype(pd.ArrowDtype(pa.timestamp("us"))),
    "Categorical": STAMPS.astype("category"),
    "DatetimeIndex": pd.DatetimeIndex(STAMPS),
    "polars": pl.Series(OBJECTS),
    "Arrow": pa.array(OBJECTS),
    "NumPy": np.array(TEXT, "datetime64[ms]"),
    "objects": OBJECTS,
    "Timestamps": STAMPS.tolist(),
    "datetime64 objects": [np.datetime64(x) for x in TEXT],
    "text": TEXT,
    "text in pandas": pd.Series(TEXT),
    "text in polars": pl.Series(TEXT),
    "text with spaces": [x and f" {x.replace('T', ' ')}.25Z" for x in TEXT],
    "text in a tensor": tf.constant([x or "" for x in TEXT]),
    "seconds": SECONDS,
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_any_holder_gives_the_same_seconds_and_the_same_table(holder):
    table = adapted(data := {"when": HOLDERS[holder]}, dates=["when"])
    assert_same(table.as_tensors(data)["when"], SECONDS)
    assert table.categories == adapted({"when": STAMPS}, dates=["when"]).categories
    assert table(data).numpy().sum(1).tolist() == [5, 5, 0, 5]


@pytest.mark.parametrize("holder", [list, pl.Series, pa.array, pd.Series])
def test_days_without_a_time_are_at_midnight(holder):
    table = adapted({"when": STAMPS}, dates=["when"])
    days = holder([datetime.date(1969, 12, 31), None, datetime.date(1970, 1, 2)])
    assert table.as_tensors({"when": days})["when"].numpy().tolist() == [-86400, MISSING, 86400]


def test_only_parts_that_vary_are_kept_unless_they_are_asked_for_or_crossed():
    data = {"when": ["2024-01-01", "2024-02-01"], "shop": ["a", "b"]}
    names = ["when.month_1", "when.month_2", "when.weekday_0", "when.weekday_3"]
    assert adapted(data, [], dates=["when"]).get_feature_names() == names
    assert adapted(data, [], dates={"when": ["year"]}).get_feature_names() == ["when.year_2024"]
    table = adapted(data, dates=["when"], crosses={("when.day", "shop"): 2})
    assert table.get_feature_names()[-1] == "when.day_1_X_shop_b"
    assert table.get_feature_columns()[-3:] == ["shop", "when.day_X_shop", "when.day_X_shop"]
    assert table(data)[:, -2:].numpy().tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    "cell", ["01/02/2024", "2024-02-30", "2023-02-29", "2024-13-01", "2024-01-01T25:00", "soon"]
)
def test_other_text_is_an_error_that_says_how_to_parse_it(cell):
    table, wrong = adapted({"when": TEXT}, dates=["when"]), {"when": ["2024-01-01", cell]}
    for call in (table.as_tensors, lambda x: adapted(x, dates=["when"])):
        with pytest.raises(ValueError, match=f"'when' must hold dates.*{cell}.*pd.to_datetime"):
            call(wrong)
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"when.* must hold dates.*{cell}"):
        list(tf.data.Dataset.from_tensors(wrong).map(table.as_tensors))


@pytest.mark.parametrize(
    "cells", [[2023, 2024], [20240131, 20240201], [1.7e12, 1.8e12], [1e9 + 0.5], [None]], ids=str
)
def test_numbers_that_are_not_seconds_are_refused(cells):
    with pytest.raises(ValueError, match=r"'when' must hold dates.*pd.to_datetime"):
        adapted({"when": cells}, dates=["when"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dates": {"when": ["minute"]}}, "must have some of"),
        ({"dates": ["when"], "numeric": ["when"]}, "got it in both"),
        ({"dates": ["when"], "crosses": {("when", "x"): 9}}, "must name a part"),
        ({"dates": {"when": ["day"]}, "crosses": {("when.hour", "x"): 9}}, "must name a part"),
        ({"dates": ["when"]}, "must not be named as a date's part is"),
    ],
)
def test_options_that_cannot_hold_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        adapted({"when": TEXT, "x": TEXT, "when.day": TEXT}, **options)


@main_modes
def test_every_mode_agrees(mode):
    table = adapted({"when": TEXT}, dates=["when"])
    assert_same(run(mode, lambda x: table({"when": x}), SECONDS), table({"when": TEXT}))


@every_runtime
def test_dates_convert(convert):
    seconds = np.append(np.random.default_rng(0).integers(EARLIEST, LATEST, 40), SECONDS)
    table = adapted({"when": seconds}, dates=["when"], crosses={("when.day", "when.hour"): 50})
    converted = convert(lambda x: table({"when": x}), tf.TensorSpec([None], tf.int64))
    assert_same(converted(seconds), table({"when": seconds}))


def test_weights_are_refused_under_other_parts(tmp_path):
    def model_of(dates):
        inputs = (table := adapted({"when": dates}, dates=["when"])).get_inputs()
        return keras.Model(inputs, keras.layers.Dense(1)(table(inputs)))

    model_of(["2024-01-01", "2024-01-02"]).save_weights(path := tmp_path / "m.weights.h5")
    model_of(["2024-01-02", "2024-01-01"]).load_weights(path)
    with pytest.raises(ValueError, match="column 'when' must have the categories"):
        model_of(["2024-01-01", "2024-01-03"]).load_weights(path)
