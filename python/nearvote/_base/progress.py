"""The progress bar of ``verbose=True`` and of the command."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

#: Takes the share of the work that is done.
Progress = Callable[[float], None] | None

_WIDTH = 30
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
    drawn = -1

    def draw(share: float) -> None:
        nonlocal drawn
        if (percent := int(100 * share)) > drawn:
            drawn = percent
            _redraw(f"{title} {_gauge(share)}")

    draw(0)
    try:
        yield draw
        draw(1)
    finally:
        print(file=sys.stderr)


@contextmanager
def row_progress(title: str, shown: bool) -> Iterator[Callable[[int, float | None], None]]:
    """Takes the number of rows done, and their share of all if that is known."""

    def draw(rows: int, share: float | None) -> None:
        if shown:
            _redraw(f"{title} {'' if share is None else _gauge(share) + ' '}{rows:,} rows")

    draw(0, None)
    try:
        yield draw
    finally:
        if shown:
            print(file=sys.stderr)


def _gauge(share: float) -> str:
    return f"[{'#' * int(_WIDTH * share):{_WIDTH}}] {int(100 * share):3}%"


def _redraw(line: str) -> None:
    print(f"\r{line}", end="", file=sys.stderr, flush=True)
