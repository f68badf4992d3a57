"""Trace stock, run custom."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_onehot
from tests import reference
from tests.conftest import ON_MOCK
from tests.support import (
    assert_same,
    executed_ops,
    our_kernel,
    python_command,
    run,
    run_python,
    shell,
    with_edited_markers,
)
from tf_onehot import multi_hot, one_hot, one_hot_columns, ones
from tf_onehot._runtime import tf_private

IDS = tf.constant([[0, 2], [-1, 1]])
EXPECTED = reference.one_hot(IDS, 3)


def test_the_kernel_runs_in_nested_functions_and_map_fn():
    inner = tf.function(lambda x: one_hot(x, 3))
    assert_same(run("graph", lambda x: inner(x) + 0, IDS), EXPECTED)
    mapped = run("graph", lambda x: tf.map_fn(inner, x, fn_output_signature=tf.float32), IDS)
    assert_same(mapped, EXPECTED)


@pytest.mark.parametrize("mode", ["dynamic", "xla"])
@pytest.mark.parametrize("branch", [True, False])
def test_int32_goes_through_both_branches_of_cond(branch, mode, control_flow, device):
    if (control_flow, device, mode) == ("functional", "GPU", "dynamic") and not ON_MOCK:
        pytest.skip("an unlowered If mislabels int32's memory: see docs/contributing/gpu.md")

    def choose(x, flag):
        return tf.cond(
            flag,
            lambda: one_hot(x, 3, dtype=tf.int32),
            lambda: one_hot(x, 3, 5, 7) + ones([tf.shape(x)[0], 2, 3], tf.int32),
        )

    expected = reference.one_hot(IDS, 3, *((1, 0) if branch else (6, 8)), dtype=np.int32)
    assert_same(run(mode, choose, IDS, branch), expected)


@pytest.mark.parametrize("mode", ["graph", "xla"])
def test_int32_goes_through_while_loop(mode, control_flow, device):
    def add_up(x):
        def step(i, total):
            return i + 1, total + one_hot(x + i, 3, dtype=tf.int32) + multi_hot(
                x, 3, dtype=tf.int32
            )

        return tf.while_loop(lambda i, _: i < 3, step, (0, ones([2, 2, 3], tf.int32)))[1]

    steps = sum(reference.one_hot(IDS + i, 3) + reference.multi_hot(IDS, 3) for i in range(3))
    assert_same(run(mode, add_up, IDS), (steps + 1).astype(np.int32))


@pytest.mark.parametrize("nested", [False, True])
def test_control_edges_on_the_marker_are_kept(nested):
    """Only the marker waits for the check, so the kernel must not run when that fails."""

    def encode(ids):
        slow = tf.reduce_sum(tf.linalg.expm(tf.fill([200, 200], tf.cast(ids[0], tf.float32) / 200)))
        check = tf.raw_ops.Assert(condition=slow > 201, data=["not positive"])
        result = one_hot(ids, 3)
        result.op._add_control_input(check)
        return result

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        ids = tf.compat.v1.placeholder(tf.int32, [None])
        result = (tf.function(encode, autograph=False) if nested else encode)(ids)
        with our_kernel():
            assert_same(session.run(result, {ids: [1]}), np.float32([[0, 1, 0]]))
        with our_kernel(runs=False), pytest.raises(tf.errors.OpError, match="not positive"):
            session.run(result, {ids: [0]})


@pytest.mark.parametrize(
    ("encode", "dtype", "most"),
    [
        (lambda x: one_hot(x, 9), tf.int32, 4),
        (lambda x: one_hot(x, 9), tf.int64, 7),
        (lambda x: one_hot(x, 9), tf.float32, 14),
        (lambda x: one_hot(x, 9, dtype=tf.uint8), tf.int32, 5),
        (lambda x: one_hot(x, 9, strict=True), tf.int32, 43),
        (lambda x: one_hot_columns(x, [2, 3]), tf.int32, 8),
        (lambda x: multi_hot(x, 9), tf.int32, 31),
    ],
)
def test_a_further_call_adds_few_nodes(encode, dtype, most):
    with tf.Graph().as_default() as graph:
        ids = tf.compat.v1.placeholder(dtype, [None, 2])
        encode(ids)
        before = len(graph.get_operations())
        encode(ids)
    assert len(graph.get_operations()) - before <= most


def test_constants_are_not_shared_across_scopes():
    with tf.Graph().as_default():
        ids = tf.compat.v1.placeholder(tf.int32, [None])
        with tf.control_dependencies([tf.Assert(False, ["ran"])]):
            one_hot(ids, 3)
        with tf.device("/job:absent"):
            one_hot(ids, 3)
        result = one_hot(ids, 3)
        assert not any(x.op.device or x.op.control_inputs for x in result.op.inputs)


def test_tensorflow_1_behaviour():
    run_python("""
        import tensorflow.compat.v1 as tf, tf_onehot
        tf.disable_v2_behavior()
        ids, depth = tf.placeholder(tf.int32, [None, None]), tf.placeholder(tf.int32, [])
        results = [
            tf_onehot.one_hot(ids, depth, strict=True)[0],
            tf_onehot.multi_hot(tf.RaggedTensor.from_tensor(ids), depth),
            tf_onehot.one_hot_columns(ids, [2], strict=True),
        ]
        for result in tf.Session().run(results, {ids: [[1]], depth: 2}):
            assert result.tolist() == [[0, 1]]
    """)


def test_auto_clustering_compiles_around_our_kernel():
    script = """
        import numpy as np, tensorflow as tf, tf_onehot
        from tests.support import our_kernel
        @tf.function
        def f(x):
            hot = tf_onehot.one_hot((x * 2 + 1) % 5 - 1, 3)
            return tf.tanh(hot * 2 + 1) * 3 - 1
        x = tf.range(9)
        with our_kernel():
            result = f(x)
        np.testing.assert_allclose(result, f.python_function(x), rtol=1e-5)
    """
    output = run_python(
        script,
        TF_XLA_FLAGS="--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit "
        "--tf_xla_min_cluster_size=2 --tf_xla_enable_lazy_compilation=false",
        TF_CPP_MIN_LOG_LEVEL="0",
    )
    assert "Compiled cluster using XLA" in output


def test_a_device_without_our_kernel_keeps_the_stock_form():
    script = """
        import tensorflow as tf, tf_onehot
        from tests.support import our_kernel
        for encode in (tf_onehot.one_hot, tf.function(tf_onehot.one_hot)):
            with tf.device("/device:XLA_CPU:0"), our_kernel(runs=False):
                result = encode(tf.constant([1]), 2)
            assert result.numpy().tolist() == [[0, 1]]
            with tf.device("CPU"), our_kernel():
                encode(tf.constant([1]), 2)
    """
    run_python(script, TF_XLA_FLAGS="--tf_xla_enable_xla_devices")


def replace(old, new):
    def edit(node):
        text = node.attr["_tf_onehot_op"].s
        assert old in text
        node.attr["_tf_onehot_op"].s = text.replace(old, new)

    return edit


def set_attr(name, **value):
    return lambda node: node.attr[name].CopyFrom(tf.compat.v1.AttrValue(**value))


def drop_last_input(node):
    del node.input[-1], node.attr["T"].list.type[-1]
    node.attr.pop("_output_shapes", None)


BAD_MARKERS = {
    "later version": set_attr("_tf_onehot_version", i=3),
    "the version for several outputs": set_attr("_tf_onehot_version", i=2),
    "version of another type": set_attr("_tf_onehot_version", s=b"1"),
    "no version": lambda node: node.attr.pop("_tf_onehot_version"),
    "op of another type": set_attr("_tf_onehot_op", i=1),
    "garbage": set_attr("_tf_onehot_op", s=b"\xff{{"),
    "deep nesting": set_attr("_tf_onehot_op", s=b"attr { value { func { " * 50000),
    "not ours": replace(b"TfOnehot>OneHot", b"OneHot"),
    "unknown op": replace(b">OneHot", b">TwoHot"),
    "another op of ours": replace(b">OneHot", b">MultiHot"),
    "unknown attr": replace(b'"axis"', b'"axle"'),
    "private attr": replace(b'"axis"', b'"_kernel"'),
    "attr of another type": replace(b"i: -1", b"f: -1"),
    "placeholder attr": replace(b"i: -1", b'placeholder: "x"'),
    "wrong id type": replace(b"DT_INT32", b"DT_INT64"),
    "wrong value type": replace(b"DT_FLOAT", b"DT_DOUBLE"),
    "missing input": drop_last_input,
    "vast input list": set_attr(
        "_tf_onehot_op",
        s=b'name: "TfOnehot>MultiHot" attr { key: "num_splits" value { i: 4000000000000 } }',
    ),
}


@pytest.mark.parametrize("fault", ["none", *BAD_MARKERS])
def test_a_marker_that_is_not_understood_leaves_the_stock_form_running(fault):
    concrete = tf.function(lambda x: one_hot(x, 3)).get_concrete_function(IDS)
    edited = with_edited_markers(concrete, BAD_MARKERS.get(fault, lambda node: None))
    with our_kernel(runs=fault == "none"):
        assert_same(edited(IDS), EXPECTED)


def test_private_tensorflow_apis_have_not_moved():
    assert type(IDS) is tf_private.EagerTensor
    assert tf_private.local_task() == "/job:localhost/replica:0/task:0"
    assert tf_private.eager_device() == ""
    assert tf_private.try_op("Sum", IDS, (tf.constant([0, 1]), "keep_dims", False)) == 2
    assert tf_private.try_op("Sum", IDS, (tf.constant(7), "keep_dims", False)) is None
    with tf.device("CPU:0"):
        assert tf_private.eager_device().endswith("/device:CPU:0")
    with tf.Graph().as_default():
        assert tf_private.eager_device() is None
        operation = tf.no_op()
        tf_private.set_attr(operation, "_x", tf.compat.v1.AttrValue(i=7))
        assert operation.node_def.attr["_x"].i == 7

    @tf_private.skip_autograph
    def branches(x):
        return 1 if x else 2

    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError):
        tf.function(lambda x: branches(x))(tf.constant(True))


def test_accelerate_is_off_by_default_and_can_be_turned_off_again():
    for enabled in (False, True, False):
        assert_same(run("graph", lambda x: tf.one_hot(x, 3), IDS, kernel=enabled), EXPECTED)
        tf_onehot.accelerate(not enabled)
    tf_onehot.accelerate(False)


@pytest.mark.parametrize("mode", ["graph", "data", "xla"])
@pytest.mark.parametrize("id_type", [np.uint8, np.int8, np.int64])
@pytest.mark.parametrize("axis", [-1, 0])
def test_accelerate_gives_identical_results(axis, id_type, mode, accelerated):
    ids = np.array([0, 3, 100, 127]).astype(id_type)
    result = run(mode, lambda x: tf.one_hot(x, 101, 2.5, np.float32(-0.0), axis), ids)
    assert_same(result, reference.one_hot(ids, 101, 2.5, -0.0, axis))


def test_accelerate_keeps_stock_refusals(accelerated):
    traced = tf.function(
        lambda x: tf.one_hot(x, 3, axis=-2), input_signature=[tf.TensorSpec(None, tf.int32)]
    )
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="axis"):
        traced(IDS)


def test_accelerate_takes_over_string_lookup_and_saved_models(accelerated, tmp_path):
    lookup = keras.layers.StringLookup(vocabulary=["a", "b"], output_mode="one_hot")
    assert run("graph", lambda x: lookup(x), ["b", "?"]).numpy().tolist() == [[0, 0, 1], [1, 0, 0]]

    module = tf.Module()
    module.encode = tf.function(lambda x: tf.one_hot(x, 3), [tf.TensorSpec([None, 2], tf.int32)])
    tf.saved_model.save(module, tmp_path)
    assert b"TfOnehot" not in (tmp_path / "saved_model.pb").read_bytes()
    with our_kernel():
        assert_same(tf.saved_model.load(tmp_path).encode(IDS), EXPECTED)


def test_accelerate_keeps_names_that_a_session_fetches(accelerated):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session, our_kernel():
        ids = tf.compat.v1.placeholder(tf.int32)
        tf.one_hot(ids, 3, name="hot")
        assert_same(session.run("hot:0", {ids: [[0, 2], [-1, 1]]}), EXPECTED)


def test_accelerate_leaves_no_trace_on_eager_calls_once_off():
    tf_onehot.accelerate()
    tf.one_hot(IDS, 3, dtype=tf.uint16, axis=1)
    tf_onehot.accelerate(False)
    with our_kernel(runs=False):
        tf.one_hot(IDS, 3, dtype=tf.uint16, axis=1)


def test_accelerate_leaves_nothing_of_a_marked_stock_form(accelerated):
    executed = executed_ops(lambda x: one_hot(x, 3), tf.cast(IDS, tf.float32))
    assert "TfOnehot>OneHot" in executed
    assert not executed & {"Round", "SelectV2", "Minimum", "Less", "Cast"}


def test_a_v1_loop_that_encodes_only_its_constants_ends():
    script = """
        import tensorflow as tf, tf_onehot
        v1 = tf.compat.v1
        v1.disable_control_flow_v2()
        tf_onehot.accelerate(fuse=True)
        for body in (
            lambda x, w: tf_onehot.one_hot_columns(x, [200]),
            lambda x, w: tf.one_hot(x, 200) @ w,
        ):
            with tf.Graph().as_default() as graph:
                x = v1.placeholder(tf.int32, [1, 1], "x")
                w = v1.placeholder(tf.float32, [200, 2], "w")
                step = lambda i, _: (i + 1, body(x, w))
                tf.reduce_sum(v1.while_loop(lambda i, _: i < 3, step, step(-1, 0))[1], name="sum")
            saved = graph.as_graph_def()
            wrapped = v1.wrap_function(lambda: tf.import_graph_def(saved, name=""), [])
            function = wrapped.prune(["x:0", "w:0"], "sum:0")
            args = tf.constant([[1]]), tf.ones([200, 2])
            mapped = tf.data.Dataset.from_tensors(args).map(function)
            print("sums", float(function(*args)), float(next(iter(mapped))), end=".")
    """
    output = shell(*python_command(script), timeout=120)
    assert "sums 1.0 1.0.sums 2.0 2.0." in output
