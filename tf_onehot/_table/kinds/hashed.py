"""A column whose values go to buckets, as by Keras's `Hashing`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..._args.checks import refuse_onnx
from ..counts import KeyType
from ..faults import refuse
from ..keys import is_present, keys_as, read_column, require_of_floats
from ..lookups import BLANK
from ..options import Options
from ..steps import Step, StepKind
from .base import Column, Finder, Ids, Keys, Learner, Request


class _Finder(Finder):
    def __call__(self, keys: Keys, strict: bool) -> list[Ids]:
        ids = tf.stack([each.ids_of(keys[each.name]) for each in self.columns], axis=1)
        return [Ids(self.columns, ids, ids)]


class _Learner(KeyType):
    def __init__(self, name: str, buckets: int) -> None:
        super().__init__(name)
        self._buckets = buckets

    def finish(self, rows: int) -> "Hashed":
        dtype = self.dtype or tf.string
        holds = dtype.name if dtype in (tf.string, tf.bool) else "int64"
        return Hashed(self.name, self._buckets, holds)


@dataclasses.dataclass(frozen=True)
class Hashed(Column):
    """`holds` is "string", "int64" or "bool", each of which is hashed as its text."""

    name: str
    size: int
    holds: str

    KIND, FINDER, kinds = "hashed", _Finder, ("hashed",)

    @classmethod
    def learner(cls, request: Request) -> Learner | None:
        buckets = request.options.hashed.get(request.name)
        return _Learner(request.name, buckets) if buckets else None

    @classmethod
    def from_config(cls, config: Sequence[Any], options: Options) -> "Hashed":
        return cls(config[0], config[1]["size"], config[1]["holds"])

    @property
    def dtype(self) -> tf.DType:
        return tf.string if self.holds == "string" else tf.int64

    def labels(self) -> list[str]:
        return [f"{self.name}_{bucket}" for bucket in range(self.size)]

    @property
    def digest(self) -> str:
        return f"{self.size} buckets of {self.holds}"

    def get_config(self) -> list[Any]:
        return [self.name, {"kind": "hashed", "size": self.size, "holds": self.holds}]

    def keys_of(self, given: Any, strict: bool, result: tf.DType) -> tf.Tensor:
        """A number that cannot be hashed is an error even without `strict`, or it would be lost."""
        column = read_column(given, self.name).as_tensors()
        keys = keys_as(column, self.name, self.dtype, np.inf, "")
        if self.dtype != tf.int64 or column.keyless is None:
            return keys
        rule = "whole numbers within int64, or else be adapted as text"
        return refuse(
            column.keyless, column.values, [self.name], rule, keys, require_of_floats, quotes=False
        )

    def steps(self) -> list[Step]:
        return [Step(StepKind.HASHED, size=self.size, flag=self.holds == "bool", name=self.name)]

    def ids_of(self, keys: tf.Tensor) -> tf.Tensor:
        refuse_onnx(f"The hash of column {self.name!r}", "make it a plain category")
        values = tf.cast(keys, tf.bool) if self.holds == "bool" else keys
        text = values if self.dtype == tf.string else tf.as_string(values)
        buckets = tf.strings.to_hash_bucket_fast(text, self.size)
        return tf.where(is_present(keys), buckets, tf.constant(BLANK, tf.int64))
