"""Laplace's method on ridges, funnels and overflowing models: it is right, or it refuses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import least_squares

from figures_lib import Model, Untrustworthy, laplace_posterior
from figures_lib.inference.ascent import Objective, maximise
from figures_lib.inference.marginals import estimate_marginal_moments
from figures_lib.inference.model import Forward

FUNNEL_PRIOR = {"v": stats.norm(0, 3), "x": stats.norm()}


def power_law(x, b1, b2, b3):
    return b1 * (b2 + x) ** (-1 / b3)


def three_decays(x, b1, b2, b3, b4, b5, b6):
    return b1 * np.exp(-b2 * x) + b3 * np.exp(-b4 * x) + b5 * np.exp(-b6 * x)


def thermistor(x, b1, b2, b3):
    return b1 * np.exp(b2 / (x + b3))


# The function, x, the true parameters, the noise sd, and the priors' bounds.
REGRESSIONS = {
    "thin curved ridge": (
        power_law,
        np.linspace(7.4, 12.3, 154),
        [-2500, 46.7, 0.93],
        2e-3,
        [(-5000, -750), (22, 100), (0.4, 1.9)],
    ),
    "ordered decays": (
        three_decays,
        np.linspace(0, 1.15, 24),
        [0.095, 1, 0.86, 3, 1.56, 5],
        1e-5,
        [(0.02, 2.4), (0.15, 1.9), (0.4, 11), (2, 4), (0.8, 13), (4, 15)],
    ),
    "overflow": (
        thermistor,
        np.linspace(50, 125, 16),
        [5.6e-3, 6180, 345],
        2.6,
        [(2.8e-3, 4), (2000, 8e5), (125, 5e4)],
    ),
}


def build_regression(function, x, truth, noise_sd, bounds, seed):
    prior = {f"b{i + 1}": stats.uniform(low, high - low) for i, (low, high) in enumerate(bounds)}
    y = np.random.default_rng(seed).normal(function(x, *truth), noise_sd)
    return Model(function, prior, noise_sd), {"x": x}, y


def estimate_moments(model, design, y):
    forward = Forward(model, design)
    objective = Objective(forward, forward.check_readings(y))
    mode = maximise(objective, np.zeros((1, forward.prior.size)))
    return estimate_marginal_moments(objective, mode)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("case", REGRESSIONS)
def test_hard_regressions_match_least_squares(case, seed):
    function, x, truth, noise_sd, _ = REGRESSIONS[case]
    model, design, y = build_regression(*REGRESSIONS[case], seed)
    tolerances = dict.fromkeys(["xtol", "ftol", "gtol"], 1e-15)
    fit = least_squares(
        lambda b: (function(x, *b) - y) / noise_sd, truth, "cs", x_scale="jac", **tolerances
    )
    expected_sd = np.linalg.norm(np.linalg.pinv(fit.jac), axis=1)
    posterior = laplace_posterior(model, design, y, rng=seed)
    assert (abs(posterior.mean - fit.x) < 0.01 * expected_sd).all()
    assert_allclose(posterior.sd, expected_sd, rtol=0.05)


def test_decays_that_can_swap_labels_are_two_modes():
    *problem, bounds = REGRESSIONS["ordered decays"]
    bounds = [*bounds[:3], (1.5, 11), bounds[4], (2.5, 15)]
    with pytest.raises(Untrustworthy, match="there are peaks"):
        laplace_posterior(*build_regression(*problem, bounds, seed=0))


def test_funnel_marginal_matches_quadrature():
    v = np.linspace(-25, 15, 4001)
    weights = stats.norm.pdf(v, 0, 3) / np.sqrt(np.exp(v) + 0.01**2)
    expected_mean = np.average(v, weights=weights)
    expected_sd = np.average((v - expected_mean) ** 2, weights=weights) ** 0.5
    model = Model(lambda v, x: np.exp(v / 2) * x, FUNNEL_PRIOR, 0.01)
    mean, sd = estimate_moments(model, {}, [0])
    assert_allclose([mean[0], sd[0]], [expected_mean, expected_sd], rtol=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_marginals_of_a_linear_model_match_the_formula(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(3, 4))
    prior_cov = np.cov(rng.normal(size=(4, 9)))
    y = rng.normal(size=3)
    prior = {"b": stats.multivariate_normal(np.zeros(4), prior_cov)}
    model = Model(lambda row, b: b[:, 0] @ matrix[row].T, prior, 0.1)
    cov = np.linalg.inv(np.linalg.inv(prior_cov) + matrix.T @ matrix / 0.01)
    mean, sd = estimate_moments(model, {"row": range(3)}, y)
    assert_allclose(mean, cov @ matrix.T @ y / 0.01, atol=0.01 * sd.min())
    assert_allclose(sd, np.sqrt(cov.diagonal()), rtol=0.05)


@pytest.mark.parametrize(
    ("function", "prior"),
    [
        (lambda v, x: np.exp(v / 2) * x, FUNNEL_PRIOR),
        (lambda v, x: np.exp(v + x) * (v - x), dict.fromkeys("vx", stats.norm())),
        (lambda v, x: v * x, FUNNEL_PRIOR),
        (lambda v, x: x - v**2, dict.fromkeys("vx", stats.norm(0, 3))),
        (lambda x: x**3, {"x": stats.norm()}),
        (lambda x: np.maximum(abs(x) - 0.1, 0), {"x": stats.norm()}),
    ],
    ids=["funnel", "rotated funnel", "cross", "parabola", "cubic", "dead zone"],
)
def test_posterior_far_from_gaussian_is_refused(function, prior):
    with pytest.raises(Untrustworthy, match="far from Gaussian"):
        laplace_posterior(Model(function, prior, 0.01), {}, [0])


def test_unknown_noise_sd_needs_enough_observations():
    prior = {"a": stats.norm(0, 100), "b": stats.norm(0, 100), "s": stats.loguniform(1e-3, 100)}
    model = Model(lambda x, a, b: a + b * x, prior, "s")
    x = np.linspace(-1, 1, 12)
    y = np.random.default_rng(0).normal(x)
    residuals = y - np.polyval(np.polyfit(x, y, 1), x)
    mode = laplace_posterior(model, {"x": x}, y).mean
    assert mode[2] == pytest.approx(np.sqrt(residuals @ residuals / 13), rel=1e-3)
    with pytest.raises(Untrustworthy, match="far from Gaussian"):
        laplace_posterior(model, {"x": x[:5]}, y[:5])


def test_plateau_beside_the_mode_is_refused():
    model = Model(lambda rate: np.exp(-rate), {"rate": stats.uniform(0, 100)}, 0.05)
    with pytest.raises(Untrustworthy, match="Gaussian would misdescribe"):
        laplace_posterior(model, {}, [0.15])


def test_model_that_always_overflows_is_refused_and_nan_is_an_error():
    with pytest.raises(Untrustworthy, match="likelihood is 0"):
        laplace_posterior(Model(lambda a: np.exp(a), {"a": stats.uniform(800, 9)}, 1), {}, [1])
    with pytest.raises(ValueError, match="nan"):
        laplace_posterior(Model(lambda a: np.sqrt(a), {"a": stats.norm(2, 1)}, 1), {}, [1])
