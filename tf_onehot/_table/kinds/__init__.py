"""The kinds of column. To add one, write a module with a `Column`, and list that class here."""

from .base import Column
from .category import Vocabulary
from .dates import Dates
from .hashed import Hashed
from .number import Number
from .tags import Tags

# A column is of the first kind that claims it. `Vocabulary` claims any.
KINDS: tuple[type[Column], ...] = (Number, Hashed, Tags, Dates, Vocabulary)
