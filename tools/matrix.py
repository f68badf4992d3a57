"""Tests the one wheel beside each TensorFlow and Python version: `make test-matrix`.

Each gets an environment and a copy of the tree under build/matrix. The Pythons come
from conda-forge, as the wheel's compilers do.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from .wheel import OUTPUT

# With the default environment, these cover each version and both distributions.
COMBINATIONS = ["3.10:tensorflow-cpu:2.20", "3.12:tensorflow:2.21", "3.13:tensorflow-cpu:2.22"]
UV = [sys.executable, "-m", "uv", "--quiet"]


def _as_a_user(python: Path, *module: str) -> str:
    """What a module prints, outside the checkout and with no compiler."""
    env = {**os.environ, "PATH": str(python.parent), "CXX": "", "TF_ONEHOT_KERNELS": ""}
    command = [str(python), "-m", *module]
    return subprocess.check_output(command, cwd=python.parent, env=env, text=True)


def _wheel_works(python: Path, minor: str) -> bool:
    def tensorflows() -> list[str]:
        return re.findall(r"^tensorflow.*", _as_a_user(python, "pip", "freeze"), re.M)

    (wheel,), before = OUTPUT.glob("*manylinux*.whl"), tensorflows()
    _as_a_user(python, "pip", "install", str(wheel.absolute()))
    print(report := _as_a_user(python, "tf_onehot"), *tensorflows(), flush=True)
    facts = [
        rf"library: +{re.escape(str(python.parent.parent))}/.*_kernels.tf{minor}.so",
        r"CUDA architectures: +sm_",
        r"kernel on CPU, eager: +ok",
        r"kernel on CPU, graph: +ok",
    ]
    return tensorflows() == before and all(re.search(fact, report) for fact in facts)


def passes(combination: str) -> bool:
    python_version, distribution, minor = combination.split(":")
    folder = Path("build/matrix", combination.replace(":", "-")).resolve()
    tree, env, python = folder / "tree", folder / "env", folder / "env/bin/python"
    shutil.rmtree(folder, ignore_errors=True)
    requirements = [f"{distribution}=={minor}.*", "pip", "--group", "test"]
    fetch = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]
    subprocess.run([*fetch, str(folder / "python"), f"python={python_version}"], check=True)
    subprocess.run([str(folder / "python/bin/python"), "-m", "venv", str(env)], check=True)
    subprocess.run([*UV, "pip", "install", "--python", str(python), *requirements], check=True)
    if not _wheel_works(python, minor):
        return False

    # The suite runs on the wheel's libraries. Some tests need the package not to be installed.
    skipped = shutil.ignore_patterns(".*", "build", "bazel-*", "*.so", "*.egg-info", "__pycache__")
    shutil.copytree(".", tree, ignore=skipped)
    for library in env.glob("lib/*/site-packages/tf_onehot/*.so"):
        shutil.copy(library, tree / "tf_onehot")
    _as_a_user(python, "pip", "uninstall", "--yes", "tf_onehot")
    suite = [str(python), "-m", "pytest", "-q", "-rf", "-n", "auto", "--dist", "worksteal"]
    return subprocess.run([*suite, "-m", "not slow and not toolchain"], cwd=tree).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("combinations", nargs="*", default=COMBINATIONS, metavar=COMBINATIONS[0])
    verdicts = {name: passes(name) for name in parser.parse_args().combinations}
    for name, passed in verdicts.items():
        print(f"{name:28}{'passed' if passed else 'FAILED'}")
    return int(not all(verdicts.values()))


if __name__ == "__main__":
    sys.exit(main())
