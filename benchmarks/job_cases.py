"""Eight jobs, each written with this package and in plain Keras.

"Keras" is the same model in stock layers, and "Embedding" a rewrite that makes no one-hot.
XLA takes no strings, so under it they become ids or one-hots in `tf.data`.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

import tf_onehot
from examples.flights_data import COLUMNS, NUMERIC, labelled_flights

OURS, KERAS, EMBEDDING, ON_ONE_HOT = "ours", "Keras", "Embedding", "Keras, one-hot labels"
UNFUSED = "ours, unfused"
BATCHES = 16
_BASES = np.array(["ACGT".find(chr(byte)) for byte in range(256)], np.int8)
_flights_frame = functools.cache(labelled_flights)


class Job(NamedTuple):
    data: Any
    labels: np.ndarray
    body: Callable[[Any], Any]
    prepare: Callable[[Any], Any] = lambda x: x  # In the model, or under XLA in the pipeline.
    loss: Any = "binary_crossentropy"
    metrics: Any = ("auc",)
    optimizer: Any = "adam"


class _WithoutPadding(keras.metrics.Metric):
    """Keras's own metrics have no `ignore_class`."""

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        super().update_state(y_true, y_pred, tf.cast(y_true != 0, tf.float32))


class Accuracy(_WithoutPadding, keras.metrics.SparseCategoricalAccuracy):
    pass


class Perplexity(_WithoutPadding, keras.metrics.SparseCategoricalCrossentropy):
    def result(self) -> tf.Tensor:
        return tf.exp(super().result())


def _head(x: Any) -> Any:
    return layers.Dense(1, "sigmoid")(ops.relu(x))


def _coin_flips(batch: int) -> np.ndarray:
    return np.random.default_rng(1).integers(2, size=(BATCHES * batch, 1)).astype(np.float32)


def _from_ids(way: str, ids: Any, depths: Sequence[int], units: int, *numbers: Any) -> Any:
    if way == EMBEDDING:
        starts = np.cumsum([0, *depths[:-1]]).astype(ids.dtype)
        sums = ops.sum(layers.Embedding(sum(depths), units)(ids + starts), 1)
        return _head(sum((layers.Dense(units, use_bias=False)(x) for x in numbers), sums))
    if way == OURS:
        hot = [tf_onehot.layers.OneHotColumns(depths)(ids)]
    else:
        hot = [layers.CategoryEncoding(n, "one_hot")(ids[:, i]) for i, n in enumerate(depths)]
    parts = [*hot, *numbers]
    return _first(ops.concatenate(parts, 1) if parts[1:] else parts[0], units)


def _first(encoded: Any, units: int) -> Any:
    return _head(layers.Dense(units, use_bias=False)(encoded))


def _flights(way: str, xla: bool) -> Job:
    frame = _flights_frame()
    table = tf_onehot.layers.OneHotTable(numeric=NUMERIC, crosses={("month", "day"): 372})
    table.adapt(frame, COLUMNS)
    rows = frame[: BATCHES * 4096]
    data = {name: x[:, None] for name, x in table.as_tensors(rows).items()}
    labels = rows[["late"]].to_numpy()
    if way == OURS and not xla:
        return Job(data, labels, lambda x: _first(table(x), 16))
    lookups = {
        name: (layers.StringLookup if isinstance(seen[0], str) else layers.IntegerLookup)(
            vocabulary=seen, num_oov_indices=0
        )
        for name, seen in table.categories.items()
    }
    numbers = frame[[name for name in frame if name in NUMERIC]]
    scale = layers.Normalization(mean=numbers.mean().values, variance=numbers.var(ddof=0).values)
    scale.build((None, len(NUMERIC)))

    def prepare(x: Any) -> Any:
        ids = {name: lookup(x[name]) for name, lookup in lookups.items()}
        columns = [*ids.values(), ids["month"] * 31 + ids["day"]]
        return ops.concatenate(columns, 1), scale(ops.concatenate([x[n] for n in numbers], 1))

    return Job(data, labels, lambda x: _from_ids(way, x[0], table.depths, 16, x[1]), prepare)


