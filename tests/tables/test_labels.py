"""`as_dataset` refuses labels that a feature gives away, or that are in another order."""

import keras
import numpy as np
import pandas as pd
import pytest

from tests.tables.support import adapted
from tf_onehot.layers import OneHotTable


def frame(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    columns = {"job": rng.choice([*"abcde"], rows), "k": rng.integers(20, size=rows)}
    return pd.DataFrame({**columns, "y": rng.choice(["no", "yes"], rows)})


LEAKS = {
    "a comparison": lambda x: x.y == "yes",
    "an array": lambda x: (x.y == "yes").to_numpy(),
    "codes": lambda x: x.y.astype("category").cat.codes,
    "a list": lambda x: [5 * len(y) for y in x.y],
    "one-hot rows": lambda x: pd.get_dummies(x.y).to_numpy(),
    "one of two outputs": lambda x: {"a": np.arange(len(x)) % 3, "b": x.y.to_numpy() == "no"},
    "one of two columns": lambda x: np.stack([np.arange(len(x)), x.y == "no"], 1),
}


@pytest.mark.parametrize("rows", [40, 5000])
@pytest.mark.parametrize("leak", LEAKS)
def test_labels_that_a_column_gives_away_are_refused_unless_it_was_named(leak, rows):
    labels = LEAKS[leak](data := frame(rows))
    table = OneHotTable.from_config(adapted(data).get_config())
    with pytest.raises(ValueError, match=r"not be a column that the table encodes.*column 'y'"):
        table.as_dataset(data, labels, shuffle=True)
    for columns in (["job", "k"], ["job", "y"]):
        assert len(adapted(data, columns).as_dataset(data, labels, shuffle=True))


def test_the_label_column_itself_is_refused_even_in_a_few_rows():
    data = pd.DataFrame({"x": [*"aab"], "y": [0, 1, 1]})
    for labels in (data.y, data.y.to_numpy(), data.y > 0):
        with pytest.raises(ValueError, match="column 'y' gives away"):
            adapted(data).as_dataset(data, labels, shuffle=True)


def test_a_column_that_only_goes_with_the_labels_is_kept():
    data = frame()
    table, labels = adapted(data), (data.y == "yes").to_numpy().copy()
    labels[0] ^= True
    assert len(table.as_dataset(data, labels, shuffle=True)) == 7
    # Nor does chance count in a few rows, or labels that are all the same.
    assert len(table.as_dataset(data[:4], (data.job[:4] == "a").to_numpy(), shuffle=True)) == 1
    assert len(table.as_dataset(data, np.ones(200), shuffle=True)) == 7


def test_rows_in_another_order_than_the_frames_are_refused():
    data = frame()
    table, labels, by_k = adapted(data, ["job", "k"]), data.y == "yes", data.sort_values("k")
    for call in (
        lambda: table.as_dataset(by_k, labels, shuffle=True),
        lambda: table.as_dataset(by_k, {"a": labels.to_frame()}, shuffle=True),
        lambda: table.as_dataset(data, labels, shuffle=True, sample_weight=by_k.k),
        lambda: table({"job": by_k.job, "k": data.k}),
    ):
        with pytest.raises(ValueError, match="the same index in another order"):
            call()
    for aligned in (labels.loc[by_k.index], labels.to_numpy(), labels.set_axis(range(5, 205))):
        ((_, given),) = table.as_dataset(by_k, aligned, batch_size=200, shuffle=False)
        assert np.array_equal(given, aligned)


def test_bool_labels_take_class_weights():
    table = adapted(data := frame(), ["job"])
    dense = keras.layers.Dense(1, kernel_initializer="zeros")
    model = keras.Model(inputs := table.get_inputs(), dense(table(inputs)))
    model.compile(keras.optimizers.SGD(0.0), "mse")
    batches = table.as_dataset(data, labels := data.y == "yes", batch_size=200, shuffle=True)
    history = model.fit(batches, class_weight={0: 1, 1: 9}, shuffle=False, verbose=0).history
    assert history["loss"] == pytest.approx([9 * labels.mean()])
