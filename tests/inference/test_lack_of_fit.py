"""Tests of fit that suit the likelihood, and conflicts with the prior's support."""

import itertools
import warnings

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, xlogy

import figures_lib as fl
from figures_lib.inference.deviance import bound_deviance_tail
from figures_lib.inference.fit import describe_lack_of_fit
from figures_lib.inference.model import Forward

SETTINGS = {"x": np.linspace(0, 10, 101)}
THRESHOLD = fl.Model(
    lambda x, c: expit((x - c) / 0.2), {"c": stats.uniform(0, 10)}, noise="binomial"
)
POSTERIORS = {
    "grid": lambda design, y: fl.grid_posterior(
        THRESHOLD, design, y, {"c": np.linspace(0, 10, 2001)}
    ),
    "particles": lambda design, y: fl.particle_posterior(THRESHOLD, design, y, 500),
}


@pytest.mark.parametrize("method", POSTERIORS)
def test_binary_outcomes_that_contradict_the_model_are_reported(method):
    rng = np.random.default_rng(0)
    y = THRESHOLD.measure(SETTINGS, {"c": 5}, rng=rng)
    with warnings.catch_warnings(action="error"):
        POSTERIORS[method](SETTINGS, y)
    for corrupted in (1 - y, rng.integers(2, size=101)):
        with pytest.warns(fl.Surprise, match="does not fit"):
            POSTERIORS[method](SETTINGS, corrupted)
    with pytest.warns(fl.Surprise, match="beyond the edge of its prior at 10"):
        POSTERIORS[method]({"x": [5, 7.5, 9] + [10] * 12}, np.zeros(15))


def test_laplace_reports_coin_flips():
    with pytest.warns(fl.Surprise, match="does not fit"):
        fl.laplace_posterior(THRESHOLD, SETTINGS, np.arange(101) % 2)


def test_a_small_error_is_found_where_it_adds_up():
    """A step of 0.4 sd adds 160 to a χ² whose 1e-6 threshold is 220 above its mean."""
    model = fl.Model(lambda x, level: level + 0 * x, {"level": stats.norm()}, 1)
    x = np.linspace(0, 1, 1000)
    y = 0.4 * np.sign(x - 0.5) + np.random.default_rng(0).standard_normal(1000)
    with pytest.warns(fl.Surprise, match="over ranges of x"):
        fl.laplace_posterior(model, {"x": x}, y)


def test_a_rate_beyond_the_prior_is_reported_with_its_free_estimate():
    prior = {"a": stats.uniform(0, 2), "k": stats.uniform(0.1, 2)}
    model = fl.Model(lambda t, a, k: a * np.exp(-k * t), prior, 0.02)
    design = {"t": np.repeat([0, 0.4], 10)}
    y = model.predict(design, {"a": 1, "k": 2.3})
    with pytest.warns(fl.Surprise, match=r"put k at about 2\.(29|3)\d* ± 0\.04"):
        fl.particle_posterior(model, design, y)


@pytest.mark.parametrize("seed", range(4))
def test_a_curved_ridge_that_peaks_just_inside_an_edge_is_no_conflict(seed):
    """The shape of NIST's Nelson. The observations are exact, so the best fit is the truth."""
    prior = {"a": stats.uniform(2.5e-9, 2e-4), "b": stats.uniform(0.005, 0.11)}
    model = fl.Model(lambda x, a, b: a * np.exp(b * x), prior, 0.003)
    design = {"x": [225, 250, 275]}
    y = model.predict(design, {"a": 5.6e-9, "b": 0.0577})
    with warnings.catch_warnings(action="error"):
        fl.particle_posterior(model, design, y, 1000, rng=seed)


@pytest.mark.parametrize(("noise", "y"), [("binomial", 0), ("binomial", 1), ("poisson", 0)])
def test_an_edge_that_the_likelihood_shares_is_no_conflict(noise, y):
    model = fl.Model(lambda x, p: p + 0 * x, {"p": stats.uniform()}, noise=noise)
    with warnings.catch_warnings(action="error"):
        posterior = fl.particle_posterior(model, {"x": np.zeros(500)}, np.full(500, y), 1000)
    assert abs(posterior.mean["p"] - y) == pytest.approx(1 / 500, rel=0.15)


@pytest.mark.parametrize("seed", range(6))
def test_the_deviance_bound_holds_against_enumeration(seed):
    rng = np.random.default_rng(seed)
    is_poisson = seed % 2
    trials = None if is_poisson else rng.integers(1, 12, 4).astype(float)
    mean = 10 ** rng.uniform(-3, 0, 4) * (4 if is_poisson else trials)
    limits = [25] * 4 if is_poisson else trials.astype(int)
    y = np.array(list(itertools.product(*(range(limit + 1) for limit in limits))))
    if is_poisson:
        log_pmf, saturated = stats.poisson.logpmf(y, mean), stats.poisson.logpmf(y, y)
    else:
        log_pmf = stats.binom.logpmf(y, trials, mean / trials)
        saturated = log_pmf + xlogy(y, y / mean) + xlogy(trials - y, (trials - y) / (trials - mean))
    deviance, probability = 2 * (saturated - log_pmf).sum(axis=1), np.exp(log_pmf.sum(axis=1))
    for threshold in (5, 15, 30):
        exact = probability @ (deviance >= threshold)
        assert exact <= bound_deviance_tail(threshold, mean, trials) <= 1000 * exact


@pytest.mark.parametrize(
    ("noise", "scale"),
    [
        ({"noise": "binomial"}, 1),
        ({"noise": "binomial", "trials": 200}, 1),
        ({"noise": "poisson"}, 0.3),
        ({"noise": "poisson"}, 100),
        ({"noise_sd": lambda mean: 0.1 + mean}, 1),
    ],
)
def test_sound_observations_raise_no_alarm(noise, scale):
    model = fl.Model(lambda x, c: scale * expit(x - c), {"c": stats.uniform(0, 10)}, **noise)
    design = {"x": np.tile(SETTINGS["x"], 2)}
    forward, truths = Forward(model, design), model.sample(200, rng=0)
    for c, y in zip(truths["c"], model.measure(design, truths, rng=1), strict=True):
        assert describe_lack_of_fit(forward, y, np.array([[c]])) is None
