"""Checks that raise TensorFlow's own errors, eagerly and in graphs.

XLA, TFLite and ONNX drop assertions. So `require` alone suits only a mistake that fails there
anyway. `Checks` turns what it would have refused into NaN, and `require_or_fail` makes those
runtimes fail by other means.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .._runtime.callers import is_for_onnx
from .._runtime.constants import constant
from .._runtime.nans import with_nans
from .._runtime.tf_private import is_compiling

MAX_RANK = 254  # TensorFlow's.
_MAX_ENTRIES_SHOWN = 32

Message = Callable[[], Sequence[Any]]
Check = Callable[[tf.Tensor, Message, tf.Tensor], tf.Tensor]


def _as_text(part: Any) -> str:
    value = part.numpy() if tf.is_tensor(part) else part
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    return text.replace("\0", "\\x00")


def require(ok: tf.Tensor, message: Message, value: tf.Tensor) -> tf.Tensor:
    """Returns `value`, or raises InvalidArgumentError unless `ok`.

    `message` gives strings and tensors. Eagerly it is called only on failure; in a
    graph its tensors are computed on every run.
    """
    if tf.executing_eagerly():
        if ok:
            return value
        raise tf.errors.InvalidArgumentError(None, None, " ".join(map(_as_text, message())))
    return require_each([ok], [message()], value)


def require_each(
    oks: Sequence[tf.Tensor], messages: Sequence[Sequence[Any]], value: tf.Tensor
) -> tf.Tensor:
    """`require`, for many conditions that each have a message."""
    checks = []
    for ok, message in zip(oks, messages, strict=True):
        if tf.executing_eagerly():
            require(ok, functools.partial(list, message), value)
            continue
        # tf.Assert would add a cond, which costs more and which converters handle worse.
        data = [constant(part) if isinstance(part, str) else part for part in message]
        checks.append(tf.raw_ops.Assert(condition=ok, data=data, summarize=_MAX_ENTRIES_SHOWN))
    with tf.control_dependencies(checks):
        return tf.identity(value)


def require_or_fail(
    ok: tf.Tensor, message: Message, value: tf.Tensor, *, for_xla: str
) -> tf.Tensor:
    """`require`, which also fails in TFLite and ONNX. In a graph, integers come back as int64.

    XLA cannot fail at run time, so it must not compile this. `for_xla` says what it would take.
    """
    value = require(ok, message, value)
    if tf.executing_eagerly():
        return value
    if is_compiling():
        raise ValueError(f"XLA drops checks, so there {for_xla}, or use `jit_compile=False`")
    # This sum of one number is an op that XLA lacks, in case the graph is compiled later.
    failed = tf.reshape(~ok, [1])
    zero = tf.cast(failed & ok, tf.int64)  # ONNX Runtime 1.23 fails on a constant.
    place = tf.math.segment_sum(tf.cast(failed, tf.float32), zero, "a_check_that_xla_would_drop")
    place = tf.cast(tf.reshape(place, []), tf.int32)
    # The converters' runtimes refuse a place past the end. A GPU cannot gather most integers.
    wide = tf.cast(value, tf.int64) if value.dtype.is_integer else value
    return tf.gather(tf.expand_dims(wide, 0), place)


def refuse_onnx(subject: str, remedy: str) -> None:
    """For what no ONNX op computes. The converter would write a file that does not load."""
    if is_for_onnx():
        raise NotImplementedError(
            f"{subject} cannot be converted to ONNX, which has no op for it: {remedy}, or export "
            "a SavedModel"
        )


class Checks:
    """The run-time checks of one call, whose result has this `dtype`.

    Where assertions are dropped, `nan_where_failed` gives NaN for what they would have refused.
    A result that has no place for NaN is checked by `require_or_fail` instead.
    """

    def __init__(self, dtype: tf.DType = tf.float32, sparse: bool = False) -> None:
        self._dtype, self._sparse = dtype, sparse
        self._faults: list[Callable[[], tf.Tensor]] = []

    def require(self, ok: tf.Tensor, message: Message, value: tf.Tensor) -> tf.Tensor:
        """A check of the whole call."""
        return self.of_rows(lambda: ~ok)(ok, message, value)

    def of_rows(self, faults: Callable[[], tf.Tensor]) -> Check:
        """A check that spoils the result only where `faults()`, which broadcasts to it."""
        if self._sparse or not (self._dtype.is_floating or self._dtype.is_complex):
            got = "`sparse=True`" if self._sparse else self._dtype.name
            rule = f"a result that is checked, as by `strict`, must be able to hold NaN, got {got}"
            return functools.partial(require_or_fail, for_xla=f"{rule}: ask for a dense float one")
        if not tf.executing_eagerly():
            self._faults.append(faults)
        return require

    def faults(self) -> tf.Tensor | None:
        """Where any check failed, if one can have been dropped."""
        each = [faults() for faults in self._faults]
        return functools.reduce(tf.logical_or, each) if each else None

    def nan_where_failed(self, result: tf.Tensor) -> tf.Tensor:
        return with_nans(result, self.faults())


def require_countable(shape: tf.TensorShape) -> None:
    """Refuses a static shape that no tensor can have, on which Grappler would abort."""
    sizes = shape.as_list() if shape.rank else []
    counts = itertools.accumulate((size for size in sizes if size is not None), operator.mul)
    if len(sizes) > MAX_RANK or any(count >= 2**63 for count in counts):
        problem = f"a result of shape {sizes} has too many dimensions or elements for a tensor"
        raise tf.errors.InvalidArgumentError(None, None, problem)


def all_equal(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Whether two vectors have the same length and entries."""
    common = tf.minimum(tf.size(a), tf.size(b))
    same = tf.reduce_all(tf.equal(a[:common], b[:common]))
    return tf.equal(tf.size(a), tf.size(b)) & same
