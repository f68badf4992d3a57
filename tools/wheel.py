"""`make wheel`: one manylinux wheel, with a library for each supported TensorFlow.

The argument is a conda environment with g++, an old glibc and nvcc.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from . import toolchain
from .library import Builder

PLATFORM = "manylinux_2_27_x86_64"  # TensorFlow's own.
OUTPUT = Path("dist")


def _python(*arguments: str | Path, **variables: str) -> None:
    command = [sys.executable, "-m", *map(str, arguments)]
    subprocess.run(command, env={**os.environ, **variables}, check=True)


def _tensorflow(minor: str) -> toolchain.TensorFlow:
    """Installs it, in an environment of its own. Both distributions take the same library."""
    python = Path("build/wheel", minor, "bin/python").absolute()
    _python("uv", "--quiet", "venv", "--allow-existing", "-p", sys.executable, python.parent.parent)
    _python(
        "uv",
        "--quiet",
        "pip",
        "install",
        "-p",
        python,
        f"tensorflow-cpu=={minor}.*",
        toolchain.NUMPY,
    )
    found = toolchain.tensorflow_of(str(python), "-E")
    assert found and found.minor == minor
    return found


def _unpacked_package(scratch: Path) -> Path:
    """The wheel without libraries, by way of an sdist so that nothing stale gets in."""
    _python("build", "--quiet", "--outdir", scratch, TF_ONEHOT_PORTABLE_WHEEL="1")
    _python("wheel", "unpack", "--dest", scratch / "unpacked", *scratch.glob("*.whl"))
    (folder,) = (scratch / "unpacked").iterdir()
    (facts,) = folder.glob("*.dist-info/WHEEL")
    text = facts.read_text().replace("Root-Is-Purelib: true", "Root-Is-Purelib: false")
    facts.write_text(text.replace("py3-none-any", "py3-none-linux_x86_64"))
    return folder


def main(tools: Path) -> None:
    os.environ["PATH"] += f"{os.pathsep}{tools / 'bin'}"  # For patchelf.
    os.environ["CXX"] = str(tools / "bin/x86_64-conda-linux-gnu-g++")
    os.environ.update(CUDA_HOME=str(tools), TF_ONEHOT_CUDA="1")
    cuda = toolchain.find_cuda()
    with tempfile.TemporaryDirectory() as scratch:
        folder = _unpacked_package(Path(scratch))
        for tensorflow in map(_tensorflow, toolchain.platforms.TENSORFLOW_MINORS):
            library = folder / "tf_onehot" / tensorflow.library_name
            Builder(tensorflow, ["tools/old_libstdcxx.cc"]).build(library, cuda)
            # conda's compiler points it at that environment.
            subprocess.run(["patchelf", "--remove-rpath", str(library)], check=True)
        _python("wheel", "pack", "--dest-dir", scratch, folder)
        (packed,) = Path(scratch).glob("*linux*.whl")
        for old in OUTPUT.glob("*manylinux*.whl"):
            old.unlink()
        # It fails if a library needs anything that this platform does not promise.
        options = ["--plat", PLATFORM, "--only-plat", "--exclude", "libtensorflow_framework.so.2"]
        _python("auditwheel", "repair", *options, "--wheel-dir", OUTPUT, packed)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
