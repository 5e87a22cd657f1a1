"""Ways to run a function so that a crash, a hang or a limit harms no other test."""

import inspect
import os
import signal
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

if sys.platform == "linux":
    import resource

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX system")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

#: Only a hang takes this long.
TIMEOUT = 300


def run_isolated(function, *args, **environment):
    """Calls ``function(*args)`` and returns what it printed. The arguments must be literals."""
    file = Path(inspect.getfile(function))
    folders = [str(file.parent), str(Path(__file__).parent)]
    code = (
        f"import sys; sys.path[:0] = {folders!r}; "
        f"from {file.stem} import {function.__name__} as run; run(*{args!r})"
    )
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    done = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", code],
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert done.returncode == 0, f"exit {done.returncode}\n{done.stdout[-500:]}\n{done.stderr}"
    return done.stdout.strip()


def exit_code_in_fork(function):
    """What ``function`` returns in a forked child (None is 0), 1 if it raises, or -signal."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        signal.alarm(TIMEOUT // 2)
        os._exit(function() or 0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def within(spare, call):
    """The result of ``call`` when it may take only ``spare`` more bytes, or None if it runs out."""
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + spare, limits[1]))
    try:
        return call()
    except MemoryError:
        return None
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
