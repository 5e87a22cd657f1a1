"""Pictures of answers, of tuning and of the theory. They need the ``plot`` extra.

Each function draws on ``ax``, or on a new figure if it is None, and returns the Axes. A
``model`` is a fitted estimator, what :func:`nearvote.load` returns, or a Pipeline that ends in one.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearvote._adapters import input_of_last_step, model_inside
from nearvote._base.missing import is_null
from nearvote._base.run import Run
from nearvote._base.spelling import text_of
from nearvote._base.validation import is_sparse, require_count
from nearvote._learning.metric import LearnedMetric
from nearvote._model import contributions as shapley
from nearvote._model.evidence import explain, place_of_class, vote_shares
from nearvote._model.model import Model
from nearvote._space.cells import as_coded
from nearvote._space.columns import CategoryColumn, DateColumn
from nearvote._space.geometry import LearnedGeometry
from nearvote._space.table import Table, read_table
from nearvote._vote.task import Classes, Targets, label_columns
from nearvote._vote.weighting import Weighting, implied_k, parse_weights
from nearvote.theory import regret_ratio
from nearvote.theory._names import short_name

try:
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend
    from matplotlib.patches import Circle
    from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter
except ImportError as error:
    raise ImportError("nearvote.plot needs matplotlib: pip install 'nearvote[plot]'") from error

__all__ = [
    "contributions",
    "importances",
    "learned_curve",
    "leave_one_out_curves",
    "neighbors",
    "regret_ratios",
    "reliability",
    "weight_profiles",
]

# A long tail is drawn in full, but the view ends where this much of the weight has been shown.
_SHOWN_WEIGHT = 0.99
_NUMBERED_NEIGHBORS = 5
# Row numbers stand at least this share of the farthest distance apart.
_NUMBER_SPACING = 0.15
_SHOWN_CATEGORIES = 30
# A class without a dot is named if it has this much of the vote.
_NAMED_SHARE = 0.02
_CELL_LENGTH = 24


def weight_profiles(
    weights: Any = ("uniform", "optimal", "bagged"),
    n_neighbors: int | Sequence[int] = 30,
    *,
    d: float = 2,
    n: int = 10_000,
    ax: Axes | None = None,
) -> Axes:
    """The weight of each rank, before any ``distance_power``, for n rows in d dimensions.

    ``weights`` is as for the estimators, but cannot be a callable. ``n_neighbors`` is one value for
    all the schemes, or one for each.
    """
    schemes = parse_weights(weights)
    ks = np.atleast_1d(n_neighbors).tolist()
    if len(ks) not in (1, len(schemes)):
        raise ValueError(f"There are {len(schemes)} schemes, but {len(ks)} values of n_neighbors.")
    profiles = []
    for scheme, given_k in zip(schemes, ks * (len(schemes) // len(ks)), strict=True):
        k = implied_k(scheme, n, d) or given_k
        values = Weighting.for_data(scheme, k, n, d).rank_weights
        if values is None:
            raise ValueError("A callable weighs distances, not ranks, so it has no profile.")
        profiles.append((f"{short_name(scheme)}, k = {k}", values))

    ax = _axes(ax)
    ax.axhline(0, color="0.6", linewidth=0.8)
    shown_ranks = 1
    for label, values in profiles:
        ax.stairs(values, np.arange(len(values) + 1) + 0.5, label=label, linewidth=1.5)
        sizes = np.abs(values).cumsum()
        shown_ranks = max(shown_ranks, int(sizes.searchsorted(_SHOWN_WEIGHT * sizes[-1])) + 1)
    ax.set(xlim=(0, 1.1 * shown_ranks + 1), xlabel="rank", ylabel="weight")
    ax.legend()
    return ax


def leave_one_out_curves(model: Any, *, ax: Axes | None = None) -> Axes:
    """A fitted model's loss against k: a curve for each scheme tried, and a star on the choice.

    The band is one standard error either side of the chosen scheme's curve.
    """
    if (table := model_inside(model).tuning) is None:
        raise ValueError(
            "The model has no cv_results_, as its fit had no choice to make. Give it "
            "n_neighbors='auto' or a list of candidates."
        )
    ks, losses, errors = (np.asarray(table[name]) for name in ("n_neighbors", "loss", "std_error"))
    tried, chosen = list(table["weights"]), int(np.argmax(table["chosen"]))

    ax = _axes(ax)
    for scheme in (each for i, each in enumerate(tried) if tried.index(each) == i):
        own = np.flatnonzero([each == scheme for each in tried])
        (line,) = ax.plot(ks[own], losses[own], marker=".", markersize=4, label=short_name(scheme))
        if chosen in own:
            band = losses[own] - errors[own], losses[own] + errors[own]
            ax.fill_between(ks[own], *band, color=line.get_color(), alpha=0.15, linewidth=0)
    ax.plot(ks[chosen], losses[chosen], "k*", markersize=11, label=f"chosen: k = {ks[chosen]}")
    _logarithmic_x(ax)
    ax.set(xlabel="n_neighbors", ylabel="held-out loss")
    _legend_beside(ax)
    return ax


def importances(model: Any, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """The ``top`` columns, as bars of their ``feature_importances_``."""
    fitted = model_inside(model)
    values, columns = shapley.importances(fitted, Run()), fitted.space.described_columns()
    if values is None:
        raise ValueError("The model has no importances: it has too many columns, or none.")
    order = np.argsort(-values, kind="stable")[: require_count("top", top)][::-1]
    ax = _axes(ax)
    ax.barh(range(len(order)), values[order])
    ax.set_yticks(range(len(order)), [_literal(columns[place].name) for place in order])
    ax.set(xlabel="importance")
    return ax


def contributions(
    model: Any, query: Any, *, label: Any = None, top: int = 10, ax: Axes | None = None
) -> Axes:
    """The steps from the usual answer to one query's, a bar for each of the ``top`` columns.

    ``query`` is a table of one row. A classifier's answer is the probability of ``label``, or else
    of the predicted class. Of several targets or label columns, the first is shown.
    """
    fitted, run, table = model_inside(model), Run(), _one_row(model, query)
    found = shapley.contributions(fitted, table, run)
    by_answer = np.atleast_2d((found[0] if isinstance(found, list) else found)[0])
    place, what = 0, "prediction"
    for task in label_columns(fitted.task)[:1]:
        predicted = fitted.predict(table, run).flat[0]
        place = predicted if label is None else place_of_class(task, label)
        what = f"probability of {task.classes[place]}"
    values, base = by_answer[place, :-1], by_answer[place, -1]
    order = np.argsort(-np.abs(values), kind="stable")
    shown, rest = np.split(order, [require_count("top", top)])
    names, steps = [_cell_title(fitted, table, j) for j in shown], values[shown]
    if len(rest):
        names, steps = [*names, f"{len(rest):,} more"], np.r_[steps, values[rest].sum()]

    ax, answer = _axes(ax), base + steps.sum()
    colors = np.where(steps > 0, "C1", "C0")
    ax.barh(range(len(steps)), steps, left=base + steps.cumsum() - steps, color=colors)
    digits = int(np.clip(2 - np.floor(np.log10(np.abs(steps).max() or 1)), 0, 12))
    beside = ax.secondary_yaxis("right")
    beside.set_ticks(range(len(steps)), [f"{step:+,.{digits}f}" for step in steps])
    ax.axvline(base, color="0.6", linewidth=0.8, label=f"usual: {base:,.{digits}f}")
    ax.axvline(answer, color="k", linewidth=0.8, label=f"this row: {answer:,.{digits}f}")
    ax.set_yticks(range(len(steps)), [*map(_literal, names)])
    ax.use_sticky_edges = False
    ax.set(xlabel=_literal(what), ylim=(len(steps) - 0.4, -0.6))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    ax.locator_params("x", nbins=5)
    return ax


def _one_row(model: Any, query: Any) -> Table:
    table = read_table(input_of_last_step(model, query))
    if table.shape[0] != 1:
        raise ValueError(f"query must be a table of one row, but it has {table.shape[0]}.")
    return table


def _cell_title(model: Model, table: Table, place: int) -> str:
    column, table = model.space.described_columns()[place], model.space.arranged(table)
    if column.kind == "ignored":
        return column.name
    if table.is_sparse:
        return f"{column.name} = {table.matrix[0, place]:g}"  # type: ignore[index]
    cells = as_coded(table.column(place))
    value = cells.values[cells.codes[0]] if cells.codes[0] >= 0 else None
    if is_null(value):
        return f"{column.name} is missing"
    text = f"{value:g}" if isinstance(value, float) and column.kind == "number" else text_of(value)
    return f"{column.name} = {text[:_CELL_LENGTH]}{'...' * (len(text) > _CELL_LENGTH)}"


def learned_curve(model: Any, column: int | str, *, ax: Axes | None = None) -> Axes:
    """Where a learned metric places each value of a column, which is given by name or position.

    Values at one height count as alike, and a steep stretch keeps rows apart. Only differences in
    height mean anything. A date shows its trend. Of many categories, those at both ends are shown.
    """
    fitted = model_inside(model)
    space, columns = _learned_space(fitted), fitted.space.described_columns()
    places = [place for place, each in enumerate(columns) if column in (place, each.name)]
    if not places:
        raise ValueError(f"The model has no column {column!r}.")
    described, (values, heights) = columns[places[0]], space.curve(places[0])
    ax = _axes(ax)
    if isinstance(described, CategoryColumn):
        order = np.arange(len(values)) if described.is_ordered else np.argsort(heights)
        order = np.delete(order, slice(_SHOWN_CATEGORIES // 2, -_SHOWN_CATEGORIES // 2))
        # A column without any category still has one knot.
        names = [_literal((*described.categories, "")[int(code)] or "") for code in values[order]]
        ax.plot(range(len(order)), heights[order], "o-" if described.is_ordered else "o")
        ax.set_xticks(range(len(order)), names, rotation=90)
    else:
        is_date = isinstance(described, DateColumn)
        ax.plot(values.astype("datetime64[s]") if is_date else values, heights)
    ax.set(xlabel=_literal(described.name), ylabel="learned position")
    return ax


def _learned_space(model: Model) -> LearnedMetric:
    geometry = model.space.geometry
    if not isinstance(geometry, LearnedGeometry):
        raise ValueError("The model's metric is a fixed one. Fit it with metric='learned'.")
    return geometry.learned


def neighbors(model: Any, query: Any, *, top: int = 30, ax: Axes | None = None) -> Axes:
    """One query at the centre, among the ``top`` rows with the largest parts in its answer.

    Each lies at its true distance, in the direction that a flat map of them suggests. Its area is
    its share of the vote, and the weightiest carry their row numbers. The legend has each class's
    share of the whole vote, whether its rows are drawn or not. ``query`` is a table of one row.
    """
    fitted, run, table = model_inside(model), Run(), _one_row(model, query)
    found = explain(fitted, table, top, run)
    _, rows, outcomes, *_, distances, shares = found.values()
    angles = _directions(fitted, fitted.rows_of(table), rows, run)
    x, y, areas = distances * np.cos(angles), distances * np.sin(angles), 15 + 1500 * np.abs(shares)

    ax = _axes(ax)
    if isinstance(fitted.task, Targets):
        dots = ax.scatter(x, y, areas, outcomes, alpha=0.8)
        ax.figure.colorbar(dots, ax=ax, label="target")
    else:
        classes, totals = label_columns(fitted.task)[0].classes, _class_totals(fitted, table, run)
        for place in np.argsort(-totals, kind="stable"):
            if (own := outcomes == classes[place]).any() or totals[place] >= _NAMED_SHARE:
                title = _literal(f"{classes[place]}: {totals[place]:.0%}")
                ax.scatter(x[own], y[own], areas[own], alpha=0.8, label=title)
    reach = float(distances.max()) or 1.0
    _number_apart(ax, rows[:_NUMBERED_NEIGHBORS], x + 1j * y, _NUMBER_SPACING * reach)
    ax.plot(0, 0, "k*", markersize=12, label="query")
    _draw_rings(ax, reach)
    if not isinstance(fitted.task, Targets):
        for handle in _legend_beside(ax, "whole vote").legend_handles[:-1]:
            handle.set_sizes([40])  # type: ignore[union-attr]
    return ax


def _class_totals(model: Model, query: Table, run: Run) -> NDArray[Any]:
    """Each class's share of one query's vote, in the first label column."""
    shares, facts = vote_shares(model, query, run), model.facts
    places = np.searchsorted(facts.numbers_of(np.arange(len(facts))), shares.indices)
    labels = facts.outcomes.reshape(len(facts), -1)[places, 0]
    return np.bincount(labels, shares.data, len(label_columns(model.task)[0].classes))


def _number_apart(ax: Axes, rows: NDArray[Any], places: NDArray[Any], spacing: float) -> None:
    """Places are complex numbers. A row gets no number where an earlier one's is in the way."""
    taken: list[complex] = []
    for row, place in zip(rows, places, strict=False):
        if all(abs(place - other) >= spacing for other in taken):
            taken.append(place)
            ax.annotate(str(row), (place.real, place.imag), ha="center", va="center", size=7)


