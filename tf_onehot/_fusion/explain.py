"""`explain`: what the rewriter did with each encoder, or what its describer finds in the way."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .._runtime import switches
from .._runtime.marker import is_fused, read_marker
from .._runtime.tf_private import called_function, skip_autograph
from .describe import STOCK_ENCODERS, Describer, Description
from .encoders import describe_any, is_encoder
from .facts import inputs_of, live_ops
from .inline import CALLS
from .products import MATMULS, find_products, obstacle, transposes

_BODIES = ("f", "then_branch", "else_branch", "body", "branches")
_LEAVES = (
    "it leaves its branch, its loop, or a function that is compiled or has a custom gradient: "
    "put the `Dense` in there with it"
)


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


def _is_a_tokenizers(op: tf.Operation) -> bool:
    """`tf.strings.split` counts the tokens of each row with a bincount, and sums those up."""
    return op.type == "DenseBincount" and any(x.type == "Cumsum" for x in op.outputs[0].consumers())


class _Explainer:
    """Reads one graph. `layers` has the class of each Keras layer, by its name."""

    def __init__(self, graph: tf.Graph, layers: Mapping[str, str]) -> None:
        self._graph, self._layers = graph, layers
        self._describer, self._live = Describer(describe_any), live_ops(graph)
        # This also tells the describer the widths that only a product shows.
        self._products = list(find_products(graph.get_operations(), self._describer))

    def records(self, scope: str = "") -> Iterator[Record]:
        for op in self._graph.get_operations():
            call, is_live, name = read_marker(op), op in self._live, scope + op.name
            if call and call.name == "TfOnehot>Product" and is_live and not is_fused(op):
                yield Record(name, call.inputs[0].shape[0], True)  # From `OneHotDense`.
            elif is_encoder(op) and (is_live or is_fused(op)) and not _is_a_tokenizers(op):
                own = self._describer.describe(op.outputs[0])
                width = own.width if own else op.outputs[0].shape[-1:].num_elements()
                reason = self._why_not_fused(op) if is_live else ""
                yield Record(name, width, not reason, reason)
            elif is_live and (op.type in CALLS or op.type.endswith(("If", "While", "Case"))):
                for value in (op.node_def.attr[x] for x in _BODIES if x in op.node_def.attr):
                    for function in value.list.func or [value.func]:
                        body = called_function(op, function.name)[0]
                        yield from _Explainer(body, self._layers).records(f"{name}/")

    def _reader(self, op: tf.Operation) -> str:
        """The innermost layer that made `op`, or else its type. Scopes may end in a number."""
        for scope in reversed(op.name.split("/")[:-1]):
            for name in (scope, re.sub(r"_\d+$", "", scope), re.sub(r"(_\d+)+$", "", scope)):
                if name in self._layers:
                    return f"a {self._layers[name]} layer"
        return f"a {op.type}"

    def _ends(self, encoder: tf.Operation) -> Iterator[str | tuple[tf.Operation, Description]]:
        """Each live use of its encoding: a product that could be fused, or what is in the way."""
        pending, seen = [encoder.outputs[0]], set()
        while pending:
            if (x := pending.pop()).ref() in seen:
                continue
            seen.add(x.ref())
            if not isinstance(encoding := self._describer.verdict(x), Description):
                remedy = "put the `Dense` right after the encoder"
                yield encoding or f"{self._reader(x.op)} reads it: {remedy}"
                continue
            if any(x is each for each in self._graph.outputs):
                yield _LEAVES
            for op in x.consumers():
                places = [i for i, each in enumerate(inputs_of(op)) if each is x]
                if op not in self._live or not places or op.type in ("Shape", "ShapeN", "Size"):
                    continue
                if op.type in MATMULS and places == [0]:
                    yield obstacle(op, encoding) or (op, encoding)
                elif call := read_marker(op):
                    yield f"{call.name} reads it: give that the ids instead"
                elif op.type in CALLS or op.type.endswith(("If", "While", "Case")):
                    yield _LEAVES
                elif not op.outputs:
                    yield f"{self._reader(op)} reads it"
                else:
                    pending += [op.outputs[i if op.type == "IdentityN" else 0] for i in places]

    def _why_not_fused(self, encoder: tf.Operation) -> str:
        ends = list(self._ends(encoder))
        if reason := next((end for end in ends if isinstance(end, str)), None):
            return "its product is fused, but " * is_fused(encoder) + reason
        if not switches.current.fuse:
            return "fusion is off: unset TF_ONEHOT_FUSE"
        if encoder.type in STOCK_ENCODERS and not switches.current.fuse_stock:
            return "it is TensorFlow's own: call `tf_onehot.accelerate(fuse=True)` first"
        products = [end for end in ends if not isinstance(end, str)]
        return self._why_left(*products[0]) if products else "only its shape is read"

    def _why_left(self, matmul: tf.Operation, encoding: Description) -> str:
        """For a product that has no obstacle."""
        width, least = encoding.width, encoding.cost.least_width(matmul.inputs[1].shape[-1])
        if width < least:
            return f"a plain product is as fast at a width of {width:,}, under {least:,}"
        if width >= 2**31:
            return "it is 2**31 wide or more: split it"
        if transposes(matmul)[0] and all(each.matmul is not matmul for each in self._products):
            return "its product has a result for each batch: reshape both sides to rank 2"
        if encoding.dropouts:
            return (
                "its dropout's mask is needed elsewhere, as by a Jacobian: give each reader a "
                "dropout of its own, outside `recompute_grad` and `remat`"
            )
        return (
            "it was traced or saved unfused: call it inside a `tf.function`, or trace or export it "
            "again"
        )


def _layer_classes(model: Any) -> dict[str, str]:
    """By name: the layers of any model, and Keras's own under their default names."""
    classes = {re.sub(r"(?<=[a-z])(?=[A-Z])", "_", x).lower(): x for x in dir(keras.layers)}
    pending = list(getattr(model, "layers", ()))
    while pending:
        if inner := getattr(layer := pending.pop(), "layers", None):
            pending += inner
        else:
            classes[layer.name] = type(layer).__name__
    return classes


