"""Reading the target of a training table as classes."""

import re
from argparse import Namespace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearvote._base.spelling import Vocabulary, listing, quoted
from nearvote._space.cells import Coded
from nearvote.cli import roles
from nearvote.cli.limits import MAX_CLASSES
from nearvote.cli.messages import tell
from nearvote.cli.tables.cells import CellReader, without
from nearvote.cli.tables.table import Block

# A label is taken for a slip if one like it is so many times as common.
_SLIP_RATIO = 5
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def read_labels(reader: CellReader, block: Block, place: int, options: Namespace) -> Coded:
    """A missing label is a fault. With ``--text``, only an empty cell is missing."""
    labels, advice = reader.spelled(block, place), ""
    if place not in reader.table.find(options.text):
        typed = labels
        labels = without(typed, reader.missing_words)
        if not (is_numeric := roles.are_numbers(labels.values)):
            labels = without(typed, reader.markers)
        if len(labels.values) < len(typed.values):
            advice = f" (if it is a class, add --text {quoted(reader.table.header[place])})"
        if not options.task and is_numeric and roles.looks_continuous(labels.values, len(block)):
            raise ValueError(
                f"{reader.where(place)} looks continuous: it has {len(labels.values):,} different "
                "numbers. Add --task regression, or --task classification if they are classes."
            )
    reader.require(block, place, labels, advice)
    return labels


def as_classes(reader: CellReader, place: int, labels: Coded, options: Namespace) -> NDArray[Any]:
    """Each row's label. Integers and booleans keep their type, if they read back as typed."""
    texts, kind = labels.values, reader.table.type_of(place)
    if len(texts) > MAX_CLASSES:
        raise ValueError(
            f"{reader.where(place)} has {len(texts):,} classes; the limit is {MAX_CLASSES:,}."
        )
    if place not in reader.table.find(options.text):
        _check_spellings(reader, place, labels)
    if pa.types.is_boolean(kind):
        return (np.array(texts) == "true")[labels.codes]
    is_typed_text = reader.table.separator is None and kind == pa.string()
    if not is_typed_text and all(map(_PLAIN_INTEGER.fullmatch, texts)):
        return np.array([int(text) for text in texts])[labels.codes]
    return np.array(texts, object)[labels.codes]


def _check_spellings(reader: CellReader, place: int, labels: Coded) -> None:
    """Classes such as a and A may be meant, but a spelling that few rows have is suspect."""
    counts = dict(zip(labels.values, np.bincount(labels.codes), strict=True))
    groups, where = Vocabulary(sorted(labels.values)).look_alikes(), reader.where(place)
    for alike in groups:
        rare, *_, usual = sorted(alike, key=counts.__getitem__)
        if _SLIP_RATIO * counts[rare] <= counts[usual]:
            raise ValueError(
                f"{where}: {quoted(rare)} may be a slip for {quoted(usual)}. Correct it, or "
                f"keep both classes with --text {quoted(reader.table.header[place])}."
            )
    if groups:
        tell(f"{where}: {listing(groups[0])} look alike, but are different classes.")
