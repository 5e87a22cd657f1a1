"""Opening a table. Its first bytes tell its format, whatever the file is called."""

import gzip
import zlib
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from nearvote.cli.messages import tell
from nearvote.cli.streams import name_of, open_input, size_of, spooled
from nearvote.cli.tables.decoding import text_pieces
from nearvote.cli.tables.delimited import DelimitedTable
from nearvote.cli.tables.layout import Expectation
from nearvote.cli.tables.parquet import ParquetTable
from nearvote.cli.tables.table import Table

_GZIP = b"\x1f\x8b"
_PARQUET = b"PAR1\x15"
_UNREADABLE = {
    b"PK\x03\x04": "a workbook, a ZIP archive or a model",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
    b"ARROW1": "an Arrow file",
    b"\x93NUMPY": "a NumPy array",
}


@contextmanager
def open_table(options: Namespace, names: Sequence[str], numbers: int = 0) -> Iterator[Table]:
    """The header holds ``names``. If none are known, a row holds so many ``numbers``."""
    name = name_of(options.table)
    notes: list[str] = []
    try:
        with ExitStack() as stack:
            file = stream = stack.enter_context(open_input(options.table))
            if file.peek(len(_GZIP)).startswith(_GZIP):
                stream = stack.enter_context(gzip.GzipFile(fileobj=file))
            start, size = stream.peek(8), size_of(file)
            for signature, kind in _UNREADABLE.items():
                if start.startswith(signature):
                    raise ValueError(f"{name} is {kind}. Give a table as CSV, TSV or Parquet.")
            if start.startswith(_PARQUET):
                is_whole = size is not None and stream is file
                yield ParquetTable(name, file if is_whole else stack.enter_context(spooled(stream)))
            else:
                yield DelimitedTable(
                    name,
                    text_pieces(stream, name, options.encoding, notes),
                    Expectation(names, numbers, options.separator, not options.no_header),
                    lambda: min(file.tell() / size, 1) if size else None,
                    notes,
                )
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{name} is a truncated or damaged gzip file: {error}.") from None
    finally:
        for note in notes:
            tell(note)
