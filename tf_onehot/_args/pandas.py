"""Tells pandas objects from others, without importing pandas."""

import operator
import sys
from typing import Any

PANDAS_ARRAY = "api.extensions.ExtensionArray"


def pandas_types(*names: str) -> Any:
    """Those classes, for `isinstance`; or none if pandas is not in use. It is not a dependency."""
    pd = sys.modules.get("pandas")
    return tuple(operator.attrgetter(name)(pd) for name in names) if pd else ()


def pandas_columns(value: Any) -> list[Any] | None:
    """The Series in a pandas object, or None for anything else."""
    if isinstance(value, pandas_types("DataFrame")):
        return [column for _, column in value.items()]
    is_column = isinstance(value, pandas_types("Series", "Index", PANDAS_ARRAY))
    return [sys.modules["pandas"].Series(value, copy=False)] if is_column else None
