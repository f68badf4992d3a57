"""Takes the columns out of a frame or a dict."""

import collections
import difflib
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .._args.arrays import Uneven
from .._args.cells import as_container
from .._args.frames import Frame, Series, is_frame, refuse_reordered
from .._args.lists import may_hold_lists

FOR_LISTS = "For a column of lists, name it in `tags`"
_SPLIT = ". Tags need a list in each row: split any text first"


def _container(column: Any, name: str, is_tags: bool) -> Any:
    if is_tags and isinstance(column, list | tuple):
        if any(issubclass(kind, tf.Tensor) for kind in set(map(type, column))):
            column = [x.numpy() if isinstance(x, tf.Tensor) else x for x in column]
        return np.fromiter(column, object, len(column))
    try:
        return as_container(column, name)
    except Uneven as error:
        raise ValueError(_one_value(name, "lists")) from error


def as_cells(column: Any, name: str) -> Any:
    """A tensor, an array or a Series, for a column that may or may not hold lists."""
    try:
        return as_container(column, name)
    except ValueError:  # Its rows are uneven.
        return _container(column, name, is_tags=True)


def _in_one_cell(tags: Any) -> Any:
    """Beside scalars, a flat list is the tags of a single row."""
    if not isinstance(tags, np.ndarray) or tags.ndim != 1 or may_hold_lists(tags):
        return tags
    return np.fromiter([tags], object, 1).reshape(())


def _one_value(name: str, got: object) -> str:
    return f"column {name!r} must have one value in each row, got {got}. {FOR_LISTS}"


def _source(data: Any, argument: str) -> tuple[Any, Sequence[Any]]:
    """What gives a column for its position, and the columns' labels."""
    if isinstance(data, Mapping):
        return list(data.values()), list(data)
    if not is_frame(data):
        raise TypeError(
            f"`{argument}` must be a DataFrame, a list of dicts or a dict of columns, "
            f"got {type(data).__name__}"
        )
    return (frame := Frame(data, argument)), frame.labels


def names_of(data: Any) -> list[str]:
    return list(map(str, _source(data, "data")[1]))


def folded(text: str) -> str:
    """The same for texts that differ only in spaces, case or how Unicode composes a letter."""
    return "".join(unicodedata.normalize("NFKC", text).split()).casefold()


def _no_such_column(name: str, present: Sequence[str], argument: str) -> ValueError:
    by_folded = {folded(each): each for each in present}
    nearest = difflib.get_close_matches(folded(name), by_folded, 1)
    hint = f". Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    return ValueError(f"`{argument}` must have column {name!r}, got {present}{hint}")


def indexed_parts(data: Any, names: Collection[str]) -> dict[str, Any]:
    """For `refuse_reordered`: a frame, or those columns of a dict."""
    if not isinstance(data, Mapping):
        return {"`data`": data}
    return {f"column {str(label)!r}": x for label, x in data.items() if str(label) in names}


def from_records(data: Any, names: Sequence[str] = ()) -> Any:
    """A list of rows, each a dict, as a dict of columns. With no rows, it has the `names`."""
    if not (isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data)):
        return data
    labels = dict.fromkeys(label for row in data for label in row) if data else names
    return {label: [row.get(label) for row in data] for label in labels}


def raw_columns(data: Any, names: Sequence[str], argument: str) -> dict[str, Any]:
    """The named columns: a frame's as Series, and a dict's as they are."""
    source, labels = _source(data, argument)
    places = collections.defaultdict(list)
    for place, label in enumerate(labels):
        places[str(label)].append(place)
    columns = {}
    for name in names:
        if name not in places:
            raise _no_such_column(name, list(places), argument)
        if len(places[name]) > 1:
            raise ValueError(
                f"`{argument}` must have one column named {name!r}, got {len(places[name])}"
            )
        columns[name] = source[places[name][0]]
    return columns


def columns_of(
    data: Any, names: Sequence[str], argument: str, tags: Collection[str] = ()
) -> dict[str, Any]:
    """The named columns, each as a tensor, an array or a Series."""
    columns = raw_columns(data, names, argument)
    if isinstance(data, Mapping):
        refuse_reordered(indexed_parts(data, columns))
        columns = {name: _container(x, name, name in tags) for name, x in columns.items()}
        if (others := columns.keys() - set(tags)) and all(columns[x].shape == () for x in others):
            columns |= {name: _in_one_cell(columns[name]) for name in columns.keys() - others}
        rows_of(shapes_of(columns, tags), tags)
    return columns


def shapes_of(columns: Mapping[str, Any], tags: Collection[str]) -> dict[str, Any]:
    """Each column's shape. Lists that lie in cells count as an axis."""
    shapes = {name: column.shape for name, column in columns.items()}
    for name in shapes.keys() & tags:
        if isinstance(columns[name], np.ndarray | Series) and len(shapes[name]) <= 1:
            shapes[name] = (*shapes[name], None)
    return shapes


def _rows(name: str, given: Any, is_tags: bool) -> tuple[int | None, ...] | None:
    if (shape := tf.TensorShape(given)).rank is None:
        return None
    sizes = tuple(shape)
    if is_tags:
        if len(sizes) not in (1, 2):
            raise ValueError(f"column {name!r} must have a list in each row, got shape {shape}")
        return sizes[:-1]
    if sizes[1:] not in ((), (1,), (None,)):
        raise ValueError(_one_value(name, f"shape {shape}"))
    return sizes[:1]


def rows_of(shapes: Mapping[str, Any], tags: Collection[str]) -> tuple[int | None, ...] | None:
    """The shape that the columns share, as far as it is known: `(rows,)`, or `()` for one row."""
    rows, source = None, None
    for name, shape in shapes.items():
        if (own := _rows(name, shape, name in tags)) is None or own == rows:
            continue
        if not tf.TensorShape(rows).is_compatible_with(own):
            raise ValueError(
                f"column {name!r} must have as many rows as {source!r}, {tf.TensorShape(rows)}, "
                f"got shape {tf.TensorShape(shape)}{_SPLIT * (name in tags or source in tags)}"
            )
        if rows is None or None in rows:
            rows, source = own, name
    return rows
