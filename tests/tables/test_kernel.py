"""The table's kernel gives what its stock form does, and where it runs, none of that form does."""

import gc
import re
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import assert_same, counting, executed_ops, needs_library, run
from tests.tables.support import adapted, dated_people, random_options
from tests.tables.test_models import serve
from tf_onehot._runtime import library
from tf_onehot._table.encode_table import EncodeTable
from tf_onehot.layers import OneHotTable

pytestmark = needs_library
STOCK_OPS = {"LookupTableFindV2", "Assert", "Where", "IsNan", "Bucketize", "PartitionedCall"}


def outcome(form, *arguments):
    """The results that have columns, or the error's message with its number rounded."""
    try:
        return [x for x in form(*arguments) if x.shape[-1]]
    except tf.errors.InvalidArgumentError as error:
        message = re.search(r"column .* in row \d+", error.message, re.S)[0]
        return re.sub(r"got ([-\d.e+]+) in", lambda x: f"got {float(x[1]):.4g} in", message)


def check_forms_agree(table, data, strict=False, dtype=tf.float32):
    op, keys = table._table._encoder, table._table.keys(table._table.select(data, "data"), False)
    with counting() as ran:
        expected, actual = (outcome(x, keys, dtype, strict) for x in (op._stock, op._marked))
    assert ran == {"EncodeTable": 1} and type(actual) is type(expected)
    if isinstance(expected, str):
        assert actual == expected
    else:
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    return actual


@pytest.mark.parametrize(
    "seed", [*range(24), *(pytest.param(x, marks=pytest.mark.slow) for x in range(24, 400))]
)
def test_any_options_give_the_same_bits_and_the_same_errors(seed):
    rng, seen = np.random.default_rng(seed), dated_people(seed, 60)
    table = adapted(seen, **random_options(seed), dtype=["float32", "float64"][seed % 2])
    new = dated_people(seed + 1, [5, 300][seed % 3 == 0], strangers=True)
    assert isinstance(check_forms_agree(table, seen, True), list)
    for data in (new, table.as_tensors(new), {name: x[:0] for name, x in seen.items()}):
        assert isinstance(check_forms_agree(table, data, False, tf.as_dtype(table.dtype)), list)
    # One column at a time, so that each kind's fault is met first.
    for name in rng.choice(list(new), 3):
        check_forms_agree(table, {x: (new if x == name else seen)[x][:5] for x in new}, True)
    check_forms_agree(table, new, True)
    for name in ("age", "income"):
        new[name][rng.integers(5)] = rng.choice([np.inf, -np.inf, 1e15])
    check_forms_agree(table, new, False, tf.float16)


TEXT = st.binary(max_size=3) | st.binary(min_size=7, max_size=70) | st.text().map(str.encode)
TEXT |= st.builds(lambda n, x: b"\0" * n + x, st.integers(0, 300), st.binary(max_size=1))
NUMBERS = st.integers(-(2**63), 2**63 - 1) | st.integers(-9, 9)


@settings(max_examples=60)
@given(st.data(), st.sampled_from([TEXT, NUMBERS, st.booleans()]), st.booleans())
def test_any_keys_give_the_same_ids_and_the_same_errors(data, keys, strict):
    seen = data.draw(st.lists(keys, min_size=2, max_size=30))
    new = data.draw(st.lists(keys | st.sampled_from(seen), min_size=1))
    new = tf.constant(new, tf.int64 if keys is NUMBERS else None)
    buckets = data.draw(st.sampled_from([1, 7, 2**31 - 1]))
    options = {"hashed": {"h": buckets}, "tags": ["t"], "crosses": {("c", "h"): 2**20 + 1}}
    table = adapted({"c": seen, "h": seen, "t": [[x] for x in seen]}, **options)
    if table.categories["c"]:
        check_forms_agree(table, {"c": new, "h": new, "t": new[:, None]}, strict)


@settings(max_examples=40)
@given(st.lists(st.floats(-1e30, 1e30, allow_subnormal=False), min_size=1))
def test_any_edges_give_the_same_bins(edges):
    edges = sorted({x for x in edges if not x or abs(x) > 1e-30})
    table = adapted({"x": [0]}, bins={"x": edges})
    near = [np.nextafter(x, to) for x in edges if x for to in (-np.inf, x, np.inf)]
    check_forms_agree(table, {"x": [*near, 0, np.nan, np.inf, -np.inf]})


@pytest.fixture
def without_grappler():
    """Grappler would prune some of what our pass must."""
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    yield
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})


def in_a_loop(call):
    def loop(x):
        body = lambda i, total: (i + 1, total + tf.reduce_sum(call(x)))  # noqa: E731
        return tf.while_loop(lambda i, _: i < 2, body, (0, 0.0))[1]

    return loop


def in_a_pipeline(call):
    return lambda x: tf.data.Dataset.from_tensors(x).map(call).get_single_element()


def in_a_branch(call):
    return lambda x: tf.cond(tf.size(x["age"]) > 0, lambda: call(x), lambda: call(x) + 1)


