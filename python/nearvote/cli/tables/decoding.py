"""Bytes to text, a piece at a time."""

import codecs
import io
from collections.abc import Iterator
from typing import IO

import numpy as np
import webencodings

from nearvote.cli.limits import MAX_LINE_LENGTH

PIECE_BYTES = 2**22


def line_count(content: bytes) -> int:
    """Several times quicker than ``content.count``."""
    return int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))


def text_pieces(stream: IO[bytes], name: str, encoding: str | None) -> Iterator[str]:
    """The text, with every kind of line end as a line feed.

    Without an ``encoding`` it is UTF-8, or UTF-16 if it starts with that byte-order mark.
    """
    raw = iter(lambda: stream.read(PIECE_BYTES) + stream.readline(MAX_LINE_LENGTH), b"")
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    lines = 0
    try:
        if encoding:
            pieces = codecs.iterdecode(raw, encoding)
        else:
            pieces, _ = webencodings.iter_decode(raw, "utf-8", errors="strict")
        for text in map(newlines.decode, pieces):
            if not lines and "\0" in text[:2]:
                raise UnicodeError
            lines += line_count(text.encode())
            # Fixed-width exports pad with NUL, DOS ends a file with Ctrl-Z, and joined files
            # repeat the byte-order mark.
            yield text.replace("\0", " ").replace("\x1a", " ").replace("\ufeff", "")
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            before = error.object[: error.start]
            lines += max(before.count(b"\n"), before.count(b"\r"))
        raise ValueError(
            f"{name}, line {lines + 1}: the text is not {encoding or 'UTF-8'}. Name its encoding "
            "with --encoding, such as --encoding cp1252."
        ) from None
