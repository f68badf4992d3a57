"""Runs the named sections, or all but the sweep. Writes JSON and the plot to build/bench."""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

import tensorflow as tf

from . import encoders, headline, memory, sceptic, sweep
from .timing import THREADS

SECTIONS = {
    "headline": headline.run,
    "sceptic": sceptic.run,
    "encoders": encoders.run,
    "memory": memory.run,
    "sweep": sweep.run,
}
OUTPUT = Path("build/bench")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sections", nargs="*", metavar="section", help=", ".join(SECTIONS))
chosen = parser.parse_args().sections or [name for name in SECTIONS if name != "sweep"]
if unknown := set(chosen) - set(SECTIONS):
    parser.error(f"no such section: {', '.join(unknown)}")

if len(chosen) > 1:
    # A process each: what one section leaves in malloc's heap changes stock's times.
    for name in chosen:
        subprocess.run([sys.executable, "-m", "benchmarks", name], check=True)
    sys.exit()

processors = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
machine = f"TensorFlow {tf.__version__}, {THREADS} threads, {''.join(processors[:1])}"
print(machine)
tf.get_logger().setLevel("ERROR")  # Each case traces anew, which TensorFlow warns of.
OUTPUT.mkdir(parents=True, exist_ok=True)
(name,) = chosen
results = SECTIONS[name]()
(OUTPUT / f"{name}.json").write_text(json.dumps({"machine": machine, name: results}, indent=1))
if isinstance(results, dict) and name == "headline":
    headline.plot(results, OUTPUT / "headline.png")
print(f"\nWritten to {OUTPUT}\n")
