"""Small runs of the simulations in bench/: the right weights attain the theory, wrong ones fail."""

import gzip
import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import linregress

from nearvote import WeightedNeighborsClassifier, theory
from nearvote.weights import Bagged, Optimal, Uniform

pytest.importorskip("matplotlib")
pytest.importorskip("pandas")
sys.path.append(str(Path(__file__).parents[2] / "bench"))

import reproduce
from reproduction import fixed_k, problems, ratios, real_tables, regret
from reproduction.simulation import Estimate, Simulation, log_slope, mean, paired_ratio

LINE = ratios.Setting(d=1, n=3000, queries=24, trials=1200)
PLANE = ratios.Setting(d=2, n=6000, queries=150, trials=600)
SPACE = ratios.Setting(d=4, n=20_000, queries=1500, trials=80)
# Not from regret_ratio, which shares a formula with the bagged weights that are on trial.
REFERENCE = json.loads((Path(__file__).parents[1] / "reference/high_precision.json").read_text())
LIMITS = {row["d"]: row for row in REFERENCE["dimension_constants"]}


def schemes_off_the_theory(setting):
    """Those that miss their limit, or do not plainly show the gain or loss that it promises."""

    def attains(limit, ratio, error):
        is_plain = (ratio - 1) * np.sign(limit - 1) > 2.5 * error or limit == pytest.approx(1)
        return is_plain and abs(ratio - limit) < 3 * error

    found = ratios.measure(Simulation(), setting).over_uniform
    return [name for name in found if not attains(LIMITS[setting.d][f"rho_{name}"], *found[name])]


@pytest.mark.parametrize("setting", [LINE, PLANE, SPACE], ids=["d1", "d2", "d4"])
def test_regret_ratios_are_attained(setting):
    assert schemes_off_the_theory(setting) == []


