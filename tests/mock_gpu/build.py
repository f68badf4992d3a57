"""Builds the mock device, and a copy of the package and its tests that launches on it."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import toolchain
from tools.library import Builder

FOLDER = Path("build/mock_gpu")

if __name__ == "__main__":
    tensorflow = toolchain.find_tensorflow()
    builder, package = Builder(tensorflow), FOLDER / "tf_onehot"
    shutil.rmtree(FOLDER, ignore_errors=True)
    shutil.copytree("tf_onehot", package, ignore=shutil.ignore_patterns("*.so"))
    shutil.copytree("tests", FOLDER / "tests", ignore=shutil.ignore_patterns("fixtures"))
    shutil.copy("pyproject.toml", FOLDER)
    launch = builder.compile_loop("tests/mock_gpu/launch.cc")
    wrap = "-Wl,--wrap=_ZN10tensorflow16KernelDefBuilder10HostMemoryEPKc"
    with ThreadPoolExecutor() as pool:
        device = pool.submit(builder.compile_glue, "tests/mock_gpu/device.cc")
        builder.build(package / tensorflow.library_name, None, [launch, wrap])
    builder.link([device.result()], FOLDER / "device.so")
