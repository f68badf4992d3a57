"""Runs the named sections, or all but the sweep, and prints their tables."""

import argparse
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

SECTIONS = [
    "jobs",
    "profiles",
    "fusion",
    "flights",
    "deepfm",
    "infer",
    "losses",
    "head",
    "encoders",
    "sweep",
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sections", nargs="*", metavar="section", help=", ".join(SECTIONS))
chosen = parser.parse_args().sections or SECTIONS[:-1]
if unknown := set(chosen) - set(SECTIONS):
    parser.error(f"no such section: {', '.join(unknown)}")

processors = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
print(f"Keras {version('keras')} on {len(processors)} cores", *processors[:1], flush=True)
for name in chosen:  # A process each: what one leaves in malloc's heap changes stock's times.
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
