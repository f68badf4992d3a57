# The op library, from the same sources as setup.py. `make bazel` builds and checks it.

load("@installed//:settings.bzl", "FLAGS", "NVCC", "SOURCES", "TENSORFLOW_FLAGS")

HEADERS = glob([
    "cc/**/*.h",
    "cc/**/*.cuh",
])

[genrule(
    name = source + ".compile",
    srcs = HEADERS + [source],
    outs = [source + ".pic.o"],
    cmd = " ".join([NVCC] + FLAGS["cuda"]) + " -c $(location %s) -o $@" % source,
    tags = ["manual"],
) for source in SOURCES["cuda"]]

cc_library(
    name = "loops",
    srcs = SOURCES["loop"] + ([s + ".pic.o" for s in SOURCES["cuda"]] if NVCC else SOURCES["absent"]),
    hdrs = glob(["cc/**/*.h"]),
    copts = FLAGS["loop"],
    defines = ["TF_ONEHOT_WITH_CUDA"] if NVCC else [],
)

# TensorFlow exports stubs of the CUDA runtime, so the real one comes first.
LINKED = (["@installed//:libcudart_static.a"] if NVCC else []) + [
    "@installed//:libtensorflow_framework.so.2",
]

cc_binary(
    name = "kernels.so",
    srcs = SOURCES["glue"],
    additional_linker_inputs = LINKED + ["cc/exports.lds"],
    copts = FLAGS["glue"] + TENSORFLOW_FLAGS,
    linkopts = ["$(location %s)" % library for library in LINKED] + [
        "-Wl,--version-script=$(location cc/exports.lds)",
        "-Wl,-z,defs",
        "-ldl",
        "-lrt",
        "-pthread",
    ],
    linkshared = True,
    deps = [
        ":loops",
        "@installed//:tensorflow_headers",
    ],
)
