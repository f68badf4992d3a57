"""Builds the op library against the TensorFlow that the user has, or goes on without it."""

import os
import sys
from pathlib import Path
from typing import Any

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).parent))
from tools import toolchain
from tools.library import Builder

OLDEST, *_, NEWEST = toolchain.platforms.TENSORFLOW_MINORS
REQUIRED = ["narwhals>=2.26", toolchain.NUMPY]  # An older narwhals cannot read polars 2.


class BuildWheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        # The library does not use Python's C API.
        return "py3", "none", super().get_tag()[2]


def with_library(tensorflow: toolchain.TensorFlow | None) -> dict[str, Any]:
    class BuildLibrary(build_ext):
        def get_ext_filename(self, fullname: str) -> str:
            name = tensorflow.library_name if tensorflow else "_kernels.so"
            return str(Path(*fullname.split(".")).with_name(name))

        def build_extension(self, ext: Extension) -> None:
            if not tensorflow:
                sys.exit("tf_onehot: install tensorflow or tensorflow-cpu before this build.")
            target = Path(self.get_ext_fullpath(ext.name))
            for stale in target.parent.glob("_kernels.*.so"):
                stale.unlink()
            Builder(tensorflow).build(target, toolchain.find_cuda())

    # With no TensorFlow, the installer puts one in the build environment, and runs this again.
    versions = f"=={tensorflow.minor}.*" if tensorflow else f">={OLDEST},<={NEWEST}.99"
    return {
        "install_requires": [*toolchain.find_requirements(versions), *REQUIRED],
        "setup_requires": [] if tensorflow else [f"tensorflow{versions}", toolchain.NUMPY],
        "ext_modules": [Extension("tf_onehot._kernels", sources=[])],
        "cmdclass": {"build_ext": BuildLibrary, "bdist_wheel": BuildWheel},
    }


def without_library(reason: str) -> dict[str, Any]:
    toolchain.give_up_library(reason)
    return {"install_requires": [*toolchain.find_requirements(f">={OLDEST}"), *REQUIRED]}


def options() -> dict[str, Any]:
    if os.environ.get("TF_ONEHOT_PORTABLE_WHEEL"):
        # tools/wheel.py adds the libraries. To require one distribution of TensorFlow
        # would install it over another.
        return {"install_requires": [f"keras{toolchain.KERAS_VERSIONS}", *REQUIRED]}
    if reason := toolchain.why_no_library():
        return without_library(reason)
    tensorflow = toolchain.find_tensorflow()
    if reason := toolchain.why_no_library_for(tensorflow) if tensorflow else None:
        return without_library(reason)
    return with_library(tensorflow)


setup(**options())
