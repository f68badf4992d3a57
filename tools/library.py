"""Compiles and links the op library, for setup.py, the wheel and the tests' mock GPU."""

import hashlib
import os
import shlex
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import toolchain

OBJECTS = Path("build/objects")
FLAGS, SOURCES = toolchain.find_flags(), toolchain.find_sources()


class StepFailed(SystemExit):
    """Ends the build with its message, unless caught."""


def _run(command: list[str]) -> None:
    if subprocess.run(command, check=False).returncode != 0:
        raise StepFailed(f"tf_onehot: this build step failed:\n{shlex.join(command)}")


def _compile(command: list[str], source: str) -> str:
    """Compiles `source` unless neither it, its headers nor `command` have changed."""
    digest = hashlib.sha256(repr(command).encode()).hexdigest()[:12]
    target = OBJECTS / f"{source.replace('/', '_')}.{digest}.o"
    rule = target.with_suffix(".d")
    if target.exists() and rule.exists():
        needed = map(Path, rule.read_text().replace("\\\n", " ").split(":")[1].split())
        built = target.stat().st_mtime
        if all(path.exists() and path.stat().st_mtime < built for path in needed):
            return str(target)
    print("compiling", *(x for x in command if x.endswith(".cc")), source, flush=True)
    OBJECTS.mkdir(parents=True, exist_ok=True)
    _run([*command, "-MMD", "-MF", str(rule), "-c", source, "-o", str(target)])
    return str(target)


def _compile_cuda(cuda: toolchain.Cuda) -> list[str]:
    """The CUDA objects, or none if nvcc fails and the build may go on without it."""
    nvcc = [cuda.nvcc, *FLAGS["cuda"], *cuda.flags]
    try:
        return [_compile(nvcc, source) for source in SOURCES["cuda"]]
    except StepFailed:
        toolchain.give_up_cuda(f"{cuda.nvcc} failed, as shown above")
        return []


class Builder:
    """`extra_sources` join the library's own, and include no TensorFlow header."""

    def __init__(self, tensorflow: toolchain.TensorFlow, extra_sources: Sequence[str] = ()) -> None:
        self._loop_sources = [*SOURCES["loop"], *extra_sources]
        self._compiler = toolchain.find_compiler()
        host = [*self._compiler, "-fPIC", "-Wall"]
        self._loop = [*host, *FLAGS["loop"]]
        self._glue = [*host, *FLAGS["glue"], *tensorflow.flags, "-isystem", tensorflow.include]
        self._glue += [f"-DTF_ONEHOT_TENSORFLOW={tensorflow.version}"]  # Makes an upgrade rebuild.
        self._framework = [f"-L{tensorflow.lib}", "-l:libtensorflow_framework.so.2"]

    def compile_loop(self, source: str) -> str:
        return _compile(self._loop, source)

    def compile_glue(self, source: str) -> str:
        return _compile(self._glue, source)

    def _compile_folder(self, folder: str, has_gpu_kernels: bool = False) -> str:
        """A folder's glue as one unit, since most of a file's time goes to TensorFlow's headers."""
        *others, last = [x for x in SOURCES["glue"] if x.startswith(folder)]
        flags = [flag for source in others for flag in ("-include", source)]
        return _compile(self._glue + flags + ["-DTF_ONEHOT_WITH_CUDA"] * has_gpu_kernels, last)

    def _compile_ops(self, cuda: toolchain.Cuda | None, launch: Sequence[str]) -> list[str]:
        """The ops, which register GPU kernels only if those compiled; then what launches them."""
        if cuda and (kernels := _compile_cuda(cuda)):
            # TensorFlow exports stubs of the CUDA runtime, so the real one comes first.
            launch = [*kernels, cuda.runtime, "-ldl", "-lrt"]
        ops = self._compile_folder("cc/tf/", bool(launch))
        return [ops, *(launch or map(self.compile_loop, SOURCES["absent"]))]

    def link(self, inputs: Sequence[str], target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        flags = ["-shared", "-pthread", "-Wl,-z,defs"]
        _run([*self._compiler, *flags, *inputs, *self._framework, "-o", str(target)])

    def build(self, target: Path, cuda: toolchain.Cuda | None, launch: Sequence[str] = ()) -> None:
        """Without `cuda`, `launch` may give the linker something else to launch GPU jobs."""
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            # The longest go first.
            ops = pool.submit(self._compile_ops, cuda, launch)
            graph = pool.submit(self._compile_folder, "cc/graph/")
            loops = pool.map(self.compile_loop, self._loop_sources)
            objects = [*loops, graph.result(), *ops.result()]
        self.link(["-Wl,--version-script=cc/exports.lds", *objects], target)
