"""Makes only the part of an encoding's gradient that is read.

That gradient is `upstream @ transpose(matrix)`, and as large as the encoding. It is followed back
through the gradients of the ops that we see through, to the columns of the numeric features and
the cells of a bag's weights. Only those rows of the matrix are then multiplied.
"""

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf

from .._args.inputs import FLOATS
from .._product.dots import dots
from .._product.entries import Entries
from .._product.sums import as_matrix
from .._runtime.constants import constant
from .._stock.classes import join, take
from .dropout import Dropout
from .facts import integers, moves_nothing, scalar, size_at


@dataclasses.dataclass(frozen=True, eq=False)
class Term:
    """`scale * upstream @ transpose(matrix[rows])`, in row-major order whatever its shape.

    Attributes:
        casts: For each cast on the way, the factor that came before it, and its type.
        masks: For each dropout on the way, where `rows` lay in a row then, and its length.
        factors: For each vector on the way that scaled the features, where `rows` lay then.
    """

    upstream: tf.Tensor
    matrix: tf.Tensor
    rows: np.ndarray
    scale: float = 1.0
    casts: tuple[tuple[float, tf.DType], ...] = ()
    masks: tuple[tuple[Dropout, np.ndarray, int], ...] = ()
    factors: tuple[tuple[tf.Tensor, np.ndarray], ...] = ()

    def cut(self, width: int, begin: int, end: int) -> "Term":
        def own(x: np.ndarray) -> np.ndarray:
            return x.reshape(-1, width)[:, begin:end].ravel()

        masks = tuple((dropout, own(places), size) for dropout, places, size in self.masks)
        factors = tuple((vector, own(places)) for vector, places in self.factors)
        return dataclasses.replace(self, rows=own(self.rows), masks=masks, factors=factors)

    def _finished(self, x: tf.Tensor, row: tf.Tensor, column: tf.Tensor) -> tf.Tensor:
        for dropout, places, size in self.masks:
            kept = dropout.keeps(row * constant(size, tf.int64) + _picked(places, column))
            x = tf.where(kept, x, constant(0, x.dtype))
        for vector, places in self.factors:
            features = _picked(places, column) % constant(vector.shape[0], tf.int64)
            x *= tf.cast(take(vector, features), x.dtype)
        for scale, dtype in self.casts:
            x = tf.cast(_scaled(x, scale), dtype)
        return _scaled(x, self.scale)

    def whole(self) -> tf.Tensor:
        upstream, columns = as_matrix(self.upstream), tf.range(len(self.rows), dtype=tf.int64)
        rows = tf.cast(take(self.matrix, _picked(self.rows, columns)), upstream.dtype)
        indices = tf.range(tf.shape(upstream, tf.int64)[0])[:, None]
        return self._finished(tf.matmul(upstream, rows, transpose_b=True), indices, columns)

    def at(self, places: tf.Tensor) -> tf.Tensor:
        """The elements at these places, a vector, of the flattened whole."""
        size, places = constant(len(self.rows), tf.int64), tf.cast(places, tf.int64)
        row, column = places // size, places % size
        entries = Entries(_picked(self.rows, column), None, row)
        return self._finished(dots(self.matrix, as_matrix(self.upstream), entries), row, column)


def _scaled(x: tf.Tensor, scale: float) -> tf.Tensor:
    return x if scale == 1 else x * constant(scale, x.dtype)


def _picked(indices: np.ndarray, places: tf.Tensor) -> tf.Tensor:
    """`numbers[places]`, for rising numbers. A run of them needs no constant as long."""
    if len(indices) and indices[-1] - indices[0] == len(indices) - 1:
        return places + constant(indices[0], tf.int64)
    return take(constant(indices, tf.int64), places)


