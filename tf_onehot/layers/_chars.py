"""`OneHotChars`."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from .._args.arguments import as_dtype
from .._args.cells import as_strings
from .._encode.alphabet import as_alphabet
from .._encode.chars import as_length, one_hot_chars
from .._runtime.tf_private import skip_autograph
from ._base import Layer, Shape, public
from ._masks import CharsMask


@public
class OneHotChars(Layer):
    """One-hot encodes each byte of each string, as `tf_onehot.one_hot_chars` does.

    In a model, give it `keras.Input((), dtype="string")`. It never drops a dimension.

    >>> tf_onehot.layers.OneHotChars("AB", length=3)(["ba"]).numpy().tolist()
    [[[0.0, 1.0], [1.0, 0.0], [0.0, 0.0]]]

    Args:
        alphabet: Distinct ASCII characters, one for each class.
        length: The number of rows for each string. Defaults to the longest's in each batch.
        ambiguous: Further characters, each of which shares a 1 evenly among some letters.
        case_sensitive: Whether "a" and "A" differ.
        strict: Whether a byte outside the alphabet is an error.
        mask: Whether to give later layers a mask that leaves out the padding. By default it
            does if there is no `length`, since the padding then depends on the rest of the batch.
            Some layers, such as `Conv1D`, pass over a mask. So on a `keras.Input`, either
            `length` or `mask` must be given.
        **kwargs: Those of `keras.layers.Layer`. The result has the compute dtype.
    """

    def __init__(
        self,
        alphabet: str,
        length: int | None = None,
        *,
        ambiguous: Mapping[str, str] | None = None,
        case_sensitive: bool = False,
        strict: bool = False,
        mask: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(strict, **kwargs)
        read = as_alphabet(alphabet, ambiguous, case_sensitive, as_dtype(self.compute_dtype))
        self.alphabet, self.case_sensitive = read.letters, read.case_sensitive
        self.ambiguous = dict(read.ambiguous) or None
        self.length = as_length(length)
        self.mask = self.supports_masking = self.length is None if mask is None else bool(mask)
        self._is_padding_chosen = length is not None or mask is not None
        self.supports_jit = False

    @skip_autograph
    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(inputs, keras.KerasTensor):
            inputs = as_strings(inputs, "inputs")
        elif inputs.dtype != "string":
            raise TypeError(
                f"`inputs` must hold strings, got {inputs.dtype}: "
                'begin the model with keras.Input((), dtype="string")'
            )
        elif not self._is_padding_chosen:
            raise ValueError(
                "`length` or `mask` must be given in a model, since strings are otherwise padded "
                "to the longest in their batch, and a result would depend on that batch. Pass "
                "`length` before a layer that reads no mask, such as `Conv1D`, or `mask=True` "
                "before one that does, such as `LSTM`"
            )
        if not self.built:
            self.build(None)  # Keras would ask for the shape, which may be unknown.
        return super().__call__(inputs, *args, **kwargs)

    def build(self, input_shape: Shape | None) -> None:
        """There are no weights to make."""

    def _options(self) -> dict[str, Any]:
        return {
            "alphabet": self.alphabet,
            "length": self.length,
            "ambiguous": self.ambiguous and dict(self.ambiguous),
            "case_sensitive": self.case_sensitive,
            "strict": self.strict,
        }

    @skip_autograph
    def call(self, inputs: tf.Tensor | tf.RaggedTensor) -> tf.Tensor | tf.RaggedTensor:
        return one_hot_chars(inputs, dtype=self.compute_dtype, **self._options())

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        return CharsMask(self.length)(inputs, previous_mask) if self.mask else None

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape, self.length, len(self.alphabet))

    def compute_output_spec(self, inputs: keras.KerasTensor, *_: Any, **__: Any) -> Any:
        shape = self.compute_output_shape(inputs.shape)
        return keras.KerasTensor(shape, self.compute_dtype, ragged=inputs.ragged)

    def get_config(self) -> dict[str, Any]:
        mask = self.mask if self._is_padding_chosen else None
        return {**super().get_config(), **self._options(), "mask": mask}
