import re
import sys

import numpy as np
from sklearn.preprocessing import OneHotEncoder

from examples.flights_data import load_flights
from tf_onehot import one_hot_columns

from .support import assert_same, shell


def test_columns_equal_scikit_learn_on_every_flight():
    codes, depths, _ = load_flights()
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


def test_the_demo_runs_and_all_three_models_learn_the_same():
    output = shell(sys.executable, "-m", "examples.flights", "--every", 12)
    assert "Every batch equals" in output and output.count("flights/s") == 4
    stock, accelerated, ours = map(float, re.findall(r"AUC (\S+),", output))
    assert ours == accelerated == stock > 0.55
    assert re.findall(r"(\d+) fused steps", output) == ["0", "18", "18"]
