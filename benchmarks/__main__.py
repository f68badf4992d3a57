"""Runs the named sections, or all but the sweeps, with oneDNN on and then off.

Writes JSON and plots to build/bench. If TF_ENABLE_ONEDNN_OPTS is set, only that setting runs.
"""

import argparse
import importlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

SWEEPS = ["sweep", "fusion_sweep"]
SECTIONS = [
    "jobs",
    "fusion",
    "fusion_export",
    "optimizers",
    "convergence",
    "losses",
    "metrics",
    "language_model",
    "headline",
    "sceptic",
    "encoders",
    "tables",
    "strings",
    "memory",
    "served",
    "overheads",
    *SWEEPS,
]
OUTPUT = Path("build/bench")
# With oneDNN on, TensorFlow's allocator keeps large buffers, which is stock at its best.
SETTING = "TF_ENABLE_ONEDNN_OPTS"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sections", nargs="*", metavar="section", help=", ".join(SECTIONS))
chosen = parser.parse_args().sections or [name for name in SECTIONS if name not in SWEEPS]
if unknown := set(chosen) - set(SECTIONS):
    parser.error(f"no such section: {', '.join(unknown)}")

if len(chosen) > 1 or SETTING not in os.environ:
    # A process each: what one section leaves in malloc's heap changes stock's times.
    for value in [os.environ[SETTING]] if SETTING in os.environ else ["1", "0"]:
        for name in chosen:
            command = [sys.executable, "-m", "benchmarks", name]
            subprocess.run(command, env={**os.environ, SETTING: value}, check=True)
    sys.exit()

os.environ.setdefault("TF_ONEHOT_KERNELS", "1")  # Or stock would race itself.

import tensorflow as tf  # noqa: E402

from tf_onehot._runtime.tf_private import onednn_is_on  # noqa: E402

from .timing import THREADS  # noqa: E402

(name,), onednn = chosen, "on" if onednn_is_on() else "off"
processor = "".join(re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1])
machine = f"TensorFlow {tf.__version__}, oneDNN {onednn}, {THREADS} threads, {processor}"
print(machine)
tf.get_logger().setLevel("ERROR")  # Each case traces anew, which TensorFlow warns of.
folder = OUTPUT if onednn == "on" else OUTPUT / "onednn_off"
folder.mkdir(parents=True, exist_ok=True)
section = importlib.import_module(f".{name}", __package__)
results = section.run()
(folder / f"{name}.json").write_text(json.dumps({"machine": machine, name: results}, indent=1))
if hasattr(section, "plot"):
    section.plot(results, folder / f"{name}.png", onednn)
print(f"\nWritten to {folder}\n")
