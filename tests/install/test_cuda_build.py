"""What can be known of the CUDA build without a GPU."""

import os
import re
import shutil
import sys

import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

from tests.native.test_native import make
from tests.support import ROOT, VALUE_TYPES, shell
from tf_onehot import multi_hot, one_hot, one_hot_columns
from tf_onehot._runtime import dispatch, gpus, library
from tools import toolchain

with_cuda = pytest.mark.skipif(not gpus.cuda_architectures(), reason="built without CUDA")


def gpu_kernels(op):
    return [k for k in kernels.get_registered_kernels_for_op(op).kernel if k.device_type == "GPU"]


@pytest.mark.parametrize("op", ["OneHot", "MultiHot", "OneHotColumns"])
def test_gpu_kernels_are_registered_exactly_in_a_cuda_build(op):
    registered = gpu_kernels(f"TfOnehot>{op}")
    assert len(registered) == bool(gpus.cuda_architectures())
    for kernel in registered:
        assert list(kernel.host_memory_arg) == ([] if op == "OneHotColumns" else ["depth"])
        for constraint in kernel.constraint:
            allowed = set(map(tf.as_dtype, constraint.allowed_values.list.type))
            assert (constraint.name, allowed) == ("T", set(VALUE_TYPES))


@pytest.mark.skipif(not gpu_kernels("OneHot"), reason="this TensorFlow has no GPU kernels")
def test_stock_also_keeps_int32_ids_and_results_in_device_memory():
    assert {tuple(kernel.host_memory_arg) for kernel in gpu_kernels("OneHot")} == {("depth",)}


@pytest.mark.skipif(not gpu_kernels("OneHot"), reason="this TensorFlow has no GPU kernels")
@pytest.mark.parametrize("dtype", [tf.float32, tf.float16, tf.uint8], ids=str)
def test_stock_forms_do_no_full_size_work_in_host_memory_on_a_gpu(dtype):
    def encode(x):
        bags = [multi_hot(x, 1000, counts=counts, dtype=dtype) for counts in (False, True)]
        return one_hot(x, 1000, dtype=dtype), one_hot_columns(x, [500, 500], dtype=dtype), bags

    graph = tf.function(encode).get_concrete_function(tf.TensorSpec([8, 2], tf.int32)).graph
    for op in graph.get_operations():
        if any((x.shape.num_elements() or 0) >= 8000 for x in op.outputs):
            on_host = [
                k for k in gpu_kernels(op.type) if {"x", "input", "tensor"} & set(k.host_memory_arg)
            ]
            assert not (on_host and op.inputs[0].dtype == tf.int32), op.name


def test_the_library_has_no_dynamic_cuda_symbol_or_dependency():
    symbols = shell("nm", "--dynamic", library.path)
    assert "TfOnehotCudaProbe" in symbols
    assert not re.findall(r"\s_*cu(?:da|[A-Z])\w*", symbols)
    assert "libcu" not in shell("readelf", "--dynamic", library.path)


@pytest.mark.slow
@pytest.mark.toolchain
@with_cuda
def test_no_kernel_spills_registers_on_any_architecture(tmp_path):
    cuda = toolchain.find_cuda()
    flags = [*toolchain.find_flags()["cuda"], "-Xptxas=-v", *cuda.flags]
    report = shell(cuda.nvcc, *flags, "-c", "cc/encode/cuda/launch.cu", "-o", tmp_path / "launch.o")
    usage = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores", report)
    assert len(usage) == report.count("Compiling entry function") > 40
    assert set(usage) == {("0", "0")}


@pytest.mark.toolchain
@with_cuda
def test_gpu_check_builds_and_fails_clearly_without_a_gpu():
    env = {**os.environ, "CUDA_VISIBLE_DEVICES": "-1"}
    nvcc = toolchain.find_cuda().nvcc
    assert "found no usable GPU" in make("gpu-check", f"NVCC={nvcc}", env=env, fails=True)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"TF_ONEHOT_CUDA": "yes"}, "must be 0, 1 or auto, got 'yes'"),
        ({"TF_ONEHOT_CUDA": "1", "PATH": "", "CUDA_HOME": "/none"}, "is 1, but nvcc was not found"),
        pytest.param(
            {"TF_ONEHOT_CUDA_ARCHS": "80,13"}, "must list some of .* got '80,13'", marks=with_cuda
        ),
    ],
)
def test_bad_build_settings_name_their_cause(variables, message, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit, match=message):
        toolchain.find_cuda()


def test_without_nvcc_the_build_is_for_cpu_and_says_so(monkeypatch, capsys):
    for name, value in {"TF_ONEHOT_CUDA": "", "PATH": "", "CUDA_HOME": "/none"}.items():
        monkeypatch.setenv(name, value)
    assert toolchain.find_cuda() is None
    assert "CPU only, because nvcc was not found" in capsys.readouterr().err


