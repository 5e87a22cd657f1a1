"""The one path from a table to the rows of a model, and on to their coordinates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from nearvote._base.types import Floats, Rows
from nearvote._base.validation import MAX_MAGNITUDE, is_sparse
from nearvote._space import sparse
from nearvote._space.columns import Column, NumberColumn, cells_of, encode, encoded_width
from nearvote._space.frames import Numbers
from nearvote._space.geometry import Geometry
from nearvote._space.table import Table

_USE_LEARNED = 'Pass metric="learned", which takes text, dates and missing cells.'


@dataclass(frozen=True, eq=False)
class Space:
    """A space says what a model's input columns are, and how far apart two rows of them lie."""

    width: int
    geometry: Geometry
    names: tuple[str, ...] | None = None
    #: None where every column is a number that is taken as it is.
    columns: tuple[Column, ...] | None = None
    #: What stands in for a missing cell of each column, where ``metric="auto"`` kept the plain one.
    fills: Floats | None = None
    #: How a learned metric takes each column: as a "number", a "date" or a "category".
    kinds: tuple[str, ...] | None = None

    @property
    def takes_missing_cells(self) -> bool:
        return self.geometry.takes_missing_cells or self.fills is not None

    def described_columns(self) -> tuple[Column, ...]:
        return self.columns or tuple(map(NumberColumn, self.names or map(str, range(self.width))))

    def require_width(self, table: Table, owner: str = "the model") -> None:
        if table.shape[1] != self.width:
            raise ValueError(
                f"X has {table.shape[1]} features, but {owner} is expecting {self.width} features "
                "as input."
            )

    def as_they_are(self, table: Table) -> Rows | None:
        """The table's matrix, if :meth:`rows` would have nothing to change or to check."""
        is_plain = self.columns is None and self.fills is None and self.kinds is None
        fits = table.shape[1] == self.width and table.names is None and not table.sparse_format
        return table.matrix if is_plain and fits else None

    def rows(self, table: Table) -> Rows:
        """What the geometry takes. The core checks that a fixed metric's rows are finite."""
        self.require_width(table)
        if table.names:
            self._require_order(table, table.names)
        if table.is_sparse and (self.columns or self.takes_missing_cells):
            table = replace(table, matrix=table.matrix.toarray())  # type: ignore[union-attr]
        require_true_zeros(table, self.geometry)
        cells = cells_of(table, self.columns)
        if self.geometry.is_learned or self.columns:  # the embedding or encoding would hide them
            require_valid_cells(cells, table, self.takes_missing_cells)
        return self.encode(cells)

    def _require_order(self, table: Table, names: list[Any]) -> None:
        """Names that are not all text are checked only for being the same in another order."""
        known, given = self.names or [each.name for each in self.columns or ()], [*map(str, names)]
        is_checked = bool(self.names and text_names(table)) or sorted(given) == sorted(known)
        if is_checked and given != [*known]:
            raise ValueError(f"X has the columns {given}, not {[*known]}.")

    def encode(self, cells: Rows) -> Rows:
        if self.geometry.is_learned:
            return cells
        if self.fills is not None and cells.size and np.isnan(cells.max()):
            cells = np.where(np.isnan(cells), self.fills, cells)
        return encode(self.columns, cells) if self.columns else cells

    def name_bad_cell(self, table: Table) -> None:
        """After the core has refused some rows, raises the error in the terms of the table."""
        require_valid_cells(cells_of(table, self.columns), table, self.takes_missing_cells)

    def forgetting(self, remaining: Callable[[], Rows]) -> "Space":
        """After a removal, the same space without any cell that the ``remaining`` rows lack."""
        return self

    def of_rows(self) -> "Space":
        """The space that takes this one's rows as its input."""
        fixed_columns = None if self.geometry.is_learned else self.columns
        width = encoded_width(fixed_columns) if fixed_columns else self.width
        return replace(self, width=width, names=None, columns=None)


def require_valid_cells(cells: Rows, table: Table, takes_missing: bool) -> None:
    if is_sparse(cells):
        sparse.for_core(cells)  # the core names the cell
        return
    if cells.size == 0:
        return
    least, greatest = (np.fmin, np.fmax) if takes_missing else (np.minimum, np.maximum)
    ends = np.array([least.reduce(cells, None), greatest.reduce(cells, None)], float)
    if not _is_bad(ends, takes_missing).any():
        return
    row, place = np.argwhere(_is_bad(cells.astype(float, copy=False), takes_missing))[0]
    where = f"row {row}, column {place}" + (f" ({table.title(place)})" if table.names else "")
    if np.isnan(value := cells[row, place]):
        what = "NaN or a masked value" if table.is_masked else "NaN"
        raise ValueError(
            f"Input X contains {what} at {where}: a fixed metric cannot measure a missing cell. "
            + _USE_LEARNED
        ) from None
    what = "infinity" if np.isinf(value) else "a value beyond the supported range of +-1e150"
    raise ValueError(f"Input X contains {what} at {where}.") from None


def _is_bad(values: Floats, takes_missing: bool) -> np.ndarray:
    return np.abs(values) > MAX_MAGNITUDE if takes_missing else ~(np.abs(values) <= MAX_MAGNITUDE)


def require_true_zeros(table: Table, geometry: Geometry) -> None:
    """In a graph a stored zero is a distance, and some formats drop zeros or pad with them."""
    if not geometry.has_columns and table.sparse_format in ("bsr", "dia", "dok"):
        raise TypeError(
            f"Sparse matrix in {table.sparse_format!r} format is not supported due to its handling "
            "of explicit zeros. Pass precomputed distances as CSR."
        )


def require_numbers(table: Table, takes_text: bool = False) -> None:
    """Refuses the columns that a fixed metric cannot measure."""
    for place, cells in enumerate(table.columns):
        if isinstance(cells, Numbers):
            what = cells.unit and f"{cells.unit}s"
        else:
            texts = [value for value in cells.values if not isinstance(value, Real)]
            what = f"text, such as {texts[0]!r}" if texts and not takes_text else None
        if what:
            raise ValueError(
                f"Column {table.title(place)} of X holds {what}, which a fixed metric could not "
                f"convert to numbers. {_USE_LEARNED}"
            )


def text_names(table: Table) -> tuple[str, ...] | None:
    """As in scikit-learn, columns count as named only if every name is text."""
    names = table.names
    return tuple(names) if names and all(isinstance(name, str) for name in names) else None


def numeric_rows(table: Table) -> Rows:
    require_numbers(table)
    return cells_of(table, None)
