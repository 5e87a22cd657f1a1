"""The picture that ``nearvote evaluate --plot`` draws."""

from importlib.util import find_spec
from pathlib import PurePath
from typing import Any

import numpy as np

from nearvote.cli.messages import printable, rounded
from nearvote.cli.tallies import ClassTally, ErrorTally

_FORMATS = ["png", "svg", "pdf"]
#: Beyond so many classes, their names and counts would overlap.
_NAMED_CLASSES = 12
_LABEL_LENGTH = 24
_PANEL_INCHES = 4.5


def figure_format(path: str) -> str:
    """Finds what would stop the drawing, before any work is done."""
    if not find_spec("matplotlib"):
        raise ValueError("--plot needs matplotlib. Run: pip install 'nearvote[plot]'")
    if (form := PurePath(path).suffix.lower()[1:]) not in _FORMATS:
        raise ValueError(f"end the name of the picture {path} with .png, .svg or .pdf.")
    return form


def draw(tally: ClassTally | ErrorTally, file: Any, form: str) -> None:
    from matplotlib import figure, rc_context  # optional, and slow to import

    panels: list[Any] = [_predictions, _errors]
    if isinstance(tally, ClassTally):
        panels = [_confusions, _roc_curves, _reliability]
    # Otherwise a label with dollar signs would be taken for a formula.
    with rc_context({"text.parse_math": False}):
        size = (_PANEL_INCHES * len(panels), _PANEL_INCHES)
        picture = figure.Figure(figsize=size, layout="constrained")
        for panel, ax in zip(panels, picture.subplots(1, len(panels)), strict=True):
            panel(tally, ax)
        picture.savefig(file, format=form)


def _confusions(tally: ClassTally, ax: Any) -> None:
    facts = tally.facts()
    counts = np.array(facts["confusion_matrix"])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    ax.set(title=f"accuracy {facts['accuracy']:.1%}", xlabel="predicted", ylabel="true")
    if len(counts) <= _NAMED_CLASSES:
        names = list(map(_short, facts["labels"]))
        ax.set_xticks(range(len(names)), names, rotation=45, ha="right")
        ax.set_yticks(range(len(names)), names)
        for (row, column), count in np.ndenumerate(counts):
            color = "white" if shares[row, column] > 0.5 else "black"
            ax.text(column, row, count, ha="center", va="center", color=color, size="small")


def _roc_curves(tally: ClassTally, ax: Any) -> None:
    curves = list(tally.ranking.curves())
    ax.plot([0, 1], [0, 1], color="0.6", linewidth=0.8)
    for place, false, true in curves:
        ax.plot(false, true, label=f"class {_short(tally.labels[place])}")
    area = tally.ranking.area()
    title = "no AUC: the rows are of one class" if area is None else f"AUC {area:.3f}"
    ax.set(title=title, xlabel="false positive rate", ylabel="true positive rate", aspect="equal")
    if 0 < len(curves) <= _NAMED_CLASSES:
        ax.legend(loc="lower right", fontsize="small")


def _reliability(tally: ClassTally, ax: Any) -> None:
    rows, said, hits = tally.confidence[:, tally.confidence[0] > 0]
    said /= rows
    ax.plot([0, 1], [0, 1], color="0.6", linewidth=0.8)
    errors = np.sqrt((said * (1 - said)).clip(0) / rows)
    ax.errorbar(said, hits / rows, errors, marker="o", markersize=4, capsize=2)
    ax.set(title="reliability", xlabel="probability of the predicted class", aspect="equal")
    ax.set(ylabel="share that is right", ylim=(-0.05, 1.05))


def _predictions(tally: ErrorTally, ax: Any) -> None:
    ax.scatter(*tally.sample.T, s=6, alpha=0.5, linewidths=0)
    ax.axline((tally.sample[0, 0],) * 2, slope=1, color="0.6", linewidth=0.8)
    ax.set(title=f"RMSE {rounded(tally.facts()['rmse'])}", xlabel="true", ylabel="predicted")


def _errors(tally: ErrorTally, ax: Any) -> None:
    ax.hist(tally.sample[:, 1] - tally.sample[:, 0], bins=40)
    ax.set(title=f"MAE {rounded(tally.facts()['mae'])}", xlabel="predicted - true", yticks=[])
    ax.locator_params("x", nbins=5)


def _short(label: str) -> str:
    text = printable(label)
    return text if len(text) <= _LABEL_LENGTH else text[: _LABEL_LENGTH - 3] + "..."
