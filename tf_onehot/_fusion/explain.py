"""`explain`: what the rewriter did with each encoder, or what its describer finds in the way."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .._runtime import library, switches
from .._runtime.marker import is_fused, read_marker
from .._runtime.tf_private import is_stateful, skip_autograph
from . import hook
from .describe import Describer, Description
from .encoders import STOCK, describe_any, is_encoder
from .facts import inputs_of, reach
from .inline import Inlined
from .products import MATMULS, find_products, obstacle, transposes
from .rewrite import gains

_ONLY_THE_PASS = "only on a CPU without XLA, in a process with this package and its library"


@dataclasses.dataclass(frozen=True)
class Record:
    """One encoder. `width` is None if that is not known while tracing."""

    name: str
    width: int | None
    fused: bool
    reason: str = ""


class Report(list[Record]):
    """A list that prints as a table."""

    def __repr__(self) -> str:
        if not self:
            return "no encoders"
        rows = [("name", "width", "fused", "reason")]
        rows += [
            (x.name, f"{x.width:,}" if x.width else "?", "yes" if x.fused else "no", x.reason)
            for x in self
        ]
        names, widths = (max(len(row[i]) for row in rows) for i in (0, 1))
        return "\n".join(f"{a:{names}}  {b:>{widths}}  {c:5}  {d}".rstrip() for a, b, c, d in rows)


class _Judge:
    def __init__(self, copy: Inlined) -> None:
        self._copy, self._describer = copy, Describer(describe_any)
        self._outputs = {x.ref() for x in copy.outputs}
        self._live = reach(
            [*(x.op for x in copy.outputs), *filter(is_stateful, copy.graph.get_operations())]
        )
        for op in copy.graph.get_operations():
            if op.type in MATMULS and not any(transposes(op)) and op.inputs[1].shape.rank == 2:
                self._describer.describe(op.inputs[0], op.inputs[1].shape[0])

    def records(self) -> Iterator[Record]:
        scopes = self._copy.scopes
        live_scopes = set(map(scopes.get, self._live))
        for op in (op for op, scope in scopes.items() if scope in live_scopes):
            call = read_marker(op)
            if call and call.name == "TfOnehot>Product" and op in self._live and not is_fused(op):
                yield Record(op.name, call.inputs[0].shape[0], True)  # As of `OneHotDense`.
            elif is_encoder(op) and (op in self._live or is_fused(op)):
                own = self._describer.describe(op.outputs[0])
                width = own.width if own else op.outputs[0].shape[-1:].num_elements()
                yield Record(op.name, width, *self._verdict(op))

    def _ends(self, encoder: tf.Operation) -> Iterator[str | tuple[tf.Operation, Description]]:
        """Each live use of its encoding: a product that could be fused, or what is in the way."""
        pending, seen = [encoder.outputs[0]], set()
        while pending:
            if (x := pending.pop()).ref() in seen:
                continue
            seen.add(x.ref())
            if not isinstance(encoding := self._describer.verdict(x), Description):
                yield encoding or f"a {x.op.type} reads it: put the `Dense` right after the encoder"
                continue
            if x.ref() in self._outputs:
                yield "it leaves its function, branch or loop: put the `Dense` in there with it"
            for op in x.consumers():
                places = [i for i, each in enumerate(inputs_of(op)) if each is x]
                if op not in self._live or not places or op.type in ("Shape", "ShapeN", "Size"):
                    continue
                if op.type in MATMULS and places == [0]:
                    yield obstacle(op, encoding) or (op, encoding)
                elif call := read_marker(op):
                    yield f"{call.name} reads it: give that the ids instead"
                else:
                    pending += (
                        [op.outputs[i] for i in places]
                        if op.type == "IdentityN"
                        else op.outputs[:1]
                    )
                    if not op.outputs:
                        yield f"a {op.type} reads it"

    def _verdict(self, encoder: tf.Operation) -> tuple[bool, str]:
        if encoder not in self._live:
            return True, ""
        ends = list(self._ends(encoder))
        if reason := next((end for end in ends if isinstance(end, str)), None):
            return False, "its product is fused, but " * is_fused(encoder) + reason
        if not switches.current.fuse:
            return False, "fusion is off: unset TF_ONEHOT_FUSE"
        if encoder.type in STOCK and not switches.current.fuse_plain:
            return False, "it is stock: call `tf_onehot.accelerate(fuse=True)` first"
        products = [end for end in ends if not isinstance(end, str)]
        if not products:
            return False, "only its shape is read"
        return min(self._for_the_pass(*each) for each in products)

    def _for_the_pass(self, matmul: tf.Operation, encoding: Description) -> tuple[bool, str]:
        """For a product that the rewriter left."""
        least = encoding.load.least_width_for_kernels()
        if encoding.width < least:
            return (
                False,
                f"a plain product is as fast at a width of {encoding.width:,}, under {least:,}",
            )
        if encoding.width >= 2**31:
            return False, "it is 2**31 wide or more: split it"
        if not gains(encoding):
            cause = f"elsewhere it would gain from a width of {encoding.load.least_width():,}"
        elif len({self._copy.scopes[op] for op in (matmul, *encoding.ops)}) > 1:
            cause = "for every runtime, trace it and its product in one function"
        elif not any(find_products([matmul], self._describer)):
            cause = "for every runtime, reshape both sides of a transposed product to rank 2"
        elif not hook.is_installed:
            cause = "this TensorFlow does not let us rewrite a graph as it is traced"
        elif encoding.dropouts:
            cause = (
                "its dropout's mask is needed elsewhere: give each reader a dropout of its own, "
                "outside `recompute_grad` and `remat`"
            )
        else:
            cause = (
                "it was traced before fusion was on: for every runtime, trace or export it again"
            )
        # The pass does not see through these.
        if any(op.type in ("Mul", "SelectV2", "EnsureShape") for op in encoding.ops):
            return False, cause.removeprefix("elsewhere ")
        has_pass = library.ops is not None and matmul not in self._copy.compiled
        return has_pass, f"{_ONLY_THE_PASS}; {cause}"


def _as_argument(x: Any) -> Any:
    return tf.constant(x) if isinstance(x, np.ndarray) and x.dtype.kind in "biuf" else x


@skip_autograph
def explain(model_or_function: Callable[..., Any], *inputs: Any) -> Report:
    """Says which encoders are fused into their products, and why the others are not.

    It traces the call, a Keras model's as in training, and runs nothing.

    >>> model = keras.Sequential([tf_onehot.layers.OneHot(1000), keras.layers.Dense(1)])
    >>> [(each.width, each.fused) for each in tf_onehot.explain(model, [7, 999])]
    [(1000, True)]

    Args:
        model_or_function: A Keras model or layer, or a function, such as a loaded one.
        *inputs: A batch for the model, or the function's arguments.

    Returns:
        A list that prints as a table, with a record for each encoder, stock ones included. That
        has a `name`, a `width`, whether it is `fused`, and a `reason`. The reason is empty if it
        is fused in every runtime. Otherwise it says where it is, or what is in the way.
    """
    if not callable(model_or_function):
        raise TypeError(
            "`model_or_function` must be callable, as a loaded model's `serve` is, "
            f"got {type(model_or_function).__name__}"
        )
    arguments = tf.nest.map_structure(_as_argument, inputs)
    is_layer = isinstance(model_or_function, keras.layers.Layer)
    options = {"training": True} if isinstance(model_or_function, keras.Model) else {}
    if options and len(arguments) == 1 and isinstance(arguments[0], list):
        batch = arguments[0]
        is_one = not any(map(tf.is_tensor, tf.nest.flatten(batch)))
        arguments = (tf.constant(batch),) if is_one else arguments

    def call() -> Any:
        return model_or_function(*arguments, **options)

    traced = tf.function(call, autograph=not is_layer).get_concrete_function()
    return Report(_Judge(Inlined(traced.graph)).records())
