"""``nearvote fit``."""

import math
import shutil
import sys
import tempfile
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

from nearvote._base.spelling import quoted
from nearvote._base.types import Floats
from nearvote._vote.weighting import NAMED_SCHEMES
from nearvote._space.columns import Column, NumberColumn, TextColumn, encode, encoded_width
from nearvote._storage.archive import physical_memory
from nearvote._storage.file import ESTIMATORS, write_model
from nearvote._table_model import TableModel
from nearvote.cli.examples import Examples, read_examples
from nearvote.cli.features import elements
from nearvote.cli.info import show_model
from nearvote.cli.leave_one_out import LeaveOneOut
from nearvote.cli.limits import MAX_CATEGORIES, MAX_ENCODED_FEATURES
from nearvote.cli.messages import counted
from nearvote.cli.streams import is_standard_output, open_output
from nearvote.cli.tables.cells import Categories
from nearvote.weights import Optimal, Uniform

# The encoded rows are held about this many times over while the scalings are compared.
_COPIES = 4
# With so short a factor, scaling is exact for whole numbers: equal distances stay equal.
_FACTOR_BITS = 24
#: The loss that tuning minimises by default, and the one that people are told.
_LOSSES = {"classification": ("brier", "error"), "regression": ("squared_error", "absolute_error")}


def run(options: Namespace) -> None:
    task = options.task or "classification"
    parameters = _parameters(options, task)
    with open_output(options.output, [options.table]) as output:
        examples = read_examples(options, is_fixed=True)
        if (k := max(options.neighbors or [1])) > (count := len(examples.outcomes)):
            raise ValueError(f"-k {k} is too large for a table of {counted(count, 'row')}.")
        model = _best_model(examples, task, parameters, options.scale)
        model.estimator.set_params(n_jobs=None, verbose=False)  # they belong to this run only
        if is_standard_output(options.output) or not output.readable():
            with tempfile.TemporaryFile() as file:
                write_model(model, file)
                file.seek(0)
                shutil.copyfileobj(file, output)
        else:
            write_model(model, output)
    show_model(
        model, options.json, sys.stderr if is_standard_output(options.output) else sys.stdout
    )


def _parameters(options: Namespace, task: str) -> dict[str, Any]:
    ks = options.neighbors or ["auto"]
    parameters = {
        "n_neighbors": ks if len(ks) > 1 else ks[0],
        "weights": _weights(options.weights, options.distance_power),
        "metric": options.metric,
        "scoring": options.scoring,
        "n_jobs": options.threads,
        "verbose": sys.stderr.isatty(),
    }
    if options.class_weight:
        if task == "regression":
            raise ValueError("--class-weight is for classification only.")
        parameters["class_weight"] = options.class_weight
    return parameters


def _weights(name: str | None, power: float | None) -> Any:
    if power is None:
        return name or "auto"
    schemes = [NAMED_SCHEMES[name]] if name else [Optimal(), Uniform()]
    if not all(isinstance(scheme, Optimal | Uniform) for scheme in schemes):
        raise ValueError("--distance-power goes with --weights optimal or uniform only.")
    return [type(scheme)(distance_power=power) for scheme in schemes]  # type: ignore[call-arg]


def _best_model(
    examples: Examples, task: str, parameters: dict[str, Any], scale: str | None
) -> TableModel:
    """Each scaling is tuned, and then scored on the same rows. The first wins a draw."""
    plain: list[Column] = []
    values: list[Any] = []
    for name, cells in examples.features.items():
        if isinstance(cells, Categories):
            plain.append(TextColumn(name, tuple(cells.texts)))
            values.append(cells.codes)
        else:
            for element, numbers in elements(name, cells).items():
                plain.append(NumberColumn(element))
                values.append(numbers.astype(float))
    _require_room(plain, len(examples.outcomes))
    standard = list(map(_standardised, plain, values))
    scalings = {"standard": standard, "none": plain}
    if scale or standard == plain:
        scalings = {scale or "none": scalings[scale or "none"]}
    tuned_by = parameters["scoring"] or _LOSSES[task][0]
    trial, best = None, None
    compared: dict[str, float] = {}
    for name, columns in scalings.items():
        rows = encode(columns, values)
        estimator = ESTIMATORS[task](**parameters).fit(rows, examples.outcomes)
        trial = trial or LeaveOneOut(estimator, rows)
        losses = trial.losses(estimator, {tuned_by, *_LOSSES[task]})
        if losses:
            compared[f"loss_scale_{name}"] = losses[tuned_by]
        if best is None or (losses and losses[tuned_by] < best.estimate[tuned_by]):
            best = TableModel(estimator, columns, examples.target, losses)
    assert best is not None
    if len(compared) > 1:
        best.estimate |= compared
    return best


def _require_room(columns: list[Column], rows: int) -> None:
    width, widest = encoded_width(columns), max(columns, key=lambda column: column.width)
    advice = f"Leave some columns out with --drop, such as {quoted(widest.name)}."
    if widest.width > MAX_CATEGORIES:
        raise ValueError(
            f"a column has {widest.width:,} categories; the limit is {MAX_CATEGORIES:,}. {advice}"
        )
    if width > MAX_ENCODED_FEATURES:
        raise ValueError(
            f"one-hot encoding gives {width:,} features; the limit is {MAX_ENCODED_FEATURES:,}. "
            + advice
        )
    if (needed := _COPIES * 8 * rows * width) > physical_memory():
        raise ValueError(
            f"{rows:,} rows of {width:,} features need about {needed / 1e9:,.0f} GB, which is more "
            f"than this machine's memory. {advice}"
        )


def _standardised(column: Column, values: Floats) -> Column:
    """One-hot features stay 0 and 1, so two categories are as far apart as two typical numbers."""
    if not isinstance(column, NumberColumn):
        return column
    ordered = np.sort(values)  # sums then round the same way in every order of the rows
    center = float(ordered[len(ordered) // 2])
    spread = float(np.std(ordered - center))
    if spread == 0:
        return column
    mantissa, exponent = math.frexp(1 / spread)
    factor = math.ldexp(round(mantissa * 2**_FACTOR_BITS), exponent - _FACTOR_BITS)
    return replace(column, center=center, factor=factor)
