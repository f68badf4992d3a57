"""The pass reaches functions that are inlined only after it, or never."""

import pytest
import tensorflow as tf
from tensorflow.python.ops import control_flow_util_v2

import tf_onehot
from tests import reference
from tests.support import assert_same, counting
from tests.table import CASES, IDS, ONE_OF_EACH

SPEC = tf.TensorSpec([None, 2], tf.int32)


def traced(call, **options):
    return tf.function(call, [SPEC], autograph=False, **options)


def mapped(function):
    return next(iter(tf.data.Dataset.from_tensors(IDS).map(function)))


def save(call, folder):
    module = tf.Module()
    module.f = traced(call)
    tf.saved_model.save(module, folder, module.f.get_concrete_function())
    return str(folder)


def in_a_loaded_map(call, folder):
    loaded = tf.saved_model.load(save(call, folder))
    return mapped(loaded.f)


def in_a_session(call, folder):
    path = save(call, folder)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], path).signature_def
        serve = signature["serving_default"]
        return session.run(serve.outputs["output_0"].name, {serve.inputs["x"].name: IDS})


def unlowered(body):
    def place(call, _):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(control_flow_util_v2, "_DISABLE_LOWER_USING_SWITCH_MERGE", True)
            return traced(lambda x: body(call, x))(IDS)

    return place


def in_a_loop(call, x):
    rows = tf.TensorArray(tf.float32, 1)
    step = lambda i, rows: (i + 1, rows.write(i, call(x + i)))  # noqa: E731
    return tf.while_loop(lambda i, _: i <= x[0, 0], step, (0, rows))[1].read(0)


PLACES = {
    "mapped function": lambda call, _: mapped(traced(call)),
    "two calls deep": lambda call, _: mapped(traced(lambda x: traced(call)(x))),
    "mapped SavedModel": in_a_loaded_map,
    "session": in_a_session,
    "If": unlowered(lambda call, x: tf.cond(x[0, 0] == 0, lambda: call(x), lambda: -call(x))),
    "Case": unlowered(lambda call, x: tf.switch_case(x[0, 0], [lambda: call(x), lambda: -call(x)])),
    "While": unlowered(in_a_loop),
}
every_place = pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)


@pytest.fixture(autouse=True)
def on_cpu():
    with tf.device("CPU"):
        yield


@every_place
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_our_kernel_runs_and_the_stock_form_does_not(name, place, poisoned, tmp_path):
    with counting() as ran:
        result = place(CASES[name].call, tmp_path)
    assert ran[CASES[name].op] == 1
    assert_same(result, CASES[name].call(tf.constant(IDS)))


@every_place
def test_the_same_under_accelerate(place, poisoned, accelerated, tmp_path):
    with counting() as ran:
        result = place(lambda x: tf_onehot.one_hot(x, 3), tmp_path)
    assert ran == {"OneHot": 1}
    assert_same(result, reference.one_hot(IDS, 3))


@every_place
def test_plain_nodes_are_taken_over_only_under_accelerate(place, accelerated, tmp_path):
    for enabled in (True, False):
        tf_onehot.accelerate(enabled)
        with counting() as ran:
            result = place(lambda x: tf.one_hot(tf.cast(x, tf.int64), 3), tmp_path / str(enabled))
        assert ran == ({"OneHot": 1} if enabled else {})
        assert_same(result, reference.one_hot(IDS, 3))


@every_place
def test_a_function_for_xla_is_left_alone(place, tmp_path):
    compiled = traced(lambda x: tf_onehot.one_hot(x, 3), jit_compile=True)
    with counting() as ran:
        result = place(lambda x: compiled(x), tmp_path)
    assert_same(result, reference.one_hot(IDS, 3))
    assert not ran


def test_a_function_that_has_run_is_still_saved_and_compiled_as_stock(tmp_path):
    inner = traced(lambda x: tf_onehot.multi_hot(x, 3)).get_concrete_function()
    expected = mapped(inner)
    save(lambda x: inner(x), tmp_path)
    assert b"_tf_onehot_op" in (saved := (tmp_path / "saved_model.pb").read_bytes())
    assert b"/tf_onehot:" not in saved
    assert_same(traced(lambda x: inner(x), jit_compile=True)(IDS), expected)


def test_callers_on_two_devices_each_get_their_own_copy(poisoned):
    config = tf.compat.v1.ConfigProto(device_count={"CPU": 2})
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        encode, results = traced(lambda x: tf_onehot.one_hot(x, 3)), []
        ids = tf.compat.v1.placeholder(tf.int32, [None, 2])
        for device in ("CPU:0", "CPU:1"):
            with tf.device(device):
                results.append(encode(ids))
        with counting() as ran:
            assert_same(session.run(results, {ids: IDS}), reference.one_hot([IDS, IDS], 3))
    assert ran == {"OneHot": 2}


def test_one_of_several_implementations_runs_our_kernel_too(poisoned):
    attrs = {"api_implements": "encode", "api_preferred_device": "CPU"}
    encode = traced(lambda x: tf_onehot.one_hot(x, 3), experimental_attributes=attrs)
    with counting() as ran:
        assert_same(mapped(encode), reference.one_hot(IDS, 3))
    assert ran == {"OneHot": 1}
