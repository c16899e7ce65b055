"""The advising half of an experiment: which candidate teaches most for its cost (chapter 12).

The candidates are screened with a few particles, and a shortlist is scored with many. The
shortlist's covariance then serves for several steps: as in chapter 5, a reading changes it in a way
that does not depend on the value read. The same update plans a batch before any of it is measured.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._checks import Floats, Integers
from ..inference.function import Columns
from ..inference.model import BLOCK_SIZE, Forward
from ..inference.pooled import Setting
from ..information.target import Target
from .backoff import Backoff
from .belief import Belief
from .gains import CURIOSITY, Forecast, gain, is_sd_informative
from .sensitivity import MIN_SENSITIVITY, measure_sensitivity

SHORTLIST, MOST_SHORTLISTED, MOST_SCREENED = 24, 256, 4096
SCREEN_WORK, LEAST_DRAWS, MOST_DRAWS = 30_000, 24, 256
MOST_SCORED = 6000  # particles
STALE = 0.4  # the total change in the weights that calls for the covariance to be taken afresh
SHELF_LIFE = 80  # readings that a shortlist serves for, at most

Prices = Callable[[int | None], Floats]  # of each candidate, after this one or the last reading


@dataclass
class Plan:
    """A shortlist, and its covariances as they stood at `weights`, less the readings since."""

    rows: Integers
    z: Floats
    forecast: Forecast
    weights: Floats
    covariances: Floats

    def gains(self) -> Floats:
        parts, k = len(self.covariances), len(self.rows)
        outputs = self.covariances.shape[-1] // k
        blocks = self.covariances.reshape(parts, k, outputs, k, outputs).diagonal(0, 1, 3)
        return gain(blocks.transpose(0, 3, 1, 2))

    def expect(self, place: int) -> None:
        """Shrink the covariances as a reading at `rows[place]` would."""
        outputs = self.covariances.shape[-1] // len(self.rows)
        for i in range(place * outputs, (place + 1) * outputs):
            column = self.covariances[:, :, i, None]
            share = column / (1 + abs(column[:, i, None]))
            self.covariances = self.covariances - column * share.mT


class Adviser:
    def __init__(
        self, belief: Belief, columns: Columns, target: Target | None, rng: np.random.Generator
    ) -> None:
        self.belief, self.columns, self.target, self.rng = belief, columns, target, rng
        everything = Forward(belief.record.model, columns)
        self.size, self.outputs = everything.shape[0], everything.size // everything.shape[0]
        self.noise_scale = 1.0  # of the readings told, against the model's
        self._plan: Plan | None = None
        self._uses_left = 0
        self._survey: tuple[Floats, Floats, Floats] | None = None
        self._sd_varies = bool(everything.family.sd_varies)
        self._include_sd = self._sd_varies
        model = belief.record.model
        self._has_noise_parameters = any(name in model._prior.where for name in model._noise_needs)
        self._backoff = Backoff(columns, self.size)
        self._suspended: NDArray[np.bool_] | None = None
        self._prior_z = belief.z[:MOST_SCORED]
        self._sensitivity: float | None = None

    def choose(self, n: int, prices: Prices) -> Integers:
        self._update_suspended()
        now = self._exclude_suspended(prices(None))
        plan = self._current(now, min(max(2 * n, SHORTLIST), MOST_SHORTLISTED))
        kept, rows = plan.covariances, np.empty(n, dtype=np.intp)
        for i in range(n):
            place = _best(plan.gains(), now[plan.rows])
            rows[i] = plan.rows[place]
            if i + 1 < n:
                plan.expect(place)
                now = self._exclude_suspended(prices(int(rows[i])))
        plan.covariances = kept
        return rows

    def draw(self, pickiness: float, prices: Floats) -> int:
        """A candidate, with a chance in proportion to its gain per cost to this power."""
        if self._survey is None or self._stale(*self._survey[:2]):
            gains = self.survey(np.arange(self.size), _draws(self.size // 4))
            self._survey = self.belief.z, self.belief.weights, gains
        rates = self._survey[2] / prices + 1e-300
        self._update_suspended()
        rows = self._drop_suspended(np.arange(self.size))
        rates = rates[rows]
        chances = ((rates / rates.max()) ** pickiness).cumsum()
        return int(rows[chances.searchsorted(self.rng.random() * chances[-1])])

    def best_group(self, groups: list[Integers], prices: Floats) -> Integers:
        if len(groups) == 1:
            return groups[0]
        theta = self.belief.draw(MOST_DRAWS, self.rng)
        self._update_suspended()
        gains = np.zeros(len(groups))
        for index, group in enumerate(groups):
            rows = self._drop_suspended(group)
            if len(rows):
                gains[index] = gain(self._covariances(rows, theta, len(rows)))[0]
        return groups[_best(gains, prices)]

    def has_informative_candidate(self) -> bool:
        """Whether any candidate's observations depend on the target, under the prior."""
        if self._sensitivity is None:
            model = self.belief.record.model
            self._sensitivity = measure_sensitivity(model, self.columns, self.target, self._prior_z)
        return self._sensitivity > MIN_SENSITIVITY * min(self.noise_scale, 1)

    def survey(
        self,
        rows: Integers,
        draws: int,
        curiosity: float = CURIOSITY,
        rng: np.random.Generator | None = None,
    ) -> Floats:
        theta = self.belief.draw(draws, rng or self.rng)
        step = 1 + BLOCK_SIZE // (draws * self.outputs)
        blocks = (
            self._covariances(rows[i : i + step], theta, 1) for i in range(0, len(rows), step)
        )
        return np.concatenate([gain(block, curiosity) for block in blocks])

    def note(self, setting: Setting, row: int | None, *, left_out: bool, has_own_sd: bool) -> None:
        """An observation was made at `setting`, which is the candidate `row` or none of them."""
        if left_out:
            self._backoff.record_failure(setting)
            return
        self._backoff.record_success(setting)
        # An observation that comes with its own sd says nothing about the model's.
        include_sd = self._sd_varies and not has_own_sd
        if include_sd != self._include_sd:
            self._include_sd = include_sd
            self._survey = None
            self.forget()
        self._uses_left -= 1
        if self._plan is not None and row is not None:
            place = int(self._plan.rows.searchsorted(row))
            if place < len(self._plan.rows) and self._plan.rows[place] == row:
                self._plan.expect(place)

    def forget(self) -> None:
        self._uses_left = 0

    def _update_suspended(self) -> None:
        previous = self._suspended
        current = self._backoff.find_suspended()
        if previous is None and current is None:
            return
        if previous is None or current is None or (previous != current).any():
            self.forget()
        self._suspended = current

    def _exclude_suspended(self, prices: Floats) -> Floats:
        return prices if self._suspended is None else np.where(self._suspended, np.inf, prices)

    def _drop_suspended(self, rows: Integers) -> Integers:
        return rows if self._suspended is None else rows[~self._suspended[rows]]

    def _current(self, prices: Floats, length: int) -> Plan:
        plan, belief = self._plan, self.belief
        if not plan or plan.z is not belief.z or self._uses_left <= 0 or length > SHORTLIST:
            rows = self._shortlist(prices, length)
            forecast = self._forecast(rows, belief.theta[self._scored()])
        elif self._stale(plan.z, plan.weights):
            rows, forecast = plan.rows, plan.forecast
        else:
            return plan
        weights = belief.weights[self._scored()] + 1e-300
        width = len(rows) * self.outputs
        covariances = forecast.covariances(weights / weights.sum(), width, self.noise_scale)[:, 0]
        self._plan = Plan(rows, belief.z, forecast, belief.weights, covariances)
        return self._plan

    def _stale(self, z: Floats, weights: Floats) -> bool:
        return z is not self.belief.z or float(abs(weights - self.belief.weights).sum()) > STALE

    def _scored(self) -> slice:
        return np.s_[:: 1 + len(self.belief.z) // MOST_SCORED]

    def _shortlist(self, prices: Floats, length: int) -> Integers:
        self._uses_left = SHELF_LIFE
        rows = self._drop_suspended(np.arange(self.size))
        if len(rows) > MOST_SCREENED:
            rows = rows[self._lottery(1 / prices[rows], MOST_SCREENED)]
        while len(rows) > length:
            draws = _draws(len(rows))
            # A few draws say little about a target, so the total gain counts for more.
            rates = self.survey(rows, draws, CURIOSITY + 3 / draws) / prices[rows]
            keep = len(rows) // 8 if len(rows) > 16 * length else length
            # The best are all neighbours, so most places go by a lottery that favours the good.
            rates[np.argsort(-rates.astype(np.float32), kind="stable")[: keep // 4]] = np.inf
            rows = rows[self._lottery(rates, keep)]
        if self._plan is not None:
            rates = (self._plan.gains() / prices[self._plan.rows]).astype(np.float32)
            rows = np.concatenate([rows, self._plan.rows[np.argsort(-rates, kind="stable")[:4]]])
        return np.unique(rows)

    def _lottery(self, rates: Floats, places: int) -> Integers:
        tickets = 3 * np.log(rates + 1e-300) + self.rng.gumbel(size=len(rates))
        return np.sort(np.argpartition(-tickets, places)[:places])

    def _forecast(self, rows: Integers, theta: Floats) -> Forecast:
        table = {name: column[rows] for name, column in self.columns.items()}
        prediction = Forward(self.belief.record.model, table).predict_at(theta)
        targets = self.target.at(theta) if self.target else None
        include_sd = self._include_sd and is_sd_informative(prediction, self._has_noise_parameters)
        return Forecast(prediction, targets, include_sd)

    def _covariances(self, rows: Integers, theta: Floats, group: int) -> Floats:
        equal = np.full(len(theta), 1 / len(theta))
        return self._forecast(rows, theta).covariances(
            equal, group * self.outputs, self.noise_scale
        )


def _best(gains: Floats, prices: Floats) -> int:
    """The index of the most gain per cost, or of the lowest cost if there is no gain."""
    rates = gains / prices
    highest = rates.max()
    if highest == 0:
        return int(prices.argmin())
    return int((rates / highest).round(7).argmax())  # rounding must not settle ties


def _draws(candidates: int) -> int:
    return min(max(SCREEN_WORK // (1 + candidates), LEAST_DRAWS), MOST_DRAWS)
