"""The layers that return an encoding."""

import contextvars
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .._args.arguments import as_depths, as_int, as_static_depth
from .._args.inputs import AnyTensor, flat_values, is_symbolic, with_flat_values
from .._encode.columns import check_columns, one_hot_columns
from .._encode.multi_hot import multi_hot
from .._encode.one_hot import one_hot, require_zero, resolve_axis
from .._encode.values import as_on_and_off
from .._runtime.tf_private import skip_autograph
from ._base import IdLayer, Shape, as_argument, public
from ._masks import IdsMask

# The `squeeze` of the call in progress, which Keras does not pass on to `compute_mask`.
_squeeze: contextvars.ContextVar[bool | None] = contextvars.ContextVar("squeeze", default=None)


def _ends_in_one(shape: Sequence[int | None]) -> bool:
    return len(shape) > 1 and shape[-1] == 1


def _squeezes(ids: AnyTensor | keras.KerasTensor, asked: bool | None) -> bool:
    """Whether "one_hot" mode drops the last dimension of `ids`."""
    shape = tf.TensorShape((ids if is_symbolic(ids) else flat_values(ids)).shape)
    if asked is None:
        return shape.rank is not None and _ends_in_one(shape)
    return asked and shape.rank != 1 and shape[-1:].is_compatible_with([1])


class _Encoder(IdLayer):
    """What the encoders share: their options, and the type of their result."""

    def __init__(
        self,
        depths: int | list[int],
        strict: bool,
        ignore_index: int | None,
        sparse: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(depths, strict, ignore_index, **kwargs)
        self.sparse = bool(sparse)
        self.supports_jit = not (self.sparse or self.strict)

    def build(self, input_shape: Shape | None) -> None:
        """There are no weights to make."""

    def _options(self) -> dict[str, Any]:
        return {"strict": self.strict, "ignore_index": self.ignore_index, "sparse": self.sparse}

    def _keeps_ragged(self, inputs: keras.KerasTensor) -> bool:
        return inputs.ragged

    def _mask_of(self, ids: Any, incoming: Any, squeeze: bool) -> Any:
        if self.ignore_index is None and incoming is None:
            return None
        return IdsMask(self.ignore_index, squeeze)(ids, incoming)

    def compute_output_spec(self, inputs: keras.KerasTensor, *_: Any, **__: Any) -> Any:
        return keras.KerasTensor(
            self.compute_output_shape(inputs.shape),
            dtype=self.compute_dtype,
            sparse=self.sparse,
            ragged=not self.sparse and self._keeps_ragged(inputs),
        )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "sparse": self.sparse}


@public
class OneHot(_Encoder):
    """One-hot encodes ids along a new axis, as `tf_onehot.one_hot` does.

    It never drops a dimension. To replace Keras's layer, use `CategoryEncoding`.

    >>> tf_onehot.layers.OneHot(3, on_value=0.5)([2, 0]).numpy()
    array([[0. , 0. , 0.5],
           [0.5, 0. , 0. ]], dtype=float32)

    Args:
        depth: The number of classes.
        on_value: The value where an id matches. Defaults to 1.
        off_value: The value elsewhere. Defaults to 0.
        axis: Where the new axis goes; the batch axis is 0.
        strict: Whether an out-of-range id is an error. It keeps Keras from using XLA.
        ignore_index: An id that gives a row of `off_value`, such as padding or a void label.
        sparse: Whether to return a `SparseTensor`.
        mask: Whether to give later layers a mask that leaves out `ignore_index`, and whatever
            an incoming mask left out. The new axis must be the last.
        **kwargs: Those of `keras.layers.Layer`. The result has the compute dtype.
    """

    def __init__(
        self,
        depth: int,
        on_value: Any = None,
        off_value: Any = None,
        axis: int | None = -1,
        *,
        strict: bool = False,
        ignore_index: int | None = None,
        sparse: bool = False,
        mask: bool = False,
        **kwargs: Any,
    ) -> None:
        depth = as_static_depth(depth)
        super().__init__(depth, strict, ignore_index, sparse, **kwargs)
        self.depth, self.mask = depth, bool(mask)
        self.supports_masking = self.mask
        self.axis = -1 if axis is None else as_int(axis, "axis")
        # Plain Python values, so that they suit any policy and fit in a config.
        self.on_value, self.off_value = (np.asarray(x).tolist() for x in (on_value, off_value))
        # A graph of its own, so that making a layer does not start the runtime.
        with tf.Graph().as_default():
            on, off = as_on_and_off(self.on_value, self.off_value, self.compute_dtype)
            if self.sparse:
                require_zero(off, on)

    @skip_autograph
    def call(self, inputs: AnyTensor) -> AnyTensor:
        values = (self.on_value, self.off_value)
        return one_hot(
            inputs, self.depth, *values, self.axis, self.compute_dtype, **self._options()
        )

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        if not self.mask:
            return previous_mask
        if resolve_axis(self.axis, tf.TensorShape(inputs.shape).rank) != -1:
            raise ValueError(f"`axis` must be the last when `mask=True`, got {self.axis}")
        return self._mask_of(inputs, previous_mask, squeeze=False)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        axis = resolve_axis(self.axis, len(input_shape)) % (len(input_shape) + 1)
        return (*input_shape[:axis], self.depth, *input_shape[axis:])

    def get_config(self) -> dict[str, Any]:
        names = ("depth", "on_value", "off_value", "axis", "mask")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


