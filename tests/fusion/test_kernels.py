"""The fused ops themselves, as a damaged marker might call them."""

import hypothesis
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import strategies as st

from tests.support import run_python
from tf_onehot._runtime.library import ops

IDS, ONES = tf.constant([[0, 2], [1, 1]]), tf.ones([2, 2])
WIDEST = 2**31 - 1


def wide(values):
    return tf.constant(values, tf.int64)


@pytest.mark.parametrize(
    ("steps", "inputs", "message"),
    [
        ([], [IDS], "one encoding"),
        ([""], [IDS], "known name"),
        (["two_hot -1 2"], [IDS], "known name"),
        (["one_hot 2"], [IDS], "known name"),
        (["one_hot -1 two"], [IDS], "known name"),
        (["one_hot -1 2"], [IDS, IDS], "one encoding"),
        (["one_hot -1 2"] * 2, [IDS], "one encoding"),
        (["one_hot -1 2"] * 2, [IDS, IDS], "one encoding"),
        (["one_hot -1 2", "concat 2 -1"], [IDS], "known name"),
        (["one_hot -1 2", "one_hot -1 2", "concat 2 -1"], [IDS, IDS[0]], "cannot concatenate"),
        (["one_hot -1 -2"], [IDS], "`depth` must be in"),
        (["columns -1 2"], [IDS], "one column for each"),
        ([f"columns -1 {WIDEST} 9"], [IDS], "under 2.31 wide"),
        (["bags -1 2 1 1 0"], [IDS[0], wide([0, 3, 2])], "`row_splits` must rise"),
        (["bags -1 2 1 1 0"], [IDS[0], IDS[0]], "must be int64"),
        (["bags -1 2 1 0 1"], [IDS, ONES[0]], "`weights` must have the shape"),
        (["bags -1 2 1 0 1"], [IDS, IDS], "`weights` must be floats"),
        (["numeric 2"], [IDS], "must be floats"),
        (["numeric 3"], [ONES], "must be 3 wide"),
        (["one_hot -1 3"], [IDS[:, :1]], "size-incompatible"),
    ],
)
@pytest.mark.parametrize("op", [ops.tf_onehot_product, ops.tf_onehot_product_gradient])
def test_bad_input_gets_an_error(op, steps, inputs, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        op(ONES, inputs, steps)


def test_a_gradient_too_large_is_an_error():
    with pytest.raises(tf.errors.ResourceExhaustedError):
        ops.tf_onehot_product_gradient(tf.ones([2, 2**20]), [IDS[0]], [f"one_hot -1 {WIDEST}"])


TENSORS = [IDS, IDS[0], IDS[:0], IDS[0, 0], ONES, ONES[0], ONES[:, :0], ONES[0, 0], IDS > 0]
TENSORS += [
    wide([0, 1, 2]),
    wide([-1, 2]),
    wide([-1, 1, 4]),
    wide([0, 2**62]),
    tf.zeros([2**40, 0]),
]
NUMBERS = st.sampled_from([2, 1, 0, -1, 4, 19, 2**63 - 1, -(2**63)])
# How many numbers and tensors each step takes.
FORMS = {
    "one_hot": (2, 1),
    "columns": (3, 1),
    "bags": (5, 3),
    "numeric": (1, 1),
}


@st.composite
def encodings(draw):
    steps, inputs, width = [], [], 0
    for name in draw(st.lists(st.sampled_from(list(FORMS)), min_size=1, max_size=2)):
        numbers = [draw(NUMBERS) for _ in range(FORMS[name][0])]
        count = 1 + sum(map(bool, numbers[3:])) if name == "bags" else FORMS[name][1]
        steps.append(" ".join(map(str, [name, *numbers])))
        inputs += [draw(st.sampled_from(TENSORS)) for _ in range(count)]
        width += sum(numbers[name != "numeric" : 3 if name == "columns" else 2])
    return steps + ["concat 2 -1"] * (len(steps) > 1), inputs, min(max(width, 0), 99)


@hypothesis.settings(max_examples=1000)
@hypothesis.given(encodings())
def test_any_steps_give_an_error_or_products_that_agree(encoding):
    steps, inputs, width = encoding
    try:
        forward = ops.tf_onehot_product(tf.ones([width, 1]), inputs, steps)
    except (tf.errors.InvalidArgumentError, tf.errors.ResourceExhaustedError):
        return
    backward = ops.tf_onehot_product_gradient(tf.ones_like(forward), inputs, steps)
    assert np.sum(forward) == np.sum(backward)


def test_results_are_the_same_bits_on_1_and_8_threads():
    script = """
        import hashlib, sys, numpy as np, tensorflow as tf
        tf.config.threading.set_intra_op_parallelism_threads(int(sys.argv[1]))
        from tests.fusion.support import trace, with_gradients
        from tf_onehot import kernel_runs, multi_hot, one_hot_columns
        rng = np.random.default_rng(0)
        shapes = (30000, 2), (1602, 24)
        args = [rng.zipf(1.5, (30000, 3)), *(np.float32(rng.normal(size=s)) for s in shapes)]

        def model(x, numeric, matrix):
            parts = [one_hot_columns(x, [400] * 3), multi_hot(x, 400, counts=True), numeric]
            return tf.square(tf.stop_gradient(tf.concat(parts, 1)) @ matrix)

        args = list(map(tf.constant, args))
        results = trace(with_gradients(model), args)(*args)
        assert kernel_runs()["TfOnehot>ProductGradient"] == 1
        print("digest", hashlib.sha256(b"".join(x.numpy().tobytes() for x in results)).hexdigest())
    """
    digests = {run_python(script, count).split("digest")[1][:65] for count in (1, 8)}
    assert len(digests) == 1
