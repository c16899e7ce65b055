"""`reached` is true only for precision that the observations have earned."""

import os
import signal
import warnings

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import curve_fit
from scipy.special import expit

import figures_lib as fl
from figures_lib.sequential.belief import Belief

SETTINGS = {"x": np.linspace(0, 10, 101)}
THRESHOLD = fl.Model(
    lambda x, c: expit((x - c) / 0.2), {"c": stats.uniform(0, 10)}, noise="binomial"
)
TIMES = {"t": np.linspace(0, 5, 26)}


def predict_decay(t, a, k):
    return a * np.exp(-k * t)


DECAY = fl.Model(predict_decay, {"a": stats.uniform(0, 2), "k": stats.uniform(0.1, 2)}, 0.02)


def run_until_reached(experiment, sd, truth, rng, corrupt=lambda y: y, batch_size=None):
    for _ in range(2000):
        if experiment.reached(sd):
            return len(experiment.readings["y"])
        setting = experiment.ask(batch_size)
        experiment.tell(setting, corrupt(experiment.model.measure(setting, truth, rng=rng)))
    pytest.fail(f"sd={sd} was neither reached nor refused")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fault", ["swapped labels", "coin flips", "beyond the prior"])
def test_binary_faults_are_refused(fault, seed):
    rng = np.random.default_rng(seed)
    truth, corrupt = {
        "swapped labels": (5, lambda y: 1 - y),
        "coin flips": (5, lambda y: rng.integers(2, size=y.shape)),
        "beyond the prior": (15, lambda y: y),
    }[fault]
    experiment = fl.Experiment(THRESHOLD, SETTINGS, particles=500, rng=rng)
    with warnings.catch_warnings(action="ignore"), pytest.raises(fl.Untrustworthy):
        run_until_reached(experiment, 0.05, {"c": truth}, rng, corrupt)
    assert "does not fit" in experiment.misfit


@pytest.mark.parametrize("batch_size", [None, 4])
def test_a_sound_binary_run_pays_few_trials_for_its_check(batch_size):
    rng = np.random.default_rng(0)
    experiment = fl.Experiment(THRESHOLD, SETTINGS, rng=rng)
    with warnings.catch_warnings(action="error"):
        count = run_until_reached(experiment, 0.05, {"c": 3.3}, rng, batch_size=batch_size)
    assert abs(experiment.mean["c"] - 3.3) < 0.15
    assert count < 64 + 35  # a trial at the threshold has a Fisher information of 6.25


def test_a_program_that_never_asks_still_stops():
    rng, experiment = np.random.default_rng(0), fl.Experiment(THRESHOLD, SETTINGS)
    for _ in range(200):
        experiment.tell({"x": 5.0}, THRESHOLD.measure({"x": 5.0}, {"c": 5}, rng=rng))
        if experiment.reached(0.05):
            break
    assert experiment.reached(0.05)


def test_a_chance_that_ignores_the_settings_needs_no_catch_trials():
    model = fl.Model(lambda x, p: p + 0 * x, {"p": stats.uniform()}, noise="binomial")
    experiment = fl.Experiment(model, {"x": [0]})
    experiment.tell({"x": np.zeros(120)}, np.arange(120) % 2)
    assert experiment.reached(0.05)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("target", ["k", lambda k: 1 / k], ids=["name", "function"])
def test_a_rate_beyond_the_prior_is_reported_and_never_reached(target, seed):
    rng = np.random.default_rng(seed)
    experiment = fl.Experiment(DECAY, TIMES, target, rng=rng)
    sd = 0.01 if target == "k" else 0.01 / 2.1**2
    with pytest.warns(fl.Surprise), pytest.raises(fl.Untrustworthy, match=r"k at about 2.*edge"):
        run_until_reached(experiment, sd, {"a": 1, "k": 2.3}, rng)


def test_a_rate_just_inside_the_prior_stops_when_a_free_fit_is_as_precise():
    rng = np.random.default_rng(0)
    experiment = fl.Experiment(DECAY, TIMES, "k", rng=rng)
    with warnings.catch_warnings(action="error"):
        run_until_reached(experiment, 0.02, {"a": 1, "k": 2.09}, rng)
    t, y = experiment.readings.values()
    _, cov = curve_fit(predict_decay, t, y, [1, 2], np.full(len(t), 0.02), absolute_sigma=True)
    assert 0.01 < np.sqrt(cov[1, 1]) < 0.021


@pytest.mark.parametrize("seed", range(3))
def test_a_prior_that_tapers_to_its_edge_is_no_different(seed):
    prior = {"a": stats.uniform(0, 2), "k": stats.beta(2, 2, 0.1, 2)}
    rng = np.random.default_rng(seed)
    experiment = fl.Experiment(fl.Model(predict_decay, prior, 0.02), TIMES, "k", rng=rng)
    with pytest.warns(fl.Surprise), pytest.raises(fl.Untrustworthy, match="does not fit"):
        run_until_reached(experiment, 0.01, {"a": 1, "k": 2.3}, rng)


