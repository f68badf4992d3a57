"""`OneHotTable`."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from .._args.arguments import as_dtype
from .._runtime.tf_private import skip_autograph
from .._table.decode import decode
from .._table.keys import Category
from .._table.kinds.category import as_vocabularies
from .._table.options import Options, from_pairs
from .._table.table import Table
from ._base import public
from ._table_input import TableInputLayer, input_names


@public
class OneHotTable(TableInputLayer):
    """Encodes a table's raw columns as one matrix, and keeps what it learned of them.

    Categories are as in scikit-learn's `OneHotEncoder(handle_unknown="ignore")`, but inside a
    model. For columns that are ids already, use `OneHotColumns`.

    >>> table = tf_onehot.layers.OneHotTable()
    >>> table.adapt({"size": ["S", "L", None], "doors": [3, 5, 3]})
    >>> table.get_feature_names()
    ['size_L', 'size_S', 'doors_3', 'doors_5']
    >>> table({"doors": [5.0, 4.0], "size": ["S", "XL"]}).numpy().tolist()
    [[0.0, 1.0, 0.0, 1.0], [0.0, 0.0, 0.0, 0.0]]

    Args:
        categories: A dict that lists each column's categories, in order. Else `adapt` learns them.
        drop: "first" leaves out each column's first category; "if_binary", only of those with two.
        min_frequency: A count, or a share of the rows. Categories that `adapt` sees less often
            share one last feature in their column.
        max_categories: The most features for a column, that shared one included.
        numeric: Columns to scale by their mean and deviation. A missing value gives 0, and a flag
            if `adapt` saw one there. A column that was empty or constant in `adapt` gives 0.
        bins: For a column, the edges between its bins, or how many quantile bins it gets.
        hashed: For a column, a number of buckets, which are those of Keras's `Hashing`.
        tags: Columns whose cells are lists, to multi-hot encode.
        crosses: For a tuple of category, bin or hashed columns, the buckets for their combination.
        unseen: "infrequent" sends unseen values to that shared feature, where there is one.
        dates: Columns of dates. Each of the year, month, day, weekday and hour that varies in
            `adapt` becomes a category, named as in "when.month". A dict picks each one's parts.
        infer: Whether to choose a kind for each column that no option names. Dates become `dates`,
            and lists `tags`. Numbers with a fraction, or with over 32 distinct values, become
            `numeric` and 32 `bins`. `kinds` shows the choice.
        clip: A limit on the size of scaled numbers, such as 3.
        strict: Whether any other unseen value is an error. A missing one never is. Under XLA,
            TFLite and ONNX its row has NaN instead.
        sparse: Whether to return a `SparseTensor`.
        **kwargs: Those of `keras.layers.Layer`. The result has the compute dtype.

    Call arguments:
        inputs: A pandas, polars or Arrow frame, a dict of columns, or a list of dicts. Columns
            are matched by name, and others are passed over. Missing and unseen values give zeros.
    """

    def __init__(
        self,
        categories: Mapping[str, Sequence[Category]] | None = None,
        *,
        drop: str | None = None,
        min_frequency: float | None = None,
        max_categories: int | None = None,
        numeric: Sequence[str] = (),
        bins: Mapping[str, Sequence[float] | int] | None = None,
        hashed: Mapping[str, int] | None = None,
        tags: Sequence[str] = (),
        crosses: Mapping[tuple[str, ...], int] | None = None,
        unseen: str = "ignore",
        dates: Sequence[str] | Mapping[str, Sequence[str]] = (),
        infer: bool = False,
        clip: float | None = None,
        strict: bool = False,
        sparse: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(strict, **kwargs)
        options = Options(
            drop,
            min_frequency,
            max_categories,
            numeric,
            bins,
            hashed,
            tags,
            crosses,
            unseen,
            dates,
            infer,
            clip,
        )
        self.sparse = bool(sparse)
        given = () if categories is None else as_vocabularies(categories)
        self._table = Table(self.name, given, options, as_dtype(self.compute_dtype))
        self._lookups = self._table.digests  # Saved checkpoints have this name for it.

    drop = property(lambda self: self._table.options.drop)
    min_frequency = property(lambda self: self._table.options.min_frequency)
    max_categories = property(lambda self: self._table.options.max_categories)

    @property
    def categories(self) -> dict[str, list[Category]]:
        """The categories of each plain column and each part of a date, infrequent ones included."""
        return {x.name: list(x.categories) for x in self._table.layout.vocabularies}

    @property
    def kinds(self) -> dict[str, tuple[str, ...]]:
        """For each column, some of "category", "numeric", "bins", "hashed", "tags" and "dates"."""
        return {each.name: each.kinds for each in self._table.layout.columns}

    @property
    def depths(self) -> tuple[int, ...]:
        """How many features each block before the numeric values has."""
        return self._table.layout.depths

    def adapt(self, data: Any, columns: Sequence[str] | None = None) -> None:
        """Learns the columns of `data` afresh. Any `categories` that were given are only counted.

        >>> table = tf_onehot.layers.OneHotTable()
        >>> table.adapt({"size": ["S", "L"], "sold": [0, 1]}, columns=["size"])
        >>> table.categories
        {'size': ['L', 'S']}

        Args:
            data: A frame, a dict of columns, or a `tf.data.Dataset` of dicts, batched or not.
                It is read once. After two seconds, a bar shows the progress.
            columns: The plain categories, if not all other columns. Those that an option names
                are always read.
        """
        self._table.adapt(data, columns)

    def get_feature_names(self) -> list[str]:
        """A distinct name for each feature, which is a column of the result.

        >>> table = tf_onehot.layers.OneHotTable({"size": ["S", "L"]})
        >>> table.get_feature_names()
        ['size_S', 'size_L']
        """
        return self._table.layout.feature_names()

    def get_feature_columns(self) -> list[str]:
        """For each feature, the name of its column, or of its cross as "a_X_b".

        >>> table = tf_onehot.layers.OneHotTable({"size": ["S", "L"]})
        >>> table.get_feature_columns()
        ['size', 'size']
        """
        return self._table.layout.feature_columns()

    def get_inputs(self) -> dict[str, keras.KerasTensor]:
        """A new `keras.Input` for each column, to begin a model with.

        >>> table = tf_onehot.layers.OneHotTable({"size": ["S", "L"]})
        >>> inputs = table.get_inputs()
        >>> keras.Model(inputs, table(inputs)).output_shape
        (None, 2)
        """
        layout = self._table.layout
        return {
            x.name: keras.Input([None] * x.is_list, dtype=x.dtype.name, name=name)
            for x, name in zip(layout.columns, input_names(layout.names), strict=True)
        }

    @skip_autograph
    def as_tensors(self, data: Any) -> dict[str, tf.Tensor]:
        """The dict that feeds `get_inputs()`, from a frame, a dict or a list of dicts.

        It works in `tf.data` too. A missing value is "" in text, -2**63 in integers and dates, and
        NaN in `numeric` or `bins`. Tags are padded with those. A date is seconds since 1970.

        >>> table = tf_onehot.layers.OneHotTable({"size": ["S", "L"]})
        >>> table.as_tensors([{"size": "L"}, {"size": None}])["size"].numpy().tolist()
        [b'L', b'']

        Args:
            data: The rows. Columns that the table does not encode are left out.
        """
        return self._table.as_tensors(data, self.strict)

    def as_dataset(
        self,
        data: Any,
        labels: Any = None,
        *,
        batch_size: int = 32,
        shuffle: bool | None = None,
        seed: int | None = None,
        sample_weight: Any = None,
        passthrough: Sequence[str] = (),
    ) -> tf.data.Dataset:
        """Batches of a frame or a dict, for `fit`, `evaluate` and `predict`.

        >>> table = tf_onehot.layers.OneHotTable({"size": ["S", "L"]})
        >>> batches = table.as_dataset({"size": ["L", "S"], "sold": [1, 0]}, "sold", shuffle=False)
        >>> [labels.numpy().tolist() for columns, labels in batches]
        [[1.0, 0.0]]

        Args:
            data: As for `as_tensors`. Its columns are copied once.
            labels: An array with an entry for each row, or the name of a column of `data`.
                It is an error if a column that `adapt` took by default gives them away.
            batch_size: The rows in each batch but the last.
            shuffle: Whether each pass takes all the rows in a new order. It must be given with
                `labels`: True for training, and False to evaluate. Without labels it is False.
            seed: For those orders. Every worker of a cluster draws the same ones, even with none.
            sample_weight: Given as `labels` are.
            passthrough: Columns for a model's other inputs, which each batch's dict has as they
                are. A column of vectors of one length gives a matrix.
        """
        cutting = {"batch_size": batch_size, "shuffle": shuffle, "seed": seed}
        return self._table.as_dataset(
            data, labels, sample_weight, passthrough, self.strict, **cutting
        )

    def decode(self, encoded: Any) -> dict[str, Any]:
        """A list of values for each plain column, from a result or from scores in its shape.

        A value is None where a column's features are all zero, or the infrequent one is set. With
        `drop`, all zeros stand for the dropped category.

        >>> table = tf_onehot.layers.OneHotTable({"size": ["S", "L"]})
        >>> table.decode([[0, 1], [0, 0]])
        {'size': ['L', None]}

        Args:
            encoded: A matrix with a column for each feature.
        """
        return decode(self._table.layout, encoded)

    def build(self, input_shape: Any) -> None:
        """There are no weights to make."""

    @skip_autograph
    def call(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor | tf.SparseTensor:
        self._table.is_in_use |= (call := self._outer_call()) is not None
        dtype = as_dtype(self.compute_dtype)
        return self._table.encode(inputs, dtype, self.strict, self.sparse, call)

    def _row_shape(self) -> tuple[int, ...]:
        return (self._table.layout.width,)

    def build_from_config(self, config: Mapping[str, Any]) -> None:
        super().build_from_config(config)
        self._table.is_in_use |= self._table.is_ready

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        self._lookups.save(store)

    def load_own_variables(self, store: Any) -> None:
        super().load_own_variables(self._lookups.load(store))
        self._table.is_in_use |= self._table.is_ready

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self._table.get_config(), "sparse": self.sparse}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "OneHotTable":
        config = from_pairs(config)
        learned = {name: config.pop(name) for name in ("columns", "is_given", "is_ready")}
        unnamed = config.pop("unnamed", ())  # Formats 2 and 3 do not say.
        layer = cls(**config)
        layer._table.restore(**learned, unnamed=unnamed)
        return layer
