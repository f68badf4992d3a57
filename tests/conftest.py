import gc
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# Or a library that fails to load would hide behind the stock forms.
os.environ.setdefault("TF_ONEHOT_KERNELS", "1")
# Test workers and their subprocesses share any GPU.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

import hypothesis
import pytest

pytest.register_assert_rewrite("tests.support")
gc.set_threshold(50_000)  # Tracing makes so many objects that the default slows it.

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=150, database=None
)
hypothesis.settings.load_profile("seeded")


# `make test-mock-gpu` sets this, and runs the tests that are marked "gpu".
ON_MOCK = "mock_gpu" in os.environ.get("TF_PLUGGABLE_DEVICE_LIBRARY_PATH", "")
collect_ignore = [] if ON_MOCK else ["mock_gpu"]


@pytest.fixture(params=["CPU", pytest.param("GPU", marks=pytest.mark.gpu)])
def device(request):
    import tensorflow as tf

    if not tf.config.list_physical_devices(request.param):
        pytest.skip(f"TensorFlow sees no {request.param}")
    parameters = request.node.callspec.params
    mode, case = parameters.get("mode"), str(parameters.get("case"))
    compares_shapes = "weights" in case and mode in ("dynamic", "shapeless")
    if ON_MOCK and (
        mode in ("xla", "stock")
        or compares_shapes
        or request.node.get_closest_marker("stock_kernels")
    ):
        pytest.skip("the mock runs neither XLA nor stock CUDA kernels")
    if request.param == "GPU" and mode == "data":
        pytest.skip("tf.data runs on the CPU")
    # Or a GPU's test might pass on the CPU.
    tf.config.set_soft_device_placement(not ON_MOCK)
    with tf.device(request.param):
        yield request.param
    tf.config.set_soft_device_placement(True)


@pytest.fixture
def poisoned(monkeypatch):
    """Makes the stock form of whatever is traced raise an error if it runs."""
    import tensorflow as tf

    from tf_onehot._runtime import dispatch, marker

    def mark(results, *rest):
        beyond = [tf.gather(tf.expand_dims(x, 0), 1 + tf.size(x), name="poison") for x in results]
        return marker.mark(beyond, *rest)

    monkeypatch.setattr(dispatch, "mark", mark)


@pytest.fixture
def accelerated():
    import tf_onehot

    tf_onehot.accelerate()
    yield
    tf_onehot.accelerate(False)


@pytest.fixture(params=["lowered", "functional"])
def control_flow(request, monkeypatch):
    """A functional If or While runs its body on one device, where int32 is delicate."""
    from tensorflow.python.ops import control_flow_util_v2

    is_lowered = request.param == "lowered"
    monkeypatch.setattr(control_flow_util_v2, "_DISABLE_LOWER_USING_SWITCH_MERGE", not is_lowered)
    return request.param
