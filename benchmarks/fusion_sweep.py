"""Fused against unfused, over kinds of shape: fusion must never cost."""

import itertools
from typing import Any

import tensorflow as tf

import tf_onehot

from .fusion_cases import Product, Table, fusion, products, with_gradient
from .timing import check_close, print_table, race, report

_MOST_MULTIPLIES = 4 * 10**9  # Larger cases gain more, and stock takes long on them.


def _compare(product: Product, table: Table, jit: bool) -> tuple[bool, float, float, float]:
    matrix = tf.zeros([sum(table.depths), 1])
    (record,) = tf_onehot.explain(product, table.ids, matrix)
    if not record.fused or (jit and record.reason):
        return False, 0, 0, 1
    calls = {}
    for name in ("fused", "unfused"):
        with fusion(ours=name == "fused"):
            calls[name] = with_gradient(product, table, jit_compile=jit)
    check_close(calls, "unfused")
    times = race(calls, rounds=3, burst=0.01)
    if times["fused"] > times["unfused"]:  # Close calls take longer to tell.
        times = race(calls, rounds=40, burst=0.01)
    return True, times["fused"], times["unfused"], times["fused"] / times["unfused"]


def _bags(depth: int, counts: bool) -> Product:
    return lambda ids, matrix: (
        tf_onehot.multi_hot(ids, depth, counts=counts) @ tf.convert_to_tensor(matrix)
    )


def _sweep(jit: bool) -> list[tuple[Any, ...]]:
    rows = []
    for depth, count, units, batch in itertools.product(
        (9, 17, 33, 65, 130, 300, 1100, 70000),
        (1, 5, 41, 150),
        (1, 7, 64, 500),
        (1, 33, 1000, 30000),
    ):
        for kind in ("columns", "marks", "counts") if count > 1 else ("columns",):
            table = Table.random(batch, [depth] * count, units)
            product = products(table)["ours"]
            if kind != "columns":  # As many cells for each id as those columns have.
                table = table._replace(ids=table.ids + table.starts)
                product = _bags(depth * count, kind == "counts")
            if max(batch, 33) * depth * count * max(units, 16) <= _MOST_MULTIPLIES:
                rows.append((kind, depth, count, units, batch, *_compare(product, table, jit)))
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
    print_table(
        f"The worst of {len(fused)} fused shapes, out of {len(rows)}{', under XLA' * jit}",
        header,
        fused[:25],
    )
    print()
    report("no shape more than 10% slower than unfused", fused[0][-1], fused[0][-1] <= 1.1)
    return rows


def run() -> dict[str, list[tuple[Any, ...]]]:
    return {"graph": _sweep(False), "XLA": _sweep(True)}
