"""Keras layers, for the TensorFlow backend."""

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
