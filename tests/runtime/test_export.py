"""What is saved runs anywhere, and what was saved by an earlier release still opens."""

import sys

import numpy as np
import pytest
import tensorflow as tf

from tests import models
from tests.support import ROOT, assert_same, environment, run_python, shell
from tf_onehot._runtime import library

FORMAT_1 = ROOT / "tests/fixtures/format_1"
INPUTS = {
    "layers": {"ids": models.IDS, "weights": models.WEIGHTS},
    "functions": {"ids": models.IDS, "weights": models.WEIGHTS, "float_ids": models.FLOAT_IDS},
}
EXPECTED = {"layers": models.FROM_LAYERS, "functions": models.FROM_FUNCTIONS}


def check(outputs, name):
    assert set(outputs) == set(EXPECTED[name])
    for key, expected in EXPECTED[name].items():
        assert_same(outputs[key], expected)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    models.save(folder)
    for name, inputs in INPUTS.items():
        np.savez(folder / f"{name}.in.npz", **inputs)
    return folder


@pytest.mark.parametrize("runtime", ["tensorflow", "litert", "onnxruntime"])
def test_exports_give_the_same_results_without_this_package(runtime, saved):
    script = ROOT / "tests/serve_without_package.py"
    shell(sys.executable, script, saved, runtime, cwd=saved, env=environment(has_package=False))
    for name in INPUTS:
        check(np.load(saved / f"{name}.{runtime}.npz"), name)


@pytest.mark.parametrize(("name", "encoders"), [("layers", 6), ("functions", 12)])
@pytest.mark.parametrize("age", ["new", "format 1"])
def test_reloaded_models_run_our_kernel_for_every_encoder(age, name, encoders, saved):
    model = tf.saved_model.load((saved if age == "new" else FORMAT_1) / name)
    before = library.kernel_runs()
    outputs = model.signatures["serving_default"](
        **tf.nest.map_structure(tf.constant, INPUTS[name])
    )
    assert library.kernel_runs() - before == encoders
    check(outputs, name)


def test_importing_the_package_is_enough_to_load_a_stored_keras_file(tmp_path):
    script = """
        import sys, keras, numpy as np
        import tf_onehot
        model = keras.saving.load_model(sys.argv[1])
        np.savez(sys.argv[2], **model(list(np.load(sys.argv[2]).values())))
    """
    np.savez(tmp_path / "data.npz", **INPUTS["layers"])
    run_python(script, FORMAT_1 / "layers.keras", tmp_path / "data.npz")
    check(np.load(tmp_path / "data.npz"), "layers")
