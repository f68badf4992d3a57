"""Looks for cliffs: depth, suffix length, element size and id type, at odd sizes."""

import itertools
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

import tf_onehot

from .timing import LARGE, MB, check_same, finish_trials, floor, print_table, race, report

DEPTHS = [2, 3, 5, 10, 21, 33, 100, 255, 1000, 100000]
SUFFIXES = [1, 2, 3, 7, 17, 63, 65, 1001, 65537]
VALUE_TYPES = ["uint8", "float16", "float32", "float64", "complex128"]
ID_TYPES = ["bool", "int8", "uint8", "int16", "uint16", "uint32", "int64", "uint64"]
ID_TYPES += ["float16", "bfloat16", "float32", "float64"]
_STOCK_ID_TYPES = (tf.int8, tf.uint8, tf.int32, tf.int64)
_MOST_OVER_FLOOR = 2


class Point(NamedTuple):
    depth: int
    suffix: int
    dtype: str
    id_type: str = "int32"
    target_bytes: int = 41 * MB

    @property
    def block_bytes(self) -> int:
        return self.depth * self.suffix * tf.as_dtype(self.dtype).size


def _points() -> list[Point]:
    shapes = itertools.product(DEPTHS, SUFFIXES, VALUE_TYPES)
    points = [Point(*shape) for shape in shapes]
    for id_type, dtype in itertools.product(ID_TYPES, ["uint8", "float32"]):
        for depth, suffix in [(2, 1), (4, 1), (100, 1), (21, 1001)]:
            points.append(Point(depth, suffix, dtype, id_type))
    for size, depth, suffix in itertools.product(
        [30000, 500000, 5 * MB], [2, 21, 1000], [1, 3, 65]
    ):
        points += [Point(depth, suffix, dtype, "int32", size) for dtype in ["uint8", "float32"]]
    return [point for point in points if point.block_bytes <= 3 * point.target_bytes]


def _measure(point: Point, rounds: int) -> dict[str, float]:
    prefix = (point.target_bytes // point.block_bytes) | 1
    drawn = np.random.default_rng(0).integers(point.depth, size=(prefix, point.suffix), dtype="i4")
    ids = tf.cast(drawn, point.id_type)
    # Where stock refuses the type, it is given the same ids ready-made as int32.
    stock_ids = ids if ids.dtype in _STOCK_ID_TYPES else tf.cast(ids, tf.int32)
    options: dict[str, Any] = {"depth": point.depth, "axis": 1, "dtype": point.dtype}
    calls = {
        "ours": partial(tf_onehot.one_hot, ids, **options),
        "stock": partial(tf.one_hot, stock_ids, **options),
    }
    check_same({str(point): calls["ours"]}, calls["stock"]())
    finish_trials(calls["ours"])
    size = prefix * point.block_bytes
    times = race({**calls, "floor": floor(size, read=ids.numpy())}, rounds, burst=0.015)
    over_floor = times["ours"] / times["floor"] if size >= LARGE else 0.0
    return {"MB": size / MB, "× stock": times["stock"] / times["ours"], "× floor": over_floor}


def run() -> list[dict[str, object]]:
    points = _points()
    print(f"Sweeping {len(points)} shapes; this takes five to ten minutes.", flush=True)
    results = {point: _measure(point, rounds=3) for point in points}
    # So short a race can be lost to noise, so a longer one decides.
    doubtful = [
        p for p, r in results.items() if r["× stock"] < 1 or r["× floor"] > _MOST_OVER_FLOOR
    ]
    print(f"Racing the {len(doubtful)} that missed a target again, for longer.", flush=True)
    results |= {point: _measure(point, rounds=21) for point in doubtful}
    header = [*Point._fields[:-1], "MB", "× stock", "× floor"]
    by_gain = sorted(points, key=lambda point: results[point]["× stock"])
    by_floor = sorted(points, key=lambda point: -results[point]["× floor"])
    for title, order in (("Least gain over stock", by_gain), ("Furthest from the floor", by_floor)):
        print_table(title, header, ([*p[:-1], *results[p].values()] for p in order[:10]))
    least, furthest = results[by_gain[0]]["× stock"], results[by_floor[0]]["× floor"]
    print()
    report("nothing slower than stock", least, least >= 1)
    claim = f"within {_MOST_OVER_FLOOR}× of the floor from 32 MB"
    report(claim, furthest, furthest <= _MOST_OVER_FLOOR)
    return [{**point._asdict(), **result} for point, result in results.items()]
