"""Builds the op library against the TensorFlow that the user has."""

import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).parent))
from tools import toolchain
from tools.library import Builder

tensorflow = toolchain.find_tensorflow()


class BuildLibrary(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        # The loader reads the version from the name, without loading anything.
        version = tensorflow.minor if tensorflow else ""
        return f"{fullname.replace('.', '/')}.tf{version}.so"

    def build_extension(self, ext: Extension) -> None:
        if not tensorflow:
            sys.exit("tf_onehot: install tensorflow or tensorflow-cpu before this build.")
        Builder(tensorflow).build(Path(self.get_ext_fullpath(ext.name)), toolchain.find_cuda())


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
