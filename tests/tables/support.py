"""Seeded tables with every kind of column, and what scikit-learn and Keras make of them."""

import warnings

import keras
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import tensorflow as tf
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer

from tf_onehot.layers import OneHotTable


def adapted(data, columns=None, **options):
    layer = OneHotTable(**options)
    layer.adapt(data, columns)
    return layer


def edges_of(values, bins):
    ((_, column),) = adapted({"x": values}, bins={"x": bins}).get_config()["columns"]
    return column["edges"]


def people(seed, rows, gaps=0.15, strangers=False):
    """Lists, with None for a gap. With `strangers`, some values are in no other such table."""
    rng, more = np.random.default_rng(seed), int(strangers)
    genres = ["jazz", "folk", "pop", "soul", "ska"][: 4 + more]
    columns = {
        "city": [
            ["Oslo", "Rome", "Bern", "Graz", "Riga"][i] for i in rng.zipf(2, rows) % (4 + more)
        ],
        "age": rng.integers(10, 90, rows).tolist(),
        "genres": [rng.choice(genres, rng.integers(4)).tolist() for _ in range(rows)],
        "user": [f"u{i}" for i in rng.integers(30, size=rows)],
        "rooms": (rng.zipf(2, rows) % (3 + more)).tolist(),
        "income": rng.lognormal(10, 1, rows).tolist(),
        "zip": (rng.integers(3 + more, size=rows) * 10**10).tolist(),
        "lines": [rng.integers(3 + more, size=rng.integers(3)).tolist() for _ in range(rows)],
        "phone": rng.integers(-(2**62), 2**62, rows).tolist(),
    }
    return {
        name: [None if i > 3 and rng.random() < gaps else x for i, x in enumerate(cells)]
        for name, cells in columns.items()
    }


TYPES = dict.fromkeys(["age", "rooms", "zip", "phone"], pa.int64())
TYPES |= {"city": pa.string(), "user": pa.string(), "income": pa.float64()}
TYPES |= {"genres": pa.list_(pa.string()), "lines": pa.list_(pa.int64())}
EVERYTHING = {
    "numeric": ["age", "income"],
    "bins": {"age": [18, 65], "income": 4},
    "hashed": {"user": 7, "phone": 5},
    "tags": ["genres", "lines"],
    "crosses": {("city", "age"): 12, ("zip", "user", "rooms"): 10},
}


def as_arrow(table):
    return pa.table({name: pa.array(cells, TYPES[name]) for name, cells in table.items()})


def as_dataset(table):
    """Rows, each of which has a vector for its tags."""

    def as_tensor(cells, kind):
        if pa.types.is_list(kind):
            dtype = tf.string if kind.value_type == pa.string() else tf.int64
            return tf.ragged.constant([x or [] for x in cells], dtype, ragged_rank=1)
        gap = {pa.string(): "", pa.int64(): -(2**63), pa.float64(): np.nan}[kind]
        return np.array([gap if x is None else x for x in cells])

    columns = {name: as_tensor(cells, TYPES[name]) for name, cells in table.items()}
    return tf.data.Dataset.from_tensor_slices(columns)


FRAMES = {
    "dict": dict,
    "pandas": lambda x: as_arrow(x).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get),
    "pandas, objects": lambda x: pd.DataFrame(x, range(len(x["age"]), 0, -1), dtype=object),
    "pandas, Arrow": lambda x: as_arrow(x).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda x: pl.from_arrow(as_arrow(x)),
    "Arrow": lambda x: pa.concat_tables([as_arrow(x)[:3], as_arrow(x)[3:]]),
    "Arrow, from polars": lambda x: pa.table(pl.from_arrow(as_arrow(x))),
    "Arrow batch": lambda x: as_arrow(x).to_batches()[0],
}


def _of_present(transformer, seen, new):
    """scikit-learn is never shown a gap, and a gap lights nothing."""

    def frame(cells):
        return pd.DataFrame({"x": [x for x in cells if x is not None]})

    values = ColumnTransformer([("", transformer, ["x"])]).fit(frame(seen)).transform(frame(new))
    block = np.zeros((len(new), values.shape[1]))
    block[[x is not None for x in new]] = values
    return block


