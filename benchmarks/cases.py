"""The eight cases: int32 ids, float32 results."""

import math
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    name: str
    shape: tuple[int, ...]
    depth: int
    axis: int = -1

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.depth * 4

    def ids(self) -> np.ndarray:
        return np.random.default_rng(0).integers(self.depth, size=self.shape, dtype=np.int32)


CASES = [
    Case("tiny", (32,), 10),
    Case("labels", (1024,), 1000),
    Case("tabular", (2**20,), 10),
    Case("dna", (64, 16384), 4),
    Case("vocabulary", (8, 512), 32000),
    Case("masks, channels first", (8, 256, 256), 21, 1),
    Case("masks, channels last", (8, 256, 256), 21),
    Case("leading axis", (4096,), 1000, 0),
]
