"""Keras layers, for the TensorFlow backend."""

from ._dense import OneHotDense
from ._encoders import CategoryEncoding, OneHot, OneHotColumns

__all__ = ["CategoryEncoding", "OneHot", "OneHotColumns", "OneHotDense"]
