"""The way back from a table's result to its categories."""

from typing import Any

import numpy as np

from .._args.inputs import as_reals
from .._encode.to_indices import to_indices
from .layout import Layout


def decode(layout: Layout, encoded: Any) -> dict[str, Any]:
    encoded = as_reals(encoded, "encoded", layer=None)
    if encoded.shape[-1:] != [layout.width]:
        raise ValueError(
            f"`encoded` must have the table's {layout.width} features, got shape {encoded.shape}"
        )
    ids = to_indices(encoded, depths=[*layout.depths, layout.width - sum(layout.depths)]).numpy()
    columns, vocabularies = {}, {each.name: each for each in layout.vocabularies}
    for place, block in enumerate(layout.blocks):
        if (own := vocabularies.get(block.name)) is block:
            # An id of -1 stands for all zeros, and so for the dropped category if there is one.
            values = np.array([None] * (1 - block.dropped) + own.values(), object)
            columns[block.name] = np.asarray(values[ids[..., place] + 1], object).tolist()
    return columns
