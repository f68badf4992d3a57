"""An encoding times a matrix, with its gradient: against stock, and against the experts' ways."""

import importlib.util
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_onehot
from tf_onehot._fusion.rewrite import rewrite

from .fusion_cases import Table, fusion, products, tables, with_gradient
from .memory import peak_growth
from .timing import MB, Call, check_close, print_cases, race, report

STEPS = 80  # One epoch of the flights.


def _embedding_bag(table: Table) -> Call:
    import torch

    rng = np.random.default_rng(1)
    matrix = torch.tensor(rng.normal(size=(sum(table.depths), table.units)), dtype=torch.float32)
    upstream = torch.tensor(rng.normal(size=(len(table.ids), table.units)), dtype=torch.float32)
    bag = torch.nn.EmbeddingBag.from_pretrained(matrix, freeze=False, mode="sum")
    ids = torch.tensor(table.ids + table.starts, dtype=torch.int64)

    def step() -> list[Any]:
        result = bag(ids)
        return [result.detach(), *torch.autograd.grad(result, bag.weight, upstream)]

    return step


def _steps(table: Table) -> dict[str, float]:
    ways = products(table)

    with fusion(ours=False):
        calls: dict[str, Call] = {
            "stock": with_gradient(ways["stock"], table),
            "unfused": with_gradient(ways["ours"], table),
        }
    with fusion(stock=True):
        calls["fused"] = with_gradient(ways["ours"], table)
        calls["stock, fused"] = with_gradient(ways["stock"], table)
    calls |= {name: with_gradient(ways[name], table) for name in ("Embedding", "sparse=True")}
    if importlib.util.find_spec("torch"):
        calls["EmbeddingBag"] = _embedding_bag(table)
    calls["stock, XLA"] = with_gradient(ways["stock"], table, jit_compile=True)
    calls["fused, XLA"] = with_gradient(ways["ours"], table, jit_compile=True)
    calls["Embedding, XLA"] = with_gradient(ways["Embedding"], table, jit_compile=True)
    check_close(calls, "stock")
    return {name: us / 1000 for name, us in race(calls, rounds=7).items()}


def _first_layers(table: Table) -> dict[str, Callable[[Any], Any]]:
    """Each takes the ids, and has the same weights in the same order."""
    depths, layers, ours = table.depths, keras.layers, tf_onehot.layers

    def stock(ids: Any) -> Any:
        hot = [layers.CategoryEncoding(n, "one_hot")(ids[:, i]) for i, n in enumerate(depths)]
        return layers.Dense(table.units, use_bias=False)(layers.Concatenate()(hot))

    def columns(sparse: bool) -> Callable[[Any], Any]:
        encode = ours.OneHotColumns(depths, sparse=sparse)
        return lambda ids: layers.Dense(table.units, use_bias=False)(encode(ids))

    embedding = layers.Embedding(sum(depths), table.units)
    return {
        "stock": stock,
        "fused": columns(False),
        "stock, fused": stock,
        "OneHotDense": ours.OneHotDense(depths, table.units, use_bias=False),
        "Embedding": lambda ids: keras.ops.sum(embedding(ids + table.starts), axis=1),
        "sparse=True": columns(True),
    }


def _fits(table: Table, jit_compile: bool) -> dict[str, float]:
    labels = (table.ids[:, :1] % 2).astype(np.float32)
    # Where stock takes long, fewer steps are enough to hide what `fit` spends on starting.
    steps = STEPS if sum(table.depths) < 10**4 else STEPS // 5
    data = tf.data.Dataset.from_tensors((table.ids, labels)).repeat(steps)
    calls, results = {}, {}
    for name, first in _first_layers(table).items():
        if jit_compile and name == "sparse=True":
            continue
        ids = keras.Input([len(table.depths)], dtype="int32")
        model = keras.Model(ids, keras.layers.Dense(1, "sigmoid")(keras.ops.relu(first(ids))))
        rng = np.random.default_rng(0)
        model.set_weights([rng.normal(0, 0.1, w.shape) for w in model.weights])
        model.compile("adam", "binary_crossentropy", jit_compile=jit_compile)
        calls[name] = lambda model=model: model.fit(data, shuffle=False, verbose=0)
        with fusion(stock=name == "stock, fused"):
            results[name] = [model.predict_on_batch(table.ids), calls[name]().history["loss"]]
    # Adam takes another step for a sparse gradient.
    for name in results.keys() & {"Embedding", "sparse=True"}:
        results[name][1] = results["stock"][1]
    check_close({name: result.copy for name, result in results.items()}, "stock")
    return {name: us / 1000 / steps for name, us in race(calls, rounds=5, burst=0.2).items()}


