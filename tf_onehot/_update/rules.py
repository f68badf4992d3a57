"""Keras's rules in stock ops, with the slots and constants that cc/update/update.h lists.

Each takes the gradient, the constants, and the variable and its slots, and gives the new ones of
those. `take(new, old)` is the first in touched rows. The variable is worked out from slots that
went through it, since XLA would copy a slot whose old values were still needed.
"""

from collections.abc import Callable, Sequence

import tensorflow as tf

Tensors = Sequence[tf.Tensor]
_Take = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def _adam(g: tf.Tensor, constants: Tensors, old: Tensors, take: _Take) -> Tensors:
    (size, share_1, share_2, epsilon), (w, m, v, *largest) = constants, old
    m, v = take(m + (g - m) * share_1, m), take(v + (tf.square(g) - v) * share_2, v)
    slots = [m, v, *(take(tf.maximum(x, v), x) for x in largest)]
    return [take(w - m * size / (tf.sqrt(slots[-1]) + epsilon), w), *slots]


def _adagrad(g: tf.Tensor, constants: Tensors, old: Tensors, take: _Take) -> Tensors:
    (rate, epsilon), (w, accumulator) = constants, old
    accumulator += tf.square(g)
    return [take(w - rate * g / tf.sqrt(accumulator + epsilon), w), accumulator]


def _ftrl(g: tf.Tensor, constants: Tensors, old: Tensors, take: _Take) -> Tensors:
    (rate, power, l1, l2, shrinkage), (w, accumulator, z) = constants, old
    total = accumulator + tf.square(g)
    before, after = tf.pow(accumulator, power), tf.pow(total, power)
    z = take(z + (g + shrinkage * w - (after - before) / rate * w), z)
    return [take((tf.clip_by_value(z, -l1, l1) - z) / (after / rate + l2), w), total, z]


RULES: dict[str, Callable[[tf.Tensor, Tensors, Tensors, _Take], Tensors]] = {
    "adam": _adam,
    "amsgrad": _adam,
    "adagrad": _adagrad,
    "ftrl": _ftrl,
}
