"""The edges of quantile bins."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import assert_same
from tests.tables.support import adapted, edges_of
from tf_onehot._table import quantiles


def sizes_of(values, bins):
    return np.bincount(np.digitize(values, edges_of(values, bins))).tolist()


@pytest.mark.parametrize(
    ("values", "bins", "sizes"),
    [
        ([0] * 17 + [4, 9, 30], 4, [17, 1, 1, 1]),
        ([0] * 91 + [*range(1, 10)], 4, [91, 3, 3, 3]),
        ([*range(9)] + [99] * 91, 4, [3, 3, 3, 91]),
        ([*range(-8, 0)] + [0] * 84 + [*range(1, 9)], 5, [4, 4, 84, 4, 4]),
        ([0] * 50 + [1] * 44 + [*range(2, 8)], 5, [50, 44, 2, 2, 2]),
    ],
)
def test_a_value_that_fills_several_quantiles_takes_one_bin(values, bins, sizes):
    assert sizes_of(values, bins) == sizes


@given(st.lists(st.sampled_from([1, 1, 2, 5, 40]), min_size=1, max_size=12), st.integers(2, 9))
def test_no_bin_is_empty_or_lost(counts, bins):
    sizes = sizes_of(np.repeat(np.arange(len(counts)), counts), bins)
    assert all(sizes) and len(sizes) == min(bins, len(counts))


def test_a_quantile_at_the_largest_value_gives_it_a_bin():
    table = adapted({"x": [0] * 6 + [1] * 4}, bins={"x": 4})
    assert table.get_feature_names() == ["x_[-inf, 1)", "x_[1, inf)"]
    assert_same(table({"x": [0, 1]}), np.eye(2, dtype=np.float32))


@pytest.mark.parametrize("order", [np.asarray, np.sort])
def test_quantiles_of_many_values_are_close_and_take_bounded_memory(order):
    values, sketch = order(np.random.default_rng(0).lognormal(size=2**20)), quantiles.Quantiles()
    for batch in np.split(values, 32):
        sketch.add(batch)
        assert len(sketch._values) <= 2**16
    shares = [(values < edge).mean() for edge in sketch.edges(10)]
    np.testing.assert_allclose(shares, np.arange(1, 10) / 10, 0, 5e-4)
