"""The registered ops themselves.

A graph that calls these holds a custom op, so it neither compiles under XLA nor loads without
this package and its library. The wrappers in `tf_onehot` have no such limits.

>>> tf_onehot.raw_ops.tf_onehot_one_hot([1], 2, 1.0, 0.0).numpy().tolist()
[[0.0, 1.0]]
"""

from typing import Any as _Any

from ._runtime import library as _library


def _op(name: str, arguments: str, result: _Any) -> _Any:
    def absent(*_: _Any, **__: _Any) -> None:
        raise RuntimeError(
            f"`raw_ops.{name}` needs tf_onehot's kernels, unlike its other functions, "
            f"but {_library.absence}"
        )

    op = getattr(_library.ops, name) if _library.ops else absent
    example = f">>> tf_onehot.raw_ops.{name}({arguments}).numpy().tolist()\n  {result}\n"
    op.__doc__ = f"{op.__doc__ or ''}\n  {example}"
    return op


tf_onehot_one_hot = _op("tf_onehot_one_hot", "[1], 2, 1.0, 0.0", [[0.0, 1.0]])
tf_onehot_multi_hot = _op("tf_onehot_multi_hot", "[[0, 2]], 3, [], []", [[1.0, 0.0, 1.0]])
tf_onehot_one_hot_columns = _op("tf_onehot_one_hot_columns", "[0, 1], [1, 2]", [1.0, 0.0, 1.0])
tf_onehot_one_hot_chars = _op(
    "tf_onehot_one_hot_chars", "'AB', tf.range(256)[:, None]", [[65], [66]]
)
tf_onehot_first_bad_id = _op("tf_onehot_first_bad_id", "[0, 7, 1], 3", 1)