def _draw_rings(ax: Axes, reach: float) -> None:
    """Only the distance from the centre has a scale, so rings stand in for the two axes."""
    radii = [radius for radius in MaxNLocator(3).tick_values(0, reach) if 0 < radius <= reach]
    for radius in radii:
        ax.add_patch(Circle((0, 0), radius, fill=False, color="0.8", zorder=0))
    view = (-1.1 * reach, 1.1 * reach)
    ax.set(aspect="equal", xlim=view, ylim=view, xticks=[0, *radii], yticks=[])
    ax.set_xlabel("distance from the query")
    ax.spines[["left", "right", "top"]].set_visible(False)


def _directions(model: Model, query: Any, numbers: NDArray[Any], run: Run) -> NDArray[Any]:
    """The angle of each row from the query, in the plane in which they spread most."""
    index, known = model.neighbors.index, model.facts.numbers
    if not index.geometry.has_columns or is_sparse(query) or len(numbers) < 2:
        return np.linspace(0, 2 * np.pi, len(numbers), endpoint=False)
    rows = index.rows()[numbers if known is None else np.searchsorted(known, numbers)]
    offsets = index.coordinates(rows, run.threads) - index.coordinates(query, run.threads).astype(
        float
    )
    left, sizes, _ = np.linalg.svd(np.c_[offsets, np.zeros(len(rows))], full_matrices=False)
    return np.arctan2(left[:, 1] * sizes[1], left[:, 0] * sizes[0])


