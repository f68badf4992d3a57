"""An encoding as the products take it: parts that lie side by side along its last axis.

Saved markers hold parts as steps and inputs, which cc/tf/parts.h describes.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Literal

import tensorflow as tf

from .._runtime.marker import without_gradient


@dataclasses.dataclass(frozen=True, eq=False)
class Part:
    """What one encoder was given, or numeric features.

    Attributes:
        values: Ids or numbers. They have the encoding's leading axes, and then one more unless
            the kind is "one_hot". With `splits` they are a vector.
        depths: One, or for "columns" one for each.
        scale: Multiplies every cell. Steps have no place for it, so it must be 1 by then.
    """

    kind: Literal["one_hot", "columns", "bags", "numeric"]
    values: tf.Tensor
    depths: tuple[int, ...]
    ignored: int = -1
    counts: bool = False
    splits: tf.Tensor | None = None
    weights: tf.Tensor | None = None
    scale: float = 1.0

    @property
    def width(self) -> int:
        return sum(self.depths)

    @property
    def is_binary(self) -> bool:
        """Whether each cell is 0 or the `scale`."""
        return self.kind != "numeric" and not self.counts


def starts_of(parts: Sequence[Part]) -> list[int]:
    """Where each part begins in a row, and then the row's width."""
    return [0, *itertools.accumulate(part.width for part in parts)]


def as_steps(parts: Sequence[Part]) -> tuple[list[str], list[tf.Tensor]]:
    steps, inputs = [], []
    for part in parts:
        fields = [part.ignored, *part.depths]
        if part.kind == "bags":
            fields += [part.counts, part.splits is not None, part.weights is not None]
        if part.kind == "numeric":
            fields = [part.width]
        steps.append(" ".join([part.kind, *(str(int(n)) for n in fields)]))
        inputs.append(part.values if part.kind == "numeric" else without_gradient(part.values))
        inputs += [x for x in (part.splits, part.weights) if x is not None]
    return steps + [f"concat {len(parts)} -1"] * (len(parts) > 1), inputs


def from_steps(steps: Sequence[str], inputs: Sequence[tf.Tensor]) -> list[Part]:
    parts, rest = [], iter(inputs)
    for step in steps[:-1] if steps[-1] == f"concat {len(steps) - 1} -1" else steps:
        kind, *words = step.split()
        fields = tuple(map(int, words))
        if kind == "one_hot" or kind == "columns":
            parts.append(Part(kind, next(rest), fields[1:], fields[0]))  # type: ignore[arg-type]
        elif kind == "bags":
            ignored, depth, counts, *has = fields
            ids, splits, weights = (next(rest) if given else None for given in (1, *has))
            parts.append(Part("bags", ids, (depth,), ignored, bool(counts), splits, weights))
        else:
            parts.append(Part("numeric", next(rest), fields))
    return parts
