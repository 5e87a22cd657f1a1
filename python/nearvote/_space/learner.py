"""Training the networks of a learned metric, and merging them into one space."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.progress import Progress
from nearvote._base.types import Floats, Indices, Labels, Rows
from nearvote._space.features import CYCLES, find_features, with_cycles
from nearvote._space.learned import LearnedSpace
from nearvote._space.recipe import Blueprint

_NETWORKS = 4
_BATCH = 256
_EPOCHS, _LEAST_STEPS, _MOST_STEPS = 30, 60, 600
_ROUNDS = 8
_TREES, _TREE_ROWS = 12, 4096
_AXIS_ROWS, _MOST_DIMENSIONS, _DROPPED_VARIANCE = 1000, 32, 0.1


def learn_metric(
    cells: Rows,
    kinds: Sequence[str],
    rows: Indices,
    outcomes: NDArray[Any],
    class_count: int,
    masses: Floats,
    groups: Labels,
    threads: int,
    progress: Progress = None,
) -> LearnedSpace:
    """The metric that the `rows` teach. They come in random order, as do their facts."""
    dates = np.flatnonzero([kind == "date" for kind in kinds])
    table = with_cycles(cells, dates)
    is_category = [kind == "category" for kind in kinds] + [False] * (len(dates) * len(CYCLES))
    blueprint = Blueprint(find_features(table, is_category, rows), len(rows))
    classes, targets = (outcomes, None) if class_count else (None, _standardised(outcomes))
    examples = _core.Examples(
        blueprint.architecture, table, rows, classes, targets, masses, groups, threads
    )
    everyone = np.arange(len(rows), dtype=np.uint32)
    tried = np.arange(min(_TREES, outcomes.shape[1] if targets is not None else class_count))
    gains = examples.split_gains([everyone[:_TREE_ROWS]], tried, _TREES // len(tried), threads)
    trainer = _core.Trainer(examples, blueprint.recipes(gains.repeat(_NETWORKS, axis=0)))

    steps = int(np.clip(_EPOCHS * len(rows) / _BATCH, _LEAST_STEPS, _MOST_STEPS))
    paces = np.minimum(np.arange(1, steps + 1) / 10, np.linspace(1, 0, steps))
    for done, part in enumerate(np.array_split(paces, _ROUNDS), 1):
        trainer.train([everyone] * _NETWORKS, _BATCH, part, 1.0, [], [], threads)
        if progress is not None:
            progress(done / _ROUNDS)

    saliences = sum(trainer.differentiate(n, everyone[:512])[2] for n in range(_NETWORKS))
    sources = np.concatenate([np.arange(len(kinds)), dates.repeat(len(CYCLES))])
    importances = np.bincount(sources[blueprint.columns], saliences**2 + 1e-30, len(kinds))
    space = LearnedSpace(
        importances / importances.sum(),
        dates,
        blueprint.columns,
        blueprint.is_category,
        blueprint.curve_counts,
        blueprint.knot_counts,
        blueprint.knots,
        blueprint.layer_widths,
        np.stack([trainer.weights(network) for network in range(_NETWORKS)]),
        np.eye(_NETWORKS * blueprint.layer_widths[-1], dtype=np.float32),
    )
    variances, axes = _core.principal_axes(space.embed(cells[rows[:_AXIS_ROWS]], threads))
    rest = np.cumsum(variances[::-1])[::-1] / _NETWORKS
    kept = np.count_nonzero(rest > min(_DROPPED_VARIANCE, rest[0] / 50))
    projection = axes[:, : np.clip(kept, 1, _MOST_DIMENSIONS)] / np.sqrt(_NETWORKS)
    return replace(space, projection=projection.astype(np.float32))


def _standardised(targets: Floats) -> Floats:
    """Each target with unit variance, after pulling in values far beyond all the others."""
    low, high = np.quantile(targets, [0.005, 0.995], axis=0, method="nearest")
    reach = np.where(high > low, high - low, np.inf)
    targets = np.clip(targets, low - reach, high + reach)
    targets = targets - targets.mean(axis=0)
    for spread in (lambda t: np.abs(t).max(axis=0)), (lambda t: t.std(axis=0)):
        targets /= np.where(spread(targets) > 0, spread(targets), 1)
    return targets
