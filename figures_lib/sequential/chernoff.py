"""Decide between hypotheses with as few readings as possible: Chernoff's procedure (chapter 13).

Act as if the likeliest state were true, and choose the experiments that would best expose its
rivals. Stop when it is 1 / cost times likelier than every state of another hypothesis. The steps
work on a row of log-likelihoods for each trial, so a real test and thousands of simulated ones
share them.
"""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._checks import (
    Floats,
    Integers,
    Seed,
    Surprise,
    Untrustworthy,
    count,
    positive_number,
    require,
)
from ..inference.function import Table
from ..inference.likelihood import Binomial, Normal, Poisson, Prediction, Repeatable
from ..inference.model import Forward, Model
from ..inference.samples import WeightedSamples
from .candidates import Candidates
from .mixtures import Mixture, best_mixture
from .readings import FAR, Readings
from .states import label_states, list_states, named_states

Rule = Callable[[Floats, int], ArrayLike]

MOST_WORK, MOST_EXPECTED = 2e9, 1e7
BLIND = 0.01  # of what the best experiment would show


@dataclass(frozen=True)
class Trials:
    """Simulated tests.

    Attributes
    ----------
    decisions : numpy.ndarray
        The likeliest hypothesis at the end of each.
    readings : numpy.ndarray
        How many readings each took.
    stopped : numpy.ndarray
        Whether each met the stopping rule, rather than running out of readings.
    """

    decisions: NDArray[Any]
    readings: Integers
    stopped: NDArray[np.bool_]