def reliability(
    model: Any, X: Any = None, y: Any = None, *, bins: int = 10, ax: Axes | None = None
) -> Axes:
    """How often a classifier is right, against the probability that it gave.

    With two classes that is the probability of the second, and otherwise of the predicted one.
    Without X and y, the model's own held-out rows are shown. A bar is one standard error.
    """
    fitted, run = model_inside(model), Run()
    task = fitted.task
    if not isinstance(task, Classes):
        raise ValueError("A reliability diagram is for a classifier with one label column.")
    if (X is None) != (y is None):
        raise ValueError("Give both X and y, or neither.")
    is_binary = len(task.classes) == 2
    if X is None:
        held = fitted.calibration(run)
        weights, is_second, right = held.weights, held.outcomes[:, 0] == 1, held.supports[:, 0]
        votes = np.where(is_second, right, 1 - right) if is_binary else held.answers[:, 0]
        said = votes + task.smoothing * (task.even_vote.max() - votes)
        happened = is_second if is_binary else held.errors[:, 0] == 0
    else:
        shares, truth = fitted.probabilities(input_of_last_step(model, X), run), np.ravel(y)
        if len(truth) != len(shares):
            raise ValueError(f"X has {len(shares)} rows, but y has {len(truth)}.")
        named = np.ones(len(shares), int) if is_binary else shares.argmax(axis=1)
        said, weights = shares[np.arange(len(shares)), named], np.ones(len(shares))
        if not np.isin(truth, task.classes).any():
            raise ValueError(f"No label in y is one of the classes {task.classes.tolist()}.")
        happened = task.classes[named] == truth

    places = np.minimum(said * require_count("bins", bins), bins - 1).astype(int)
    used = np.unique(places)
    totals, squares, *sums = (
        np.bincount(places, weights * values)[used] for values in (1, weights, said, happened)
    )
    means, rates = sums / totals
    ax = _axes(ax)
    ax.plot([0, 1], [0, 1], color="0.6", linewidth=0.8)
    errors = np.sqrt(means * (1 - means) * squares) / totals
    ax.errorbar(means, rates, errors, marker="o", markersize=4, capsize=2, label="observed")
    what = _literal(f"class {task.classes[1]}") if is_binary else "the predicted class"
    ax.set(xlabel=f"probability of {what}", ylabel="observed frequency", aspect="equal")
    return ax


