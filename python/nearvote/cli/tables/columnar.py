"""Files whose columns have types: Parquet and folders of it, Arrow (Feather) and NumPy arrays."""

import io
import re
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from math import prod
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nearvote._base.spelling import listing
from nearvote.cli.tables.delimited import trimmed
from nearvote.cli.tables.table import Block, Table, require_width

# Large batches search faster, since more of their queries lie close together.
_BATCH_ROWS = 2**18
_BATCH_BYTES = 2**24
# With a buffer, pyarrow reads a row group in pieces and not whole.
_BUFFER_BYTES = 2**16
_PROBED_ROWS = 64
#: NumPy's own limit is passed by the names of 500 columns.
_MAX_NPY_HEADER_BYTES = 2**20
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


class _ColumnarTable(Table):
    """A table that arrives as Arrow batches of one schema. Its rows are numbered from 1."""

    def __init__(self, name: str, form: str, schema: pa.Schema) -> None:
        super().__init__(name, [column.strip() for column in schema.names])
        self._form = form
        self._schema = schema
        self._rows_read = 0
        self.categorical = _dictionaries(schema)

    def type_of(self, place: int) -> pa.DataType:
        stored = self._schema.field(place).type
        plain = stored.value_type if pa.types.is_dictionary(stored) else stored
        return pa.string() if str(plain) in ("large_string", "string_view") else plain

    def blocks(
        self, places: Sequence[int], numbers: Collection[int] = (), coded: Collection[int] = ()
    ) -> Iterator[Block]:
        names = {place: self._schema.field(place).name for place in places}
        self.find(list(names.values()))  # pyarrow cannot tell columns of one name apart
        coded = {p for p in names if p in coded and self.type_of(p) == pa.string()}
        with _naming_damage(self.name, self._form):
            for batch in self._batches(list(names.values()), {names[place] for place in coded}):
                columns = {p: self._cells(batch[name], p, p in coded) for p, name in names.items()}
                start, self._rows_read = self._rows_read, self._rows_read + len(batch)
                if len(batch):
                    yield Block(columns, np.arange(start + 1, self._rows_read + 1))

    @abstractmethod
    def _batches(self, names: list[str], coded: set[str]) -> Iterator[pa.RecordBatch]:
        """The columns in ``coded`` are best left as dictionaries, where they are stored so."""

    def _cells(self, stored: pa.Array, place: int, is_coded: bool) -> pa.ChunkedArray:
        kind = self.type_of(place)
        if not isinstance(stored, pa.DictionaryArray):
            return trimmed(pa.chunked_array([stored.cast(kind)]), is_coded)
        # In two steps, since pyarrow cannot decode a dictionary of polars' string views.
        values, indices = stored.dictionary.cast(kind), stored.indices
        if is_coded:
            cells = pa.DictionaryArray.from_arrays(indices.cast(pa.int32()), values, safe=False)
        else:
            cells = values.take(indices)
        return trimmed(pa.chunked_array([cells]), is_coded)


