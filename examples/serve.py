"""Answers for a row of JSON from an exported table model. It needs TensorFlow alone."""

import argparse
import datetime
import json
import os
import sys
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
sys.modules["tf_onehot"] = None  # type: ignore[assignment]  # Any import of it would fail.

import tensorflow as tf  # noqa: E402

MISSING = {tf.string: "", tf.int64: -(2**63), tf.float32: float("nan"), tf.float64: float("nan")}


def as_seconds(text: str) -> int:
    """Since 1970, on the date's own clock."""
    return int(
        datetime.datetime.fromisoformat(text).replace(tzinfo=datetime.timezone.utc).timestamp()
    )


def as_tensor(value: Any, spec: tf.TensorSpec) -> tf.Tensor:
    """A batch of one row. A column of tags has a list in it."""
    if spec.shape.rank == 2:
        return tf.constant(
            [[MISSING[spec.dtype] if x is None else x for x in value or [None]]], spec.dtype
        )
    return tf.constant([MISSING[spec.dtype] if value is None else value], spec.dtype)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="what `model.export` wrote")
    parser.add_argument("row", type=json.loads, help="a JSON object, with null for a missing value")
    parser.add_argument("--dates", nargs="*", default=[], help="the columns that hold dates")
    arguments = parser.parse_args()

    model, row = tf.saved_model.load(arguments.folder), arguments.row
    (specs,) = model.serve.input_signature
    if absent := [name for name in specs if name not in row]:
        parser.error(f"the row must have a value or null for {absent}")
    row |= {name: as_seconds(row[name]) for name in arguments.dates if row[name]}
    result = model.serve({name: as_tensor(row[name], spec) for name, spec in specs.items()})
    print(f"From the export: {float(result[0, 0]):.4f}")


if __name__ == "__main__":
    main()
