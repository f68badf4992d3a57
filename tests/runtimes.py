"""The runtimes that drop assertions. Each takes a function and its argument's spec."""

import onnx
import onnxruntime
import pytest
import tensorflow as tf
import tf2onnx


def on_litert(encode, spec, quantise=False):
    from ai_edge_litert.interpreter import Interpreter

    concrete = tf.function(encode, autograph=False).get_concrete_function(spec)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], tf.Module())
    if quantise:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.target_spec.supported_types = [tf.float16]
    model = converter.convert()

    def call(ids):
        interpreter = Interpreter(model_content=model)
        (given,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
        interpreter.resize_tensor_input(given["index"], ids.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(given["index"], ids)
        interpreter.invoke()
        return interpreter.get_tensor(result["index"])

    call.shapes = lambda: [
        x["shape"].tolist() for x in Interpreter(model_content=model).get_tensor_details()
    ]
    return call


def on_onnx(encode, spec):
    model, _ = tf2onnx.convert.from_function(tf.function(encode, autograph=False), [spec])
    session = onnxruntime.InferenceSession(model.SerializeToString())

    def call(ids):
        return session.run(None, {session.get_inputs()[0].name: ids})[0]

    def shapes():
        values = onnx.shape_inference.infer_shapes(model, data_prop=True).graph.value_info
        return [[size.dim_value for size in x.type.tensor_type.shape.dim] for x in values]

    call.shapes = shapes
    return call


def on_xla(encode, spec):
    return lambda x: tf.function(encode, [spec], autograph=False, jit_compile=True)(x).numpy()


def on_xla_later(encode, spec):
    """As for a loaded graph, whose tracing could not know of XLA."""
    return on_xla(tf.function(encode, autograph=False).get_concrete_function(spec), spec)


RUNTIMES = {"xla": on_xla, "xla, later": on_xla_later, "litert": on_litert, "onnx": on_onnx}
every_runtime = pytest.mark.parametrize("convert", RUNTIMES.values(), ids=RUNTIMES)
