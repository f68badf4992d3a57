"""A feature for each combination of some columns' ids. Saved weights rely on this mapping."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from .._args.checks import refuse_onnx
from .._runtime.constants import Constant, constant
from .._stock.classes import kept_or, take
from .kinds.base import Block
from .lookups import BLANK

# Up to this many combinations are hashed once, into a constant, since XLA and the converters
# lack the hash.
_MOST_LISTED = 2**20


@dataclasses.dataclass(frozen=True)
class Cross(Block):
    """Combinations are numbered as digits are, by each member's id and its number of ids.

    If those are more than the buckets, the ids are hashed, as by Keras's `HashedCrossing`.
    """

    blocks: tuple[Block, ...]
    size: int

    members = property(lambda self: tuple(each.name for each in self.blocks))
    sizes = property(lambda self: tuple(each.size for each in self.blocks))
    name = property(lambda self: "_X_".join(self.members))
    digest = property(lambda self: f"{self.depth} buckets of a cross")

    def labels(self) -> list[str]:
        combinations = itertools.product(*(each.labels() for each in self.blocks))
        named = list(map("_X_".join, combinations)) if self.is_exact else []
        return named + [f"{self.name}_{bucket}" for bucket in range(len(named), self.depth)]

    @property
    def is_exact(self) -> bool:
        return math.prod(self.sizes) <= self.depth

    def _hash(self, ids: Sequence[tf.Tensor]) -> tf.Tensor:
        columns = [tf.reshape(each, [-1, 1]) for each in ids]
        return tf.sparse.cross_hashed(columns, self.depth).values

    @functools.cached_property
    def _buckets(self) -> Constant:
        with tf.init_scope(), tf.device("CPU"):
            every = np.indices(self.sizes, np.int64).reshape(len(self.sizes), -1)
            return Constant(self._hash(list(every)).numpy().astype(np.int32))

    def ids_of(self, ids: Sequence[tf.Tensor]) -> tf.Tensor:
        """Takes a vector for each member, in which what has no id is negative."""
        zero = constant(0, tf.int64)
        is_whole = functools.reduce(tf.logical_and, [each >= zero for each in ids])
        if not self.is_exact and math.prod(self.sizes) > _MOST_LISTED:
            refuse_onnx(f"The hash of cross {self.name!r}", "cross columns with fewer categories")
            result = tf.reshape(self._hash(ids), tf.shape(is_whole))
        else:
            result = ids[0]
            for each, size in zip(ids[1:], self.sizes[1:], strict=True):
                result = result * constant(size, tf.int64) + each
            if not self.is_exact:
                places = kept_or(0, is_whole, result)
                result = tf.cast(take(self._buckets(), places), tf.int64)
        return kept_or(BLANK, is_whole, result)
