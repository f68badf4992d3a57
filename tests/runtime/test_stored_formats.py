"""What was saved in each format still opens, gives the same results, and runs our kernels.

The fixtures stand for what users have stored, so they are never made again. Nor are their inputs
and results, which the JSON files beside them hold along with the kernels that each must run.
"""

import json
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.losses import support
from tests.support import HAS_LIBRARY, ROOT, assert_same, counting, run_on_two_cpus, run_python

FIXTURES = ROOT / "tests/fixtures"
STORED = {
    f"{path.stem}/{name}": facts
    for path in sorted(FIXTURES.glob("format_*.json"))
    for name, facts in json.loads(path.read_text()).items()
}


def arrays(described):
    return {name: np.array(values, dtype) for name, (dtype, values) in described.items()}


def check(outputs, name):
    expected = arrays(STORED[name]["outputs"])
    assert set(outputs) == set(expected)
    for key in expected:
        assert_same(outputs[key], expected[key])


def is_too_new(name):
    has_dense = "dense" in name or "lazy" in name
    return has_dense and "quantization_config" not in keras.layers.Dense(1).get_config()


def skip_if_keras_is_too_old(name):
    if is_too_new(name):
        pytest.skip("this Keras is too old to read a newer one's Dense")


def test_every_fixture_has_its_expectations():
    assert {str(path.relative_to(FIXTURES)) for path in FIXTURES.glob("*/*")} == set(STORED)


@pytest.mark.parametrize("name", [name for name in STORED if not name.endswith(".keras")])
def test_saved_models(name):
    serve = tf.saved_model.load(FIXTURES / name).signatures["serving_default"]
    with tf.device("CPU"), counting() as ran:
        check(serve(**tf.nest.map_structure(tf.constant, arrays(STORED[name]["inputs"]))), name)
    assert ran == (STORED[name]["runs"] if HAS_LIBRARY else {})


def test_importing_the_package_is_enough_to_load_a_keras_file(tmp_path):
    script = """
        import sys, keras, numpy as np, tensorflow as tf
        import tf_onehot
        for path, data in zip(sys.argv[1::2], sys.argv[2::2]):
            model = keras.saving.load_model(path)
            np.savez(data, **model(list(map(tf.constant, np.load(data).values()))))
    """
    names = [name for name in STORED if name.endswith(".keras") and not is_too_new(name)]
    files = {name: tmp_path / f"{i}.npz" for i, name in enumerate(names)}
    for name, data in files.items():
        np.savez(data, **arrays(STORED[name]["inputs"]))
    run_python(script, *(x for name, data in files.items() for x in (FIXTURES / name, data)))
    for name, data in files.items():
        check(np.load(data), name)


@pytest.mark.parametrize("name", [name for name in STORED if name.endswith(".keras")])
def test_a_keras_file_keeps_the_configs_that_it_saved(name):
    skip_if_keras_is_too_old(name)
    model = keras.saving.load_model(FIXTURES / name)
    with zipfile.ZipFile(FIXTURES / name) as archive:
        saved = json.loads(archive.read("config.json"))
    pairs = [
        (each["config"], model.get_layer(each["name"]))
        for each in saved["config"]["layers"]
        if each["module"] == "tf_onehot.layers"
    ]
    losses = saved.get("compile_config", {}).get("loss", {})
    losses = losses if isinstance(losses, dict) else {}
    pairs += [(each["config"], model.loss[key]) for key, each in losses.items()]
    metrics = saved.get("compile_config", {}).get("metrics") or {}
    for each in (each for listed in metrics.values() for each in listed):
        pairs.append((each["config"], keras.saving.deserialize_keras_object(each)))
    if (optimizer := saved.get("compile_config", {}).get("optimizer")) and "lazy" in name:
        pairs.append((optimizer["config"], model.optimizer))
    assert pairs
    for config, loaded in pairs:
        again = json.loads(json.dumps(loaded.get_config()))
        # The others are objects of Keras's own.
        plain = [k for k, x in config.items() if not (isinstance(x, dict) and "class_name" in x)]
        assert {key: again[key] for key in plain} == {key: config[key] for key in plain}


def test_a_keras_file_keeps_its_losses():
    model = keras.saving.load_model(FIXTURES / "format_2/losses.keras")
    facts = STORED["format_2/losses.keras"]
    (x,), labels = arrays(facts["inputs"]).values(), np.array(facts["labels"])
    entropy, dice = model.loss["entropy"], model.loss["dice"]
    assert float(entropy(labels, x)) == pytest.approx(facts["losses"]["entropy_loss"], rel=1e-5)
    # The stored inputs pass 1, which Dice refuses as probabilities.
    values = model.evaluate(x / 4, dict.fromkeys(model.loss, labels), verbose=0, return_dict=True)
    expected = support.dice(labels, x / 4, ignore=255)[0].sum()
    assert dice.reduction == "sum" and values["dice_loss"] == pytest.approx(expected, rel=1e-5)
    assert {type(loss).__module__ for loss in model.loss.values()} == {"tf_onehot.losses"}


@pytest.mark.parametrize("name", [name for name in STORED if "logs" in STORED[name]])
def test_a_keras_file_keeps_its_metrics(name):
    skip_if_keras_is_too_old(name)
    model, facts = keras.saving.load_model(FIXTURES / name), STORED[name]
    (x,), labels = arrays(facts["inputs"]).values(), {"scores": np.array(facts["labels"])}
    logs = model.evaluate(x, labels, verbose=0, return_dict=True)
    assert logs == pytest.approx(facts["logs"], rel=1e-5)


def test_a_keras_file_keeps_its_optimizer():
    for name in ("lazy_adam", "lazy_adagrad", "lazy_ftrl"):
        skip_if_keras_is_too_old(name)
        model = keras.saving.load_model(FIXTURES / f"format_3/{name}.keras")
        facts = STORED[f"format_3/{name}.keras"]
        (x,) = arrays(facts["inputs"]).values()
        assert type(model.optimizer).__module__ == "tf_onehot.optimizers"
        model.train_on_batch(x, {"y": np.ones((len(x), 1))})
        np.testing.assert_allclose(np.ravel(model.weights[0]), facts["after a step"], rtol=1e-5)


def test_a_saved_step_takes_variables_on_another_device_than_it_was_saved_for():
    run_on_two_cpus("""
        from tests.runtime.test_stored_formats import *

        name = "format_3/step"
        inputs = tf.nest.map_structure(tf.constant, arrays(STORED[name]["inputs"]))
        for is_in_a_body in (False, True):
            with tf.device("CPU:1"):
                loaded = tf.saved_model.load(FIXTURES / name)
            step = loaded.signatures["serving_default"]
            data = tf.data.Dataset.from_tensors(inputs).map(lambda x: step(**x))
            with counting() as ran:
                check(next(iter(data)) if is_in_a_body else step(**inputs), name)
            # A body is placed after our pass, so there our op goes to its variables.
            ours = {"RowGradient": 1, "UpdateRows": 1} if is_in_a_body else {"RowGradient": 1}
            assert ran == (ours if HAS_LIBRARY else {}), ran
    """)
