"""What an experiment hands back: a table, and perhaps a figure."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from reproduction.simulation import Estimate

_DOTS_PER_INCH = 100
_PALETTE_SIZE = 128


@dataclass(frozen=True)
class Findings:
    #: Each row maps the columns' headings to its cells.
    rows: Sequence[dict[str, str]]
    figure: Figure

    def markdown(self) -> str:
        headings = list(self.rows[0])
        cells = [[row.get(heading, "") for heading in headings] for row in self.rows]
        lines = [headings, ["---"] * len(headings), *cells]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def new_figure(panels: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(1.5 + 3.8 * panels, 3.5), dpi=_DOTS_PER_INCH, layout="constrained")
    return figure, list(figure.subplots(1, panels, squeeze=False)[0])


def draw_estimates(ax: Axes, at: Sequence[float], found: Sequence[Estimate], **style: Any) -> None:
    """Points with bars of one standard error either way."""
    values, errors = np.transpose(found)
    ax.errorbar(at, values, errors, **{"fmt": "o", "markersize": 4, "capsize": 2, **style})


def save_figure(figure: Figure, path: Path) -> None:
    """With a palette, which makes the file a third of the size."""
    figure.savefig(path)
    with Image.open(path) as full_colour:
        image = full_colour.convert("RGB")
    image.quantize(_PALETTE_SIZE, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
