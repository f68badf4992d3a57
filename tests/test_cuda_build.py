"""What can be known of the CUDA build without a GPU."""

import os
import re

import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

from tf_onehot import _library, multi_hot, one_hot, one_hot_columns
from tools import toolchain

from .support import VALUE_TYPES, shell
from .test_native import make

with_cuda = pytest.mark.skipif(not _library.cuda_architectures(), reason="built without CUDA")


def gpu_kernels(op):
    return [k for k in kernels.get_registered_kernels_for_op(op).kernel if k.device_type == "GPU"]


@pytest.mark.parametrize("op", ["OneHot", "MultiHot", "OneHotColumns"])
def test_gpu_kernels_are_registered_exactly_in_a_cuda_build(op):
    registered = gpu_kernels(f"TfOnehot>{op}")
    assert len(registered) == bool(_library.cuda_architectures())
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
    symbols = shell("nm", "--dynamic", _library.path)
    assert "TfOnehotCudaProbe" in symbols
    assert not re.findall(r"\s_*cu(?:da|[A-Z])\w*", symbols)
    assert "libcu" not in shell("readelf", "--dynamic", _library.path)


@pytest.mark.toolchain
@with_cuda
def test_no_kernel_spills_registers_on_any_architecture(tmp_path):
    cuda = toolchain.find_cuda()
    flags = ["-std=c++17", "-I.", "-O3", "-Xptxas=-v", *cuda.flags]
    report = shell(cuda.nvcc, *flags, "-c", "cc/cuda/launch.cu", "-o", tmp_path / "launch.o")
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
    targets = [flag.split("code=")[-1] for flag in toolchain.find_cuda().flags]
    assert targets == ["sm_80", "sm_90", "compute_90"]