def _block(name, seen, new, options, **categorical):
    if name in options.get("tags", ()):
        binarizer = preprocessing.MultiLabelBinarizer().fit([x or [] for x in seen])
        return binarizer.transform([x or [] for x in new])
    if buckets := options.get("hashed", {}).get(name):
        hashing = keras.layers.Hashing(buckets)
        return np.array([np.arange(buckets) == (-1 if x is None else hashing([x])) for x in new])
    if isinstance(bins := options.get("bins", {}).get(name), int):
        present = np.array(sorted(x for x in seen if x is not None))
        if len(set(present)) == len(present):
            method = {"quantile_method": "averaged_inverted_cdf", "encode": "onehot-dense"}
            return _of_present(preprocessing.KBinsDiscretizer(bins, **method), seen, new)
        # scikit-learn loses bins to ties. test_quantiles.py checks our edges for those.
        bins = edges_of(present, bins)
    if bins is not None:
        places = [-1 if x is None else np.digitize(x, bins) for x in new]
        return np.arange(len(bins) + 1) == np.array(places)[:, None]
    if name in options.get("numeric", ()):
        return np.zeros((len(new), 0))
    shared = {key: options.get(key) for key in ("min_frequency", "max_categories")}
    return _of_present(
        preprocessing.OneHotEncoder(**shared, **categorical, sparse_output=False), seen, new
    )


def _crossed(blocks, buckets):
    ids, sizes = [x.argmax(1) for x in blocks], [x.shape[1] for x in blocks]
    if np.prod(sizes) <= buckets:
        places = np.ravel_multi_index(ids, sizes)
    elif len(ids) == 2:
        places = keras.layers.HashedCrossing(buckets)(ids).numpy()
    else:
        places = tf.sparse.cross_hashed(
            [tf.constant(x[:, None]) for x in ids], buckets
        ).values.numpy()
    return (np.arange(buckets) == places[:, None]) & np.all([x.any(1) for x in blocks], 0)[:, None]


def reference(seen, new, **options):
    """The result for `new`, and the depths."""
    unknown = "infrequent_if_exist" if options.get("unseen") == "infrequent" else "ignore"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        blocks = [
            _block(x, seen[x], new[x], options, drop=options.get("drop"), handle_unknown=unknown)
            for x in seen
            if x not in options.get("numeric", ()) or x in options.get("bins", {})
        ]
        for members, buckets in options.get("crosses", {}).items():
            own = [_block(x, seen[x], new[x], options, handle_unknown="ignore") for x in members]
            blocks.append(_crossed(own, buckets))
    numeric = [name for name in seen if name in options.get("numeric", ())]
    numbers = [_of_present(preprocessing.StandardScaler(), seen[x], new[x]) for x in numeric]
    # No weight is trained on a constant, so none of its later values may reach one.
    numbers = [
        x * (len(set(seen[name]) - {None}) > 1) for x, name in zip(numbers, numeric, strict=True)
    ]
    numbers += [np.equal(new[x], None)[:, None] for x in numeric if None in seen[x]]
    return np.hstack(blocks + numbers), tuple(block.shape[1] for block in blocks)


def dated_people(seed, rows, gaps=0.15, strangers=False):
    """`people` with a column of dates, all in one month unless there are `strangers`."""
    hours = np.random.default_rng(seed).integers(24 * (90 if strangers else 9), size=rows)
    dates = np.datetime64("2023-12-01T00") + hours // 12 * 12
    return people(seed, rows, gaps, strangers) | {"when": [*dates[:-1].astype(str), None]}


def random_options(seed):
    """A mixture of every option, for `dated_people`."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    crosses = {
        ("city", "age"): pick(5, 12, 30),
        ("zip", "user", "rooms"): pick(10, 63),
        ("when.weekday", "city"): pick(9, 28),
    }
    return EVERYTHING | {
        "numeric": pick(["age", "income"], ["income"], []),
        "crosses": {members: size for members, size in crosses.items() if rng.random() < 0.7},
        "dates": ["when"],
        "drop": pick(None, None, "first", "if_binary"),
        "min_frequency": pick(None, 4, 0.15),
        "max_categories": pick(None, None, 3, 8),
        "unseen": pick("ignore", "infrequent"),
        "clip": pick(None, 1),
    }
