"""Runs the named sections, or all but the sweep, and prints their tables."""

import argparse
import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

SECTIONS = [
    "jobs",
    "profiles",
    "fusion",
    "tables",
    "flights",
    "deepfm",
    "infer",
    "losses",
    "head",
    "encoders",
    "sweep",
]
# These use a GPU if there is one. The others measure what only a CPU runs.
ON_A_GPU = {"jobs", "fusion", "losses", "head", "encoders"}
# TensorFlow logs these lines about CUDA and oneDNN before it reads its own log level.
NOISE = re.compile(r"[IWE]\d{4} |WARNING: All log messages before")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sections", nargs="*", metavar="section", help=", ".join(SECTIONS))
parser.add_argument("--job", help="of the jobs, run only those whose names hold this text")
arguments = parser.parse_args()
chosen = arguments.sections or (["jobs"] if arguments.job else SECTIONS[:-1])
if unknown := set(chosen) - set(SECTIONS):
    parser.error(f"no such section: {', '.join(unknown)}")

processors = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
print(f"Keras {version('keras')} on {len(processors)} cores", *processors[:1], flush=True)
# A section starts other processes, so none of them may reserve all of a GPU's memory.
settings = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_FORCE_GPU_ALLOW_GROWTH": "true", **os.environ}
for name in chosen:  # A process each: what one leaves in malloc's heap changes stock's times.
    command = [sys.executable, "-m", f"benchmarks.{name}"]
    command += [arguments.job] if arguments.job and name == "jobs" else []
    env = settings if name in ON_A_GPU else settings | {"CUDA_VISIBLE_DEVICES": "-1"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as section:
        sys.stderr.writelines(line for line in section.stderr or () if not NOISE.match(line))
    if section.returncode:
        sys.exit(f"The section {name} failed.")
