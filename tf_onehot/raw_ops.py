"""The registered ops themselves.

A graph that calls these holds a custom op, so it neither compiles under XLA nor
loads without this package. The wrappers in `tf_onehot` have no such limits.
"""

from ._runtime.library import ops as _ops

tf_onehot_one_hot = _ops.tf_onehot_one_hot
tf_onehot_multi_hot = _ops.tf_onehot_multi_hot
tf_onehot_one_hot_columns = _ops.tf_onehot_one_hot_columns
tf_onehot_one_hot_chars = _ops.tf_onehot_one_hot_chars
tf_onehot_first_bad_id = _ops.tf_onehot_first_bad_id
