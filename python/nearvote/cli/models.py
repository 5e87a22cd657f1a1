"""What the command says of a model and hands to it, whether the command or Python made it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote.cli.tables.table import Block


def label_texts(classes: NDArray[Any]) -> list[str]:
    return [
        label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
        for label in classes
    ]


def check_latitudes(block: Block, place: int, values: NDArray[Any], factor: float) -> None:
    """``factor`` turns the values into radians."""
    radians = factor * (values if values.ndim == 1 else values[:, 0])
    cause = "a latitude lies from -90 to 90 degrees"
    if factor == 1:
        cause = "a latitude in radians lies from -pi/2 to pi/2 (fit takes --scale degrees)"
    block.flag(np.abs(radians) > np.pi / 2 + 1e-6, place, lambda _: cause)
