"""A loss and its gradient, against each of stock's ways and other libraries."""

import importlib.util
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_onehot.losses import SparseCategoricalCrossentropy, SparseDice, SparseDiceCrossentropy

from .memory import peak_growth
from .timing import MB, Call, check_close, print_cases, race, report

SMOOTHING = 0.1
CASES = {"language": (1024, 32000), "masks": (8, 256, 256, 21), "classes": (4096, 1000)}
# A shape, the class axis and a type, for the loops that those do not reach.
OTHERS = {
    "two classes": ((8, 512, 512, 2), -1, tf.float32),
    "channels first": ((8, 21, 256, 256), 1, tf.float32),
    "two positions after the classes": ((200000, 21, 2), 1, tf.float32),
    "language, bfloat16": (CASES["language"], -1, tf.bfloat16),
    "language, float16": (CASES["language"], -1, tf.float16),
    "classes, float64": (CASES["classes"], -1, tf.float64),
}

Loss = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def _batch(shape: tuple[int, ...], axis: int = -1, dtype: tf.DType = tf.float32) -> list[tf.Tensor]:
    rng = np.random.default_rng(0)
    labels = rng.integers(shape[axis], size=np.delete(shape, axis), dtype=np.int32)
    return [tf.constant(labels), tf.cast(rng.standard_normal(shape, np.float32), dtype)]


def _with_gradient(loss: Loss, batch: list[tf.Tensor], **options: Any) -> Call:
    def step(labels: tf.Tensor, predictions: tf.Tensor) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(predictions)
            value = loss(labels, predictions)
        return [value, tf.convert_to_tensor(tape.gradient(value, predictions))]

    traced = tf.function(step, autograph=False, **options).get_concrete_function(*batch)
    return lambda: traced(*batch)


def _on_one_hot(loss: Loss, axis: int = -1) -> Loss:
    return lambda labels, x: loss(tf.one_hot(labels, x.shape[axis], axis=axis), x)


def _ours_and_keras(axis: int = -1, dtype: str = "float32") -> tuple[Loss, Loss]:
    options: Any = {"from_logits": True, "label_smoothing": SMOOTHING, "axis": axis, "dtype": dtype}
    stock = keras.losses.CategoricalCrossentropy(**options)
    return SparseCategoricalCrossentropy(**options), _on_one_hot(stock, axis)


def _peers(labels: np.ndarray, logits: np.ndarray) -> dict[str, Call]:
    calls: dict[str, Call] = {}
    if importlib.util.find_spec("torch"):
        import torch

        x, y = torch.tensor(logits, requires_grad=True), torch.tensor(labels).long().ravel()

        def step() -> list[Any]:
            rows = x.view(-1, x.shape[-1])
            value = torch.nn.functional.cross_entropy(rows, y, label_smoothing=SMOOTHING)
            return [value.detach(), *torch.autograd.grad(value, x)]

        calls["PyTorch"] = step
    if importlib.util.find_spec("jax"):
        import jax

        def loss(x: Any, y: Any) -> Any:
            logs = jax.nn.log_softmax(x)
            picked = jax.numpy.take_along_axis(logs, y[..., None], -1)
            return -(1 - SMOOTHING) * picked.mean() - SMOOTHING * logs.mean()

        jitted, arrays = jax.jit(jax.value_and_grad(loss)), jax.device_put([logits, labels])
        calls["JAX"] = lambda: jax.block_until_ready(jitted(*arrays))
    return calls


def _race(calls: dict[str, Call], predictions: tf.Tensor) -> dict[str, float]:
    """Adds the floor, which reads the predictions and writes as much."""
    double = tf.function(lambda x: x * 2).get_concrete_function(predictions)
    times = race({**calls, "floor": lambda: double(predictions)}, rounds=9)
    return {name: time / 1000 for name, time in times.items()}


def _cross_entropy(shape: tuple[int, ...]) -> dict[str, float]:
    batch, (ours, stock) = _batch(shape), _ours_and_keras()
    sparse = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    calls = {
        "ours": _with_gradient(ours, batch),
        "Keras": _with_gradient(stock, batch),
        "Keras, XLA": _with_gradient(stock, batch, jit_compile=True),
        "ours, XLA": _with_gradient(ours, batch, jit_compile=True),
        **_peers(*(x.numpy() for x in batch)),
    }
    check_close(calls, "Keras")
    unsmoothed = {
        "Keras sparse": _with_gradient(sparse, batch),
        "Keras sparse, XLA": _with_gradient(sparse, batch, jit_compile=True),
    }
    plain = _with_gradient(SparseCategoricalCrossentropy(from_logits=True), batch)
    check_close({**unsmoothed, "ours": plain}, "ours")
    return _race(calls | unsmoothed, batch[1])


