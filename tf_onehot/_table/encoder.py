"""Turns keys into a table's result. Columns of one kind go through the same ops together."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from .._args.checks import require
from .._args.inputs import flat_values, with_flat_values
from .._encode.columns import one_hot_columns
from .._encode.multi_hot import multi_hot
from .._runtime.constants import constant
from .._stock.classes import flatten
from .._stock.sparse import with_shape
from .faults import KNOWN, refuse
from .hashed import Hashed
from .keys import as_key
from .layout import Layout
from .look_up import UNSEEN
from .lookups import BLANK, Lookup, side_by_side
from .numbers import Number
from .scaling import scaled_and_flags
from .tags import Tags
from .vocabulary import Vocabulary

Keys = Mapping[str, Any]  # A tensor for each column. That of tags may be ragged.
_Named = tuple[Sequence[Any], tf.Tensor]  # A matrix of ids, after a name for each column.


def _lookup(group: Sequence[Vocabulary]) -> Lookup:
    keys = [list(map(as_key, each.categories)) for each in group]
    return Lookup(keys, [each.ids for each in group], group[0].dtype == tf.string)


def _as_features(ids: tf.Tensor, group: Sequence[Vocabulary]) -> tf.Tensor:
    """The ids, with the unseen where they are wanted, and without the dropped."""
    if any(each.unseen_id is not None for each in group):
        instead = [UNSEEN if each.unseen_id is None else each.unseen_id for each in group]
        ids = tf.where(tf.equal(ids, UNSEEN), constant(instead, tf.int64), ids)
    if any(each.dropped for each in group):
        dropped = constant([each.dropped for each in group], tf.int64)
        kept = tf.where(ids >= dropped, ids - dropped, constant(BLANK, tf.int64))
        ids = tf.where(tf.equal(ids, UNSEEN), ids, kept)
    return ids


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
        self.layout, plain = layout, layout.of_kind(Vocabulary)
        groups = ([x for x in plain if x.dtype == dtype] for dtype in (tf.string, tf.int64))
        self._plain = [(group, _lookup(group)) for group in groups if group]
        self._tags = {each.name: _lookup([each.vocabulary]) for each in layout.of_kind(Tags)}
        lookups = [*(lookup for _, lookup in self._plain), *self._tags.values()]
        self.words = [each.words for each in lookups if each.words]

    def _ids(self, keys: Keys, strict: bool) -> list[_Named]:
        """Those of every block but tags. Only what `strict` would refuse is `UNSEEN`."""
        found: list[_Named] = []  # As crosses take them.
        features: list[_Named] = []
        for group, lookup in self._plain:
            names = [each.name for each in group]
            found.append((group, lookup(columns := [keys[name] for name in names])))
            ids = _as_features(found[-1][1], group)
            if strict:
                ids = refuse(tf.equal(ids, UNSEEN), columns, names, KNOWN, ids, require)
            features.append((group, ids))

        others: list[_Named] = []
        binned = [each for each in self.layout.of_kind(Number) if each.edges is not None]
        for dtype in (tf.float32, tf.float64):
            if numbers := [each for each in binned if each.dtype == dtype]:
                bins = tf.stack([each.bins_of(keys[each.name]) for each in numbers], axis=1)
                gaps = tf.math.is_nan(tf.stack([keys[each.name] for each in numbers], axis=1))
                blank = constant(BLANK, tf.int64)
                others.append((numbers, tf.where(gaps, blank, tf.cast(bins, tf.int64))))
        if hashed := self.layout.of_kind(Hashed):
            others.append((hashed, tf.stack([x.ids_of(keys[x.name]) for x in hashed], axis=1)))

        if crosses := self.layout.crosses:
            places = {x.name: (ids, i) for own, ids in found + others for i, x in enumerate(own)}
            members = {name: places[name] for each in crosses for name in each.members}
            own = {name: ids[:, place] for name, (ids, place) in members.items()}
            crossed = [each.ids_of([own[name] for name in each.members]) for each in crosses]
            others.append((crosses, tf.stack(crossed, axis=1)))
        return [(list(map(id, blocks)), ids) for blocks, ids in features + others]

    def _tag_ids(self, name: str, keys: Any, strict: bool) -> Any:
        flat, is_ragged = flatten(flat_values(keys)), isinstance(keys, tf.RaggedTensor)
        ids = self._tags[name]([flat])
        if is_ragged:
            ids = flatten(ids)
        else:
            (ids := tf.reshape(ids, tf.shape(keys))).set_shape(keys.shape)
        if strict:
            ids = refuse(with_flat_values(keys, tf.equal(ids, UNSEEN)), [flat], [name], KNOWN, ids)
        return with_flat_values(keys, ids)

    def _of_rows(self, keys: Keys, dtype: tf.DType, strict: bool, sparse: bool) -> Any:
        options: dict[str, Any] = {"dtype": dtype, "sparse": sparse}
        if strict and not tf.executing_eagerly():  # For where assertions are dropped.
            options |= {"strict": True, "ignore_index": BLANK}
        with tf.device("CPU"):  # Where the lookups are.
            named = self._ids(keys, strict)
            bags = {name: self._tag_ids(name, keys[name], strict) for name in self._tags}
        parts = []
        for is_tags, run in itertools.groupby(self.layout.blocks, lambda x: isinstance(x, Tags)):
            if is_tags:
                parts += [multi_hot(bags[each.name], each.depth, **options) for each in run]
                continue
            with tf.device("CPU"):
                ids = side_by_side(named, list(map(id, blocks := list(run))))
            parts.append(one_hot_columns(ids, [each.depth for each in blocks], **options))
        if self.layout.scaled:
            parts.append(scaled_and_flags(self.layout.scaled, keys, dtype, sparse))
        return _joined(parts, sparse)

    def __call__(self, keys: Keys, dtype: tf.DType, strict: bool, sparse: bool) -> Any:
        def rank(name: str) -> int:
            return 1 + (name in self._tags)

        def rows_of(name: str) -> tf.Tensor:
            if isinstance(keys[name], tf.RaggedTensor):
                return tf.stack([keys[name].nrows(tf.int64)])
            return tf.shape(keys[name], tf.int64)[: -1 if name in self._tags else None]

        if all(x.shape.rank == rank(name) for name, x in keys.items()):
            return self._of_rows(keys, dtype, strict, sparse)
        # One row, or a shape that is not known.
        as_rows = dict(keys)
        for name, x in keys.items():
            if name not in self._tags:
                as_rows[name] = tf.reshape(x, [-1])
            elif not isinstance(x, tf.RaggedTensor):
                sizes = [tf.reduce_prod(rows_of(name)), tf.shape(x, tf.int64)[-1]]
                as_rows[name] = tf.reshape(x, sizes)
        result, first = self._of_rows(as_rows, dtype, strict, sparse), next(iter(keys))
        shape = tf.concat([rows_of(first), [self.layout.width]], axis=0)
        lead = keys[first].shape[:-1] if first in self._tags else keys[first].shape
        static = lead.concatenate([self.layout.width])
        if not sparse:
            (result := tf.reshape(result, shape)).set_shape(static)
            return result
        return with_shape(result.indices[:, 2 - tf.size(shape) :], result.values, shape, static)
