"""Our `DEVICE_GPU` kernels under TensorFlow's runtime."""

import signal
import subprocess

import numpy as np
import pytest
import tensorflow as tf

import tf_onehot
from tests import reference
from tests.mock_gpu.support import launches, watching
from tests.support import assert_same, counting, environment, python_command, run_python
from tf_onehot import multi_hot, one_hot, one_hot_columns
from tf_onehot._runtime import gpus

pytestmark = pytest.mark.gpu

IDS = np.array([[0, 2], [-1, 1], [2, 2]], np.int32)
WEIGHTS = np.float32([[1, 2], [4, 8], [16, 32]])


def as_ragged(x):
    return tf.RaggedTensor.from_row_splits(x, np.int64([0, 2, 4, 6]), validate=False)


# A call on the ids and the flattened ids, and its result.
ENCODERS = {
    "one_hot": (lambda x, _: one_hot(x, 3, axis=1), reference.one_hot(IDS, 3, axis=1)),
    "columns": (lambda x, _: one_hot_columns(x, [2, 3]), reference.one_hot_columns(IDS, [2, 3])),
    "marks": (lambda x, _: multi_hot(x, 3), reference.multi_hot(IDS, 3)),
    "ragged counts": (
        lambda _, flat: multi_hot(as_ragged(flat), 3, counts=True, dtype=tf.int32),
        reference.multi_hot(IDS, 3, counts=True, dtype=np.int32),
    ),
    "weights": (
        lambda x, _: multi_hot(x, 3, counts=True, weights=WEIGHTS),
        reference.multi_hot(IDS, 3, counts=True, weights=WEIGHTS),
    ),
    "layer": (lambda x, _: tf_onehot.layers.OneHot(3)(x), reference.one_hot(IDS, 3)),
}
every_form = pytest.mark.parametrize("form", [lambda f: f, tf.function], ids=["eager", "graph"])


def test_the_mock_is_in_place():
    assert [gpu.name[-5:] for gpu in tf.config.list_logical_devices("GPU")] == ["GPU:0", "GPU:1"]
    assert gpus.cuda_architectures() == b"mock"


@every_form
@pytest.mark.parametrize("dtype", [tf.int32, tf.int64], ids=str)
@pytest.mark.parametrize("home", ["CPU:0", "GPU:0", "GPU:1"])
@pytest.mark.parametrize("device", ["CPU:0", "GPU:0", "GPU:1"])
@pytest.mark.parametrize("name", ENCODERS)
def test_each_encoder_launches_once_where_it_was_asked_to(name, device, home, dtype, form):
    encode, expected = ENCODERS[name]
    with tf.device(home):
        ids = [tf.identity(tf.constant(x, dtype)) for x in (IDS, IDS.ravel())]

    def placed(*ids):
        with tf.device(device):
            return encode(*ids)

    with watching() as seen, counting() as ran:
        result = form(placed)(*ids)
    assert_same(result, expected)
    assert sum(ran.values()) == 1 and not seen["mislabelled"]
    assert launches(seen) == ({} if device == "CPU:0" else {device: 1})


@every_form
def test_int32_goes_from_one_encoder_to_the_next_on_the_device(form):
    def twice(x):
        return one_hot(one_hot(x, 3, dtype=tf.int32), 2)

    ids = tf.constant(np.tile(IDS, [100, 1]), tf.int64)
    with watching() as seen:
        result = form(twice)(ids)
    assert (launches(seen), seen["bytes to host"]) == ({"GPU:0": 2}, 0)
    assert_same(result, reference.one_hot(reference.one_hot(ids, 3), 2))


@every_form
def test_a_tensor_depth_stays_on_the_host(form):
    ids, encode = tf.constant(IDS, tf.int64), form(lambda x, depth: one_hot(x, depth))
    encode(ids, tf.constant(2))  # Uploads the on and off values.
    with watching() as seen:
        result = encode(ids, tf.constant(3))
    assert (launches(seen), seen["copies"]) == ({"GPU:0": 1}, 0)
    assert_same(result, reference.one_hot(IDS, 3))
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="`depth` must be in"):
        encode(ids, tf.constant(-1))


@every_form
def test_string_results_are_made_on_the_cpu(form):
    with tf.device("GPU:1"), watching() as seen, counting() as ran:
        result = form(lambda x: one_hot(x, 2, "on", "off"))(tf.constant([1], tf.int64))
    assert result.numpy().tolist() == [[b"off", b"on"]]
    assert (ran, launches(seen)) == ({"OneHot": 1}, {})


def test_mirrored_strategy_launches_on_each_replica():
    strategy = tf.distribute.MirroredStrategy(["GPU:0", "GPU:1"])
    parts = strategy.experimental_distribute_values_from_function(
        lambda replica: tf.constant(IDS + replica.replica_id_in_sync_group)
    )
    with watching() as seen:
        results = tf.function(lambda x: strategy.run(one_hot_columns, (x, [2, 3])))(parts)
    assert launches(seen) == {"GPU:0": 1, "GPU:1": 1}
    for i, result in enumerate(strategy.experimental_local_results(results)):
        assert_same(result, reference.one_hot_columns(IDS + i, [2, 3]))