def _other(shape: tuple[int, ...], axis: int, dtype: tf.DType) -> dict[str, float]:
    batch = _batch(shape, axis, dtype)
    ours, stock = _ours_and_keras(axis, "float64" if dtype == tf.float64 else "float32")
    calls = {"ours": _with_gradient(ours, batch), "Keras": _with_gradient(stock, batch)}
    check_close(calls, "Keras", error=1e-2 if dtype.size == 2 else 1e-3)
    return _race(calls, batch[1])


def _dice(shape: tuple[int, ...], axis: int) -> dict[str, float]:
    labels, logits = _batch(shape, axis)
    batch = [labels, tf.nn.softmax(logits, axis)]
    pixels = (2, 3) if axis == 1 else (1, 2)
    calls = {
        "ours": _with_gradient(SparseDice(axis=axis), batch),
        "Keras": _with_gradient(_on_one_hot(keras.losses.Dice(axis=pixels), axis), batch),
    }
    check_close(calls, "Keras")
    # Its default is another quantity, which is quicker to compute.
    calls["Keras, pooled"] = _with_gradient(_on_one_hot(keras.losses.Dice(), axis), batch)
    return _race(calls, batch[1])


def _dice_with_entropy(shape: tuple[int, ...], axis: int) -> dict[str, float]:
    batch, pixels = _batch(shape, axis), (2, 3) if axis == 1 else (1, 2)
    entropy = keras.losses.CategoricalCrossentropy(from_logits=True, axis=axis)
    dice = keras.losses.Dice(axis=pixels)
    stock = _on_one_hot(lambda y, x: entropy(y, x) + dice(y, keras.ops.softmax(x, axis)), axis)
    calls = {
        "ours": _with_gradient(SparseDiceCrossentropy(from_logits=True, axis=axis), batch),
        "Keras": _with_gradient(stock, batch),
        "Keras, XLA": _with_gradient(stock, batch, jit_compile=True),
    }
    check_close(calls, "Keras")
    calls["our Dice alone"] = _with_gradient(SparseDice(from_logits=True, axis=axis), batch)
    return _race(calls, batch[1])


def _memory(shape: tuple[int, ...]) -> dict[str, float]:
    batch = _batch(shape)
    (step := _with_gradient(_ours_and_keras()[0], batch))()
    return {"gradient": batch[1].numpy().nbytes / MB, "peak growth": peak_growth(step)}


def run() -> dict[str, Any]:
    # Before stock has run, since its allocator may keep what it frees.
    memory = {name: _memory(shape) for name, shape in CASES.items()}
    print_cases("Megabytes for cross-entropy and its gradient", memory)
    cases = {name: _cross_entropy(shape) for name, shape in CASES.items()}
    print_cases("Milliseconds for cross-entropy and its gradient", cases)
    others = {name: _other(*case) for name, case in OTHERS.items()}
    print_cases("The same, on other shapes and types", others)
    dice = {
        "masks": _dice(CASES["masks"], -1),
        "channels first": _dice(*OTHERS["channels first"][:2]),
    }
    print_cases("Milliseconds for Dice and its gradient", dice)
    sums = {
        "masks": _dice_with_entropy(CASES["masks"], -1),
        "channels first": _dice_with_entropy(*OTHERS["channels first"][:2]),
    }
    print_cases("Milliseconds for Dice plus cross-entropy from logits, and the gradient", sums)
    print()
    for name, times in cases.items():
        if name != "classes":
            gain, excess = times["Keras"] / times["ours"], times["ours"] / times["floor"]
            report(f"{name}, at least 4× Keras on one-hot labels", gain, gain >= 4)
            report(f"{name}, the goal of 2× the floor", excess, excess <= 2)
        rivals = times.keys() - {"ours", "ours, XLA", "floor"}
        lead = min(times[rival] for rival in rivals) / times["ours"]
        report(f"{name} leads every other way", lead, lead >= 1)
    for name, times in dice.items():
        gain = min(times["Keras"], times["Keras, pooled"]) / times["ours"]
        report(f"Dice on {name}, at least 2× Keras", gain, gain >= 2)
    for name, times in sums.items():
        gain = times["Keras"] / times["ours"]
        report(f"Dice plus cross-entropy on {name}, at least 4× Keras", gain, gain >= 4)
    return {"memory": memory, "cases": cases, "others": others, "dice": dice, "sums": sums}
