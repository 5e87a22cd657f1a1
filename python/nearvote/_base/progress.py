"""The progress bar of ``verbose=True`` and of the command."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

#: Takes the share of the work that is done.
Progress = Callable[[float], None] | None

_WIDTH = 30
#: Beside a count of rows and a rate, only so short a gauge leaves the line within a terminal.
_SHORT_WIDTH = 10
_BLANK_LINE = " " * 79
_SILENT = nullcontext()


def progress_bar(title: str, shown: bool | int) -> AbstractContextManager[Progress]:
    return _bar(title) if shown else _SILENT


def part_of(progress: Progress, start: int, count: int, total: int) -> Progress:
    """The progress of ``count`` items from ``start`` on, as part of ``total``."""
    if progress is None:
        return None
    return lambda share: progress((start + share * count) / total)


@contextmanager
def _bar(title: str) -> Iterator[Progress]:
    drawn, start = -1, time.monotonic()

    def draw(share: float) -> None:
        nonlocal drawn
        if (percent := int(100 * share)) > drawn:
            drawn = percent
            _redraw(f"{title} {_gauge(share)}{_time_left(share, time.monotonic() - start)}")

    draw(0)
    try:
        yield draw
        draw(1)
    finally:
        print(file=sys.stderr)


@contextmanager
def row_progress(title: str, shown: bool) -> Iterator[Callable[[int, float | None], None]]:
    """Takes the number of rows done, and their share of all if that is known."""
    start = time.monotonic()

    def draw(rows: int, share: float | None) -> None:
        if shown:
            seconds = time.monotonic() - start
            gauge = "" if share is None else f" {_gauge(share, _SHORT_WIDTH)}"
            rate = f", {rows / seconds:,.0f} rows/s" if rows and seconds else ""
            _redraw(f"{title}{gauge} {rows:,} rows{rate}{_time_left(share or 0, seconds)}")

    draw(0, None)
    try:
        yield draw
    finally:
        if shown:
            print(file=sys.stderr)


def _gauge(share: float, width: int = _WIDTH) -> str:
    return f"[{'#' * int(width * share):{width}}] {int(100 * share):3}%"


def _time_left(share: float, seconds: float) -> str:
    """At the mean rate so far."""
    if not 0 < share < 1:
        return ""
    minutes, rest = divmod(round(seconds * (1 - share) / share), 60)
    return f", {minutes}:{rest:02} left"


def _redraw(line: str) -> None:
    print(f"\r{_BLANK_LINE}\r{line}", end="", file=sys.stderr, flush=True)
