"""A step makes and reads nothing of the matrix's size, and its bits ignore the threads."""

import re

import pytest
import tensorflow as tf
from tensorflow.python.eager import context

from tests.optimizers.test_models import FIRST, HEIGHT, IDS, LABELS, compiled
from tests.support import needs_library, run_python
from tf_onehot.optimizers import LazyAdam

BATCH = tf.constant(IDS), tf.constant(LABELS)
OURS = [name for name in FIRST if name != "stock"]


def built(first, **options):
    model = compiled(first, LazyAdam(**options))
    model.optimizer.build(model.trainable_variables)
    model.train_step(BATCH)
    return model


@needs_library
@pytest.mark.parametrize(
    ("first", "options"), [*((x, {}) for x in OURS), (OURS[0], {"clipvalue": 0.5})]
)
def test_the_executed_graph_has_no_dense_gradient_and_no_stock_form(first, options):
    step = tf.function(built(first, **options).train_step).get_concrete_function(BATCH)
    with tf.device("CPU"), context.collect_graphs(optimized=True) as graphs:
        step(BATCH)
    (graph,) = (each for each in graphs if any("UpdateRows" in x.op for x in each.node))
    ops = {x.op for x in graph.node if not re.search("/(then|else)/", x.name)}
    assert {"TfOnehot>RowGradient", "TfOnehot>UpdateRows"} <= ops
    dense = {"TfOnehot>ProductGradient", "UnsortedSegmentSum", "TopKV2", "ResourceScatterUpdate"}
    assert not ops & (dense | {"TfOnehot>OneHotColumns"})


@pytest.mark.parametrize("first", OURS)
def test_xla_only_gathers_from_the_matrix_and_scatters_into_it(first):
    step = tf.function(built(first).train_step, jit_compile=True)
    with tf.device("CPU"):
        text = step.experimental_get_compiler_ir(BATCH)("optimized_hlo")
    makers = re.findall(rf"= f32\[(?:{HEIGHT}|{HEIGHT + 3}),\d+\]\S* ([\w-]+)\(", text)
    assert "scatter" in makers and set(makers) <= {
        "parameter",
        "scatter",
        "fusion",
        "call",
        "bitcast",
    }


@pytest.mark.parametrize("kernels", [pytest.param("1", marks=needs_library), "0"])
def test_peak_memory_stays_far_below_the_matrix(kernels):
    script = """
        import re, keras, tensorflow as tf
        from tests.optimizers import test_models as t

        def megabytes(field):
            status = open("/proc/self/status").read()
            return int(re.search(field + r":\\s*(\\d+)", status)[1]) / 1000

        t.HEIGHT, t.UNITS = 2**20, 16  # 67 MB.
        for first, jit in [("trained numbers", False), ("Embedding", False), ("fused", True)]:
            model = t.compiled(first, t.LazyAdam(), jit_compile=jit)
            t.fitted(model)
            if not jit:  # This makes each read a copy, until the next step.
                tf.gather(max(model.weights, key=lambda x: x.shape[0]).value, [1])
                t.fitted(model)
            open("/proc/self/clear_refs", "w").write("5")
            before = megabytes("VmRSS")
            t.fitted(model, t.BATCHES.repeat(3))
            assert megabytes("VmHWM") - before < 20, (first, megabytes("VmHWM") - before)
    """
    # With oneDNN on, the allocator would reuse what the first steps took.
    run_python(script, TF_ONEHOT_KERNELS=kernels, TF_ENABLE_ONEDNN_OPTS="0", TF_ONEHOT_CACHE_MB="0")


@needs_library
def test_the_same_bits_on_any_number_of_threads():
    script = """
        import hashlib, sys, numpy as np, tensorflow as tf, tf_onehot
        tf.config.threading.set_intra_op_parallelism_threads(int(sys.argv[1]))
        rng = np.random.default_rng(0)
        ids = np.minimum(rng.zipf(1.2, 300_000), 10**6 - 1)
        slices = tf.IndexedSlices(tf.constant(rng.normal(size=(len(ids), 9)), tf.float32), ids)
        w, optimizer = tf.Variable(tf.ones([10**6, 9])), tf_onehot.optimizers.LazyAdam()
        with tf.device("CPU"):
            optimizer.apply([slices], [w])
        assert tf_onehot.kernel_runs()["TfOnehot>UpdateRows"] == 1
        print(hashlib.sha256(np.stack([w, *optimizer.variables[2:]])).hexdigest())
    """
    one, many = (run_python(script, n, CUDA_VISIBLE_DEVICES="-1").split()[-1] for n in (1, 8))
    assert one == many
