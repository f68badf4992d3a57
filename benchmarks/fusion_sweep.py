"""Fused against unfused, over kinds of shape: fusion must never cost."""

import itertools
from typing import Any

import tensorflow as tf

import tf_onehot

from .fusion_cases import Product, Table, fusion, products, with_gradient
from .timing import check_close, print_table, race, report

_MOST_MULTIPLIES = 4 * 10**9  # Larger cases gain more, and stock takes long on them.


def _compare(product: Product, table: Table) -> tuple[bool, float, float, float]:
    before = tf_onehot.kernel_runs()["TfOnehot>Product"]
    calls = {}
    for name in ("fused", "unfused"):
        with fusion(ours=name == "fused"):
            calls[name] = with_gradient(product, table)
    was_fused = tf_onehot.kernel_runs()["TfOnehot>Product"] > before
    check_close(calls, "unfused")
    times = race(calls, rounds=3, burst=0.01)
    if was_fused and times["fused"] > times["unfused"]:  # Close calls take longer to tell.
        times = race(calls, rounds=40, burst=0.01)
    return was_fused, times["fused"], times["unfused"], times["fused"] / times["unfused"]


def _bags(depth: int) -> Product:
    return lambda ids, matrix: tf_onehot.multi_hot(ids, depth) @ tf.convert_to_tensor(matrix)


def run() -> list[tuple[Any, ...]]:
    rows = []
    for depth, count, units, batch in itertools.product(
        (3, 9, 17, 33, 130, 1100, 70000), (1, 5, 41), (1, 7, 64, 500), (1, 33, 1000, 30000)
    ):
        for kind in ("columns", "bag") if count > 1 else ("columns",):
            table = Table.random(batch, [depth] * count, units)
            product = products(table)["ours"]
            if kind == "bag":  # As many cells for each id as those columns have.
                table = table._replace(ids=table.ids + table.starts)
                product = _bags(depth * count)
            if max(batch, 33) * depth * count * max(units, 16) <= _MOST_MULTIPLIES:
                rows.append((kind, depth, count, units, batch, *_compare(product, table)))
    fused = sorted((row for row in rows if row[5]), key=lambda row: -row[-1])
    header = [
        "kind",
        "cells for each id",
        "ids",
        "units",
        "batch",
        "fused",
        "µs",
        "unfused",
        "ratio",
    ]
    print_table(f"The worst of {len(fused)} fused shapes, out of {len(rows)}", header, fused[:25])
    print()
    report("no shape more than 5% slower than unfused", fused[0][-1], fused[0][-1] <= 1.05)
    return rows
