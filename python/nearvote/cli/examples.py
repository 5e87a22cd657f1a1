"""A labelled table, as the columns and outcomes that a model is fitted on."""

from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearvote._base.spelling import quoted, sorted_in_steps
from nearvote._base.types import Floats, Indices
from nearvote._space.cells import Coded, as_coded
from nearvote._space.table import Table as ModelInput
from nearvote.cli import roles
from nearvote.cli.features import Features
from nearvote.cli.labels import as_classes, read_labels
from nearvote.cli.limits import MAX_ID_LENGTH
from nearvote.cli.messages import tell
from nearvote.cli.tables.cells import CellReader, only, without
from nearvote.cli.tables.layout import Expectation
from nearvote.cli.tables.reading import open_table
from nearvote.cli.tables.table import Block, Table, joined

#: An ID with fewer different values than this leaves too few groups to hold out.
_FEWEST_GROUPS = 5
#: An ID that repeats in a smaller share of the rows names single rows, some of them pasted twice.
_FEWEST_REPEATS = 0.05


@dataclass(frozen=True)
class Examples:
    """The good rows of a training table."""

    target: str
    features: ModelInput
    column_kinds: dict[str, str] | None
    outcomes: NDArray[Any]
    #: What names each row: its cell under ``--id``, or else its number in the file.
    ids: NDArray[Any]
    groups: Indices | None
    time: NDArray[Any] | None
    weights: Floats | None
    #: The name of the column that gave the time, or else the groups.
    held_out_by: str | None


def read_examples(options: Namespace) -> Examples:
    given = {role: getattr(options, role) for role in ("target", "id", "group", "time", "weight")}
    given = {role: name for role, name in given.items() if name is not None}
    named = [*given.values(), *options.features, *options.drop, *options.numeric, *options.text]
    with open_table(options, Expectation(named, options.separator, not options.no_header)) as table:
        places = dict(zip(given, table.find(list(given.values())), strict=True))
        candidates, ids = _choose_columns(table, places, options)
        reader = CellReader(table, options, "are left out")
        blocks = []
        for block in table.blocks([*places.values(), *candidates, *ids], coded=candidates):
            if block.empty_rows is not None:
                block.flag(block.empty_rows, None, lambda _: "it is empty")
            blocks.append(block.only(reader.good_rows(block)))
    _require_rows(reader, sum(map(len, blocks)))
    return _examples(reader, joined(blocks), candidates, places, ids, options)


def _choose_columns(
    table: Table, places: dict[str, int], options: Namespace
) -> tuple[list[int], list[int]]:
    """The places of the columns that may be features, and of the IDs that may be the group."""
    dropped = set(table.find(options.drop))
    chosen = table.find(options.features)
    numeric, text = set(table.find(options.numeric)), set(table.find(options.text))
    if places["target"] in chosen:
        raise ValueError(f"the target {quoted(options.target)} cannot also be a feature.")
    if both := numeric & text:
        raise ValueError(f"{quoted(table.header[min(both)])} cannot be both --numeric and --text.")
    for role, place in places.items():
        if role not in ("target", "id") and place == places["target"]:
            raise ValueError(f"the target {quoted(options.target)} cannot also be the --{role}.")
    insisted = {*chosen, *numeric, *text} - {places["target"]}
    excluded = dropped | ({p for role, p in places.items() if role != "time"} - insisted)
    everything = range(len(table.header))
    candidates = [place for place in dict.fromkeys(chosen or everything) if place not in excluded]
    table.find([table.header[place] for place in candidates if table.header[place]])  # no twins
    if "group" in places or "time" in places:
        return candidates, []
    ids = [place for place in everything if roles.is_id_name(table.header[place])]
    return candidates, [p for p in ids if p not in {*dropped, *insisted, places["target"]}]


