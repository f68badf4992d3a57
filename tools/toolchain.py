"""Finds the sources, their flags, TensorFlow and the compilers, for setup.py and for Bazel.

Run as a script, it prints what it found as JSON.
"""

import dataclasses
import itertools
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tempfile
import types
from pathlib import Path

_ROOT = Path(__file__).resolve().parent.parent

# Not imported, since that would import the package, and with it TensorFlow.
platforms = types.SimpleNamespace(**runpy.run_path(str(_ROOT / "tf_onehot/_runtime/platforms.py")))

# No supported TensorFlow can be imported beside a later one, and none of them says so.
NUMPY = "numpy<2.6"
# On 3.10, `ModelCheckpoint` does not ask a metric which way is better, and keeps the worst IoU.
KERAS_VERSIONS = ">=3.12"

# One for each generation in common use. A GPU runs code built for a lower minor
# version of its generation, and compiles the PTX if it is newer than all.
COMMON_ARCHITECTURES = (60, 70, 75, 80, 90, 100, 120)

# The probes run in the user's Python. Importing TensorFlow takes seconds, so the first does not.
_DISTRIBUTIONS = """
import importlib.metadata, importlib.util, json
providers, found = importlib.metadata.packages_distributions(), {}
for package in filter(importlib.util.find_spec, ("tensorflow", "keras")):
    names = sorted(providers.get(package, ()), key=len)
    found[package] = [names[0], importlib.metadata.version(names[0])] if names else [None, None]
print(json.dumps(found))
"""
_PROBE = """
import importlib.util, json
if importlib.util.find_spec("tensorflow"):
    import tensorflow as tf
    flags = [flag for flag in tf.sysconfig.get_compile_flags() if not flag.startswith("-I")]
    folders = tf.sysconfig.get_include(), tf.sysconfig.get_lib()
    print(json.dumps([tf.__version__, *folders, flags]))
"""


@dataclasses.dataclass
class TensorFlow:
    version: str
    include: str
    lib: str
    flags: list[str]

    @property
    def minor(self) -> str:
        return platforms.minor_of(self.version)

    @property
    def library_name(self) -> str:
        """The loader reads the version from it, without loading anything."""
        return f"_kernels.tf{self.minor}.so"


@dataclasses.dataclass
class Cuda:
    nvcc: str
    runtime: str  # The path of libcudart_static.a.
    flags: list[str]


def find_flags() -> dict[str, list[str]]:
    """The flags of cc/flags.mk, for each of "loop", "glue" and "cuda"."""
    lines = re.findall(r"^(\w+)_FLAGS := (.*)", (_ROOT / "cc/flags.mk").read_text(), re.M)
    flags = {kind.lower(): text.split() for kind, text in lines}
    common = flags.pop("common")
    return {kind: [*common, *own] for kind, own in flags.items()}


def find_sources() -> dict[str, list[str]]:
    """The files to compile: "glue" includes TensorFlow, and "absent" stands in for "cuda"."""
    sources: dict[str, list[str]] = {"loop": [], "glue": [], "cuda": [], "absent": []}
    for path in sorted(each.relative_to(_ROOT) for each in _ROOT.glob("cc/**/*.c[cu]")):
        if path.parent.name == "cuda":
            kind = "cuda" if path.suffix == ".cu" else "absent"
        else:
            kind = "glue" if path.parts[1] in ("tf", "graph") else "loop"
        sources[kind].append(str(path))
    return sources


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    # Away from the checkout, whose folders must not shadow any module.
    with tempfile.TemporaryDirectory() as empty:
        return subprocess.run(command, cwd=empty, capture_output=True, text=True, check=False)


def _output(*command: str) -> str:
    done = _run(*command)
    if done.returncode != 0:
        sys.exit(f"tf_onehot: {command[0]} failed:\n{done.stderr}")
    return done.stdout


def _users_python() -> str:
    """The Python being installed into. Under pip's venv-isolation, that is the parent's."""
    pip = Path("/proc", str(os.getppid()))
    if not (Path(sys.prefix).name.startswith("pip-build-env-") and pip.exists()):
        return sys.executable
    program = os.fsdecode((pip / "cmdline").read_bytes().split(b"\0")[0])
    # pip has put the build environment first on PATH.
    path = os.environ["PATH"].partition(os.pathsep)[2]
    found = str((pip / "cwd").readlink() / program) if os.sep in program else program
    return shutil.which(found, path=path) or sys.executable


def tensorflow_of(*python: str) -> TensorFlow | None:
    lines = _output(*python, "-c", _PROBE).splitlines()
    return TensorFlow(*json.loads(lines[-1])) if lines else None


def find_tensorflow() -> TensorFlow | None:
    """The user's TensorFlow, else the one in the build environment, else None."""
    # pip hides the user's packages through PYTHONPATH, which -E ignores.
    return tensorflow_of(_users_python(), "-E") or tensorflow_of(sys.executable)


def find_requirements(tensorflow: str) -> list[str]:
    """Those for Keras, and for TensorFlow with this specifier of its version.

    Each names the distribution that the user has, such as tf-nightly, since pip would put any
    other over it. A package that no distribution provides is not required.
    """
    found = json.loads(_output(_users_python(), "-E", "-c", _DISTRIBUTIONS).splitlines()[-1])
    if version := found.get("tensorflow", [None, None])[1]:
        _refuse_if_too_old(version)
    specifiers = {"tensorflow": tensorflow, "keras": KERAS_VERSIONS}
    names = {package: found.get(package, [package])[0] for package in specifiers}
    return [name.replace("_", "-") + specifiers[each] for each, name in names.items() if name]


