"""Loads the op library, or says why there is none and how to get one."""

import importlib.metadata
import json
import shlex
import sys
import warnings
from pathlib import Path
from types import ModuleType

import tensorflow as tf

from .platforms import kernels_wanted, minor_of, wrong_system, wrong_tensorflow

_PACKAGE = Path(__file__).parent.parent
_PREFIX = "_kernels.tf"


def rebuild_command() -> str:
    if (_PACKAGE.parent / "tools" / "toolchain.py").exists():
        return f"make -C {shlex.quote(str(_PACKAGE.parent))} build"
    source = "<the tf_onehot folder, sdist or git URL>"
    for installed in importlib.metadata.distributions(name="tf_onehot"):
        origin = json.loads(installed.read_text("direct_url.json") or "{}")
        # A wheel cannot be rebuilt.
        if not origin.get("url", ".whl").endswith(".whl"):
            commit = origin.get("vcs_info", {}).get("commit_id")
            source = shlex.quote(f"git+{origin['url']}@{commit}" if commit else origin["url"])
    pip = f"{shlex.quote(sys.executable)} -m pip"
    return f"{pip} install --force-reinstall --no-deps --no-cache-dir {source}"


def _try_to_load() -> tuple[Path, ModuleType] | str:
    """The library, or the cause of its absence and then the remedy."""
    if cause := wrong_system():
        return f"{cause}. For speed, run on Linux: files saved here open there."
    if cause := wrong_tensorflow(tf.__version__):
        return f"{cause}. For speed, install one of those, or a later tf_onehot."
    built = {path.stem.removeprefix(_PREFIX): path for path in _PACKAGE.glob(f"{_PREFIX}*.so")}
    if (minor := minor_of(tf.__version__)) in built:
        try:
            return built[minor], tf.load_op_library(str(built[minor]))
        except tf.errors.NotFoundError as error:
            cause = f"the library was built for a TensorFlow {minor} but does not load ({error})"
    elif built:
        cause = f"the library was built for TensorFlow {' and '.join(sorted(built))}"
    else:
        cause = "the library has not been built, as happens with no compiler"
    return (
        f"{cause}, and this is TensorFlow {tf.__version__}. With a C++17 compiler, build it by:\n"
        f"  TF_ONEHOT_KERNELS=1 {rebuild_command()}"
    )


def load() -> tuple[Path | None, ModuleType | None, str | None]:
    """The library's path and its generated op wrappers, or else why there are none."""
    if (wanted := kernels_wanted()) == "0":
        return None, None, "TF_ONEHOT_KERNELS is 0."
    if not isinstance(found := _try_to_load(), str):
        return *found, None
    if wanted == "1":
        raise ImportError(f"TF_ONEHOT_KERNELS is 1, but {found}")
    warnings.warn(
        "tf_onehot will use TensorFlow's kernels, which are right but no faster "
        f"(TF_ONEHOT_KERNELS=0 asks for that, with no warning), because {found}",
        RuntimeWarning,
        stacklevel=1,
    )
    return None, None, found
