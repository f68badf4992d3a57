"""Encodes real flights, then trains a model of late arrival three ways."""

import argparse
import os
import time
from collections.abc import Callable

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

import tf_onehot
from examples.flights_data import COLUMNS, Flights, load_flights

BATCH = 4096
EPOCHS = 3


def encode_all(flights: Flights) -> None:
    def by_column(one_hot: Callable[..., tf.Tensor]) -> Callable[[tf.Tensor], list[tf.Tensor]]:
        return lambda x: [one_hot(x[:, i], depth) for i, depth in enumerate(flights.depths)]

    batches = tf.data.Dataset.from_tensor_slices(flights.codes).batch(BATCH).cache()
    stock = batches.map(by_column(tf.one_hot))
    ours = batches.map(by_column(tf_onehot.one_hot))
    fused = batches.map(lambda x: tf_onehot.one_hot_columns(x, flights.depths))
    joined = stock.map(lambda *columns: tf.concat(columns, axis=1))

    checks = tqdm(tf.data.Dataset.zip(stock, ours, fused), "checking", unit="batch")
    for wanted, columns, table in checks:
        blocks = np.split(table.numpy(), np.cumsum(flights.depths)[:-1], axis=1)
        if not all(map(np.array_equal, [*wanted, *wanted], [*columns, *blocks])):
            raise SystemExit("tf_onehot and tf.one_hot disagree")
    print("Every batch equals tf.one_hot's.\n")

    pipelines = {
        "tf.one_hot": stock,
        "tf_onehot.one_hot": ours,
        "concat of tf.one_hot": joined,
        "tf_onehot.one_hot_columns": fused,
    }
    for name, pipeline in pipelines.items():
        start = time.perf_counter()
        for batch in tqdm(pipeline, name, unit="batch", leave=False):
            del batch
        print(f"{name:28}{len(flights.codes) / (time.perf_counter() - start):12,.0f} flights/s")


def stock_layers(codes: keras.KerasTensor, depths: list[int]) -> keras.KerasTensor:
    columns = [
        keras.layers.CategoryEncoding(depth, "one_hot")(codes[:, i])
        for i, depth in enumerate(depths)
    ]
    return keras.layers.Concatenate()(columns)


def our_layer(codes: keras.KerasTensor, depths: list[int]) -> keras.KerasTensor:
    return tf_onehot.layers.OneHotColumns(depths)(codes)


def train(name: str, encode: Callable[..., keras.KerasTensor], flights: Flights) -> None:
    arrived = np.flatnonzero(~np.isnan(flights.late))
    held_out, seen = np.split(np.random.default_rng(0).permutation(arrived), [len(arrived) // 5])

    keras.utils.set_random_seed(0)
    codes = keras.Input([len(COLUMNS)], dtype="int32")
    hidden = keras.layers.Dense(16, "relu")(encode(codes, flights.depths))
    model = keras.Model(codes, keras.layers.Dense(1, "sigmoid")(hidden))
    model.compile(keras.optimizers.Adam(0.01), "binary_crossentropy", metrics=["auc"])

    seconds, before = [], tf_onehot.kernel_runs()["TfOnehot>ProductGradient"]
    for _ in tqdm(range(EPOCHS), name, unit="epoch", leave=False):
        start = time.perf_counter()
        model.fit(flights.codes[seen], flights.late[seen], BATCH, shuffle=False, verbose=0)
        seconds.append(time.perf_counter() - start)
    _, auc = model.evaluate(flights.codes[held_out], flights.late[held_out], BATCH, verbose=0)
    fused = tf_onehot.kernel_runs()["TfOnehot>ProductGradient"] - before
    pace = f"{np.median(seconds):.2f} s per epoch"
    print(f"{name:28}held-out AUC {auc:.3f}, {pace}, {fused} fused steps")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use every Nth flight")
    every = parser.parse_args().every
    if every < 1:
        parser.error(f"--every must be 1 or more, got {every}")
    codes, depths, late = load_flights()
    flights = Flights(codes[::every], depths, late[::every])
    print(
        f"{len(flights.codes):,} flights, {sum(depths):,} categories in {', '.join(COLUMNS)}; "
        f"{(flights.codes < 0).sum():,} missing values"
    )
    encode_all(flights)
    print("\nWill a flight arrive late?")
    train("stock Keras layers", stock_layers, flights)
    tf_onehot.accelerate(fuse=True)
    train("the same, accelerated", stock_layers, flights)
    tf_onehot.accelerate(False)
    train("tf_onehot OneHotColumns", our_layer, flights)


if __name__ == "__main__":
    main()
