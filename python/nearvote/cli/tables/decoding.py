"""Bytes to text, a piece at a time."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO

import chardet

from nearvote._base.spelling import quoted
from nearvote.cli.limits import MAX_LINE_LENGTH

PIECE_BYTES = 2**22

# A table holds few words to judge by, and each further candidate makes a wrong guess likelier.
_CANDIDATES = [
    *["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"],
    *["cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"],
    *["cp932", "cp949", "gb18030"],
]


def text_pieces(
    stream: IO[bytes], name: str, encoding: str | None, notes: list[str]
) -> Iterator[str]:
    """The text, with every kind of line end as a line feed."""
    piece = _next_piece(stream)
    encoding = encoding or _encoding_of(piece, name, notes)
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    lines = 0
    while True:
        try:
            text = decoder.decode(piece, final=not piece)
        except UnicodeError as error:
            lines += piece[: getattr(error, "start", 0)].count(b"\n")
            raise ValueError(
                f"{name}, line {lines + 1}: the text is not {encoding}. Name its encoding with "
                "--encoding, such as --encoding cp1252."
            ) from None
        lines += text.count("\n")
        # Fixed-width exports pad with NUL, DOS ends a file with Ctrl-Z, and joined files repeat
        # the byte-order mark.
        yield text.replace("\0", " ").replace("\x1a", " ").replace("\ufeff", "")
        if not piece:
            return
        piece = _next_piece(stream)


def _next_piece(stream: IO[bytes]) -> bytes:
    return stream.read(PIECE_BYTES) + stream.readline(MAX_LINE_LENGTH)


def _encoding_of(start: bytes, name: str, notes: list[str]) -> str:
    encoding = chardet.detect(
        start, max_bytes=len(start) + 1, include_encodings=_CANDIDATES, compat_names=False
    )["encoding"]
    if encoding is None:
        raise ValueError(f"{name} does not look like text. If it is, name its --encoding.")
    if encoding == "ascii":
        return "utf-8"  # its superset, since the rest of the file is still unseen
    if not encoding.startswith("utf"):
        word = re.search(r"[A-Za-z]{0,20}[^\x00-\x7f]\w{0,20}", start.decode(encoding, "replace"))
        example = f", which gives {quoted(word[0])}" if word else ""
        notes.append(f"{name} was read as {encoding}{example}. If that is wrong, use --encoding.")
    return encoding