def _as_argument(x: Any) -> Any:
    return tf.constant(x) if isinstance(x, np.ndarray) and x.dtype.kind in "biuf" else x


def _trace(function: Callable[..., Any], inputs: tuple[Any, ...]) -> tf.Graph:
    if isinstance(function, tf.types.experimental.ConcreteFunction):
        return function.graph  # A loaded signature, which runs as it was saved.
    is_model, specs = isinstance(function, keras.Model), ()
    arguments = tf.nest.map_structure(_as_argument, inputs)
    if len(inputs) == 1 and isinstance(inputs[0], tf.data.Dataset):
        spec, arguments = inputs[0].element_spec, ()
        specs = spec if type(spec) is tuple else (spec,)
        specs = specs[:1] if isinstance(function, keras.layers.Layer) else specs  # Not the labels.
    elif is_model and len(inputs) == 1 and isinstance(batch := arguments[0], list):
        is_one = not any(map(tf.is_tensor, tf.nest.flatten(batch)))
        arguments = (tf.constant(batch),) if is_one else arguments

    def call(*batch: Any) -> Any:
        return function(*arguments, *batch, **({"training": True} if is_model else {}))

    traced = tf.function(call, autograph=not isinstance(function, keras.layers.Layer))
    return traced.get_concrete_function(*specs).graph


@skip_autograph
def explain(model_or_function: Callable[..., Any], *inputs: Any) -> Report:
    """Says which encoders are fused into their products, and why the others are not.

    It traces the call, a Keras model's as in training, and runs nothing.

    >>> model = keras.Sequential([tf_onehot.layers.OneHot(1000), keras.layers.Dense(1)])
    >>> [(each.width, each.fused) for each in tf_onehot.explain(model, [7, 999])]
    [(1000, True)]

    Args:
        model_or_function: A Keras model or layer, or a function, such as a loaded one.
        *inputs: A batch for the model, or the function's arguments, or a `tf.data.Dataset` of them.

    Returns:
        A list that prints as a table, with a record for each encoder, Keras's included. That
        has a `name`, a `width`, whether it is `fused`, and a `reason`. The reason says what is in
        the way, and is empty if the encoder is fused.
    """
    if not callable(model_or_function):
        raise TypeError(
            "`model_or_function` must be callable, as a loaded model's `serve` is, "
            f"got {type(model_or_function).__name__}"
        )
    graph = _trace(model_or_function, inputs)
    return Report(_Explainer(graph, _layer_classes(model_or_function)).records())
