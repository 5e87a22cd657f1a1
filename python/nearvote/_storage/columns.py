"""A model's columns as entries of its document, and back."""

from dataclasses import asdict
from typing import Any

import numpy as np

from nearvote._space.columns import Column, DateColumn, NumberColumn, TextColumn
from nearvote._space.geometry import Geometry
from nearvote._space.space import Space
from nearvote._storage.entries import Section, are, are_finite, is_array, require


def section_of(space: Space) -> Section:
    return {
        "columns": space.columns and [*map(_entry_of, space.columns)],
        "kinds": space.kinds,
        "fills": space.fills,
    }


def from_version_2(section: Section) -> Section:
    return section


def space_of(section: Section, names: Any, geometry: Geometry, row_width: int) -> Space:
    """``row_width`` is that of the rows which the geometry takes."""
    require(isinstance(section["columns"], list | None), "columns")
    columns = None if section["columns"] is None else tuple(map(_column, section["columns"]))
    width = row_width if columns is None else len(columns)
    if names is not None:
        require(is_array(names, [object], (width,)) and are(str, names), "feature_names")
    kinds, fills = section["kinds"], section["fills"]
    require(fills is None or is_array(fills, [float], (width,)), "fills")
    if geometry.is_learned:
        require(isinstance(kinds, tuple) and {*kinds} <= {"number", "date", "category"}, "kinds")
        require(len(kinds) == width, "kinds")
    else:
        require(
            kinds is None and not any(isinstance(each, DateColumn) for each in columns or ()),
            "kinds",
        )
    space = Space(width, geometry, None if names is None else tuple(names), columns, fills, kinds)
    require(width > 0 and space.of_rows().width == row_width, "columns")
    return space


def _entry_of(column: Column) -> Section:
    if isinstance(column, NumberColumn):
        return asdict(column)
    if isinstance(column, DateColumn):
        return {"name": column.name, "date": True}
    # There may be a million categories, so they go into arrays and not into the document's text.
    texts = [category.encode(errors="surrogatepass") for category in column.categories]
    return {
        "name": column.name,
        "text": np.frombuffer(b"".join(texts), np.uint8),
        "lengths": np.array([*map(len, texts)], np.int64),
        "ordered": column.is_ordered,
    }


def _column(entry: Section) -> Column:
    name = entry["name"]
    require(isinstance(name, str), "name")
    if "date" in entry:
        return DateColumn(name)
    if "center" in entry:
        require(are_finite([entry["center"], entry["factor"]]), "center or factor")
        return NumberColumn(name, float(entry["center"]), float(entry["factor"]))
    if "categories" in entry:
        require(
            isinstance(entry["categories"], list) and are(str, entry["categories"]), "categories"
        )
        return TextColumn(name, tuple(entry["categories"]))
    require(is_array(entry["text"], [np.uint8], (None,)), "text")
    require(is_array(entry["lengths"], [np.int64], (None,)), "lengths")
    text, ends = entry["text"].tobytes(), entry["lengths"].cumsum().tolist()
    require(bool((entry["lengths"] >= 0).all()) and [0, *ends][-1] == len(text), "lengths")
    pieces = (text[start:end] for start, end in zip([0, *ends], ends, strict=False))
    categories = tuple(piece.decode(errors="surrogatepass") for piece in pieces)
    return TextColumn(name, categories, bool(entry["ordered"]))
