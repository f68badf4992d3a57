"""A step of `fit` with a lazy optimizer, against its namesake and other libraries' tables."""

import importlib.util
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_onehot.layers import OneHotColumns
from tf_onehot.optimizers import LazyAdagrad, LazyAdam

from .timing import THREADS, Call, check_close, print_table, race, report

ROWS, UNITS, BATCH, COLUMNS = 10**6, 32, 4096, 4
# Enough to hide what a call of `fit` costs by itself.
STEPS, SLOW_STEPS = 250, 12


def _data(rows: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Uniform ids, so that nearly every one is another row: the worst case for a lazy step."""
    ids = np.random.default_rng(0).integers(rows // COLUMNS, size=(steps, BATCH, COLUMNS))
    return ids.astype(np.int32), (ids[..., :1] % 2).astype(np.float32)


def _starts(rows: int) -> np.ndarray:
    return np.arange(COLUMNS, dtype=np.int32) * (rows // COLUMNS)


def _model(first: str, optimizer: Any, jit: bool, rows: int = ROWS) -> keras.Model:
    ids, start = keras.Input([COLUMNS], dtype="int32"), keras.initializers.RandomUniform(seed=0)
    if first == "Embedding":
        x = keras.ops.sum(keras.layers.Embedding(rows, UNITS, start)(ids + _starts(rows)), 1)
    else:
        dense = keras.layers.Dense(UNITS, None, False, start, trainable=first != "frozen")
        x = dense(OneHotColumns([rows // COLUMNS] * COLUMNS)(ids))
    head = keras.layers.Dense(1, "sigmoid", kernel_initializer=start)
    model = keras.Model(ids, head(keras.ops.relu(x)))
    model.compile(optimizer, "binary_crossentropy", jit_compile=jit)
    return model


def _fit(model: keras.Model, steps: int, rows: int = ROWS) -> Call:
    batches = tf.data.Dataset.from_tensor_slices(_data(rows, steps)).cache()
    return partial(model.fit, batches, shuffle=False, verbose=0)


def _check(jit: bool) -> None:
    """Adam's first step moves no row that it did not read."""

    def first_step(first: str, optimizer: Any) -> list[np.ndarray]:
        before = (model := _model(first, optimizer(epsilon=1e-4), jit)).get_weights()
        _fit(model, 1)()
        return [new - old for new, old in zip(model.get_weights(), before, strict=True)]

    calls = {first: partial(first_step, first, LazyAdam) for first in ("fused", "Embedding")}
    check_close(
        calls | {"Adam": partial(first_step, "Embedding", keras.optimizers.Adam)}, "Adam", 0.01
    )


def _with_torch(is_fbgemm: bool) -> Call:
    """The same model, in a plain loop."""
    import torch

    torch.set_num_threads(THREADS)
    ids, labels = _data(ROWS, STEPS)
    batches = list(
        zip(torch.from_numpy(ids + _starts(ROWS)).long(), torch.from_numpy(labels), strict=True)
    )
    head, offsets = torch.nn.Linear(UNITS, 1), torch.arange(0, BATCH * COLUMNS + 1, COLUMNS)
    if is_fbgemm:  # It updates the table in the backward pass, and has no Adam on a CPU.
        from fbgemm_gpu import split_table_batched_embeddings_ops_training as fbgemm

        spec = ROWS, UNITS, fbgemm.EmbeddingLocation.HOST, fbgemm.ComputeDevice.CPU
        table = fbgemm.SplitTableBatchedEmbeddingBagsCodegen(
            [spec], optimizer=fbgemm.OptimType.EXACT_ADAGRAD
        )
        optimizers: list[Any] = [torch.optim.Adagrad(head.parameters())]
    else:
        table = torch.nn.EmbeddingBag(
            ROWS, UNITS, mode="sum", sparse=True, include_last_offset=True
        )
        optimizers = [
            torch.optim.SparseAdam(table.parameters()),
            torch.optim.Adam(head.parameters()),
        ]

    def epoch() -> None:
        for x, y in batches:
            logits = head(table(x.view(-1), offsets).relu())
            torch.nn.functional.binary_cross_entropy_with_logits(logits, y).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()

    return epoch


def _steps(jit: bool) -> dict[str, float]:
    _check(jit)
    calls = {
        "fused, LazyAdam": _fit(_model("fused", LazyAdam(), jit), STEPS),
        "ten times the rows": _fit(_model("fused", LazyAdam(), jit, 10 * ROWS), STEPS, 10 * ROWS),
        "fused, LazyAdagrad": _fit(_model("fused", LazyAdagrad(), jit), STEPS),
        "Embedding, LazyAdam": _fit(_model("Embedding", LazyAdam(), jit), STEPS),
        "frozen": _fit(_model("frozen", keras.optimizers.Adam(), jit), STEPS),
    }
    for package, name in (("torch", "EmbeddingBag, SparseAdam"), ("fbgemm_gpu", "FBGEMM, Adagrad")):
        if not jit and importlib.util.find_spec(package):
            calls[name] = _with_torch(package != "torch")
    steps = dict.fromkeys(calls, STEPS) | {"Embedding, Adam": SLOW_STEPS}
    calls["Embedding, Adam"] = _fit(_model("Embedding", keras.optimizers.Adam(), jit), SLOW_STEPS)
    return {name: time / 1000 / steps[name] for name, time in race(calls, rounds=7).items()}


def run() -> dict[str, dict[str, float]]:
    results = {"graph": _steps(False), "XLA": _steps(True)}
    rows = [[name, ms, results["XLA"].get(name, "")] for name, ms in results["graph"].items()]
    print_table("Milliseconds for a step of fit", ["way", *results], rows)
    for (mode, times), least in zip(results.items(), (25, 10), strict=True):
        others = "Embedding, Adam", "frozen", "ten times the rows"
        adam, frozen, larger = (times[name] / times["fused, LazyAdam"] for name in others)
        report(f"{mode}: at least {least}× Embedding with Adam", adam, adam >= least)
        report(f"{mode}: within 1.5× of frozen", 1 / frozen, 1 / frozen <= 1.5)
        report(f"{mode}: within 1.5× at ten times the rows", larger, larger <= 1.5)
    return results
