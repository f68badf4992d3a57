"""What every kind of column provides. The rest of the table knows no more of them.

A column's cells are read as keys, which are what a model's `Input` takes. Its keys give an id in
each of its blocks, and a block is a run of features in the table's result.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import tensorflow as tf

from ..keys import check_kind
from ..lookups import Words
from ..options import Options
from ..steps import Step

Keys = Mapping[str, Any]  # A tensor for each column. That of a column of lists may be ragged.


class Block:
    """A run of features with an id for each, such as a column's categories, or a cross."""

    name: Any
    size: Any  # The number of ids.
    dropped: Any = 0  # 1 if the first id has no feature.
    unseen_id: Any = None  # The id that unseen values get, if any.
    is_list: ClassVar[bool] = False  # Whether a row has any number of ids, rather than one.
    depth = property(lambda self: self.size - self.dropped)

    def labels(self) -> list[str]:
        """A name for each id."""
        raise NotImplementedError


class Ids(NamedTuple):
    """A matrix with a column of ids for each of the `blocks`, or the lists of ids of one block.

    Attributes:
        found: As crosses take them: nothing is dropped, and a value that has no id is negative.
        features: As the result takes them. Only what `strict` would refuse is `UNSEEN`.
    """

    blocks: Sequence[Block]
    found: Any
    features: Any


class Finder:
    """The stock form for all a table's columns of one kind, which then share their ops."""

    words: Sequence[Words] = ()  # The hash tables, which an export must find.
    groups: Sequence[Sequence[Block]] = ()  # The blocks that `strict` checks together, in order.

    def __init__(self, columns: Sequence[Any]) -> None:
        self.columns = columns

    def __call__(self, keys: Keys, strict: bool) -> list[Ids]:
        raise NotImplementedError


class Request(NamedTuple):
    """What `adapt` knows of a column before it reads it."""

    name: str
    options: Options
    dtype: tf.DType  # The type of the table's result.
    whole: Any = None  # All its cells, or None if they come from a dataset.
    given: Any = None  # The column's `Vocabulary`, if the user listed its categories.
    is_named: bool = True  # Whether the user asked for it.


class Learner(Protocol):
    def add(self, cells: Any) -> None:
        """Takes the next batch of the column."""

    def finish(self, rows: int) -> "Column":
        """What was learned from so many rows."""


class Column(Block):
    """What a table has learned of one column. Most kinds are their own only block."""

    KIND: ClassVar[str]  # The kind's name in a config.
    FINDER: ClassVar[type[Finder]]
    dtype: Any  # The type of the keys.
    digest: Any  # Differs if trained weights would mean something else. Weights files hold it.
    kinds: Any  # As the layer's `kinds` lists them.
    scale: Any = None  # A `Scale`, if the result also has its values as numbers.

    @classmethod
    def learner(cls, request: Request) -> Learner | None:
        """None unless the options make the column one of this kind."""
        raise NotImplementedError

    def grower(self, options: Options, whole: Any) -> Learner | None:
        """Adds new data's categories after the column's own. None for a kind that has none."""
        return None

    @classmethod
    def from_config(cls, config: Sequence[Any], options: Options) -> "Column":
        raise NotImplementedError

    def get_config(self) -> list[Any]:
        """The column's name, and then what was learned, as JSON."""
        raise NotImplementedError

    def keys_of(self, given: Any, strict: bool, result: tf.DType) -> Any:
        """The keys for cells from `columns_of`. `result` is the type of the table's result."""
        raise NotImplementedError

    def checks_keys(self, result: tf.DType) -> bool:
        """Whether `keys_of` may refuse or change a vector that has the keys' own type."""
        return self.is_list

    def blocks(self) -> Sequence[Block]:
        return [self]

    def steps(self) -> Sequence[Step]:
        """For each block, how the kernel finds the same ids as the `FINDER`."""
        raise NotImplementedError

    def check_type(self, dtype: tf.DType) -> None:
        """Refuses an `Input` of that type if it cannot hold the keys."""
        check_kind(self.name, self.dtype, dtype)

    def with_digest(self, digest: Any, may_change: bool) -> "Column":
        """This column for weights that were saved with another `digest`, or else an error."""
        raise weights_mismatch(self.name, "categories")


def weights_mismatch(name: str, learned: str, remedy: str | None = None) -> ValueError:
    return ValueError(
        f"column {name!r} must have the {learned} that its weights were saved with, "
        f"got others. {remedy or MISMATCH_REMEDY}"
    )


MISMATCH_REMEDY = (
    "Each weight would go to another category. Load the whole model from a `.keras` file, or "
    "adapt the table on the data, and with the options, that it was trained with."
)
