"""How one call runs."""

from contextlib import AbstractContextManager

from nearvote._base.progress import Progress, progress_bar
from nearvote._base.runtime import thread_count


class Run:
    """A run is the threads that a call uses, and whether it shows its progress."""

    __slots__ = ("threads", "verbose")

    def __init__(self, n_jobs: int | None = None, verbose: bool | int = False) -> None:
        self.threads = thread_count(n_jobs)
        self.verbose = verbose

    def progress(self, title: str) -> AbstractContextManager[Progress]:
        return progress_bar(title, self.verbose)
