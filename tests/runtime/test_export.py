"""What is saved runs anywhere."""

import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_onehot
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


@pytest.mark.parametrize("kind", ["chars", "hashed", "cross"])
def test_what_onnx_cannot_compute_is_refused_and_leaves_no_file(kind, tmp_path):
    if kind == "chars":
        layer, inputs = tf_onehot.layers.OneHotChars("AC", 2), keras.Input((), dtype="string")
    else:
        options = {"hashed": {"a": 9}} if kind == "hashed" else {"crosses": {("a", "b"): 9}}
        layer = tf_onehot.layers.OneHotTable(**options)
        layer.adapt({"a": range(1100), "b": range(1100)}, ["b"])
        inputs = layer.get_inputs()
    model = keras.Model(inputs, layer(inputs))
    model.predict(tf.constant(["A"]) if kind == "chars" else layer.as_tensors({"a": [1], "b": [1]}))
    with pytest.raises(NotImplementedError, match="cannot be converted to ONNX"):
        model.export(str(tmp_path / "m.onnx"), format="onnx", verbose=False)
    assert not (tmp_path / "m.onnx").exists()