@pytest.mark.parametrize(
    "spoil",
    [
        lambda weights, k, n, d: np.full(k, 1 / k),
        lambda weights, k, n, d: weights(k // 2, n, d),
    ],
    ids=["flat", "half-as-wide"],
)
def test_wrong_weights_miss_the_ratios(monkeypatch, spoil):
    for scheme in (Optimal, Bagged):
        spoiled = partial(spoil, scheme().rank_weights)
        monkeypatch.setattr(scheme, "rank_weights", staticmethod(spoiled))
    assert schemes_off_the_theory(SPACE) == ["optimal", "bagged"]


def fixed_k_gaps(ks, vote_ties="nearest"):
    errors = fixed_k.errors(Simulation(), ks, vote_ties, n=40_000, trials=4).mean(axis=0)
    return errors - [fixed_k.MODEL.limiting_risk(k) for k in ks]


def test_fixed_k_limits_are_attained():
    gaps = fixed_k_gaps([1, 2, 3, 4, 5, 6, 15])
    assert_allclose(gaps, 0, atol=0.002)
    assert gaps[0] == gaps[1]
    assert_allclose(gaps[[3, 5]], gaps[[2, 4]], atol=0.001)


def test_even_k_needs_the_nearest_to_break_ties():
    assert (fixed_k_gaps([2, 4], "first") > 0.002).all()


def test_wrong_weights_miss_the_fixed_k_limits(monkeypatch):
    monkeypatch.setattr(Uniform, "rank_weights", Optimal().rank_weights)
    assert (fixed_k_gaps([3, 5]) > 0.004).all()


@pytest.mark.parametrize(
    "problem", [problems.Ball(1), problems.Ball(4), problems.Circle()], ids=["d1", "d4", "circle"]
)
def test_the_regret_integral_agrees_with_counting_errors(problem):
    rng = np.random.default_rng(0)
    X, y = problem.sample(200, rng)
    queries, truth = problem.sample(100_000, rng)
    on_circle = isinstance(problem, problems.Circle)
    bayes = queries[:, 0] > 0.6 if on_circle else np.square(queries).sum(axis=1) > 1 / 3
    predicted = WeightedNeighborsClassifier(5, weights="uniform").fit(X, y).predict(queries)
    counted = mean((predicted != truth) * 1.0 - (bayes != truth))
    trial = regret.regret_trial(problem, [regret.Rule("uniform", 5)], 200, 20_000, counted.value)
    assert_allclose(trial(np.random.default_rng(0)), counted.value, atol=4 * counted.std_error)


def test_gaussian_regret_matches_quadrature():
    """At n = 1000 and d = 2, numerical integration gives 1.404 times the expansion."""
    problem = problems.Gaussian(theory.GaussianModel(2))
    arguments = *problem.risk_constants(), 1000, 2
    k = round(theory.optimal_k(*arguments))
    expected = theory.excess_risk(np.full(k, 1 / k), *arguments)
    trial = regret.regret_trial(problem, [regret.Rule("uniform", k)], 1000, 48, expected)
    found = mean(Simulation().repeat("gaussian", trial, 1000)[:, 0]).over(expected)
    assert found.value == pytest.approx(1.404, abs=3 * found.std_error)
    assert found.std_error < 0.06


def test_standard_errors_match_the_spread_of_repeats():
    rng = np.random.default_rng(0)
    below = rng.exponential(size=(1000, 300))
    above = 0.9 * below + rng.normal(0, 0.2, below.shape)
    values, errors = np.transpose([*map(paired_ratio, above, below)])
    assert_allclose([values.mean(), values.std()], [0.9, errors.mean()], rtol=0.07)

    sizes = np.array([10, 100, 500, 10_000])
    curves = sizes**-0.8 * rng.normal(1, 0.03, (1000, 4))
    slopes = [log_slope(sizes, [Estimate(y, 0.03 * y) for y in curve]) for curve in curves]
    assert slopes[0].value == pytest.approx(linregress(np.log(sizes), np.log(curves[0])).slope)
    assert_allclose(np.std([slope.value for slope in slopes]), slopes[0].std_error, rtol=0.07)


def test_more_effort_extends_the_same_trials():
    few, many = (
        Simulation(7, effort).repeat("a", np.random.Generator.random, 20) for effort in (1, 3)
    )
    assert_array_equal(few, many[:20])
    assert len(set(many)) == 60


def test_the_command_reads_tables_and_writes_figures(tmp_path, capsys):
    X, y = theory.GaussianModel(2, separation=50).sample(80, random_state=0)
    text = "label,a,b\n" + "".join(f"c{c},{a},1\n" for c, a in zip(y, X[:, 0], strict=True))
    (tmp_path / "plain.csv").write_text(text)
    (tmp_path / "packed.csv.gz").write_bytes(gzip.compress(text.encode()))
    packed = real_tables.find_table(tmp_path, "packed")
    np.testing.assert_allclose(packed.X, np.c_[X[:, 0], np.ones(80)], rtol=1e-12)

    options = ["--only", "tables", "--effort", "0.01", "--jobs", "1", "--tables", str(tmp_path)]
    reproduce.main([*options, "--names", "plain", "packed", "--images", str(tmp_path / "out")])
    assert "| packed (80 by 2) | 1 | 0.00 ± 0.00 |" in capsys.readouterr().out
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["theory-tables.png"]
    with pytest.raises(SystemExit):
        reproduce.main(options)
    assert "neither glass.csv nor glass.csv.gz" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n" + "1,2\n" * 9, "column named label"),
        ("a,label\n" + "one,2\n" * 9, "numeric features"),
        ("a,label\n" + ",2\n" * 9, "finite features"),
        ("a,label\n1,2\n", "6 rows or more"),
    ],
)
def test_a_faulty_table_is_named(tmp_path, text, message):
    (tmp_path / "faulty.csv").write_text(text)
    with pytest.raises(ValueError, match=f"faulty.csv .*{message}"):
        real_tables.find_table(tmp_path, "faulty")
