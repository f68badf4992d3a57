"""What graphs are rewritten to use. These settings hold with or without the library."""

import ctypes
import dataclasses
import os

from . import library, thresholds

_tell_the_pass = library.function("SetSwitches", None, *[ctypes.c_bool] * 3)


@dataclasses.dataclass
class Switches:
    """As in cc/tf/state.h."""

    accelerate: bool = False
    fuse: bool = True
    fuse_plain: bool = False


current = Switches()


def accelerate(enabled: bool = True, *, fuse: bool = False) -> None:
    """Also runs plain `tf.one_hot` graph nodes on our kernel, with identical results.

    This speeds up existing SavedModels, and Keras's own layers, with no other edit.
    It affects graphs instantiated from now on: a function that has already been
    called keeps the kernel that it has. It is off by default.

    Args:
        enabled: False turns it off again, fusion included.
        fuse: Whether a stock one-hot or bincount that feeds a matrix product is fused into
            it, as our own encoders are. Functions traced from now on stay so in every runtime,
            and when saved. Sums are then rounded in another order.
    """
    current.accelerate, current.fuse_plain = bool(enabled), bool(enabled and fuse)
    _tell_the_pass(*dataclasses.astuple(current))


def set_fusion(enabled: bool) -> None:
    """What TF_ONEHOT_FUSE sets, for graphs instantiated from now on."""
    current.fuse = bool(enabled)
    _tell_the_pass(*dataclasses.astuple(current))


def _read_fuse() -> bool:
    text = os.environ.get("TF_ONEHOT_FUSE", "").strip() or "1"
    if text not in ("0", "1"):
        raise ValueError(f"TF_ONEHOT_FUSE must be 0 or 1, got {text!r}")
    return text == "1"


library.function("SetThresholds", None, *[ctypes.c_int] * 3)(
    thresholds.CELLS_PER_ENTRY, thresholds.ENTRIES_PER_BAG_ID, thresholds.USUAL_BAG
)
set_fusion(_read_fuse())
