"""These fail if Keras renames a function or a variable that we look for on the stack."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tf_onehot._runtime import callers


@pytest.mark.parametrize("outputs", [1, 2])
def test_a_loss_finds_its_output_and_the_class_weights_of_fit(outputs):
    seen = []

    def loss(y_true, y_pred):
        seen.append((callers.output_being_scored(), callers.is_fit_with_class_weight(model)))
        return y_pred

    x = keras.Input([1])
    heads = [keras.layers.Dense(1, kernel_initializer="ones")(x) for _ in range(outputs)]
    model = keras.Model(x, heads)
    model.compile(keras.optimizers.SGD(0.0), [loss] * outputs, run_eagerly=True)
    data = np.float32([[2]]), [np.float32([[1]])] * outputs if outputs > 1 else np.float32([[1]])
    model.fit(*data, sample_weight=np.float32([3]), verbose=0)
    output, has_class_weight = seen[-1]
    assert output.model is model and not has_class_weight
    assert [np.asarray(each).item() for each in output[1:]] == [1, 2, 3]
    if outputs == 1:
        model.fit(*data, class_weight={1: 2}, verbose=0)
        model.train_on_batch(*data, class_weight={1: 2})
        assert seen[-2][1] and seen[-1][1]
    loss(*data)
    assert seen[-1] == (None, False)


def test_a_layer_finds_its_models_arguments_before_and_after_their_cast():
    class Model(keras.Model):
        def call(self, x):
            for before_casts in (False, True):
                firsts = (each[0] for each in callers.model_arguments(before_casts))
                seen.append({each.dtype for each in firsts if each is not None})
            return x

    seen, model = [], Model(dtype="mixed_float16")
    model.built = True
    model(tf.constant([1.0]))
    assert seen == [{tf.float16}, {tf.float32}]


def test_a_layer_finds_that_it_is_exported_to_onnx(tmp_path):
    pytest.importorskip("tf2onnx")
    seen = []
    spy = keras.layers.Lambda(lambda x: seen.append(callers.is_for_onnx()) or x, output_shape=(1,))
    model = keras.Sequential([keras.Input([1]), spy])
    model.predict(np.ones([1, 1]), verbose=0)
    assert seen == [False]
    model.export(tmp_path / "model.onnx", format="onnx", verbose=False)
    assert seen[-1]
