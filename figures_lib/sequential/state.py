"""All that an experiment derives from its observations, and can derive again from them."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np

from .._checks import Floats, Integers
from ..inference.edges import DRAW_COUNT, EdgeEffect, find_edge_effect
from ..inference.model import Forward
from ..inference.pooled import Record
from ..inference.samples import moments
from ..information.target import Target
from .advice import Adviser
from .belief import Belief
from .catch_trials import MAX_SCREENED, CatchTrials
from .misfit import Watch
from .readings import Reading, Readings

VERIFICATION_GROWTH = 1.5  # in the number of observations, before a verification is repeated
MAX_MEAN_SHIFT, MAX_SD_RATIO = 0.5, 1.3  # between two samples of the same posterior


class EdgeRequest(NamedTuple):
    """`values` are the quantities, at `effect.theta`, that owe their precision to an edge."""

    effect: EdgeEffect
    values: Floats
    observation_count: int  # when it was made


class ExperimentState:
    """The state after the first `count` of `readings.told`. The generators are not consumed."""

    def __init__(
        self,
        readings: Readings,
        target: Target | None,
        size: int,
        rngs: list[np.random.Generator],
    ) -> None:
        model, self._candidates = readings.model, readings.candidates
        learning_rng, asking_rng = deepcopy(rngs)
        columns = self._candidates.columns
        self.belief = Belief(Record(model, columns), size, learning_rng)
        self.adviser = Adviser(self.belief, columns, target, asking_rng)
        self.catch_trials = CatchTrials(self.belief, self._candidates)
        self.watch = Watch(self.belief, self.catch_trials)
        self.count = 0
        self.left_out: list[int] = []
        self._verified_count = 0
        self._edge_request: EdgeRequest | None = None
        self._fixed_sd = None
        if isinstance(model._noise_sd, np.ndarray):
            self._fixed_sd = np.broadcast_to(model._noise_sd, readings.shape).ravel()

    def update(self, reading: Reading, review: bool) -> str | None:
        """Take `reading`, which may be logged already, whatever the model does.

        Returns a message if it is left out.
        """
        square, reason = None, "is far from anything that the prior allows"
        if self._candidates.move_to(reading.setting):
            self.adviser.forget()
        try:
            self.catch_trials.record(reading)
            has_sd = reading.sd is not None
            square = self.belief.learn(reading if has_sd else reading._replace(sd=self._fixed_sd))
        except Exception as error:
            reason = f"could not be used, as the model failed ({error})"
        if square is None:
            self.left_out.append(self.count)
        else:
            self._expect_similar_noise(reading)
        self.adviser.note(
            reading.setting,
            self._candidates.rows.get(reading.setting),
            left_out=square is None,
            has_own_sd=reading.sd is not None,
        )
        self.watch.note(square, review)
        self.count += 1
        if square is not None:
            return None
        return (
            f"Reading {self.count}, {reading.y.squeeze()} at {self._candidates.position}, "
            f"{reason}. It is kept, but left out of the belief"
        )

    def select_checks(self, count: int) -> Integers:
        """Up to `count` candidates that `reached` is waiting for, which the gain would not pick."""
        request = self._edge_request
        if request is None or request.observation_count != self.count:
            return self.catch_trials.select_rows(count)
        rows = self._candidates.list_spaced_rows(MAX_SCREENED)
        forward = Forward(self.belief.record.model, self._candidates.table(rows))
        costs = self._candidates.prices()[rows]
        return rows[request.effect.select_rows(forward, request.values, costs, count)]

    def find_edge_effect(self) -> EdgeEffect | None:
        if len(self.belief.record) == 0:
            return None
        theta = self.belief.draw(DRAW_COUNT, np.random.default_rng(0))
        return find_edge_effect(*self.belief.record.expand(), theta)

    def request_edge_checks(self, effect: EdgeEffect, values: Floats) -> None:
        """Until the next observation, aim at `values` under the fit without the prior's edges."""
        self._edge_request = EdgeRequest(effect, values, self.count)

    def verify_particles(self) -> bool:
        """Sample the posterior again from the prior. If it differs, adopt it and return True.

        The running particles can lose a mode that was once improbable, or stall on a thin ridge.
        """
        belief, count = self.belief, len(self.belief.record)
        if count <= VERIFICATION_GROWTH * self._verified_count:
            return False
        try:
            run = belief.sample_independently(np.random.default_rng(count))
        except ValueError:  # the model may fail somewhere that the particles have left
            return False
        self._verified_count = count
        mean, cov = moments(belief.theta, belief.weights)
        new_mean, new_cov = moments(belief.prior.from_normal(run.z), np.exp(run.log_weights))
        sd, new_sd = np.sqrt(cov.diagonal()), np.sqrt(new_cov.diagonal())
        has_moved = abs(new_mean - mean) > MAX_MEAN_SHIFT * np.maximum(sd, new_sd)
        differs = bool((has_moved | (new_sd > MAX_SD_RATIO * sd)).any())
        if differs:
            belief.adopt(run)
            self.watch.review()
        return differs

    def _expect_similar_noise(self, reading: Reading) -> None:
        adviser = self.adviser
        if reading.sd is not None:
            usual = self.belief.weights @ self.belief.outlook(reading.setting).prediction.sd
            adviser.noise_scale *= ((reading.sd / usual).mean() / adviser.noise_scale) ** 0.3
