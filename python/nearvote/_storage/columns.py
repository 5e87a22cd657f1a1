"""A model's columns as entries of its document, and back."""

from dataclasses import fields
from itertools import pairwise
from typing import Any

import numpy as np

from nearvote._space.columns import COLUMN_TYPES, CategoryColumn, Column
from nearvote._space.geometry import Geometry
from nearvote._space.space import Space
from nearvote._space.training import learned_kinds
from nearvote._storage.entries import Section, are, are_finite, is_array, require

#: The check of each plain entry that a column may have.
_IS_VALID: dict[str, Any] = {
    **dict.fromkeys(["name", "reason"], lambda value: isinstance(value, str)),
    **dict.fromkeys(["center", "factor"], lambda value: are_finite([value])),
    "unit": lambda value: isinstance(value, str | None),
    "decimal_mark": lambda value: value in (None, ".", ","),
    "date_order": lambda value: value in (None, "dmy", "mdy", "ymd"),
    "has_zone": lambda value: isinstance(value, bool | None),
    "is_ordered": lambda value: isinstance(value, bool),
    "years": lambda value: value is None or (type(value), *map(type, value)) == (tuple, int, int),
}


def section_of(space: Space) -> Section:
    return {
        "columns": space.columns and [*map(_entry_of, space.columns)],
        "kinds": space.kinds,
        "fills": space.fills,
        "usual_gaps": space.usual_gaps,
    }


def from_version_2(section: Section) -> Section:
    """A column's entries showed its kind. Version 1 had a list of categories."""

    def with_kind(old: Section) -> Section:
        if "categories" in old:
            require(isinstance(old["categories"], list), "categories")
            return _entry_of(CategoryColumn(old["name"], tuple(old["categories"])))
        if "text" in old:
            own = {key: old[key] for key in ("name", "text", "lengths")}
            return own | {"kind": "category", "is_ordered": bool(old["ordered"])}
        return {"kind": "date", "name": old["name"]} if "date" in old else old | {"kind": "number"}

    columns = section["columns"] and [*map(with_kind, section["columns"])]
    return section | {"columns": columns, "usual_gaps": None}


def space_of(section: Section, names: Any, geometry: Geometry, row_width: int) -> Space:
    """``row_width`` is that of the rows which the geometry takes."""
    require(isinstance(section["columns"], list | None), "columns")
    columns = None if section["columns"] is None else tuple(map(_column, section["columns"]))
    width = row_width if columns is None else len(columns)
    if names is not None:
        require(is_array(names, [object], (width,)) and are(str, names), "feature_names")
    kinds, fills, gaps = section["kinds"], section["fills"], section["usual_gaps"]
    require(fills is None or is_array(fills, [float], (width,)), "fills")
    if gaps is not None:
        require(is_array(gaps, [float], (2, width)) and 0 <= gaps.min() <= gaps.max() <= 1, "gaps")
    if geometry.is_learned:
        require(isinstance(kinds, tuple) and {*kinds} <= {*COLUMN_TYPES}, "kinds")
        require(len(kinds) == width and (not columns or kinds == learned_kinds(columns)), "kinds")
    else:
        measured = {"number", "ignored", *["category"] * (fills is None)}
        require(kinds is None and {each.kind for each in columns or ()} <= measured, "kinds")
    names = None if names is None else tuple(names)
    space = Space(width, geometry, names, columns, fills, kinds, gaps)
    require(width > 0 and space.of_rows().width == row_width, "columns")
    return space


def _entry_of(column: Column) -> Section:
    entry = {"kind": column.kind} | {f.name: getattr(column, f.name) for f in fields(column)}
    if (categories := entry.pop("categories", None)) is not None:
        # There may be a million, so they go into arrays and not into the document's text.
        texts = [
            None if each is None else each.encode(errors="surrogatepass") for each in categories
        ]
        entry["text"] = np.frombuffer(b"".join(filter(None, texts)), np.uint8)
        entry["lengths"] = np.array([-1 if each is None else len(each) for each in texts], np.int64)
    return entry


def _column(entry: Section) -> Column:
    own = {key: value for key, value in entry.items() if key not in ("kind", "text", "lengths")}
    for key, value in own.items():
        require(key in _IS_VALID and _IS_VALID[key](value), key)
    if entry["kind"] == "category":
        text, lengths = entry["text"], entry["lengths"]
        require(is_array(text, [np.uint8], (None,)), "text")
        require(is_array(lengths, [np.int64], (None,)), "lengths")
        text, starts = text.tobytes(), [0, *lengths.clip(0).cumsum().tolist()]
        require(bool((lengths >= -1).all()) and starts[-1] == len(text), "lengths")
        own["categories"] = tuple(
            None if length < 0 else text[start:end].decode(errors="surrogatepass")
            for (start, end), length in zip(pairwise(starts), lengths.tolist(), strict=True)
        )
    return COLUMN_TYPES[entry["kind"]](**own)
