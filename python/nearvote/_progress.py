"""The progress bar of ``verbose=True``."""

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
            bar = "#" * int(_WIDTH * share)
            print(f"\r{title} [{bar:{_WIDTH}}] {percent:3}%", end="", file=sys.stderr, flush=True)

    draw(0)
    try:
        yield draw
        draw(1)
    finally:
        print(file=sys.stderr)
