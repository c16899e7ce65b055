"""How readings scatter about their predictions: Gaussian, Poisson or binomial (chapter 3).

Readings run along the last axis. Each family can also write its log-likelihood as a dot product
of numbers that depend on the readings with numbers that depend on the prediction, up to a term
in the readings alone. All pairs of the two are then one matrix product (chapter 8).
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import betaincc, gammaln, kl_div, ndtr, pdtr

from .._checks import Floats
from .deviance import TINY, compute_deviance


class Prediction(NamedTuple):
    """The mean of each reading, and its standard deviation, in an array of the same shape."""

    mean: Floats
    sd: Floats

    def at(self, index: Any) -> "Prediction":
        return Prediction(self.mean[index], self.sd[index])


class Family(Protocol):
    @property
    def counts(self) -> Any:
        """Whether the readings are whole numbers: one answer, or one for each reading."""

    @property
    def sd_varies(self) -> Any:
        """Whether the sd is a separate source of information about the parameters."""

    def sample(self, prediction: Prediction, normals: Floats) -> Floats: ...

    def log_likelihood(self, y: Floats, prediction: Prediction) -> Floats: ...

    def factors(self, y: Floats, prediction: Prediction) -> tuple[Floats, Floats]:
        """For y (m, k) and predictions (n, k): left (m, j) and right (n, j)."""

    def compute_residuals(self, y: Floats, prediction: Prediction) -> Floats:
        """Deviance residuals: for any family, |r| > t has a probability below 2 exp(−t²/2)."""


class Repeatable(Family, Protocol):
    """What sequential methods need as well."""

    def pooled(self, n: Floats, mean: Floats, scatter: Floats, prediction: Prediction) -> Floats:
        """The log-likelihood, up to a constant, of `n` readings with this mean and scatter."""

    def divergence(self, one: Prediction, other: Prediction) -> Floats:
        """The Kullback–Leibler divergence of the readings under `one` from those under `other`."""


class Normal:
    counts = False

    def __init__(self, sd_varies: bool) -> None:
        self.sd_varies = sd_varies

    def sample(self, prediction: Prediction, normals: Floats) -> Floats:
        return prediction.mean + prediction.sd * normals

    def compute_residuals(self, y: Floats, prediction: Prediction) -> Floats:
        return (y - prediction.mean) / prediction.sd

    def log_likelihood(self, y: Floats, prediction: Prediction) -> Floats:
        miss = (y - prediction.mean) / prediction.sd
        sd = prediction.sd if self.sd_varies else prediction.sd[(0,) * (prediction.sd.ndim - 1)]
        squares = np.einsum("...k,...k->...", miss, miss)
        return np.asarray(-squares / 2 - np.log(np.sqrt(2 * np.pi) * sd).sum(axis=-1))

    def divergence(self, one: Prediction, other: Prediction) -> Floats:
        ratio, shift = (one.sd / other.sd) ** 2, (one.mean - other.mean) / other.sd
        return np.asarray((ratio - 1 - np.log(ratio) + shift**2).sum(axis=-1) / 2)

    def pooled(self, n: Floats, mean: Floats, scatter: Floats, prediction: Prediction) -> Floats:
        squares = (scatter + n * (mean - prediction.mean) ** 2) / prediction.sd**2
        return np.asarray(-squares.sum(axis=-1) / 2 - np.log(prediction.sd) @ n)

    def factors(self, y: Floats, prediction: Prediction) -> tuple[Floats, Floats]:
        # Centring keeps the terms small, and so limits what cancels between them.
        centre, sd = prediction.mean.mean(axis=0), prediction.sd
        y, mean = y - centre, (prediction.mean - centre) / sd
        offset = -(mean**2).sum(axis=1) / 2
        if not self.sd_varies:
            return np.c_[y / sd[0], np.ones(len(y))], np.c_[mean, offset]
        offset -= np.log(sd / sd[0]).sum(axis=1)
        return np.c_[y, y**2, np.ones(len(y))], np.c_[mean / sd, -0.5 / sd**2, offset]


class Poisson:
    counts, sd_varies = True, False

    def sample(self, prediction: Prediction, normals: Floats) -> Floats:
        return _count_quantile(lambda y: pdtr(y, prediction.mean), prediction, normals, np.inf)

    def compute_residuals(self, y: Floats, prediction: Prediction) -> Floats:
        return _compute_count_residuals(y, prediction.mean, None)

    def log_likelihood(self, y: Floats, prediction: Prediction) -> Floats:
        terms = y * np.log(np.maximum(prediction.mean, TINY)) - prediction.mean - gammaln(y + 1)
        return np.asarray(terms.sum(axis=-1))

    def divergence(self, one: Prediction, other: Prediction) -> Floats:
        return _count_divergence(one.mean, other.mean)

    def pooled(self, n: Floats, mean: Floats, scatter: Floats, prediction: Prediction) -> Floats:
        ratio = np.maximum(prediction.mean, TINY) / np.maximum(mean, 1)  # keeps the terms small
        return np.asarray((mean * np.log(ratio) - (prediction.mean - mean)) @ n)

    def factors(self, y: Floats, prediction: Prediction) -> tuple[Floats, Floats]:
        centre = np.maximum(prediction.mean.mean(axis=0), TINY)
        log_rate = np.log(np.maximum(prediction.mean, TINY) / centre)
        offset = log_rate @ centre - (prediction.mean - centre).sum(axis=1)
        return np.c_[y - centre, np.ones(len(y))], np.c_[log_rate, offset]


class Binomial:
    counts, sd_varies = True, False

    def __init__(self, trials: Floats) -> None:
        self.trials = trials

    def sample(self, prediction: Prediction, normals: Floats) -> Floats:
        chance, n = prediction.mean / self.trials, self.trials

        def cdf(y: Floats) -> Floats:
            return np.asarray(np.where(y < n, betaincc(y + 1, np.maximum(n - y, 1), chance), 1))

        return _count_quantile(cdf, prediction, normals, n)

    def compute_residuals(self, y: Floats, prediction: Prediction) -> Floats:
        return _compute_count_residuals(y, prediction.mean, self.trials)

    def log_likelihood(self, y: Floats, prediction: Prediction) -> Floats:
        n = self.trials
        success, failure = self._log_chances(prediction)
        ways = gammaln(n + 1) - gammaln(y + 1) - gammaln(n - y + 1)
        return np.asarray((ways + y * success + (n - y) * failure).sum(axis=-1))

    def divergence(self, one: Prediction, other: Prediction) -> Floats:
        failures = _count_divergence(self.trials - one.mean, self.trials - other.mean)
        return _count_divergence(one.mean, other.mean) + failures

    def pooled(self, n: Floats, mean: Floats, scatter: Floats, prediction: Prediction) -> Floats:
        success, failure = self._log_chances(prediction)
        return np.asarray(success @ (n * mean) + failure @ (n * (self.trials - mean)))

    def factors(self, y: Floats, prediction: Prediction) -> tuple[Floats, Floats]:
        return np.c_[y, self.trials - y], np.hstack(self._log_chances(prediction))

    def _log_chances(self, prediction: Prediction) -> tuple[Floats, Floats]:
        chance = prediction.mean / self.trials
        return np.log(np.maximum(chance, TINY)), np.log(np.maximum(1 - chance, TINY))


def evaluate_log_likelihood(log_likelihood: Callable[..., Floats], *arguments: Any) -> Floats:
    """Call `log_likelihood`, and give −inf for each sample whose prediction overflows in it.

    A NaN prediction is refused earlier, so any NaN here comes from arithmetic on an infinity.
    """
    with np.errstate(all="ignore"):
        return np.asarray(np.fmax(log_likelihood(*arguments), -np.inf))


def _compute_count_residuals(y: Floats, mean: Floats, trials: Floats | None) -> Floats:
    return np.asarray(np.copysign(np.sqrt(compute_deviance(y, mean, trials)), y - mean))


def _count_divergence(one: Floats, other: Floats) -> Floats:
    return np.asarray(kl_div(one, np.maximum(other, 1e-200)).clip(0).sum(axis=-1))


def _count_quantile(
    cdf: Callable[[Floats], Floats], prediction: Prediction, normals: Floats, most: Any
) -> Floats:
    """Invert the cdf, so that nearby designs get nearby counts from the same random numbers."""
    level = ndtr(normals)
    y: Floats = np.clip(np.round(prediction.mean + prediction.sd * normals), 0, most)
    while (low := cdf(y) < level).any():
        y += low
    while (high := (y > 0) & (cdf(np.maximum(y - 1, 0)) >= level)).any():
        y -= high
    return y
