"""`particle_posterior` on ridges, funnels and separate modes, against quadrature."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import figures_lib as fl
from figures_lib.inference import moves, sampler
from figures_lib.inference.mixture import Mixture

pytestmark = pytest.mark.filterwarnings("error::figures_lib.Surprise")


def build_model(function, ranges, noise_sd):
    prior = {name: stats.uniform(low, high - low) for name, (low, high) in ranges.items()}
    return fl.Model(function, prior, noise_sd)


def integrate_amplitude(shapes, y, noise_sd):
    """For y = amplitude * shape with a flat prior: the best amplitudes, and the log marginals."""
    norms, products = (shapes**2).sum(axis=-1), shapes @ y
    residuals = y - (products / norms)[..., None] * shapes
    return products / norms, -(residuals**2).sum(axis=-1) / (2 * noise_sd**2) - np.log(norms) / 2


def test_a_thin_curved_ridge_matches_quadrature():
    noise_sd = 1e-4
    model = fl.Model(lambda a, b: b - a**2, {"a": stats.norm(), "b": stats.norm()}, noise_sd)
    a = np.linspace(-5, 5, 2001)
    log_density = stats.norm.logpdf(a) + stats.norm.logpdf(a**2 - 1)  # on the ridge b = a² − 1
    weights = softmax(log_density)
    posterior = fl.particle_posterior(model, {}, [-1])
    assert posterior.mean["b"] == pytest.approx(weights @ (a**2 - 1), abs=0.05)
    assert posterior.sd["a"] == pytest.approx(np.sqrt(weights @ a**2), rel=0.05)
    expected_evidence = logsumexp(log_density) + np.log(a[1] - a[0])
    assert posterior.log_evidence == pytest.approx(expected_evidence, abs=0.1)


def test_a_funnel_matches_quadrature():
    prior = {"v": stats.norm(0, 3), "x": stats.norm()}
    model = fl.Model(lambda v, x: np.exp(v / 2) * x, prior, 0.01)
    v = np.linspace(-25, 20, 4001)
    weights = softmax(stats.norm.logpdf(v, 0, 3) - np.log(np.exp(v) + 0.01**2) / 2)
    mean = weights @ v
    posterior = fl.particle_posterior(model, {}, [0])
    assert posterior.mean["v"] == pytest.approx(mean, abs=0.25)
    assert posterior.sd["v"] == pytest.approx(np.sqrt(weights @ (v - mean) ** 2), rel=0.08)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_narrow_region_beside_a_broad_one_gets_its_probability(seed):
    """The shape of NIST's MGH09: tempering loses the narrow region around the best fit."""

    def predict_rate(x, a, b, c, d):
        return a * (x**2 + x * b) / (x**2 + x * c + d)

    x, noise_sd = 1 / np.array([0.25, 0.5, 1, 2, 4, 6, 8, 10, 12, 14, 16]), 0.0066
    y = predict_rate(x, 0.19, 0.19, 0.12, 0.14) + np.random.default_rng(0).normal(0, noise_sd, 11)
    ranges = {"a": (0.1, 50), "b": (0.1, 80), "c": (0.06, 80), "d": (0.07, 80)}
    rng = np.random.default_rng(1)
    low, high = np.log([ranges[name] for name in "bcd"]).T
    draws = np.exp(rng.uniform(low, high, (1_000_000, 3)))
    shapes = predict_rate(x, 1, *draws.T[..., None])
    amplitude, log_weights = integrate_amplitude(shapes, y, noise_sd)
    amplitude_sd = noise_sd / np.linalg.norm(shapes, axis=1)
    log_weights += np.log(draws).sum(axis=1) + stats.norm.logsf(0.1, amplitude, amplitude_sd)
    expected = softmax(log_weights) @ (draws[:, 0] < 1)
    assert 0.1 < expected < 0.9

    model = build_model(predict_rate, ranges, noise_sd)
    posterior = fl.particle_posterior(model, {"x": x}, y, rng=seed)
    assert posterior.weights @ (posterior.samples["b"] < 1) == pytest.approx(expected, abs=0.04)


@pytest.mark.slow
def test_exchangeable_exponentials_fit_and_share_their_two_modes():
    """The shape of NIST's Lanczos sets. Swapping the components leaves the posterior unchanged."""

    def predict_decay(x, a, k, b, m):
        return a * np.exp(-k * x) + b * np.exp(-m * x)

    ranges = {"a": (0.1, 10), "k": (0.5, 15), "b": (0.1, 10), "m": (0.5, 15)}
    model, design = build_model(predict_decay, ranges, 1e-6), {"x": np.linspace(0, 1.15, 24)}
    y = model.measure(design, {"a": 0.9, "k": 3, "b": 1.5, "m": 5}, rng=0)
    posterior = fl.particle_posterior(model, design, y)
    k, m = posterior.samples["k"], posterior.samples["m"]
    assert posterior.weights @ (k < m) == pytest.approx(0.5, abs=0.04)
    slow_rate = np.minimum(k, m)
    assert abs(slow_rate.mean() - 3) < 4 * slow_rate.std() < 0.01


