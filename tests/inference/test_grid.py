"""A grid is right, or it refuses, whatever lies between or beyond its points."""

from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from figures_lib import Model, Untrustworthy, grid_posterior

COSINE = Model(lambda t, w: np.cos(w * t), {"w": stats.uniform(0, 10)}, 0.05)
FUNNEL_PRIOR = {"v": stats.norm(0, 3), "x": stats.norm()}


def compute_moments(values, weights):
    mean = np.average(values, weights=weights)
    return mean, np.average((values - mean) ** 2, weights=weights) ** 0.5


def assert_cosine_is_right(t, y, point_count):
    grid = grid_posterior(COSINE, {"t": t}, y, {"w": np.linspace(0, 10, point_count)})
    w = np.linspace(0, 10, 100_001)
    chi_squared = (((np.cos(w[:, None] * t) - y) / 0.05) ** 2).sum(axis=1)
    mean, sd = compute_moments(w, np.exp(-chi_squared / 2))
    assert_allclose([grid.mean["w"], grid.sd["w"]], [mean, sd], atol=0.05 * sd)


@pytest.mark.parametrize("t", [(20, 21), (100, 101)])
def test_aliased_cosine_is_right_or_refused(t):
    rng = np.random.default_rng(0)
    for _ in range(100):
        y = COSINE.measure({"t": t}, {"w": rng.uniform(0, 10)}, rng=rng)
        with suppress(Untrustworthy):
            assert_cosine_is_right(t, y, rng.integers(101, 302))


def test_resolved_cosine_is_right():
    rng = np.random.default_rng(0)
    for _ in range(10):
        y = COSINE.measure({"t": (20, 21)}, {"w": rng.uniform(0, 10)}, rng=rng)
        assert_cosine_is_right((20, 21), y, 8001)


def test_oscillation_aliased_to_a_smooth_curve_is_refused():
    model = Model(lambda w: np.cos(2 * np.pi * 10.05 * w), {"w": stats.uniform(0, 10)}, 0.3)
    with pytest.raises(Untrustworthy, match="too coarse in 'w'"):
        grid_posterior(model, {}, [0], {"w": np.linspace(0, 10, 101)})


@pytest.mark.parametrize("point_count", [100, 101])
def test_unresolved_funnel_neck_is_refused(point_count):
    model = Model(lambda v, x: np.exp(v / 2) * x, FUNNEL_PRIOR, 0.1)
    axes = {"v": np.linspace(-18, 15, 100), "x": np.linspace(-5, 5, point_count)}
    with pytest.raises(Untrustworthy, match="too coarse in 'x'"):
        grid_posterior(model, {}, [0], axes)


def test_funnel_on_a_graded_axis_matches_quadrature():
    model = Model(lambda v, x: np.exp(v / 2) * x, FUNNEL_PRIOR, 0.1)
    v = np.linspace(-18, 15, 100)
    grid = grid_posterior(model, {}, [0], {"v": v, "x": 1e-3 * np.sinh(np.linspace(-9, 9, 200))})
    expected = compute_moments(v, stats.norm.pdf(v, 0, 3) / np.sqrt(np.exp(v) + 0.1**2))
    assert_allclose([grid.mean["v"], grid.sd["v"]], expected, rtol=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_narrow_mode_between_points_is_refused(seed):
    centre = np.random.default_rng(seed).uniform(1, 3, 2)

    def distance(a, b):
        broad = np.hypot(np.hypot(a + 2, b + 2) / 0.5, 3.5)
        return np.minimum(broad, np.hypot(a - centre[0], b - centre[1]) / 0.01)

    model = Model(distance, dict.fromkeys("ab", stats.uniform(-5, 10)), 1)
    with pytest.raises(Untrustworthy, match="too coarse"):
        grid_posterior(model, {}, [0], dict.fromkeys("ab", np.linspace(-5, 5, 101)))


def test_thin_diagonal_ridge_is_refused_and_a_resolved_one_is_right():
    axes = dict.fromkeys("ab", np.linspace(-6, 6, 121))
    prior = dict.fromkeys("ab", stats.norm())
    with pytest.raises(Untrustworthy, match="too coarse"):
        grid_posterior(Model(lambda a, b: a + b, prior, 0.02), {}, [0.05], axes)
    grid = grid_posterior(Model(lambda a, b: a + b, prior, 0.1), {}, [0.05], axes)
    assert_allclose(grid.cov, np.eye(2) - 1 / 2.01, rtol=1e-4)


@pytest.mark.parametrize("prior_mean", [0, 2.5])
def test_mode_outside_the_axes_is_refused(prior_mean):
    model = Model(lambda a: a**2, {"a": stats.norm(prior_mean, 1)}, 0.05)
    with pytest.raises(Untrustworthy, match=r"outside the axes, near a=-0\.99"):
        grid_posterior(model, {}, [1], {"a": np.linspace(0, 3, 600)})


def test_mode_outside_is_found_under_a_joint_prior_and_a_discrete_one():
    joint = {("a", "b"): stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]])}
    axes = {"a": np.linspace(0, 3, 200), "b": np.linspace(-6, 6, 50)}
    with pytest.raises(Untrustworthy, match="outside the axes"):
        grid_posterior(Model(lambda a, b: a**2, joint, 0.1), {}, [1], axes)
    model = Model(lambda k: abs(k - 5), {"k": stats.randint(0, 11)}, 0.1)
    with pytest.raises(Untrustworthy, match="outside the axes, near k=8"):
        grid_posterior(model, {}, [3], {"k": range(5)})


def test_axes_may_omit_a_negligible_mode_or_where_the_model_fails():
    axes = {"a": np.linspace(3, 5, 200)}
    square = Model(lambda a: a**2, {"a": stats.norm(4, 1)}, 0.5)
    assert grid_posterior(square, {}, [16], axes).mean["a"] == pytest.approx(4, abs=0.01)
    root = Model(lambda a: np.sqrt(a), {"a": stats.norm(4, 1.2)}, 0.01)
    assert grid_posterior(root, {}, [2], axes).mean["a"] == pytest.approx(4, abs=0.01)


def test_discontinuous_likelihood_is_not_refused():
    model = Model(lambda t, c: 1.0 * (t > c), {"c": stats.uniform(0, 10)}, 0.1)
    grid = grid_posterior(model, {"t": [3.01, 6.01]}, [0, 1], {"c": np.linspace(0, 10, 201)})
    assert_allclose([grid.mean["c"], grid.sd["c"]], [4.51, 3 / np.sqrt(12)], atol=0.025)


def test_overflow_has_zero_likelihood():
    model = Model(lambda a: np.exp(a), {"a": stats.uniform(-1, 1000)}, 0.05)
    axis = np.r_[np.linspace(-1, 1, 201), np.linspace(2, 999, 50)]
    assert grid_posterior(model, {}, [1], {"a": axis}).sd["a"] == pytest.approx(0.05, rel=0.02)
    with pytest.raises(Untrustworthy, match="likelihood is 0"):
        grid_posterior(model, {}, [1], {"a": np.linspace(800, 900, 11)})
