"""Where there can be a library, and whether one is wanted.

The build reads this file too, so it imports neither TensorFlow nor the package.
"""

import os
import sys

TENSORFLOW_MINORS = ("2.20", "2.21", "2.22")


def minor_of(version: str) -> str:
    return ".".join(version.split(".")[:2])


def kernels_wanted() -> str:
    wanted = os.environ.get("TF_ONEHOT_KERNELS", "").strip() or "auto"
    if wanted not in ("auto", "0", "1"):
        raise ValueError(f"TF_ONEHOT_KERNELS must be 0, 1 or auto, got {wanted!r}")
    return wanted


def wrong_system() -> str | None:
    is_linux = sys.platform == "linux"
    return None if is_linux else f"the kernels need Linux, and this is {sys.platform}"


def wrong_tensorflow(version: str) -> str | None:
    if minor_of(version) in TENSORFLOW_MINORS:
        return None
    oldest, *_, newest = TENSORFLOW_MINORS
    return f"the kernels need TensorFlow {oldest} to {newest}, and this is {version}"
