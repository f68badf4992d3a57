"""Serves a folder's exports without this package: one for its memory, or several for their time."""

import json
import pickle
import sys
from functools import partial
from pathlib import Path
from typing import Any

import tensorflow as tf

from .timing import check_agree, race, resident

folder, *ways = sys.argv[1:]
rows = pickle.loads(Path(folder, "rows").read_bytes())
tf.zeros(1)
bare = resident("RSS")
models = {way: tf.saved_model.load(Path(folder, way)) for way in ways}
results: dict[str, Any] = {}
for count, name in ((1, "1 row"), (1024, "1,024 rows")):
    batch = tf.nest.map_structure(lambda x, count=count: tf.constant(x[:count]), rows)
    calls = {way: partial(model.serve, batch) for way, model in models.items()}
    check_agree(calls, 1e-4)
    results[name] = race(calls, rounds=25) if ways[1:] else resident("HWM") - bare
assert "tf_onehot" not in sys.modules
print(json.dumps(results))
