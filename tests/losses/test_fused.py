"""`fuse=True` gives the unfused loss, gradients and metrics, and never writes the logits."""

import re
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from tensorflow.python.eager import context

from tests.support import counting, needs_library, run_on_two_cpus
from tf_onehot import metrics
from tf_onehot._args.inputs import with_mask
from tf_onehot._loss import blocks
from tf_onehot.losses import SparseCategoricalCrossentropy as Loss

pytestmark = pytest.mark.filterwarnings("error:`fuse=True`")
CLASSES, WIDTH = 37, 5
REDUCTIONS = ["sum_over_batch_size", "sum", None, "mean_with_sample_weight", "mean"]
HEADS = {
    "bias": lambda x, w, b: tf.nn.bias_add(x @ w, b),
    "no bias": lambda x, w, b: x @ w,
    "softmax": lambda x, w, b: keras.activations.softmax(b + x @ w),
    "tied, with a cap": lambda x, w, b: 3 * tf.tanh(x @ tf.transpose(tf.transpose(w) * 1) / 3),
    "tensordot": lambda x, w, b: tf.tensordot(x, w, 1) + b[None, None],
    "einsum": lambda x, w, b: tf.einsum("btd,vd->btv", x, tf.transpose(w)) * 0.5,
    "adjoint": lambda x, w, b: tf.matmul(x, tf.transpose(w), transpose_b=True) + b + b,
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "_MOST", 4)


def traced(function, mode, *args):
    """`function(*args)` in that mode, with the first two axes unknown unless it is "graph"."""
    specs = [
        tf.TensorSpec([None, None, *x.shape[2:]] if is_batch else x.shape, x.dtype)
        for x, is_batch in zip(args, [mode != "graph"] * 4 + [False] * 9, strict=False)
    ]
    concrete = tf.function(function, autograph=False, jit_compile=mode == "xla")
    return concrete.get_concrete_function(*specs)


def batch(seed, shape=(3, 7), dtype=np.float32):
    rng = np.random.default_rng(seed)
    labels = np.where(rng.random(shape) < 0.3, -100, rng.integers(CLASSES, size=shape))
    weights = rng.choice([0, 0.5, 2], shape).astype(dtype)
    sizes = (*shape, WIDTH), (WIDTH, CLASSES), CLASSES
    tensors = (
        labels,
        weights,
        rng.random(shape) < 0.8,
        *(rng.normal(size=x).astype(dtype) for x in sizes),
    )
    return list(map(tf.constant, tensors))


def step_of(head, has_weights=True, has_mask=False, **options):
    def step(fuse, labels, weights, mask, *trained):
        loss = Loss(head != "softmax", -100, **options, fuse=fuse)
        with tf.GradientTape() as tape:
            tape.watch(sources := [*trained, weights])
            y_pred = with_mask(HEADS[head](*trained), mask if has_mask else None)
            value = loss(labels, y_pred, weights if has_weights else None)
            total = tf.reduce_sum(tf.sin(value))
        return value, *tape.gradient(total, sources, unconnected_gradients="zero")

    return step


