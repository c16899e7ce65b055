"""An experiment that chooses each setting from the readings so far (chapters 12 and 15)."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Floats, Seed, Surprise, Untrustworthy, count, positive, within
from ..inference.function import Table
from ..inference.model import Model
from ..inference.samples import WeightedSamples, moments
from ..information.target import Target, TargetSpec
from .candidates import Candidates
from .interrupts import defer_interrupts
from .readings import Reading, Readings
from .state import ExperimentState


class Experiment:
    r"""Ask for a setting, measure there, tell it the reading, and repeat. See chapters 12 and 15.

    It asks for the candidate with the most gain for its cost. The gain is
    $\tfrac12 \log(1 + V / \sigma^2)$, where $V$ is the variance of the particles' predictions, less
    99% of the part of that which is not about the target. If the noise sd $\sigma$ depends on the
    parameters, $\log\sigma$ counts as one more prediction, with noise of variance $\tfrac12$.

    Parameters
    ----------
    model
        The `Model`.
    candidates
        The settings that it may ask for: a dict of equal-length columns, or a DataFrame.
    target
        A parameter's name, several names, or a function of the parameters. By default, all of them.
    cost
        The cost of a reading: a number, one for each candidate, or a function of the settings.
    move_cost
        `move_cost(before, after)` is added to it. `before` is the last setting told, and `after`
        holds the candidates' columns.
    particles
        How many to keep. It takes up to 16 times more while the posterior is in many pieces.

    Attributes
    ----------
    mean, sd : dict
        The posterior mean and standard deviation of each parameter, and of a function `"target"`.
    belief : WeightedSamples
        The particles, for quantiles, covariances and predictions.
    readings : dict
        A column for each setting, and `"y"` (`"measured_y"` if a setting has that name).
    left_out : list of int
        The positions in `readings` of those that nothing in the prior could have produced.
    misfit : str or None
        A statement that the model does not fit, if the readings say so.

    Examples
    --------
    >>> from scipy.stats import uniform
    >>> model = Model(lambda t, rate: np.exp(-rate * t), {"rate": uniform(0, 2)}, noise_sd=0.02)
    >>> experiment, rng = Experiment(model, {"t": [0.1, 1, 10]}), np.random.default_rng(0)
    >>> while not experiment.reached(0.01):
    ...     setting = experiment.ask()
    ...     experiment.tell(setting, model.measure(setting, {"rate": 0.7}, rng=rng))
    >>> setting, round(experiment.mean["rate"], 1)
    ({'t': 1.0}, 0.7)
    """

    def __init__(
        self,
        model: Model,
        candidates: Table,
        target: TargetSpec | None = None,
        *,
        cost: ArrayLike | Callable[..., ArrayLike] = 1,
        move_cost: Callable[[dict[str, Any], dict[str, Any]], ArrayLike] | None = None,
        particles: int | None = None,
        rng: Seed = 0,
    ) -> None:
        self.model, self._candidates = model, Candidates(candidates, cost, move_cost)
        self._readings = Readings(model, self._candidates)
        self._target = None if target is None else Target(target, model._prior)
        unknowns = model._prior.size
        size = max(2000, 600 * unknowns) if particles is None else particles
        self._size = count("particles", size, least=20 * unknowns + 80, most=10**6)
        # Asking has its own stream, so that replaying the readings alone gives the same belief.
        self._rngs = np.random.default_rng(rng).spawn(2)
        self._state = ExperimentState(self._readings, self._target, self._size, self._rngs)
        self._is_stale = False  # true while the state is changing, and so after an interrupt
        self._reported_count = 0

    def ask(
        self, n: int | None = None, *, sweep: str | None = None, pickiness: float | None = None
    ) -> dict[str, Any]:
        """The best setting, as a dict; or a table of settings for a batch or a sweep.

        Settings whose observations are repeatedly left out are skipped, and retried at growing
        intervals. If no candidate depends on the target, it warns with `Surprise`. See chapter 12.

        Parameters
        ----------
        n
            Plan a batch of this many readings. Each choice allows for those before it.
        sweep
            Ask for all the values of this setting, at the best values of the others.
        pickiness
            Draw a setting at random, in proportion to its gain per cost to this power.

        Examples
        --------
        >>> from figures_lib.problems.spectroscopy import resonance
        >>> experiment = Experiment(*resonance(), target="centre")
        >>> experiment.ask(4)["x"].shape
        (4,)
        """
        candidates, state = self._candidates, self._get_state()
        if (n is not None) + (sweep is not None) + (pickiness is not None) > 1:
            raise ValueError("give at most one of n, sweep and pickiness")
        if not state.adviser.has_informative_candidate():
            subject = "the parameters" if self._target is None else "the target"
            message = (
                f"No candidate is informative: the observations do not depend measurably on "
                f"{subject}. Check the model's function, the candidates and the units of noise_sd"
            )
            warnings.warn(message, Surprise, stacklevel=2)
        if sweep is not None:
            return candidates.table(state.adviser.best_group(*candidates.sweeps(sweep)))
        if pickiness is not None:
            power = within("pickiness", pickiness, 0)
            rows = state.select_checks(1)
            row = int(rows[0]) if len(rows) else state.adviser.draw(power, candidates.prices())
            return candidates.row(row)
        batch_size = 1 if n is None else count("n", n, most=10**5)
        rows = state.select_checks(batch_size)
        if len(rows) < batch_size:
            rows = np.append(rows, state.adviser.choose(batch_size - len(rows), candidates.prices))
        return candidates.row(rows[0]) if n is None else candidates.table(rows)

    def tell(self, setting: Table, y: ArrayLike, noise_sd: ArrayLike | None = None) -> None:
        """Learn from the reading `y` at any `setting`, or from a table of settings and readings.

        `noise_sd` replaces the model's noise for these readings. Bad input changes nothing.
        A reading that nothing in the prior could produce is kept, but left out of the belief.
        If it is interrupted, the readings are either all kept or all refused, and the next call
        brings the belief up to date. See chapter 12.

        Examples
        --------
        >>> from figures_lib.problems.spectroscopy import resonance
        >>> experiment = Experiment(*resonance(), target="centre")
        >>> experiment.tell({"x": 3.0}, 49_500)
        >>> experiment.readings
        {'x': array([3.]), 'y': array([49500.])}
        """
        readings, state = self._readings.check(setting, y, noise_sd), self._get_state()
        for reading in readings:  # a setting that the model fails at is refused before it is logged
            if reading.setting not in self._candidates.rows or len(readings) == 1:
                state.belief.outlook(reading.setting)
        if self._readings.keep:
            with defer_interrupts():
                self._readings.keep(readings)
                self._readings.told += readings
        else:
            self._readings.told += readings
        fitted = state.watch.statement is None
        messages = self._update_state()
        for message in [*messages, self.misfit] if fitted and self.misfit else messages:
            warnings.warn(message, Surprise, stacklevel=2)

    def reached(self, sd: float | Mapping[str, float], *, relative: bool = False) -> bool:
        """Whether the target's sd is at most `sd`; or each parameter's, for a dict of them.

        With `relative`, `sd` is a share of the mean, such as 0.02. See chapter 15.

        Only precision that the observations have earned counts. What a continuous parameter owes to
        an edge of its prior does not. Binomial outcomes must have been predicted better than a coin
        would, if any candidate can show that. Meanwhile this is false, and `ask` offers the
        missing settings; a program that makes none of the catch trials waits for 60 observations.
        Before it is true, the posterior is sampled again from the prior as a check. If the model
        does not fit, or that sampling fails, this raises `Untrustworthy`.

        Examples
        --------
        >>> from figures_lib.problems.spectroscopy import resonance
        >>> experiment = Experiment(*resonance(), target="centre")
        >>> experiment.reached(1), experiment.reached(0.02, relative=True)
        (True, False)
        """
        is_reached = (
            self._is_precise(self._compute_bounds(sd, relative))
            and not self._state.catch_trials.request()
            and not self._reviewed_misfit()
        )
        if is_reached:
            with self._change_state() as state:
                is_replaced = state.verify_particles()
            is_reached = not is_replaced or self._is_precise(self._compute_bounds(sd, relative))
        if self.misfit:
            raise Untrustworthy(self.misfit)
        return is_reached

    def gains(self) -> Floats:
        """The quick gain of one reading at each candidate, in nats, before costs. See chapter 12.

        Examples
        --------
        >>> from figures_lib.problems.spectroscopy import resonance
        >>> experiment = Experiment(*resonance(), target="centre")
        >>> experiment.gains().shape
        (200,)
        """
        size, rng = self._candidates.size, np.random.default_rng(0)  # looking must change nothing
        return self._get_state().adviser.survey(
            np.arange(size), min(max(4 * 10**6 // size, 64), 2000), 0, rng
        )

    @property
    def belief(self) -> WeightedSamples:
        return self._get_state().belief.samples()

    @property
    def mean(self) -> dict[str, Any]:
        return self.belief.mean | self._of_target(0)

    @property
    def sd(self) -> dict[str, Any]:
        return self.belief.sd | self._of_target(1)

    @property
    def misfit(self) -> str | None:
        return self._get_state().watch.statement

    @property
    def left_out(self) -> list[int]:
        return self._get_state().left_out

    @property
    def readings(self) -> dict[str, Any]:
        return self._readings.table()

    def __repr__(self) -> str:
        estimates = repr(self.belief).partition("(")[2]
        verdict = f"\n{self.misfit}." if self.misfit else ""
        return f"Experiment({len(self._readings.told)} readings: {estimates}{verdict}"

    def _learn(self, readings: list[Reading]) -> list[str]:
        """Take readings that are in a log already. Returns a message for each that is left out."""
        self._readings.told += readings
        return self._update_state()

    def _get_state(self) -> ExperimentState:
        if self._is_stale or self._state.count < len(self._readings.told):
            for message in self._update_state():
                warnings.warn(message, Surprise, stacklevel=3)
        return self._state

    def _update_state(self) -> list[str]:
        """An interrupted update is not undone: all the readings are replayed, as from a log."""
        told, messages = self._readings.told, []
        if self._is_stale:
            self._state = ExperimentState(self._readings, self._target, self._size, self._rngs)
        self._is_stale = True
        start = self._state.count
        for index in range(start, len(told)):
            message = self._state.update(told[index], review=start < index == len(told) - 1)
            if message and index >= self._reported_count:
                messages.append(message)
        self._reported_count, self._is_stale = len(told), False
        return messages

    @contextmanager
    def _change_state(self) -> Iterator[ExperimentState]:
        state = self._get_state()
        self._is_stale = True
        yield state
        self._is_stale = False

    def _reviewed_misfit(self) -> str | None:
        with self._change_state() as state:
            state.watch.review()
        return self.misfit

    def _compute_bounds(self, sd: float | Mapping[str, float], relative: bool) -> dict[str, Floats]:
        limits = sd if isinstance(sd, Mapping) else dict.fromkeys(self._target_names(), sd)
        mean = self.mean
        for name in limits:
            if name not in mean:
                raise ValueError(f"sd must name some of {list(mean)}, not {name!r}")
        scales = mean if relative else {}
        return {k: positive("sd", limit) * abs(scales.get(k, 1)) for k, limit in limits.items()}

    def _is_precise(self, bounds: dict[str, Floats]) -> bool:
        """Whether `bounds` hold for each sd, and for the error without the prior's edges."""
        state, sd = self._get_state(), self.sd
        if not all((sd[name] <= bound).all() for name, bound in bounds.items()):
            return False
        effect = state.find_edge_effect()
        if effect is None:
            return True
        draws = self.model._prior.named(effect.theta)
        if self._target and self._target.is_function:
            draws["target"] = self._target.at(effect.theta)
        unmet = []
        for name, bound in bounds.items():
            values = draws[name].reshape(len(effect.theta), -1)
            if (sd[name] ** 2 + effect.compute_extra_variance(values) > bound**2).any():
                unmet.append(values / bound)
        if unmet:
            state.request_edge_checks(effect, np.hstack(unmet))
        return not unmet

    def _target_names(self) -> list[str]:
        target, where = self._target, self.model._prior.where
        if target and target.is_function:
            return ["target"]
        return [name for name in where if target is None or target.columns[where[name]].any()]

    def _of_target(self, moment: int) -> dict[str, Any]:
        if not (self._target and self._target.is_function):
            return {}
        belief = self._get_state().belief
        values, weights = self._target.at(belief.theta), belief.weights
        mean, cov = moments(values, weights)
        result = [mean, np.sqrt(cov.diagonal())][moment]
        return {"target": result if len(result) > 1 else float(result[0])}
