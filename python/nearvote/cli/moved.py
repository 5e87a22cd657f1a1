"""The columns of a table that are no longer spread as they were in training."""

from typing import Any

import numpy as np

from nearvote._base.run import Run
from nearvote._model.contributions import importances
from nearvote._model.drift import DriftTally
from nearvote._model.model import Model
from nearvote.cli.messages import grid
from nearvote.cli.models import column_names

#: For each column that moved, its line of ``drift``. The largest change comes first.
Moved = list[dict[str, Any]]

#: Of tables that are like the training rows, at most this share has any column named.
_FALSE_ALARMS = 0.01
#: A long table proves even a change that is too small to matter.
_LEAST_SIZE = 0.05
_COLUMNS_SHOWN = 20
_SHARES = ("size", "missing", "unseen", "importance")


def moved_columns(model: Model, cells: DriftTally, run: Run) -> Moved:
    """As in ``info``, only a learned metric has importances here."""
    found, names = cells.columns(), column_names(model)
    has_moved = (found["p_value"] < _FALSE_ALARMS / len(names)) & (found["size"] >= _LEAST_SIZE)
    if not has_moved.any():
        return []
    shares = importances(model, run) if model.space.geometry.is_learned else None
    return [
        {title: values[place] for title, values in found.items()}
        | {"name": names[place], "importance": None if shares is None else shares[place]}
        for place in np.argsort(-found["size"], kind="stable")
        if has_moved[place]
    ]


def moved_lines(moved: Moved) -> list[str]:
    if not moved:
        return []
    titles = [title for title in _SHARES if moved[0][title] is not None]
    rows = [[each["name"], *(f"{each[title]:.1%}" for title in titles)] for each in moved]
    more = [f"({len(rows) - _COLUMNS_SHOWN:,} more)"] * (len(rows) > _COLUMNS_SHOWN)
    heading = "columns that differ from the training rows (size is the share of rows that moved)"
    return ["", heading, *grid([["column", *titles], *rows[:_COLUMNS_SHOWN]]), *more]