def check_step(step, mode, args, error=2e-5):
    actual = traced(lambda *x: step(True, *x), mode, *args)(*args)
    for x, wanted in zip(actual, step(False, *args), strict=True):
        assert (x.dtype, x.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(x, wanted, 0, error * max(1, np.abs(wanted).max(initial=0)))


@pytest.mark.parametrize(
    "seed", [*range(21), *(pytest.param(x, marks=pytest.mark.slow) for x in range(21, 210))]
)
def test_values_and_gradients_are_the_unfused_ones(seed):
    rng, dtype = np.random.default_rng(seed), ["float32", "float64"][seed % 4 == 3]
    step = step_of(
        list(HEADS)[seed % 7],
        *rng.random(2) < 0.6,
        reduction=REDUCTIONS[seed % 5],
        label_smoothing=rng.choice([0, 0.2]),
        class_weight=[None, dict.fromkeys(range(9), 0) | {20: 3}][rng.integers(2)],
        dtype=dtype,
    )
    args = batch(seed, tuple(rng.integers(1, 7, 2)), dtype)
    check_step(
        step, ["graph", "dynamic", "xla"][seed % 3], args, 1e-4 if dtype == "float32" else 1e-11
    )


@pytest.mark.parametrize("mode", ["dynamic", "xla"])
def test_no_position_that_counts_and_no_position_at_all(mode):
    labels, *rest = batch(0)
    check_step(step_of("bias"), mode, [labels * 0 - 100, *rest])
    check_step(step_of("bias"), mode, batch(0, (0, 7)))


@pytest.mark.parametrize("how", ["outer tape", "tf.gradients", "forward mode"])
def test_other_ways_to_differentiate(how):
    labels, weights, _, *trained = batch(0)

    def derivative(fuse):
        def loss(*x):
            return Loss(True, -100, fuse=fuse)(labels, HEADS["bias"](*x), weights)

        def forward(*x):
            warnings.filterwarnings("ignore", ".*`ForwardAccumulator` needs the logits")
            with tf.autodiff.ForwardAccumulator(x, x) as accumulator:
                value = loss(*x)
            return [accumulator.jvp(value)]

        if how != "outer tape":
            inner = forward if how == "forward mode" else lambda *x: tf.gradients(loss(*x), x)
            return tf.function(inner, autograph=False)(*trained)
        with tf.GradientTape() as tape:
            tape.watch(trained)
            value = tf.function(loss, autograph=False)(*trained)
        return tape.gradient(value, trained)

    for pair in zip(derivative(True), derivative(False), strict=True):
        np.testing.assert_allclose(*pair, 0, 1e-5)


def test_a_second_derivative_is_refused():
    labels, _, _, x, w, _ = batch(0)

    @tf.function(autograph=False)
    def second(x):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                value = Loss(True, -100, fuse=True)(labels, x @ w)
            gradient = inner.gradient(value, x)
        return outer.gradient(gradient, x)

    with pytest.raises(NotImplementedError, match="no second derivative"):
        second(x)


def test_a_bad_label_raises_or_under_xla_gives_nan():
    labels, weights, *rest = batch(0)
    args = tf.where(labels == labels[0, 0], CLASSES, labels), weights * 0, *rest
    step = step_of("bias")
    with pytest.raises(tf.errors.InvalidArgumentError, match="y_true"):
        traced(lambda *x: step(True, *x), "graph", *args)(*args)
    value, _, of_matrix, *_ = traced(lambda *x: step(True, *x), "xla", *args)(*args)
    assert np.isnan(value) and np.isnan(of_matrix).all()


def language_model(fuse, tied=False, policy="float32", **options):
    keras.utils.set_random_seed(0)
    ids = keras.Input([None], dtype="int32")
    kind = getattr(layers, "ReversibleEmbedding", None) if tied else layers.Embedding
    if kind is None:
        pytest.skip("this Keras has no ReversibleEmbedding")
    embedding = kind(CLASSES, WIDTH, dtype=policy, **({"logit_soft_cap": 9} if tied else {}))
    hidden = layers.Dense(WIDTH, "tanh", dtype=policy)(embedding(ids) * 9)
    head = layers.Dense(CLASSES, "softmax", dtype=policy, name="head")
    model = keras.Model(ids, embedding(hidden, reverse=True) if tied else head(hidden))
    scores = [metrics.SparseCategoricalAccuracy(), metrics.Perplexity(tied)]
    options = {"optimizer": keras.optimizers.Adam(0.05), "metrics": scores} | options
    model.compile(loss=Loss(tied, 0, fuse=fuse), **options)
    return model


IDS = np.random.default_rng(0).integers(CLASSES, size=(20, 6), dtype=np.int32)
NEXT = IDS * 7 % 11


@pytest.mark.parametrize(
    ("tied", "xla"),
    [(False, False), pytest.param(True, False, marks=pytest.mark.slow), (True, True)],
)
def test_a_model_trains_to_the_same_perplexity(tied, xla, tmp_path):
    plain, fused = (language_model(fuse, tied, jit_compile=xla) for fuse in (False, True))
    fits = [x.fit(IDS, NEXT, 10, 12, shuffle=False, verbose=0).history for x in (plain, fused)]
    assert fits[1]["perplexity"][-1] < 3 and fits[1]["perplexity"][0] > 20
    for name, values in fits[0].items():
        np.testing.assert_allclose(fits[1][name], values, 2e-3, 0.011 * ("accuracy" in name))
    fused.save(tmp_path / "m.keras")
    assert keras.saving.load_model(tmp_path / "m.keras").loss.fuse


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_and_loss_scaling(policy):
    steps = []
    for fuse, own in ((False, "float32"), (True, policy)):
        optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(1.0), 2.0**12)
        before = (model := language_model(fuse, policy=own, optimizer=optimizer)).get_weights()
        model.train_on_batch(IDS, NEXT)
        steps.append([x - y for x, y in zip(model.get_weights(), before, strict=True)])
    for wanted, step in zip(*steps, strict=True):
        np.testing.assert_allclose(step, wanted, 0, 0.03 * np.abs(wanted).max())


def test_metrics_are_right_where_the_loss_passed_over_positions():
    weights, logs = np.float32(IDS % 3), []
    (trained := language_model(False)).fit(IDS, NEXT, 10, 2, verbose=0)
    for fuse in (False, True):
        kinds = [
            lambda: metrics.SparseCategoricalAccuracy(k=9),
            metrics.SparseCategoricalAccuracy,
            metrics.Perplexity,
            lambda: metrics.F1Score(CLASSES),
        ]
        lists = {name: [kind() for kind in kinds] for name in ("metrics", "weighted_metrics")}
        lists["metrics"].append(keras.metrics.SparseCategoricalCrossentropy(name="of_keras"))
        (model := language_model(fuse, **lists)).set_weights(trained.get_weights())
        logs.append(model.evaluate(IDS, NEXT, sample_weight=weights, verbose=0))
    assert logs[1] == pytest.approx(logs[0], 1e-5) and min(logs[0]) > 0


