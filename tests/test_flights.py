import re
import sys

import numpy as np
import pandas as pd
from sklearn.preprocessing import OneHotEncoder

from examples.flights_data import COLUMNS, read_flights
from tf_onehot import one_hot_columns
from tf_onehot.layers import OneHotTable

from .support import assert_same, shell


def test_columns_equal_scikit_learn_on_every_flight():
    columns = [pd.Categorical(cells) for _, cells in read_flights()[COLUMNS].items()]
    codes = np.int32([column.codes for column in columns]).T  # -1 where a value is missing.
    depths = [len(column.categories) for column in columns]
    assert (len(codes), sum(depths), (codes < 0).sum()) == (336_776, 4199, 2512)
    categories = [np.arange(depth) for depth in depths]
    encoder = OneHotEncoder(categories=categories, handle_unknown="ignore", dtype=np.float32)
    expected = encoder.fit_transform(codes).tocsr()
    for start in range(0, len(codes), 8192):
        dense = np.asarray(
            memoryview(one_hot_columns(codes[start : start + 8192], depths, dtype="uint8"))
        )
        batch = expected[start : start + 8192]
        assert np.count_nonzero(dense) == batch.nnz and (dense[batch.nonzero()] == 1).all()
    assert_same(one_hot_columns(codes[-2000:], depths), expected[-2000:].toarray())
    assert_same(one_hot_columns(codes, depths, sparse=True).indices, np.int64(expected.nonzero()).T)


def test_the_table_equals_scikit_learn_on_every_flight():
    frame = read_flights()[COLUMNS]
    encoder = OneHotEncoder(handle_unknown="ignore", min_frequency=20).fit(frame.dropna())
    table = OneHotTable(min_frequency=20, sparse=True)
    table.adapt(frame.dropna())
    assert table.get_feature_names() == list(encoder.get_feature_names_out())
    assert_same(table(frame).indices, np.int64(encoder.transform(frame).nonzero()).T)


def test_the_demo_learns_and_predicts_the_same_after_reloading():
    output = shell(sys.executable, "-m", "examples.flights", "--every", 6)
    ((auc, fused),) = re.findall(r"AUC (\S+), .* (\d+) fused steps", output)
    assert float(auc) > 0.69 and int(fused) == 5 * 11
    assert re.search(r"month_\d+_X_day_\d+ +\+", output)  # The worst days weigh most.
    before, after = re.findall(r": (\S+)%", output)
    assert before == after


def test_deepfm_learns():
    output = shell(sys.executable, "-m", "examples.deepfm", "--every", 6)
    assert float(output.rpartition("AUC")[2]) > 0.69


def test_a_model_grows_through_the_year_and_goes_on_learning():
    output = shell(sys.executable, "-m", "examples.grow", "--every", 10)
    features, scores = np.float64(re.findall(r"(\d+) features.* AUC of (\S+)", output)).T
    assert len(features) == 11 and (np.diff(features) > 0).all() and scores[-6:].mean() > 0.63


def test_an_export_answers_for_a_row_of_json_as_keras_does():
    output = shell(sys.executable, "-m", "examples.export", "--every", 10)
    in_keras, served = re.findall(r"(?:Keras|export): (\S+)", output)
    assert in_keras == served and float(served) > 0.4  # The average is under a quarter.
