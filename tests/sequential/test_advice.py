import warnings

import numpy as np
import pytest
from scipy.stats import bernoulli, lognorm, multivariate_normal, norm, uniform

from figures_lib import Experiment, Model, Surprise

pytestmark = pytest.mark.filterwarnings("error::figures_lib.Surprise")
RESISTANCES = {"R": np.array([0, 0.1, 1, 10, 100])}
THERMOMETER = Model(
    lambda offset: offset,
    {"offset": norm(0, 1), "T": uniform(0.5, 2)},
    lambda mean, T, R: np.sqrt(1 + T * R),
)
LINE_PRIOR = {"a": norm(0, 2), "b": norm(0, 1)}
LINE = Model(lambda x, a, b: a + b * x, LINE_PRIOR, 0.5)
OUTLIER = 1e6


def run_line(experiment, step_count, is_failure, jitter=0.0, **options):
    """The values of x asked for. `is_failure(x, step)` makes an observation an outlier."""
    rng = np.random.default_rng(0)
    asked = []
    for step in range(step_count):
        x = experiment.ask(**options)["x"]
        y = OUTLIER if is_failure(x, step) else rng.normal(1 - x, 0.5)
        with warnings.catch_warnings(action="ignore", category=Surprise):
            experiment.tell({"x": x + jitter * rng.normal()}, y)
        asked.append(x)
    return np.array(asked)


def test_target_in_noise_sd_is_measured():
    experiment = Experiment(THERMOMETER, RESISTANCES, "T")
    rng = np.random.default_rng(0)
    for _ in range(240):
        setting = experiment.ask()
        experiment.tell(setting, THERMOMETER.measure(setting, {"offset": 0, "T": 1.5}, rng=rng))
    assert np.mean(experiment.readings["R"] == 100) > 0.9
    cramer_rao_bound = (experiment.mean["T"] + 0.01) * np.sqrt(2 / 240)
    assert experiment.sd["T"] == pytest.approx(cramer_rao_bound, rel=0.15)


@pytest.mark.parametrize("target", [None, "s", lambda s: np.log(s)])
def test_gain_from_noise_sd_matches_fisher_information(target):
    prior = {"level": norm(0, 1), "s": lognorm(0.3)}
    model = Model(lambda level: level, prior, lambda mean, s, power: s**power)
    powers = np.array([0.0, 1, 2])
    gains = Experiment(model, {"power": powers}, target, particles=20_000).gains()
    log_sd_variances = (0.3 * powers) ** 2
    expected = np.log1p(2 * log_sd_variances) / 2
    if target is None:
        expected += np.log1p(np.exp(-2 * log_sd_variances)) / 2
    assert gains == pytest.approx(expected, abs=0.025)


def test_gain_counts_noise_sd_that_is_proportional_to_the_mean():
    model = Model(lambda x, level: level * x, {"level": lognorm(0.05)}, lambda mean: mean)
    fisher_information = 1 + 2  # about log(level), from the mean and from the sd
    expected = np.log1p(fisher_information * 0.05**2) / 2
    assert Experiment(model, {"x": [1]}).gains() == pytest.approx(expected, rel=0.1)


def test_batch_sweep_and_pickiness_count_noise_sd():
    experiment = Experiment(THERMOMETER, RESISTANCES, "T")
    assert np.median(experiment.ask(9)["R"]) == 100
    assert np.median([experiment.ask(pickiness=30)["R"] for _ in range(21)]) >= 10
    table = {"R": [0, 0, 100, 100], "x": [0, 1, 0, 1]}
    model = Model(lambda x, offset: offset * x, THERMOMETER._prior.spec, THERMOMETER._noise_sd)
    assert list(Experiment(model, table, "T").ask(sweep="x")["R"]) == [100, 100]


def test_batch_is_split_between_two_noise_parameters():
    prior = {"level": norm(0, 1e-3), "s": lognorm(0.5), "r": lognorm(0.5)}
    model = Model(lambda level: level, prior, lambda mean, s, r, x: np.where(x, s, r))
    assert Experiment(model, {"x": [0, 1]}).ask(20)["x"].sum() == pytest.approx(10, abs=1)