class ParquetTable(_ColumnarTable):
    """One Parquet file."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        with _naming_damage(name, "Parquet"):
            self._source, self._file = file, _parquet_file(file)
            schema = self._file.schema_arrow
        super().__init__(name, "Parquet", schema)

    def share_read(self) -> float | None:
        return self._rows_read / max(self._file.metadata.num_rows, 1)

    def _batches(self, names: list[str], coded: set[str]) -> Iterator[pa.RecordBatch]:
        return _parquet_batches(self._source, self._file.metadata, names, coded)


class ParquetFolder(_ColumnarTable):
    """The Parquet parts below a folder, as Spark and Dask write them.

    A subfolder called ``year=2025`` gives its parts a column. part.2 comes before part.10.
    """

    def __init__(self, name: str) -> None:
        if Path(name, "_delta_log").exists():
            raise ValueError(
                f"{name} is a Delta table, whose parts include deleted rows. Export it as Parquet."
            )
        with _naming_damage(name, "a folder of Parquet parts"):
            paths = _parts_below(Path(name))
            self._parts = [(str(path), _partition_keys(path.relative_to(name))) for path in paths]
        if not self._parts:
            raise ValueError(f"{name} is a folder without Parquet parts.")
        schemas, counts = zip(*(_outline(path) for path, _ in self._parts), strict=True)
        with _naming_damage(name, "pandas' parts", ValueError, KeyError, TypeError):
            schemas = _without_partial_index(schemas)
        for (path, _), schema in zip(self._parts, schemas, strict=True):
            if differing := set(schema.names) ^ set(schemas[0].names):
                raise ValueError(
                    f"{path} and {self._parts[0][0]} are not parts of one table: only one of them "
                    f"has {listing(sorted(differing))}."
                )
        with _naming_damage(name, "one table"):
            schema = pa.unify_schemas([*map(_decoded, schemas)], promote_options="permissive")
        keys = dict.fromkeys(key for _, keys in self._parts for key in keys)
        added = [pa.field(key, self._key_type(key)) for key in keys if key not in schema.names]
        super().__init__(name, "Parquet", pa.schema([*schema, *added]))
        self.categorical = _dictionaries(schemas[0])  # the first part gives the columns their order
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

    def _batches(self, names: list[str], coded: set[str]) -> Iterator[pa.RecordBatch]:
        for path, keys in self._parts:
            with _naming_damage(path, "Parquet"), _parquet_file(path) as file:
                stored = set(file.schema_arrow.names)
                own = [name for name in names if name in stored]
                for batch in _parquet_batches(path, file.metadata, own, coded):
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

    def _batches(self, names: list[str], coded: set[str]) -> Iterator[pa.RecordBatch]:
        for stored in self._stored:
            self._taken += 1
            batch = stored.select(names)
            batch.validate(full=True)  # the format has no checksum, and offsets must be in bounds
            spelled = (_spelled_bytes(batch[name]) for name in names if name not in coded)
            # Not nbytes, which older releases of pyarrow cannot count for string views.
            size = _batch_rows(len(batch), batch.get_total_buffer_size() + sum(spelled))
            yield from (batch.slice(start, size) for start in range(0, len(batch), size))


class NumpyTable(_ColumnarTable):
    """An .npy file: a matrix, whose columns are column1, column2 and so on, or named records."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        with _naming_damage(name, "a NumPy array", ValueError):
            shape, by_columns, dtype = _npy_header(file)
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

    def _batches(self, names: list[str], coded: set[str]) -> Iterator[pa.RecordBatch]:
        for start in range(0, self._count, self._size):
            yield self._batch(self._mapped()[start : start + self._size], names)

    def _batch(self, rows: Any, names: list[str]) -> pa.RecordBatch:
        rows = np.array(rows, rows.dtype.newbyteorder("="), order="F")
        return pa.record_batch([_from_numpy(rows[self._keys[name]]) for name in names], names)


def _npy_header(file: IO[bytes]) -> tuple[Any, ...]:
    """NumPy has no public reader for version 3, which is version 2 with its names in UTF-8."""
    version = np.lib.format.read_magic(file)[0]
    size = int.from_bytes(file.read(2 if version == 1 else 4), "little")
    text = file.read(min(size, _MAX_NPY_HEADER_BYTES)).decode("utf-8" if version > 2 else "latin-1")
    escaped = text.encode("ascii", "backslashreplace")
    header = io.BytesIO(len(escaped).to_bytes(4, "little") + escaped)
    return np.lib.format.read_array_header_2_0(header, max_header_size=len(escaped))


def _from_numpy(cells: Any) -> pa.Array:
    if cells.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(_from_numpy(cells.ravel()), prod(cells.shape[1:]))
    if cells.dtype.kind in "mM":  # Arrow lacks most of NumPy's units
        unit = np.datetime_data(cells.dtype)[0]
        nearest = unit if unit in ("ms", "us") else "ns" if unit[1:] == "s" else "s"
        is_day = cells.dtype.kind == "M" and unit in ("Y", "M", "W", "D")
        cells = cells.astype(f"{cells.dtype.kind}8[{'D' if is_day else nearest}]")
    return pa.array(cells)


def _spelled_bytes(cells: pa.Array) -> int:
    """What the texts of a dictionary take once each row has its own."""
    if not isinstance(cells, pa.DictionaryArray) or "string" not in str(cells.type):
        return 0
    lengths = pc.binary_length(cells.dictionary.cast(pa.large_string()))
    return pc.sum(lengths.take(cells.indices)).as_py() or 0


