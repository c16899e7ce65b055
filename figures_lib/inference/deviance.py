"""Tail probabilities of the deviance of counts, valid however small the counts are.

The χ² approximation fails for small counts, and above all for binary outcomes. Chernoff's bound,
log P(D ≥ d) ≤ log E exp(λD) − λd, needs only each count's own distribution.
"""

import numpy as np
from scipy.special import gammaln, kl_div, xlog1py, xlogy

from .._checks import Floats

MAX_SMALL_MEAN = 20  # above it, one count's deviance is a scaled χ² variable
MAX_SMALL_COUNT = 64  # a small mean exceeds it with a probability below 1e-14
EXPONENTS = np.array([0.01, 0.025, 0.05, 0.1, 0.17, 0.25, 0.33, 0.4, 0.45, 0.48])  # λ
TINY = 1e-300


def compute_deviance(counts: Floats, mean: Floats, trials: Floats | None) -> Floats:
    """Twice the log-likelihood ratio of the saturated fit. `trials` is None for Poisson counts."""
    half = kl_div(counts, np.maximum(mean, TINY))
    if trials is not None:
        half += kl_div(trials - counts, np.maximum(trials - mean, TINY))
    return np.asarray(2 * np.maximum(half, 0))


def bound_deviance_tail(deviance: float, mean: Floats, trials: Floats | None) -> float:
    """An upper bound on the probability that independent counts reach this total deviance."""
    if trials is not None:
        mean = np.minimum(mean, trials - mean).clip(0)  # successes and failures are symmetric
    is_small = mean <= MAX_SMALL_MEAN
    large_mean = mean[~is_small]
    chance = 0 if trials is None else large_mean / trials[~is_small]
    bartlett_factor = 1 + (1 / (1 - chance) - chance) / (6 * large_mean)
    log_mgf = -np.log1p(-2 * np.outer(EXPONENTS, bartlett_factor)).sum(axis=1) / 2
    if is_small.any():
        log_mgf += _sum_log_mgf(mean[is_small], None if trials is None else trials[is_small])
    return float(np.exp(min((log_mgf - EXPONENTS * deviance).min(), 0)))


def _sum_log_mgf(mean: Floats, trials: Floats | None) -> Floats:
    """Σ log E exp(λ deviance) for each λ, by summing over each count's values."""
    if trials is None:
        mean, multiplicity = np.unique(mean, return_counts=True)
        counts = np.arange(MAX_SMALL_COUNT + 1.0)[:, None]
        log_pmf = xlogy(counts, mean) - mean - gammaln(counts + 1)
    else:
        (mean, trials), multiplicity = np.unique([mean, trials], axis=1, return_counts=True)
        values = np.arange(min(MAX_SMALL_COUNT, trials.max()) + 1.0)[:, None]
        counts, chance = np.minimum(values, trials), mean / trials
        log_pmf = gammaln(trials + 1) - gammaln(counts + 1) - gammaln(trials - counts + 1)
        log_pmf += xlogy(counts, chance) + xlog1py(trials - counts, -chance)
        log_pmf[values > trials] = -np.inf
    deviance = compute_deviance(counts, mean, trials)
    mgfs = [np.exp(log_pmf + exponent * deviance).sum(axis=0) for exponent in EXPONENTS]
    return np.asarray(np.log(mgfs) @ multiplicity)