@with_cuda
def test_architectures_can_be_chosen_and_the_newest_gets_ptx(monkeypatch):
    monkeypatch.setenv("TF_ONEHOT_CUDA_ARCHS", "9.0; sm_80")
    targets = [flag.split("code=")[-1] for flag in toolchain.find_cuda().flags if "code=" in flag]
    assert targets == ["sm_80", "sm_90", "compute_90"]


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@with_cuda
def test_nvcc_uses_cxx_with_its_flags_and_without_its_launcher(tmp_path, monkeypatch):
    compiler = script(tmp_path / "my-g++", f'echo "$@" >> {tmp_path}/log; exec g++ "$@"')
    monkeypatch.setenv("CXX", f"env {compiler} -DFROM_CXX")
    cuda = toolchain.find_cuda()
    (tmp_path / "log").unlink()
    shell(cuda.nvcc, *cuda.flags[:3], "-c", "-x", "cu", os.devnull, "-o", tmp_path / "empty.o")
    assert "FROM_CXX" in (tmp_path / "log").read_text()


@with_cuda
def test_a_compiler_that_nvcc_refuses_ends_only_a_build_that_requires_cuda(monkeypatch, capsys):
    monkeypatch.setenv("CXX", "false")
    monkeypatch.setenv("TF_ONEHOT_CUDA", "auto")
    assert toolchain.find_cuda() is None
    assert re.search("CPU only, because .*nvcc does not work", capsys.readouterr().err)
    monkeypatch.setenv("TF_ONEHOT_CUDA", "1")
    with pytest.raises(SystemExit, match="nvcc does not work"):
        toolchain.find_cuda()


@pytest.mark.toolchain
@with_cuda
@pytest.mark.parametrize("wanted", ["auto", pytest.param("1", marks=pytest.mark.slow)])
def test_an_auto_build_goes_on_for_cpu_when_nvcc_fails_on_our_code(wanted, tmp_path):
    real = toolchain.find_cuda().nvcc
    script(tmp_path / "bin/nvcc", f'case "$*" in *launch.cu*) exit 1;; esac; exec {real} "$@"')
    # Notes each command, and makes an empty file of its last argument.
    note = f'echo "$@" >> {tmp_path}/log; for last; do :; done; touch "$last"'
    compiler = script(tmp_path / "c++", f'case "$*" in *cc/*) {note};; *) exec g++ "$@";; esac')
    tree = tmp_path / "tree"
    shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns(".*", "build", "bazel-*", "tests"))
    env = {**os.environ, "CUDA_HOME": str(tmp_path), "CXX": str(compiler), "TF_ONEHOT_CUDA": wanted}
    output = shell(sys.executable, "setup.py", "build_ext", cwd=tree, env=env, fails=wanted == "1")
    assert "nvcc failed" in output
    log = (tmp_path / "log").read_text()
    assert ("absent.cc" in log and "-shared" in log) == (wanted == "auto")
    assert "WITH_CUDA" not in log and "cudart" not in log


@pytest.fixture
def with_a_gpu(monkeypatch):
    one_hot([0], 1)  # Starts the runtime, with the devices that it really has.
    visible = [tf.config.PhysicalDevice(f"/physical_device:{k}:0", k) for k in ("CPU", "GPU")]
    monkeypatch.setattr(
        tf.config,
        "get_visible_devices",
        lambda kind=None: [d for d in visible if kind in (None, d.device_type)],
    )
    cached = (dispatch._kernel_device, gpus.gpus_are_usable, gpus.warn_if_built_without_cuda)
    for function in cached:
        function.cache_clear()
    yield
    for function in cached:
        function.cache_clear()


@pytest.mark.parametrize(
    ("built", "problem", "warning"),
    [
        (b"800", None, None),
        (b"800", b"driver too old", "driver too old.*update the driver"),
        (b"", b"no CUDA", "built without CUDA.*nvcc.*TF_ONEHOT_CUDA=1 make"),
    ],
)
def test_a_gpu_where_we_cannot_launch_stays_stock_with_one_warning(
    built, problem, warning, with_a_gpu, monkeypatch, recwarn
):
    monkeypatch.setattr(gpus, "cuda_architectures", lambda: built)
    monkeypatch.setattr(gpus, "cuda_problem", lambda ordinal: problem)
    choose, task = dispatch._kernel_device, "/job:localhost/replica:0/task:0"
    assert choose("") == choose(f"{task}/device:GPU:0") == (None if problem else "GPU")
    assert choose(f"{task}/device:CPU:0") == "CPU"
    ours = [str(each.message) for each in recwarn if "tf_onehot" in str(each.message)]
    assert [bool(re.search(warning, text, re.S)) for text in ours] == [True] * bool(warning)


def test_a_cpu_only_build_warns_when_tracing_too(with_a_gpu, monkeypatch):
    monkeypatch.setattr(gpus, "cuda_architectures", lambda: b"")
    with tf.Graph().as_default(), pytest.warns(RuntimeWarning, match="built without CUDA") as seen:
        one_hot([0], 1), multi_hot([0], 1)
    assert sum(each.category is RuntimeWarning for each in seen) == 1
