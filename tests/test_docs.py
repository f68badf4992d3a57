"""Every example in the docs and the docstrings runs, and every link leads somewhere."""

import doctest
import inspect
import re

import keras
import pytest
import tensorflow as tf

import tf_onehot
from tf_onehot._table import scan

from .support import HAS_LIBRARY, ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
RECIPES = ROOT / "docs/recipes.md"


def examples_in(text):
    return "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.S))


EXAMPLES = {path.stem: examples_in(path.read_text()) for path in PAGES if path != RECIPES}
_opening, *_recipes = RECIPES.read_text().split("\n## ")
EXAMPLES |= {each.partition("\n")[0]: examples_in(_opening + each) for each in _recipes}

PUBLIC = {"tf_onehot": tf_onehot} | {name: getattr(tf_onehot, name) for name in tf_onehot.__all__}
for module in (tf_onehot.layers, tf_onehot.losses, tf_onehot.metrics, tf_onehot.optimizers):
    PUBLIC |= {name: getattr(module, name) for name in module.__all__}
if HAS_LIBRARY:
    PUBLIC |= {k: x for k, x in vars(tf_onehot.raw_ops).items() if k.startswith("tf_onehot")}
else:
    del PUBLIC["raw_ops"], PUBLIC["kernel_runs"], EXAMPLES["raw_ops"]
_METHODS = "adapt as_dataset as_tensors decode get_feature_columns get_feature_names get_inputs"
PUBLIC |= {name: getattr(tf_onehot.layers.OneHotTable, name) for name in _METHODS.split()}


@pytest.fixture(autouse=True)
def no_progress_bar(monkeypatch):
    """A slow `adapt` prints a bar, so an example's output would depend on the machine's speed."""
    monkeypatch.setattr(scan, "_QUIET_SECONDS", float("inf"))


@tf.autograph.experimental.do_not_convert  # AutoGraph fails on a function that doctest defines.
def check(text, name, names):
    test = doctest.DocTestParser().get_doctest(text, names, name, name, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    try:
        failed, attempted = runner.run(test)
    finally:
        tf_onehot.accelerate(False)
    assert attempted and not failed


@pytest.mark.parametrize("name", [name for name, text in EXAMPLES.items() if text])
def test_pages_and_each_recipe_alone(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check(EXAMPLES[name], name, {})


@pytest.mark.parametrize("name", PUBLIC)
def test_help_has_an_example_and_each_argument(name):
    text = (item := PUBLIC[name]).__doc__
    check(text, name, {"keras": keras, "tf": tf, "tf_onehot": tf_onehot})
    if callable(item):
        described = " ".join(re.findall(r"^ +([\w*,\s]+):", text.partition("Args:\n")[2], re.M))
        arguments = set(inspect.signature(item).parameters) - {"self"}
        assert arguments <= set(re.findall(r"\w+", described))


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings], target


@pytest.mark.parametrize("page", ["encoders", "losses", "metrics", "tables"])
def test_the_signatures_shown_are_the_real_ones(page):
    text = (ROOT / f"docs/reference/{page}.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", text, re.S)
    shown = re.findall(r"^([\w.]+)\((.*?)(?:, \.\.\.)?\)$", "".join(blocks), re.S | re.M)
    names = {**vars(tf_onehot.losses), **vars(tf_onehot.metrics), "tf_onehot": tf_onehot, "tf": tf}
    assert shown
    for name, arguments in shown:
        listed = inspect.signature(eval(f"(lambda {arguments}: None)", names)).parameters
        real = inspect.signature(eval(name, names)).parameters
        assert list(listed) == list(real)[: len(listed)], name
        for key, each in listed.items():
            assert each.kind == real[key].kind and each.default in (
                ...,
                each.empty,
                real[key].default,
            ), name
