"""A model of a million buckets, exported, and served by a process without this package."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

import tf_onehot

from .fusion_cases import fusion
from .timing import print_cases, report

BUCKETS, IDS, UNITS = 10**6, 4, 16

# Takes a folder of exports. The first call on each batch is measured for memory, and checked.
_SERVE = """
import json, re, sys, numpy as np, tensorflow as tf
from pathlib import Path
from timing import check_close, race

def status(field):
    return int(re.search(field + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) / 1e3

models = {path.name: tf.saved_model.load(path) for path in sorted(Path(sys.argv[1]).iterdir())}
results = {name: {} for name in models}
for rows in (1, 1024):
    ids = tf.constant(np.load(sys.argv[2])[:rows])
    calls = {name: lambda model=model: [model.serve(ids)] for name, model in models.items()}
    for name, call in calls.items():
        Path("/proc/self/clear_refs").write_text("5")
        before = status("VmRSS")
        call()
        results[name][f"{rows:,} rows, MB"] = status("VmHWM") - before
    check_close(calls, "Embedding")
    for name, time in race(calls).items():
        results[name][f"{rows:,} rows, ms"] = time / 1000
assert "tf_onehot" not in sys.modules
print(json.dumps(results))
"""


def _export(folder: Path) -> None:
    def dense() -> keras.Layer:
        return keras.layers.Dense(UNITS, use_bias=False)

    firsts = {
        "ours": [tf_onehot.layers.CategoryEncoding(BUCKETS), dense()],
        "stock, fused": [keras.layers.CategoryEncoding(BUCKETS), dense()],
        "Embedding": [
            keras.layers.Embedding(BUCKETS, UNITS),
            keras.layers.Lambda(lambda x: keras.ops.sum(x, 1)),
        ],
    }
    for name, first in firsts.items():
        model = keras.Sequential([keras.Input([IDS], dtype="int32"), *first, keras.layers.Dense(1)])
        rng = np.random.default_rng(0)
        model.set_weights([rng.normal(size=weight.shape) for weight in model.weights])
        with fusion(stock=name == "stock, fused"):
            model.export(folder / name, verbose=False)


def run() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        models, batch = Path(scratch, "models"), Path(scratch, "ids.npy")
        _export(models)
        # No id is repeated, which only a bag would count once.
        np.save(
            batch, np.random.default_rng(0).choice(BUCKETS, (1024, IDS), False).astype(np.int32)
        )
        command = [sys.executable, "-c", _SERVE, str(models), str(batch)]
        results = json.loads(subprocess.check_output(command, cwd=Path(__file__).parent))
    print_cases(f"Serving {IDS} ids out of {BUCKETS:,} into {UNITS} units", results)
    print()
    for name in ("ours", "stock, fused"):
        memory = results[name]["1,024 rows, MB"]
        time = results[name]["1,024 rows, ms"] / results["Embedding"]["1,024 rows, ms"]
        report(f"{name}: 1,024 rows in under 100 MB", memory, memory < 100)
        report(f"{name}: within 2× of Embedding's time", time, time <= 2)
    return results
