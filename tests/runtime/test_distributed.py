"""TensorFlow's own engines, each against the single-process result. All on loopback."""

import contextlib
import json
import os
import socket
import subprocess

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_onehot
from tests import reference
from tests.support import (
    assert_same,
    environment,
    our_kernel,
    python_command,
    run_on_two_cpus,
    run_python,
)

IDS = np.random.default_rng(0).integers(-1, 6, size=(32, 3), dtype=np.int32)


def encode(ids):
    hot = tf.reshape(tf_onehot.one_hot(ids, 5), [-1, 15])
    return tf.concat(
        [hot, tf_onehot.multi_hot(ids, 5), tf_onehot.one_hot_columns(ids, [2, 3, 4])], 1
    )


def train(strategy):
    """The weights after a few steps of gradient descent through every encoder."""
    with strategy.scope():
        weights = tf.Variable(tf.zeros([29, 1]), aggregation=tf.VariableAggregation.SUM)
        layer = tf_onehot.layers.CategoryEncoding(5, "count")

    def step(ids):
        with tf.GradientTape() as tape:
            target = keras.ops.max(layer(ids), axis=1, keepdims=True)
            loss = tf.reduce_sum((encode(ids) @ weights - target) ** 2)
        weights.assign_sub(0.005 * tape.gradient(loss, weights))

    run_step = tf.function(lambda ids: strategy.run(step, (ids,)))
    batches = tf.data.Dataset.from_tensor_slices(IDS).batch(8)
    with our_kernel():
        for batch in strategy.experimental_distribute_dataset(batches):
            run_step(batch)
    return weights.numpy()


def shuffled_rows(strategy):
    """The rows that this worker is given by a table's dataset, in each of two epochs."""
    keras.utils.set_random_seed(os.getpid())
    table = tf_onehot.layers.OneHotTable({"x": [1]})
    batches = table.as_dataset({"x": [1] * 100}, range(100), batch_size=10, shuffle=True)
    batches = strategy.experimental_distribute_dataset(batches)
    return [np.concatenate([rows.values[0] for _, rows in batches]) for _ in range(2)]


@pytest.fixture(scope="module")
def single():
    weights = train(tf.distribute.get_strategy())
    assert weights.all()
    return weights


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


@contextlib.contextmanager
def background(script, *args, has_package=True, **variables):
    env = environment(has_package, **variables)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(python_command(script, *args), cwd="/", env=env, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_mirrored_strategy_on_two_devices(single, tmp_path):
    script = """
        import sys, numpy as np, tensorflow as tf
        from tests.runtime.test_distributed import IDS, encode, our_kernel, train
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        np.save(sys.argv[1], train(strategy))
        with our_kernel():
            results = strategy.run(lambda: encode(tf.constant(IDS))).values
        assert [result.device[-5:] for result in results] == ["CPU:0", "CPU:1"]
    """
    run_on_two_cpus(script, tmp_path / "weights.npy")
    np.testing.assert_allclose(np.load(tmp_path / "weights.npy"), single, rtol=1e-5)


def test_multi_worker_strategy_with_two_processes(single, tmp_path):
    script = """
        import sys, numpy as np, tensorflow as tf
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        from tests.runtime.test_distributed import IDS, encode, our_kernel, shuffled_rows, train
        assert strategy.num_replicas_in_sync == 2
        with our_kernel():
            encode(IDS)
        np.savez(sys.argv[1], weights=train(strategy), rows=shuffled_rows(strategy))
    """
    cluster = {"worker": [free_address(), free_address()]}
    with contextlib.ExitStack() as stack:
        workers = []
        for i in range(2):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": i}})
            options = {"TF_CONFIG": config, "CUDA_VISIBLE_DEVICES": "-1"}
            workers.append(
                stack.enter_context(background(script, tmp_path / f"{i}.npz", **options))
            )
        assert [worker.wait(timeout=180) for worker in workers] == [0, 0]
    results = [np.load(tmp_path / f"{i}.npz") for i in range(2)]
    for each in results:
        np.testing.assert_allclose(each["weights"], single, rtol=1e-5)
    first, second = np.hstack([each["rows"] for each in results]).tolist()
    assert sorted(first) == sorted(second) == [*range(100)] and first != second


@pytest.mark.parametrize("has_package", [True, False])
def test_data_service_workers_need_not_have_the_package(has_package):
    script = """
        import importlib.util, sys, tensorflow as tf
        runs = lambda: "absent"
        if importlib.util.find_spec("tf_onehot"):
            from tf_onehot import kernel_runs
            runs = lambda: sum(kernel_runs().values())
        service = tf.data.experimental.service
        worker = service.WorkerServer(service.WorkerConfig(sys.argv[1]))
        print("ready", flush=True)
        sys.stdin.readline()
        print(runs(), flush=True)
    """
    service = tf.data.experimental.service
    dispatcher = service.DispatchServer()
    dataset = tf.data.Dataset.from_tensor_slices(IDS).batch(8).map(tf.function(encode))
    next(iter(dataset))  # Running it here must leave nothing of ours in what is sent.
    with background(script, dispatcher.target.split("://")[1], has_package=has_package) as worker:
        assert worker.stdout.readline() == "ready\n"
        with our_kernel(runs=False):
            batches = list(dataset.apply(service.distribute("parallel_epochs", dispatcher.target)))
        runs = worker.communicate("\n", timeout=60)[0].strip()
    assert runs == ("12" if has_package else "absent")
    assert_same(np.concatenate(batches), encode(IDS))


def test_a_remote_device_is_sent_the_stock_form(tmp_path):
    server = """
        import sys, tensorflow as tf
        server = tf.distribute.Server({"worker": [sys.argv[1]]})
        print("ready", flush=True)
        server.join()
    """
    client = """
        import sys, numpy as np, tensorflow as tf, tf_onehot
        tf.config.experimental_connect_to_host(sys.argv[1])
        with tf.device("/job:worker/task:0/CPU:0"):
            ids = tf.constant([1, 0])
            encoders = (tf_onehot.one_hot, tf.function(tf_onehot.one_hot))
            results = [encode(ids, 2) for encode in encoders]

        @tf.function(experimental_attributes={"_noinline": True})
        def body(ids):
            with tf.device("/job:worker/task:0/CPU:0"):
                return tf_onehot.one_hot(ids, 2)

        with tf.device("/job:localhost/CPU:0"):
            results.append(tf.function(lambda x: body(x))(tf.constant([1, 0])))
        assert not any(tf_onehot.kernel_runs().values())
        np.save(sys.argv[2], results)
    """
    address = free_address()
    with background(server, address, has_package=False) as remote:
        assert remote.stdout.readline() == "ready\n"
        run_python(client, address, tmp_path / "results.npy")
    assert_same(np.load(tmp_path / "results.npy"), reference.one_hot([[1, 0]] * 3, 2))
