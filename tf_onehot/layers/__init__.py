"""Keras layers that encode raw tables, ids and strings, for the TensorFlow backend.

>>> encoder = tf_onehot.layers.OneHotColumns([1000, 50])
>>> model = keras.Sequential([keras.Input([2], dtype="int32"), encoder, keras.layers.Dense(8)])
>>> model.output_shape
(None, 8)
"""

from ._chars import OneHotChars
from ._encoders import CategoryEncoding, OneHot, OneHotColumns
from ._one_hot_dense import OneHotDense
from ._table import OneHotTable
from ._table_embedding import TableEmbedding

__all__ = [
    "CategoryEncoding",
    "OneHot",
    "OneHotChars",
    "OneHotColumns",
    "OneHotDense",
    "OneHotTable",
    "TableEmbedding",
]
