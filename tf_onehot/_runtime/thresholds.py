"""When fusing gains. The rewriter asks here, and the pass is handed these numbers."""

from typing import NamedTuple

# For our kernels. With fewer cells than this for each entry, a plain product may be as fast:
# for 1 to 500 units, the two drew level at 6 to 10.
CELLS_PER_ENTRY = 12
# A bag's ids must be checked for repeats, so each costs as much as two others.
ENTRIES_PER_BAG_ID = 2
# The size assumed for a bag whose own is unknown.
USUAL_BAG = 32

# For the stock forms. Under XLA at 500 units, they drew level at 42 cells for each id.
_CELLS_PER_ID = 48
# Dropping repeats as well, they drew level at about 70, with one unit.
_CELLS_PER_MARK = 80


class Load(NamedTuple):
    """What one row of an encoding is made from."""

    ids: int = 0  # Each in a block of its own.
    counted: int = 0  # In bags that count or sum.
    marked: int = 0  # In bags that only mark, whose repeats must be dropped.
    numbers: int = 0

    def least_width_for_kernels(self) -> int:
        bags = ENTRIES_PER_BAG_ID * (self.counted + self.marked)
        return CELLS_PER_ENTRY * (self.ids + bags + self.numbers)

    def least_width(self) -> int:
        """For a gain in every runtime."""
        stock = _CELLS_PER_ID * (self.ids + self.counted) + _CELLS_PER_MARK * self.marked
        return max(stock + self.numbers, self.least_width_for_kernels())
