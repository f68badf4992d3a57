"""What is saved runs anywhere."""

import sys

import numpy as np
import pytest
import tensorflow as tf

from tests import models
from tests.support import HELPERS, ROOT, assert_same, counting, environment, shell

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


@pytest.mark.parametrize("name", INPUTS)
def test_reloaded_models_run_our_kernel_for_every_encoder(name, saved):
    serve = tf.saved_model.load(saved / name).signatures["serving_default"]
    with counting() as ran:
        check(serve(**tf.nest.map_structure(tf.constant, INPUTS[name])), name)
    encodings = len(EXPECTED[name].keys() - {"ones"})
    assert sum(runs for op, runs in ran.items() if op not in HELPERS) == encodings
