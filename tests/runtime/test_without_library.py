"""A process with no library, against this one. `make test-without-library` runs the rest there."""

import re
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_onehot
from tests.support import assert_same, counting, environment, needs_library, run_python, shell
from tests.table import CASES, IDS

pytestmark = needs_library

SCRIPT = """
    import os, sys, warnings
    import keras, numpy as np, tensorflow as tf
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        import tf_onehot
    from tests.table import CASES, IDS

    os.chdir(sys.argv[1])
    np.savez("eager.npz", **{name: case.call(tf.constant(IDS)) for name, case in CASES.items()})
    module, spec = tf.Module(), tf.TensorSpec([None, 2], tf.int32)
    module.calls = [tf.function(case.call, [spec]) for case in CASES.values()]
    tf.saved_model.save(module, "traced")

    table = tf_onehot.layers.OneHotTable()
    table.adapt(data := {"a": ["x", "y", None], "b": [10**9, 3, 3]})
    model = keras.Model(inputs := table.get_inputs(), keras.layers.Dense(2)(table(inputs)))
    model.compile("sgd", tf_onehot.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(table.as_tensors(data), np.array([0, 1, 1]), verbose=0)
    model.save("model.keras")
    np.save("predicted.npy", model(table.as_tensors(data)))

    tf_onehot.accelerate(fuse=True)
    tf_onehot.release_memory()
    assert "_kernels.tf" not in open("/proc/self/maps").read()
    print(tf_onehot.kernel_runs())
    try:
        tf_onehot.raw_ops.tf_onehot_one_hot([0], 1, 1, 0)
    except RuntimeError as error:
        print(error)
"""


def test_results_are_the_same_and_what_is_saved_there_runs_our_kernels_here(tmp_path):
    output = run_python(SCRIPT, tmp_path, TF_ONEHOT_KERNELS="0")
    assert str(dict.fromkeys(tf_onehot.kernel_runs(), 0)) in output
    assert re.search("`raw_ops.tf_onehot_one_hot` needs .* TF_ONEHOT_KERNELS is 0", output)

    eager, traced = np.load(tmp_path / "eager.npz"), tf.saved_model.load(tmp_path / "traced")
    for (name, case), loaded in zip(CASES.items(), traced.calls, strict=True):
        assert_same(eager[name], expected := case.call(tf.constant(IDS)))
        with tf.device("CPU"), counting() as ran:
            assert_same(loaded(IDS), expected)
        assert ran[case.op] == 1, name

    model = keras.saving.load_model(tmp_path / "model.keras")
    data = {"a": tf.constant(["x", "y", ""]), "b": tf.constant([10**9, 3, 3], tf.int64)}
    assert np.load(tmp_path / "predicted.npy") == pytest.approx(model(data).numpy())


def test_the_self_check_says_that_there_is_none():
    report = shell(sys.executable, "-m", "tf_onehot", env=environment(TF_ONEHOT_KERNELS="0"))
    absence = "library: +none, so TensorFlow's kernels run, because TF_ONEHOT_KERNELS is 0"
    assert re.search(absence, report)
    assert re.search(r"result on CPU, eager: +ok\nresult on CPU, graph: +ok", report)
