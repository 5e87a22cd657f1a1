"""Parquet, read a batch at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nearvote.cli.tables.table import Block, Table

# Large batches search faster, since more of their queries lie close together.
_BATCH_ROWS = 2**18
_BATCH_CELLS = 2**21
# With a buffer, pyarrow reads a row group in pieces and not whole.
_BUFFER_BYTES = 2**16


class ParquetTable(Table):
    def __init__(self, name: str, file: IO[bytes]) -> None:
        with _naming_damage(name):
            self._file = pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            self._schema = self._file.schema_arrow
        super().__init__(name, [column.strip() for column in self._schema.names])
        self._rows_read = 0

    def type_of(self, place: int) -> pa.DataType:
        stored = self._schema.field(place).type
        plain = stored.value_type if pa.types.is_dictionary(stored) else stored
        return pa.string() if str(plain) in ("large_string", "string_view") else plain

    def share_read(self) -> float | None:
        return self._rows_read / max(self._file.metadata.num_rows, 1)

    def blocks(self, places: Sequence[int]) -> Iterator[Block]:
        names = {place: self._schema.field(place).name for place in places}
        self.find(list(names.values()))  # pyarrow cannot tell columns of one name apart
        size = min(_BATCH_ROWS, _BATCH_CELLS // len(names))
        with _naming_damage(self.name):
            for batch in self._file.iter_batches(size, columns=names.values(), use_threads=False):
                columns = {place: self._cells(batch[name], place) for place, name in names.items()}
                start, self._rows_read = self._rows_read, self._rows_read + len(batch)
                if len(batch):
                    yield Block(columns, np.arange(start + 1, self._rows_read + 1))

    def _cells(self, stored: pa.Array, place: int) -> pa.ChunkedArray:
        cells = pa.chunked_array([stored]).cast(self.type_of(place))
        return pc.utf8_trim_whitespace(cells) if cells.type == pa.string() else cells


@contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise ValueError(f"{name} cannot be read as Parquet: {error}") from None
