"""The op that takes a table's keys to its ids and scaled numbers: its stock form and gradient."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .._args.inputs import flat_values, sum_type, with_flat_values
from .._runtime.callers import is_for_onnx
from .._runtime.constants import Constant, constant
from .._runtime.dispatch import Op
from .._runtime.prunable import Prunable
from .._runtime.signature import Signature
from .._runtime.tf_private import is_compiling
from .._stock.classes import flatten, join
from .kinds import KINDS
from .kinds.base import Keys
from .layout import Layout
from .lookups import side_by_side
from .scaling import CLIP, FACTOR, scaled_and_flags, scales_of
from .steps import Step, StepKind, as_layout_vector


class TableIds(NamedTuple):
    """An id is `UNSEEN` for an unseen value, and `BLANK` for a missing or dropped one.

    Attributes:
        ids: A column for each block that is no list.
        numbers: The scaled numbers and then their flags, as float32 or float64.
        tags: For each column of lists, its ids in the shape of its keys.
    """

    ids: tf.Tensor
    numbers: tf.Tensor
    tags: dict[str, Any]


def _gradient(
    upstream: Sequence[tf.Tensor],
    results: Sequence[tf.Tensor],
    layout: tf.Tensor,
    scales: tf.Tensor,
    columns: Sequence[tf.Tensor],
    numbers: Sequence[tf.Tensor],
    **_: Any,
) -> dict[str, Any]:
    count, scales = len(numbers), tf.cast(scales, results[1].dtype)
    is_clipped = tf.abs(results[1][:, :count]) >= scales[:, CLIP]
    slopes = tf.where(is_clipped, tf.zeros_like(scales[:, FACTOR]), scales[:, FACTOR])
    each = tf.unstack(upstream[1][:, :count] * slopes, count, axis=1)
    return {
        "numbers": [
            tf.where(tf.math.is_nan(x), tf.zeros_like(x), tf.cast(gradient, x.dtype))
            for x, gradient in zip(numbers, each, strict=True)
        ]
    }


_ENCODE_TABLE = Op(
    Signature(
        "TfOnehot>EncodeTable",
        "layout: int64, scales: double, columns: *TC, numbers: *TN",
        "T: type, strict: bool, within: string",
        outputs=3,
    ),
    None,
    differentiable=["numbers"],
    gradient=_gradient,
)


class EncodeTable:
    """The op for one `layout`.

    Attributes:
        words: The stock form's hash tables, which an export must find.
    """

    def __init__(self, layout: Layout) -> None:
        groups = ((kind, [x for x in layout.columns if type(x) is kind]) for kind in KINDS)
        self.layout, self._finders = layout, [kind.FINDER(x) for kind, x in groups if x]
        self.words = [words for finder in self._finders for words in finder.words]
        self._with_ids = [each for each in layout.columns if each.blocks()]
        self._lists = [each.name for each in layout.columns if each.is_list]
        self._prunable = Prunable(self._stock)
        self._scales = functools.cache(lambda dtype: Constant(scales_of(layout.scaled, dtype)))

    def _steps(self) -> Iterator[Step]:
        """The kernel reports the fault that the stock form would meet first."""
        groups = [group for finder in self._finders for group in finder.groups]
        checks = {id(block): check for check, group in enumerate(groups) for block in group}
        inputs = itertools.accumulate((1 + each.is_list for each in self._with_ids), initial=0)
        for column, place in zip(self._with_ids, inputs, strict=False):
            for block, step in zip(column.blocks(), column.steps(), strict=True):
                yield step._replace(input=place, check=checks.get(id(block), 0))
        numbers = {id(block): place for place, block in enumerate(self.layout.blocks)}
        for cross in self.layout.crosses:
            members = np.array([numbers[id(block)] for block in cross.blocks], "<i8")
            yield Step(StepKind.CROSS, size=cross.size, list=members.tobytes())
        for each in self.layout.scaled:
            check = len(groups) + (each.dtype == tf.float64)
            yield Step(StepKind.NUMBER, check=check, flag=each.scale.has_gaps, name=each.name)

    @functools.cached_property
    def _vector(self) -> Constant:
        return Constant(as_layout_vector(self._steps()))

    def _stock(self, keys: Keys, dtype: tf.DType, strict: bool) -> list[tf.Tensor]:
        found = [ids for finder in self._finders for ids in finder(keys, strict)]
        named = [(list(map(id, x.blocks)), x.features) for x in found if not x.blocks[0].is_list]
        if crosses := self.layout.crosses:
            places = {id(x): (ids, i) for ids in found for i, x in enumerate(ids.blocks)}
            members = {id(block): places[id(block)] for each in crosses for block in each.blocks}
            own = {key: ids.found[:, place] for key, (ids, place) in members.items()}
            crossed = [each.ids_of([own[id(block)] for block in each.blocks]) for each in crosses]
            named.append((list(map(id, crosses)), tf.stack(crossed, axis=1)))
        tags = [flatten(flat_values(x.features)) for x in found if x.blocks[0].is_list]
        # Nothing reads a result that has no columns.
        ids, numbers = constant([[]], tf.int64), constant([[]], sum_type(dtype))
        if named:
            ids = side_by_side(named, [id(x) for x in self.layout.blocks if not x.is_list])
        if self.layout.scaled:
            numbers = scaled_and_flags(self.layout.scaled, keys, dtype)
        return [ids, numbers, join(*tags) if tags else constant([], tf.int64)]

    def _marked(self, keys: Keys, dtype: tf.DType, strict: bool) -> list[tf.Tensor]:
        columns = []
        for each in self._with_ids:
            columns.append(flat_values(own := keys[each.name]))
            if isinstance(own, tf.RaggedTensor):
                columns.append(tf.cast(own.row_splits, tf.int64))
            elif each.is_list:
                columns.append(constant([], tf.int64))
        numbers = [keys[each.name] for each in self.layout.scaled]
        return _ENCODE_TABLE(
            (self._vector(), self._scales(dtype)(), columns, numbers),
            stock=lambda *_, **__: self._prunable(dict(keys), dtype, strict),
            T=sum_type(dtype),
            strict=strict,
            within=dtype.name,
        )

    def __call__(self, keys: Keys, dtype: tf.DType, strict: bool) -> TableIds:
        """For a batch. `dtype` is that of the table's result, which scaled numbers must fit."""
        # An int table has no numbers.
        dtype = dtype if dtype.is_floating else tf.float32
        is_for_stock = not tf.executing_eagerly() and (is_compiling() or is_for_onnx())
        ids, numbers, flat = (self._stock if is_for_stock else self._marked)(keys, dtype, strict)
        cells = [flat_values(keys[name]) for name in self._lists]
        tags, start = {}, 0
        for name, x in zip(self._lists, cells, strict=True):
            own = flat[start : (start := start + tf.size(x))] if cells[1:] else flat
            (own := tf.reshape(own, tf.shape(x))).set_shape(x.shape)
            tags[name] = with_flat_values(keys[name], own)
        return TableIds(ids, numbers, tags)