@dataclasses.dataclass(frozen=True, eq=False)
class Gradient:
    """A sum of terms. `shape` gives what to reshape that to, unless it is unknown."""

    terms: tuple[Term, ...]
    shape: Callable[[], tf.Tensor] | None
    is_cut: bool = False

    def each(self, change: Callable[[Term], Term], **facts: object) -> "Gradient":
        return dataclasses.replace(self, terms=tuple(map(change, self.terms)), **facts)  # type: ignore[arg-type]

    def whole(self, dtype: tf.DType) -> tf.Tensor:
        assert self.shape is not None
        shape = self.shape()
        return tf.add_n([tf.reshape(tf.cast(term.whole(), dtype), shape) for term in self.terms])

    def at(self, places: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
        return tf.add_n([tf.cast(term.at(places), dtype) for term in self.terms])


def begin(upstream: tf.Tensor, matrix: tf.Tensor, width: int) -> Gradient:
    def shape() -> tf.Tensor:
        return join(tf.shape(upstream)[:-1], constant([width], tf.int32))

    return Gradient((Term(upstream, matrix, np.arange(width)),), shape)


def _cut(before: Gradient, x: tf.Tensor, first: int | None, size: int | None) -> Gradient | None:
    """Columns of the last axis of `x`, which `before` describes."""
    width, shape = x.shape[-1:].num_elements(), before.shape
    if None in (first, size, shape) or not width or any(len(t.rows) % width for t in before.terms):
        return None
    assert first is not None and size is not None and shape is not None
    if first + size > width:
        return None
    return before.each(
        lambda term: term.cut(width, first, first + size),
        shape=lambda: join(tf.cast(shape()[:-1], tf.int32), constant([size], tf.int32)),
        is_cut=True,
    )


def _cast(before: Gradient, op: tf.Operation) -> Gradient | None:
    """Each term is cast alone, which would round a sum of several otherwise than stock does."""
    source, target = op.inputs[0].dtype, op.outputs[0].dtype
    if target.size <= source.size and (len(before.terms) > 1 or op.get_attr("Truncate")):
        return None
    return before.each(
        lambda t: dataclasses.replace(t, scale=1.0, casts=(*t.casts, (t.scale, target)))
    )


def _times_features(before: Gradient, x: tf.Tensor, vector: tf.Tensor) -> Gradient | None:
    """`x * vector`, if `vector` has a factor for each feature of `x`, which `before` describes."""
    width = x.shape[-1:].num_elements()
    if not (width and vector.shape == [width]) or any(len(t.rows) % width for t in before.terms):
        return None
    return before.each(
        lambda t: dataclasses.replace(t, factors=(*t.factors, (vector, np.arange(len(t.rows)))))
    )


def _is_unbroadcast(mask: tf.Tensor, x: tf.Tensor) -> bool:
    """A Jacobian stacks gradients on a new axis, and applies one mask to them all."""
    return x.shape.rank is not None and x.shape.rank == mask.shape.rank


def _undoes_nothing(total: tf.Operation, before: Gradient) -> bool:
    """Whether a Sum that undoes broadcasting has none to undo, and so adds up single elements."""
    axes = total.inputs[1]
    if axes.op.type != "BroadcastGradientArgs":
        return axes.shape.num_elements() == 0
    is_beside_a_scalar = axes.op.inputs[1 - axes.value_index].shape.num_elements() == 0
    select = total.inputs[0].op
    masks = {dropout.mask for term in before.terms for dropout, *_ in term.masks}
    return is_beside_a_scalar or (select.type == "SelectV2" and select.inputs[0].op in masks)


def follow(
    x: tf.Tensor, known: Mapping[object, Gradient], dropouts: Mapping[tf.Operation, Dropout]
) -> Gradient | None:
    """Describes `x`, if the inputs of its op are `known`. `dropouts` are by their masks."""
    op = x.op
    if op.type == "AddN":
        added = [known.get(each.ref()) for each in op.inputs]
        terms = tuple(term for each in added if each for term in each.terms)
        return dataclasses.replace(added[0], terms=terms) if added[0] and all(added) else None
    given = op.inputs[op.type == "SelectV2"]
    if (before := known.get(given.ref())) is None or x.dtype not in FLOATS:
        return None
    if op.type in ("Identity", "EnsureShape") or (op.type == "Transpose" and moves_nothing(op)):
        return before
    if op.type == "Cast":
        return _cast(before, op)
    if op.type == "Reshape":
        return dataclasses.replace(before, shape=lambda: op.inputs[1])
    if op.type == "Sum" and _undoes_nothing(op, before):
        return dataclasses.replace(before, shape=None)
    if op.type == "Mul" and (factor := scalar(op.inputs[1])) is not None:
        return before.each(lambda term: dataclasses.replace(term, scale=term.scale * factor))
    if op.type == "Mul":
        return _times_features(before, given, op.inputs[1])
    if op.type == "SelectV2" and op.inputs[0].op in dropouts and scalar(op.inputs[2]) == 0:
        if not _is_unbroadcast(op.inputs[0], given):
            return None
        dropout = dropouts[op.inputs[0].op]
        return before.each(
            lambda t: dataclasses.replace(
                t, masks=(*t.masks, (dropout, np.arange(len(t.rows)), len(t.rows)))
            )
        )
    if op.type == "Slice" and op.inputs[1].op.type == "ConcatOffset":
        is_last = (integers(op.inputs[1].op.inputs[0]) or 0) in (-1, (given.shape.rank or 0) - 1)
        return (
            _cut(before, given, size_at(op.inputs[1], -1), size_at(op.inputs[2], -1))
            if is_last
            else None
        )
    if op.type == "SplitV" and integers(op.inputs[2]) in (-1, (given.shape.rank or 0) - 1):
        sizes = integers(op.inputs[1])
        if sizes is not None and (sizes >= 0).all():
            return _cut(before, given, int(sizes[: x.value_index].sum()), int(sizes[x.value_index]))
    return None
