"""The one path from a table to the rows of a model, and on to their coordinates."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from nearvote import _core
from nearvote._base.spelling import find_columns, listing, source_columns
from nearvote._base.types import Floats, Mask, Rows
from nearvote._base.validation import MAX_MAGNITUDE, is_sparse
from nearvote._learning.texts import numbers_of
from nearvote._space import sparse
from nearvote._space.cells import as_coded
from nearvote._space.columns import CategoryColumn, Column, NumberColumn, cells_of
from nearvote._space.geometry import Geometry
from nearvote._space.table import Table, flattened

USE_LEARNED = 'Pass metric="learned", which takes text, dates and missing cells.'
#: A batch is judged on about so many of its rows, and a smaller one than this not at all.
_JUDGED_ROWS, _FEWEST_JUDGED = 256, 10
#: By how much a share of missing or unseen cells may exceed the usual one, beyond chance.
_TOLERATED_EXCESS, _STANDARD_ERRORS = 0.2, 4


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
    #: How a learned metric takes each column. An ordered category is a "number" to it.
    kinds: tuple[str, ...] | None = None
    #: Two rows: each column's share of missing cells in training, and that of unseen categories to
    #: expect. None under a metric that takes no missing cell, and in a file that does not say.
    usual_gaps: Floats | None = None

    @cached_property
    def takes_missing_cells(self) -> bool:
        return self.geometry.takes_missing_cells or self.fills is not None

    @cached_property
    def header(self) -> list[str] | None:
        """The names, as a table has them."""
        return None if self.names is None else list(self.names)

    def described_columns(self) -> tuple[Column, ...]:
        return self.columns or tuple(map(NumberColumn, self.names or map(str, range(self.width))))

    def as_they_are(self, table: Table) -> Rows | None:
        """The table's matrix, if :meth:`rows` would have nothing to change or to check."""
        is_plain = self.columns is None and self.fills is None and self.kinds is None
        fits = table.shape[1] == self.width and table.names is None and not table.sparse_format
        has_matrix = is_plain and fits and table.matrix is not None
        return np.ascontiguousarray(table.matrix) if has_matrix else None

    def arranged(self, table: Table, owner: str = "the model") -> Table:
        """The model's columns of a table: by name where both have names, and else by position."""
        if table.names is not None and table.names != self.header:
            if self.names and (found := self._found_among(tuple(table.names))):
                places, widths = found
                if not any(widths):
                    return table.taken(places, self.header)
                sources = table.taken(places, [table.names[place] for place in places])
                return replace(flattened(sources, widths), names=self.header)
            known, given = [each.name for each in self.columns or ()], [*map(str, table.names)]
            if given != known and sorted(given) == sorted(known):
                raise ValueError(f"X has the columns {given}, not {known}.")
        if table.shape[1] != self.width and (table := flattened(table)).shape[1] != self.width:
            raise ValueError(
                f"X has {table.shape[1]} features, but {owner} is expecting {self.width} features "
                "as input."
            )
        return table

    def _found_among(self, names: tuple[Any, ...]) -> tuple[list[int], list[int]] | None:
        """The places of the model's columns, and the length of each one's vectors or 0."""
        last, found = self._last_found[0]
        if names == last or not any(isinstance(name, str) for name in names):
            return found if names == last else None
        header = [*map(str, names)]
        sources, columns = source_columns(self.names or (), header), self.described_columns()
        starts = accumulate((width or 1 for _, width in sources), initial=0)
        wanted = [
            name
            for (name, width), start in zip(sources, starts, strict=False)
            if any(each.kind != "ignored" for each in columns[start : start + (width or 1)])
        ]
        try:
            places = dict(zip(wanted, find_columns(wanted, header), strict=True))
        except ValueError as error:
            raise ValueError(f"In X, {error}") from None
        # An ignored column is never read, so any column can stand in for it.
        own, widths = [], []
        for name, width in sources:
            own += [places[name]] if name in places else [0] * (width or 1)
            widths += [width] if name in places else [0] * (width or 1)
        self._last_found[0] = names, (own, widths)
        return own, widths

    @cached_property
    def _last_found(self) -> list[tuple[Any, Any]]:
        return [(None, None)]

    def rows(self, table: Table) -> Rows:
        """What the geometry takes. The core checks that a fixed metric's rows are finite."""
        table = self.arranged(table)
        record, matrix = table.record, table.matrix
        if self.columns and type(matrix) is np.ndarray and len(matrix) == 1 and not table.is_read:
            record = None if len(table.columns) or matrix.dtype != float else matrix[0].tolist()
        if record is not None and self._cell_readers:
            try:
                values = [read(cell) for read, cell in zip(self._cell_readers, record, strict=True)]
            except (TypeError, ValueError):
                pass  # the longer way words the error
            else:
                cells = np.array(values, float, ndmin=2)
                if _core.are_within(cells, MAX_MAGNITUDE, self.takes_missing_cells):
                    return self.encode(cells)
        if table.sparse_format and (self.columns or self.takes_missing_cells):
            table = replace(table, matrix=table.matrix.toarray())  # type: ignore[union-attr]
        require_true_zeros(table, self.geometry)
        cells = cells_of(table, self.columns, by_rows=not self.geometry.is_learned)
        if self.geometry.is_learned or self.columns:  # the embedding or encoding would hide them
            require_valid_cells(cells, table, self.takes_missing_cells)
        if self._is_one_hot and not table.is_read:
            self._refuse_unseen(cells, table)
        is_judged = table.shape[0] >= _FEWEST_JUDGED and not (table.is_read or table.may_be_odd)
        if is_judged and self.usual_gaps is not None:
            self._warn_of_gaps(numbers_of(cells), table, self.usual_gaps)
        return self.encode(cells)

    @cached_property
    def _cell_readers(self) -> list[Callable[[Any], float]] | None:
        columns = self.described_columns()
        is_quick = not self._is_one_hot and all(each.kind != "text" for each in columns)
        return [each.cell for each in columns] if is_quick else None

    @cached_property
    def _category_places(self) -> list[int]:
        return [place for place, each in enumerate(self.columns or ()) if each.kind == "category"]

    @cached_property
    def _is_one_hot(self) -> bool:
        return bool(self._category_places) and not self.geometry.is_learned

    def _refuse_unseen(self, cells: Rows, table: Table) -> None:
        """A fixed metric has no place for a new category."""
        for row, at in np.argwhere(cells[:, self._category_places] < 0)[:1]:
            column = self.described_columns()[place := self._category_places[at]]
            assert isinstance(column, CategoryColumn)
            given = as_coded(table.column(place))
            raise ValueError(
                f"Row {row}, column {column.name!r} of X is {given.values[given.codes[row]]}, not "
                f"one of {listing(column.known)}."
            )

    def _warn_of_gaps(self, cells: Rows, table: Table, usual: Floats) -> None:
        sample, places = cells[:: len(cells) // _JUDGED_ROWS | 1], self._category_places
        _warn_of_excess("are missing", np.isnan(sample), usual[0], table, range(self.width))
        if places:
            what = "have a category that the model has not seen"
            _warn_of_excess(what, sample[:, places] < 0, usual[1, places], table, places)

    def encode(self, cells: Rows) -> Rows:
        """From the cells to what the geometry takes."""
        if self.geometry.is_learned:
            return cells
        cells = numbers_of(cells)
        if self.fills is None:
            return features_of(self.columns, cells) if self.columns else cells
        if self.columns:
            cells = np.where([each.kind == "ignored" for each in self.columns], 0, cells)
        has_gaps = cells.size and np.isnan(cells.max())
        return np.where(np.isnan(cells), self.fills, cells) if has_gaps else cells

    def name_bad_cell(self, table: Table) -> None:
        """After the core has refused some rows, raises the error in the terms of the table."""
        table = self.arranged(table)
        require_valid_cells(cells_of(table, self.columns, False), table, self.takes_missing_cells)

    def forgetting(self, remaining: Callable[[], Rows]) -> "Space":
        """After a removal, the same space without any category that the ``remaining`` rows lack."""
        if not self._category_places or not self.columns:
            return self
        rows, columns = numbers_of(remaining()), list(self.columns)
        for place in self._category_places:
            column = columns[place]
            assert isinstance(column, CategoryColumn)
            if column.is_ordered:  # its levels came with its type, and have places without rows
                continue
            count = len(column.categories)
            if self._is_one_hot:
                stays = rows[:, feature_count(columns[:place]) :][:, :count].any(axis=0)
            else:
                codes = rows[:, place]
                stays = np.bincount(codes[codes >= 0].astype(np.intp), minlength=count) > 0
            if not stays.all():
                pairs = zip(column.categories, stays.tolist(), strict=True)
                columns[place] = replace(
                    column, categories=(*(c if s else None for c, s in pairs),)
                )
        return replace(self, columns=tuple(columns))

    def of_rows(self) -> "Space":
        """The space that takes this one's rows as its input."""
        keeps_width = self.geometry.is_learned or self.fills is not None or not self.columns
        width = self.width if keeps_width else feature_count(self.columns or ())
        return replace(self, width=width, names=None, columns=None, usual_gaps=None)


def _warn_of_excess(
    what: str, gaps: Mask, usual: Floats, table: Table, places: Sequence[int]
) -> None:
    """``gaps`` has a column for each of the table's at these places."""
    count = len(gaps)
    if np.count_nonzero(gaps) <= _TOLERATED_EXCESS * count:  # then no single column has too many
        return
    shares, chance = gaps.mean(axis=0), _STANDARD_ERRORS * np.sqrt(usual * (1 - usual) / count)
    allowed = usual + chance + max(_TOLERATED_EXCESS, _STANDARD_ERRORS / count)
    for at in np.flatnonzero(shares > allowed).tolist():
        warnings.warn(
            f"In column {table.title(places[at])} of X, {shares[at]:.0%} of the cells {what}, "
            f"where training would explain {usual[at]:.0%}.",
            stacklevel=2,
        )


def feature_count(columns: Sequence[Column]) -> int:
    return sum(
        len(each.categories) if isinstance(each, CategoryColumn) else each.kind == "number"
        for each in columns
    )


def features_of(columns: Sequence[Column], cells: Rows) -> Rows:
    """What a fixed metric sees: scaled numbers, and 0 or 1 for each category."""
    if all(isinstance(column, NumberColumn) and not column.is_scaled for column in columns):
        return cells
    rows = np.empty((len(cells), feature_count(columns)))
    start = 0
    for column, values in zip(columns, cells.T, strict=True):
        if isinstance(column, CategoryColumn):
            count = len(column.categories)
            rows[:, start : start + count] = values[:, None] == np.arange(count)
            start += count
        elif isinstance(column, NumberColumn):
            rows[:, start] = (values.astype(float) - column.center) * column.factor
            start += 1
    return rows


def require_valid_cells(cells: Rows, table: Table, takes_missing: bool) -> None:
    if is_sparse(cells):
        sparse.for_core(cells)  # the core names the cell
        return
    cells = numbers_of(cells)
    if cells.dtype.kind == "b" or _core.are_within(cells.ravel("K"), MAX_MAGNITUDE, takes_missing):
        return
    sizes = np.abs(cells, dtype=float)
    row, place = np.argwhere((sizes > MAX_MAGNITUDE) | (np.isnan(sizes) & (not takes_missing)))[0]
    where = f"row {row}, column {place}" + (f" ({table.title(place)})" if table.names else "")
    if np.isnan(value := cells[row, place]):
        what = "NaN or a masked value" if table.is_masked else "NaN"
        raise ValueError(
            f"Input X contains {what} at {where}: a fixed metric cannot measure a missing cell. "
            + USE_LEARNED
        ) from None
    what = "infinity" if np.isinf(value) else "a value beyond the supported range of +-1e150"
    raise ValueError(f"Input X contains {what} at {where}.") from None


def require_true_zeros(table: Table, geometry: Geometry) -> None:
    """In a graph a stored zero is a distance, and some formats drop zeros or pad with them."""
    if not geometry.has_columns and table.sparse_format in ("bsr", "dia", "dok"):
        raise TypeError(
            f"Sparse matrix in {table.sparse_format!r} format is not supported due to its handling "
            "of explicit zeros. Pass precomputed distances as CSR."
        )
