"""Keras's rules in stock ops, with the slots and numbers that cc/update/update.h lists.

Each takes the gradient, the numbers, the variable and its slots, and gives the new ones of those.
"""

from collections.abc import Callable, Sequence

import tensorflow as tf

Tensors = Sequence[tf.Tensor]


def _adam(g: tf.Tensor, numbers: Tensors, old: Tensors) -> Tensors:
    (size, share_1, share_2, epsilon), (w, momentum, velocity, *largest) = numbers, old
    momentum += (g - momentum) * share_1
    velocity += (tf.square(g) - velocity) * share_2
    slots = [momentum, velocity, *(tf.maximum(x, velocity) for x in largest)]
    return [w - momentum * size / (tf.sqrt(slots[-1]) + epsilon), *slots]


def _adagrad(g: tf.Tensor, numbers: Tensors, old: Tensors) -> Tensors:
    (rate, epsilon), (w, accumulator) = numbers, old
    accumulator += tf.square(g)
    return [w - rate * g / tf.sqrt(accumulator + epsilon), accumulator]


def _ftrl(g: tf.Tensor, numbers: Tensors, old: Tensors) -> Tensors:
    (rate, power, l1, l2, shrinkage), (w, accumulator, linear) = numbers, old
    total = accumulator + tf.square(g)
    before, after = tf.pow(accumulator, power), tf.pow(total, power)
    linear += g + shrinkage * w - (after - before) / rate * w
    return [(tf.clip_by_value(linear, -l1, l1) - linear) / (after / rate + l2), total, linear]


RULES: dict[str, Callable[[tf.Tensor, Tensors, Tensors], Tensors]] = {
    "adam": _adam,
    "amsgrad": _adam,
    "adagrad": _adagrad,
    "ftrl": _ftrl,
}
