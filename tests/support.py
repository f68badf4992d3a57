"""Ways to run a call, each of which also proves which form ran."""

import contextlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context

import tf_onehot
from tf_onehot._runtime import library

ROOT = Path(__file__).parent.parent
IS_OLD_TF = tf.__version__.startswith(("2.20.", "2.21."))

# `make test-without-library` runs with TF_ONEHOT_KERNELS=0.
HAS_LIBRARY = library.ops is not None
needs_library = pytest.mark.skipif(not HAS_LIBRARY, reason="needs the library")

FLOATS = [tf.float16, tf.bfloat16, tf.float32, tf.float64]
INTEGERS = [tf.int8, tf.uint8, tf.int16, tf.uint16, tf.int32, tf.uint32, tf.int64, tf.uint64]
ID_TYPES = [tf.bool, *INTEGERS, *FLOATS]
VALUE_TYPES = [*ID_TYPES, tf.complex64, tf.complex128]

# "dynamic" knows only ranks, and "shapeless" not even those. "stock" runs the
# traced graph without its markers, as a process that lacks this package would.
MODES = ["eager", "graph", "dynamic", "shapeless", "data", "xla", "stock"]
every_mode = pytest.mark.parametrize("mode", MODES)
MAIN_MODES = ["eager", "graph", "xla", "stock"]
main_modes = pytest.mark.parametrize("mode", MAIN_MODES)
modes_without_xla = pytest.mark.parametrize("mode", ["eager", "graph", "dynamic", "stock"])


def crossed(**axes):
    """Parametrizes by two lists. `make test` takes each value, and `test-slow` the other pairs."""
    first, second = axes.values()
    period = min(len(first), len(second))
    pairs = [
        pytest.param(x, y, marks=[pytest.mark.slow] if (i - j) % period else [])
        for i, x in enumerate(first)
        for j, y in enumerate(second)
    ]
    return pytest.mark.parametrize(list(axes), pairs)


def name_of(value):
    return getattr(value, "name", None) or getattr(value, "__name__", None)


# These serve the others, and run even where a test expects no encoder to.
HELPERS = {"FirstBadId", "GroupByRow", "CountBags"}


@contextlib.contextmanager
def counting():
    """Gives a dict that afterwards says how often each op ran, by its short name."""
    before, ran = tf_onehot.kernel_runs(), {}
    yield ran
    for op, runs in tf_onehot.kernel_runs().items():
        if runs > before.get(op, 0):
            ran[op.removeprefix("TfOnehot>")] = runs - before.get(op, 0)


@contextlib.contextmanager
def our_kernel(runs=True):
    with counting() as ran:
        yield
    assert bool(ran.keys() - HELPERS) == (runs and HAS_LIBRARY), (
        f"expected our kernel to run: {runs}"
    )


def spec_of(x, mode):
    shape = {"dynamic": [None] * x.shape.rank, "shapeless": None}.get(mode, x.shape)
    if isinstance(x, tf.RaggedTensor):
        return tf.type_spec_from_value(x)
    return (tf.SparseTensorSpec if isinstance(x, tf.SparseTensor) else tf.TensorSpec)(
        shape, x.dtype
    )


def with_edited_markers(concrete, edit):
    """`concrete` again, after `edit(node)` on each of its marked nodes."""
    graph = concrete.graph.as_graph_def()
    for node in graph.node:
        if "_tf_onehot_op" in node.attr:
            edit(node)
    wrapped = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph, name=""), [])
    checks = [op for op in wrapped.graph.get_operations() if op.type == "Assert"]
    feeds, fetches = (
        [wrapped.graph.get_tensor_by_name(x.name) for x in tensors]
        for tensors in (concrete.inputs, concrete.outputs)
    )
    pruned = wrapped.prune(feeds, fetches + checks)

    def call(*args):
        flat = pruned(*tf.nest.flatten(args, expand_composites=True), *concrete.captured_inputs)
        structure = concrete.structured_outputs
        return tf.nest.pack_sequence_as(structure, flat[: len(fetches)], expand_composites=True)

    return call


def run(mode, function, *args, kernel=True):
    """`function(*args)` in that mode. Pass `kernel=False` if it has no encoder kernel."""
    args = [x if tf.is_tensor(x) else tf.constant(x) for x in args]
    specs = [spec_of(x, mode) for x in args]
    with our_kernel(kernel and mode not in ("xla", "stock")):
        if mode == "eager":
            return function(*args)
        if mode == "data":
            return next(iter(tf.data.Dataset.from_tensors(tuple(args)).map(function)))
        traced = tf.function(function, jit_compile=mode == "xla", autograph=False)
        concrete = traced.get_concrete_function(*specs)
        if mode == "stock":
            concrete = with_edited_markers(concrete, lambda node: node.attr.pop("_tf_onehot_op"))
        return concrete(*args)


def executed_ops(function, *args):
    with tf.device("CPU"), context.collect_graphs(optimized=True) as graphs:
        tf.function(function)(*args)
    return {node.op for graph in graphs for node in graph.node}


def assert_same(actual, expected):
    """The same dtype, shape and bits."""
    actual, expected = (np.asarray(x.numpy() if tf.is_tensor(x) else x) for x in (actual, expected))
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.dtype == object:
        assert actual.tolist() == expected.tolist()
    else:
        assert actual.tobytes() == expected.tobytes(), f"\n{actual}\nis not\n{expected}"


def assert_canonical(actual, expected):
    """`actual` is `expected` as a SparseTensor: in order, and with no stored zeros."""
    assert isinstance(actual, tf.SparseTensor)
    assert_same(actual.dense_shape, np.array(expected.shape, np.int64))
    assert_same(actual.indices, np.argwhere(expected))
    assert_same(actual.values, expected[expected.astype(bool)])


def python_command(script, *args):
    # Collecting garbage takes a quarter of the time to import TensorFlow and leave.
    setup = "import atexit, gc; gc.set_threshold(50_000); atexit.register(gc.freeze)\n"
    return [sys.executable, "-c", setup + textwrap.dedent(script), *map(str, args)]


def environment(has_package=True, **variables):
    return {**os.environ, "PYTHONPATH": str(ROOT) if has_package else "", **variables}


def shell(*command, cwd=ROOT, env=None, fails=False, timeout=900):
    """Returns all that the command printed."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=timeout,
    )
    assert done.returncode > 0 if fails else done.returncode == 0, done.stdout[-6000:]
    return done.stdout


def run_python(script, *args, has_package=True, fails=False, **variables):
    """Runs `script` in a process of its own, outside the checkout."""
    env = environment(has_package, **variables)
    return shell(*python_command(script, *args), cwd="/", env=env, fails=fails)


def run_on_two_cpus(script, *args):
    """Runs `script` with the devices CPU:0 and CPU:1, which only a new process can be given."""
    setup = """
        import tensorflow as tf
        (cpu,), one = tf.config.list_physical_devices("CPU"), tf.config.LogicalDeviceConfiguration()
        tf.config.set_logical_device_configuration(cpu, [one, one])
    """
    return run_python(textwrap.dedent(setup) + textwrap.dedent(script), *args)