@pytest.mark.slow
def test_a_rational_function_with_poles_in_its_prior_matches_least_squares():
    """The shape of NIST's Hahn1, with enough data that the posterior is nearly Gaussian."""
    from scipy.optimize import curve_fit

    def predict_expansion(x, a, b, c, d, e, f, g):
        return (a + x * (b + x * (c + x * d))) / (1 + x * (e + x * (f + x * g)))

    truth = np.array([1.1, -0.12, 0.004, -1.4e-6, -0.0058, 2.4e-4, -1.2e-7])
    ranges = dict(zip("abcdefg", np.sort([truth / 4, truth * 20], axis=0).T, strict=True))
    x = np.geomspace(14, 850, 120)
    y = predict_expansion(x, *truth) + np.random.default_rng(0).normal(0, 0.02, len(x))
    mean, cov = curve_fit(predict_expansion, x, y, truth, np.full(len(x), 0.02), True)
    sd = np.sqrt(cov.diagonal())
    posterior = fl.particle_posterior(build_model(predict_expansion, ranges, 0.02), {"x": x}, y)
    assert (abs(list(posterior.mean.values()) - mean) < 0.25 * sd).all()
    assert list(posterior.sd.values()) == pytest.approx(sd, rel=0.1)


def test_a_legacy_random_state_is_a_valid_rng():
    model = fl.Model(lambda a: a, {"a": stats.norm()}, 1)
    rng = np.random.default_rng(np.random.RandomState(0))
    assert fl.particle_posterior(model, {}, [2], rng=rng).mean["a"] == pytest.approx(1, abs=0.05)


def test_overflows_in_the_prior_have_zero_likelihood():
    model = fl.Model(lambda a: np.exp(a), {"a": stats.uniform(0, 2000)}, 0.1)
    posterior = fl.particle_posterior(model, {}, [np.exp(3)], 1000)
    assert posterior.mean["a"] == pytest.approx(3, abs=1e-3)
    assert posterior.sd["a"] == pytest.approx(0.1 / np.exp(3), rel=0.1)
    with pytest.raises(fl.Untrustworthy, match="overflows"):
        fl.particle_posterior(
            fl.Model(lambda a: np.exp(a), {"a": stats.norm(900)}, 1), {}, [1], 200
        )


def test_a_mode_that_tempering_never_visits_is_found():
    """The broad mode fits badly, and the narrow one has 1e-8 of the prior probability."""

    def predict(a):
        return 1 / (1 + ((a - 1) / 1e-8) ** 2) ** 0.02

    posterior = fl.particle_posterior(fl.Model(predict, {"a": stats.norm()}, 0.01), {}, [0.97], 500)
    assert abs(posterior.mean["a"] - 1) < 1e-7


def test_a_sampler_that_cannot_mix_refuses_without_blaming_the_model(monkeypatch):
    def reject_all(self, proposal, log_ratio, rows=np.s_[:]):
        return np.zeros(len(proposal), dtype=bool), np.zeros(len(proposal))

    monkeypatch.setattr(moves.Chains, "_accept", reject_all)
    monkeypatch.setattr(sampler, "MIN_RETRY_PARTICLES", 300)
    model = fl.Model(lambda a, b: (a, b), {"a": stats.norm(), "b": stats.norm()}, 1e-3)
    with pytest.raises(fl.Untrustworthy, match=r"did not mix.*not a fault in the model"):
        fl.particle_posterior(model, {}, [[0.3, 0.3]], 300)


@pytest.mark.parametrize("dimension", [1, 2, 5])
def test_the_mixture_samples_from_its_own_density(dimension):
    """Importance sampling of a normalised density has a mean weight of 1."""
    rng = np.random.default_rng(dimension)
    points = rng.standard_normal((4000, dimension))
    points[:, 0] += rng.choice([-8, 8], len(points))
    points[:, 1:] += 0.1 * points[:, :1] ** 2
    mixture = Mixture(points[:2000], points[2000:], max_depth=3)
    assert len(mixture.components) > 1
    z = mixture.sample(20_000, rng)
    log_target = np.logaddexp(*stats.norm.logpdf(z[:, 0], [[-8], [8]])) - np.log(2)
    log_target += stats.norm.logpdf(z[:, 1:], 0.1 * z[:, :1] ** 2).sum(axis=1)
    weights = np.exp(log_target - logsumexp(mixture.compute_log_terms(z), axis=0))
    assert weights.mean() == pytest.approx(1, abs=4 * weights.std() / np.sqrt(len(z)))
    assert weights.std() < 1.5
