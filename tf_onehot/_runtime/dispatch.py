"""Trace stock, run custom: picks the form in which an op is called."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from .gpus import gpus_are_usable, warn_if_built_without_cuda
from .marker import mark
from .tf_private import eager_device, local_task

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


@dataclasses.dataclass(frozen=True)
class Op:
    """A custom op, and the same computation in stock ops.

    Attributes:
        name: The registered name.
        custom: Its generated wrapper.
        stock: Takes the same arguments, and gives the same result.
        inferred: Maps the inputs to the attrs that `custom` infers from them.
        devices: The device types that have a kernel.
    """

    name: str
    custom: Callable[..., Any]
    stock: Callable[..., Any]
    inferred: Callable[..., Mapping[str, Any]]
    devices: tuple[str, ...] = ("CPU", "GPU")

    def runs_eagerly(self, device: str, ids_device: str) -> bool:
        is_dtensor = "CUSTOM" in device + ids_device  # Which can shard only stock ops.
        return not is_dtensor and _kernel_device(device) in self.devices

    def __call__(self, inputs: Sequence[Any], name: str | None = None, **attrs: Any) -> Any:
        """Returns the op's output, or a sequence if it has several."""
        if (device := eager_device()) is not None:
            form = self.custom if self.runs_eagerly(device, inputs[0].device) else self.stock
            return form(*inputs, **attrs)
        warn_if_built_without_cuda()
        result = self.stock(*inputs, **attrs)
        attrs.update(self.inferred(*inputs))
        marked = mark(tf.nest.flatten(result), self.name, tf.nest.flatten(inputs), attrs, name)
        return tf.nest.pack_sequence_as(result, marked)


def name_scope(name: str) -> contextlib.AbstractContextManager[str | None]:
    """`tf.name_scope` while tracing. Eagerly it does nothing, and gives None."""
    return _NO_SCOPE if tf.executing_eagerly() else tf.name_scope(name)
