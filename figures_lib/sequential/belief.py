"""The learning half of an experiment: particles that take one reading at a time (chapter 12).

Most readings only change the weights. When those grow uneven, the particles are tempered and
moved, as in chapter 3. If the copies cannot get apart, the posterior is in many pieces, and the
cloud is built again from the prior with more particles. If even the largest cloud gets stuck, as on
a thin ridge after the first few precise readings, it is built again when there are more readings.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._checks import Floats, Untrustworthy
from ..inference.likelihood import Family, Prediction
from ..inference.pooled import Pool, Record, Setting
from ..inference.sampler import Sampler
from ..inference.samples import WeightedSamples
from ..inference.tempering import Schedule, Tempered, resample, temper, temper_from_prior
from .readings import FAR, Reading

MIN_TRAVEL, MAX_MOVES = 1.5, 25
SCHEDULE = Schedule(0.4, lambda chains: chains.move_simply(MIN_TRAVEL, MAX_MOVES) / MIN_TRAVEL)
GROWTH, MOST_GROWTH = 4, 16
STUCK = 0.1  # of the distance that copies should travel
MOST_KEPT = 2**22  # predictions
MAX_PREDICTION = 1e120  # stands for an overflow: far beyond any reading, but with a finite square


class Outlook(NamedTuple):
    """Every particle's prediction at one setting, with a column for each output."""

    prediction: Prediction
    family: Family


