"""A training table as cells, and the spaces that it can have without learning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearvote._base.types import Indices, Rows
from nearvote._space.columns import (
    NumberColumn,
    cells_of,
    describe_columns,
    encode,
    kind_of,
    scaled,
)
from nearvote._space.geometry import Geometry, Metric, make_geometry
from nearvote._space.space import (
    Space,
    require_numbers,
    require_true_zeros,
    require_valid_cells,
    text_names,
)
from nearvote._space.table import Table

#: A space, and the training rows that have any weight, as its geometry takes them.
Candidate = tuple[Space, Rows]


def is_all_numbers(table: Table, column_kinds: Mapping[Any, str] | None) -> bool:
    """Whether a fixed metric can measure the table as it is."""
    try:
        require_numbers(table)
    except ValueError:
        return False
    return table.is_sparse or not np.isnan(cells_of(table, None).max())


@dataclass(frozen=True, eq=False)
class TrainingCells:
    """Training cells are a table that has been read, and the columns that were found in it."""

    table: Table
    #: The rows that have any weight, or None for all.
    numbers: Indices | None
    takes_missing: bool
    #: Its geometry is yet to be chosen.
    space: Space
    all_cells: Rows
    #: Those of the rows that have any weight.
    cells: Rows

    @classmethod
    def of(
        cls,
        table: Table,
        numbers: Indices | None,
        column_kinds: Mapping[Any, str] | None,
        *,
        learns: bool,
        takes_missing: bool,
        encodes: bool,
    ) -> "TrainingCells":
        """A fixed metric takes categories only if it ``encodes`` them, as a feature for each."""
        if not learns:
            require_numbers(table, takes_text=encodes)
        columns = None
        if encodes or (learns and table.matrix is None):
            columns = describe_columns(table, numbers)
        elif table.names and not text_names(table):  # so that their order can be checked
            columns = tuple(NumberColumn(str(name)) for name in table.names)
        space = Space(table.shape[1], Geometry(), text_names(table), columns)
        everything = cells_of(table, columns)
        cells = everything if numbers is None else everything[numbers]
        read = cls(table, numbers, takes_missing, space, everything, cells)
        if learns or columns or numbers is not None:
            read.name_bad_cell()
        return read

    @property
    def kinds(self) -> tuple[str, ...]:
        """How a learned metric takes each column."""
        columns = self.space.columns
        return tuple(map(kind_of, columns)) if columns else ("number",) * self.space.width

    def name_bad_cell(self) -> None:
        require_valid_cells(self.all_cells, self.table, self.takes_missing)

    def learned(self, geometry: Geometry) -> Space:
        return replace(self.space, geometry=geometry, kinds=self.kinds)

    def plain(self, sample: Indices) -> Candidate | None:
        """The rival of a learned metric. The ``sample`` of rows gives each column's middle."""
        are_numbers = all(isinstance(each, NumberColumn) for each in self.space.columns or ())
        if not are_numbers or np.isnan(self.cells.max()):
            return None
        middles = np.quantile(self.cells[sample], 0.5, 0, method="lower").astype(float)
        geometry = make_geometry(Metric(), self.cells)
        return replace(self.space, geometry=geometry, fills=middles), self.cells

    def fixed(self, metric: Metric, scalings: Sequence[str] | None) -> dict[str, Candidate]:
        """The table under a fixed metric, by the name of each scaling that makes a difference."""
        columns = self.space.columns
        by_scaling = {"none": columns}
        if columns and scalings:
            by_scaling = {each: scaled(columns, self.cells, each) for each in scalings}
            if all(own == columns for own in by_scaling.values()):
                by_scaling = {"none": columns}
        candidates = {}
        for title, own in by_scaling.items():
            rows = encode(own, self.cells) if own else self.cells
            geometry = make_geometry(metric, rows, self.numbers, self.table.shape[0])
            require_true_zeros(self.table, geometry)
            candidates[title] = replace(self.space, geometry=geometry, columns=own), rows
        return candidates
