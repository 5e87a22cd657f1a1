"""What the command says of a model and hands to it, whether the command or Python made it."""

from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote._base.spelling import source_columns
from nearvote._base.types import Floats
from nearvote._model.model import Model
from nearvote._vote.task import Classes
from nearvote.cli.tables.table import Block


def label_texts(classes: NDArray[Any]) -> list[str]:
    return [
        label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
        for label in classes
    ]


def column_names(model: Model) -> list[str]:
    return [*(model.space.names or (f"column{i + 1}" for i in range(model.space.width)))]


def by_table_column(model: Model, values: Floats) -> tuple[list[str], Floats]:
    """The names of the table's columns, and their values. One of vectors sums its elements'."""
    sources = source_columns(column_names(model))
    starts = [*accumulate((width or 1 for _, width in sources[:-1]), initial=0)]
    return [name for name, _ in sources], np.add.reduceat(values, starts, axis=-1)


def constant_answer(model: Model) -> Any:
    """The place of the commonest class, or the mean of each target. It is the answer to beat."""
    facts = model.voters.facts
    if isinstance(model.task, Classes):
        return int(np.bincount(facts.outcomes, facts.masses).argmax())
    return np.average(facts.outcomes.reshape(len(facts), -1), axis=0, weights=facts.masses)


def check_latitudes(block: Block, place: int, values: NDArray[Any], factor: float) -> None:
    """``factor`` turns the values into radians."""
    radians = factor * (values if values.ndim == 1 else values[:, 0])
    cause = "a latitude lies from -90 to 90 degrees"
    if factor == 1:
        cause = "a latitude in radians lies from -pi/2 to pi/2 (fit takes --scale degrees)"
    block.flag(np.abs(radians) > np.pi / 2 + 1e-6, place, lambda _: cause)
