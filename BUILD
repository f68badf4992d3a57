# The op library, from the same sources as setup.py. `make bazel` builds and checks it.

load("@installed//:settings.bzl", "NVCC", "TENSORFLOW_FLAGS")

COMMON_HEADERS = glob(["cc/common/*.h"])

cc_library(
    name = "cpu",
    srcs = glob(["cc/cpu/*.cc"]),
    hdrs = COMMON_HEADERS + glob(["cc/cpu/*.h"]),
    copts = [
        "-O3",
        "-fno-trapping-math",
    ],
)

genrule(
    name = "cuda_object",
    srcs = COMMON_HEADERS + glob(["cc/cuda/*"]),
    outs = ["launch.pic.o"],
    cmd = NVCC + " -std=c++17 -DNDEBUG -O3 -I. -Xcompiler=-fPIC -c $(location cc/cuda/launch.cu) -o $@",
    tags = ["manual"],
)

cc_library(
    name = "cuda",
    srcs = ["launch.pic.o"] if NVCC else ["cc/cuda/absent.cc"],
    hdrs = COMMON_HEADERS + ["cc/cuda/launch.h"],
    defines = ["TF_ONEHOT_WITH_CUDA"] if NVCC else [],
)

# TensorFlow exports stubs of the CUDA runtime, so the real one comes first.
LINKED = (["@installed//:libcudart_static.a"] if NVCC else []) + [
    "@installed//:libtensorflow_framework.so.2",
]

cc_binary(
    name = "kernels.so",
    srcs = glob([
        "cc/graph/*",
        "cc/kernels/*",
        "cc/ops/*",
    ]),
    additional_linker_inputs = LINKED + ["cc/exports.lds"],
    copts = TENSORFLOW_FLAGS,
    linkopts = ["$(location %s)" % library for library in LINKED] + [
        "-Wl,--version-script=$(location cc/exports.lds)",
        "-Wl,-z,defs",
        "-ldl",
        "-lrt",
        "-pthread",
    ],
    linkshared = True,
    deps = [
        ":cpu",
        ":cuda",
        "@installed//:tensorflow_headers",
    ],
)
