"""Builds and tests other TensorFlow and Python versions: `make test-matrix`.

Each gets an environment and a copy of the tree under build/matrix. uv finds the
Pythons, or fetches them.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

# With the default environment, these cover each version and both distributions.
COMBINATIONS = ["3.10:tensorflow-cpu:2.20", "3.12:tensorflow:2.21", "3.13:tensorflow-cpu:2.22"]
UV = [sys.executable, "-m", "uv", "--quiet"]


def passes(combination: str) -> bool:
    python_version, distribution, minor = combination.split(":")
    folder = Path("build/matrix", combination.replace(":", "-")).resolve()
    tree, python = folder / "tree", str(folder / "env/bin/python")
    skipped = shutil.ignore_patterns(".*", "build", "bazel-*", "*.so", "*.egg-info", "__pycache__")
    shutil.rmtree(tree, ignore_errors=True)  # Or files that have since gone would still be built.
    shutil.copytree(".", tree, ignore=skipped)
    steps = [
        [*UV, "venv", "--allow-existing", "--python", python_version, str(folder / "env")],
        [
            *UV,
            "pip",
            "install",
            "--python",
            python,
            f"{distribution}=={minor}.*",
            "--group",
            "test",
        ],
        [python, "setup.py", "--quiet", "build_ext", "--inplace"],
        [python, "-m", "pytest", "-q", "-rf", "-n", "auto", "-m", "not slow and not toolchain"],
    ]
    # One architecture is enough to show that a CUDA build loads.
    env = {"TF_ONEHOT_CUDA_ARCHS": "80", **os.environ}
    return all(subprocess.run(step, cwd=tree, env=env).returncode == 0 for step in steps)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("combinations", nargs="*", default=COMBINATIONS, metavar=COMBINATIONS[0])
    verdicts = {name: passes(name) for name in parser.parse_args().combinations}
    for name, passed in verdicts.items():
        print(f"{name:28}{'passed' if passed else 'FAILED'}")
    return int(not all(verdicts.values()))


if __name__ == "__main__":
    sys.exit(main())
