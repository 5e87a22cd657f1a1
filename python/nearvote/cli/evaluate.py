"""``nearvote evaluate``."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from contextlib import closing, nullcontext

import numpy as np

from nearvote._base.run import Run
from nearvote._base.spelling import Vocabulary, listing
from nearvote._model.conformal import predict_interval, predict_set
from nearvote._model.drift import DriftTally, can_drift
from nearvote._model.model import Model
from nearvote._space.cells import as_coded
from nearvote._space.table import Table
from nearvote._vote.task import Classes, LabelColumns
from nearvote.cli.answers import classes_and_shares
from nearvote.cli.figures import draw, figure_format
from nearvote.cli.limits import MAX_CLASSES
from nearvote.cli.messages import counted, show, show_json, tell
from nearvote.cli.models import constant_answer, label_texts
from nearvote.cli.moved import Moved, moved_columns, moved_lines
from nearvote.cli.queries import Batch, Queries, open_queries
from nearvote.cli.streams import open_output
from nearvote.cli.tables.cells import only, without
from nearvote.cli.tallies import ClassTally, ErrorTally

_USUAL_COVERAGE = 0.9


def run(options: Namespace, model: Model) -> None:
    form = options.plot and figure_format(options.plot)
    inputs = [options.model, options.table]
    with open_output(options.plot, inputs) if form else nullcontext() as picture:
        tally, bad_rows, moved = _evaluated(model, options)
        if form:
            draw(tally, picture, form)
    if options.json:
        show_json({**tally.facts(), "bad_rows": bad_rows, "drift": moved}, sys.stdout)
    else:
        show([*tally.lines(), *moved_lines(moved)], sys.stdout)


def _evaluated(model: Model, options: Namespace) -> tuple[ClassTally | ErrorTally, int, Moved]:
    """The tally, the number of bad rows, and the columns that moved."""
    task, run = model.task, Run(options.threads)
    if isinstance(task, LabelColumns):
        raise ValueError("evaluate takes a model with one label column, and this has several.")
    targets = options.target or ([model.origin.target] if model.origin else [])
    if len(targets) != (count := model.outcome_count):
        needed = counted(count, "column")
        raise ValueError(f"this model predicts {needed}. Name the true values with --target.")
    coverage = options.coverage or _usual_coverage(model, run)
    tally: ClassTally | ErrorTally
    cells = DriftTally(model, run) if can_drift(model) else None
    with open_queries(model, targets, options, "are left out") as queries:
        if isinstance(task, Classes):
            tally = ClassTally(label_texts(task.classes), constant_answer(model), coverage)
            with closing(queries.batches(len(task.classes), True)) as batches:
                _tally_classes(model, queries, batches, tally, cells, run)
        else:
            tally = ErrorTally(constant_answer(model), coverage)
            with closing(queries.batches(count, True, queries.other_places)) as batches:
                _tally_errors(model, queries, batches, tally, cells, run)
    if not tally.rows:
        raise ValueError(f"{queries.reader.table.name} has no rows to evaluate on.")
    return tally, queries.reader.bad_row_count, moved_columns(model, cells, run) if cells else []


def _usual_coverage(model: Model, run: Run) -> float | None:
    """None if the model has too few rows for it, which matters only to someone who asked."""
    nothing = Table((0, model.space.width), np.empty((0, model.space.width)))
    try:
        if model.settings.classifies:
            predict_set(model, nothing, _USUAL_COVERAGE, False, run)
        else:
            predict_interval(model, nothing, _USUAL_COVERAGE, run)
    except ValueError:
        return None
    return _USUAL_COVERAGE


def _tally_errors(
    model: Model,
    queries: Queries,
    batches: Iterable[Batch],
    tally: ErrorTally,
    cells: DriftTally | None,
    run: Run,
) -> None:
    reader, places, coverage = queries.reader, queries.other_places, tally.coverage.asked
    for batch in batches:
        truth = np.column_stack([reader.numbers(batch.block, place) for place in places])
        if (good := reader.good_rows(batch.block)).any():
            rows, truth = batch.queries(good), truth[good]
            if cells:
                cells.add(rows)
            tally.add(truth, model.predict(rows, run).reshape(truth.shape))
            if coverage:
                low, high = np.reshape(
                    predict_interval(model, rows, coverage, run), (2, *truth.shape)
                )
                tally.coverage.add((low <= truth) & (truth <= high), high - low)


def _tally_classes(
    model: Model,
    queries: Queries,
    batches: Iterable[Batch],
    tally: ClassTally,
    cells: DriftTally | None,
    run: Run,
) -> None:
    reader, (target,), coverage = queries.reader, queries.other_places, tally.coverage.asked
    known = Vocabulary(tally.labels)
    for batch in batches:
        labels = reader.spelled(batch.block, target)
        labels = without(labels, reader.missing_words, [*filter(known.matches, labels.values)])
        reader.require(batch.block, target, labels)
        good = reader.good_rows(batch.block)
        labels, rows = as_coded(only(labels, good)), batch.queries(good)
        places = {text: known.place(text) for text in sorted(labels.values)}
        places = {text: p if p >= 0 else tally.place_of_unknown(text) for text, p in places.items()}
        truth = np.array([places[text] for text in labels.values], int)[labels.codes]
        if len(tally.labels) > len(known.texts) + MAX_CLASSES:
            raise ValueError(
                f"{reader.where(target)} has over {MAX_CLASSES:,} labels that the model does not "
                "know, which is the limit."
            )
        if cells:
            cells.add(rows)
        tally.add(truth, *classes_and_shares(model, rows, run))
        if coverage:
            tally.add_sets(truth, predict_set(model, rows, coverage, False, run))
    if unknown := tally.labels[len(known.texts) :]:
        tell(f"the model has no class {listing(unknown)}, so it gets those rows wrong.")
