"""`as_dataset` and `decode`."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import assert_same
from tests.tables.support import EVERYTHING, FRAMES, adapted, people


@pytest.mark.parametrize("form", ["dict", "pandas", "polars", "Arrow"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_each_row_comes_once_with_its_label_and_weight(form, shuffle):
    table = adapted(data := people(0, 23), **EVERYTHING)
    weights = pd.Series(np.arange(23) / 2, range(23, 0, -1))
    batches = table.as_dataset(
        FRAMES[form](data), range(23), batch_size=5, shuffle=shuffle, sample_weight=weights
    )
    encoded, labels, weights = (
        np.concatenate(x) for x in zip(*((table(x), y, w) for x, y, w in batches), strict=True)
    )
    assert len(batches) == 5 and sorted(labels) == [*range(23)]
    assert (labels.tolist() == sorted(labels)) != shuffle
    assert_same(encoded, table(data).numpy()[labels])
    assert_same(weights, labels / 2)


def test_each_pass_has_a_new_order_and_a_seed_repeats_them():
    table = adapted(data := {"x": [1] * 50, "y": range(50)}, ["x"])

    def orders(seed):
        batches = table.as_dataset(data, "y", batch_size=50, shuffle=True, seed=seed)
        return [next(iter(batches))[1].numpy().tolist() for _ in range(2)]

    first, second = orders(1)
    assert first != second and orders(1) == [first, second] != orders(2)


def test_without_labels_a_batch_is_the_features_and_there_may_be_none():
    table = adapted(data := {"x": ["a", None]})
    assert [x["x"].numpy().tolist() for x in table.as_dataset(data)] == [[b"a", b""]]
    assert not list(table.as_dataset({"x": []}, shuffle=True))
    ((_, labels),) = table.as_dataset(data, {"a": [3, 2], "b": [[True], [False]]}, shuffle=False)
    assert labels["b"].shape == (2, 1)


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"labels": [1]}, ValueError, "`labels` must be dense, with 2 rows"),
        ({"labels": "gaps"}, ValueError, "no missing values, got one in row 1"),
        ({"labels": "text"}, TypeError, "`labels` must be integers, bools or floats"),
        ({"labels": "x"}, ValueError, "not be a column that the table encodes"),
        ({"labels": "z"}, ValueError, "must have column 'z'"),
        ({"sample_weight": [1, 1]}, ValueError, "`sample_weight` needs `labels`"),
        ({"labels": [0, 1]}, ValueError, "`shuffle` must be given.*`shuffle=True` for training"),
        ({"batch_size": 0}, ValueError, "`batch_size` must be in"),
    ],
)
def test_as_dataset_names_the_cause(options, error, text):
    data = pd.DataFrame({"x": [1, 2], "gaps": [1, None], "text": ["yes", "no"]})
    with pytest.raises(error, match=text):
        adapted(data, ["x"]).as_dataset(data, **options)


@settings(max_examples=30)
@given(
    st.integers(0, 99),
    st.sampled_from([None, "first"]),
    st.sampled_from([None, 4, 99]),
    st.booleans(),
)
def test_decode_gives_back_what_has_a_feature_of_its_own(seed, drop, least, sparse):
    data = people(seed, 20, gaps=0 if drop else 0.2)
    table = adapted(data, **EVERYTHING, drop=drop, min_frequency=least, sparse=sparse)
    assert table.decode(table(data)) == {
        name: [x if data[name].count(x) >= (least or 0) else None for x in data[name]]
        for name in ("city", "rooms", "zip")
    }


def test_decode_takes_one_row_or_scores_but_no_other_width():
    table = adapted({"x": [*"abc"], "y": [True, False, True]})
    assert table.decode(table({"x": "b", "y": None})) == {"x": "b", "y": None}
    assert table.decode([[-3, -1, -2, 0.1, 0.9]]) == {"x": ["b"], "y": [True]}
    with pytest.raises(ValueError, match="the table's 5 features"):
        table.decode(tf.zeros([1, 4]))


def test_labels_may_be_named_in_a_list_or_a_dict():
    data = pd.DataFrame({"x": [1, 2], "y": [3, 4], "z": [0.5, 1.5], 7: [5, 6]})
    batches = adapted(data, ["x"]).as_dataset(data, {"both": ["y", "z"], "one": 7}, shuffle=False)
    ((_, labels),) = batches.as_numpy_iterator()
    assert labels["both"].tolist() == [[3, 0.5], [4, 1.5]] and labels["one"].tolist() == [5, 6]
