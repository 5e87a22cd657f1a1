"""Fuzzes the model loader with atheris (``pip install atheris``).

    python tests/fuzz/model_loader.py -max_total_time=300 -len_control=0 -max_len=48 -timeout=20

An input is a list of edits to one of the files in tests/models. The result is sealed again, since
the checksum would otherwise stop every edit at the door. It must be refused with ValueError, or
give a model that can be described, used and saved with no other kind of error.
"""

import io
import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import atheris
import numpy as np

TESTS = Path(__file__).parents[1]
sys.path.insert(0, str(TESTS))

from model_surgery import members_of, npy, resealed, with_entry, with_member  # noqa: E402

with atheris.instrument_imports(include=["nearvote"]):
    from nearvote._base.run import Run
    from nearvote._storage.file import read_model, write_model
    from nearvote.cli.info import show_model

SEEDS = [path.read_bytes() for path in sorted((TESTS / "models").glob("*.nv"))]
NUMBERS = [0, 1, -1, 2, 3, 0.5, 1e-320, 1e308, 2**31, 2**63, 10**30, 10**400, np.nan, np.inf]
WORDS = ["", "auto", "brute", "cosine", "haversine", "mahalanobis", "random", "nearest", "w", "V"]
WORDS += ["classification", "regression", "data/rows.npy", "2020-01-01", "1e999999999", "\ud800"]
TAGS = ["array", "objects", "tuple", "mapping", "scalar", "range", "float", "bytes", "decimal"]
TAGS += ["fraction", "uuid", "date", "duration", "interval", "rank_weights", "uniform", "bagged"]
DTYPES = ["?", "i1", ">i4", "i4", "i8", "u8", "f2", "f4", "f8", "g", "c16", "U2", "S1", "M8[D]"]


def paths(node: Any, keys: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(min(len(node), 3)):
            yield (*keys, key)
            yield from paths(node[key], (*keys, key))


def any_value(source: Any, depth: int = 0) -> Any:
    kind = source.ConsumeIntInRange(0, 2 if depth > 3 else 4)
    if kind < 3:
        return source.PickValueInList([NUMBERS, WORDS, [None, True, False]][kind])
    if kind == 3:
        return [any_value(source, depth + 1) for _ in range(source.ConsumeIntInRange(0, 3))]
    return {source.PickValueInList(TAGS): any_value(source, depth + 1)}


def edited_array(array: Any, source: Any) -> Any:
    kind = source.ConsumeIntInRange(0, 3)
    if kind == 0:
        return array.astype(source.PickValueInList(DTYPES))
    if kind == 1:
        shape = [source.ConsumeIntInRange(0, 50) for _ in range(source.ConsumeIntInRange(0, 3))]
        return np.resize(array, shape)
    start, count = source.ConsumeIntInRange(0, array.size), source.PickValueInList([1, 10**6])
    array.flat[start : start + count] = source.PickValueInList(NUMBERS)
    return array


def patched(content: bytes, source: Any) -> bytes:
    start = source.ConsumeIntInRange(0, len(content))
    patch = source.ConsumeBytes(source.ConsumeIntInRange(1, 8))
    return content[:start] + patch + content[start + len(patch) :]


def edited(content: bytes, source: Any) -> bytes:
    members = members_of(content)
    name, kind = source.PickValueInList(list(members)), source.ConsumeIntInRange(0, 5)
    if kind == 5:
        return resealed(patched(content, source))
    if kind == 4:
        return with_member(content, name, patched(members[name], source))
    if kind == 3:
        array = np.load(io.BytesIO(members[name]))
        return with_member(content, name, npy(edited_array(array, source)))
    keys = source.PickValueInList(list(paths(json.loads(members["model.json"]))))
    return with_entry(content, keys, any_value(source))


def check(data: bytes) -> None:
    source = atheris.FuzzedDataProvider(data)
    content = source.PickValueInList(SEEDS)
    for _ in range(source.ConsumeIntInRange(1, 3)):
        with suppress(Exception):  # one edit may leave nothing for the next to work on
            content = edited(content, source)
    try:
        model = read_model(io.BytesIO(content), "the input")
    except ValueError:
        return
    for as_json in (False, True):
        show_model(model, as_json, io.TextIOWrapper(io.BytesIO(), "utf-8"), Run(1))
    with suppress(ValueError):
        write_model(model, io.BytesIO())
    with suppress(ValueError):
        assert len(model.predict(np.ones((2, model.space.width)), Run(1))) == 2
        model.predict(None, Run(1))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
