"""`OneHotDense`."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from .._args.arguments import as_depths
from .._args.checks import Checks
from .._args.inputs import AnyTensor, flat_values, with_flat_values
from .._encode.columns import check_columns, read_columns
from .._product.product import columns_product
from .._runtime.tf_private import skip_autograph
from ._base import IdLayer, Shape, public


@public
class OneHotDense(IdLayer, keras.layers.Dense):
    """`OneHotColumns` and then `Dense`, as one layer that never makes the encoding.

    In a graph, those two layers are fused anyway if the encoding is wide. This one gains in eager
    calls too. It cannot be quantised by Keras.

    >>> rows = keras.initializers.Constant([[1], [2], [10], [20], [30]])
    >>> layer = tf_onehot.layers.OneHotDense([2, 3], 1, kernel_initializer=rows)
    >>> layer([[1, 0], [-1, 2]]).numpy().tolist()
    [[12.0], [30.0]]

    Args:
        depths: The number of classes in each column.
        units: The width of the result.
        activation: As for `Dense`.
        use_bias: As for `Dense`.
        *args: The rest of `Dense`'s arguments.
        strict: Whether an out-of-range id is an error. It keeps Keras from using XLA.
        ignore_index: An id that adds nothing, in every column.
        **kwargs: The rest of `Dense`'s arguments. Its weights are this layer's too.
    """

    def __init__(
        self,
        depths: Sequence[int],
        units: int,
        activation: Any = None,
        use_bias: bool = True,
        *args: Any,
        strict: bool = False,
        ignore_index: int | None = None,
        **kwargs: Any,
    ) -> None:
        depths = as_depths(depths)
        if not 0 < sum(depths) < 2**31:
            raise ValueError(f"`depths` must add up to between 1 and 2**31 - 1, got {sum(depths)}")
        super().__init__(depths, strict, ignore_index, units, activation, use_bias, *args, **kwargs)
        if not tf.as_dtype(self.compute_dtype).is_floating:
            raise TypeError(f"`dtype` must be a float type, got {self.compute_dtype}")
        if self.quantization_mode or kwargs.get("quantization_config"):
            self.quantize(self.quantization_mode)
        self.depths = tuple(depths)
        self.input_spec = None

    def add_weight(self, *args: Any, **kwargs: Any) -> keras.Variable:
        # Under mixed precision the sums are cast, not the whole kernel.
        return super().add_weight(*args, **{**kwargs, "autocast": False})

    def build(self, input_shape: Shape | None) -> None:
        super().build((None, sum(self.depths)))
        self.input_spec = None  # Dense's describes the encoding.

    @skip_autograph
    def call(self, inputs: AnyTensor) -> AnyTensor:
        checks = Checks()
        ids = read_columns(inputs, self.depths, self.ignore_index, checks if self.strict else None)
        kernel = tf.convert_to_tensor(self.kernel)
        result = columns_product(flat_values(ids), self.depths, self.ignore_index, kernel)
        result = tf.cast(result, self.compute_dtype)
        if self.use_bias:
            result += keras.ops.cast(self.bias, self.compute_dtype)
        # After the activation, which might turn NaN into 0.
        return with_flat_values(ids, checks.nan_where_failed(self.activation(result)))

    def quantize(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(
            f"OneHotDense {self.name!r} cannot be quantised, since Keras would take its ids for "
            "numbers: keep it in floats, or quantise the export with TFLite"
        )

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        check_columns(tf.TensorShape(input_shape), len(self.depths))
        return (*input_shape[:-1], self.units)

    def compute_output_spec(self, inputs: keras.KerasTensor, *_: Any, **__: Any) -> Any:
        shape = self.compute_output_shape(inputs.shape)
        return keras.KerasTensor(shape, self.compute_dtype, ragged=inputs.ragged)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "depths": list(self.depths)}
