"""The loops and the buffer cache without TensorFlow, under sanitizers."""

import fcntl

import pytest

from tests.support import ROOT, shell

pytestmark = pytest.mark.toolchain

slow = pytest.mark.slow


def make(*arguments, **options):
    """One build at a time, as test workers share the objects."""
    (ROOT / "build").mkdir(exist_ok=True)
    with open(ROOT / "build/lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return shell("make", "--silent", *arguments, **options)


# A number runs one case in that many.
@pytest.mark.parametrize(
    ("program", "argument"),
    [
        ("cpu_test.plain", 3),
        ("cpu_test.address", 11),
        ("cuda_host_test.address", 5),
        ("sparse_test.address", 1),
        ("sparse_test.thread", 1),
        ("product_test.address", 20),
        ("loss_test.address", 7),
        ("update_test.plain", 1),
        ("update_test.address", 3),
        ("update_test.thread", 9),
        ("table_test.address", 50),
        pytest.param("table_test.address", 1, marks=slow),
        pytest.param("table_test.thread", 20, marks=slow),
        pytest.param("cpu_test.plain", 1, marks=slow),
        pytest.param("product_test.plain", 1, marks=slow),
        pytest.param("loss_test.plain", 1, marks=slow),
        pytest.param("loss_test.address", 1, marks=slow),
        pytest.param("loss_test.thread", 1, marks=slow),
        pytest.param("product_test.address", 1, marks=slow),
        pytest.param("product_test.thread", 1, marks=slow),
        pytest.param("cpu_test.address", 1, marks=slow),
        pytest.param("cpu_test.thread", 1, marks=slow),
        pytest.param("cuda_host_test.address", 1, marks=slow),
        pytest.param("cpu_test.plain", "huge", marks=slow),
        pytest.param("cuda_host_test.plain", "huge", marks=slow),
    ],
)
def test_loops_match_the_reference(program, argument):
    make(f"build/native/{program}")
    # Every case under the thread sanitizer outlasts the usual limit.
    output = shell(ROOT / "build/native" / program, argument, timeout=3600)
    assert "match the reference" in output


@pytest.mark.parametrize("build", ["plain", "address", "thread"])
def test_buffer_cache(build):
    make(program := f"build/native/buffer_cache_test.{build}")
    assert "ok" in shell(ROOT / program)
