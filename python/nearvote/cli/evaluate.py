"""``nearvote evaluate``."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from contextlib import closing

import numpy as np

from nearvote._base.spelling import Vocabulary, listing
from nearvote._base.types import Floats
from nearvote.cli.limits import MAX_CLASSES
from nearvote.cli.messages import counted, show, show_json, tell
from nearvote.cli.metrics import ClassTally, ErrorTally
from nearvote.cli.queries import Predictor, Queries, open_queries, selected
from nearvote.cli.tables.table import Block

Batches = Iterable[tuple[Block, Floats]]


def run(options: Namespace) -> None:
    predictor = Predictor(options)
    targets = options.target or ([predictor.target] if predictor.target else [])
    if len(targets) != predictor.target_count:
        needed = counted(predictor.target_count, "column")
        raise ValueError(f"this model predicts {needed}. Name the true values with --target.")
    with open_queries(predictor, targets, options, "are left out") as queries:
        is_regression = predictor.classes is None
        numbers = queries.other_places if is_regression else []
        with closing(queries.batches(len(predictor.labels), True, numbers)) as batches:
            tally = (_tally_errors if is_regression else _tally_classes)(
                predictor, queries, batches
            )
    if not tally.rows:
        raise ValueError(f"{queries.reader.table.name} has no rows to evaluate on.")
    if isinstance(tally, ClassTally) and (unknown := tally.labels[len(predictor.labels) :]):
        tell(f"the model has no class {listing(unknown)}, so it gets those rows wrong.")
    if options.json:
        show_json({**tally.facts(), "bad_rows": queries.reader.bad_row_count}, sys.stdout)
    else:
        show(tally.lines(), sys.stdout)


def _tally_errors(predictor: Predictor, queries: Queries, batches: Batches) -> ErrorTally:
    reader, tally = queries.reader, ErrorTally()
    for block, rows in batches:
        truth = np.column_stack([reader.numbers(block, place) for place in queries.other_places])
        for place, values in zip(queries.other_places, truth.T, strict=True):
            reader.require(block, place, values)
        if (good := reader.good_rows(block)).any():
            tally.add(truth[good], predictor.predict(selected(rows, good)))
    return tally


def _tally_classes(predictor: Predictor, queries: Queries, batches: Batches) -> ClassTally:
    reader, (target,) = queries.reader, queries.other_places
    known, tally = Vocabulary(predictor.labels), ClassTally(predictor.labels)
    for block, rows in batches:
        labels = reader.without_markers(reader.categories(block, target), known)
        reader.require(block, target, labels)
        good = reader.good_rows(block)
        labels = labels.only(good)
        places = zip(reader.places_in(known, labels, target), labels.texts, strict=True)
        truth = labels.mapped([p if p >= 0 else tally.place_of_unknown(text) for p, text in places])
        if len(tally.labels) > len(predictor.labels) + MAX_CLASSES:
            raise ValueError(
                f"{reader.where(target)} has over {MAX_CLASSES:,} labels that the model does not "
                "know, which is the limit."
            )
        tally.add(truth, *predictor.predict_with_shares(selected(rows, good)))
    return tally
