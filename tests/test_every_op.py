"""What holds for every call in the table."""

import re

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

import tf_onehot
from tests.fusion.support import without_markers
from tests.support import (
    FLOATS,
    HAS_LIBRARY,
    ID_TYPES,
    MODES,
    ROOT,
    VALUE_TYPES,
    assert_same,
    counting,
    needs_library,
    run,
)
from tests.table import CASES, IDS, ONE_OF_EACH, PORTABLE, as_ragged
from tf_onehot._args.inputs import NUMBERS, REALS
from tf_onehot._encode import columns as columns_module
from tf_onehot._encode import multi_hot as multi_hot_module
from tf_onehot._runtime.signature import declared
from tf_onehot._stock import hot, scatter


def test_the_table_reaches_every_op():
    # That op writes variables: see tests/optimizers.
    reached = {case.op for case in CASES.values()} | {"UpdateRows"}
    assert {f"TfOnehot>{op}" for op in reached} == set(tf_onehot.kernel_runs())


@needs_library
def test_python_declares_each_op_as_the_library_defines_it():
    registered = {each.op for each in kernels.get_all_registered_kernels().kernel}
    assert set(declared) == {op for op in registered if op.startswith("TfOnehot>")}
    for name, signature in declared.items():
        op = op_def_registry.get(name)
        inputs = [(x.name, x.type_attr, x.number_attr, x.type_list_attr) for x in op.input_arg]
        assert signature.inputs == inputs, name
        assert signature.attr_types == {attr.name: attr.type for attr in op.attr}, name
        assert signature.outputs == len(op.output_arg), name


@needs_library
@pytest.mark.parametrize("op", tf_onehot.kernel_runs())
def test_op_definitions_take_the_types_that_python_does(op):
    allowed = {
        a.name: set(map(tf.as_dtype, a.allowed_values.list.type))
        for a in op_def_registry.get(op).attr
    }
    assert op.endswith(("Chars", "LookUp", "Rows", "Table")) or allowed["TI"] == REALS == set(
        ID_TYPES
    )
    assert set(VALUE_TYPES) == NUMBERS
    sums = any(name in op for name in ("Product", "Entropy", "ClassSums", "Extremes", "InTop"))
    wanted = set(FLOATS) if sums else NUMBERS
    if op.endswith(("RowGradient", "UpdateRows", "EncodeTable")):
        wanted = {tf.float32, tf.float64}
    assert allowed.get("T", NUMBERS) - {tf.string} == wanted


@needs_library
@pytest.mark.parametrize("name", [x for x in dir(tf_onehot.raw_ops) if x.startswith("tf_onehot")])
def test_raw_ops_are_documented(name):
    text = getattr(tf_onehot.raw_ops, name).__doc__
    assert re.search("(indices|strings): ", text) and "TODO" not in text
    assert name in (ROOT / "docs/reference/raw_ops.md").read_text()


@pytest.mark.parametrize("mode", [mode for mode in MODES if mode != "eager"])
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_every_mode_gives_the_eager_result_in_the_form_that_it_should(name, mode):
    case = CASES[name]
    if mode == "xla" and name.startswith(("sparse", "strings")):
        pytest.skip("sparse forms and strings need not compile")
    with counting() as ran:
        result = run(mode, case.call, IDS, kernel=case.op != "CountBags")
    assert ran.get(case.op, 0) == (HAS_LIBRARY and mode not in ("xla", "stock"))
    assert_same(result, case.call(tf.constant(IDS)))


@needs_library
@pytest.mark.parametrize("name", CASES)
def test_the_traced_graph_is_stock_and_none_of_the_stock_form_runs(name, poisoned):
    case = CASES[name]
    traced = tf.function(case.call).get_concrete_function(tf.TensorSpec([None, 2], tf.int32))
    assert not any(">" in op.type for op in traced.graph.get_operations())
    with tf.device("CPU"), counting() as ran:
        result = traced(tf.constant(IDS))
    assert ran[case.op] == 1
    assert_same(result, case.call(tf.constant(IDS)))


def test_the_poison_works(poisoned):
    with pytest.raises(tf.errors.InvalidArgumentError, match="poison"), tf.device("CPU"):
        run("stock", CASES["one_hot"].call, IDS)


@pytest.mark.parametrize(
    ("name", "rows"), [*((name, 3) for name in PORTABLE), *((x, None) for x in PORTABLE[::6])]
)
def test_vectorized_map_needs_no_loop_fallback(name, rows):
    call, batch = CASES[name].call, tf.stack([IDS, IDS[::-1], IDS * 0])
    traced = tf.function(
        lambda x: tf.vectorized_map(call, x, fallback_to_while_loop=False),
        [tf.TensorSpec([rows, *IDS.shape], tf.int32)],
    )
    assert_same(traced(batch), np.stack([call(x) for x in batch]))


@pytest.mark.parametrize("name", [x for x in ONE_OF_EACH if x != "strings"] + ["in the top"])
def test_check_numerics_finds_no_fault_in_a_stock_form(name):
    tf.debugging.enable_check_numerics()
    try:
        with counting() as ran:
            result = tf.function(CASES[name].call, autograph=False)(tf.constant(IDS))
    finally:
        tf.debugging.disable_check_numerics()
    assert ran.get(CASES[name].op, 0) == HAS_LIBRARY
    assert_same(result, CASES[name].call(tf.constant(IDS)))


def _ops_of(graph):
    nodes = [*graph.node, *(node for each in graph.library.function for node in each.node_def)]
    return {(node.op, tf.as_dtype(node.attr["T"].type)) for node in nodes if node.attr["T"].type}


@pytest.mark.parametrize("is_deterministic", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_no_stock_form_leaves_a_gpu_for_a_scatter_or_a_split(is_deterministic, monkeypatch):
    """TensorFlow's GPU kernels for these copy to the host, or do not exist."""
    for module in (columns_module, multi_hot_module, hot):
        monkeypatch.setattr(module, "runs_stock_on_a_gpu", lambda: True)
    monkeypatch.setattr(scatter, "is_op_determinism_enabled", lambda: is_deterministic)
    calls = [case.call for case in CASES.values()] + [
        lambda x: tf_onehot.to_indices(tf.cast(x, tf.int64), depths=[1, 1]),
        lambda x: tf_onehot.multi_hot(x, 50, counts=True, dtype=tf.int64),
        lambda x: tf_onehot.multi_hot(as_ragged(x), 9, strict=True, ignore_index=-1),
        lambda x: tf_onehot.multi_hot(x, 3, counts=True, weights=x + 2, sparse=True).values,
    ]
    for call in calls:
        traced = tf.function(call).get_concrete_function(tf.TensorSpec([None, 2], tf.int32))
        for op, dtype in _ops_of(traced.graph.as_graph_def()):
            assert op != "SplitV" or dtype.is_floating
            assert "Scatter" not in op or (dtype.is_floating and not is_deterministic)
        if is_deterministic:
            assert_same(without_markers(traced)(tf.constant(IDS)), call(tf.constant(IDS)))
