"""A column whose cells are lists of categories. Its keys are ragged, or padded with gaps."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..._args.inputs import flat_values, is_symbolic, with_flat_values
from ..._args.lists import read_lists
from ..._stock.classes import flatten
from ..binary_search import UNSEEN
from ..counts import Counts
from ..faults import KNOWN, refuse
from ..keys import is_array_or_series, missing_key
from ..options import Options
from ..steps import Step, StepKind
from .base import Column, Finder, Ids, Keys, Learner, Request
from .category import CategoryGrower, Vocabulary, lookup_for

_PLACE = "as tag number"


def as_ragged(given: Any) -> tf.RaggedTensor:
    """A tensor of tags, with a row for each list."""
    if isinstance(given, tf.SparseTensor):
        if given.shape.rank == 1:
            return as_ragged(given.values)
        given = tf.sparse.reorder(given)
        rows, count = given.indices[:, 0], given.dense_shape[0]
        return tf.RaggedTensor.from_value_rowids(given.values, rows, count, validate=False)
    if isinstance(given, tf.RaggedTensor):
        return given
    shape = tf.shape(given, tf.int64)
    splits = tf.range(tf.reduce_prod(shape[:-1]) + 1) * shape[-1]
    return tf.RaggedTensor.from_row_splits(tf.reshape(given, [-1]), splits, validate=False)


def padded(keys: tf.Tensor | tf.RaggedTensor) -> tf.Tensor:
    if not isinstance(keys, tf.RaggedTensor):
        return keys
    return keys.to_tensor(tf.constant(missing_key(keys.dtype), keys.dtype))


class _Finder(Finder):
    def __init__(self, columns: Sequence["Tags"]) -> None:
        self._lookups = [(each, lookup_for([each.vocabulary])) for each in columns]
        self.words = [lookup.words for _, lookup in self._lookups if lookup.words]
        self.groups = [[each] for each in columns]

    def __call__(self, keys: Keys, strict: bool) -> list[Ids]:
        results = []
        for column, lookup in self._lookups:
            own = keys[column.name]
            ids = lookup([flatten(flat_values(own))])
            if isinstance(own, tf.RaggedTensor):
                ids = flatten(ids)
            else:
                (ids := tf.reshape(ids, tf.shape(own))).set_shape(own.shape)
            if strict:
                is_unseen = with_flat_values(own, tf.equal(ids, UNSEEN))
                ids = refuse(is_unseen, flat_values(own), [column.name], KNOWN, ids)
            results.append(Ids([column], None, with_flat_values(own, ids)))
        return results


class _Learner:
    """Adds tags to a vocabulary, which is empty in `adapt`. The table's limits do not apply."""

    def __init__(self, name: str, old: Vocabulary | None) -> None:
        self._name = name
        self._tags = Counts(name) if old is None else CategoryGrower(old, Options(), None)

    def add(self, cells: Any) -> None:
        if isinstance(cells, tf.RaggedTensor):
            self._tags.add(cells.values.numpy())
        else:
            self._tags.add(read_lists(cells, f"column {self._name!r}").items)

    def finish(self, rows: int) -> "Tags":
        if isinstance(self._tags, CategoryGrower):
            return Tags(Vocabulary(self._name, self._tags.finish(rows).categories))
        return Tags(Vocabulary(self._name, tuple(self._tags.counts())))


@dataclasses.dataclass(frozen=True)
class Tags(Column):
    vocabulary: Vocabulary

    KIND, FINDER, kinds, is_list = "tags", _Finder, ("tags",), True
    name = property(lambda self: self.vocabulary.name)
    dtype = property(lambda self: self.vocabulary.dtype)
    size = property(lambda self: self.vocabulary.size)
    digest = property(lambda self: f"tags {self.vocabulary.digest}")

    @classmethod
    def learner(cls, request: Request) -> Learner | None:
        return _Learner(request.name, None) if request.name in request.options.tags else None

    def grower(self, options: Options, whole: Any) -> Learner:
        return _Learner(self.name, self.vocabulary)

    @classmethod
    def from_config(cls, config: Sequence[Any], options: Options) -> "Tags":
        return cls(Vocabulary(config[0], tuple(config[1]["categories"])))

    def labels(self) -> list[str]:
        return self.vocabulary.labels()

    def get_config(self) -> list[Any]:
        return [self.name, {"kind": "tags", "categories": list(self.vocabulary.categories)}]

    def steps(self) -> list[Step]:
        return [step._replace(kind=StepKind.TAGS) for step in self.vocabulary.steps()]

    def check_type(self, dtype: tf.DType) -> None:
        self.vocabulary.check_type(dtype)

    def _ragged_keys_of(self, given: Any, strict: bool) -> tf.RaggedTensor:
        if not is_array_or_series(given):
            rows = as_ragged(given)
            return rows.with_values(self.vocabulary.keys_of(rows.values, strict, None, _PLACE))
        items, lengths = read_lists(given, f"column {self.name!r}")
        keys, splits = (
            self.vocabulary.keys_of(items, strict, None, _PLACE),
            np.append(0, np.cumsum(lengths)),
        )
        return tf.RaggedTensor.from_row_splits(keys, splits, validate=False)

    def keys_of(self, given: Any, strict: bool, result: tf.DType) -> tf.Tensor | tf.RaggedTensor:
        if is_symbolic(given):
            return self.vocabulary.keys_of(given, strict, result)  # Raises a clear error.
        if isinstance(given, tf.SparseTensor) and given.shape.rank == 1:
            given = given.values
        if is_array_or_series(given) and not given.shape:  # The list of a single row.
            return self._ragged_keys_of(np.ravel(given), strict).values
        if is_array_or_series(given) or isinstance(given, tf.RaggedTensor | tf.SparseTensor):
            return self._ragged_keys_of(given, strict)
        keys = self.vocabulary.keys_of(flat := tf.reshape(given, [-1]), strict, None, _PLACE)
        if keys is flat:
            return tf.convert_to_tensor(given)
        return tf.ensure_shape(tf.reshape(keys, tf.shape(given)), given.shape)
