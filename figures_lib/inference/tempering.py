"""How a cloud of particles takes in new data: sequential Monte Carlo (chapter 3).

New data is brought in gradually, by raising its likelihood to a power that climbs from 0 to 1.
Whenever the weights become uneven, the particles are resampled, and Metropolis moves spread the
copies out again without changing the distribution that they follow.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._checks import Floats, Integers, Untrustworthy
from .ascent import LATENT_LIMIT
from .moves import MIN_LOG_LIKELIHOOD, Chains, sum_squares
from .prior import Prior
from .samples import effective_size

# From the parameters to two rows: the log-likelihood of the earlier data, and that of the new.
Likelihoods = Callable[[Floats], Floats]

MAX_STAGES = 500


class Schedule(NamedTuple):
    """The least effective share of the particles, and what moves them after each resampling.

    `move` returns how well the chains mixed, from 0 to 1.
    """

    min_effective_share: float
    move: Callable[[Chains], float]


class Tempered(NamedTuple):
    z: Floats
    log_weights: Floats
    log_likelihoods: Floats
    log_evidence: float
    mixing: float  # the least that `Schedule.move` returned

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return self.z[resample(np.exp(self.log_weights), count, rng)]

    def find_best_particle(self) -> Floats:
        return np.asarray(self.z[(self.log_likelihoods - sum_squares(self.z) / 2).argmax()])


def temper(
    prior: Prior,
    z: Floats,
    log_weights: Floats,
    likelihoods: Likelihoods,
    schedule: Schedule,
    rng: np.random.Generator,
    size: int | None = None,
) -> Tempered:
    """Bring in the second row of `likelihoods`. Any resampling leaves `size` particles."""
    evaluate = bind_prior(prior, likelihoods)
    log_likelihoods = evaluate(z)
    log_evidence, exponent, mixing = 0.0, 0.0, 1.0
    for _ in range(MAX_STAGES):
        share = schedule.min_effective_share
        rise = _largest_rise(log_weights, log_likelihoods[1], 1 - exponent, share)
        log_weights = log_weights + rise * log_likelihoods[1]
        total = log_weights.max() + np.log(np.exp(log_weights - log_weights.max()).sum())
        log_evidence, log_weights = log_evidence + total, log_weights - total
        require_latent_limit(prior, z)
        exponent = 1 if rise == 1 - exponent else exponent + rise
        if exponent < 1 or effective_size(log_weights) < len(z) / 2:
            copies = resample(np.exp(log_weights), size or len(z), rng)
            z, log_likelihoods = z[copies], log_likelihoods[:, copies]
            chains = Chains(z, log_likelihoods, evaluate, exponent, rng)
            mixing = min(mixing, schedule.move(chains))
            log_weights = np.full(len(z), -np.log(len(z)))
        if exponent == 1 and log_likelihoods[1].max() == MIN_LOG_LIKELIHOOD:
            raise Untrustworthy(
                "the likelihood is 0 at every particle, because the model overflows"
            )
        if exponent == 1:
            return Tempered(z, log_weights, log_likelihoods.sum(axis=0), log_evidence, mixing)
    raise Untrustworthy(
        f"tempering reached only the exponent {exponent:.3g} in {MAX_STAGES} stages. Narrow the "
        "prior, or use laplace_posterior"
    )


def temper_from_prior(
    prior: Prior,
    size: int,
    log_likelihood: Callable[[Floats], Floats],
    schedule: Schedule,
    rng: np.random.Generator,
) -> Tempered:
    z = rng.standard_normal((size, prior.size))
    log_weights = np.full(size, -np.log(size))
    return temper(prior, z, log_weights, treat_as_new(log_likelihood), schedule, rng)


def treat_as_new(log_likelihood: Callable[[Floats], Floats]) -> Likelihoods:
    return lambda theta: np.array([np.zeros(len(theta)), log_likelihood(theta)])


def bind_prior(prior: Prior, likelihoods: Likelihoods) -> Callable[[Floats], Floats]:
    """The same two rows as a function of z, with no infinities."""
    return lambda z: np.maximum(likelihoods(prior.from_normal(z)), MIN_LOG_LIKELIHOOD)


def require_latent_limit(prior: Prior, z: Floats) -> None:
    # Probabilities of whole numbers run out of digits much sooner.
    limits = np.where(prior.discrete, 7.5, LATENT_LIMIT - 5)
    exceeded = abs(z).max(axis=0) > limits
    if exceeded.any():
        index = exceeded.argmax()
        raise Untrustworthy(
            f"the posterior of {prior.labels[index]} lies over {limits[index]:g} sd from the "
            "centre of its prior, so y is far from anything that the prior allows. Check the units "
            "of y, the noise and the prior"
        )


def resample(weights: Floats, n: int, rng: np.random.Generator) -> Integers:
    """Systematic resampling: a particle's copies are within one of its expected number."""
    return np.searchsorted(weights.cumsum()[:-1], (np.arange(n) + rng.random()) / n)


def _largest_rise(log_weights: Floats, fit: Floats, most: float, share: float) -> float:
    """How much more of the likelihood the particles can take before they need resampling."""

    def bearable(rise: float) -> bool:
        return effective_size(log_weights + rise * fit) >= share * len(fit)

    if bearable(most):
        return most
    low, high = np.log(min(most, 1e-3 / np.ptp(fit))), np.log(most)
    while high - low > 0.03:
        middle = (low + high) / 2
        low, high = (middle, high) if bearable(np.exp(middle)) else (low, middle)
    return float(np.exp(low))
