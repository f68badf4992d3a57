"""When a build or an import goes on without the library, and what it then says."""

import json
import re
import shutil
import sys

import pytest
import tensorflow as tf

from tests.support import ROOT, environment, run_python, shell
from tf_onehot._runtime import loader, platforms
from tools import toolchain

MINOR = platforms.minor_of(tf.__version__)
NO_COMPILER = {"CXX": "no-such-c++", "TF_ONEHOT_KERNELS": ""}


@pytest.mark.parametrize(
    ("built_for", "cause"),
    [("2.19", "was built for TensorFlow 2.19"), (MINOR, "does not load"), (None, "not been built")],
)
def test_an_import_gives_one_warning_or_an_error_with_the_cause_and_the_command(
    built_for, cause, tmp_path, monkeypatch
):
    if built_for:
        (tmp_path / f"_kernels.tf{built_for}.so").write_text("not a library")
    (record := tmp_path / "tf_onehot-0.1.0.dist-info").mkdir()
    origin = {"url": "file:///source", "vcs_info": {"commit_id": "abc"}}
    (record / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(loader, "_PACKAGE", tmp_path)
    command = "--force-reinstall --no-deps --no-cache-dir git+file:///source@abc"
    message = f"{cause}.* this is TensorFlow {tf.__version__}.*\n.*{re.escape(command)}$"

    monkeypatch.setenv("TF_ONEHOT_KERNELS", "auto")
    with pytest.warns(RuntimeWarning, match=message) as seen:
        assert loader.load()[:2] == (None, None)
    assert len(seen) == 1
    monkeypatch.setenv("TF_ONEHOT_KERNELS", "1")
    with pytest.raises(ImportError, match=f"TF_ONEHOT_KERNELS is 1, but .*{message}"):
        loader.load()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("sys.platform = 'darwin'", "need Linux, and this is darwin. For speed, run on Linux"),
        ("tf.__version__ = '2.99.0'", "need TensorFlow 2.20 to 2.22, and this is 2.99.0. For"),
    ],
)
def test_it_runs_where_there_can_be_no_library(change, cause):
    script = f"""
        import os, sys, tensorflow as tf, keras
        del os.sched_getaffinity, os.uname
        {change}
        import tf_onehot
        print(tf.function(tf_onehot.one_hot)([1], 2).numpy(), sum(tf_onehot.kernel_runs().values()))
    """
    output = run_python(script, TF_ONEHOT_KERNELS="")
    assert cause in output and output.count("RuntimeWarning") == 1
    assert output.endswith("[[0. 1.]] 0\n")


def test_a_bad_setting_is_refused_at_import_and_at_build(monkeypatch):
    monkeypatch.setenv("TF_ONEHOT_KERNELS", "yes")
    for function, error in ((loader.load, ValueError), (toolchain.why_no_library, SystemExit)):
        with pytest.raises(error, match="TF_ONEHOT_KERNELS must be 0, 1 or auto, got 'yes'"):
            function()


@pytest.fixture
def build(tmp_path):
    """Runs setup.py on a copy, after some Python. Gives its output and the requirements."""
    skipped = shutil.ignore_patterns(".*", "build", "bazel-*", "tests", "*.so", "*.egg-info")
    tree = shutil.copytree(ROOT, tmp_path / "tree", ignore=skipped)

    def build(change="", fails=False, **variables):
        script = f"""
import runpy, setuptools.command.bdist_wheel, setuptools.command.build_ext, sys
from tools import toolchain
{change}
sys.argv = ["setup.py", "egg_info", "build_ext"]
runpy.run_path("setup.py")
"""
        env = environment(False, **{"TF_ONEHOT_KERNELS": "", "TF_ONEHOT_CUDA": "0", **variables})
        output = shell(sys.executable, "-c", script, cwd=tree, env=env, fails=fails)
        assert not list(tree.rglob("*.so"))
        return output + "".join(x.read_text() for x in tree.glob("*.egg-info/requires.txt"))

    return build


def having(version):
    found = f"toolchain.TensorFlow('{version}', '', '', [])"
    return f"toolchain.find_tensorflow = lambda: {found}"


@pytest.mark.parametrize(
    ("change", "variables", "cause"),
    [
        ("", {"CXX": "no-such-c++"}, r"there is no C\+\+17 compiler \(no-such-c\+\+ not found\)"),
        ("sys.platform = 'darwin'", {}, "the kernels need Linux"),
        (having("2.99.0"), {}, "the kernels need TensorFlow 2.20 to 2.22"),
    ],
)
def test_a_build_goes_on_unless_the_library_is_required(change, variables, cause, build):
    output = build(change, **variables)
    assert re.search(f"building without its kernels, because {cause}", output)
    assert re.search(r"^tensorflow(-cpu)?>=2.20$", output, re.M)
    assert re.search(f"is 1, but {cause}", build(change, True, TF_ONEHOT_KERNELS="1", **variables))


def test_a_build_that_is_asked_for_no_library_says_nothing(build):
    assert "kernels" not in build(TF_ONEHOT_KERNELS="0", CXX="false")


def test_a_compile_that_fails_and_a_tensorflow_that_is_too_old_are_always_errors(build):
    assert "this build step failed" in build(having("2.22.0"), True, CXX="false")
    assert "needs TensorFlow 2.20 or later, found 2.9.0" in build(having("2.9.0"), True)
    older = """toolchain._output = lambda *_: '{"tensorflow": ["tensorflow", "2.9.0"]}'"""
    assert "or later, found 2.9.0" in build(older, True, CXX="no-such-c++")


@pytest.mark.parametrize(
    ("packages", "expected"),
    [
        ({}, ["tensorflow==2.22.*", "keras>=3.12"]),
        ({"tensorflow": "tensorflow_rocm"}, ["tensorflow-rocm==2.22.*", "keras>=3.12"]),
        (
            {"tensorflow": "tf_nightly", "keras": "keras_nightly"},
            ["tf-nightly==2.22.*", "keras-nightly>=3.12"],
        ),
        ({"tensorflow": None}, ["keras>=3.12"]),
    ],
)
def test_any_distribution_of_tensorflow_is_left_in_place(packages, expected, tmp_path, monkeypatch):
    shell(sys.executable, "-m", "venv", "--without-pip", tmp_path)
    (site,) = tmp_path.glob("lib/*/site-packages")
    for package, name in packages.items():
        (site / f"{package}.py").touch()
        if name:
            (info := site / f"{name}-2.22.0.dist-info").mkdir()
            (info / "METADATA").write_text(f"Name: {name}\nVersion: 2.22.0\n")
            (info / "top_level.txt").write_text(package)
    monkeypatch.setattr(toolchain, "_users_python", lambda: str(tmp_path / "bin/python"))
    assert toolchain.find_requirements("==2.22.*") == expected


@pytest.mark.toolchain
def test_with_no_compiler_a_git_url_installs_and_the_demo_runs(tmp_path):
    env = environment(has_package=False, **NO_COMPILER)
    install = ["-m", "pip", "install", "--no-deps", "--no-cache-dir", "--target", tmp_path]
    shell(sys.executable, *install, f"git+{ROOT.as_uri()}", env=env)
    assert "py3-none-any" in next(tmp_path.glob("*.dist-info/WHEEL")).read_text()
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    output = shell(sys.executable, "-m", "examples.flights", "--every", 6, cwd=tmp_path, env=env)
    assert output.count("tf_onehot will use TensorFlow's kernels") == 1
    assert float(re.search(r"AUC (\S+), .* 0 fused steps", output)[1]) > 0.63
