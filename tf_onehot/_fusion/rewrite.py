"""The rewriter. It sees each traced body once its gradients and control edges are in place.

Three things keep an encoding, or a tensor of its size, alive: its products, the readers of its
shape, and its own gradient. New ops are only added at first, so that every description stays
true. Then the readers move over, new ones included. What they read before stays in the graph,
dead unless something else reads it.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

import tensorflow as tf

from .._args.inputs import HALVES, sum_type
from .._product.parts import Part
from .._product.product import product, transposed_product
from .._product.rows import row_gradient
from .._runtime import switches
from .._runtime.constants import constant
from .._runtime.marker import mark_fused, read_marker, set_marker_attr
from .._runtime.tf_private import move_readers, on_each_trace, stop_recording
from . import narrow
from .describe import Describer
from .dropout import may_be_drawn_again
from .encoders import is_encoder, make_describer
from .facts import has_custom_gradient, live_ops, scalar
from .inline import inline_calls
from .products import MATMULS, Product, products_to_fuse, transposes
from .requests import requests_for
from .reshape import weighted

# A matrix with up to this many rows is taken to be smaller than the batch's product, and so
# cheaper to scale.
_FEW_ROWS = 1024


def _is_cast(op: tf.Operation, source: Sequence[tf.DType], target: Sequence[tf.DType]) -> bool:
    if op.type != "Cast" or op.get_attr("Truncate") or has_custom_gradient(op):
        return False
    return op.inputs[0].dtype in source and op.outputs[0].dtype in target


def _uncast(matrix: tf.Tensor) -> tf.Tensor:
    """Mixed precision casts a whole matrix, of which only the rows that are read matter."""
    return matrix.op.inputs[0] if _is_cast(matrix.op, [tf.float32], HALVES) else matrix


def _casts_back(gradient: tf.Tensor, shape: tf.TensorShape) -> Iterator[tf.Tensor]:
    """The gradients of that cast, for a matrix of this shape."""
    for reader in gradient.consumers():
        if _is_cast(reader, HALVES, [tf.float32]):
            yield reader.outputs[0]
        elif reader.type == "Reshape" and reader.outputs[0].shape.rank == 2:
            yield from (x for x in _casts_back(reader.outputs[0], shape) if x.shape == shape)


def _unscaled(parts: list[Part], dtype: tf.DType) -> tuple[list[Part], float]:
    """The parts with a scale of 1, and the factor that they then lack."""
    # In float16, a sum or an upstream gradient might overflow before or after it is scaled.
    if len({part.scale for part in parts}) == 1 and dtype != tf.float16:
        return parts, parts[0].scale
    return [part if part.scale == 1 else weighted(part, sum_type(dtype)) for part in parts], 1


class _Plan:
    """What is to stand in for which tensors."""

    def __init__(self, graph: tf.Graph, live: set[tf.Operation], describer: Describer) -> None:
        self._graph, self._live, self._describer = graph, live, describer
        self._ops = [op for op in graph.get_operations() if op in live]
        self.moves: dict[object, tf.Tensor] = {}
        # A product that is not read may still have a gradient.
        self.products = products_to_fuse(graph, describer)
        self.fused = frozenset().union(*(each.encoding.ops for each in self.products))
        self.dropouts = {x.mask: x for each in self.products for x in each.encoding.dropouts}
        for each in (each for each in self.products if each.result.op in live):
            with self._in_place_of(each.matmul, each.result.op, *each.encoding.ops):
                (self._transposed_product if each.is_gradient else self._product)(each)
        self._answer_shapes()
        self._narrow_gradients()

    @contextlib.contextmanager
    def _in_place_of(self, op: tf.Operation, *others: tf.Operation) -> Iterator[None]:
        """New ops go on the device of `op`, and after whatever any of these waits for."""
        waits = sorted(
            {x for old in (op, *others) for x in old.control_inputs}, key=lambda x: x.name
        )
        with contextlib.ExitStack() as scopes:
            scopes.enter_context(self._graph.name_scope(f"{op.name}_fused"))
            if op.device:
                scopes.enter_context(self._graph.device(op.device))
            if waits:
                scopes.enter_context(self._graph.control_dependencies(waits))
            yield

    def _move(self, old: tf.Tensor, new: tf.Tensor) -> None:
        new = tf.cast(new, old.dtype)
        new.set_shape(old.shape)
        self.moves[old.ref()] = new

    def _product(self, found: Product) -> None:
        matrix, (parts, faults) = _uncast(found.other), found.encoding.make()
        parts, scale = _unscaled(parts, matrix.dtype)
        if scale != 1 and found.encoding.width <= _FEW_ROWS:
            matrix, scale = matrix * constant(scale, matrix.dtype), 1
        result = product(parts, matrix, found.result.shape, faults)
        mark_fused(result.op)
        self._move(found.result, result if scale == 1 else result * constant(scale, result.dtype))

    def _transposed_product(self, found: Product) -> None:
        casts = list(_casts_back(found.result, found.matrix_shape))
        parts, faults = found.encoding.make()
        upstream = tf.cast(found.other, tf.float32) if casts else found.other
        parts, scale = _unscaled(parts, upstream.dtype)
        scaled = upstream if scale == 1 else upstream * constant(scale, upstream.dtype)
        if scale != 1 and found.encoding.width <= _FEW_ROWS:
            result = transposed_product(parts, upstream, faults) * constant(scale, upstream.dtype)
        else:
            result = transposed_product(parts, scaled, faults)
        for old in (found.result, *casts):
            self._move(old, result)
            for request in requests_for(old):
                rows = row_gradient(parts, scaled, faults)
                for pair in zip(request.outputs, rows, strict=True):
                    self._move(*pair)

    def _answer_shapes(self) -> None:
        for op in self._ops:
            if op.type not in ("Shape", "ShapeN", "Size"):
                continue
            encodings = [
                self._describer.describe(x) if x.op in self.fused else None for x in op.inputs
            ]
            for x, old, encoding in zip(op.inputs, op.outputs, encodings, strict=True):
                if not any(encodings):
                    break
                with self._in_place_of(op):
                    shape = (
                        tf.cast(encoding.shape(), old.dtype) if encoding else tf.shape(x, old.dtype)
                    )
                    self._move(old, tf.reduce_prod(shape) if op.type == "Size" else shape)

    def _narrow_gradients(self) -> None:
        matrices = {x.other.ref(): x.encoding.width for x in self.products if not x.is_gradient}
        known: dict[object, narrow.Gradient] = {}
        followed: set[tf.Operation] = set()
        for op in self._ops:
            if (
                op.type in MATMULS
                and transposes(op) == (False, True)
                and op.inputs[1].ref() in matrices
            ):
                upstream, matrix = op.inputs
                known[op.outputs[0].ref()] = narrow.begin(
                    upstream, _uncast(matrix), matrices[matrix.ref()]
                )
            elif (
                not known or not any(x.ref() in known for x in op.inputs) or has_custom_gradient(op)
            ):
                continue
            elif _gathers_cells(op) and op.inputs[0].ref() in known:
                with self._in_place_of(op):
                    self._move(
                        op.outputs[0],
                        known[op.inputs[0].ref()].at(op.inputs[1], op.outputs[0].dtype),
                    )
                followed.add(op)
            elif not op.control_inputs:
                described = {x.ref(): narrow.follow(x, known, self.dropouts) for x in op.outputs}
                if described and all(described.values()):
                    known |= {key: each for key, each in described.items() if each}
                    followed.add(op)
        outputs = {x.ref() for x in self._graph.outputs}
        for key, gradient in known.items():
            x = key.deref()  # type: ignore[attr-defined]
            is_read = key in outputs or any(
                op in self._live and op not in followed for op in x.consumers()
            )
            # A gradient that passed a dropout must have our mask, even if it is whole.
            is_other = gradient.is_cut or any(term.masks for term in gradient.terms)
            if is_read and is_other and gradient.shape:
                with self._in_place_of(x.op):
                    self._move(x, gradient.whole(x.dtype))


def _gathers_cells(op: tf.Operation) -> bool:
    if op.type != "GatherV2" or op.get_attr("batch_dims"):
        return False
    return op.inputs[0].shape.rank == op.inputs[1].shape.rank == 1 and scalar(op.inputs[2]) == 0


def _unfusable(graph: tf.Graph, plan: _Plan) -> set[tf.Operation]:
    """The dropouts whose own mask would still be used, and would then disagree with ours."""
    masks = set(plan.dropouts)
    return masks & live_ops(graph, plan.moves) if masks and not may_be_drawn_again(graph) else masks


def worth_fusing(graph: tf.Graph) -> list[Product]:
    """The products that `rewrite` is going to fuse, unless a dropout's own mask is read."""
    has_encoder = switches.current.fuse and any(map(is_encoder, graph.get_operations()))
    return products_to_fuse(graph, make_describer()) if has_encoder else []


