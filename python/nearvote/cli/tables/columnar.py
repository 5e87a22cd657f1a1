"""Files whose columns have types: Parquet and folders of it, Arrow (Feather) and NumPy arrays."""

import re
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nearvote._base.spelling import listing
from nearvote.cli.tables.table import Block, Table, require_width

# Large batches search faster, since more of their queries lie close together.
_BATCH_ROWS = 2**18
_BATCH_BYTES = 2**24
# With a buffer, pyarrow reads a row group in pieces and not whole.
_BUFFER_BYTES = 2**16
_PROBED_ROWS = 64
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


class _ColumnarTable(Table):
    """A table that arrives as Arrow batches of one schema. Its rows are numbered from 1."""

    def __init__(self, name: str, form: str, schema: pa.Schema) -> None:
        super().__init__(name, [column.strip() for column in schema.names])
        self._form = form
        self._schema = schema
        self._rows_read = 0

    def type_of(self, place: int) -> pa.DataType:
        stored = self._schema.field(place).type
        plain = stored.value_type if pa.types.is_dictionary(stored) else stored
        return pa.string() if str(plain) in ("large_string", "string_view") else plain

    def blocks(self, places: Sequence[int], numbers: Collection[int] = ()) -> Iterator[Block]:
        names = {place: self._schema.field(place).name for place in places}
        self.find(list(names.values()))  # pyarrow cannot tell columns of one name apart
        with _naming_damage(self.name, self._form):
            for batch in self._batches(list(names.values())):
                columns = {place: self._cells(batch[name], place) for place, name in names.items()}
                start, self._rows_read = self._rows_read, self._rows_read + len(batch)
                if len(batch):
                    yield Block(columns, np.arange(start + 1, self._rows_read + 1))

    @abstractmethod
    def _batches(self, names: list[str]) -> Iterator[pa.RecordBatch]: ...

    def _cells(self, stored: pa.Array, place: int) -> pa.ChunkedArray:
        cells = pa.chunked_array([stored]).cast(self.type_of(place))
        return pc.utf8_trim_whitespace(cells) if cells.type == pa.string() else cells


class ParquetTable(_ColumnarTable):
    """One Parquet file."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        with _naming_damage(name, "Parquet"):
            self._file = _parquet_file(file)
            schema = self._file.schema_arrow
        super().__init__(name, "Parquet", schema)

    def share_read(self) -> float | None:
        return self._rows_read / max(self._file.metadata.num_rows, 1)

    def _batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        return _parquet_batches(self._file, names)


class ParquetFolder(_ColumnarTable):
    """The Parquet parts below a folder, as Spark and Dask write them.

    A subfolder called ``year=2025`` gives its parts a column. part.2 comes before part.10.
    """

    def __init__(self, name: str) -> None:
        import pyarrow.dataset as ds  # only folders need wait for this import

        if Path(name, "_delta_log").exists():
            raise ValueError(
                f"{name} is a Delta table, whose parts include deleted rows. Export it as Parquet."
            )
        with _naming_damage(name, "a folder of Parquet parts"):
            folder = Path(name).resolve()
            # With a schema, pyarrow lists the parts without opening any.
            paths = ds.dataset(folder, pa.schema([]), format="parquet").files
        below = {path: Path(path).relative_to(folder) for path in paths}
        self._parts = [
            (str(name / below[path]), _partition_keys(below[path]))
            for path in sorted(paths, key=_in_natural_order)
        ]
        if not self._parts:
            raise ValueError(f"{name} is a folder without Parquet parts.")
        schemas, counts = zip(*(_outline(path) for path, _ in self._parts), strict=True)
        for (path, _), schema in zip(self._parts, schemas, strict=True):
            if differing := set(schema.names) ^ set(schemas[0].names):
                raise ValueError(
                    f"{path} and {self._parts[0][0]} are not parts of one table: only one of them "
                    f"has {listing(sorted(differing))}."
                )
        with _naming_damage(name, "one table"):
            schema = pa.unify_schemas(schemas, promote_options="permissive")
        keys = dict.fromkeys(key for _, keys in self._parts for key in keys)
        added = [pa.field(key, self._key_type(key)) for key in keys if key not in schema.names]
        super().__init__(name, "Parquet", pa.schema([*schema, *added]))
        self._ends = list(accumulate(counts))

    def share_read(self) -> float | None:
        return self._rows_read / max(self._ends[-1], 1)

    def locate(self, row_number: int) -> str:
        part = bisect_left(self._ends, row_number)
        return f"{self._parts[part][0]}, row {row_number - [0, *self._ends][part]}"

    def _key_type(self, key: str) -> pa.DataType:
        values = {keys.get(key) or "0" for _, keys in self._parts}
        are_integers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value) for value in values)
        return pa.int64() if are_integers else pa.string()

    def _batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        for path, keys in self._parts:
            with _naming_damage(path, "Parquet"), _parquet_file(path) as file:
                stored = set(file.schema_arrow.names)
                for batch in _parquet_batches(file, [name for name in names if name in stored]):
                    columns = [
                        batch[name] if name in stored else pa.repeat(keys.get(name), len(batch))
                        for name in names
                    ]
                    yield pa.record_batch(columns, names)


class ArrowTable(_ColumnarTable):
    """An Arrow file, which is also what Feather is, or an Arrow stream."""

    def __init__(self, name: str, file: IO[bytes], is_stream: bool) -> None:
        with _naming_damage(name, "Arrow"):
            reader = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
        super().__init__(name, "Arrow", reader.schema)
        self._count = 0 if is_stream else reader.num_record_batches
        self._stored = reader if is_stream else map(reader.get_batch, range(self._count))
        self._taken = 0

    def share_read(self) -> float | None:
        return self._taken / self._count if self._count else None

    def _batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        for stored in self._stored:
            self._taken += 1
            batch = stored.select(names)
            batch.validate(full=True)  # the format has no checksum, and offsets must be in bounds
            size = _batch_rows(len(batch), batch.nbytes)
            yield from (batch.slice(start, size) for start in range(0, len(batch), size))


class NumpyTable(_ColumnarTable):
    """An .npy file: a matrix, whose columns are column1, column2 and so on, or named records."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        with _naming_damage(name, "a NumPy array", ValueError):
            is_first_version = np.lib.format.read_magic(file) == (1, 0)
            read = np.lib.format.read_array_header_1_0
            shape, by_columns, dtype = (
                read if is_first_version else np.lib.format.read_array_header_2_0
            )(file)
            if dtype.hasobject:
                raise ValueError("it holds pickled objects.")
            if not 1 <= len(shape) <= (1 if dtype.names else 2):
                raise ValueError(f"its shape is {shape}, and a table has only rows and columns.")
            shape = shape if dtype.names or len(shape) == 2 else (*shape, 1)
            order = "F" if by_columns else "C"
            # Mapped anew for each batch, so that the pages that have been read are let go.
            layout: list[Any] = [file, dtype, "r", file.tell(), shape, order]
            self._mapped = partial(np.memmap, *layout)
            array = self._mapped()
        require_width(name, len(dtype.names or ()) or shape[1])
        names = dtype.names or [f"column{i + 1}" for i in range(shape[1])]
        self.has_names = bool(dtype.names)
        self._keys = {
            name: name if dtype.names else (slice(None), i) for i, name in enumerate(names)
        }
        self._count, self._size = len(array), _batch_rows(len(array), array.nbytes)
        with _naming_damage(name, "a table"):
            schema = self._batch(array[:0], list(names)).schema
        super().__init__(name, "a NumPy array", schema)

    def share_read(self) -> float | None:
        return self._rows_read / max(self._count, 1)

    def _batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        for start in range(0, self._count, self._size):
            yield self._batch(self._mapped()[start : start + self._size], names)

    def _batch(self, rows: Any, names: list[str]) -> pa.RecordBatch:
        rows = np.array(rows, rows.dtype.newbyteorder("="), order="F")
        return pa.record_batch([_from_numpy(rows[self._keys[name]]) for name in names], names)


