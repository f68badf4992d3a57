"""Marks or sums bags of ids in stock ops, in memory that follows the input and output.

`DenseBincount` would do it all, but TFLite lacks that. And tf2onnx turns a segment sum into
a table of every segment by the most crowded one, so cells are not summed that way if they
far outnumber the ids. That leaves `TensorScatterUpdate`, where the values of a repeated
index overwrite each other, except in TFLite, which adds them. All here is right either way.
"""

from collections.abc import Sequence

import tensorflow as tf

from .._runtime.constants import constant
from .._runtime.tf_private import is_compiling
from .classes import below, count_to, cut, fixed_size, flatten, join, take
from .scatter import sum_integers


def _scatter(places: tf.Tensor, values: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    """Zeros of that shape, with `values` at `places`. `vectorized_map` needs those as int32."""
    return tf.tensor_scatter_nd_update(tf.fill(shape, constant(0, values.dtype)), places, values)


# From this width, the cells of a large batch may outnumber int32, which XLA's sizes of unknown
# value need. TensorFlow 2.20 meets that even where the encoding is fused, and so dead.
_WIDE = 2**14


def ragged_rows(ids: tf.Tensor, splits: tf.Tensor) -> tf.Tensor:
    """The row of each id in ragged bags, as int64."""
    # Each row that has ids adds its number to a running sum, and takes it off at its end.
    starts, ends, size = splits[:-1], splits[1:], fixed_size(ids) + constant(1, tf.int32)
    rows, has_ids = tf.range(tf.size(starts, tf.int64)), below(starts, ends)
    steps = tf.where(has_ids, rows, constant(0, tf.int64))
    # The zeros of empty rows are spread out, so that they crowd no segment.
    places = (tf.where(has_ids, x, rows % tf.cast(size, tf.int64)) for x in (starts, ends))
    running = tf.cumsum(sum_integers(join(steps, -steps), join(*places), size))
    return take(running, tf.range(tf.size(ids, tf.int64)))


def row_of_each_id(ids: tf.Tensor, row_splits: Sequence[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
    """Each id's row as int32, in a shape that broadcasts with `ids`, and the shape of the rows."""
    zero, one = constant(0, tf.int32), constant(1, tf.int32)
    if row_splits:
        return tf.cast(ragged_rows(ids, row_splits[0]), tf.int32), tf.shape(row_splits[0]) - one
    first, end, last = (constant([n], tf.int32) for n in (0, -1, 1))
    lead = tf.strided_slice(tf.shape(ids), first, end, last)
    if ids.shape.rank == 2:
        return tf.expand_dims(count_to(tf.reduce_prod(lead, zero)), one), lead
    # Cut from a shape with no zero in it, for ONNX.
    padded = join(tf.maximum(lead, one), last)
    return cut(tf.reshape(count_to(tf.reduce_prod(padded, zero)), padded), join(lead, last)), lead


class Bags:
    """Where each id goes, in a matrix of the result's rows and one spare row.

    An invalid id goes to the spare row. One such id is put first, since
    converters fail on empty vectors.

    Args:
        classes: Each id's place in its row, as int32.
        valid: Whether each id is in range.
        row_splits: The bounds of the bags, in a list; without them, the last axis is the bag.
        width: The length of a row.
        static: What is known of the result's shape while tracing.
    """

    def __init__(
        self,
        classes: tf.Tensor,
        valid: tf.Tensor,
        row_splits: Sequence[tf.Tensor],
        width: tf.Tensor,
        static: tf.TensorShape,
    ) -> None:
        zero, one = constant(0, tf.int32), constant(1, tf.int32)
        rows, lead = row_of_each_id(classes, row_splits)
        self._static = static
        self._shape = self._padded = join(lead, tf.stack([width]))
        if static.rank is None or not all([*static[1:], static[-1]]):
            # The shape may have a zero that ONNX cannot reshape to, or no cell in the spare row.
            lead, width = tf.maximum(lead, one), tf.maximum(width, one)
            self._padded = join(lead, tf.stack([width]))
        self._width, self._spare = width, tf.reduce_prod(lead, zero)
        self._matrix = tf.stack([self._spare + one, width])
        self._rows = join(tf.stack([self._spare]), flatten(tf.where(valid, rows, self._spare)))
        self._classes = join(constant([0], tf.int32), flatten(tf.where(valid, classes, zero)))

    def mark(self, by_segments: bool) -> tf.Tensor:
        """Whether each cell has an id. A GPU has no scatter of bools, and needs `by_segments`."""
        if by_segments:
            counts = self._sum_segments(tf.cast(below(self._rows, self._spare), tf.float32))
            return self._as_result(counts > constant(0, tf.float32))
        marks = tf.fill(tf.shape(self._rows), constant(True))
        return self._as_result(_scatter(self._places(self._rows), marks, self._matrix))

    def add_up(self, values: tf.Tensor, dtype: tf.DType, by_segments: bool) -> tf.Tensor:
        """The sum, as `dtype`, of the values of each cell's ids."""
        values = join(constant([0], values.dtype), flatten(values))
        sums = self._sum_segments(values) if by_segments else self._scatter_totals(values, dtype)
        result = self._as_result(sums)
        if result.dtype != dtype or self._static.is_fully_defined():
            return tf.cast(result, dtype)
        # Adds 0, because LiteRT's Python API cannot read an empty result of a reshape.
        return result + tf.cast(tf.minimum(self._spare, constant(0, tf.int32)), dtype)

    def _sum_segments(self, values: tf.Tensor) -> tf.Tensor:
        # Bad ids add the first value, 0, and are spread out so that they crowd no segment.
        valid, positions = below(self._rows, self._spare), count_to(tf.size(values))
        values = tf.reshape(values, tf.shape(positions))  # Makes the gather's gradient dense.
        values = take(values, tf.where(valid, positions, constant(0, tf.int32)))
        is_wide = (self._static[-1:].num_elements() or 0) >= _WIDE
        if is_wide and is_compiling() and not self._static.is_fully_defined():
            zeros = tf.fill(self._matrix, constant(0, values.dtype))
            return tf.tensor_scatter_nd_add(zeros, self._places(self._rows), values)
        size = tf.reduce_prod(tf.cast(self._matrix, tf.int64), constant(0, tf.int32))
        cells = tf.where(valid, self._cells(), tf.cast(positions, tf.int64) % size)
        size = size if self._static.is_fully_defined() else tf.cast(size, tf.int32)
        return tf.reshape(tf.math.unsorted_segment_sum(values, cells, size), self._matrix)

    def _scatter_totals(self, values: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
        # The id that is left in a cell owns it, and collects the values of the others. TFLite
        # leaves a sum of positions instead; then each id keeps its value, to be added below.
        count, places, cells = tf.size(self._rows), self._places(self._rows), self._cells()
        positions = tf.cast(count_to(count), tf.int64)  # A GPU would do int32 on the host.
        owners = tf.gather_nd(_scatter(places, positions, self._matrix), places)
        owners = tf.minimum(owners, tf.cast(count - constant(1, tf.int32), tf.int64))
        is_shared = below(self._rows, self._spare) & tf.equal(take(cells, owners), cells)
        owners = tf.where(is_shared, owners, positions)
        totals = tf.cast(tf.math.unsorted_segment_sum(values, owners, count), dtype)
        rows = tf.where(tf.equal(owners, positions), self._rows, self._spare)
        return _scatter(self._places(rows), totals, self._matrix)

    def _places(self, rows: tf.Tensor) -> tf.Tensor:
        return tf.stack([rows, self._classes], axis=1)

    def _cells(self) -> tf.Tensor:
        return flat_cells(self._rows, self._classes, self._width)

    def _as_result(self, matrix: tf.Tensor) -> tf.Tensor:
        result = tf.reshape(cut(matrix, tf.stack([self._spare, self._width])), self._padded)
        if self._padded is not self._shape:
            result = tf.reshape(cut(result, self._shape), self._shape)
        result.set_shape(self._static)
        return result


def flat_cells(rows: tf.Tensor, classes: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    """Each id's place in the flattened result, as a vector."""
    rows, classes, width = (tf.cast(x, tf.int64) for x in (rows, classes, width))
    return flatten(rows * width + classes)


def cell_of_each_id(
    classes: tf.Tensor, depth: tf.Tensor, row_splits: Sequence[tf.Tensor]
) -> tf.Tensor:
    """`flat_cells` of int64 classes, with no work on a GPU's host."""
    rows = ragged_rows(classes, *row_splits) if row_splits else row_of_each_id(classes, [])[0]
    return flat_cells(rows, classes, depth)
