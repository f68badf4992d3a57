"""Gives a table the categories of new data, and says where each old feature then lies."""

import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .crosses import Cross
from .kinds.base import Block
from .layout import Layout
from .options import Options
from .scan import scan, spec_of
from .select import columns_of


class FeatureMap(NamedTuple):
    """For each feature after growing, an old feature, or -1.

    Attributes:
        own: The old feature with the same meaning.
        weights: The old feature whose weights it starts with. It is `own`, or for a new category
            the infrequent feature, if unseen values went there.
    """

    own: np.ndarray
    weights: np.ndarray

    @classmethod
    def unchanged(cls, width: int) -> "FeatureMap":
        return cls(np.arange(width), np.arange(width))

    @classmethod
    def joined(cls, maps: list["FeatureMap"], starts: list[int]) -> "FeatureMap":
        """Side by side. `starts` says where each one's old features began."""
        moved = [
            np.where(np.less(x, 0), -1, np.add(x, at)) for x, at in zip(maps, starts, strict=True)
        ]
        return cls(*np.concatenate(moved, axis=1))


def grown_layout(old: Layout, data: Any, options: Options) -> Layout:
    is_dataset = isinstance(data, tf.data.Dataset)
    whole = {} if is_dataset else columns_of(data, old.names, "data", old.lists)
    growers = {x.name: x.grower(options, whole.get(x.name)) for x in old.columns}
    learners = {name: each for name, each in growers.items() if each}
    if not learners:
        return old
    if is_dataset:
        spec_of(data)  # Refuses a dataset that never ends.
    rows = scan(data if is_dataset else {x: whole[x] for x in learners}, learners, old.lists)
    columns = [learners[x.name].finish(rows) if x.name in learners else x for x in old.columns]
    sizes = {block.name: block.size for each in columns for block in each.blocks()}
    # A member's ids never change, so a cross that hashes them keeps each bucket's meaning.
    crosses = {
        each.members: max(each.size, each.is_exact * math.prod(sizes[x] for x in each.members))
        for each in old.crosses
    }
    return Layout.of(columns, crosses)


def _block_map(old: Block | None, new: Block) -> FeatureMap:
    own = np.full(new.depth, -1)
    if isinstance(old, Cross) and isinstance(new, Cross) and old.is_exact:
        if new.sizes == old.sizes:
            return FeatureMap.unchanged(new.depth)
        if count := math.prod(old.sizes):
            combinations = np.unravel_index(np.arange(count), old.sizes)
            own[np.ravel_multi_index(combinations, new.sizes)] = np.arange(count)
    elif old is not None:
        own[: old.depth] = np.arange(old.depth)
    shared = -1 if old is None or old.unseen_id is None else old.unseen_id - old.dropped
    return FeatureMap(own, np.where(own < 0, shared, own))


def feature_map(old: Layout, new: Layout) -> FeatureMap:
    *starts, end = old.starts
    before = {(type(x), x.name): (x, at) for x, at in zip(old.blocks, starts, strict=True)}
    olds = [before.get((type(block), block.name), (None, 0)) for block in new.blocks]
    maps = [_block_map(was, block) for (was, _), block in zip(olds, new.blocks, strict=True)]
    numbers = FeatureMap.unchanged(old.width - end)
    return FeatureMap.joined([*maps, numbers], [*(at for _, at in olds), end])
