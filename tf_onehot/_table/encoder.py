"""Turns keys into a table's result. Columns of one kind go through the same ops together."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .._encode.columns import one_hot_columns
from .._encode.multi_hot import multi_hot
from .._stock.sparse import with_shape
from .kinds import KINDS
from .kinds.base import Ids, Keys
from .layout import Layout
from .lookups import BLANK, side_by_side
from .scaling import scaled_and_flags


def _joined(parts: Sequence[Any], sparse: bool) -> tf.Tensor | tf.SparseTensor:
    if not sparse:
        return tf.concat(parts, axis=-1) if len(parts) > 1 else parts[0]
    parts = [x if isinstance(x, tf.SparseTensor) else tf.sparse.from_dense(x) for x in parts]
    return tf.sparse.concat(1, parts) if len(parts) > 1 else parts[0]


class Encoder:
    """Encodes for one `layout`.

    Attributes:
        words: The hash tables, which an export must find.
    """

    def __init__(self, layout: Layout) -> None:
        groups = ((kind, [x for x in layout.columns if type(x) is kind]) for kind in KINDS)
        self.layout, self._finders = layout, [kind.FINDER(x) for kind, x in groups if x]
        self.words = [words for finder in self._finders for words in finder.words]

    def ids(self, keys: Keys, strict: bool) -> list[Ids]:
        """The ids of every block."""
        results = [ids for finder in self._finders for ids in finder(keys, strict)]
        if crosses := self.layout.crosses:
            places = {x.name: (ids, i) for ids in results for i, x in enumerate(ids.blocks)}
            members = {name: places[name] for each in crosses for name in each.members}
            own = {name: ids.found[:, place] for name, (ids, place) in members.items()}
            crossed = [each.ids_of([own[name] for name in each.members]) for each in crosses]
            results.append(Ids(crosses, None, tf.stack(crossed, axis=1)))
        return results

    def encode(
        self, found: Sequence[Ids], keys: Keys, dtype: tf.DType, strict: bool, sparse: bool
    ) -> Any:
        """The table's result, from the `ids` of these keys."""
        options: dict[str, Any] = {"dtype": dtype, "sparse": sparse}
        if strict and not tf.executing_eagerly():  # For where assertions are dropped.
            options |= {"strict": True, "ignore_index": BLANK}
        bags = {x.blocks[0].name: x.features for x in found if x.blocks[0].is_list}
        named = [(list(map(id, x.blocks)), x.features) for x in found if not x.blocks[0].is_list]
        parts = []
        for is_list, run in itertools.groupby(self.layout.blocks, lambda block: block.is_list):
            if is_list:
                parts += [multi_hot(bags[each.name], each.depth, **options) for each in run]
                continue
            with tf.device("CPU"):
                ids = side_by_side(named, list(map(id, blocks := list(run))))
            parts.append(one_hot_columns(ids, [each.depth for each in blocks], **options))
        if self.layout.scaled:
            parts.append(scaled_and_flags(self.layout.scaled, keys, dtype, sparse))
        return _joined(parts, sparse)

    def in_rows(self, keys: Keys, of_rows: Callable[[Keys], Any], row_shape: Sequence[int]) -> Any:
        """Applies `of_rows`, which takes a batch, to the keys of a batch or of a single row."""

        def rank(name: str) -> int:
            return 1 + (name in self.layout.lists)

        def rows_of(name: str) -> tf.Tensor:
            if isinstance(keys[name], tf.RaggedTensor):
                return tf.stack([keys[name].nrows(tf.int64)])
            return tf.shape(keys[name], tf.int64)[: -1 if name in self.layout.lists else None]

        if all(x.shape.rank == rank(name) for name, x in keys.items()):
            return of_rows(keys)
        # One row, or a shape that is not known.
        as_rows = dict(keys)
        for name, x in keys.items():
            if name not in self.layout.lists:
                as_rows[name] = tf.reshape(x, [-1])
            elif not isinstance(x, tf.RaggedTensor):
                sizes = [tf.reduce_prod(rows_of(name)), tf.shape(x, tf.int64)[-1]]
                as_rows[name] = tf.reshape(x, sizes)
        result, first = of_rows(as_rows), next(iter(keys))
        shape = tf.concat([rows_of(first), row_shape], axis=0)
        lead = keys[first].shape[:-1] if first in self.layout.lists else keys[first].shape
        static = lead.concatenate(row_shape)
        if not isinstance(result, tf.SparseTensor):
            (result := tf.reshape(result, shape)).set_shape(static)
            return result
        return with_shape(result.indices[:, 2 - tf.size(shape) :], result.values, shape, static)
