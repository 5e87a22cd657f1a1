"""Writing a table as CSV, TSV or Parquet, a batch at a time."""

import gzip
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nearvote._base.spelling import quoted
from nearvote.cli.tables.kinds import as_text, holds_numbers, is_number

#: Takes a batch's columns, any of which may be dictionary-encoded.
Write = Callable[[list[Any]], None]

_BY_SUFFIX = {
    **dict.fromkeys(["", ".csv", ".txt"], "csv"),
    **dict.fromkeys([".tsv", ".tab"], "tsv"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
}
# Higher levels take several times as long as the predictions.
_GZIP_LEVEL = 2
# Finding out that IDs or floats do not repeat would otherwise take most of the writing.
_DICTIONARY_BYTES = 2**16
# A lone sign is no formula.
_FORMULA = r"(?s)^\s*([=@]|[-+].)|^[\t\r]"
# All three separators, since a spreadsheet may split at any, and start a cell with "=".
_SPECIAL = r'[",;\t\r\n]'


@dataclass(frozen=True)
class Format:
    name: str
    is_compressed: bool


def output_format(path: str, chosen: str | None) -> Format:
    name = PurePath(path).name.lower()
    suffix = PurePath(name.removesuffix(".gz")).suffix
    if not chosen and suffix not in _BY_SUFFIX:
        raise ValueError(
            f"{suffix} is not a format that nearvote writes. End the output's name with .csv, "
            ".tsv, .csv.gz, .tsv.gz or .parquet, or use --format."
        )
    return Format(chosen or _BY_SUFFIX[suffix], name.endswith(".gz"))


@contextmanager
def open_writer(file: Any, form: Format, schema: pa.Schema) -> Iterator[Write]:
    with ExitStack() as stack:
        if form.is_compressed:
            file = stack.enter_context(gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0))
        if form.name == "parquet":
            writer = pq.ParquetWriter(file, schema, dictionary_pagesize_limit=_DICTIONARY_BYTES)
            stack.enter_context(writer)
            yield lambda columns: writer.write_table(pa.table(columns, schema.names).cast(schema))
        else:
            text = _TextWriter(file, "," if form.name == "csv" else "\t", schema.names)
            yield text.write
            text.write_header()


class _TextWriter:
    """pyarrow's own writer quotes every text, which the tools after us in a pipe would trip on."""

    def __init__(self, file: Any, separator: str, names: list[str]) -> None:
        self._file = file
        self._separator = separator
        self._names = names
        self._has_header = False

    def write_header(self) -> None:
        """Not before the first rows, so that a table that fails at once prints nothing."""
        if not self._has_header:
            self._has_header = True
            names = self._escaped(pa.array(self._names, pa.string())).to_pylist()
            self._file.write((self._separator.join(names) + "\n").encode())

    def write(self, columns: list[Any]) -> None:
        cells = list(map(self._cells, columns, self._names))
        if len(cells) == 1:
            # Readers skip an empty line, and the rows after it would move up.
            lines = cells[0].fill_null('""')
        else:
            lines = pc.binary_join_element_wise(*cells, self._separator, null_handling="replace")
        self.write_header()
        self._file.write(_joined(lines, "\n")[0].as_buffer())
        self._file.write(b"\n")

    def _cells(self, column: Any, name: str) -> pa.Array:
        if isinstance(column, pa.ChunkedArray):
            if not holds_numbers(column.type):
                column = as_text(column, f"column {quoted(name)}")
            column = column.combine_chunks()
        if isinstance(column, pa.DictionaryArray):
            return self._escaped(column.dictionary).take(column.indices)
        if pa.types.is_duration(column.type):  # as seconds, which is how a model reads it
            ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False)
            column = pc.divide(ticks, np.timedelta64(1, "s") / np.timedelta64(1, column.type.unit))
        if holds_numbers(column.type):
            return column.cast(pa.string())
        return self._escaped(column)

    def _escaped(self, texts: pa.Array) -> pa.Array:
        """A spreadsheet takes what follows an apostrophe as text."""
        # Most columns need nothing, and one search of all their text shows it soonest.
        whole = _joined(texts.fill_null(""), "\0")
        if not pc.match_substring_regex(whole, rf"{_SPECIAL}|(^|\x00)\s*[-+=@]").true_count:
            return texts
        risky = pc.match_substring_regex(texts, _FORMULA)
        if risky.true_count:
            is_formula = pc.and_(risky, pa.array(np.logical_not(is_number(texts))))
            texts = pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)
        special = pc.match_substring_regex(texts, _SPECIAL)
        if special.true_count:
            inner = pc.replace_substring(texts, '"', '""')
            texts = pc.if_else(special, pc.binary_join_element_wise('"', inner, '"', ""), texts)
        return texts


def _joined(texts: pa.Array, between: str) -> pa.Array:
    """An array of one text."""
    return pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), between)