def test_accelerate_takes_over_a_stock_node(accelerated):
    with watching() as seen:
        result = tf.function(lambda x: tf.one_hot(x, 3))(tf.constant(IDS))
    assert launches(seen) == {"GPU:0": 1}
    assert_same(result, reference.one_hot(IDS, 3))


@pytest.mark.parametrize("dtype", [np.float32, np.float64], ids=["in place", "in a table"])
@pytest.mark.parametrize("is_ragged", [False, True])
def test_determinism_fixes_the_order_of_a_sum(dtype, is_ragged):
    """The mock runs threads backwards, so that a sum in no fixed order loses the 1."""
    from tensorflow.python.framework import config

    inputs = np.zeros(6, np.int32), dtype([1e20, -1e20, 1, 2, 3, 4])
    splits = [np.int64([0, 3, 6])] * is_ragged
    ids, weights = (x if is_ragged else x.reshape(2, 3) for x in inputs)

    def sums():
        op = tf_onehot.raw_ops.tf_onehot_multi_hot
        return op(ids, 1, splits, [weights], counts=True, T=dtype).numpy().ravel().tolist()

    assert sums() == [0, 9]
    config.enable_op_determinism()
    try:
        assert sums() == [1, 9]
    finally:
        config.disable_op_determinism()


def test_no_dead_stock_node_runs_without_grappler():
    """With uint8 results the stock form starts on the GPU and gathers on the CPU."""
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    try:
        with watching() as seen:
            result = tf.function(lambda x: one_hot(x, 3, dtype=tf.uint8))(
                tf.constant(IDS, tf.int64)
            )
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})
    assert (launches(seen), seen["bytes to host"]) == ({"GPU:0": 1}, 0)
    assert_same(result, reference.one_hot(IDS, 3, dtype=np.uint8))


def test_a_gpu_that_fails_the_probe_keeps_the_stock_form():
    script = """
        import numpy as np, pytest, tensorflow as tf
        from tests.mock_gpu.placement import place
        from tests.support import counting
        from tf_onehot import one_hot

        ops = place(lambda x: one_hot(x, 3), np.int64([1])).ops["GPU"]
        assert "OneHot" in ops and "TfOnehot>OneHot" not in ops
        with tf.device("GPU:1"):
            assert tf.function(lambda x: one_hot(x, 2))(np.int64([1])).numpy().tolist() == [[0, 1]]

        # Eagerly, the stock form's first kernel is reached, which the mock cannot launch.
        with counting() as ran, pytest.warns(RuntimeWarning, match="driver is too old"):
            with pytest.raises(tf.errors.InternalError, match="cuLaunchKernel"):
                one_hot(np.int64([1]), 3)
        assert not ran
    """
    run_python(script, MOCK_BROKEN_GPU="0")


def crashes(script, **variables):
    """Whether the host reads device memory."""
    done = subprocess.run(python_command(script), env=environment(**variables), capture_output=True)
    assert done.returncode in (0, -signal.SIGSEGV), done.stderr
    return bool(done.returncode)


ONE_CALL = """
    import tf_onehot
    assert tf_onehot.one_hot([1], 2).numpy().tolist() == [[0, 1]]
"""


def test_the_mock_catches_depth_in_device_memory():
    assert not crashes(ONE_CALL)
    assert crashes(ONE_CALL, MOCK_DROP_HOST_MEMORY="depth")


def test_the_mock_catches_ids_in_host_memory():
    output = run_python(ONE_CALL, fails=True, MOCK_ADD_HOST_MEMORY="indices")
    assert "a pointer is not in this device's memory" in output


def test_stock_ops_alone_cannot_add_to_int32_in_an_unlowered_if():
    """`If` takes int32 in device memory, and hands it to a body that expects the host's."""
    script = """
        import tensorflow as tf
        from tensorflow.python.ops import control_flow_util_v2
        control_flow_util_v2._DISABLE_LOWER_USING_SWITCH_MERGE = True
        choose = tf.function(lambda x, flag: tf.cond(flag, lambda: x + 1, lambda: x))
        choose(tf.range(3), tf.constant(True))
    """
    assert crashes(script)
    assert not crashes(script.replace("= True", "= False"))


@pytest.mark.parametrize("kind", ["If", "While"])
def test_only_an_unlowered_if_mislabels_copies_of_int32(kind, control_flow):
    def encode(x):
        return one_hot(x, 3, dtype=tf.int32)

    def choose(x, flag):
        return tf.cond(flag, lambda: encode(x), lambda: encode(x)[::-1])

    def repeat(x, flag):
        step = lambda i, _: (i + 1, encode(x + i))  # noqa: E731
        return tf.while_loop(lambda i, _: i < 1, step, (0, tf.zeros([3, 2, 3], tf.int32)))[1]

    with watching() as seen:
        result = tf.function(choose if kind == "If" else repeat)(
            tf.constant(IDS), tf.constant(True)
        )
    assert_same(result, reference.one_hot(IDS, 3, dtype=np.int32))
    assert launches(seen) == {"GPU:0": 1}
    assert bool(seen["mislabelled"]) == (kind == "If" and control_flow == "functional")
