"""Builds the op library against the TensorFlow that the user has."""

import hashlib
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).parent))
from tools import toolchain

OBJECTS = Path("build/objects")
FLAGS, SOURCES = toolchain.find_flags(), toolchain.find_sources()

tensorflow = toolchain.find_tensorflow()


class StepFailed(SystemExit):
    """Ends the build with its message, unless caught."""


def run(command: list[str]) -> None:
    if subprocess.run(command, check=False).returncode != 0:
        raise StepFailed(f"tf_onehot: this build step failed:\n{shlex.join(command)}")


def compile_object(command: list[str], source: str) -> str:
    """Compiles `source` unless neither it, its headers nor `command` have changed."""
    digest = hashlib.sha256(repr(command).encode()).hexdigest()[:12]
    target = OBJECTS / f"{source.replace('/', '_')}.{digest}.o"
    rule = target.with_suffix(".d")
    if target.exists() and rule.exists():
        needed = map(Path, rule.read_text().replace("\\\n", " ").split(":")[1].split())
        built = target.stat().st_mtime
        if all(path.exists() and path.stat().st_mtime < built for path in needed):
            return str(target)
    print(f"compiling {source}", flush=True)
    run([*command, "-MMD", "-MF", str(rule), "-c", source, "-o", str(target)])
    return str(target)


def compile_cuda(cuda: toolchain.Cuda) -> list[str]:
    """The CUDA objects, or none if nvcc fails and the build may go on without it."""
    nvcc = [cuda.nvcc, *FLAGS["cuda"], *cuda.flags]
    try:
        return [compile_object(nvcc, source) for source in SOURCES["cuda"]]
    except StepFailed:
        toolchain.give_up_cuda(f"{cuda.nvcc} failed, as shown above")
        return []


class BuildLibrary(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        # The loader reads the version from the name, without loading anything.
        version = tensorflow.minor if tensorflow else ""
        return f"{fullname.replace('.', '/')}.tf{version}.so"

    def build_extension(self, ext: Extension) -> None:
        if not tensorflow:
            sys.exit("tf_onehot: install tensorflow or tensorflow-cpu before this build.")
        compiler, cuda = toolchain.find_compiler(), toolchain.find_cuda()
        host = [*compiler, "-fPIC", "-Wall"]
        loop = [*host, *FLAGS["loop"]]
        glue = [*host, *FLAGS["glue"], *tensorflow.flags, "-isystem", tensorflow.include]
        glue += [f"-DTF_ONEHOT_TENSORFLOW={tensorflow.version}"]  # Makes an upgrade rebuild.

        OBJECTS.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            launch = pool.submit(compile_cuda, cuda) if cuda else None
            pending = [pool.submit(compile_object, loop, source) for source in SOURCES["loop"]]
            # The glue registers GPU kernels only if they compiled.
            objects = launch.result() if launch else []
            if objects:
                glue += ["-DTF_ONEHOT_WITH_CUDA"]
            else:
                cuda = None
                pending += [pool.submit(compile_object, loop, each) for each in SOURCES["absent"]]
            pending += [pool.submit(compile_object, glue, source) for source in SOURCES["glue"]]
            objects += [job.result() for job in pending]

        library = Path(self.get_ext_fullpath(ext.name))
        library.parent.mkdir(parents=True, exist_ok=True)
        for stale in library.parent.glob("_kernels.*.so"):
            stale.unlink()
        # TensorFlow exports stubs of the CUDA runtime, so the real one comes first.
        runtime = [cuda.runtime, "-ldl", "-lrt"] if cuda else []
        link = ["-shared", "-pthread", "-Wl,--version-script=cc/exports.lds", "-Wl,-z,defs"]
        framework = [f"-L{tensorflow.lib}", "-l:libtensorflow_framework.so.2"]
        run([*compiler, *link, *objects, *runtime, *framework, "-o", str(library)])


class BuildWheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        # The library does not use Python's C API.
        return "py3", "none", super().get_tag()[2]


if tensorflow:
    requirement = f"{tensorflow.distribution}=={tensorflow.minor}.*"
else:
    # The installer puts this in the build environment, and runs this file again.
    oldest, *_, newest = toolchain.TENSORFLOW_MINORS
    requirement = f"tensorflow>={oldest},<={newest}.99"

setup(
    install_requires=[requirement, "numpy"],
    setup_requires=[] if tensorflow else [requirement],
    ext_modules=[Extension("tf_onehot._kernels", sources=[])],
    cmdclass={"build_ext": BuildLibrary, "bdist_wheel": BuildWheel},
)
