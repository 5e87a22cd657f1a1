"""Opening the files that the command is given, where ``-`` is a standard stream."""

import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

from nearvote._base.atomic import replacing
from nearvote._base.system import can_seek
from nearvote._model.model import Model
from nearvote._storage.file import read_model


def name_of(path: str) -> str:
    return "standard input" if path == "-" else path


def open_input(path: str) -> AbstractContextManager[Any]:
    return nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb")


@contextmanager
def spooled(stream: Any) -> Iterator[Any]:
    """A copy in a temporary file, for formats that are read from their end."""
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        yield copy


def load_model(path: str, threads: int | None = None, builds_index: bool = True) -> Model:
    with (
        open_input(path) as stream,
        nullcontext(stream) if can_seek(stream) else spooled(stream) as file,
    ):
        return read_model(file, name_of(path), builds_index=builds_index, n_jobs=threads)


def size_of(stream: IO[bytes]) -> int | None:
    """None for a pipe."""
    return os.fstat(stream.fileno()).st_size if can_seek(stream) else None


def open_output(path: str, inputs: Sequence[str]) -> AbstractContextManager[Any]:
    """A file appears when the block ends well. A pipe or a device is written as it goes."""
    for folder in filter(Path.is_dir, map(Path, inputs)):
        if not is_standard_output(path) and folder.resolve() in Path(path).resolve().parents:
            raise ValueError(f"the output would become part of the input {folder}. Put it outside.")
    existing = _status(path, sys.stdout)
    if existing and stat.S_ISREG(existing.st_mode):
        for source in inputs:
            if (status := _status(source, sys.stdin)) and os.path.samestat(existing, status):
                raise ValueError(
                    f"the output would replace the input {name_of(source)}. Choose another name."
                )
    if is_standard_output(path):
        return nullcontext(sys.stdout.buffer)
    if existing and not stat.S_ISREG(existing.st_mode):
        return Path(path).open("wb")
    return replacing(path)


def is_standard_output(path: str) -> bool:
    return path in ("-", "/dev/stdout")


def _status(path: str, standard: IO[str]) -> os.stat_result | None:
    with suppress(OSError):
        return os.fstat(standard.fileno()) if path == "-" else Path(path).stat()
    return None
