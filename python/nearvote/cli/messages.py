"""Text for people: results on standard output, and everything else on standard error."""

import json
import sys
from collections.abc import Sequence
from typing import Any, TextIO


def tell(message: str) -> None:
    show([f"nearvote: {message}"], sys.stderr)


def show(lines: Sequence[str], stream: TextIO) -> None:
    """Whatever the terminal would obey, or could not encode, is spelled out."""
    text = "\n".join(map(printable, lines))
    print(text.encode(stream.encoding, "backslashreplace").decode(stream.encoding), file=stream)


def show_json(facts: Any, stream: TextIO) -> None:
    print(json.dumps(facts, allow_nan=False), file=stream)


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def rounded(number: float, digits: int = 4) -> str:
    """To so many significant digits, but without an exponent for a merely large number."""
    text = f"{number:.{digits}g}"
    return f"{float(text):,.0f}" if "e+" in text and abs(number) < 1e12 else text


def baseline_text(error: float, commonest: str | None) -> str:
    if commonest is None:
        return f"RMSE {rounded(error)}, by always giving the mean"
    return f"{error:.2%}, by always giving {commonest!r}"


def labelled(pairs: Sequence[tuple[str, str]]) -> list[str]:
    width = max(len(label) for label, _ in pairs)
    return [f"{label:{width}}  {text}" for label, text in pairs]


def grid(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column is aligned to the left, and the others to the right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    first, *rest = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], rest)]) for row in rows]
