"""A table in any format, as a header and a series of blocks of cells."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from nearvote._base.spelling import find_columns
from nearvote._base.types import Indices, Mask
from nearvote.cli.limits import MAX_COLUMNS


@dataclass(frozen=True)
class Fault:
    """What is wrong with some of a block's rows: in one column or, with ``place=None``, in all."""

    rows: Mask
    place: int | None
    #: Takes a row's position in the block.
    describe: Callable[[int], str]

    def part(self, start: int, size: int) -> "Fault":
        rows = self.rows[start : start + size]
        return Fault(rows, self.place, lambda row: self.describe(start + row))


@dataclass
class Block:
    """Some consecutive rows of a table, in the columns that were asked for."""

    #: By their place in the header. Text has no spaces around it.
    columns: dict[int, pa.ChunkedArray]
    #: As a spreadsheet would number the rows.
    row_numbers: Indices
    #: The rows of a text file or a sheet that have nothing in any cell. None of them is an error.
    empty_rows: Mask | None = None
    faults: list[Fault] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def flag(self, rows: Mask, place: int | None, describe: Callable[[int], str]) -> None:
        if rows.any():
            self.faults.append(Fault(rows, place, describe))

    def parts(self, size: int) -> Iterator["Block"]:
        """The same rows and faults, in blocks of at most this size."""
        for start in range(0, len(self), size):
            rows = slice(start, start + size)
            yield Block(
                {place: cells[rows] for place, cells in self.columns.items()},
                self.row_numbers[rows],
                None if self.empty_rows is None else self.empty_rows[rows],
                [fault.part(start, size) for fault in self.faults if fault.rows[rows].any()],
            )

    def only(self, rows: Mask) -> "Block":
        """These rows, without their faults."""
        if rows.all():
            return Block(self.columns, self.row_numbers)
        columns = {place: cells.filter(rows) for place, cells in self.columns.items()}
        return Block(columns, self.row_numbers[rows])


def joined(blocks: Sequence[Block]) -> Block:
    columns = {
        place: pa.chunked_array(
            [chunk for block in blocks for chunk in block.columns[place].chunks], cells.type
        )
        for place, cells in blocks[0].columns.items()
    }
    return Block(columns, np.concatenate([block.row_numbers for block in blocks]))


def require_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(f"{name} has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")


class Table(ABC):
    """An open file, or folder of files, whose rows can be read once."""

    #: None where cells have types of their own.
    separator: str | None = None
    #: False where the format has no names for columns.
    has_names = True
    #: Of the numbers that are written as text. None until an option or a cell has shown it.
    decimal_mark: str | None = None
    #: The places of the columns that the file declares as categories, and whether each is ordered.
    categorical: Mapping[int, bool] = {}

    def __init__(self, name: str, header: list[str]) -> None:
        require_width(name, len(header))
        self.name = name
        self.header = header

    def find(self, names: Sequence[str]) -> list[int]:
        try:
            return find_columns(names, self.header)
        except ValueError as error:
            is_unsplit = self.separator and len(self.header) == 1
            advice = " If that is several, name their --separator." if is_unsplit else ""
            raise ValueError(f"{self.name}: {error}{advice}") from None

    def locate(self, row_number: int) -> str:
        return f"{self.name}, row {row_number}"

    @abstractmethod
    def type_of(self, place: int) -> pa.DataType: ...

    @abstractmethod
    def blocks(
        self, places: Sequence[int], numbers: Collection[int] = (), coded: Collection[int] = ()
    ) -> Iterator[Block]:
        """All the rows, in order. No block is empty.

        The text of the columns at ``numbers`` is not needed, so a block may hold them as floats.
        Other text at ``coded`` comes as a dictionary, so that a repeated text is not spelled out.
        """

    @abstractmethod
    def share_read(self) -> float | None:
        """None if the table's length is not known."""
