"""The ``nearvote`` command.

A file becomes a ``Table`` of blocks of cells (``tables``). ``examples`` turns these into what a
model is fitted on, and ``queries`` into what it is asked. Each subcommand is a module with a
``run``. Whatever the user can mend is raised as a ValueError or an OSError, and reported here.
"""

import gc
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from nearvote._base.system import ENDING_SIGNALS, SIGPIPE, is_closed_pipe, print_in_utf8_on_windows
from nearvote.cli.arguments import make_parser
from nearvote.cli.background import Job
from nearvote.cli.messages import tell

_EXTRA = ["pyarrow", "webencodings", *["python_calamine"] * (sys.version_info >= (3, 11))]
_FAILURE = 1
#: Predicting needs no BLAS threads, which spin for a tenth of a second as they start, nor the huge
#: pages that pyarrow's own allocator has cleared.
_QUICK_START = {"OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
#: Python's own 5 ms would stall the thread that loads a model at each piece that it reads.
_SWITCH_SECONDS = 1e-4
# A shell reports death by a signal as this plus the signal's number.
_SIGNALLED = 128


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command, and returns its exit code."""
    print_in_utf8_on_windows()
    options = make_parser().parse_args(argv)
    if options.command != "info" and (missing := [name for name in _EXTRA if not find_spec(name)]):
        tell(f"error: this needs {' and '.join(missing)}. Run: pip install 'nearvote[cli]'")
        return _FAILURE
    # Dying by an exception lets a half-written file be removed. Under nohup, SIGHUP stays ignored.
    fatal = [s for s in ENDING_SIGNALS if signal.getsignal(s) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, lambda number, _: sys.exit(_SIGNALLED + number))
    try:
        _run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _SIGNALLED + signal.SIGINT
    except (ValueError, OSError, MemoryError) as error:
        if is_closed_pipe(error):
            # Otherwise Python's own flush on leaving would fail, and say so.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _SIGNALLED + SIGPIPE
        tell(f"error: {_cause(error)}")
        return _FAILURE
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
    return 0


def _run(options: Namespace) -> None:
    if options.command in ("fit", "info"):
        _imported(options.command).run(options)
        return
    if options.model == options.table == "-":
        raise ValueError("the model and the table cannot both come from standard input.")
    if "numpy" not in sys.modules:
        for name, value in _QUICK_START.items():
            os.environ.setdefault(name, value)
    load = partial(_imported("streams").load_model, options.model, options.threads)
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        # The model loads while pyarrow is imported. But a thread that waits on standard input
        # would make Python fail on leaving.
        loaded = load if options.model == "-" else Job(load).result
        _imported(options.command).run(options, loaded())
    finally:
        sys.setswitchinterval(usual)


def _imported(name: str) -> ModuleType:
    """Imports make many objects and no garbage, so the collector is spared looking through them."""
    name = f"nearvote.cli.{name}"
    if name not in sys.modules:
        gc.disable()
        try:
            import_module(name)
            _keep_pandas_from_pyarrow()
            gc.freeze()
        finally:
            gc.enable()
    return sys.modules[name]


class _WithoutPandas:
    """An import hook under which pandas seems not to be installed."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _keep_pandas_from_pyarrow() -> None:
    """pyarrow looks for pandas once, to recognise its types, which would double a short run."""
    if "pyarrow" in sys.modules:
        sys.meta_path.insert(0, hook := _WithoutPandas())
        try:
            sys.modules["pyarrow"].array(["text"])
        finally:
            sys.meta_path.remove(hook)


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return "there is not enough memory." if isinstance(error, MemoryError) else str(error)