@pytest.mark.parametrize("where", [lambda x: x, tf.function, in_a_loop, in_a_branch, in_a_pipeline])
def test_no_lookup_or_assertion_runs_beside_the_kernel(where, control_flow, without_grappler):
    """The stock form's hash tables are destroyed, so any lookup would fail."""
    table = adapted(data := dated_people(0, 20), **random_options(0))
    expected = where(table)(keys := table.as_tensors(data))
    for words in table._table._encoder.words:
        tf.raw_ops.DestroyResourceOp(resource=words._table.resource_handle)
    with counting() as ran:
        result = tf.function(where(table), autograph=False)(keys)
    assert ran["EncodeTable"] == 1 + (where is in_a_loop)
    np.testing.assert_allclose(result, expected, 1e-6)
    assert not executed_ops(table, keys) & STOCK_OPS
    with pytest.raises(tf.errors.OpError):
        run("stock", lambda *x: table(dict(zip(keys, x, strict=True))), *keys.values())


def model_of(table):
    return keras.Model(inputs := table.get_inputs(), keras.layers.Dense(2)(table(inputs)))


def test_a_loaded_export_runs_the_kernel_alone_and_is_differentiated(tmp_path):
    table = adapted(data := dated_people(0, 20), **random_options(0) | {"numeric": ["age"]})
    (model := model_of(table)).export(tmp_path, verbose=False)
    loaded, keys = tf.saved_model.load(tmp_path), table.as_tensors(data)
    ran = executed_ops(loaded.serve, keys)
    assert "TfOnehot>EncodeTable" in ran and not ran & STOCK_OPS
    gradients = []
    for call in (model, loaded.serve):
        with tf.GradientTape() as tape:
            tape.watch(keys["age"])
            result = call(keys)
        gradients.append(tape.gradient(result, keys["age"]))
    np.testing.assert_allclose(*gradients, 1e-5)


@pytest.mark.parametrize("mode", ["eager", "graph", "xla", "stock"])
def test_numbers_have_the_gradient_of_their_scaling(mode):
    seen = {"a": [0, 4, None], "b": [1e9, 1e9 + 1, None], "same": [1, 1, 1]}
    table = adapted(seen, numeric=list(seen), bins={"a": 2}, clip=3)

    def gradients(*columns):
        with tf.GradientTape() as tape:
            tape.watch(columns)
            result = table(dict(zip(seen, columns, strict=True)))
        return tape.gradient(result, columns)

    columns = np.float32([1, 99, np.nan]), np.float64([1e9, np.nan, 0]), np.float32([1, 2, 3])
    expected = [[0.5, 0, 0], [2, 0, 0], [0, 0, 0]]
    assert [x.numpy().tolist() for x in run(mode, gradients, *columns)] == expected


@pytest.mark.parametrize(
    "runtime",
    ["tensorflow", *(pytest.param(x, marks=pytest.mark.slow) for x in ("litert", "onnxruntime"))],
)
def test_a_table_too_large_to_copy_is_exported_and_converted(runtime, tmp_path):
    table = OneHotTable(
        {"s": [f"w{i}" for i in range(150_000)], "t": ["a", "w7"], "n": [3, 10**12]}
    )
    keys = table.as_tensors(
        {"s": ["w7", "?", "w149999"], "t": ["w7", None, "a"], "n": [3, 0, 10**12]}
    )
    serve(tmp_path, runtime, {"m": (model := model_of(table), keys)})
    np.testing.assert_allclose(
        np.load(tmp_path / f"m.{runtime}.npz")["output_0"], model(keys), 0, 1e-6
    )


def test_traces_share_the_categories_and_one_stock_form_and_all_is_freed(monkeypatch):
    traces, stock = [], EncodeTable._stock
    monkeypatch.setattr(EncodeTable, "_stock", lambda *x: traces.append(1) or stock(*x))
    table = OneHotTable({"s": [f"w{i}" for i in range(200_000)]}, sparse=True)
    for rows in (1, 2):
        traced = tf.function(table).get_concrete_function({"s": tf.TensorSpec([rows], tf.string)})
        assert traced({"s": tf.fill([rows], "w7")}).indices[0, 1] == 7
        assert traced.graph.as_graph_def().ByteSize() < 50_000
    assert len(traces) == 1
    vector = weakref.ref(table._table._encoder._vector())
    del table, traced
    gc.collect()
    assert vector() is None


def test_a_damaged_layout_raises_or_gives_ids():
    table = adapted(data := dated_people(0, 9), **random_options(0) | {"numeric": ["age"]})
    op, calls = table._table._encoder, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tf_onehot._table.encode_table._ENCODE_TABLE", lambda x, **_: calls.append(x))
        op._marked(table.as_tensors(data), tf.float32, False)
    ((layout, scales, columns, numbers),) = calls

    def call(layout=layout, scales=scales, columns=columns, numbers=numbers):
        attrs = {"T": tf.float32, "strict": True, "within": "float32"}
        return library.ops.tf_onehot_encode_table(layout, scales, columns, numbers, **attrs)

    for change in (
        {"layout": layout[:-1]},
        {"layout": layout[:0]},
        {"scales": scales[:0]},
        {"columns": columns[::-1]},
        {"columns": [columns[0][1:], *columns[1:]]},
        {"columns": [x[None, None] for x in columns]},
        {"columns": [], "numbers": [], "scales": scales[:0]},
    ):
        with pytest.raises(tf.errors.InvalidArgumentError, match="must"):
            call(**change)
    rng, refused = np.random.default_rng(0), 0
    for place in range(len(layout)):
        (damaged := layout.numpy())[place] = rng.choice([-1, 3, 2**31, 2**62, -(2**63)])
        try:
            assert call(damaged)[0].shape[0] == 9
        except tf.errors.InvalidArgumentError:
            refused += 1
    assert refused > 100