def test_a_dirichlet_prior_has_edges_too():
    model = fl.Model(
        lambda x, w: w[..., 0] + x * w[..., 1], {"w": stats.dirichlet([1, 1, 1])}, 0.05
    )
    rng = np.random.default_rng(0)
    experiment = fl.Experiment(model, {"x": [-1, 0, 1]}, rng=rng)
    assert run_until_reached(experiment, 0.01, {"w": [0.6, 0.39, 0.01]}, rng) < 300
    experiment = fl.Experiment(model, {"x": [-1, 0, 1]}, rng=rng)
    with pytest.warns(fl.Surprise), pytest.raises(fl.Untrustworthy, match="does not fit"):
        run_until_reached(experiment, 0.01, {"w": [0.7, 0.4, -0.1]}, rng)


@pytest.mark.parametrize("batch_size", [None, 5])
def test_ask_separates_parameters_that_only_their_edges_separate(batch_size):
    """Without the edges at 0, sd(s)² is at best 4 × 0.3² / n, so 0.05 needs 144 observations."""
    prior = {"s": stats.uniform(0, 50), "b": stats.uniform(0, 5)}
    model = fl.Model(lambda x, s, b: s * np.exp(-(x**2)) + b, prior, 0.3)
    rng = np.random.default_rng(0)
    experiment = fl.Experiment(model, {"x": np.linspace(0, 5, 11)}, "s", rng=rng)
    count = run_until_reached(experiment, 0.05, {"s": 0, "b": 0}, rng, batch_size=batch_size)
    assert 140 < count < 800


@pytest.mark.parametrize("seed", range(3))
def test_a_constant_chance_fails_a_forced_choice_model(seed):
    model = fl.Model(
        lambda x, c: 0.5 + 0.48 * expit((x - c) / 0.2),
        {"c": stats.uniform(0, 10)},
        noise="binomial",
    )
    rng = np.random.default_rng(seed)
    experiment = fl.Experiment(model, SETTINGS, particles=500, rng=rng)
    run_until_reached(experiment, 0.2, {"c": 5}, rng)
    experiment = fl.Experiment(model, SETTINGS, particles=500, rng=rng)
    with warnings.catch_warnings(action="ignore"), pytest.raises(fl.Untrustworthy):
        run_until_reached(experiment, 0.2, {"c": 5}, rng, lambda y: rng.binomial(1, 0.75, y.shape))


def test_a_discontinuous_model_near_an_edge_still_stops():
    model = fl.Model(lambda x, c: 1.0 * (x > c), {"c": stats.uniform(0, 10)}, 0.05)
    experiment = fl.Experiment(model, SETTINGS)
    assert run_until_reached(experiment, 0.04, {"c": 9.95}, np.random.default_rng(0)) < 20


def test_a_lost_mode_is_recovered_before_precision_is_claimed():
    """The first observation leaves a = −1 with no particles, and the second restores symmetry."""
    model = fl.Model(lambda x, a: (a**2, x * a), {"a": stats.norm()}, [0.01, 1])
    experiment = fl.Experiment(model, {"x": [0.0, 1.0]}, particles=500)
    experiment.tell({"x": np.ones(3)}, [[1, 2.5]] * 3)
    for _ in range(7):
        experiment.tell({"x": 1.0}, [1, -7.5 / 7])
    assert not experiment.reached(0.05)
    assert experiment.sd["a"] == pytest.approx(1, abs=0.05)


def test_tell_accepts_a_prior_in_which_the_model_overflows():
    model = fl.Model(lambda x, a: np.exp(a * x), {"a": stats.uniform(0, 1000)}, 0.1)
    experiment = fl.Experiment(model, {"x": [1.0]})
    experiment.tell({"x": 1.0}, np.exp(3))
    assert experiment.mean["a"] == pytest.approx(3, abs=0.002)


@pytest.mark.parametrize("moment", ["learning", "logging"])
@pytest.mark.parametrize("batch_size", [1, 30])
def test_the_posterior_agrees_with_the_log_after_an_interrupt(
    moment, batch_size, tmp_path, monkeypatch
):
    design = {"t": np.resize(TIMES["t"], 5 + batch_size)}
    y = DECAY.measure(design, {"a": 1, "k": 1}, rng=0)
    owner, name = (Belief, "learn") if moment == "learning" else (os, "fsync")
    original, calls = getattr(owner, name), []

    def interrupt_once(*arguments):
        result = original(*arguments)
        calls.append(name)
        if len(calls) == (min(3, batch_size) if moment == "learning" else 1):
            signal.raise_signal(signal.SIGINT)
        return result

    live = fl.Experiment(DECAY, TIMES)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with fl.MeasurementLog(live, tmp_path / "runs.csv"):
        live.tell({"t": design["t"][:5]}, y[:5])
        monkeypatch.setattr(owner, name, interrupt_once)
        try:
            with pytest.raises(KeyboardInterrupt):
                live.tell({"t": design["t"][5:]}, y[5:])
        finally:
            signal.signal(signal.SIGINT, previous_handler)
        live.tell({"t": 1.0}, 0.37)
    with fl.MeasurementLog(fl.Experiment(DECAY, TIMES), tmp_path / "runs.csv") as log:
        assert len(live.readings["y"]) == len(log.experiment.readings["y"]) == 6 + batch_size
        assert (live.mean, live.sd) == (log.experiment.mean, log.experiment.sd)
