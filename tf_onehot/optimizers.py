"""Keras optimizers that leave alone each row whose gradient is all zero."""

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

    So are its slots: its momentum neither moves it nor fades. That is not Adam, and may train
    otherwise. The correction for bias counts all steps, not the row's own.

    >>> import tensorflow as tf
    >>> matrix = tf.Variable([[1.0], [1.0]])
    >>> optimizer = tf_onehot.optimizers.LazyAdam(0.25)
    >>> optimizer.apply([tf.constant([[2.0], [0.0]])], [matrix])
    >>> optimizer.apply([tf.constant([[0.0], [0.0]])], [matrix])
    >>> matrix.numpy().round(4).tolist()
    [[0.75], [1.0]]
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

    Adagrad does not move a row whose gradient is zero, so the results are its own on the dense
    gradient. Unlike it, this sums an `Embedding`'s repeated slices before it squares them.
    """

    def _rule(self, rate: tf.Tensor) -> _Rule:
        return _Rule("adagrad", ("accumulators",), (rate, self.epsilon))


@_serializable
class LazyFtrl(_Lazy, keras.optimizers.Ftrl):
    """`keras.optimizers.Ftrl`, but a matrix's row whose gradient is all zero is left alone.

    So a row that is never read keeps its initial value, where Ftrl would make it zero.
    """

    def _rule(self, rate: tf.Tensor) -> _Rule:
        l2 = self.l2_regularization_strength + self.beta / (2 * rate)
        l1, shrinkage = self.l1_regularization_strength, self.l2_shrinkage_regularization_strength
        constants = rate, -self.learning_rate_power, l1, 2 * l2, 2 * shrinkage
        return _Rule("ftrl", ("accumulators", "linears"), constants)
