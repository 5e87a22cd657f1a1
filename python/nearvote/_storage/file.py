"""Writing a model's document to a file, and reading it back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from typing import BinaryIO

from nearvote._base.atomic import replacing
from nearvote._base.run import Run
from nearvote._model.conformal import without_rows
from nearvote._model.drift import kept_summary
from nearvote._model.model import Model
from nearvote._storage.archive import Archive, write_archive
from nearvote._storage.document import document_of, model_of
from nearvote._storage.entries import Document
from nearvote._storage.migration import FORMAT, VERSION, require_known_version
from nearvote._storage.values import ValueWriter, read_value

#: These entries of a document are plain JSON, and the others are sections of values.
_HEADING = ("format", "version", "task")


def save(model: Model, path: str | PathLike[str], rows: bool = True) -> None:
    """If it fails, whatever was at ``path`` is still there."""
    with replacing(path) as file:
        write_model(model, file, rows)


def write_model(model: Model, file: BinaryIO, rows: bool = True) -> None:
    if not rows:
        model = replace(
            without_rows(model), summary=kept_summary(model, Run(model.settings.n_jobs))
        )
    write_document(document_of(model), file)


def write_document(document: Document, file: BinaryIO) -> None:
    values, document = ValueWriter(), dict(document)
    for title, section in document.items():
        if section and title not in _HEADING:
            document[title] = {
                name: values.write(value, f"{title}/{name}") for name, value in section.items()
            }
    write_archive(file, document, values.arrays)


def read_model(
    file: BinaryIO, name: str, *, builds_index: bool = True, n_jobs: int | None = None
) -> Model:
    """Without ``builds_index``, the first search builds it, and the rows are checked only then."""
    with loading(name):
        model = model_of(read_document(file), n_jobs)
        return model.ready() if builds_index else model


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turns whatever a bad file raises into a ValueError that names it."""
    try:
        yield
    except MemoryError:
        raise
    # Given malformed input, zipfile, json and NumPy raise a dozen kinds of error between them.
    except Exception as error:
        cause = str(error) if isinstance(error, ValueError) else f"it is malformed ({error!r})"
        raise ValueError(f"Cannot load {name}: {cause.rstrip('.')}.") from error


def read_document(file: BinaryIO, kind: str = FORMAT, newest: int = VERSION) -> Document:
    """``kind`` and ``newest`` are the format that is expected, and its last known version."""
    archive = Archive(file)
    document = archive.document()
    version = require_known_version(document, kind, newest)
    plain = (*_HEADING, "table") if (kind, version) == (FORMAT, 1) else _HEADING
    for title, section in document.items():
        if section is not None and title not in plain:
            document[title] = {
                key: read_value(node, archive.array) for key, node in section.items()
            }
    return document
