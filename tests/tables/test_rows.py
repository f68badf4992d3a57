"""Lists of records going in, and columns that `as_dataset` passes through."""

import json

import keras
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tensorflow as tf

from tests.support import assert_same
from tests.tables.support import EVERYTHING, adapted, people


def records_of(columns):
    rows = zip(*columns.values(), strict=True)
    return json.loads(json.dumps([dict(zip(columns, row, strict=True)) for row in rows]))


def test_records_give_what_columns_do_whatever_the_batch():
    data = people(0, 24, gaps=0.4) | {"when": ["2024-01-31", None, "2023-05-01T10:00"] * 8}
    table = adapted(records := records_of(data), **EVERYTHING, dates=["when"])
    expected = adapted(data, **EVERYTHING, dates=["when"])(data)
    assert_same(table(records), expected)
    types = {name: x.dtype for name, x in table.get_inputs().items()}
    for place, record in enumerate(records):
        tensors = table.as_tensors([record])
        assert {name: x.dtype.name for name, x in tensors.items()} == types
        assert_same(table(tensors), expected[place : place + 1])
    assert table(table.as_tensors([dict.fromkeys(data)])).numpy().sum() == 2  # The two flags.
    assert table(table.as_tensors([])).shape == (0, expected.shape[1])


def test_a_key_that_some_records_lack_is_missing_and_one_that_all_lack_is_an_error():
    table = adapted({"city": ["a"], "n": [2**60 + 1]})
    result = table.as_tensors([{"n": 2**60 + 1}, {"city": "a", "other": {"x": 1}}])
    assert table(result).numpy().tolist() == [[0, 1], [1, 0]]
    with pytest.raises(ValueError, match="Did you mean 'City'"):
        table.as_tensors([{"City": "a", "n": 1}])


DATA = {
    "id": list(range(50)),
    "title": [f"t{i}" if i else None for i in range(50)],
    "size": [i / 2 for i in range(50)],
    "vector": [[i, -i / 2] for i in range(50)],
    "words": [["w"] * (i % 3) for i in range(50)],
}


@pytest.mark.parametrize("holder", [dict, pd.DataFrame, pl.DataFrame, pa.table, records_of])
def test_passed_columns_stay_with_their_rows_when_shuffled(holder):
    data = DATA | {"vector": np.float64(DATA["vector"]).tolist()}
    table, others = adapted(data, ["id"]), list(data)[1:]
    batches = table.as_dataset(
        holder(data), range(50), batch_size=20, shuffle=True, seed=0, passthrough=others
    )
    assert batches.element_spec[0]["vector"].shape == [None, 2]
    order = []
    for batch, labels in batches:
        order += (ids := batch["id"].numpy().tolist())
        assert labels.numpy().tolist() == ids
        assert batch["title"].numpy().tolist() == [f"t{i}".encode() * bool(i) for i in ids]
        assert batch["size"].numpy().tolist() == [i / 2 for i in ids]
        assert batch["vector"].numpy().tolist() == [[i, -i / 2] for i in ids]
        assert batch["words"].row_lengths().numpy().tolist() == [i % 3 for i in ids]
    assert sorted(order) == DATA["id"] != order


def test_a_model_learns_from_a_passed_matrix():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": ["a", "b"] * 100, "image": list(rng.normal(size=(200, 3)))})
    labels = np.stack(frame.image)[:, 1] + (frame.shop == "a")
    table = adapted(frame, ["shop"])
    inputs = table.get_inputs() | {"image": keras.Input([3], name="image")}
    joined = keras.layers.Concatenate()([table(inputs), inputs["image"]])
    model = keras.Model(inputs, keras.layers.Dense(1)(joined))
    model.compile(keras.optimizers.Adam(0.1), "mse")
    batches = table.as_dataset(frame, labels, shuffle=True, passthrough=["image"])
    assert model.fit(batches, epochs=15, shuffle=False, verbose=0).history["loss"][-1] < 0.01


@pytest.mark.parametrize(
    ("passthrough", "message"),
    [
        ("size", "must be a list"),
        (["id"], "must not name a column that the table encodes"),
        (["Size"], "Did you mean 'size'"),
        (["short"], "with 50 rows"),
        (["y"], "`labels` must not be a column"),
    ],
)
def test_what_cannot_be_passed_through_is_refused(passthrough, message):
    data = DATA | {"short": tf.range(3), "y": DATA["size"]}
    with pytest.raises((TypeError, ValueError), match=message):
        adapted(DATA, ["id"]).as_dataset(data, "y", shuffle=False, passthrough=passthrough)