def _narrow_table(way: str, xla: bool) -> Job:
    depths = [9, 16, 7, 15, 6, 5, 2, 42]
    ids = np.random.default_rng(0).integers(depths, size=(BATCHES * 4096, 8), dtype=np.int32)
    return Job(ids, _coin_flips(4096), lambda x: _from_ids(way, x, depths, 64))


def _bags(way: str, xla: bool) -> Job:
    def body(ids: Any) -> Any:
        if way == EMBEDDING:
            return _head(ops.sum(layers.Embedding(20000, 64)(ids), 1))
        kinds = tf_onehot.layers if way == OURS else layers
        return _first(kinds.CategoryEncoding(20000, "count")(ids), 64)

    words = np.random.default_rng(0).zipf(1.2, (BATCHES * 512, 200)) % 20000
    return Job(words.astype(np.int32), _coin_flips(512), body)


def _language_model(way: str, xla: bool, is_masked: bool = False) -> Job:
    """It predicts each next token or, if `is_masked`, 15% of the tokens. 0 is the padding."""

    def body(ids: Any) -> Any:
        x = layers.Embedding(32000, 128)(ids)
        x += layers.MultiHeadAttention(4, 32)(x, x, use_causal_mask=not is_masked)
        x += layers.Dense(128)(layers.Dense(512, "relu")(layers.LayerNormalization()(x)))
        return layers.Dense(32000)(x)

    def on_one_hot(y: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        losses = keras.losses.categorical_crossentropy(ops.one_hot(y, 32000), x, True, 0.1)
        counts = tf.cast(y != 0, tf.float32)
        return tf.reduce_sum(losses * counts) / tf.reduce_sum(counts)

    rng, rows = np.random.default_rng(0), BATCHES * 16
    # Lengths are skewed, as those of sentences and paragraphs are. About half is padding.
    is_text = np.arange(129) < rng.lognormal(4, 0.6, (rows, 1))
    text = rng.integers(2, 32000, (rows, 129), np.int32) * is_text
    ids, labels = text[:, :-1], text[:, 1:]
    if is_masked:
        is_hidden = (rng.random(ids.shape) < 0.15) & (ids != 0)
        ids, labels = np.where(is_hidden, 1, ids), ids * is_hidden
    if way in (OURS, UNFUSED):
        ours = tf_onehot.losses.SparseCategoricalCrossentropy(
            True, 0, label_smoothing=0.1, fuse=way == OURS
        )
        scores = tf_onehot.metrics.SparseCategoricalAccuracy(), tf_onehot.metrics.Perplexity(True)
        return Job(ids, labels, body, loss=ours, metrics=scores)
    loss = keras.losses.SparseCategoricalCrossentropy(True, 0, label_smoothing=0.1)
    loss = on_one_hot if way == ON_ONE_HOT else loss
    return Job(ids, labels, body, loss=loss, metrics=[Accuracy(), Perplexity(from_logits=True)])


def _segmentation(way: str, xla: bool) -> Job:
    hidden = [layers.Conv2D(16, 3, padding="same", activation="relu") for _ in range(2)]
    rng, shape = np.random.default_rng(0), (BATCHES * 8, 128, 128)
    masks = np.where(rng.random(shape) < 0.1, 255, rng.integers(21, size=shape, dtype=np.int32))
    kinds = tf_onehot if way == OURS else keras
    loss = kinds.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=255)
    stock = functools.partial(keras.metrics.MeanIoU, sparse_y_pred=False)
    iou = (tf_onehot.metrics.IoU if way == OURS else stock)(21, ignore_class=255)
    body = keras.Sequential([*hidden, layers.Conv2D(21, 1)])
    return Job(rng.random((*shape, 3), np.float32), masks, body, loss=loss, metrics=[iou])


