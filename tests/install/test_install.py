"""Installing outside the checkout, and the self-check."""

import re
import sys
import sysconfig
import zipfile

import pytest
import tensorflow as tf

import tf_onehot
from tests.support import ROOT, environment, shell
from tf_onehot._runtime import library

MINOR = ".".join(tf.__version__.split(".")[:2])
PIP = ["-m", "pip", "install", "--no-compile"]
OUTSIDE = environment(has_package=False, TF_ONEHOT_CUDA="0")


def fresh_python(folder, *requirements):
    shell(sys.executable, "-m", "venv", folder)
    if requirements:
        shell(folder / "bin/python", *PIP, *requirements, env=OUTSIDE)
    return folder / "bin/python"


def check_installation(python):
    """Runs the encoders page's first example, and returns the TensorFlow packages present."""
    options = {"cwd": python.parent, "env": OUTSIDE}
    example = re.search(
        r"```pycon\n(.*?)```", (ROOT / "docs/reference/encoders.md").read_text(), re.S
    )[1]
    (python.parent / "example.txt").write_text(example)
    assert "Test passed" in shell(python, "-m", "doctest", "-v", "example.txt", **options)
    report = shell(python, "-m", "tf_onehot", **options)
    assert str(python.parent.parent) in report and report.count(" ok\n") >= 2
    return re.findall(r"^tensorflow\S*==\S+", shell(python, "-m", "pip", "freeze", **options), re.M)


@pytest.mark.toolchain
@pytest.mark.parametrize("has_tensorflow", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_wheel_installs_with_the_tensorflow_that_it_was_built_for(has_tensorflow, tmp_path):
    # In the checkout and with its settings, so that compiled objects are reused.
    wheel_command = ["-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, "."]
    shell(sys.executable, *wheel_command)
    (wheel,) = tmp_path.glob("tf_onehot-*-py3-none-linux_*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert "tf_onehot/py.typed" in names and all(name.startswith("tf_onehot") for name in names)
    assert [name for name in names if name.endswith(".so")] == [f"tf_onehot/_kernels.tf{MINOR}.so"]
    metadata = (
        zipfile.ZipFile(wheel).read(next(n for n in names if n.endswith("METADATA"))).decode()
    )
    assert re.search(rf"Requires-Dist: tensorflow(-cpu)?=={MINOR}\.\*", metadata)
    for line in ("numpy<2.6", "keras>=3.12", "narwhals>=2.26"):
        assert f"Requires-Dist: {line}" in metadata
    assert f"Version: {tf_onehot.__version__}" in metadata
    python = fresh_python(tmp_path / "env")
    if has_tensorflow:
        (packages,) = tmp_path.glob("env/lib/*/site-packages")
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shell(python, *PIP, wheel, env=OUTSIDE)
    (installed,) = check_installation(python)
    assert f"=={MINOR}." in installed


@pytest.mark.slow
def test_an_sdist_builds_against_the_users_tensorflow_and_its_message_mends_an_upgrade(tmp_path):
    shell(sys.executable, "-m", "build", "--sdist", "--outdir", tmp_path)
    python = fresh_python(tmp_path / "env", "tensorflow-cpu==2.20.0")
    shell(python, *PIP, *tmp_path.glob("*.tar.gz"), env=OUTSIDE)
    assert check_installation(python) == ["tensorflow_cpu==2.20.0"]

    shell(python, *PIP, "tensorflow-cpu==2.21.0", env=OUTSIDE)
    error = shell(python, "-c", "import tf_onehot", cwd=tmp_path, env=OUTSIDE, fails=True)
    assert "built for TensorFlow 2.20, and this is TensorFlow 2.21.0" in error
    shell("sh", "-c", error.splitlines()[-1], cwd=tmp_path, env=OUTSIDE)
    assert check_installation(python) == ["tensorflow_cpu==2.21.0"]


@pytest.mark.slow
def test_a_git_url_brings_tensorflow_when_there_is_none(tmp_path):
    (installed,) = check_installation(fresh_python(tmp_path / "env", f"git+{ROOT.as_uri()}"))
    assert installed.startswith("tensorflow==2.22.")


def test_the_self_check_reports_the_build_and_that_the_kernel_ran():
    report = shell(sys.executable, "-m", "tf_onehot")
    for fact in (tf.__version__, str(library.path), "vector path"):
        assert fact in report
    assert re.search(r"CPU, eager: +ok\n.*CPU, graph: +ok", report)


def test_the_self_check_notices_a_fallback():
    from tf_onehot.__main__ import _check

    assert _check(tf.one_hot, "CPU") == "FAILED: our kernel did not run"


@pytest.mark.slow
def test_the_users_tensorflow_survives_venv_isolation_and_a_cached_wheel(tmp_path):
    shell(sys.executable, "-m", "build", "--sdist", "--outdir", tmp_path)
    named = f"tf_onehot @ {next(tmp_path.glob('*.tar.gz')).as_uri()}"
    env = {**OUTSIDE, "PIP_CACHE_DIR": str(tmp_path / "cache")}
    # The first install leaves its wheel in the cache, which the second must pass over.
    for version, flag in (("2.20.0", "--use-feature=venv-isolation"), ("2.21.0", "--no-cache-dir")):
        python = fresh_python(tmp_path / version, "--upgrade", "pip", f"tensorflow-cpu=={version}")
        shell(python, *PIP, flag, named, env=env)
        assert check_installation(python) == [f"tensorflow_cpu=={version}"]


@pytest.mark.parametrize(("setting", "shown"), [("1", "on"), ("0", "off")])
def test_the_self_check_reports_onednn(setting, shown):
    env = environment(TF_ENABLE_ONEDNN_OPTS=setting)
    assert re.search(f"oneDNN: +{shown}\n", shell(sys.executable, "-m", "tf_onehot", env=env))