@public
class CategoryEncoding(_Encoder):
    """Encodes integer features. A drop-in for `keras.layers.CategoryEncoding`.

    For several columns with their own classes, use `OneHotColumns`.

    >>> tf_onehot.layers.CategoryEncoding(4, "count")([[0, 0, 3], [1, 2, -1]]).numpy()
    array([[2., 0., 0., 1.],
           [0., 1., 1., 0.]], dtype=float32)

    Args:
        num_tokens: The number of classes, 1 or more.
        output_mode: "one_hot" encodes each id, after dropping a last dimension known
            to be 1 at rank 2 or more. "multi_hot" and "count" reduce the last axis.
        sparse: Whether to return a `SparseTensor`.
        strict: Whether an out-of-range id is an error. It keeps Keras from using XLA.
        ignore_index: An id to leave out, such as padding.
        mask: In "one_hot" mode, whether to give later layers a mask that leaves out
            `ignore_index`, and whatever an incoming mask left out.
        **kwargs: Those of `keras.layers.Layer`. The result has the compute dtype.

    Call arguments:
        inputs: The ids.
        count_weights: In "count" mode, what to sum for each id instead of 1.
        squeeze: Not for callers. A call on a `keras.Input` records here whether it dropped a
            last dimension of 1, so that a model gives the shape that it declares.
    """

    def __init__(
        self,
        num_tokens: int | None = None,
        output_mode: str = "multi_hot",
        sparse: bool = False,
        *,
        strict: bool = False,
        ignore_index: int | None = None,
        mask: bool = False,
        **kwargs: Any,
    ) -> None:
        if output_mode == "binary":  # Keras's older name.
            output_mode = "multi_hot"
        if output_mode not in ("one_hot", "multi_hot", "count"):
            raise ValueError(
                f'`output_mode` must be "one_hot", "multi_hot" or "count", got {output_mode!r}'
            )
        if mask and output_mode != "one_hot":
            raise ValueError(f'`mask=True` needs `output_mode="one_hot"`, got {output_mode!r}')
        if num_tokens is None:
            raise ValueError("`num_tokens` must be set, got None: IntegerLookup can learn it")
        num_tokens = as_static_depth(num_tokens, "num_tokens", lowest=1)
        super().__init__(num_tokens, strict, ignore_index, sparse, **kwargs)
        self.num_tokens = num_tokens
        self.output_mode, self.mask = output_mode, bool(mask)
        self.supports_masking = self.mask

    @skip_autograph
    def __call__(self, inputs: Any, count_weights: Any = None, **kwargs: Any) -> Any:
        if count_weights is not None:
            if self.output_mode != "count":
                raise ValueError(
                    f'`count_weights` needs `output_mode="count"`, got {self.output_mode!r}'
                )
            kwargs["count_weights"] = as_argument(count_weights, "count_weights")
        if self.output_mode == "one_hot" and isinstance(inputs, keras.KerasTensor):
            kwargs["squeeze"] = _ends_in_one(inputs.shape)
        outer = _squeeze.set(kwargs.get("squeeze"))
        try:
            return super().__call__(inputs, **kwargs)
        finally:
            _squeeze.reset(outer)

    @skip_autograph
    def call(
        self,
        inputs: AnyTensor,
        count_weights: AnyTensor | None = None,
        *,
        squeeze: bool | None = None,
    ) -> AnyTensor:
        options = {"dtype": self.compute_dtype, **self._options()}
        if self.output_mode != "one_hot":
            counts = self.output_mode == "count"
            return multi_hot(
                inputs, self.num_tokens, counts=counts, weights=count_weights, **options
            )
        if _squeezes(inputs, squeeze):
            inputs = with_flat_values(inputs, tf.squeeze(flat_values(inputs), axis=-1))
        return one_hot(inputs, self.num_tokens, **options)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        if not self.mask:
            return previous_mask
        return self._mask_of(inputs, previous_mask, _squeezes(inputs, _squeeze.get()))

    def _keeps_ragged(self, inputs: keras.KerasTensor) -> bool:
        return inputs.ragged and (self.output_mode == "one_hot" or len(inputs.shape) > 2)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        drops_last = self.output_mode != "one_hot" or _ends_in_one(input_shape)
        return (*(input_shape[:-1] if drops_last else input_shape), self.num_tokens)

    def get_config(self) -> dict[str, Any]:
        own = {"num_tokens": self.num_tokens, "output_mode": self.output_mode, "mask": self.mask}
        return {**super().get_config(), **own}


@public
class OneHotColumns(_Encoder):
    """One-hot encodes each column of a table, as `tf_onehot.one_hot_columns` does.

    It replaces a `CategoryEncoding` for each column and their `Concatenate`.

    >>> tf_onehot.layers.OneHotColumns([2, 3])([[1, 0], [0, 2]]).numpy()
    array([[0., 1., 1., 0., 0.],
           [1., 0., 0., 0., 1.]], dtype=float32)

    Args:
        depths: The number of classes in each column.
        strict: Whether an out-of-range id is an error. It keeps Keras from using XLA.
        ignore_index: An id that gives zeros, in every column.
        sparse: Whether to return a `SparseTensor`.
        **kwargs: Those of `keras.layers.Layer`. The result has the compute dtype.
    """

    def __init__(
        self,
        depths: Sequence[int],
        *,
        strict: bool = False,
        ignore_index: int | None = None,
        sparse: bool = False,
        **kwargs: Any,
    ) -> None:
        depths = as_depths(depths)
        super().__init__(depths, strict, ignore_index, sparse, **kwargs)
        self.depths = tuple(depths)

    @skip_autograph
    def call(self, inputs: AnyTensor) -> AnyTensor:
        return one_hot_columns(inputs, self.depths, dtype=self.compute_dtype, **self._options())

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        check_columns(tf.TensorShape(input_shape), len(self.depths))
        return (*input_shape[:-1], sum(self.depths))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "depths": list(self.depths)}