def _from_numpy(cells: Any) -> pa.Array:
    if cells.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(cells.ravel(), cells.shape[1])
    return pa.array(cells)


def _parquet_file(source: IO[bytes] | str) -> pq.ParquetFile:
    return pq.ParquetFile(
        source, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
    )


def _parquet_batches(file: pq.ParquetFile, names: list[str]) -> Iterator[pa.RecordBatch]:
    """A batch is sized by the file's own account and by its first rows, whichever is larger.

    The account leaves out what a dictionary saves, and the first rows may be unusually short.
    """
    probe = next(file.iter_batches(_PROBED_ROWS, columns=names, use_threads=False), None)
    if probe is None:
        return
    size, wanted = _batch_rows(len(probe), probe.nbytes), set(names)
    leaves = [i for i in range(len(file.schema)) if file.schema.column(i).path in wanted]
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        stored = sum(group.column(leaf).total_uncompressed_size for leaf in leaves)
        size = min(size, _batch_rows(group.num_rows, stored)) if group.num_rows else size
    yield from file.iter_batches(size, columns=names, use_threads=False)


def _batch_rows(rows: int, size: int) -> int:
    """How many rows make a batch, if so many ``rows`` take ``size`` bytes."""
    return max(1, min(_BATCH_ROWS, _BATCH_BYTES * rows // size if size else _BATCH_ROWS))


def _outline(path: str) -> tuple[pa.Schema, int]:
    """A part's schema, with dictionaries as their values, and its number of rows."""
    with _naming_damage(path, "Parquet"), _parquet_file(path) as file:
        fields = [
            (field.name, field.type.value_type) if pa.types.is_dictionary(field.type) else field
            for field in file.schema_arrow
        ]
        return pa.schema(fields), file.metadata.num_rows


def _partition_keys(path: Path) -> dict[str, str | None]:
    """As text, since pyarrow's own inference would read the key 007 as 7."""
    pairs = (map(unquote, folder.split("=", 1)) for folder in path.parent.parts if "=" in folder)
    return {key: None if value == _NULL_KEY else value for key, value in pairs}


def _in_natural_order(path: str) -> list[Any]:
    return [int(run) if i % 2 else run for i, run in enumerate(re.split(r"([0-9]+)", path))]


@contextmanager
def _naming_damage(name: str, form: str, *others: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError, *others) as error:
        raise ValueError(f"{name} cannot be read as {form}: {error}") from None
