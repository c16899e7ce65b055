from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import entr, expit

from figures_lib import Model, Untrustworthy, optimise_design
from figures_lib.design.regions import RegionSearch
from figures_lib.design.sensitivity import Sensitivity

WIDE = {"x": (0, 1000)}
THRESHOLD = Model(
    lambda x, c: expit((x - c) / 0.01), {"c": stats.uniform(500, 1)}, noise="binomial"
)
NORMAL_AB = {"a": stats.norm(), "b": stats.norm()}


def compute_peak(x, centre, width):
    return np.exp(-(((x - centre) / width) ** 2) / 2)


def compute_threshold_eig(settings):
    """The EIG of THRESHOLD, by enumerating the outcomes on a grid over the prior."""
    grid = 500 + (np.arange(4000) + 0.5) / 4000
    chances = expit((np.array(settings) - grid[:, None]) / 0.01)
    outcomes = np.array(list(product([False, True], repeat=len(settings))))
    likelihoods = np.where(outcomes[:, None], chances, 1 - chances).prod(axis=-1)
    return entr(likelihoods.mean(axis=1)).sum() - entr(likelihoods).sum(axis=0).mean()


def find_regions(model, names, seed):
    rng = np.random.default_rng(seed)

    def build_design(points):
        return dict(zip(names, points.T, strict=True))

    sensitivity = Sensitivity(model, build_design(np.full((1, len(names)), 0.5)), rng)
    return RegionSearch(sensitivity, build_design, len(names), rng).find_regions(2048)


@pytest.mark.slow
@pytest.mark.parametrize(
    "space", [{"ranges": WIDE}, {"candidates": {"x": np.linspace(0, 1000, 20_001)}}]
)
@pytest.mark.parametrize("seed", range(3))
def test_a_narrow_threshold_is_divided_at_its_quartiles(space, seed):
    result = optimise_design(THRESHOLD, 3, **space, rng=seed)
    expected = compute_threshold_eig([500.25, 500.5, 500.75])
    assert expected == pytest.approx(1.288, abs=5e-4)
    assert compute_threshold_eig(result.design["x"]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("noise", ["gaussian", "poisson", "binomial"])
@pytest.mark.parametrize("shape", ["step", "peak"])
@pytest.mark.parametrize("seed", range(4))
def test_a_feature_is_located_at_any_position_and_scale(noise, shape, seed):
    rng = np.random.default_rng(seed)
    width = 10 ** rng.uniform(-10 if shape == "step" else -6, -3)
    position = [rng.random(), rng.random(), 20 * width, 1 - 20 * width][seed]

    def predict_mean(x, c, b):
        feature = x > c if shape == "step" else compute_peak(x, c, width)
        return b + 0.7 * feature

    prior = {"c": stats.uniform(position - width, 2 * width), "b": stats.uniform(0.05, 0.2)}
    model = Model(predict_mean, prior, 0.05 if noise == "gaussian" else None, noise=noise)
    regions = find_regions(model, ["x"], seed)
    best = max(regions, key=lambda region: region.score)
    assert abs(best.centre[0] - position) < 3 * width
    assert width / 20 < best.half_widths[0] < 20 * width


@pytest.mark.parametrize("seed", range(4))
def test_the_stronger_of_two_peaks_is_located(seed):
    def predict_mean(x, a):
        return a * (compute_peak(x, 0.2, 2e-3) + 3 * compute_peak(x, 0.8, 5e-5))

    regions = find_regions(Model(predict_mean, {"a": stats.norm()}, 0.2), ["x"], seed)
    assert max(regions, key=lambda region: region.score).centre == pytest.approx(0.8, abs=5e-5)


def test_a_peak_that_shows_only_in_the_noise_is_located():
    def compute_sd(mean, x, power):
        return np.sqrt(1 + power * compute_peak(x, 0.4, 1e-5))

    model = Model(lambda x: 0 * x, {"power": stats.uniform(1, 9)}, compute_sd)
    (region,) = find_regions(model, ["x"], 0)
    assert region.centre == pytest.approx(0.4, abs=1e-5)


def test_a_smooth_model_has_no_region():
    model = Model(lambda x, a, b: a + b * x**2, NORMAL_AB, 0.1)
    assert find_regions(model, ["x"], 0) == []


def test_a_spot_in_two_settings_is_found_above_a_baseline():
    def predict_mean(x, y, a, b):
        return b + a * compute_peak(x, 300, 0.5) * compute_peak(y, -20, 0.1)

    ranges = WIDE | {"y": (-100, 100)}
    result = optimise_design(Model(predict_mean, NORMAL_AB, 1e-3), 2, ranges=ranges, starts=1)
    rows = np.array([[1, 1], [0, 1]]) / 1e-3  # one observation on the spot, and one off it
    expected = np.linalg.slogdet(np.eye(2) + rows.T @ rows)[1] / 2
    assert result.eig.value == pytest.approx(expected, abs=0.02)


def test_a_target_is_measured_on_its_narrow_peak():
    model = Model(lambda x, a, b: b + a * compute_peak(x, 317, 0.01), NORMAL_AB, 1e-3)
    result = optimise_design(model, 1, ranges=WIDE, target="a", history={"x": [0]}, tolerance=0.1)
    assert_allclose(result.design["x"], 317, atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"candidates": {"x": [0.0]}},
        {"candidates": {"x": [0.0]}, "history": {"x": [1.0]}},
        {"candidates": {"x": [1.0, 2.0]}, "target": "b"},
        {"ranges": {"x": (-1000, 0)}},
    ],
    ids=["no signal", "only the history", "only a nuisance", "range"],
)
def test_an_arbitrary_design_is_refused(options):
    model = Model(lambda x, a, b: a * np.maximum(x, 0) + 0 * b, NORMAL_AB, 1)
    with pytest.raises(Untrustworthy, match="found no setting that is informative"):
        optimise_design(model, 1, starts=1, tolerance=0.05, **options)


def test_a_small_gain_or_one_without_derivatives_is_not_refused():
    weak = Model(lambda x, a: a * x, {"a": stats.norm()}, 30)
    assert optimise_design(weak, 1, candidates={"x": [0, 1]}, starts=1).design["x"] == 1
    step = Model(lambda x, c: 1.0 * (x > c), {"c": stats.uniform()}, 0.1)
    assert optimise_design(step, 1, candidates={"x": [0.5, 2]}, starts=1).design["x"] == 0.5
