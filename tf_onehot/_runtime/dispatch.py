"""Trace stock, run custom: picks the form in which an op is called."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import tensorflow as tf

from .gpus import gpus_are_usable, warn_if_built_without_cuda
from .library import ops
from .marker import mark, without_gradient
from .nans import with_nans
from .signature import Signature
from .tf_private import (
    eager_device,
    kernel_devices,
    local_task,
    set_gradient,
    stop_recording,
    without_op_callbacks,
)

_NO_SCOPE = contextlib.nullcontext()


@functools.cache
def _kernel_device(scope: str) -> str | None:
    """The type of device on which eager ops run in `scope`, if our kernels can too."""
    asked, local = tf.DeviceSpec.from_string(scope), tf.DeviceSpec.from_string(local_task())
    if asked.job not in (None, local.job) or asked.task not in (None, local.task):
        return None  # Another process may not have this package.
    visible = {device.device_type for device in tf.config.get_visible_devices()}
    candidates = {asked.device_type} & visible or visible - {"XLA_CPU", "XLA_GPU"}
    if candidates == {"CPU"}:
        return "CPU"
    if candidates - {"CPU"} == {"GPU"} and gpus_are_usable():
        return "GPU"
    return None


class Op:
    """A custom op, and the same computation in stock ops.

    Call it with its inputs, in the order of its definition, and the attrs that they do not
    imply. It returns its output, or a sequence if it has several. While tracing, the stock
    form's first output is NaN wherever `faults()`: where our kernel runs, so do assertions. A call
    may bring another `stock` form.

    Args:
        signature: As the library registers it.
        stock: Takes the inputs and attrs of a call, and gives the same result. None if
            every call brings its own.
        differentiable: The names of the inputs that have a gradient.
        gradient: Takes the upstream gradient, the result, then the inputs and attrs. It gives
            a gradient for each of `differentiable`, by name, and may call any `Op` for that.
            Without it, the stock form is differentiated, and therefore runs too.
        library: Holds the generated wrapper. Without one, the stock form always runs.
    """

    def __init__(
        self,
        signature: Signature,
        stock: Callable[..., Any] | None,
        *,
        differentiable: Sequence[str] = (),
        gradient: Callable[..., Mapping[str, Any]] | None = None,
        library: ModuleType | None = ops,
    ) -> None:
        self.name = name = signature.name
        self._signature, self._gradient = signature, gradient
        self._stock: Any = stock
        self._custom: Any = library and getattr(library, signature.wrapper_name)
        self._devices = kernel_devices(name) if library else set()
        self._inputs = [each.name for each in signature.inputs]
        self._differentiable = [each in differentiable for each in self._inputs]
        if differentiable:
            tf.RegisterGradient(name)(self._differentiate_node)
        else:
            tf.no_gradient(name)

    def runs_eagerly(self, device: str, ids_device: str) -> bool:
        is_dtensor = "CUSTOM" in device + ids_device  # DTensor can shard only stock ops.
        return bool(self._devices) and not is_dtensor and _kernel_device(device) in self._devices

    def __call__(
        self,
        inputs: Sequence[Any],
        name: str | None = None,
        faults: Callable[[], tf.Tensor | None] = lambda: None,
        stock: Callable[..., Any] | None = None,
        **attrs: Any,
    ) -> Any:
        device = eager_device()
        if device is not None and self.runs_eagerly(device, inputs[0].device):
            return self._custom(*inputs, **attrs)
        with without_op_callbacks():  # Stock forms compute with infinities and NaN.
            if device is not None:
                return self._run_stock_eagerly(stock or self._stock, inputs, attrs)
            return self._trace(stock or self._stock, inputs, name, faults, attrs)

    def _trace(
        self,
        stock: Any,
        inputs: Sequence[Any],
        name: str | None,
        faults: Any,
        attrs: Mapping[str, Any],
    ) -> Any:
        warn_if_built_without_cuda()
        results = tf.nest.flatten(stock(*inputs, **attrs))
        results[0] = with_nans(results[0], faults())
        call = self._signature.describe(inputs, attrs)
        if self._gradient is None or not self._sources(inputs):
            flat = list(map(without_gradient, tf.nest.flatten(inputs)))
            return self._pack(mark(results, call, flat, name))

        # The gradient belongs to the marker, so that nothing needs the stock form. It is not
        # saved: a loaded graph, which must work without this package, goes through that form.
        inputs = [
            given if is_source else tf.nest.map_structure(without_gradient, given)
            for given, is_source in zip(inputs, self._differentiable, strict=True)
        ]
        with stop_recording():
            marked = mark(results, call, tf.nest.flatten(inputs), name)
        return self._with_gradient(marked, inputs, attrs)

    def _run_stock_eagerly(
        self, stock: Any, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> Any:
        """With the op's gradient, since the stock form's own may be sparse."""
        if self._gradient is None or not self._sources(inputs):
            return stock(*inputs, **attrs)
        with stop_recording():
            results = tf.nest.flatten(stock(*inputs, **attrs))
        return self._with_gradient(results, inputs, attrs)

    def _with_gradient(
        self, results: Sequence[tf.Tensor], inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> Any:
        def backward(flat: Sequence[tf.Tensor], outputs: Any, *upstream: Any) -> list[Any]:
            return self._backward(upstream, outputs, tf.nest.pack_sequence_as(inputs, flat), attrs)

        set_gradient(results, tf.nest.flatten(inputs), backward)
        return self._pack(results)

    def _pack(self, outputs: Sequence[Any]) -> Any:
        return outputs[0] if self._signature.outputs == 1 else list(outputs)

    def _sources(self, inputs: Sequence[Any]) -> list[tf.Tensor]:
        return tf.nest.flatten(list(itertools.compress(inputs, self._differentiable)))

    def _differentiate_node(self, op: tf.Operation, *upstream: tf.Tensor | None) -> list[Any]:
        return self._backward(upstream, op.outputs, *self._signature.arguments_of(op))

    def _backward(
        self,
        upstream: Sequence[tf.Tensor | None],
        outputs: Sequence[tf.Tensor],
        inputs: Sequence[Any],
        attrs: Mapping[str, Any],
    ) -> list[tf.Tensor | None]:
        """A gradient, or None, for each of the flattened inputs."""
        gradients: Mapping[str, Any] = {}
        if self._sources(inputs):
            dense = [
                tf.zeros_like(output) if given is None else tf.convert_to_tensor(given)
                for given, output in zip(upstream, outputs, strict=False)
            ]
            differentiate = self._gradient or self._through_stock_form
            gradients = differentiate(self._pack(dense), self._pack(outputs), *inputs, **attrs)
        return tf.nest.flatten(
            [
                gradients.get(name, tf.nest.map_structure(lambda _: None, given))
                for name, given in zip(self._inputs, inputs, strict=True)
            ]
        )

    def _through_stock_form(self, upstream: Any, _: Any, *inputs: Any, **attrs: Any) -> Any:
        named = zip(self._inputs, inputs, strict=True)
        sources = dict(itertools.compress(named, self._differentiable))
        # Fresh tensors, so that one given twice is not counted twice for each.
        sources = tf.nest.map_structure(tf.identity, sources)
        with tf.GradientTape() as tape:
            tape.watch(sources)
            result = self._stock(*map(sources.get, self._inputs, inputs), **attrs)
        return tape.gradient(tf.nest.flatten(result), sources, tf.nest.flatten(upstream))


def name_scope(name: str) -> contextlib.AbstractContextManager[str | None]:
    """`tf.name_scope` while tracing. Eagerly it does nothing, and gives None."""
    return _NO_SCOPE if tf.executing_eagerly() else tf.name_scope(name)
