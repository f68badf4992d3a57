"""Keras optimizers that skip each row of a matrix whose gradient is all zero.

>>> model = keras.Sequential([keras.layers.Embedding(1_000_000, 8), keras.layers.Dense(1)])
>>> model.compile(tf_onehot.optimizers.LazyAdam(0.01), "mse")
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from ._runtime.tf_private import skip_autograph, slots_of, variables_built_for
from ._update.gradients import Rows, by_rows, in_order
from ._update.update import update_rows

__all__ = ["LazyAdagrad", "LazyAdam", "LazyFtrl"]

_serializable = keras.saving.register_keras_serializable("tf_onehot")


class _Rule(NamedTuple):
    """A rule of cc/update/update.h. `slots` names the lists in which Keras keeps its state."""

    name: str
    slots: Sequence[str]
    constants: Sequence[Any]


def _as_number(x: Any, dtype: tf.DType) -> tf.Tensor:
    """`keras.ops.cast` would round a Python float to float32 on its way to float64."""
    return tf.constant(x, dtype) if isinstance(x, float) else keras.ops.cast(x, dtype.name)


class _Lazy(keras.optimizers.Optimizer):
    """A mixin for a Keras optimizer, which keeps the options, slots and all other variables."""

    def _rule(self, rate: tf.Tensor) -> _Rule:
        raise NotImplementedError

    @skip_autograph
    def apply(self, grads: Sequence[Any], trainable_variables: Any = None) -> None:
        # Here, since clipping and the sum over replicas come before `update_step`.
        if trainable_variables is not None:
            trainable_variables = list(trainable_variables)
        variables = trainable_variables or variables_built_for(self)
        if len(grads) == len(variables):
            grads = by_rows(grads, variables)
        super().apply(grads, trainable_variables)

    @skip_autograph
    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        gradient, dtype = in_order(gradient, variable), tf.as_dtype(variable.dtype)
        if len(variable.shape) != 2:
            return super().update_step(gradient, variable, learning_rate)
        if not isinstance(gradient, Rows):
            gradient = tf.ensure_shape(keras.ops.cast(gradient, dtype.name), variable.shape)
        rule = self._rule(_as_number(learning_rate, dtype))
        constants = [_as_number(x, dtype) for x in rule.constants]
        matrix = variable.value if isinstance(variable, keras.Variable) else variable
        update_rows(rule.name, gradient, constants, [matrix, *slots_of(self, variable, rule.slots)])


@_serializable
class LazyAdam(_Lazy, keras.optimizers.Adam):
    """`keras.optimizers.Adam`, but a matrix's row whose gradient is all zero is left alone.

    That row's momentum neither moves it nor fades, so this is not Adam: tune the learning rate
    again. The correction for bias counts all steps, not the row's own.

    >>> matrix = tf.Variable([[1.0], [1.0]])
    >>> optimizer = tf_onehot.optimizers.LazyAdam(0.25)
    >>> optimizer.apply([tf.constant([[2.0], [0.0]])], [matrix])
    >>> optimizer.apply([tf.constant([[0.0], [0.0]])], [matrix])
    >>> matrix.numpy().round(4).tolist()
    [[0.75], [1.0]]

    Args:
        learning_rate: A number, a schedule, or a function that returns a number.
        beta_1, beta_2: The decay rates of the first and second moments.
        epsilon: A small number that is added to the divisor.
        amsgrad: Whether to divide by the largest second moment so far.
        weight_decay, clipnorm, clipvalue, global_clipnorm, use_ema, ema_momentum,
        ema_overwrite_frequency, loss_scale_factor, gradient_accumulation_steps, name, **kwargs:
            As for any Keras optimizer. Weight decay, an EMA, accumulation and a global norm
            pass over every row.
    """

    def _rule(self, rate: tf.Tensor) -> _Rule:
        # Cast as by Keras's `Adam`, so that a matrix and its bias get the same correction.
        step, beta_1, beta_2 = (
            keras.ops.cast(x, rate.dtype.name)
            for x in (self.iterations + 1, self.beta_1, self.beta_2)
        )
        size = rate * tf.sqrt(1 - beta_2**step) / (1 - beta_1**step)
        constants = size, 1 - self.beta_1, 1 - self.beta_2, self.epsilon
        if self.amsgrad:
            return _Rule("amsgrad", ("momentums", "velocities", "velocity_hats"), constants)
        return _Rule("adam", ("momentums", "velocities"), constants)


@_serializable
class LazyAdagrad(_Lazy, keras.optimizers.Adagrad):
    """`keras.optimizers.Adagrad`, at the cost of the rows that a batch reads.

    The results are those of Adagrad on a dense gradient. Where a batch repeats an id of an
    `Embedding`, this sums its gradients before squaring them, and Keras does not.

    >>> matrix = tf.Variable([[1.0], [1.0]])
    >>> optimizer = tf_onehot.optimizers.LazyAdagrad(0.25, initial_accumulator_value=0)
    >>> optimizer.apply([tf.constant([[2.0], [0.0]])], [matrix])
    >>> matrix.numpy().round(4).tolist()
    [[0.75], [1.0]]

    Args:
        learning_rate: A number, a schedule, or a function that returns a number.
        initial_accumulator_value: Where each sum of squared gradients starts. With a mean loss,
            about 1e-5 suits rare rows better than the default.
        epsilon: A small number that is added to the divisor.
        weight_decay, clipnorm, clipvalue, global_clipnorm, use_ema, ema_momentum,
        ema_overwrite_frequency, loss_scale_factor, gradient_accumulation_steps, name, **kwargs:
            As for any Keras optimizer. Weight decay, an EMA, accumulation and a global norm
            pass over every row.
    """

    def _rule(self, rate: tf.Tensor) -> _Rule:
        return _Rule("adagrad", ("accumulators",), (rate, self.epsilon))


@_serializable
class LazyFtrl(_Lazy, keras.optimizers.Ftrl):
    """`keras.optimizers.Ftrl`, but a matrix's row whose gradient is all zero is left alone.

    So a row that is never read keeps its initial value, where Ftrl would make it zero.

    >>> matrix = tf.Variable([[0.0], [1.0]])
    >>> optimizer = tf_onehot.optimizers.LazyFtrl(0.25, initial_accumulator_value=0)
    >>> optimizer.apply([tf.constant([[2.0], [0.0]])], [matrix])
    >>> matrix.numpy().round(4).tolist()
    [[-0.25], [1.0]]

    Args:
        learning_rate: A number, a schedule, or a function that returns a number.
        learning_rate_power: How the rate falls as gradients add up. 0 keeps it fixed.
        initial_accumulator_value: Where each sum of squared gradients starts.
        l1_regularization_strength: The L1 penalty, which sets small weights to zero.
        l2_regularization_strength: The L2 penalty that stabilises the steps.
        l2_shrinkage_regularization_strength: The L2 penalty on the size of the weights.
        beta: A number that is added to the divisor of each weight's own rate.
        weight_decay, clipnorm, clipvalue, global_clipnorm, use_ema, ema_momentum,
        ema_overwrite_frequency, loss_scale_factor, gradient_accumulation_steps, name, **kwargs:
            As for any Keras optimizer. Weight decay, an EMA, accumulation and a global norm
            pass over every row.
    """

    def _rule(self, rate: tf.Tensor) -> _Rule:
        l2 = self.l2_regularization_strength + self.beta / (2 * rate)
        l1, shrinkage = self.l1_regularization_strength, self.l2_shrinkage_regularization_strength
        constants = rate, -self.learning_rate_power, l1, 2 * l2, 2 * shrinkage
        return _Rule("ftrl", ("accumulators", "linears"), constants)
