"""Reads the columns that `as_dataset` carries for a model's other inputs."""

from collections.abc import Collection
from typing import Any

import numpy as np
import tensorflow as tf

from .._args.cells import read_cells
from .._args.frames import refuse_reordered
from .._args.inputs import as_reals, is_tensor
from .._args.lists import may_hold_lists, read_lists
from .options import as_names
from .select import as_cells, indexed_parts, raw_columns


def _as_tensor(column: Any, name: str) -> tf.Tensor | tf.RaggedTensor:
    if is_tensor(cells := as_cells(column, name)):
        return cells
    if may_hold_lists(cells):
        items, lengths = read_lists(cells, f"column {name!r}")
        values = _as_tensor(items.tolist() if isinstance(items, np.ndarray) else items, name)
        if len(set(lengths.tolist())) == 1:
            return tf.reshape(values, [len(lengths), lengths[0], *values.shape[1:]])
        return tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)
    read = read_cells(cells, f"column {name!r}", "only text or only numbers")
    return read.as_strings() if read.is_text else as_reals(column, name)


def read_passthrough(data: Any, given: Any, encoded: Collection[str], rows: int) -> dict[str, Any]:
    names = as_names(given, "passthrough")
    if both := [name for name in names if name in encoded]:
        raise ValueError(
            f"`passthrough` must not name a column that the table encodes, got {both[0]!r}: each "
            "batch has that column anyway. For another form of it, copy it under another name"
        )
    refuse_reordered(indexed_parts(data, [*encoded, *names]))
    tensors = {name: _as_tensor(x, name) for name, x in raw_columns(data, names, "data").items()}
    for name, x in tensors.items():
        if isinstance(x, tf.SparseTensor) or x.shape[:1] != [rows]:
            raise ValueError(
                f"column {name!r} must be dense or ragged, with {rows} rows, got shape {x.shape}"
            )
    return tensors