def rewrite(graph: tf.Graph) -> None:
    """Fuses the encodings of a function's body into their products."""
    if switches.current.fuse:
        with graph.as_default(), stop_recording():
            inline_calls(graph)
    if not worth_fusing(graph):
        return

    ops = graph.get_operations()
    live, unfusable = live_ops(graph), set()
    with graph.as_default(), stop_recording():
        plan = _Plan(graph, live, make_describer())
        while more := _unfusable(graph, plan):
            unfusable |= more
            plan = _Plan(graph, live, make_describer(unfusable))
        if any(map(has_custom_gradient, ops)):  # A custom gradient may read an encoding later.
            plan.moves |= {op.outputs[0].ref(): x.whole() for op, x in plan.dropouts.items()}
    move_readers(graph, plan.moves)
    for op in filter(is_encoder, plan.fused):
        mark_fused(op)
    _skip_size_checks(live if plan.moves else ())


def _skip_size_checks(ops: Iterable[tf.Operation]) -> None:
    """Grouping sparse ids first refuses a result that is too large, which may not be written."""
    for op in ops:
        if (call := read_marker(op)) and call.name == "TfOnehot>GroupByRow":
            set_marker_attr(op, "row_bytes", tf.compat.v1.AttrValue(i=0))


on_each_trace(rewrite)
