"""Writes a table's layout as the vector that its kernel reads. cc/table/steps.h has the format."""

import enum
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .binary_search import UNSEEN

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
# With 4 slots for each key, a search took a fifth less time than with 2, and 8 gained no more.
_HOMES_PER_KEY = 4


class StepKind(enum.IntEnum):
    CATEGORY, TAGS, HASHED, BINS, CROSS, NUMBER = range(6)


class Step(NamedTuple):
    """The fields of a `StepHeader`, and then the three arrays."""

    kind: StepKind
    input: int = 0
    check: int = 0
    size: int = 0
    homes: int = 0
    part: int = 0
    unseen: int = UNSEEN
    dropped: int = 0
    flag: bool = False
    list: bytes = b""
    entries: bytes = b""
    name: str = ""


def _hashes(keys: Sequence[Any], is_text: bool) -> np.ndarray:
    if not is_text:
        return np.array(keys, np.int64).view(np.uint64) * _GOLDEN
    with tf.init_scope(), tf.device("CPU"):
        return tf.fingerprint(tf.constant(keys, tf.string)).numpy().view("<u8").ravel()


def with_hash_table(step: Step, keys: Sequence[Any], ids: np.ndarray) -> Step:
    """`step` with the table of cc/table/vocabulary.h, for keys that are all bytes or all int."""
    if not keys:
        return step
    hashes = _hashes(keys, is_text := isinstance(keys[0], bytes))
    keys = keys if is_text else np.array(keys, "<i8").view("V8").tolist()
    sizes = np.fromiter(map(len, keys), np.int64, len(keys))
    headers = np.column_stack([ids, sizes]).astype("<u4").view("V8").ravel().tolist()
    entries = b"".join(itertools.chain.from_iterable(zip(headers, keys, strict=True)))
    if len(entries) >= 2**32:
        raise ValueError(
            f"column {step.name!r} must have under 4 GiB of categories, got {len(entries):,} "
            "bytes: name it in `hashed`"
        )
    count, ranks = _HOMES_PER_KEY * len(keys), np.arange(len(keys))
    homes = ((hashes >> 32) * count >> 32).astype(np.int64)
    order = np.argsort(homes, kind="stable")
    # In this order, each key takes its home, or else the slot after that of the key before it.
    places = np.maximum.accumulate(homes[order] - ranks) + ranks
    starts = np.cumsum(sizes + 8) - (sizes + 8)
    slots = np.zeros(max(count, places[-1] + 1), "<u8")
    slots[places] = (hashes << 32 | (starts + 1).astype(np.uint64))[order]
    return step._replace(homes=count, list=slots.tobytes(), entries=entries)


def as_layout_vector(steps: Iterable[Step]) -> np.ndarray:
    pieces = []
    for step in steps:
        pieces.append(np.array(step[:-3], "<i8").tobytes())
        for array in (step.list, step.entries, repr(step.name).encode()):
            pieces += [len(array).to_bytes(8, "little"), array, bytes(-len(array) % 8)]
    return np.frombuffer(b"".join(pieces), "<i8")
