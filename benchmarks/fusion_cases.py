"""The tables on which fusion is measured, and each way to multiply one by a matrix."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

import tf_onehot
from examples.flights_data import load_flights
from tf_onehot._runtime import switches

Product = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


class Table(NamedTuple):
    ids: np.ndarray  # One batch.
    depths: list[int]
    units: int

    @classmethod
    def random(cls, batch: int, depths: list[int], units: int) -> "Table":
        ids = np.random.default_rng(0).integers(depths, size=(batch, len(depths)), dtype=np.int32)
        return cls(ids, depths, units)

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum([0, *self.depths], dtype=np.int32)[:-1]


def tables() -> dict[str, Table]:
    flights = load_flights()
    # Those with no missing value, which an Embedding would refuse.
    codes = np.random.default_rng(0).permutation(flights.codes[(flights.codes >= 0).all(axis=1)])
    return {
        "flights": Table(codes[:4096], flights.depths, 16),
        "clicks": Table.random(4096, [1000] * 26, 64),
        "vocabulary": Table.random(1024, [50000], 128),
        "narrow": Table.random(4096, [9, 16, 7, 15, 6, 5, 2, 42], 64),
        "small batch": Table(codes[:256], flights.depths, 16),
    }


@contextlib.contextmanager
def fusion(ours: bool = True, stock: bool = False) -> Iterator[None]:
    """Says what is fused in the graphs that first run here."""
    before = switches.current.fuse
    switches.set_fusion(ours)
    tf_onehot.accelerate(stock, fuse=stock)
    try:
        yield
    finally:
        switches.set_fusion(before)
        tf_onehot.accelerate(False)


def products(table: Table) -> dict[str, Product]:
    depths = table.depths

    def stock(ids: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
        return tf.concat([tf.one_hot(ids[:, i], n) for i, n in enumerate(depths)], 1) @ matrix

    def sparse(ids: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
        return keras.ops.matmul(tf_onehot.one_hot_columns(ids, depths, sparse=True), matrix)

    return {
        "stock": stock,
        "ours": lambda ids, matrix: tf_onehot.one_hot_columns(ids, depths) @ matrix,
        "Embedding": lambda ids, matrix: tf.reduce_sum(tf.gather(matrix, ids + table.starts), 1),
        "sparse=True": sparse,
    }


def with_gradient(product: Product, table: Table, **options: Any) -> Callable[[], list[tf.Tensor]]:
    """A traced call, run once, that gives the product and the matrix's dense gradient."""
    rng = np.random.default_rng(1)
    matrix = tf.Variable(rng.normal(size=(sum(table.depths), table.units)).astype(np.float32))
    upstream = tf.constant(rng.normal(size=(len(table.ids), table.units)), tf.float32)

    def step(ids: tf.Tensor, upstream: tf.Tensor) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            result = product(ids, matrix)
        return [result, tf.convert_to_tensor(tape.gradient(result, matrix, upstream))]

    ids = tf.constant(table.ids)
    traced = tf.function(step, autograph=False, **options).get_concrete_function(ids, upstream)
    traced(ids, upstream)
    return lambda: traced(ids, upstream)