def _parquet_file(source: IO[bytes] | str, **options: Any) -> pq.ParquetFile:
    return pq.ParquetFile(
        source,
        buffer_size=_BUFFER_BYTES,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # Spark's own unit; nanoseconds end in the year 2262
        **options,
    )


def _parquet_batches(
    source: IO[bytes] | str, metadata: pq.FileMetaData, names: list[str], coded: set[str]
) -> Iterator[pa.RecordBatch]:
    """A batch is sized by the file's own account and by its first rows, whichever is larger.

    The account leaves out what a dictionary saves, and the first rows may be unusually short.
    """
    size, wanted, coded = _BATCH_ROWS, set(names), coded & set(names)
    leaves = [i for i in range(metadata.num_columns) if metadata.schema.column(i).path in wanted]
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        chunks = [group.column(leaf) for leaf in leaves]
        stored = sum(chunk.total_uncompressed_size for chunk in chunks)
        size = min(size, _batch_rows(group.num_rows, stored)) if group.num_rows else size
        coded -= {chunk.path_in_schema for chunk in chunks if not _has_small_dictionary(chunk)}
    with _parquet_file(source, metadata=metadata, read_dictionary=coded) as file:
        probe = next(file.iter_batches(_PROBED_ROWS, columns=names, use_threads=False), None)
        if probe is None:
            return
        plain = [probe[name] for name in names if name not in coded]
        probed = sum(_spelled_bytes(cells) or cells.get_total_buffer_size() for cells in plain)
        size = min(size, _batch_rows(len(probe), probed))
        yield from file.iter_batches(size, columns=names, use_threads=False)


def _has_small_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    """Every batch gets a copy of the dictionary, and pyarrow makes none of delta-coded text."""
    encodings = " ".join(chunk.encodings)
    is_small = chunk.total_uncompressed_size <= _BATCH_BYTES
    return is_small and "DICTIONARY" in encodings and "DELTA" not in encodings


def _batch_rows(rows: int, size: int) -> int:
    """How many rows make a batch, if so many ``rows`` take ``size`` bytes."""
    return max(1, min(_BATCH_ROWS, _BATCH_BYTES * rows // size if size else _BATCH_ROWS))


def _outline(path: str) -> tuple[pa.Schema, int]:
    """A part's schema and its number of rows."""
    with _naming_damage(path, "Parquet"), _parquet_file(path) as file:
        return file.schema_arrow, file.metadata.num_rows


def _dictionaries(schema: pa.Schema) -> dict[int, bool]:
    """By the place of each column that is stored as categories, whether they are ordered."""
    return {i: kind.ordered for i, kind in enumerate(schema.types) if pa.types.is_dictionary(kind)}


def _decoded(schema: pa.Schema) -> pa.Schema:
    for place in _dictionaries(schema):
        schema = schema.set(place, schema[place].with_type(schema[place].type.value_type))
    return schema


def _without_partial_index(schemas: Sequence[pa.Schema]) -> tuple[pa.Schema, ...]:
    """pandas stores its index as a column only in the parts where it is not a range."""
    indexes = (each.pandas_metadata["index_columns"] for each in schemas if each.pandas_metadata)
    lacking = {name for index in indexes for name in index if isinstance(name, str)}
    lacking -= set.intersection(*(set(each.names) for each in schemas))
    return tuple(pa.schema([f for f in each if f.name not in lacking]) for each in schemas)


def _partition_keys(path: Path) -> dict[str, str | None]:
    """As text, since pyarrow's own inference would read the key 007 as 7."""
    pairs = (map(unquote, folder.split("=", 1)) for folder in path.parent.parts if "=" in folder)
    return {key: None if value == _NULL_KEY else value for key, value in pairs}


def _parts_below(folder: Path) -> Iterator[Path]:
    """As in Spark, a name that starts with . or _ is hidden, unless it is a partition's."""
    for path in sorted(folder.iterdir(), key=_in_natural_order):
        if not re.match(r"\.|_[^=]*$", path.name):
            yield from _parts_below(path) if path.is_dir() else [path]


def _in_natural_order(path: Path) -> list[Any]:
    runs = re.split(r"([0-9]+)", path.name + "/" * path.is_dir())
    return [int(run) if i % 2 else run for i, run in enumerate(runs)]


@contextmanager
def _naming_damage(name: str, form: str, *others: type[Exception]) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError, *others) as error:
        raise ValueError(f"{name} cannot be read as {form}: {error}") from None