def random_reads(count: int, length: int) -> tf.Tensor:
    bases = np.random.default_rng(0).choice(np.frombuffer(b"ACGT", np.uint8), (count, length))
    return tf.constant([read.tobytes() for read in bases])


def stock_bases(reads: tf.Tensor, length: int) -> tf.Tensor:
    codes = tf.io.decode_raw(reads, tf.uint8, fixed_length=length)
    return tf.one_hot(tf.gather(_BASES, tf.cast(codes, tf.int32)), 4)


def _dna(way: str, xla: bool) -> Job:
    def body(bases: Any) -> Any:
        return _first(layers.GlobalMaxPooling1D()(layers.Conv1D(32, 12)(bases)), 16)

    stock = layers.Lambda(lambda x: stock_bases(x, 1000), (1000, 4))
    encode = tf_onehot.layers.OneHotChars("ACGT", 1000) if way == OURS else stock
    return Job(random_reads(BATCHES * 128, 1000), _coin_flips(128), body, encode)


def _hashed(way: str, xla: bool) -> Job:
    """Keras's one-hot of a batch would take 16 GB. Nearly every id is another row."""
    drawn = np.random.default_rng(0).integers(10**9, size=(4, BATCHES * 4096, 1)).astype(str)
    data = {name: tf.constant(x) for name, x in zip("abcd", drawn, strict=True)}
    hashing = layers.Hashing(250_000)
    job = Job(
        data,
        _coin_flips(4096),
        lambda ids: _from_ids(way, ids, [250_000] * 4, 32),
        lambda x: ops.concatenate([hashing(x[name]) for name in data], 1),
        optimizer=tf_onehot.optimizers.LazyAdam() if way == OURS else "adam",
    )
    if way != OURS or xla:
        return job
    table = tf_onehot.layers.OneHotTable(hashed=dict.fromkeys(data, 250_000))
    table.adapt(data)
    return job._replace(body=lambda x: _first(table(x), 32), prepare=lambda x: x)


JOBS: dict[str, tuple[Callable[[str, bool], Job], list[str]]] = {
    "flights": (_flights, [OURS, KERAS, EMBEDDING]),
    "narrow table": (_narrow_table, [OURS, KERAS, EMBEDDING]),
    "bags of words": (_bags, [OURS, KERAS, EMBEDDING]),
    "language model": (_language_model, [OURS, UNFUSED, KERAS, ON_ONE_HOT]),
    "masked tokens": (
        functools.partial(_language_model, is_masked=True),
        [OURS, UNFUSED, KERAS, ON_ONE_HOT],
    ),
    "segmentation": (_segmentation, [OURS, KERAS]),
    "DNA": (_dna, [OURS, KERAS]),
    "hashed buckets": (_hashed, [OURS, EMBEDDING]),
}


def _inputs(spec: Any, name: str | None = None) -> Any:
    if isinstance(spec, dict):
        return {name: _inputs(x, name) for name, x in spec.items()}
    if isinstance(spec, tuple):
        return tuple(map(_inputs, spec))
    return keras.Input(spec.shape[1:], dtype=spec.dtype.name, name=name)


def build(name: str, way: str, xla: bool) -> tuple[keras.Model, tf.data.Dataset]:
    """The compiled model, on the same weights whatever the way, and its endless batches."""
    job = JOBS[name][0](way, xla)
    cut = tf.nest.map_structure(lambda x: tf.stack(tf.split(x, BATCHES)), (job.data, job.labels))
    batches = tf.data.Dataset.from_tensor_slices(cut).repeat()
    if xla:
        batches = batches.map(lambda x, y: (job.prepare(x), y)).prefetch(2)
    inputs = _inputs(batches.element_spec[0])
    model = keras.Model(inputs, job.body(inputs if xla else job.prepare(inputs)))
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(rng.standard_normal(weight.shape, np.float32) / 20)
    model.compile(job.optimizer, job.loss, metrics=list(job.metrics), jit_compile=xla)
    assert model.jit_compile == xla
    return model, batches
