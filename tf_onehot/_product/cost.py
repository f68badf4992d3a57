"""When fusing gains, and when a fused product's stock form does best to write the encoding.

All figures are widths at which two ways drew level, for each thing that a row is made from.
`make bench-sweep` guards them.
"""

from collections.abc import Sequence
from typing import NamedTuple

from .parts import Part

USUAL_BAG = 32  # The size assumed for a bag whose own is unknown.
_USUAL_UNITS = 64  # The same for the width of the product.


class RowCost(NamedTuple):
    """What one row of an encoding is made from."""

    ids: int = 0  # Each in a block of its own.
    counted: int = 0  # In bags that count or sum.
    marked: int = 0  # In bags that only mark, whose repeats must be dropped.
    numeric: int = 0

    def least_width(self, units: int | None) -> int:
        """From this width on, our kernels are faster than a plain product.

        Listing an id costs the same for any number of units, so few units need more cells to pay
        for it. That holds most for a bag, whose ids are checked for repeats.
        """
        units = units or _USUAL_UNITS
        for_columns = (8 + 4 / units) * (self.ids + self.numeric)
        return round(for_columns + (16 + 56 / units) * (self.counted + self.marked))

    def gains(self, width: int, units: int | None) -> bool:
        return self.least_width(units) <= width < 2**31

    def least_width_to_gather(self, units: int | None, is_gradient: bool) -> int:
        """From this width on, stock ops gather rows faster than they multiply the encoding."""
        per_id = min(max(48, (units or _USUAL_UNITS) // 4), 128)
        per_column = per_id if is_gradient or per_id > 48 else 32
        in_bags = per_id * self.counted + max(per_id, 80) * self.marked
        return per_column * self.ids + in_bags + self.numeric


def total(costs: Sequence[RowCost]) -> RowCost:
    return RowCost(*map(sum, zip(*costs, strict=True)))


def cost_of(part: Part) -> RowCost:
    if part.kind == "numeric":
        return RowCost(numeric=part.width)
    if part.kind != "bags":
        return RowCost(ids=len(part.depths))
    size = None if part.splits is not None else part.values.shape[-1:].num_elements()
    size = USUAL_BAG if size is None else size
    return RowCost(counted=size) if part.counts else RowCost(marked=size)