def regret_ratios(dimensions: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """:func:`nearvote.theory.regret_ratio` of both schemes against d; by default from 1 to 50."""
    ds = np.geomspace(1, 50, 100) if dimensions is None else np.asarray(dimensions, float)
    if ds.ndim != 1 or len(ds) < 2:
        raise ValueError("dimensions must be a 1-D array of at least 2 numbers.")
    curves = {scheme: [regret_ratio(scheme, d) for d in ds] for scheme in ("optimal", "bagged")}

    ax = _axes(ax)
    ax.axhline(1, color="0.6", linewidth=0.8)
    for scheme, ratios in curves.items():
        ax.plot(ds, ratios, label=scheme)
    _logarithmic_x(ax)
    ax.set(xlabel="dimension", ylabel="regret relative to uniform weights")
    ax.legend()
    return ax


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    # pyplot chooses a backend, which a caller with Axes of their own may not want.
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _legend_beside(ax: Axes, title: str | None = None) -> Legend:
    return ax.legend(
        title=title, fontsize="small", loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False
    )


def _literal(text: str) -> str:
    """matplotlib takes dollars for mathematics, and hides a label with an underscore first."""
    return text.replace("$", r"\$").replace("_", "\u200b_", text.startswith("_"))


def _logarithmic_x(ax: Axes) -> None:
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
