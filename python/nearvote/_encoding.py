"""The names by which a TableModel pickled by release 0.1 asks for its columns."""

from nearvote._space.columns import CategoryColumn as TextColumn
from nearvote._space.columns import NumberColumn

__all__ = ["NumberColumn", "TextColumn"]