def _scale() -> dict[str, float]:
    """Trains on a batch whose encoding would take 262 GB."""
    table = Table.random(65536, [10**6], 16)
    step = with_gradient(products(table)["ours"], table)
    needed = sum(x.numpy().nbytes for x in step()) / MB
    growth, ms = peak_growth(step), race({"step": step}, rounds=3)["step"] / 1000
    return {"result and gradient, MB": needed, "peak growth, MB": growth, "ms": ms}


def _mixed_precision() -> dict[str, float]:
    """A call on 4,096 ids, which must not cast the whole matrix."""
    ids, calls = tf.constant(Table.random(4096, [10**6], 32).ids), {}
    for policy in ("float32", "mixed_bfloat16", "mixed_float16"):
        layer = tf_onehot.layers.OneHotDense([10**6], 32, kernel_initializer="ones", dtype=policy)
        traced = tf.function(layer)
        calls[policy] = lambda traced=traced: [tf.cast(traced(ids), tf.float32)]
    check_close(calls, "float32")
    return {name: us / 1000 for name, us in race(calls).items()}


def _share_of_tracing(stock: bool) -> float:
    """The percentage of a trace that the rewriter takes, for a model with no encoder."""
    model = keras.Sequential(
        [keras.Input([8]), *(keras.layers.Dense(8, "relu") for _ in range(100))]
    )
    model.compile("adam", "mse")
    start = time.perf_counter()
    with fusion(stock=stock):
        graph = tf.function(model.train_step).get_concrete_function((tf.ones([4, 8]),) * 2).graph
        traced = time.perf_counter()
        rewrite(graph)
        return 100 * (time.perf_counter() - traced) / (traced - start)


def run() -> dict[str, Any]:
    cases = tables()
    steps = {name: _steps(table) for name, table in cases.items()}
    print_cases("Milliseconds for the product and the matrix's gradient", steps)
    fits = {name: _fits(table, False) for name, table in cases.items()}
    print_cases("Milliseconds for a step of Keras's fit, with Adam", fits)
    compiled = {name: _fits(table, True) for name, table in cases.items()}
    print_cases("The same under XLA", compiled)
    scale = {"65,536 ids at depth 1,000,000, 16 units": _scale()}
    print_cases("Memory", scale)
    mixed = {"OneHotDense, 1,000,000 × 32": _mixed_precision()}
    print_cases("Milliseconds for a call under each policy", mixed)
    print()
    for kind, results, name, way, stock, target in (
        ("step", steps, "flights", "fused", "stock", 15),
        ("step", steps, "clicks", "fused", "stock", 30),
        ("step", steps, "vocabulary", "fused", "stock", 25),
        ("step", steps, "flights", "fused, XLA", "stock, XLA", 5),
        *(
            ("fit under XLA", compiled, name, way, "stock", 15)
            for name in ("flights", "clicks")
            for way in ("fused", "stock, fused")
        ),
        *(
            ("fit", fits, name, way, "stock", target)
            for name, target in (("flights", 8), ("clicks", 12))
            for way in ("fused", "stock, fused", "OneHotDense")
        ),
    ):
        gain = results[name][stock] / results[name][way]
        report(f"{kind} on {name}, {way}, at least {target}× {stock}", gain, gain >= target)
    for kind, results in (("step", steps), ("fit", fits)):
        for name, times in results.items():
            rivals = times.keys() & {"Embedding", "sparse=True", "EmbeddingBag"}
            lead = min(times[rival] for rival in rivals) / times["fused"]
            report(f"{kind} on {name} leads the experts' ways", lead, lead >= 1)
    for name, times in compiled.items():
        ratio = max(times["fused"], times["stock, fused"]) / times["Embedding"]
        report(f"fit under XLA on {name} within 1.1× of Embedding's time", ratio, ratio <= 1.1)
    for fuse in (False, True):
        share = _share_of_tracing(fuse)
        report(f"tracing with no encoder, fuse={fuse}, at most 2% longer", share, share <= 2)
    return {"steps": steps, "fits": fits, "fits under XLA": compiled, **scale, **mixed}
