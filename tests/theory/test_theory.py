"""The theory's formulas against high-precision values, and against their definitions."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize, minimize_scalar
from scipy.stats import binom, multivariate_normal

from nearvote import theory
from nearvote.weights import Bagged, Geometric, HigherOrder, Optimal

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/high_precision.json").read_text())


def uniform(k):
    return np.full(k, 1 / k)


def gauss_legendre(count, low, high):
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return low + (nodes + 1) * (high - low) / 2, weights * (high - low) / 2


def gaussian_constants_from_densities(model, count=12):
    across, lengths = gauss_legendre(count, -model.half_width, model.half_width)
    places = np.array(list(np.ndindex(*[count] * (model.d - 1))), int)
    points = np.c_[np.full(len(places), model.boundary), across[places]]
    means = np.outer([0, model.separation], np.eye(model.d)[0])
    densities = [multivariate_normal(mean).pdf for mean in means]
    return theory.risk_constants(densities, model.prior, points, lengths[places].prod(axis=1))


def quadratic_constants(d, p=2):
    """X is uniform on the cube, and eta = (1 + u + u^2) / 2 with u = x_1 - 1/2."""

    def eta(X):
        return (1 + (X[:, 0] - 0.5) + (X[:, 0] - 0.5) ** 2) / 2

    prior = 1 - (1 + 1 / 12) / 2
    densities = [lambda X: (1 - eta(X)) / prior, lambda X: eta(X) / (1 - prior)]
    return theory.risk_constants(densities, prior, np.full((1, d), 0.5), 2.0 ** (1 - d), p=p)


@pytest.mark.parametrize("row", REFERENCE["dimension_constants"])
def test_ratios_and_conversions(row):
    d = row["d"]
    assert_allclose(theory.regret_ratio("optimal", d), row["rho_optimal"], rtol=1e-12)
    assert_allclose(theory.regret_ratio("bagged", d), row["rho_bagged"], rtol=1e-12)
    assert_allclose(theory.fraction_from_k(40, d), row["kappa"] / 40, rtol=1e-12)
    assert_allclose(theory.k_from_fraction(0.01, d), row["kappa"] * 100, rtol=1e-12)
    assert_allclose(theory.k_from_support(40, d), 40 / row["mu"], rtol=1e-12)
    assert theory.fraction_from_k(1, d) == 1


@pytest.mark.parametrize("row", REFERENCE["support_from_k"])
def test_support_from_k(row):
    assert theory.support_from_k(row["k"], row["d"]) == row["K"]


@pytest.mark.parametrize("row", REFERENCE["optimal_moments"])
def test_the_two_terms_of_the_expansion(row):
    n, d = 5000, row["d"]
    weights = Optimal().rank_weights(row["K"], n, d)
    expected = 2 * row["sum_w2"] + 3 * (row["sum_alpha_w"] / n ** (2 / d)) ** 2
    assert_allclose(theory.excess_risk(weights, 2, 3, n, d), expected, rtol=1e-12)


@pytest.mark.parametrize("row", REFERENCE["models"])
def test_optimal_parameters(row):
    arguments = row["B1"], row["B2"], row["n"], row["d"]
    assert_allclose(theory.optimal_k(*arguments), row["k_uniform_real"], rtol=1e-12)
    assert theory.optimal_support(*arguments) == row["K_optimal"]
    assert_allclose(theory.optimal_fraction(*arguments), row["q"], rtol=1e-12)
    weights = uniform(round(row["k_uniform_real"]))
    assert_allclose(theory.excess_risk(weights, *arguments), row["regret_uniform"], rtol=1e-6)
    weights = Optimal().rank_weights(row["K_optimal"], row["n"], row["d"])
    assert_allclose(theory.excess_risk(weights, *arguments), row["regret_optimal"], rtol=1e-5)


@pytest.mark.parametrize("row", REFERENCE["models"])
def test_risk_constants(row):
    expected = row["B1"], row["B2"]
    if row["model"] == "quadratic":
        assert_allclose(quadratic_constants(row["d"]), expected, rtol=1e-7)
    else:
        model = theory.GaussianModel(row["d"])
        assert_allclose(model.risk_constants(), expected, rtol=1e-12)
        assert_allclose(gaussian_constants_from_densities(model, 8), expected, rtol=1e-7)


@pytest.mark.parametrize("d", [2, 3, 4])
def test_gaussian_constants_for_other_parameters(d):
    model = theory.GaussianModel(d, prior=0.8, separation=1.5, half_width=0.7)
    assert_allclose(model.risk_constants(), gaussian_constants_from_densities(model), rtol=1e-7)


@pytest.mark.parametrize("row", REFERENCE["ball"])
def test_balls(row):
    d, p = row["d"], float(row["p"])
    assert_allclose(theory.ball_volume(d, p), row["volume"], rtol=1e-12)
    assert_allclose(theory.ball_to_cube_ratio(d, p), row["share_of_cube"], rtol=1e-12)
    bias = row["c"] / 2 / row["volume"] ** (1 + 2 / d)
    assert_allclose(quadratic_constants(d, p).B2, 2.0 ** (2 - d) * bias**2, rtol=1e-7)


def test_high_dimensions_stay_in_range():
    # By Stirling's formula the radius of the ball of volume 1 tends to sqrt(d / (2 pi e)).
    radius = math.sqrt(1e6 / (2 * math.pi * math.e))
    assert_allclose(theory.nearest_distance_bound(10**6, 1000), radius, rtol=1e-4)
    assert theory.ball_to_cube_ratio(5000, math.inf) == pytest.approx(1)
    assert theory.ball_volume(5000, math.inf) == math.inf


@pytest.mark.parametrize("row", REFERENCE["curse"])
def test_nearest_distance_bound(row):
    d, n = row["d"], row["n"]
    assert_allclose(theory.nearest_distance_bound(d, n), row["euclidean"], rtol=1e-12)
    assert_allclose(theory.nearest_distance_bound(d, n, math.inf), row["sup_norm"], rtol=1e-12)


def test_no_weights_beat_the_optimal_ones():
    arguments = 0.1, 0.3, 400, 3
    search = minimize(
        lambda w: 1000 * theory.excess_risk(w / w.sum(), *arguments),
        uniform(40),
        bounds=[(0, 1)] * 40,
    )
    optimal = Optimal().rank_weights(theory.optimal_support(*arguments), 400, 3)
    assert_allclose(1000 * theory.excess_risk(optimal, *arguments), search.fun, rtol=5e-3)


@pytest.mark.parametrize("d", [1, 2, 7])
def test_bagged_form(d):
    arguments = 0.1, 0.04, 10**6, d
    fraction = theory.optimal_fraction(*arguments)
    least = theory.bagged_excess_risk(fraction, *arguments)
    for scheme in (Geometric(fraction), Bagged(round(fraction * 10**6), replace=False)):
        weights = scheme.rank_weights(1, 10**6, d)
        assert_allclose(theory.excess_risk(weights, *arguments), least, rtol=0.02)
    search = minimize_scalar(
        lambda x: math.log(theory.bagged_excess_risk(math.exp(x), *arguments)), bounds=(-13, 0)
    )
    assert_allclose(math.exp(search.x), fraction, rtol=1e-4)


def test_signed_weights_leave_almost_no_bias_of_the_first_order():
    signed = theory.excess_risk(HigherOrder().rank_weights(500, 1000, 1), 0, 1, 1000, 1)
    assert signed < 1e-4 * theory.excess_risk(uniform(500), 0, 1, 1000, 1)


def test_optima_stay_within_the_sample():
    functions = theory.optimal_k, theory.optimal_support, theory.optimal_fraction
    assert [f(1, 1e-12, 50, 2) for f in functions] == [50, 50, 1 / 50]
    assert [f(1e-12, 1, 50, 2) for f in functions] == [1, 1, 1]


@pytest.mark.parametrize("f", [theory.optimal_k, theory.optimal_support, theory.optimal_fraction])
def test_equal_priors_have_no_optimum(f):
    model = theory.GaussianModel(2, prior=0.5)
    for constants in (model.risk_constants(), gaussian_constants_from_densities(model)):
        with pytest.raises(ValueError, match="B2 = 0"):
            f(*constants, 1000, 2)


def test_admissibility_of_uniform_weights():
    found = theory.admissibility(uniform(400), n=10_000, d=2)
    assert_allclose([found.variance, found.squared_bias, found.skewness], [1 / 400, 0.04**2, 0.05])
    assert_allclose([found.power_limit, found.log_limit], [10**-0.4, 1 / math.log(10_000)])
    assert found.admissible

    # The tail starts after rank ceil(10000^0.9) = 3982.
    wide = theory.admissibility(uniform(8000), n=10_000, d=2)
    assert_allclose([wide.tail_variance, wide.tail_bias], [4018 / 8000, 4018 / 8000 / 0.8])
    assert wide.failed == ("squared_bias", "tail_bias", "tail_variance")
    assert not wide.admissible
    assert theory.admissibility([1], n=10_000, d=2).failed == ("variance", "skewness")


@pytest.mark.parametrize("row", REFERENCE["fixed_k_risk"])
def test_fixed_k(row):
    k = row["K"]
    assert_allclose(theory.limiting_risk(0.1, k), row["eta_01"], rtol=1e-12)
    assert_allclose(theory.limiting_risk([0.3, 0.7], k), row["eta_03"], rtol=1e-12)
    nodes, mass = gauss_legendre(20, 0, 1)
    assert_allclose(theory.limiting_risk(nodes, k, mass), row["eta_uniform"], rtol=1e-12)
    assert_allclose(theory.GaussianModel(3).limiting_risk(k), row["gaussian"], rtol=1e-10)
    if k % 2:
        for even in (0, 1):
            assert_allclose(theory.dgl_bound(0.1, k + even), 0.1 + row["dgl_additive"])
        assert_allclose(theory.dgl_bound(0.1, k, 0.18), 0.1 + row["dgl_from_1nn_eta_01"])


@pytest.mark.parametrize("k", [1, 2, 7, 8, 101])
def test_limiting_risk_is_the_binomial_sum_and_obeys_the_bounds(k):
    votes = np.arange(k + 1)
    for eta in np.linspace(0, 1, 21):
        says_one = binom.pmf(votes, k, eta) @ ((np.sign(2 * votes - k) + 1) / 2)
        risk, bayes = theory.limiting_risk(eta, k), theory.bayes_risk(eta)
        assert_allclose(risk, eta * (1 - says_one) + (1 - eta) * says_one, atol=1e-14)
        assert bayes <= risk <= theory.cover_hart_bound(bayes) + 1e-15
        assert risk <= theory.dgl_bound(bayes, k, theory.limiting_risk(eta, 1))


def test_gaussian_risk_at_large_k_is_the_variance_term():
    model = theory.GaussianModel(1)
    excess = model.limiting_risk(10**6 + 1) - model.bayes_risk()
    assert_allclose(excess * 10**6, model.risk_constants().B1, rtol=1e-4)


def test_bayes_risk_and_cover_hart():
    (row,) = REFERENCE["gaussian_bayes"]
    model = theory.GaussianModel(2)
    assert_allclose([model.boundary, model.bayes_risk()], [row["x0"], row["bayes_risk"]], 1e-12)
    assert_allclose(theory.cover_hart_bound(row["bayes_risk"]), row["cover_hart_upper"], 1e-12)
    nearest = model.limiting_risk(1)
    bracket = theory.bayes_risk_bracket(nearest)
    assert_allclose(bracket, [row["bayes_lower_from_1nn"], nearest], rtol=1e-10)
    assert theory.bayes_risk([0.1, 0.8], mass=[3, 1]) == pytest.approx(0.125)
    assert theory.bayes_risk_bracket(0.6) == (0.5, 0.5)


def test_cover_hart_is_attained_with_many_classes():
    shares = np.array([0.7, 0.1, 0.1, 0.1])
    nearest = 1 - shares @ shares
    assert_allclose(theory.cover_hart_bound(0.3, n_classes=4), nearest)
    assert_allclose(theory.bayes_risk_bracket(nearest, n_classes=4), [0.3, nearest])


def test_gaussian_samples_follow_eta():
    model = theory.GaussianModel(3, prior=0.7, separation=1)
    X, y = model.sample(200_000, random_state=0)
    eta = model.eta(X)
    for side in (eta < 0.2, eta > 0.5):
        assert y[side].mean() == pytest.approx(eta[side].mean(), abs=0.01)
    assert theory.bayes_risk(eta) == pytest.approx(model.bayes_risk(), abs=0.002)


def test_lipschitz_rate():
    assert theory.lipschitz_k(1e5, 3) == 100
    assert theory.lipschitz_rate(10**4, 6) == pytest.approx(0.1)


NORMALS = [multivariate_normal(0).pdf, multivariate_normal(2).pdf]


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (theory.regret_ratio, ("distance", 2), "scheme must be one of"),
        (theory.regret_ratio, ("optimal", 0), "d must be a number"),
        (theory.nearest_distance_bound, (2, 0), "n must be a number"),
        (theory.nearest_distance_bound, (2, 10, 0.5), "p must be a number"),
        (theory.ball_volume, ("3",), "d must be a number"),
        (theory.excess_risk, ([0.5, 0.4], 1, 1, 10, 2), "sum to 1"),
        (theory.excess_risk, (Optimal(), 1, 1, 10, 2), "rank_weights"),
        (theory.excess_risk, (uniform(4), 1, 1, 3, 2), "only n = 3"),
        (theory.excess_risk, ([1], 1, math.nan, 3, 2), "B2 must be"),
        (theory.bagged_excess_risk, (1.5, 1, 1, 10, 2), "fraction must be"),
        (theory.optimal_k, (0, 1, 10, 2), "B1 must be"),
        (theory.support_from_k, (0, 2), "k must be"),
        (theory.admissibility, ([1.5, -0.5], 10, 2), "not negative"),
        (theory.admissibility, ([1], 10, 2, 0.5), "beta must be"),
        (theory.limiting_risk, (1.2, 3), "eta must be"),
        (theory.limiting_risk, (0.2, 2.5), "k must be a positive integer"),
        (theory.bayes_risk, ([0.1, 0.2], [1]), "mass has shape"),
        (theory.bayes_risk, ([0.1, 0.2], [0, 0]), "not all zero"),
        (theory.cover_hart_bound, (0.6,), "from 0 to 0.5"),
        (theory.bayes_risk_bracket, (0.1, 1), "n_classes must be"),
        (theory.dgl_bound, (0.2, 3, 0.1), "nearest_risk must be"),
        (theory.GaussianModel, (2, 1.0), "prior must be"),
        (theory.GaussianModel(2).eta, ([0, 1],), "X must have shape"),
        (theory.risk_constants, (NORMALS, 0.5, [[0.0]]), "not on the decision boundary"),
        (theory.risk_constants, (NORMALS, 0.5, [[99.0]]), "Both densities are zero"),
        (theory.risk_constants, (NORMALS[:1] * 2, 0.5, [[0.3]]), "no gradient"),
        (theory.risk_constants, (NORMALS[:1], 0.5, [[1.0]]), "two functions"),
        (theory.risk_constants, ([np.negative] * 2, 0.5, [[1.0]]), "no negative"),
        (theory.risk_constants, (NORMALS, 0.5, [1.0]), "points must be"),
        (theory.risk_constants, (NORMALS, 0.5, [[1.0]], [1, 1]), "areas must be"),
    ],
)
def test_bad_input(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