class SequentialTest:
    r"""Ask and tell, until the readings decide between hypotheses. See chapter 13.

    The chance of a wrong decision is at most `cost` times the number of states of other hypotheses.
    As the cost $c$ falls, the mean number of readings approaches $-\log c \,/\, I(\theta)$. Both
    assume that one of the states is the truth.

    Parameters
    ----------
    model
        The `Model`.
    candidates
        The settings that it may ask for: a dict of equal-length columns, or a DataFrame.
    hypothesis
        The name of the parameter to decide, or a function that labels the states from their
        parameters.
    cost
        The cost of a reading, where a wrong decision costs 1.
    states
        A table of the possible values of the parameters. By default, all those of a discrete prior.
    explore
        Whether readings 2, 4, 8, … look at states that the mixture is nearly blind to, if any.

    Attributes
    ----------
    decision
        The hypothesis accepted, or None while more readings are needed.
    likeliest : dict
        The likeliest state.
    margin : float
        Its log-likelihood ratio to the best state of another hypothesis.
    belief : WeightedSamples
        The posterior over the states. The procedure itself does not use the prior's probabilities.

    Examples
    --------
    >>> from scipy.stats import randint
    >>> model = Model(lambda x, at: np.exp(-abs(x - at)), {"at": randint(0, 4)}, noise_sd=0.3)
    >>> test, rng = SequentialTest(model, {"x": range(4)}, "at", 1e-4), np.random.default_rng(0)
    >>> while test.decision is None:
    ...     setting = test.ask()
    ...     test.tell(setting, model.measure(setting, {"at": 2}, rng=rng))
    >>> test.decision
    2
    """

    def __init__(
        self,
        model: Model,
        candidates: Table,
        hypothesis: str | Callable[..., ArrayLike],
        cost: float,
        *,
        states: Table | None = None,
        explore: bool = True,
        rng: Seed = 0,
    ) -> None:
        self.model, self._candidates = model, Candidates(candidates, 1, None)
        self._forward = Forward(model, self._candidates.columns)
        if not positive_number("cost", cost) < 1:
            raise ValueError(
                f"cost must be below 1, the cost of a wrong decision, but it is {cost}"
            )
        # Counts can land exactly on the threshold, where rounding must not decide.
        self._threshold, self._explore = -np.log(cost) * (1 + 1e-12), explore
        self._theta = list_states(model, states)
        if len(self._theta) ** 2 * self._forward.size > MOST_WORK:
            raise ValueError(f"states² × candidates must not exceed {MOST_WORK:g}; use fewer")
        self._labels = label_states(model, self._theta, hypothesis)
        self._groups = np.unique(self._labels, return_inverse=True)[1]
        if not self._groups.any():
            raise ValueError(f"every state has the hypothesis {self._labels[0].item()!r}")
        self._predictions = _predict(self._forward, self._theta)
        self._most = self._enough_readings()
        self._plans: dict[int, tuple[Mixture, Integers]] = {}
        self._rng = np.random.default_rng(rng)
        self._fits = np.zeros((1, len(self._theta)))
        self._readings = Readings(model, self._candidates)

    def ask(self) -> dict[str, Any]:
        """The next setting, drawn from the likeliest state's `mixture`. See chapter 13.

        Examples
        --------
        >>> from scipy.stats import randint
        >>> model = Model(lambda box, prize: box == prize, {"prize": randint(0, 3)}, noise_sd=1)
        >>> test = SequentialTest(model, {"box": range(3)}, "prize", cost=0.001)
        >>> test.tell({"box": 1}, 2.0)
        >>> test.ask()
        {'box': 1}
        """
        step = len(self._readings.told)
        if step >= self._most and self.decision is None:
            raise Untrustworthy(
                f"{step} readings have not decided, which is far more than any state "
                "should need. The truth may lie between the states; add more, or check the model"
            )
        return self._candidates.row(self._choose(self._fits, step, self._rng)[0])

    def tell(self, setting: Table, y: ArrayLike) -> None:
        """Learn from a reading, or a table of them. One that no state could give is left out.

        See chapter 13.

        Examples
        --------
        >>> from scipy.stats import randint
        >>> model = Model(lambda box, prize: box == prize, {"prize": randint(0, 3)}, noise_sd=1)
        >>> test = SequentialTest(model, {"box": range(3)}, "prize", cost=0.001)
        >>> test.tell({"box": [1, 1]}, [1.0, 1.0])
        >>> test.likeliest, round(test.margin, 3)
        ({'prize': 1}, 1.0)
        """
        readings = self._readings.check(setting, y)
        forward = self._readings.forward([each.setting for each in readings])
        values = np.array([each.y for each in readings])[:, None]
        predictions, family = _predict(forward, self._theta), _family(forward, np.s_[:])
        possible = abs(family.compute_residuals(values, predictions)).max(axis=2).min(axis=1) <= FAR
        fits = _family(forward, possible).log_likelihood(values[possible], predictions.at(possible))
        self._fits += fits.sum(axis=0)
        self._readings.told += readings
        for reading in values[~possible]:
            message = f"The reading {reading.squeeze()} is far from every state, and is left out"
            warnings.warn(message, Surprise, stacklevel=2)

    def mixture(self, state: Mapping[str, ArrayLike]) -> Mixture:
        r"""The best way to confirm `state`, against its hardest rival. See chapter 13.

        Its rate is $I(\theta) = \max_w \min_{\theta'} \sum_\xi w_\xi\, I(\theta, \theta', \xi)$.

        Examples
        --------
        >>> from scipy.stats import randint
        >>> model = Model(lambda box, prize: box == prize, {"prize": randint(0, 3)}, noise_sd=1)
        >>> test = SequentialTest(model, {"box": range(3)}, "prize", cost=0.001)
        >>> test.mixture({"prize": 2}).rate
        0.5
        """
        found = np.isclose(self._theta, self.model._columns(state), rtol=1e-12, atol=0).all(axis=1)
        if not found.any():
            raise ValueError(f"{dict(state)} is not one of the states")
        return self._plan(int(found.argmax()))[0]

    def simulate(
        self,
        truth: Mapping[str, ArrayLike],
        n: int,
        *,
        rule: Rule | None = None,
        max_readings: int | None = None,
        rng: Seed = None,
    ) -> Trials:
        """Run `n` tests from the beginning, with one `truth` for all or one for each.

        `rule(log_likelihoods, step)` can replace Chernoff's choice: from a row of log-likelihoods
        for each unfinished trial, it gives their candidates' positions. See chapter 13.

        Examples
        --------
        >>> from scipy.stats import randint
        >>> model = Model(lambda box, prize: box == prize, {"prize": randint(0, 3)}, noise_sd=1)
        >>> test = SequentialTest(model, {"box": range(3)}, "prize", cost=0.001)
        >>> print((test.simulate({"prize": 2}, 1000, rng=0).decisions == 2).mean() > 0.99)
        True
        """
        rng, n = np.random.default_rng(rng), count("n", n, most=10**8 // len(self._theta))
        truths, which = np.unique(
            np.atleast_2d(self.model._columns(truth)), axis=0, return_inverse=True
        )
        if which.size not in (1, n):
            raise ValueError(f"truth must hold 1 or {n} sets of parameters, but holds {which.size}")
        actual, which = _predict(self._forward, truths), np.broadcast_to(which.ravel(), n)
        fits, active = np.zeros((n, len(self._theta))), np.arange(n)
        decisions, readings = np.zeros(n, dtype=np.intp), np.zeros(n, dtype=np.intp)
        for step in range(
            self._most if max_readings is None else count("max_readings", max_readings)
        ):
            chosen = self._choose(fits, step, rng) if rule is None else rule(fits.copy(), step)
            rows = self._check_rows(np.asarray(chosen), len(active))
            family = _family(self._forward, rows)
            expected = actual.at((rows, which[active], None))
            y = family.sample(expected, rng.standard_normal(expected.mean.shape))
            fits += family.log_likelihood(y, self._predictions.at(rows))
            decisions[active], readings[active] = _likeliest(fits, rng), step + 1
            going = self._margins(fits) <= self._threshold
            fits, active = fits[going], active[going]
            if len(active) == 0:
                break
        return Trials(self._labels[decisions], readings, ~np.isin(np.arange(n), active))

    @property
    def decision(self) -> Any:
        return self._labels[self._fits.argmax()].item() if self.margin > self._threshold else None

    @property
    def margin(self) -> float:
        return float(self._margins(self._fits)[0])

    @property
    def likeliest(self) -> dict[str, Any]:
        state = named_states(self.model, self._theta[self._fits.argmax()])
        return {name: value.tolist() for name, value in state.items()}

    @property
    def belief(self) -> WeightedSamples:
        prior = self.model._prior
        return WeightedSamples(
            prior, self._theta, prior.logpdf(self._theta) + self._fits[0], np.nan
        )

    def __repr__(self) -> str:
        margin = f"margin {self.margin:.2f} of {self._threshold:.2f}"
        told = len(self._readings.told)
        return f"SequentialTest({told} readings, {margin}, decision={self.decision!r})"

    def _choose(self, fits: Floats, step: int, rng: np.random.Generator) -> Integers:
        states, rows = _likeliest(fits, rng), np.empty(len(fits), dtype=np.intp)
        exploring = self._explore and step > 0 and step & (step + 1) == 0
        for state in np.unique(states).tolist():
            (mixture, probes), trials = self._plan(state), np.flatnonzero(states == state)
            if exploring and len(probes):
                rows[trials] = rng.choice(probes, len(trials))
            else:
                rows[trials] = mixture.weights.cumsum()[:-1].searchsorted(
                    rng.random(len(trials)), "right"
                )
        return rows

    def _check_rows(self, rows: Integers, trials: int) -> Integers:
        size = self._candidates.size
        if rows.dtype.kind not in "iu" or rows.shape not in ((), (trials,)):
            raise ValueError(
                "rule must give one whole number, or one for each row that it is given"
            )
        require("rule's choice", rows, (rows >= 0) & (rows < size), f"be from 0 to {size - 1}")
        return np.broadcast_to(rows, trials)

    def _margins(self, fits: Floats) -> Floats:
        rivals = self._groups != self._groups[fits.argmax(axis=1), None]
        return np.asarray(fits.max(axis=1) - np.where(rivals, fits, -np.inf).max(axis=1))

    def _plan(self, state: int) -> tuple[Mixture, Integers]:
        """The best mixture, and the best experiment for each state that it is nearly blind to."""
        if state not in self._plans:
            table = self._divergences(state)
            mixture = best_mixture(table[self._groups != self._groups[state]])
            missed = table @ mixture.weights < BLIND * table.max(axis=1)
            self._plans[state] = mixture, table[missed].astype(np.float32).argmax(axis=1)
        return self._plans[state]

    def _divergences(self, state: int) -> Floats:
        """I(state, φ, e), with a row for each φ and a column for each e."""
        family = _family(self._forward, np.s_[:])
        return family.divergence(self._predictions.at(np.s_[:, state, None]), self._predictions).T

    def _enough_readings(self) -> int:
        """Many times what any state should need. States that cannot be told apart are refused."""
        longest, describe = 0.0, self.model._prior.describe
        for state, group in enumerate(self._groups):
            best = np.where(self._groups != group, self._divergences(state).max(axis=1), np.inf)
            if best.min() * MOST_EXPECTED < max(1, self._threshold):
                raise ValueError(
                    f"no candidate can tell ({describe(self._theta[state])}) from "
                    f"({describe(self._theta[best.argmin()])}) in {MOST_EXPECTED:,.0f} readings, "
                    "yet their hypotheses differ. Add a candidate that can, or merge or remove them"
                )
            # Giving each rival its best experiment in turn is one possible mixture.
            longest = max(longest, np.sort(1 / best)[-self._candidates.size :].sum())
        return int(100 + 20 * (self._threshold + 5) * longest)


def _predict(forward: Forward, theta: Floats) -> Prediction:
    """Of shape (settings, states, outputs)."""
    shape = (len(theta), forward.shape[0], -1)
    mean, sd = (each.reshape(shape).swapaxes(0, 1).copy() for each in forward.predict_at(theta))
    return Prediction(mean, sd)


def _family(forward: Forward, rows: Any) -> Repeatable:
    """The noise of some of the settings, for predictions of that shape."""
    if isinstance(forward.family, Binomial):
        return Binomial(forward.family.trials.reshape(forward.shape[0], 1, -1)[rows])
    return Poisson() if forward.family.counts else Normal(sd_varies=True)


def _likeliest(fits: Floats, rng: np.random.Generator) -> Integers:
    """Ties, which counts make common, are settled at random."""
    tied = fits >= fits.max(axis=1, keepdims=True) - 1e-9
    draws = rng.integers(tied.sum(axis=1))
    return np.asarray((tied.cumsum(axis=1) > draws[:, None]).argmax(axis=1))