def ops_that_make_logits(function, *args):
    """Those that `function` needs, when it is traced for any batch."""
    graph = (
        tf.function(function, autograph=False)
        .get_concrete_function(*(tf.TensorSpec([None, None], x.dtype) for x in args))
        .graph
    )
    pending, live = [x.op for x in graph.outputs] + list(graph.control_outputs), set()
    while pending:
        if (op := pending.pop()) not in live:
            live.add(op)
            pending += [x.op for x in op.inputs] + op.control_inputs
    return [
        op.name for op in live if any(x.shape[2:] == [CLASSES] for x in op.outputs if x.shape.rank)
    ]


@pytest.mark.parametrize("tied", [False, True])
def test_no_op_that_a_step_needs_makes_the_logits(tied):
    for fuse in (True, False):
        (model := language_model(fuse, tied)).train_on_batch(IDS, NEXT)
        made = ops_that_make_logits(
            lambda x, y, m=model: m.train_step((x, y, x % 2)), *map(tf.constant, (IDS, NEXT))
        )
        assert bool(made) != fuse, made


def test_xla_has_no_buffer_for_the_logits():
    for fuse in (True, False):
        (model := language_model(fuse)).train_on_batch(IDS, NEXT)
        step = tf.function(model.train_step, jit_compile=True)
        text = step.experimental_get_compiler_ir((tf.constant(IDS), tf.constant(NEXT)))(
            "optimized_hlo"
        )
        assert bool(re.search(rf"\[(20,6|120),{CLASSES}\]|\[{120 * CLASSES}\]", text)) != fuse


def products_in(run):
    """How many kinds of matrix product the loop has, in the graphs that `run()` executes."""
    with context.collect_graphs(optimized=True) as graphs:
        run()
    nodes = [node for graph in graphs for node in graph.node if "MatMul" in node.op]
    return sum(bool(re.search(r"crossentropy/while/", node.name)) for node in nodes)


@needs_library
def test_only_blocks_that_count_run_and_only_the_gradients_that_are_needed():
    model = language_model(True)
    labels = np.where(np.arange(120).reshape(20, 6) % 12, 0, 1)  # Ten count.
    with tf.device("CPU"), counting() as ran:
        assert products_in(lambda: model.train_on_batch(IDS, labels)) == 3
    assert ran["CrossEntropy"] == ran["CrossEntropyGradient"] == ran["BestClass"] == 3
    with tf.device("CPU"), counting() as ran:
        assert products_in(lambda: model.test_on_batch(IDS, labels)) == 1
    assert "CrossEntropyGradient" not in ran
    model.get_layer("head").trainable = False
    model.compile("sgd", model.loss)
    assert products_in(lambda: model.train_on_batch(IDS, labels)) == 2


@pytest.mark.parametrize(
    ("after", "options", "message"),
    [
        (lambda x: tf.nn.relu(x, "odd"), {}, "op Relu 'odd'"),
        (lambda x: x * tf.reduce_max(x), {}, "op Mul"),
        (lambda x: x + x, {}, "op AddV2"),
        (tf.stop_gradient, {}, "op StopGradient"),
        (lambda x: tf.transpose(x, [0, 2, 1]), {"axis": 1}, "on axis 1"),
        (lambda x: x * 0, {"from_logits": False}, "`from_logits` is False"),
    ],
)
def test_other_logits_give_one_warning_and_the_unfused_loss(after, options, message):
    labels, _, _, x, w, _ = batch(0)
    loss = Loss(**{"from_logits": True, "ignore_class": -100, "fuse": True} | options)
    expected = loss(labels, after(x @ w))  # An eager call does not warn.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            result = tf.function(lambda x: loss(labels, after(x @ w)), autograph=False)(x)
    (warning,) = (str(x.message) for x in caught if "fuse" in str(x.message))
    assert message in warning and float(result) == pytest.approx(float(expected), 1e-5)


def test_two_replicas_take_the_step_of_one_device():
    script = """
        import numpy as np, tensorflow as tf
        import keras, warnings
        from tests.losses.test_fused import IDS, NEXT, language_model
        warnings.filterwarnings("error", "`fuse=True`")
        plain = language_model(False, optimizer=keras.optimizers.SGD(1.0))
        with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
            fused = language_model(True, optimizer=keras.optimizers.SGD(1.0))
        fused.set_weights(plain.get_weights())
        NEXT[:8] = 0
        logs = [x.fit(IDS, NEXT, 20, shuffle=False, verbose=0).history for x in (plain, fused)]
        np.testing.assert_allclose(*(list(x.values()) for x in logs), 1e-5)
        for pair in zip(plain.get_weights(), fused.get_weights()):
            np.testing.assert_allclose(*pair, 0, 1e-5)
        print("the same")
    """
    assert "the same" in run_on_two_cpus(script)
