"""Keras layers, for the TensorFlow backend."""

from ._chars import OneHotChars
from ._dense import OneHotDense
from ._encoders import CategoryEncoding, OneHot, OneHotColumns
from ._table import OneHotTable

__all__ = [
    "CategoryEncoding",
    "OneHot",
    "OneHotChars",
    "OneHotColumns",
    "OneHotDense",
    "OneHotTable",
]
