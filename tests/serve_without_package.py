"""Runs exported models as a deployment would: `python serve_without_package.py FOLDER RUNTIME`.

For each SavedModel, reads NAME.in.npz and writes NAME.RUNTIME.npz.
"""

import importlib.util
import runpy
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf


def on_tensorflow(path, inputs):
    model = tf.saved_model.load(path)
    return model.signatures["serving_default"](**{k: tf.constant(v) for k, v in inputs.items()})


def on_litert(path, inputs):
    from ai_edge_litert.interpreter import Interpreter

    converter = tf.lite.TFLiteConverter.from_saved_model(path, ["serving_default"])
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    return Interpreter(model_content=converter.convert()).get_signature_runner()(**inputs)


def on_onnxruntime(path, inputs):
    import onnxruntime

    sys.argv = ["", "--saved-model", path, "--signature_def", "serving_default"]
    sys.argv += ["--output", f"{path}.onnx"]
    runpy.run_module("tf2onnx.convert", run_name="__main__")
    session = onnxruntime.InferenceSession(f"{path}.onnx")
    inputs = {k: x.astype(str) if x.dtype.kind == "S" else x for k, x in inputs.items()}
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


if __name__ == "__main__":
    folder, runtime = Path(sys.argv[1]), sys.argv[2]
    assert importlib.util.find_spec("tf_onehot") is None
    for name in (path.name.removesuffix(".in.npz") for path in folder.glob("*.in.npz")):
        with np.load(folder / f"{name}.in.npz") as inputs:
            outputs = globals()[f"on_{runtime}"](str(folder / name), dict(inputs))
        np.savez(folder / f"{name}.{runtime}.npz", **outputs)
