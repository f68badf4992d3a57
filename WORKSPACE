workspace(name = "tf_onehot")

load("//tools/bazel:repositories.bzl", "installed_tools", "native_rules")

installed_tools(name = "installed")

native_rules()