class Belief:
    weights: Floats
    _log_weights: Floats
    _samples: WeightedSamples | None

    def __init__(self, record: Record, size: int, rng: np.random.Generator) -> None:
        self.record, self.prior, self.rng, self.usual_size = record, record.model._prior, rng, size
        self._rebuild_at = np.inf
        z = rng.standard_normal((size, self.prior.size))
        self._replace(z, np.full(size, -np.log(size)))

    def samples(self) -> WeightedSamples:
        if self._samples is None:
            self._samples = WeightedSamples(self.prior, self.theta, self._log_weights, np.nan)
        return self._samples

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return self.theta[resample(self.weights, n, rng)]

    def outlook(self, setting: Setting) -> Outlook:
        if setting not in self._outlooks:
            forward = self.record.forward([setting])
            if len(self._outlooks) * len(self.z) * forward.size > MOST_KEPT:
                self._outlooks.clear()
            mean, sd = forward.predict_at(self.theta, allow_infinite=True)
            if (overflows := abs(mean) > MAX_PREDICTION).any():
                mean, sd = mean.clip(-MAX_PREDICTION, MAX_PREDICTION), np.where(overflows, 1, sd)
            self._outlooks[setting] = Outlook(Prediction(mean, sd), forward.family)
        return self._outlooks[setting]

    def learn(self, reading: Reading) -> float | None:
        """Take a reading in, and give its mean squared miss; or leave it out, and give None."""
        z, (prediction, family) = self.z, self.outlook(reading.setting)
        misses = reading.misses(prediction, family)
        squares = np.einsum("ij,ij->i", misses, misses)
        logs = (
            squares / -2 if reading.sd is not None else family.log_likelihood(reading.y, prediction)
        )
        if (
            squares.min() > FAR**2
            and (misses.min(0).clip(0) - misses.max(0).clip(max=0)).max() > FAR
        ):
            # Beyond every particle. Tempering could only drag the cloud there, step by step.
            if not self._allowed(reading) or not self._absorb(reading, astray=True):
                return None
        elif not self._reweight(logs) and not self._absorb(reading, astray=False):
            return None
        self.record.add(*reading)
        if len(self.record) >= self._rebuild_at:
            self._rebuild_at = 1.4 * len(self.record)
            score = _total(self.record.pools())
            with suppress(ValueError):  # the model may fail somewhere that the particles have left
                self._rebuild(score, GROWTH * len(self.z), score(self.theta).max())
        if self.z is not z:
            misses = reading.misses(*self.outlook(reading.setting))
            squares = np.einsum("ij,ij->i", misses, misses)
        return float(self.weights @ squares) / len(reading.y)

    def resample_from_prior(self) -> None:
        """Replace the particles with a verified sample, unless the sampler or the model fails."""
        with suppress(Untrustworthy, ValueError):
            self.adopt(self.sample_independently(self.rng))

    def sample_independently(self, rng: np.random.Generator) -> Tempered:
        """The same posterior by `particle_posterior`'s method, which ignores these particles."""
        forward, y = self.record.expand()
        size = min(len(self.z), GROWTH * self.usual_size)
        return Sampler(forward, y, _total(self.record.pools()), rng).sample(size)

    def compute_mean_log_likelihood(self) -> float:
        """Over the posterior, up to a constant."""
        theta = self.draw(64, np.random.default_rng(0))
        return float(_total(self.record.pools())(theta).mean())

    def adopt(self, run: Tempered) -> None:
        self._replace(run.z, run.log_weights)
        self._rebuild_at = np.inf

    def _reweight(self, log_likelihoods: Floats) -> bool:
        log_weights = self._log_weights + log_likelihoods
        log_weights -= log_weights.max()
        weights = np.exp(log_weights)
        total = weights.sum()
        if total**2 < len(weights) / 2 * (weights @ weights):
            return False
        self._log_weights, self.weights, self._samples = log_weights, weights / total, None
        return True

    def _absorb(self, reading: Reading, astray: bool) -> bool:
        alone = Record(self.record.model, self.record.like)
        alone.add(*reading)
        (latest,), pools = alone.pools(), self.record.pools()
        earlier, everything = _total(pools), _total([*pools, latest])

        def likelihoods(theta: Floats) -> Floats:
            return np.array([earlier(theta), latest.log_likelihood(theta)])

        size = len(self.z)
        if astray and self._rebuild(everything, size, everything(self.theta).max()):
            return True
        try:
            smaller = max(self.usual_size, size // 2) if self._calm else size
            new = temper(
                self.prior, self.z, self._log_weights, likelihoods, SCHEDULE, self.rng, smaller
            )
        except Untrustworthy:
            return False
        self._keep(new)
        while not self._calm and len(self.z) < MOST_GROWTH * self.usual_size:
            if not self._rebuild(everything, GROWTH * len(self.z), new.log_likelihoods.max()):
                break
        return True

    def _rebuild(self, score: Callable[[Floats], Floats], size: int, to_beat: float) -> bool:
        """Start from the prior again. The result is kept unless it explains the readings worse."""
        size = min(size, MOST_GROWTH * self.usual_size)
        try:
            new = temper_from_prior(self.prior, size, score, SCHEDULE, self.rng)
        except Untrustworthy:
            return False
        if better := bool(new.log_likelihoods.max() > to_beat - 3 - self.prior.size / 2):
            self._keep(new)
            self._rebuild_at = np.inf if new.mixing > STUCK else self._rebuild_at
        return better

    def _keep(self, new: Tempered) -> None:
        self._replace(new.z, new.log_weights)
        self._calm = new.mixing == 1
        if new.mixing <= STUCK:
            self._rebuild_at = min(self._rebuild_at, 1.4 * (len(self.record) + 1))

    def _replace(self, z: Floats, log_weights: Floats) -> None:
        self.z, self.theta = z, self.prior.from_normal(z)
        self._log_weights, self.weights = log_weights, np.exp(log_weights)
        self._outlooks: dict[Setting, Outlook] = {}
        self._samples = None
        self._calm = True

    def _allowed(self, reading: Reading) -> bool:
        """Whether any parameters that the prior allows come near the reading, by a local search."""
        forward, rng = self.record.forward([reading.setting]), np.random.default_rng(0)
        z = np.vstack([rng.standard_normal((30_000, self.prior.size)), self.z[:1000]])
        # Both the miss and the distance from the prior's centre count, in standard deviations.
        limit = FAR**2 + 2 * len(reading.y) + 2
        for _ in range(20):
            with np.errstate(over="ignore", invalid="ignore"):
                misses = reading.misses(forward.predict(z, allow_infinite=True), forward.family)
                distances = (misses**2).sum(axis=1) + (z**2).sum(axis=1)
            if (distances < limit).any():
                return True
            best = z[np.argsort(distances)[:10]]
            steps = rng.standard_normal((100, *best.shape)) * 10 ** rng.uniform(-7, 0, (100, 10, 1))
            z = np.vstack([best, *(best + steps).clip(-FAR, FAR)])
        return False


def _total(pools: list[Pool]) -> Callable[[Floats], Floats]:
    return lambda theta: sum((p.log_likelihood(theta) for p in pools), np.zeros(len(theta)))
