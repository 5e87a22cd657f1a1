"""What the plots draw, read back from the Axes."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.calibration import calibration_curve
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

pytest.importorskip("matplotlib")

from matplotlib import pyplot
from matplotlib.figure import Figure

from nearvote import WeightedNeighborsClassifier, WeightedNeighborsRegressor, plot
from nearvote.theory import GaussianModel
from nearvote.weights import Geometric, Optimal

X, Y = GaussianModel(2).sample(120, random_state=0)


@pytest.fixture
def ax():
    return Figure().subplots()


def labelled(ax):
    return {label: artist for artist, label in zip(*ax.get_legend_handles_labels(), strict=True)}


def test_weight_profiles(ax):
    weights = ["uniform", Optimal(dim=2), np.array([3.0, 1.0])]
    assert plot.weight_profiles(weights, [5, 4, 99], d=7, ax=ax) is ax
    drawn = {label: steps.get_data() for label, steps in labelled(ax).items()}
    assert list(drawn) == ["Uniform, k = 5", "Optimal(dim=2), k = 4", "RankWeights, k = 2"]
    expected = [[0.2] * 5, np.array([7, 5, 3, 1]) / 16, [0.75, 0.25]]
    for steps, values in zip(drawn.values(), expected, strict=True):
        assert_allclose(steps.values, values)
        assert_allclose(steps.edges[:-1] + 0.5, np.arange(1, len(values) + 1))


def test_the_view_ends_before_a_long_tail_does(ax):
    plot.weight_profiles(Geometric(0.1), ax=ax)
    assert 0.001 < 0.9 ** ax.get_xlim()[1] < 0.01


@pytest.mark.parametrize("estimator", [WeightedNeighborsClassifier, WeightedNeighborsRegressor])
def test_leave_one_out_curves(ax, estimator):
    def halving(distances):
        return 0.5**distances

    model = estimator([1, 5, 20], weights=["distance", Optimal(), halving]).fit(X, Y)
    assert plot.leave_one_out_curves(model, ax=ax) is ax
    *curves, (star_label, star) = labelled(ax).items()
    assert [label for label, _ in curves] == ["Uniform(distance_power=1)", "Optimal", "halving"]
    for (_, curve), weights in zip(curves, model.weights, strict=True):
        assert_array_equal(curve.get_xdata(), [1, 5, 20])
        alone = estimator([1, 5, 20], weights=weights).fit(X, Y)
        assert_allclose(curve.get_ydata(), alone.cv_results_["loss"])
    table = model.cv_results_
    assert star_label == f"chosen: k = {model.n_neighbors_}"
    assert_allclose(star.get_xydata(), [[model.n_neighbors_, *table["loss"][table["chosen"]]]])
    (band,) = ax.collections
    x, y = band.get_paths()[0].vertices.T
    assert_allclose(np.ptp(y[x == model.n_neighbors_]), 2 * table["std_error"][table["chosen"]])


def test_regret_ratios(ax):
    assert plot.regret_ratios([1, 2, 4], ax=ax) is ax
    assert_allclose(labelled(ax)["optimal"].get_ydata(), [0.9432, 0.9245, 0.9186], atol=1e-4)
    assert_allclose(labelled(ax)["bagged"].get_ydata(), [1.1761, 1, 0.9400], atol=1e-4)


def test_without_axes_each_plot_gets_a_figure_that_renders():
    pyplot.switch_backend("agg")
    model = WeightedNeighborsClassifier().fit(X, Y)
    axes = [plot.weight_profiles(), plot.regret_ratios(), plot.leave_one_out_curves(model)]
    assert len({ax.figure for ax in axes}) == 3
    for ax in axes:
        ax.figure.canvas.draw()
        assert np.asarray(ax.figure.canvas.buffer_rgba()).std() > 0
        pyplot.close(ax.figure)


def test_bad_input(ax):
    with pytest.raises(ValueError, match="no profile"):
        plot.weight_profiles(np.exp, ax=ax)
    with pytest.raises(ValueError, match="3 schemes, but 2 values"):
        plot.weight_profiles(n_neighbors=[1, 2], ax=ax)
    with pytest.raises(ValueError, match="d must be"):
        plot.regret_ratios([0, 1], ax=ax)
    with pytest.raises(ValueError, match="1-D array"):
        plot.regret_ratios(5, ax=ax)
    with pytest.raises(ValueError, match="nearvote estimator"):
        plot.leave_one_out_curves({}, ax=ax)
    with pytest.raises(NotFittedError):
        plot.leave_one_out_curves(WeightedNeighborsClassifier(), ax=ax)
    with pytest.raises(ValueError, match="no choice to make"):
        plot.leave_one_out_curves(WeightedNeighborsClassifier(3, weights="uniform").fit(X, Y))
    assert not ax.has_data()


def test_only_plot_needs_matplotlib():
    script = (
        "import sys; sys.modules['matplotlib'] = None\n"
        "import nearvote.theory; print('theory works')\n"
        "import nearvote.plot"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "theory works" in done.stdout
    assert "pip install 'nearvote[plot]'" in done.stderr


def test_the_legend_of_the_tuning_plot_covers_no_curve():
    pyplot.switch_backend("agg")
    ax = plot.leave_one_out_curves(
        make_pipeline(StandardScaler(), WeightedNeighborsClassifier()).fit(X, Y)
    )
    ax.figure.canvas.draw()
    legend = ax.get_legend().get_window_extent()
    assert ax.get_window_extent().x1 <= legend.x0 < legend.x1 <= ax.figure.bbox.x1
    pyplot.close(ax.figure)


@pytest.mark.parametrize("estimator", [WeightedNeighborsClassifier, WeightedNeighborsRegressor])
def test_neighbours_lie_at_their_true_distances(ax, estimator):
    pipeline = make_pipeline(StandardScaler(), estimator(7, weights="optimal")).fit(X, Y)
    assert plot.neighbors(pipeline, X[:1] + 0.1, ax=ax) is ax
    drawn = np.concatenate([dots.get_offsets() for dots in ax.collections])
    distances, rows = pipeline[-1].kneighbors(pipeline[0].transform(X[:1] + 0.1))
    assert_allclose(np.sort(np.hypot(*drawn.T)), distances[0])
    numbers = [int(text.get_text()) for text in ax.texts]
    assert numbers[0] == rows[0, 0]
    assert {*numbers} <= {*rows[0, :5]}
    assert (pdist([text.xy for text in ax.texts]) > 0.1 * distances.max()).all()
    with pytest.raises(ValueError, match="one row"):
        plot.neighbors(pipeline, X)


def test_the_legend_of_the_neighbours_has_the_whole_vote(ax):
    rows = np.arange(20.0)[:, None]
    model = WeightedNeighborsClassifier(10, weights="uniform").fit(rows, ["b"] * 3 + ["a"] * 17)
    plot.neighbors(model.remove([19]), [[-1.0]], top=3, ax=ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "a: 70%",
        "b: 30%",
        "query",
    ]


def test_reliability_is_scikit_learns_calibration_curve(ax):
    Q, truth = GaussianModel(2).sample(500, random_state=1)
    model = WeightedNeighborsClassifier([11, 21], weights="distance").fit(X, Y)
    for given, queries, labels in [((Q, truth), Q, truth), ((), None, Y)]:
        plot.reliability(model, *given, bins=5, ax=ax)
        rates, means = calibration_curve(labels, model.predict_proba(queries)[:, 1], n_bins=5)
        assert_allclose(ax.containers[-1].lines[0].get_xydata(), np.c_[means, rates])


@pytest.fixture(scope="module")
def learned_model():
    rng = np.random.default_rng(0)
    table = {
        "noise": rng.normal(size=900),
        "dose": rng.uniform(0, 10, 900),
        "_kind$": rng.choice(["low", "mid", "top"], 900),
        "day": np.datetime64("2024-01-01") + rng.integers(0, 300, 900),
    }
    y = 3 * (table["dose"] > 7) + (table["_kind$"] == "top") + rng.normal(0, 0.1, 900)
    return WeightedNeighborsRegressor().fit(pd.DataFrame(table), y)


def test_importances_are_named_bars_with_the_longest_on_top(learned_model, ax):
    plot.importances(learned_model, top=2, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["\u200b_kind\\$", "dose"]
    widths = [bar.get_width() for bar in ax.patches]
    assert_allclose(widths, learned_model.feature_importances_[[2, 1]])


def test_contributions_step_from_the_base_to_the_answer(learned_model, ax):
    query = {"noise": None, "dose": 9.5, "_kind$": "top", "day": "2024-02-01"}
    plot.contributions(learned_model, query, top=2, ax=ax)
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert names == ["dose = 9.5", "\u200b_kind\\$ = top", "2 more"]
    values, first, last = learned_model.contributions(query)[0], ax.patches[0], ax.patches[-1]
    assert_allclose([first.get_x(), first.get_width()], values[[-1, 1]])
    assert_allclose(last.get_x() + last.get_width(), learned_model.predict(query)[0])


def test_contributions_are_drawn_for_the_class_that_is_named(ax):
    model = WeightedNeighborsClassifier(9, weights="uniform").fit(X, Y)
    for place, label in enumerate(model.classes_):
        plot.contributions(model, X[:1], label=label, ax=ax)
        assert ax.get_xlabel() == f"probability of {label}"
        assert_allclose(ax.lines[-1].get_xdata(), model.predict_proba(X[:1])[0, place], atol=1e-12)


def test_a_learned_curve_is_steepest_at_a_threshold(learned_model, ax):
    doses, heights = plot.learned_curve(learned_model, "dose", ax=ax).lines[0].get_data()
    assert doses[np.abs(np.diff(heights)).argmax()] == pytest.approx(7, abs=0.3)


def test_a_learned_curve_shows_categories_and_dates(learned_model):
    kinds, days = Figure().subplots(2)
    heights = plot.learned_curve(learned_model, 2, ax=kinds).lines[0].get_ydata()
    by_name = dict(zip([each.get_text() for each in kinds.get_xticklabels()], heights, strict=True))
    assert abs(by_name["top"] - by_name["mid"]) > 3 * abs(by_name["low"] - by_name["mid"])
    dates = plot.learned_curve(learned_model, "day", ax=days).lines[0].get_xdata()
    assert abs(dates[0] - np.datetime64("2024-01-01")) < np.timedelta64(3, "D")


def test_pictures_of_the_metric_need_a_learned_one_and_its_column(learned_model, ax):
    with pytest.raises(ValueError, match="metric='learned'"):
        plot.learned_curve(WeightedNeighborsClassifier(5, weights="uniform").fit(X, Y), 0, ax=ax)
    with pytest.raises(ValueError, match="no column 'age'"):
        plot.learned_curve(learned_model, "age", ax=ax)
