"""Two models that gain by fusion alone, beside the same models with fusion off."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
from keras import layers

import tf_onehot
from tf_onehot._runtime import switches

from .jobs import step_times
from .timing import print_table

_Model = tuple[list[keras.layers.Layer], tf.Tensor]


def _narrow_table() -> _Model:
    ids = np.random.default_rng(0).integers(40, size=(4096, 8), dtype=np.int32)
    encoder = tf_onehot.layers.OneHotColumns([40] * 8)
    return [keras.Input([8], dtype="int32"), encoder, layers.Dropout(0.1)], tf.constant(ids)


def _text(mode: str) -> _Model:
    words = np.array([f"w{i}" for i in range(20000)])
    texts = words[np.random.default_rng(0).zipf(1.2, (512, 40)) % len(words)]
    idf = {"idf_weights": np.linspace(1, 3, len(words))} if mode == "tf_idf" else {}
    encoder = layers.TextVectorization(output_mode=mode, vocabulary=words, **idf)
    return [keras.Input((), dtype="string"), encoder], tf.constant(list(map(" ".join, texts)))


def _race(make: Callable[[], _Model]) -> dict[str, float]:
    ways, scores = {}, []
    for way in ("fused", "unfused"):
        switches.current.fuse = way == "fused"
        keras.utils.set_random_seed(0)
        first, x = make()
        model = keras.Sequential([*first, layers.Dense(64, "relu"), layers.Dense(1, "sigmoid")])
        model.compile("adam", "binary_crossentropy", jit_compile=False)
        batches = tf.data.Dataset.from_tensors((x, np.arange(len(x))[:, None] % 2))
        scores.append(model.evaluate(batches, verbose=0))
        step_times(model, batches.repeat(), 0)
        ways[way] = model, batches.repeat()
    if not np.isclose(scores[0], scores[1], 1e-4):
        raise SystemExit(f"the fused and the unfused model disagree: {scores}")
    turns = [[step_times(*each, 0.3).mean() for each in ways.values()] for _ in range(7)]
    fused, unfused = np.median(turns, axis=0).tolist()
    return {"fused": fused, "unfused": unfused, "×": unfused / fused}


if __name__ == "__main__":
    tf_onehot.accelerate(fuse=True)
    rows = {"a narrow table with Dropout": _race(_narrow_table)}
    for mode in ("multi_hot", "count", "tf_idf"):
        rows[f"TextVectorization, {mode}"] = _race(lambda mode=mode: _text(mode))  # type: ignore[misc]
    print_table("Milliseconds for a step of fit", rows)