def _examples(
    reader: CellReader,
    block: Block,
    candidates: list[int],
    places: dict[str, int],
    ids: list[int],
    options: Namespace,
) -> Examples:
    header, target, time = reader.table.header, places["target"], places.get("time")
    is_regression = options.task == "regression"
    numbers = [
        places[role] for role in ("weight", "time", *["target"] * is_regression) if role in places
    ]
    reader.settle_decimal_mark(
        block, [*{*candidates} - {*reader.table.find(options.text)}, *numbers]
    )
    outcomes = (
        reader.numbers(block, target)
        if is_regression
        else read_labels(reader, block, target, options)
    )
    features = Features(reader, block, candidates, options)
    weights = _weights(reader, block, places["weight"]) if "weight" in places else None
    times = None if time is None else reader.numbers(block, time, may_be_dates=True)
    good = reader.good_rows(block)
    _require_rows(reader, int(good.sum()))
    reader.report_bad_rows()

    if isinstance(outcomes, Coded):
        labels = as_coded(only(outcomes, good))
        class_count, outcomes = len(labels.values), as_classes(reader, target, labels, options)
    else:
        class_count, outcomes = 0, outcomes[good]
    block = block.only(good)
    if (natural := _natural_group(reader, block, ids, class_count)) is not None:
        places = places | {"group": natural}
    return Examples(
        target=header[target],
        features=features.table(good),
        column_kinds=features.column_kinds,
        outcomes=outcomes,
        ids=_ids(reader, block, places["id"]) if "id" in places else block.row_numbers,
        groups=_groups(reader, block, places["group"]) if "group" in places else None,
        time=None if times is None else times[good],
        weights=None if weights is None else weights[good],
        held_out_by=next(
            (header[places[role]] for role in ("time", "group") if role in places), None
        ),
    )


def _natural_group(reader: CellReader, block: Block, ids: list[int], classes: int) -> int | None:
    """Of the IDs that repeat, the one with the most values: the patient, and not the hospital."""
    ids = [place for place in ids if roles.is_id(reader, block, place)]
    counts = {place: len(np.unique(_groups(reader, block, place))) for place in ids}
    fewest, most = max(_FEWEST_GROUPS, classes + 1), (1 - _FEWEST_REPEATS) * len(block)
    repeated = [place for place, count in counts.items() if fewest <= count <= most]
    if not repeated:
        return None
    place = max(repeated, key=counts.__getitem__)
    name = quoted(reader.table.header[place])
    tell(
        f"rows with the same {name} are held out together. Choose another column with --group, "
        f"or none with --drop {name}."
    )
    return place


def _groups(reader: CellReader, block: Block, place: int) -> Indices:
    """A row whose cell is missing is a group of its own."""
    cells = without(reader.spelled(block, place), reader.markers)
    ranks = {text: rank for rank, text in enumerate(sorted_in_steps(cells.values))}
    codes = np.array([*map(ranks.get, cells.values), -1])[cells.codes]
    return np.where(codes < 0, len(cells.values) + np.arange(len(codes)), codes)


def _weights(reader: CellReader, block: Block, place: int) -> Floats:
    weights = reader.numbers(block, place)
    block.flag(weights < 0, place, lambda _: "a weight cannot be negative")
    return weights


def _ids(reader: CellReader, block: Block, place: int) -> NDArray[Any]:
    """A row whose cell is empty is named by its number."""
    cells = block.columns[place]
    if pa.types.is_integer(cells.type) and not cells.null_count:
        return cells.to_numpy()
    texts = reader.texts(block, place)
    if pc.max(pc.utf8_length(texts)).as_py() > MAX_ID_LENGTH:
        raise ValueError(f"{reader.where(place)}: an ID has at most {MAX_ID_LENGTH} characters.")
    pairs = zip(texts.to_pylist(), block.row_numbers.tolist(), strict=True)
    return np.array([text or f"row {number}" for text, number in pairs])


def _require_rows(reader: CellReader, count: int) -> None:
    if not count:
        reader.report_bad_rows()
        raise ValueError(f"{reader.table.name} has no rows to learn from.")
