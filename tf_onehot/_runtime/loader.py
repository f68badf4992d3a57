"""Loads the op library, or says how to mend the installation."""

import importlib.metadata
import json
import shlex
import sys
from pathlib import Path
from types import ModuleType

import tensorflow as tf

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


def _broken(problem: str) -> ImportError:
    return ImportError(
        f"tf_onehot {problem}, and this is TensorFlow {tf.__version__}. "
        f"Build it again with:\n  {rebuild_command()}"
    )


def load() -> tuple[Path, ModuleType]:
    """Returns the library's path and its generated op wrappers."""
    built = {path.stem.removeprefix(_PREFIX): path for path in _PACKAGE.glob(f"{_PREFIX}*.so")}
    minor = ".".join(tf.__version__.split(".")[:2])
    if not built:
        raise _broken("has not been built")
    if minor not in built:
        raise _broken(f"was built for TensorFlow {' and '.join(sorted(built))}")
    try:
        return built[minor], tf.load_op_library(str(built[minor]))
    except tf.errors.NotFoundError as error:
        raise _broken(f"was built for a TensorFlow {minor} but does not load ({error})") from error
