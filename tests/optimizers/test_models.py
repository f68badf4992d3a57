"""In `fit`, in files and on several devices."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from tests.fusion.support import fusion
from tests.optimizers.support import KINDS, assert_close, lazy_and_reference
from tests.support import HAS_LIBRARY, assert_same, counting, crossed, run_on_two_cpus
from tf_onehot import layers
from tf_onehot.optimizers import LazyAdam

HEIGHT, UNITS, STEPS = 2**16, 16, 4
IDS = (np.random.default_rng(0).integers(12, size=(STEPS * 8, 2)) ** 4).astype(np.int32)
LABELS = np.float32(IDS[:, :1] % 2)
BATCHES = tf.data.Dataset.from_tensor_slices((IDS, LABELS)).batch(8)


def with_trained_numbers(ids):
    numbers = keras.layers.Dense(3)(keras.ops.cast(ids % 3, "float32"))
    encoded = layers.OneHotColumns([HEIGHT // 2] * 2)(ids)
    return keras.layers.Dense(UNITS)(keras.layers.Concatenate()([encoded, numbers]))


FIRST = {
    "fused": lambda x: keras.layers.Dense(UNITS)(layers.OneHotColumns([HEIGHT // 2] * 2)(x)),
    "trained numbers": with_trained_numbers,
    "rank 3": lambda x: keras.layers.Flatten()(keras.layers.Dense(UNITS)(layers.OneHot(HEIGHT)(x))),
    "OneHotDense": lambda x: layers.OneHotDense([HEIGHT // 2] * 2, UNITS)(x),
    "Embedding": lambda x: keras.layers.Flatten()(keras.layers.Embedding(HEIGHT, UNITS)(x)),
    "stock": lambda x: keras.layers.Dense(UNITS)(keras.layers.CategoryEncoding(HEIGHT, "count")(x)),
}


def compiled(first, optimizer, **options):
    keras.utils.set_random_seed(0)
    ids = keras.Input([2], dtype="int32")
    model = keras.Model(ids, keras.layers.Dense(1, dtype="float32")(FIRST[first](ids)))
    model.compile(optimizer, "mse", **{"jit_compile": False, **options})
    return model


def fitted(model, batches=BATCHES):
    with tf.device("CPU"):
        model.fit(batches, shuffle=False, verbose=0)
    return model.weights + model.optimizer.variables


def check_fit(first, error=1e-4, **options):
    lazy, reference = lazy_and_reference("adam")
    with counting() as ran:
        actual = fitted(compiled(first, lazy, **options))
    assert_close(actual, fitted(compiled(first, reference, run_eagerly=True)), error)
    return ran


@pytest.mark.parametrize("first", FIRST)
@pytest.mark.parametrize("options", [{}, {"jit_compile": True, "steps_per_execution": 3}], ids=str)
def test_fit(first, options):
    with fusion(stock=first == "stock"):
        ran = check_fit(first, **options)
    if HAS_LIBRARY and not options:
        assert ran["RowGradient"] == STEPS and "ProductGradient" not in ran


def test_several_steps_in_one_call():
    assert check_fit("fused", steps_per_execution=3).get("RowGradient", 0) == STEPS * HAS_LIBRARY


@crossed(
    first=["fused", "rank 3", "OneHotDense", "Embedding"],
    policy=["mixed_bfloat16", "mixed_float16"],
)
def test_mixed_precision(policy, first):
    keras.config.set_dtype_policy(policy)
    try:
        models = []
        for optimizer, is_eager in zip(lazy_and_reference("adagrad"), [False, True], strict=True):
            if policy == "mixed_float16":  # Its first step overflows, and must be skipped.
                optimizer = keras.optimizers.LossScaleOptimizer(optimizer, 2.0**21)
            models.append(compiled(first, optimizer, run_eagerly=is_eager))
    finally:
        keras.config.set_dtype_policy("float32")
    with counting() as ran:
        actual = fitted(models[0], BATCHES.repeat(3))
    assert_close(actual, fitted(models[1], BATCHES.repeat(3)), 0.03)
    steps = int(models[0].optimizer.iterations)
    if policy == "mixed_float16":
        assert 0 < steps < 3 * STEPS
    else:
        assert "ProductGradient" not in ran and ran.get("RowGradient", 0) == steps * HAS_LIBRARY


def test_a_table_with_numbers_gains():
    frame = pd.DataFrame({"user": IDS[:, 0], "kind": IDS[:, 1] % 3, "size": IDS[:, 1] / 7})
    (table := layers.OneHotTable(numeric=["size"], hashed={"user": HEIGHT})).adapt(frame)
    results = []
    for optimizer, is_eager in zip(lazy_and_reference("ftrl"), [False, True], strict=True):
        keras.utils.set_random_seed(0)
        model = keras.Model(inputs := table.get_inputs(), keras.layers.Dense(UNITS)(table(inputs)))
        model.compile(optimizer, "mse", run_eagerly=is_eager)
        with counting() as ran:
            results.append(
                fitted(model, table.as_dataset(frame, LABELS, batch_size=8, shuffle=False))
            )
        assert is_eager or ran.get("RowGradient", 0) == STEPS * HAS_LIBRARY
    assert_close(*results, 1e-4)


def test_on_two_devices_the_rows_are_summed_before_they_are_judged():
    run_on_two_cpus("""
        from tests.optimizers.test_models import *
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        for first in ("fused", "Embedding"):
            with strategy.scope():
                model = compiled(first, lazy_and_reference("adam")[0])
            with counting() as ran:
                actual = fitted(model)
            assert "ProductGradient" not in ran and ("RowGradient" in ran) == HAS_LIBRARY, ran
            reference = lazy_and_reference("adam")[1]
            assert_close(actual, fitted(compiled(first, reference, run_eagerly=True)), 1e-4)
            for each in actual:
                assert_same(*each.value.values)
    """)


@pytest.mark.parametrize("kind", ["amsgrad", "adagrad", "ftrl"])
def test_training_resumes_exactly(kind, tmp_path):
    fitted(model := compiled("fused", lazy_and_reference(kind)[0]))
    model.save(tmp_path / "model.keras")
    path = tf.train.Checkpoint(model=model, own=model.optimizer).save(tmp_path / "checkpoint")
    expected = fitted(model)

    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert type(loaded.optimizer) is KINDS[kind][0]
    assert loaded.optimizer.get_config() == model.optimizer.get_config()
    restored = compiled("fused", lazy_and_reference(kind)[0])
    restored.optimizer.build(restored.trainable_variables)
    tf.train.Checkpoint(model=restored, own=restored.optimizer).restore(path).assert_consumed()
    for each in (loaded, restored):
        for pair in zip(fitted(each), expected, strict=True):
            assert_same(*(x.numpy() for x in pair))


def test_the_namesakes_state_carries_over(tmp_path):
    expected = fitted(model := compiled("OneHotDense", keras.optimizers.Adam()))
    model.save_weights(path := tmp_path / "model.weights.h5")
    lazy = compiled("OneHotDense", LazyAdam())
    lazy.optimizer.build(lazy.trainable_variables)
    lazy.load_weights(path)
    assert_close(lazy.weights + lazy.optimizer.variables, expected, 0)
