"""What every layer shares: input that is never cast."""

from typing import Any, TypeVar

import keras
import numpy as np
import tensorflow as tf

from .._args.arguments import as_ignore_index
from .._args.categories import warn_of_lost_categories
from .._args.inputs import AnyTensor, as_reals, check_real, is_symbolic
from .._runtime.tf_private import skip_autograph

Shape = tuple[int | None, ...]
_Class = TypeVar("_Class", bound=type)

# The most classes whose ids survive a cast to each narrow type.
EXACT_CLASSES = {"bool": 2, "int8": 2**7, "uint8": 2**8, "int16": 2**15, "uint16": 2**16}
EXACT_CLASSES |= {"bfloat16": 2**8, "float16": 2**11, "float32": 2**24}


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


class Layer(keras.layers.Layer):
    """A layer for the TensorFlow backend, with `strict`."""

    autograph_info__ = None  # As `skip_autograph`, for a layer given to `tf.function` or `map`.

    def __init__(self, strict: bool, *args: Any, **kwargs: Any) -> None:
        if (backend := keras.backend.backend()) != "tensorflow":
            raise RuntimeError(
                f"tf_onehot layers need the tensorflow backend of Keras, got {backend}: "
                "set KERAS_BACKEND=tensorflow"
            )
        super().__init__(*args, **{**kwargs, "autocast": False})
        self.strict = bool(strict)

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
        warn_of_lost_categories(inputs, self._depths, self.ignore_index)
        self._refuse_rounded(keras.backend.standardize_dtype(ids.dtype))
        given = [x for x in (ids, *kwargs.values()) if isinstance(x, AnyTensor)]
        if not self.built and any(x.shape.rank is None for x in given):
            self.build(None)  # Keras would ask for the shape, which it cannot read.
        return super().__call__(ids, *args, **kwargs)

    def _refuse_rounded(self, dtype: str) -> None:
        """Raises if Keras may have cast the ids to a type that cannot hold every class."""
        policy, classes = keras.config.dtype_policy(), self._depths.max(initial=0)
        may_be_cast = dtype in (self.compute_dtype, policy.compute_dtype, keras.config.floatx())
        if may_be_cast and classes > EXACT_CLASSES.get(dtype, np.inf):
            raise ValueError(
                f"`inputs` must be exact ids for {classes} classes, got {dtype}, which has "
                f"room for {EXACT_CLASSES[dtype]}. A model may cast its inputs to the compute "
                "dtype before this layer sees them: begin it with keras.Input(shape, "
                'dtype="int32"), give a subclassed model int32 ids, and give dtype="int32" to '
                "any layer before this one, such as Concatenate."
            )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "ignore_index": self.ignore_index}
