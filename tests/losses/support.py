"""The losses in plain float64 NumPy, and a way to run ours with its gradient."""

import numpy as np
import tensorflow as tf

from tests.support import HAS_LIBRARY, counting, run

REDUCTIONS = ["sum_over_batch_size", "mean", "mean_with_sample_weight", "sum", "none", None]


def _rows(labels, x, axis, ignore):
    """Predictions and one-hot labels with their classes last, both zero where ignored."""
    x = np.moveaxis(np.asarray(x).astype(np.float64), axis, -1)
    kept = np.asarray(np.asarray(labels) != ignore)[..., None]
    hot = np.asarray(labels)[..., None] == np.arange(x.shape[-1])
    return np.where(kept, x, 0), hot & kept, kept


def log_softmax(x):
    gaps = x - x.max(-1, keepdims=True)
    return gaps - np.log(np.exp(gaps).sum(-1, keepdims=True))


def crossentropy(labels, logits, axis=-1, ignore=None, smoothing=0.0, weights=None):
    """Each position's loss, and the gradient of their sum."""
    x, hot, kept = _rows(labels, logits, axis, ignore)
    scale = kept if weights is None else (hot * np.array(weights)).sum(-1, keepdims=True)
    targets, logs = (1 - smoothing) * hot + smoothing / x.shape[-1], log_softmax(x)
    losses = -(targets * np.where(targets > 0, logs, 0) * scale).sum(-1)
    return losses, np.moveaxis((np.exp(logs) - targets) * scale, -1, axis)


def dice(labels, predictions, axis=-1, ignore=None, from_logits=False):
    """Each sample's loss, and the gradient of their sum."""
    p, hot, kept = _rows(labels, predictions, axis, ignore)
    p = np.exp(log_softmax(p)) * kept if from_logits else p
    positions = tuple(range(1, p.ndim - 1))
    sums, hits, counts = (x.sum(positions, keepdims=True) for x in (p, p * hot, hot))
    share = (counts > 0) / np.maximum((counts > 0).sum(-1, keepdims=True), 1)
    sizes = np.where(counts > 0, sums + counts, 1)
    losses = (share * (1 - 2 * hits / sizes)).sum((*positions, -1))
    slopes = -2 * share * (hot / sizes - hits / sizes**2) * kept
    if from_logits:
        slopes = p * (slopes - (p * slopes).sum(-1, keepdims=True))
    return losses, np.moveaxis(slopes, -1, axis)


def with_gradient(loss):
    def both(labels, x, *rest):
        with tf.GradientTape() as tape:
            tape.watch(x)
            value = loss(labels, x, *rest)
        return value, tf.convert_to_tensor(tape.gradient(value, x))

    return both


def differentiate(mode, loss, *args):
    """The value and the gradient, from one run each of an op and its gradient's, or of neither."""
    with tf.device("CPU"), counting() as ran:
        results = run(mode, with_gradient(loss), *args)
    ran = {op: runs for op, runs in ran.items() if op not in ("FirstBadId", "Extremes")}
    assert list(ran.values()) == ([1, 1] if HAS_LIBRARY and mode not in ("xla", "stock") else [])
    return [x.numpy() for x in results]


def assert_close(actual, expected, error=2e-6):
    """To `error`, as a share of the largest value or of 1."""
    for got, wanted in zip(actual, expected, strict=True):
        got, wanted = (np.asarray(x).astype(np.float64) for x in (got, wanted))
        assert got.shape == wanted.shape
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=error * largest)


def sample(shape, axis=-1, ignore=None, dtype=np.float32):
    """Labels and logits. A third are ignored, if that is asked for."""
    rng = np.random.default_rng(shape)
    labels = rng.integers(shape[axis], size=np.delete(shape, axis), dtype=np.int32)
    if ignore is not None:
        labels = np.where(np.arange(labels.size).reshape(labels.shape) % 3 == 1, ignore, labels)
    return labels, rng.normal(0, 3, shape).astype(dtype)


def spoil(x, labels, ignore, axis=-1):
    """`x` with NaN and infinities wherever it is ignored."""
    bad = np.resize([np.nan, np.inf, -np.inf, np.inf], x.shape).astype(x.dtype)
    return np.where(np.expand_dims(labels == ignore, axis), bad, x)
