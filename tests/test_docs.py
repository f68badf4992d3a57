"""Every example in the docs and the docstrings runs, and prints what it says."""

import doctest
import inspect
import re

import keras
import pytest
import tensorflow as tf

import tf_onehot
from examples.flights_data import read_flights

from .support import ROOT

PAGES = [
    path
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```pycon" in path.read_text()
]
DOCUMENTED = [
    tf_onehot.one_hot,
    tf_onehot.ones,
    tf_onehot.multi_hot,
    tf_onehot.one_hot_columns,
    tf_onehot.one_hot_chars,
    tf_onehot.to_indices,
    tf_onehot.kernel_runs,
    tf_onehot.explain,
    tf_onehot.grow,
    tf_onehot.optimizers.LazyAdam,
]
for module in (tf_onehot.layers, tf_onehot.losses, tf_onehot.metrics):
    DOCUMENTED += [getattr(module, name) for name in module.__all__]


@tf.autograph.experimental.do_not_convert  # AutoGraph fails on a function that doctest defines.
def check(text, name, names):
    test = doctest.DocTestParser().get_doctest(text, names, name, name, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    assert attempted and not failed


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if "flights.csv" in page.read_text():
        read_flights()[::5].to_csv("flights.csv", index=False)
    check("\n".join(re.findall(r"```pycon\n(.*?)```", page.read_text(), re.S)), page.name, {})


@pytest.mark.parametrize("item", DOCUMENTED, ids=lambda item: item.__name__)
def test_docstrings(item):
    check(item.__doc__, item.__name__, {"keras": keras, "tf_onehot": tf_onehot})


@pytest.mark.parametrize("page", ["api", "losses", "metrics", "tables"])
def test_the_signatures_shown_are_the_real_ones(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S)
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
