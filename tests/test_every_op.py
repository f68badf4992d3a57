"""What holds for every call in the table."""

import re

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

import tf_onehot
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
from tests.table import CASES, IDS, ONE_OF_EACH, PORTABLE
from tf_onehot._args.inputs import NUMBERS, REALS
from tf_onehot._runtime.signature import declared


def test_the_table_reaches_every_op():
    # Only the pass makes the first, and the second writes variables: see tests/optimizers.
    reached = {case.op for case in CASES.values()} | {"EncodedShape", "UpdateRows"}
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
    assert op.endswith(("Chars", "LookUp", "UpdateRows")) or allowed["TI"] == REALS == set(ID_TYPES)
    assert set(VALUE_TYPES) == NUMBERS
    sums = any(name in op for name in ("Product", "Entropy", "ClassSums", "Extremes", "InTop"))
    wanted = set(FLOATS) if sums else NUMBERS
    if op.endswith(("RowGradient", "UpdateRows")):
        wanted = {tf.float32, tf.float64}
    assert allowed.get("T", NUMBERS) - {tf.string} == wanted


@needs_library
@pytest.mark.parametrize("name", [x for x in dir(tf_onehot.raw_ops) if x.startswith("tf_onehot")])
def test_raw_ops_are_documented(name):
    text = getattr(tf_onehot.raw_ops, name).__doc__
    assert re.search("(indices|strings): ", text) and "TODO" not in text
    assert name in (ROOT / "docs/raw_ops.md").read_text()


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
