"""A column whose values go to buckets, as by Keras's `Hashing`."""

import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf

from .._args.checks import refuse_onnx
from .faults import refuse
from .keys import check_kind, insist_on_floats, is_present, keys_as, read_column
from .lookups import BLANK


@dataclasses.dataclass(frozen=True)
class Hashed:
    """`holds` is "string", "int64" or "bool", each of which is hashed as its text."""

    name: str
    size: int
    holds: str

    @property
    def dtype(self) -> tf.DType:
        """That of the keys."""
        return tf.string if self.holds == "string" else tf.int64

    @property
    def depth(self) -> int:
        return self.size

    def labels(self) -> list[str]:
        return [f"{self.name}_{bucket}" for bucket in range(self.size)]

    @property
    def digest(self) -> str:
        return f"{self.size} buckets of {self.holds}"

    def get_config(self) -> list[Any]:
        return [self.name, {"kind": "hashed", "size": self.size, "holds": self.holds}]

    def check_type(self, dtype: tf.DType) -> None:
        check_kind(self.name, self.dtype, dtype)

    def keys_of(self, given: Any, strict: bool) -> tf.Tensor:
        del strict  # Any value has a bucket, so to light nothing would lose it.
        column = read_column(given, self.name).as_tensors()
        keys = keys_as(column, self.name, self.dtype, np.inf, "")
        if self.dtype != tf.int64 or column.keyless is None:
            return keys
        rule = "whole numbers within int64, or else be adapted as text"
        values = [column.values]
        return refuse(
            column.keyless, values, [self.name], rule, keys, insist_on_floats, quotes=False
        )

    def ids_of(self, keys: tf.Tensor) -> tf.Tensor:
        refuse_onnx(f"The hash of column {self.name!r}", "make it a plain category")
        values = tf.cast(keys, tf.bool) if self.holds == "bool" else keys
        text = values if self.dtype == tf.string else tf.as_string(values)
        buckets = tf.strings.to_hash_bucket_fast(text, self.size)
        return tf.where(is_present(keys), buckets, tf.constant(BLANK, tf.int64))
