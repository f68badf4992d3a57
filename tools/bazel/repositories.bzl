"""Repositories that point Bazel at what is already installed."""

def _installed_tools(ctx):
    python = ctx.os.environ.get("TF_ONEHOT_PYTHON", "python3")
    probe = ctx.execute([python, ctx.path(Label("//:tools/toolchain.py"))], quiet = False)
    if probe.return_code != 0:
        fail(probe.stderr)
    found = json.decode(probe.stdout)
    tensorflow, cuda = found["tensorflow"], found["cuda"]
    if not tensorflow:
        fail("%s has no TensorFlow: set TF_ONEHOT_PYTHON to a Python that does." % python)

    ctx.symlink(tensorflow["include"], "include")
    ctx.symlink(tensorflow["lib"] + "/libtensorflow_framework.so.2", "libtensorflow_framework.so.2")
    if cuda:
        ctx.symlink(cuda["runtime"], "libcudart_static.a")
    ctx.file("BUILD", """
package(default_visibility = ["//visibility:public"])

exports_files(glob(["lib*"]))

cc_library(
    name = "tensorflow_headers",
    hdrs = glob(["include/**"], exclude = ["include/external/**"]),
    includes = ["include"],
)
""")
    ctx.file("settings.bzl", "FLAGS = %r\nSOURCES = %r\nTENSORFLOW_FLAGS = %r\nNVCC = %r\n" % (
        found["flags"],
        found["sources"],
        tensorflow["flags"],
        " ".join([cuda["nvcc"]] + cuda["flags"]) if cuda else "",
    ))

installed_tools = repository_rule(
    implementation = _installed_tools,
    environ = ["CUDA_HOME", "TF_ONEHOT_CUDA", "TF_ONEHOT_CUDA_ARCHS", "TF_ONEHOT_PYTHON"],
    local = True,
)

def _stand_in(ctx):
    ctx.file("BUILD")
    for path, text in ctx.attr.files.items():
        ctx.file(path, text)
        ctx.file(path.rpartition("/")[0] + "/BUILD")

_stand_in_repository = repository_rule(_stand_in, attrs = {"files": attr.string_dict()})

def _forward(*rules):
    return "".join(["def %s(**kwargs):\n    native.%s(**kwargs)\n" % (r, r) for r in rules])

def native_rules():
    """Stands in for the rule sets that Bazel 7 would download only to wrap its own."""
    _stand_in_repository(
        name = "rules_cc",
        files = {"cc/defs.bzl": _forward("cc_binary", "cc_library", "cc_toolchain", "cc_toolchain_suite")},
    )
    _stand_in_repository(
        name = "rules_python",
        files = {"python/defs.bzl": _forward("py_binary", "py_library", "py_test")},
    )
