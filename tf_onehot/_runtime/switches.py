"""What graphs are rewritten to use. These settings hold with or without the library."""

import ctypes
import dataclasses
import os

from . import library

_tell_the_pass = library.function("SetAccelerate", None, ctypes.c_bool)


@dataclasses.dataclass
class Switches:
    fuse: bool = True
    fuse_stock: bool = False  # Whether TensorFlow's own encoders are fused too.


current = Switches()


def accelerate(enabled: bool = True, *, fuse: bool = False) -> None:
    """Also runs plain `tf.one_hot` graph nodes on our kernel, with identical results.

    This speeds up existing SavedModels, and Keras's own layers, with no other edit.
    It affects graphs instantiated from now on: a function that has already been
    called keeps the kernel that it has. It is off by default.

    >>> tf_onehot.accelerate(fuse=True)
    >>> model = keras.Sequential([keras.layers.CategoryEncoding(1000), keras.layers.Dense(1)])
    >>> [each.fused for each in tf_onehot.explain(model, [[7, 999]])]
    [True]

    Args:
        enabled: False turns it off again, fusion included.
        fuse: Whether TensorFlow's one-hot or bincount that feeds a matrix product is fused into
            it, as our own encoders are. Functions traced from now on stay so in every runtime,
            and when saved. Sums are then rounded in another order.
    """
    current.fuse_stock = bool(enabled and fuse)
    _tell_the_pass(bool(enabled))


def _read_fuse() -> bool:
    text = os.environ.get("TF_ONEHOT_FUSE", "").strip() or "1"
    if text not in ("0", "1"):
        raise ValueError(f"TF_ONEHOT_FUSE must be 0 or 1, got {text!r}")
    return text == "1"


current.fuse = _read_fuse()
