"""What every layer shares: input that is never cast."""

from typing import Any, TypeVar

import keras
import numpy as np
import tensorflow as tf

from .._args.arguments import as_ignore_index
from .._args.casts import Casts, CastStep
from .._args.categories import refuse_lost_categories
from .._args.inputs import (
    EXACT_BELOW,
    AnyTensor,
    as_reals,
    check_real,
    flat_values,
    is_symbolic,
    mask_of,
    with_flat_values,
    with_mask,
)
from .._encode.columns import refuse_listed_columns
from .._runtime.tf_private import skip_autograph

Shape = tuple[int | None, ...]
_Class = TypeVar("_Class", bound=type)


def public(layer: _Class) -> _Class:
    """Lets Keras load the layer, and gives it the module that saved configs name."""
    layer.__module__ = "tf_onehot.layers"
    return keras.saving.register_keras_serializable("tf_onehot")(layer)


def as_argument(value: Any, name: str) -> Any:
    if isinstance(value, keras.KerasTensor):
        check_real(tf.as_dtype(value.dtype), name)
        return value
    if isinstance(value, list | tuple | dict) and any(
        map(is_symbolic, value.values() if isinstance(value, dict) else value)
    ):
        raise TypeError(
            f"`{name}` must be one tensor, got a {type(value).__name__} of Keras inputs: "
            'join them with `keras.layers.Concatenate(dtype="int32")`'
        )
    return as_reals(value, name)


@skip_autograph
class Layer(keras.layers.Layer):
    """A layer for the TensorFlow backend, with `strict`."""

    def __init__(self, strict: bool, *args: Any, **kwargs: Any) -> None:
        if (backend := keras.backend.backend()) != "tensorflow":
            raise RuntimeError(
                f"tf_onehot layers need the tensorflow backend of Keras, got {backend}: "
                "set KERAS_BACKEND=tensorflow"
            )
        super().__init__(*args, **{**kwargs, "autocast": False})
        self.strict = bool(strict)
        self.supports_jit = not self.strict  # XLA cannot raise.

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "strict": self.strict}


class IdLayer(Layer):
    """A layer whose input is ids."""

    def __init__(
        self,
        depths: int | list[int],
        strict: bool,
        ignore_index: int | None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(strict, *args, **kwargs)
        self._depths = np.array(depths, np.int64)
        self.ignore_index = as_ignore_index(ignore_index)

    @skip_autograph
    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        # Keras would take a list for many inputs, and narrow a NumPy array.
        ids = as_argument(inputs, "inputs")
        refuse_listed_columns(inputs, self._depths.size)
        refuse_lost_categories(inputs, self._depths, self.ignore_index)
        if is_symbolic(ids):
            dtype = keras.backend.standardize_dtype(ids.dtype)
            self._refuse_rounded(CastStep(dtype, self._depths.max(initial=0), False))
        else:
            ids = self._before_casts(ids)
        given = [x for x in (ids, *kwargs.values()) if isinstance(x, AnyTensor)]
        if not self.built and any(x.shape.rank is None for x in given):
            self.build(None)  # Keras would ask for the shape, which it cannot read.
        return super().__call__(ids, *args, **kwargs)

    def _before_casts(self, ids: AnyTensor) -> AnyTensor:
        """The ids, without what a model's casts did to them by accident."""
        casts = Casts(values := flat_values(ids))
        for step in casts.steps(tuple(self._depths.ravel().tolist())):
            self._refuse_rounded(step)
        # A `Sequential` with no `Input` casts to its first layer's compute dtype.
        if (mended := casts.with_exact_ids(self.compute_dtype)) is values:
            return ids
        return with_mask(with_flat_values(ids, mended), mask_of(ids))

    def _refuse_rounded(self, step: CastStep) -> None:
        """Raises if Keras may have cast the ids to a type that cannot hold every class."""
        dtype, classes, is_cast = step
        usual = self.compute_dtype, keras.config.dtype_policy().compute_dtype, keras.config.floatx()
        if (is_cast or dtype in usual) and classes > EXACT_BELOW.get(dtype, np.inf):
            raise ValueError(
                f"`inputs` must be exact ids for {classes} classes, got {dtype}, which has "
                f"room for {EXACT_BELOW[dtype]}. A model may cast its inputs to the compute "
                "dtype before this layer sees them: begin it with keras.Input(shape, "
                'dtype="int32"), give a subclassed model int32 ids, and give dtype="int32" to '
                "any layer before this one, such as Concatenate."
            )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "ignore_index": self.ignore_index}
