"""The power and the false alarms of the tests behind `misfit` and `reached`."""

import time
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from scipy.stats import loguniform, uniform

import figures_lib as fl

MAX_OBSERVATIONS = 1500
FAULTY_RUN_COUNT = 100
Truth = dict[str, Any]


class Problem(NamedTuple):
    model: fl.Model
    candidates: dict[str, Any]
    target: str
    sd: float


def predict_step(x: Any, c: Any) -> Any:
    return expit((x - c) / 0.2)


def predict_decay(t: Any, a: Any, k: Any) -> Any:
    return a * np.exp(-k * t)


TIMES = {"t": np.linspace(0, 5, 26)}
RATE = uniform(0.1, 2)
STEP_MODEL = fl.Model(predict_step, {"c": uniform(0, 10)}, noise="binomial")
THRESHOLD = Problem(STEP_MODEL, {"x": np.linspace(0, 10, 101)}, "c", 0.05)
DECAY = Problem(fl.Model(predict_decay, {"a": uniform(0, 2), "k": RATE}, 0.02), TIMES, "k", 0.01)
SOUND_PROBLEMS = {
    "threshold": THRESHOLD,
    "decay": DECAY._replace(sd=0.03),
    "small counts": Problem(
        fl.Model(predict_decay, {"a": uniform(1, 4), "k": RATE}, noise="poisson"), TIMES, "k", 0.15
    ),
    "unknown noise": Problem(
        fl.Model(predict_decay, {"a": uniform(1), "k": RATE, "s": loguniform(0.02, 0.1)}, "s"),
        TIMES,
        "k",
        0.03,
    ),
}
# Each fault gives a problem, the true parameters, and what happens to each observation.
FAULTS: dict[str, tuple[Problem, Truth, Callable[[Any, np.random.Generator], Any]]] = {
    "swapped labels": (THRESHOLD, {"c": 5}, lambda y, _: 1 - y),
    "coin flips": (THRESHOLD, {"c": 5}, lambda y, rng: rng.integers(2, size=np.shape(y))),
    "threshold at 15": (THRESHOLD, {"c": 15}, lambda y, _: y),
    "rate of 2.3": (DECAY, {"a": 1, "k": 2.3}, lambda y, _: y),
    "sound, rate of 2.09": (DECAY, {"a": 1, "k": 2.09}, lambda y, _: y),
}


def run_until_reached(
    problem: Problem, truth: Truth, corrupt: Callable[..., Any], rng: np.random.Generator
) -> tuple[str, int, float]:
    """The outcome, the number of observations, and the target's error in units of `problem.sd`."""
    experiment = fl.Experiment(problem.model, problem.candidates, problem.target, rng=rng)
    outcome, count = "unfinished", 0
    while count < MAX_OBSERVATIONS:
        try:
            if experiment.reached(problem.sd):
                outcome = "reached"
                break
        except fl.Untrustworthy:
            outcome = "refused"
            break
        setting = experiment.ask()
        experiment.tell(setting, corrupt(problem.model.measure(setting, truth, rng=rng), rng))
        count += 1
    return outcome, count, (experiment.mean[problem.target] - truth[problem.target]) / problem.sd


def check_posterior(
    problem: Problem, truth: Truth, corrupt: Callable[..., Any], rng: np.random.Generator
) -> bool:
    """Whether `particle_posterior` warns, after four observations at each candidate."""
    design = {name: np.tile(column, 4) for name, column in problem.candidates.items()}
    y = corrupt(problem.model.measure(design, truth, rng=rng), rng)
    with warnings.catch_warnings(record=True, action="always", category=fl.Surprise) as caught:
        fl.particle_posterior(problem.model, design, y, 500, rng=rng)
    return bool(caught)


def report(
    name: str, problem: Problem, truths: list[Truth], corrupt: Callable[..., Any] = lambda y, _: y
) -> None:
    start, rng = time.process_time(), np.random.default_rng(0)
    results = [run_until_reached(problem, truth, corrupt, rng) for truth in truths]
    warning_count = sum(check_posterior(problem, truth, corrupt, rng) for truth in truths)
    outcomes, counts, errors = map(np.array, zip(*results, strict=True))
    reached_errors = errors[outcomes == "reached"]
    accuracy = f"{np.sqrt(np.mean(reached_errors**2)):.2f}" if len(reached_errors) else "none"
    print(
        f"{name}: {dict(Counter(outcomes.tolist()))} after a median of {np.median(counts):.0f}; "
        f"rms error / sd when reached {accuracy}; particle_posterior warns in {warning_count} of "
        f"{len(truths)}; {time.process_time() - start:.0f} s",
        flush=True,
    )


def main(fraction: float = 1) -> None:
    warnings.simplefilter("ignore", fl.Surprise)
    for name, (problem, truth, corrupt) in FAULTS.items():
        report(name, problem, [truth] * round(fraction * FAULTY_RUN_COUNT), corrupt)
    for name, problem in SOUND_PROBLEMS.items():
        draws = problem.model.sample(round(fraction * 300), rng=1)
        truths = [dict(zip(draws, row, strict=True)) for row in zip(*draws.values(), strict=True)]
        report(f"sound, {name}", problem, truths)


if __name__ == "__main__":
    main()