def find_compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX", "")) or ["c++"]


def _kernels_wanted() -> str:
    try:
        return platforms.kernels_wanted()
    except ValueError as error:
        sys.exit(f"{error}.")


def why_no_library() -> str | None:
    """What rules out a library for any TensorFlow."""
    if _kernels_wanted() == "0":
        return "TF_ONEHOT_KERNELS is 0"
    if reason := platforms.wrong_system():
        return reason
    if not shutil.which(compiler := find_compiler()[0]):
        return f"there is no C++17 compiler ({compiler} not found): install g++, or set CXX"
    return None


def _refuse_if_too_old(version: str) -> None:
    """Even the stock forms need a later one, and pip would replace it."""
    oldest = platforms.TENSORFLOW_MINORS[0]
    if [*map(int, version.split(".")[:2])] < [*map(int, oldest.split("."))]:
        sys.exit(f"tf_onehot needs TensorFlow {oldest} or later, found {version}.")


def why_no_library_for(tensorflow: TensorFlow) -> str | None:
    _refuse_if_too_old(tensorflow.version)
    return platforms.wrong_tensorflow(tensorflow.version)


def give_up_library(reason: str) -> None:
    """Says why the build has no library, or ends it if one was required."""
    if _kernels_wanted() == "1":
        sys.exit(f"TF_ONEHOT_KERNELS is 1, but {reason}.")
    if _kernels_wanted() == "auto":
        print(f"tf_onehot: building without its kernels, because {reason}.", file=sys.stderr)


def _architecture_flags(nvcc: str) -> list[str]:
    supported = {int(n) for n in re.findall(r"sm_(\d+)", _output(nvcc, "--list-gpu-code"))}
    chosen = [n for n in COMMON_ARCHITECTURES if n in supported]
    if asked := os.environ.get("TF_ONEHOT_CUDA_ARCHS"):
        names = re.findall(r"[^,;\s]+", asked.replace("sm_", "").replace(".", ""))
        # Summing doubles atomically needs 60.
        usable = sorted(n for n in supported if n >= 60)
        if not names or not set(names) <= set(map(str, usable)):
            sys.exit(f"TF_ONEHOT_CUDA_ARCHS must list some of {usable}, got {asked!r}.")
        chosen = sorted(set(map(int, names)))
    flags = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in chosen]
    return [*flags, f"-gencode=arch=compute_{chosen[-1]},code=compute_{chosen[-1]}", "--threads=0"]


def _host_compiler_flags() -> list[str]:
    """Hands CXX to nvcc, which takes one program: so not a launcher, such as ccache."""
    words = shlex.split(os.environ.get("CXX", ""))
    programs = list(itertools.takewhile(lambda word: not word.startswith("-"), words))
    if not programs:
        return []
    compiler = os.path.abspath(shutil.which(programs[-1]) or programs[-1])
    return [f"-ccbin={compiler}", *(f"-Xcompiler={flag}" for flag in words[len(programs) :])]


def _inspect_nvcc() -> Cuda | str:
    """A usable toolkit, or the reason why there is none."""
    home = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    search = [os.environ.get("PATH", ""), str(home / "bin")]
    if "CUDA_HOME" in os.environ:
        search.reverse()
    nvcc = shutil.which("nvcc", path=os.pathsep.join(search))
    if not nvcc:
        return "nvcc was not found"
    if not re.search(r"release 1[23]\.", _run(nvcc, "--version").stdout):
        return f"{nvcc} is not version 12 or 13"
    # Each nvcc refuses compilers that are newer than it.
    host = _host_compiler_flags()
    trial = _run(nvcc, *host, "--preprocess", "--x=cu", os.devnull)
    if trial.returncode != 0:
        return f"{nvcc} does not work with this C++ compiler:\n{trial.stderr.strip()}"
    # nvcc may be a wrapper script, so ask it where its libraries are.
    plan = _run(nvcc, *host, "--dryrun", "a.o")
    folders = re.findall(r'-L"?([^"\s]+)', plan.stderr)
    for folder in [*folders, f"/usr/lib/{os.uname().machine}-linux-gnu"]:
        if (runtime := Path(folder, "libcudart_static.a")).exists():
            return Cuda(nvcc, str(runtime.resolve()), [*host, *_architecture_flags(nvcc)])
    return f"{nvcc} has no libcudart_static.a"


def give_up_cuda(reason: str) -> None:
    """Says why the build is for CPU only, or ends it if CUDA was required."""
    if os.environ.get("TF_ONEHOT_CUDA") == "1":
        sys.exit(f"TF_ONEHOT_CUDA is 1, but {reason}.")
    print(f"tf_onehot: building for CPU only, because {reason}.", file=sys.stderr)


def find_cuda() -> Cuda | None:
    """The CUDA toolkit to build with. Says so if there is none."""
    wanted = os.environ.get("TF_ONEHOT_CUDA") or "auto"
    if wanted not in ("auto", "0", "1"):
        sys.exit(f"TF_ONEHOT_CUDA must be 0, 1 or auto, got {wanted!r}.")
    found = "TF_ONEHOT_CUDA is 0" if wanted == "0" else _inspect_nvcc()
    if isinstance(found, Cuda):
        return found
    give_up_cuda(found)
    return None


if __name__ == "__main__":
    parts = {"tensorflow": find_tensorflow(), "cuda": find_cuda()}
    found = {name: part and dataclasses.asdict(part) for name, part in parts.items()}
    print(json.dumps({**found, "flags": find_flags(), "sources": find_sources()}))
