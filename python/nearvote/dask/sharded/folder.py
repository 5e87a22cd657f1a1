"""A sharded model as a folder: a manifest, and a file for each shard. docs/dask.md has the format.

The manifest is written last, and names its shards by the model's token. Until then the folder holds
the old model whole, beside files that nothing refers to.
"""

# mypy: allow-untyped-calls

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from os import PathLike, fspath
from pathlib import Path

import numpy as np

from nearvote._base.atomic import replacing
from nearvote._base.validation import require_count
from nearvote._search.neighbors import RowFacts
from nearvote._storage.document import document_of, model_of
from nearvote._storage.entries import Document, is_array, require
from nearvote._storage.file import loading, read_document, write_document
from nearvote._tuning.calibration import Estimate
from nearvote._vote.task import outcome_shape
from nearvote.dask.sharded.fit import ShardedModel
from nearvote.dask.sharded.outline import Outline
from nearvote.dask.sharded.placement import submit_beside, submit_dealt
from nearvote.dask.sharded.shard import Shard
from nearvote.dask.sharded.shard_set import ShardSet, current_client

MANIFEST = "manifest"
VERSION = 2
_MANIFEST_FORMAT, _SHARD_FORMAT = "nearvote sharded model", "nearvote shard"
_TOKEN = "[0-9a-f]{32}"
#: The shards of any model, and the drafts that a killed worker leaves behind.
_OWN_FILE = re.compile(rf"{_TOKEN}-\d+\.shard|\.nearvote-[0-9a-f]+\.part")


def save_folder(model: ShardedModel, path: str | PathLike[str]) -> None:
    shard_set, folder = model.shard_set, _as_folder(path)
    manifest, count = document_of(shard_set.router.outline.model), len(shard_set.shards)
    manifest["shards"] = {
        "model_format": manifest["format"],
        "model_version": manifest["version"],
        "token": model.token,
        "count": count,
        "estimate": model.estimate and asdict(model.estimate),
    }
    folder.mkdir(exist_ok=True)
    files = _shard_files(folder, model.token, count)
    # The draft comes first, so that a model that no file can hold is refused before any work.
    with replacing(folder / MANIFEST) as draft:
        write_document(manifest | {"format": _MANIFEST_FORMAT, "version": VERSION}, draft)
        pairs = zip(shard_set.shards, files, strict=True)
        shard_set.client.gather(
            [submit_beside(shard_set.client, _write_shard, *each) for each in pairs]
        )
        if missing := [file for file in files if not file.exists()]:
            raise OSError(
                f"{missing[0]} is missing: the client and the workers must share {folder}."
            )
    for file in set(folder.iterdir()) - set(files):
        if _OWN_FILE.fullmatch(file.name):
            file.unlink(missing_ok=True)


def load_folder(path: str | PathLike[str], task_bytes: int | None) -> ShardedModel:
    folder, client = _as_folder(path), current_client()
    with _opened(folder / MANIFEST, _MANIFEST_FORMAT) as manifest:
        section = manifest.pop("shards")
        heading = {"format": section["model_format"], "version": section["model_version"]}
        outline, token = Outline(model_of(manifest | heading)), section["token"]
        require(re.fullmatch(_TOKEN, token), "token")
        count = require_count("count", section["count"])
        if count > (found := len(list(folder.glob(f"{token}-*.shard")))):
            raise ValueError(f"it has {count} shards, but only {found} are in the folder")
        estimate = section["estimate"] and Estimate(**section["estimate"])
    shards = submit_dealt(client, _read_shard, _shard_files(folder, token, count), outline)
    return ShardedModel(ShardSet(client, shards, outline, task_bytes), estimate, token)


def _as_folder(path: str | PathLike[str]) -> Path:
    if "://" in fspath(path):
        raise ValueError(f"{path} is an address. Give a folder that every worker has mounted.")
    return Path(path).absolute()  # a worker has a current folder of its own


def _shard_files(folder: Path, token: str, count: int) -> list[Path]:
    return [folder / f"{token}-{number}.shard" for number in range(count)]


@contextmanager
def _opened(path: Path, kind: str) -> Iterator[Document]:
    with path.open("rb") as file, loading(str(path)):
        yield read_document(file, kind, VERSION)


def _write_shard(shard: Shard, path: Path) -> None:
    facts = shard.neighbors.facts
    data = {
        "file": path.name,
        "rows": shard.neighbors.index.rows(),
        "outcomes": facts.outcomes,
        "masses": facts.masses,
        "priorities": facts.priorities,
        "row_numbers": facts.numbers,
    }
    with replacing(path) as file:
        write_document({"format": _SHARD_FORMAT, "version": VERSION, "data": data}, file)


def _read_shard(path: Path, outline: Outline) -> Shard:
    """The core checks the values as it builds the index."""
    with _opened(path, _SHARD_FORMAT) as document:
        data, model = document["data"], outline.model
        if data["file"] != path.name:
            raise ValueError(f"it was saved as {data['file']}")
        rows, numbers = data["rows"], data["row_numbers"]
        require(isinstance(rows, np.ndarray), "rows")
        is_learned = model.space.geometry.is_learned
        if is_learned and document["version"] == 1:  # it holds cells, and not coordinates
            rows = model.learned.embed(rows, 1)
        width = model.learned.learned.dimensions if is_learned else model.neighbors.index.shape[1]
        require(rows.shape[1:] == (width,), "rows")
        flat, kind = (len(rows),), np.int32 if model.settings.classifies else float
        require(is_array(data["outcomes"], [kind], flat + outcome_shape(model.task)), "outcomes")
        require(is_array(numbers, [np.int64], flat), "row_numbers")
        require((np.diff(numbers, prepend=-1, append=model.row_count) > 0).all(), "row_numbers")
        require((data["priorities"] is None) == (model.tie_rule.name == "share"), "priorities")
        for name in ("masses", "priorities"):
            require(data[name] is None or is_array(data[name], [float], flat), name)
        facts = RowFacts(data["outcomes"], data["masses"], data["priorities"], numbers)
        return Shard(outline, rows, facts)
