import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# Test workers and their subprocesses share any GPU.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

import hypothesis
import pytest

pytest.register_assert_rewrite("tests.support")

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=150, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(params=["CPU", "GPU"])
def device(request):
    import tensorflow as tf

    if not tf.config.list_physical_devices(request.param):
        pytest.skip(f"TensorFlow sees no {request.param}")
    with tf.device(request.param):
        yield request.param
