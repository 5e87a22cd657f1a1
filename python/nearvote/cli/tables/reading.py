"""Opening a table. Its first bytes tell its format, whatever the file is called."""

import io
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from nearvote._base.runtime import thread_count
from nearvote._base.system import can_seek
from nearvote.cli.streams import name_of, open_input, size_of, spooled
from nearvote.cli.tables.columnar import ArrowTable, NumpyTable, ParquetFolder, ParquetTable
from nearvote.cli.tables.decoding import text_pieces
from nearvote.cli.tables.delimited import DelimitedTable
from nearvote.cli.tables.layout import Expectation
from nearvote.cli.tables.table import Table

_SIGNATURE_BYTES = 8
_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY|\x17rE)",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "lz4": rb"\x04\x22\x4d\x18",
    "xz": rb"\xfd7zXZ",
    "parquet": rb"PAR1\x15",
    "arrow": rb"ARROW1\0",
    "arrow stream": rb"\xff\xff\xff\xff",
    "numpy": rb"\x93NUMPY",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
}
_COMPRESSIONS = ["gzip", "bz2", "zstd", "lz4", "brotli"]


@contextmanager
def open_table(options: Namespace, expected: Expectation) -> Iterator[Table]:
    pa.set_cpu_count(thread_count(options.threads))
    with ExitStack() as stack:
        if options.table != "-" and Path(options.table).is_dir():
            table: Table = ParquetFolder(options.table)
        else:
            table = _file_table(options, expected, stack)
        table.decimal_mark = options.decimal or table.decimal_mark
        yield table


def _file_table(options: Namespace, expected: Expectation, stack: ExitStack) -> Table:
    name, file = name_of(options.table), stack.enter_context(open_input(options.table))
    size = size_of(file)
    form, stream = _identified(file)
    if name.lower().endswith(".br"):
        form = "brotli"  # the one format without a signature
    if form in _COMPRESSIONS:
        unpacked = io.BufferedReader(_Decompressed(stream, form, name))
        form, stream = _identified(stack.enter_context(unpacked))
    if form == "xz" or form in _COMPRESSIONS:
        raise ValueError(f"{name} is compressed with {form}. Unpack it first, or through a pipe.")
    if options.sheet is not None and form != "workbook":
        raise ValueError(f"--sheet is for workbooks, and {name} is not one.")
    if form == "text":
        return DelimitedTable(
            name,
            text_pieces(stream, name, options.encoding),
            expected,
            lambda: min(file.tell() / size, 1) if size else None,
        )
    if form == "arrow stream":
        return ArrowTable(name, stream, is_stream=True)
    if not can_seek(stream):
        stream = stack.enter_context(spooled(stream))
    if form == "workbook":
        # The versions of calamine that run on Python 3.10 read an error in a cell as an empty one.
        if sys.version_info < (3, 11):
            raise ValueError(
                f"{name} is no table that Python 3.10 can read. "
                "If it is a workbook, use a later Python, or save the sheet as CSV."
            )
        from nearvote.cli.tables.workbook import sheet_table

        return sheet_table(name, stream, options.sheet, expected, options.decimal)
    if form == "arrow":
        return ArrowTable(name, stream, is_stream=False)
    return NumpyTable(name, stream) if form == "numpy" else ParquetTable(name, stream)


def _identified(stream: IO[bytes]) -> tuple[str, IO[bytes]]:
    """The stream's format, and a stream of the same bytes to read in its place."""
    start = stream.read(_SIGNATURE_BYTES)
    form = next((form for form, mark in _SIGNATURES.items() if re.match(mark, start)), "text")
    if not can_seek(stream):
        return form, io.BufferedReader(_Resumed(start, stream))
    stream.seek(-len(start), io.SEEK_CUR)
    return form, stream


class _Resumed(io.RawIOBase):
    """A pipe with its first bytes put back. A peek would miss those that are yet to be written."""

    def __init__(self, start: bytes, rest: Any) -> None:
        self._start = io.BytesIO(start)
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._start.readinto(buffer) or self._rest.readinto1(buffer)


class _Decompressed(io.RawIOBase):
    """pyarrow's decompressing stream, with errors that name the file."""

    def __init__(self, stream: IO[bytes], compression: str, name: str) -> None:
        self._stream = pa.CompressedInputStream(stream, compression)
        self._damage = f"{name} is a truncated or damaged {compression} file"

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._stream.readinto(buffer)
        except (OSError, pa.ArrowException) as error:
            raise ValueError(f"{self._damage}: {str(error).strip()}.") from None
