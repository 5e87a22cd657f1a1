"""What the command says of a model and hands to it, whether the command or Python made it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote._space.frames import Categories, read_column
from nearvote._space.table import Table, as_floats, table_of
from nearvote.cli.tables.cells import Values
from nearvote.cli.tables.table import Block


def model_input(columns: Sequence[Values], names: list[str] | None = None) -> Table:
    """A column of vectors becomes a column for each element."""
    first = columns[0]
    if len(columns) == 1 and not isinstance(first, Categories) and first.ndim == 2:
        return Table(first.shape, as_floats(first), names=names)
    split = (
        [values] if isinstance(values, Categories) or values.ndim == 1 else values.T
        for values in columns
    )
    return table_of([read_column(each) for parts in split for each in parts], names)


def label_texts(classes: NDArray[Any]) -> list[str]:
    return [
        label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
        for label in classes
    ]


def check_latitudes(block: Block, place: int, values: Values, factor: float) -> None:
    """``factor`` turns the values into radians."""
    if isinstance(values, Categories):
        raise ValueError("the haversine metric takes two columns of numbers: latitude, longitude.")
    radians = factor * (values if values.ndim == 1 else values[:, 0])
    cause = "a latitude lies from -90 to 90 degrees"
    if factor == 1:
        cause = "a latitude in radians lies from -pi/2 to pi/2 (fit takes --scale degrees)"
    block.flag(np.abs(radians) > np.pi / 2 + 1e-6, place, lambda _: cause)
