"""What a model may and may not do: overflow, override methods, and couple its rows."""

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import solve_ivp

import figures_lib as fl

NORMAL_PRIOR = {"a": stats.norm(0, 3)}
DOSES = {"dose": [1.0, 2.0, 4.0]}
DEPENDENT_MODELS = {
    "cumulative sum": (lambda dose, a: a * np.cumsum(dose), 0.1),
    "normalised": (lambda dose, a: a * dose / dose.max(), 0.1),
    "row index": (lambda dose, a: a * dose + np.arange(len(dose)), 0.1),
    "sorted": (lambda dose, a: a * np.sort(dose), 0.1),
    "slight carry-over": (lambda dose, a: a * (dose + 1e-3 * np.r_[0, dose[:-1]]), 1e-4),
    "noise": (lambda dose, a: a * dose, lambda mean, dose: 0.1 * np.cumsum(dose)),
}
ROW_BY_ROW_CALLS = {
    "Experiment": lambda model: fl.Experiment(model, DOSES),
    "optimise_design, candidates": lambda model: fl.optimise_design(model, 3, candidates=DOSES),
    "optimise_design, ranges": lambda model: fl.optimise_design(model, 3, ranges={"dose": (1, 4)}),
    "SequentialTest": lambda model: fl.SequentialTest(
        model, DOSES, lambda a: a > 0, 0.01, states={"a": [-1, 1]}
    ),
}


@pytest.mark.parametrize("call", ROW_BY_ROW_CALLS)
@pytest.mark.parametrize("case", DEPENDENT_MODELS)
def test_calls_that_separate_rows_refuse_dependent_rows(case, call):
    function, noise_sd = DEPENDENT_MODELS[case]
    with pytest.raises(ValueError, match=r"at dose=.* depends on the other rows"):
        ROW_BY_ROW_CALLS[call](fl.Model(function, NORMAL_PRIOR, noise_sd))


def test_dependent_rows_are_detected_with_one_candidate():
    model = fl.Model(lambda dose, a: a * np.cumsum(dose), NORMAL_PRIOR, 0.1)
    with pytest.raises(ValueError, match="depends on the other rows"):
        fl.Experiment(model, {"dose": [1]})


def test_whole_design_calls_are_exact_for_dependent_rows():
    model = fl.Model(lambda dose, a: a * np.cumsum(dose), NORMAL_PRIOR, 0.1)
    design, y = {"dose": [1, 1, 1, 1]}, [1, 2, 3, 4]
    exact = fl.LinearGaussian([[1], [2], [3], [4]], fl.Gaussian(0, 9), 0.1)
    expected = exact.posterior(range(4), y).mean[0]
    grid = fl.grid_posterior(model, design, y, {"a": np.linspace(0, 2, 801)})
    assert grid.mean["a"] == pytest.approx(expected)
    assert fl.laplace_posterior(model, design, y).mean[0] == pytest.approx(expected)
    assert fl.particle_posterior(model, design, y).mean["a"] == pytest.approx(expected, abs=2e-3)
    gain = fl.compare_designs(model, [design]).values[0]
    assert gain == pytest.approx(exact.eig(range(4)), abs=0.02)


def test_an_adaptive_solver_is_not_mistaken_for_dependent_rows():
    def solve_decay(t, rate):
        initial_values = np.ones(len(rate))
        span = (0, t.max() + 1e-9)  # the steps depend on the last row
        return solve_ivp(lambda _, c: -rate[:, 0] * c, span, initial_values, dense_output=True).sol(
            t
        )

    model = fl.Model(solve_decay, {"rate": stats.uniform(0.5, 1)}, 0.01)
    experiment = fl.Experiment(model, {"t": np.linspace(0, 5, 26)})
    assert experiment.ask()["t"] == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("method", ["log_likelihood", "predict", "measure", "sample"])
def test_an_override_that_would_be_ignored_is_refused(method):
    with pytest.raises(TypeError, match=f"Robust overrides Model.{method}"):
        type("Robust", (fl.Model,), {method: lambda self, *arguments: 0})
    assert issubclass(type("Named", (fl.Model,), {"label": "decay"}), fl.Model)


@pytest.mark.parametrize(
    "noise", [{"noise_sd": 0.1}, {"noise_sd": lambda mean: 0.1 + 0 * mean}, {"noise": "poisson"}]
)
def test_an_overflow_has_zero_likelihood(noise):
    model = fl.Model(lambda a: np.exp(a), {"a": stats.uniform(0, 2000)}, **noise)
    values = model.log_likelihood({}, [3], {"a": [1, 700, 1000]})
    assert np.isfinite(values[0])
    assert values[1] < -1e300
    assert values[2] == -np.inf
    with pytest.raises(ValueError, match="must be finite, but it is inf"):
        model.predict({}, {"a": 1000})


def test_nan_is_an_error_in_the_likelihood():
    model = fl.Model(lambda a: np.sqrt(a), {"a": stats.uniform()}, 0.1)
    with pytest.raises(ValueError, match="it is nan at a=-1"):
        model.log_likelihood({}, [1], {"a": -1})
