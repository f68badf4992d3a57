"""`TableEmbedding`."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from .._args.arguments import as_static_depth
from .._runtime.tf_private import skip_autograph
from ._base import public
from ._table import OneHotTable
from ._table_input import TableInputLayer


@public
class TableEmbedding(TableInputLayer):
    """Gives a learned vector for each column of a table, as DeepFM and two-tower models need.

    A column's vector is its features times their rows of `embeddings`. So a missing or unseen
    category gives zeros, and a number scales a learned vector. No encoding is ever made.

    >>> table = tf_onehot.layers.OneHotTable(numeric=["price"])
    >>> table.adapt(cars := {"fuel": ["gas", "oil", "gas"], "price": [10, 30, 20]})
    >>> layer = tf_onehot.layers.TableEmbedding(table, 8)
    >>> layer.columns, tuple(layer(cars).shape)
    (['fuel', 'price'], (3, 2, 8))

    Args:
        table: An adapted `OneHotTable`, whose inputs this layer takes.
        output_dim: The length of each vector.
        combiner: "mean" divides the vector of a column of tags by how many of them are known, and
            "sum" does not.
        embeddings_initializer: As for Keras's `Embedding`.
        embeddings_regularizer: As for Keras's `Embedding`.
        embeddings_constraint: As for Keras's `Embedding`.
        **kwargs: Those of `keras.layers.Layer`. The result has the compute dtype.

    Attributes:
        columns: The name of the column or cross behind each vector.
        embeddings: The one weight, with a row for each of the table's features.
    """

    def __init__(
        self,
        table: OneHotTable,
        output_dim: int,
        *,
        combiner: str = "mean",
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        embeddings_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(table, OneHotTable):
            raise TypeError(f"`table` must be a OneHotTable layer, got {type(table).__name__}")
        if combiner not in ("mean", "sum"):
            raise ValueError(f'`combiner` must be "mean" or "sum", got {combiner!r}')
        super().__init__(table.strict, **kwargs)
        if not tf.as_dtype(self.compute_dtype).is_floating:
            raise TypeError(f"`dtype` must be a float type, got {self.compute_dtype}")
        self.table, self._table = table, table._table
        if not self._table.layout.width:
            raise ValueError("`table` must have one or more features, got none")
        self.output_dim = as_static_depth(output_dim, "output_dim", lowest=1)
        self.combiner = combiner
        self.embeddings_initializer = keras.initializers.get(embeddings_initializer)
        self.embeddings_regularizer = keras.regularizers.get(embeddings_regularizer)
        self.embeddings_constraint = keras.constraints.get(embeddings_constraint)

    @property
    def columns(self) -> list[str]:
        return list(self._table.layout.feature_owners)

    def build(self, input_shape: Any) -> None:
        if not self.table.built:
            self.table.build(None)
        self._table.is_in_use = True
        self.embeddings = self.add_weight(
            shape=(self._table.layout.width, self.output_dim),
            initializer=self.embeddings_initializer,
            regularizer=self.embeddings_regularizer,
            constraint=self.embeddings_constraint,
            autocast=False,  # Only the rows that are read are cast.
            name="embeddings",
        )

    @skip_autograph
    def call(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        matrix, is_mean = tf.convert_to_tensor(self.embeddings), self.combiner == "mean"
        vectors = self._table.embed(inputs, matrix, is_mean, self.strict, self._outer_call())
        return tf.cast(vectors, self.compute_dtype)

    def _row_shape(self) -> tuple[int, ...]:
        return len(self.columns), self.output_dim

    def get_config(self) -> dict[str, Any]:
        config = {
            **super().get_config(),
            # With this id, layers that share a table still do once they are loaded.
            "table": {
                **keras.saving.serialize_keras_object(self.table),
                "shared_object_id": id(self.table),
            },
            "output_dim": self.output_dim,
            "combiner": self.combiner,
            "embeddings_initializer": keras.initializers.serialize(self.embeddings_initializer),
            "embeddings_regularizer": keras.regularizers.serialize(self.embeddings_regularizer),
            "embeddings_constraint": keras.constraints.serialize(self.embeddings_constraint),
        }
        del config["strict"]  # The table's own config has it.
        return config

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "TableEmbedding":
        if not isinstance(table := config["table"], OneHotTable):
            table = keras.saving.deserialize_keras_object(table)
        return cls(**{**config, "table": table})