def test_noise_sd_does_not_count_when_observations_have_their_own():
    experiment = Experiment(THERMOMETER, RESISTANCES, "T")
    experiment.tell({"R": 0}, 0.1, noise_sd=1)
    assert experiment.gains().max() < 0.005


@pytest.mark.parametrize("options", [{}, {"pickiness": 5}, {"jitter": 1e-4}])
def test_failing_setting_is_skipped(options):
    experiment = Experiment(LINE, {"x": np.linspace(-1, 1, 5)})
    asked = run_line(experiment, 60, lambda x, step: x == 1, **options)
    assert 2 <= np.sum(asked == 1) <= 5


@pytest.mark.parametrize("sign", [-1, 1])
def test_failing_region_is_skipped_up_to_its_boundary(sign):
    experiment = Experiment(LINE, {"x": np.linspace(-1, 1, 201)})
    asked = sign * run_line(experiment, 100, lambda x, step: sign * x > 0.6)
    assert np.sum(asked > 0.6) <= 15
    assert asked[asked <= 0.6].max() > 0.55


@pytest.mark.parametrize("failure_count", [1, 2, 3])
def test_setting_is_used_again_after_transient_failures(failure_count):
    model = Model(lambda x, b: 1 + b * x, {"b": norm()}, 0.5)
    experiment = Experiment(model, {"x": [0.1, 0.5, 1]})
    asked = run_line(experiment, 40, lambda x, step: step < failure_count)
    assert (asked[20:] == 1).all()


def test_batch_and_sweep_skip_failing_settings():
    model = Model(lambda x, power, a, b: power * (a + b * x), LINE_PRIOR, 5)
    experiment = Experiment(model, {"x": [-1, 1, -1, 1], "power": [1, 1, 3, 3]})
    experiment.tell({"x": [-1, 1], "power": [1, 1]}, [0, 0])
    with pytest.warns(Surprise):
        experiment.tell({"x": [-1, 1] * 2, "power": [3] * 4}, [OUTLIER] * 4)
    assert set(experiment.ask(6)["power"]) == {1}
    assert set(experiment.ask(sweep="x")["power"]) == {1}


def test_text_settings_are_skipped_and_one_is_always_returned():
    model = Model(lambda probe, a: a * np.where(probe == "fine", 2, 1), {"a": norm()}, 1)
    experiment = Experiment(model, {"probe": ["coarse", "fine"]})
    asked = []
    for _ in range(8):
        asked.append(experiment.ask()["probe"])
        with pytest.warns(Surprise):
            experiment.tell({"probe": asked[-1]}, OUTLIER)
    assert asked[:3] == ["fine", "fine", "coarse"]


@pytest.mark.parametrize("options", [{}, {"n": 3}, {"sweep": "x"}, {"pickiness": 2}])
@pytest.mark.parametrize(
    ("function", "target"),
    [
        (lambda x, a, b: x + 0 * a, None),
        (lambda x, a, b: (x + a) - a, None),
        (lambda x, a, b: a * x, "b"),
        (lambda x, a, b: a * x, lambda b: b**2),
    ],
)
def test_uninformative_candidates_warn(function, target, options):
    experiment = Experiment(Model(function, LINE_PRIOR, 0.5), {"x": [1, 2]}, target)
    with pytest.warns(Surprise, match="No candidate is informative"):
        setting = experiment.ask(**options)
    assert np.isin(setting["x"], [1, 2]).all()


def test_target_informed_through_prior_correlation_does_not_warn():
    prior = {("a", "b"): multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]])}
    assert Experiment(Model(lambda x, a, b: a * x, prior, 0.5), {"x": [0, 1]}, "b").ask()["x"] == 1


def test_converged_experiment_does_not_warn():
    model = Model(lambda x, state: state * x, {"state": bernoulli(0.5)}, 0.01)
    experiment = Experiment(model, {"x": [1, 2]})
    experiment.tell({"x": [2, 2]}, [2, 2])
    assert experiment.gains().max() < 1e-12
    assert experiment.ask()["x"] in (1, 2)


def test_rarely_informative_candidate_does_not_warn():
    model = Model(lambda x, c: 1.0 * (abs(x - c) < 0.005), {"c": uniform()}, 0.1)
    assert Experiment(model, {"x": [-1, 0.5]}).ask()["x"] == 0.5
