"""Overlapping the work that takes one thread, such as reading and writing, with the search."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from threading import Thread
from typing import Generic, TypeVar

T = TypeVar("T")


class Job(Generic[T]):
    """A call that runs in a thread of its own. Unlike an executor's, it does not delay an exit."""

    def __init__(self, call: Callable[[], T]) -> None:
        self._error: BaseException | None = None
        self._thread = Thread(target=self._run, args=[call], daemon=True)
        self._thread.start()

    def wait(self) -> None:
        self._thread.join()

    def result(self) -> T:
        self.wait()
        if self._error:
            raise self._error
        return self._result

    def _run(self, call: Callable[[], T]) -> None:
        try:
            self._result = call()
        except BaseException as error:
            self._error = error


def one_ahead(items: Iterator[T]) -> Generator[T, None, None]:
    """Makes the next item while this one is in use. No item may wait on a pipe, or be None."""
    fetch: Callable[[], T | None] = partial(next, items, None)
    job = Job(fetch)
    try:
        while (item := job.result()) is not None:
            job = Job(fetch)
            yield item
    finally:
        job.wait()


@contextmanager
def one_behind(consume: Callable[[T], None]) -> Iterator[Callable[[T], None]]:
    """``consume``, but it returns once the call before has ended. It must not wait on a pipe."""
    job = Job(lambda: None)

    def start(item: T) -> None:
        nonlocal job
        job.result()
        job = Job(partial(consume, item))

    try:
        yield start
        job.result()
    finally:
        job.wait()
