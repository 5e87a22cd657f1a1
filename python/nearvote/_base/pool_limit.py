"""Lets threadpoolctl limit the core's own pool of threads, in a build without OpenMP."""

import threadpoolctl


class _PoolController(threadpoolctl.LibController):
    """The pool as threadpoolctl sees it. It stands in for OpenMP, so it takes OpenMP's limits."""

    user_api = "openmp"
    internal_api = "nearvote"
    filename_prefixes = ("_core.",)
    # Other packages have a module of that name too.
    check_symbols = ("nearvote_limit_threads",)

    def get_num_threads(self) -> int:
        return self.dynlib.nearvote_available_threads()

    def set_num_threads(self, num_threads: int) -> None:
        self.dynlib.nearvote_limit_threads(int(num_threads))

    def get_version(self) -> None:
        return None


threadpoolctl.register(_PoolController)
