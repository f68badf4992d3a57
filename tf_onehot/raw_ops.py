"""The registered ops themselves.

A graph that calls these holds a custom op, so it neither compiles under XLA nor loads without
this package and its library. The wrappers in `tf_onehot` have no such limits.
"""

from typing import Any as _Any

from ._runtime import library as _library


def _op(name: str) -> _Any:
    def absent(*_: _Any, **__: _Any) -> None:
        raise RuntimeError(
            f"`raw_ops.{name}` needs tf_onehot's kernels, unlike its other functions, "
            f"but {_library.absence}"
        )

    return getattr(_library.ops, name) if _library.ops else absent


tf_onehot_one_hot = _op("tf_onehot_one_hot")
tf_onehot_multi_hot = _op("tf_onehot_multi_hot")
tf_onehot_one_hot_columns = _op("tf_onehot_one_hot_columns")
tf_onehot_one_hot_chars = _op("tf_onehot_one_hot_chars")
tf_onehot_first_bad_id = _op("tf_onehot_first_bad_id")
