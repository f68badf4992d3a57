"""The output buffers, as a process sees them."""

import numpy as np
import pytest
import tensorflow as tf

import tf_onehot
from tests import soak
from tests.support import assert_same, run_python
from tf_onehot._runtime import buffers

IDS = np.arange(10_000) % 1000  # 40 MB at depth 1,000.

PRELUDE = """
import os, sys, numpy as np, tensorflow as tf, tf_onehot
from tf_onehot._runtime.buffers import idle_bytes
def encode(megabytes):
    with tf.device("CPU"):
        return tf_onehot.one_hot(np.arange(megabytes * 250) % 1000, 1000)
def check(megabytes):
    result = np.asarray(memoryview(encode(megabytes)))
    rows = np.arange(len(result))
    assert result.sum() == len(result) and result[rows, rows % 1000].all()
"""


def with_prelude(script, **options):
    return run_python(PRELUDE + script, **options)


@pytest.fixture(autouse=True)
def empty_cache():
    tf_onehot.release_memory()
    with tf.device("CPU"):
        yield


def address(tensor):
    return np.asarray(memoryview(tensor)).ctypes.data


def test_a_buffer_is_reused_only_once_it_is_dropped():
    first = tf_onehot.one_hot(IDS, 1000, off_value=7.0)
    second = tf_onehot.one_hot(IDS, 1000)
    place = address(first)
    assert address(second) != place
    del first
    smaller = tf_onehot.one_hot(IDS[:9000], 1000)
    assert address(smaller) == place
    assert_same(smaller, second[:9000])


def test_release_memory_frees_idle_buffers_and_spares_live_ones():
    held = tf_onehot.one_hot(IDS, 1000)
    tf_onehot.multi_hot(IDS[:, None], 1000)
    assert buffers.idle_bytes() >= 40e6
    before = soak.resident_mb()
    tf_onehot.release_memory()
    assert buffers.idle_bytes() == 0
    assert soak.resident_mb() < before - 30
    assert_same(held, tf.one_hot(IDS, 1000))


@pytest.mark.parametrize(("setting", "low", "high"), [("0", 0, 0), (" 64 ", 20e6, 64 << 20)])
def test_the_cap_bounds_idle_bytes(setting, low, high):
    script = f"""
held = [encode(size) for size in (20, 30, 40, 100)]
del held
check(20)
assert {low} <= idle_bytes() <= {high}, idle_bytes()
"""
    with_prelude(script, TF_ONEHOT_CACHE_MB=setting)


@pytest.mark.parametrize("onednn", ["0", "1"])
def test_a_few_megabytes_are_left_to_an_allocator_that_keeps_them(onednn):
    script = """
from tf_onehot._runtime.tf_private import onednn_is_on
check(3)
assert (idle_bytes() == 0) == onednn_is_on(), idle_bytes()
check(9)
assert idle_bytes() >= 9e6
"""
    with_prelude(script, TF_ENABLE_ONEDNN_OPTS=onednn)


@pytest.mark.parametrize("setting", ["-1", "1.5", "512MB"])
def test_a_bad_cap_is_refused(setting, monkeypatch):
    monkeypatch.setenv("TF_ONEHOT_CACHE_MB", setting)
    with pytest.raises(
        ValueError, match=f"TF_ONEHOT_CACHE_MB must be a whole number.* '{setting}'"
    ):
        buffers._read_cache_mb()


def test_fork_and_exit_with_live_tensors():
    with_prelude("""
import atexit, builtins, gc, threading
atexit.unregister(gc.freeze)  # So that it leaves as a program does.
held = encode(40)
check(40)
if os.fork() == 0:
    assert idle_bytes() == 0 and held.numpy().sum() == 10000
    del held
    check(40)
    os._exit(0)
assert os.wait()[1] == 0
check(40)
builtins.kept = sys.kept = [held, encode(8)]
builtins.kept.append(builtins.kept)
threading.Thread(target=lambda x: threading.Event().wait(), args=[encode(8)], daemon=True).start()
""")


def test_without_transparent_huge_pages():
    with_prelude("""
import ctypes
PR_SET_THP_DISABLE = 41
assert ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
for size in (40, 40, 5):
    check(size)
assert "THP_enabled:\\t0" in open("/proc/self/status").read()
""")


def test_under_a_memory_limit_idle_buffers_go_first_then_an_error_then_all_is_well():
    script = """
import resource
check(10)
held = [encode(100) for _ in range(4)]
del held
assert idle_bytes() > 400e6
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 100_000_000,) * 2)
check(300)
assert idle_bytes() < 400e6
try:
    encode(900)
    sys.exit("allocated past the limit")
except tf.errors.ResourceExhaustedError as error:
    assert "float result of shape [225000,1000]" in error.message, error
try:
    tf_onehot.one_hot([0] * 40, 100, "a", "b" * 2**20)
    sys.exit("allocated strings past the limit")
except tf.errors.ResourceExhaustedError:
    pass
check(300)
"""
    with_prelude(script, MALLOC_ARENA_MAX="1")


@pytest.mark.slow
def test_held_results_do_not_use_up_the_mappings():
    script = """
def mappings():
    return len(open("/proc/self/maps").readlines())
ids = tf.zeros([1050], tf.int32)
held = [tf_onehot.one_hot(ids, 250) for _ in range(4200)]
before = mappings()
held += [tf_onehot.one_hot(ids, 250) for _ in range(1000)]
assert mappings() < before + 100 and held[-1].numpy().sum() == 1050
"""
    with_prelude(script, TF_ENABLE_ONEDNN_OPTS="0")


def test_a_short_soak():
    assert "no wrong byte" in run_python("from tests import soak; soak.main()", "--seconds", 5)


@pytest.mark.slow
@pytest.mark.parametrize("trace", [False, True], ids=["eager", "graph"])
@pytest.mark.parametrize("op", ["rows", "planes", "multi_hot", "counts", "columns", "ones"])
def test_outputs_past_2_31_elements(op, trace):
    rows, depth = 2**21 + 9000, 1021
    ids = np.arange(rows) * 7 % depth
    options = {"dtype": tf.uint8}
    encode = {
        "rows": lambda x: tf_onehot.one_hot(x, depth, **options),
        "planes": lambda x: tf_onehot.one_hot(x, depth, axis=0, **options),
        "multi_hot": lambda x: tf_onehot.multi_hot(x[:, None], depth, **options),
        "counts": lambda x: tf_onehot.multi_hot(x[:, None], depth, counts=True, **options),
        "columns": lambda x: tf_onehot.one_hot_columns(
            tf.stack([x, x - 500], 1), [500, 521], **options
        ),
        "ones": lambda x: tf_onehot.ones([tf.size(x), depth], **options),
    }[op]
    result = np.asarray(memoryview((tf.function(encode) if trace else encode)(tf.constant(ids))))
    result = result.T if op == "planes" else result
    assert result.shape == (rows, depth) and result.size > 2**31
    assert (result[np.arange(rows), ids] == 1).all()
    assert np.count_nonzero(result) == (result.size if op == "ones" else rows)
