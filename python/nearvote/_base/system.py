"""What Python asks of the operating system, where Linux, macOS and Windows differ."""

import ctypes
import errno
import io
import math
import os
import signal
import stat
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO

# The signals that ask a process to end, apart from Ctrl-C.
if sys.platform == "win32":
    ENDING_SIGNALS = [signal.SIGTERM, signal.SIGBREAK]
else:
    ENDING_SIGNALS = [signal.SIGTERM, signal.SIGHUP]
#: The number of the signal for a closed pipe. Windows has none, and gets the same exit code.
SIGPIPE = 13


def physical_memory() -> int:
    """The machine's memory, in bytes."""
    if sys.platform == "win32":
        # A MEMORYSTATUSEX has eight words. It starts with its own size, and the total comes next.
        status = (ctypes.c_uint64 * 8)(64)
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[1]
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def can_seek(stream: IO[bytes]) -> bool:
    """On Windows, a pipe's own ``seekable()`` says yes, and seeking in it then loses bytes."""
    if sys.platform == "win32":
        with suppress(OSError):  # a stream in memory has no descriptor
            return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    return stream.seekable()


def print_in_utf8_on_windows() -> None:
    """Redirected text would be in a code page there, which lacks most of the world's letters."""
    if sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors=stream.errors)


def is_closed_pipe(error: Exception) -> bool:
    """Whether a write failed because its reader has gone. Windows calls that a bad argument."""
    if sys.platform == "win32" and isinstance(error, OSError) and error.filename is None:
        return error.errno in (errno.EPIPE, errno.EINVAL)
    return isinstance(error, BrokenPipeError)


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _quota_of_group(group: Path) -> float:
    """In CPUs. Version 2 of cgroups has "quota period" in one file, and version 1 in two."""
    files = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"]
    match " ".join(_read(group / name) for name in files).split():
        case [quota, period] if quota.isdigit():
            return int(quota) / int(period)
    return math.inf


@cache
def cpu_quota(root: str = "/") -> float:
    """The tightest quota of this process's control groups and their parents, in CPUs.

    Cached, because reading it costs more than a small prediction.
    """
    quota = math.inf
    for line in _read(Path(root, "proc/self/cgroup")).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            mount = Path(root, "sys/fs/cgroup", "cpu" if controllers else "")
            group = Path(name.lstrip("/"))
            quota = min(quota, *(_quota_of_group(mount / part) for part in [group, *group.parents]))
    return quota


if sys.platform != "win32":
    os.register_at_fork(after_in_child=cpu_quota.cache_clear)
