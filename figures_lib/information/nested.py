"""Nested Monte Carlo on stored predictions: two bounds on EIG from one pass (chapter 8).

The evidence of each simulated reading is estimated by its mean likelihood over the inner samples.
That gives an estimate of EIG which is too high on average. Counting the sample that produced the
reading as one more inner sample gives one that is too low on average.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from .._checks import Floats, Seed, finite, require, shaped
from ..inference.noise import IndependentNoise
from .estimate import Estimate
from .tiles import Tile, row_blocks, safe_precision, shifted_tile, tiles


@dataclass(frozen=True)
class Bounds:
    """Two estimates between whose averages the EIG lies.

    Attributes
    ----------
    lower, upper : Estimate
        Each `stderr` covers the outer samples. The gap between the two limits the error from the
        inner ones, so report the whole range from the lower to the upper, with their errors.
    lower_gradient, upper_gradient : numpy.ndarray or None
        Their derivatives with respect to the weights, if these were asked for.
    """

    lower: Estimate
    upper: Estimate
    lower_gradient: Floats | None = field(default=None, repr=False)
    upper_gradient: Floats | None = field(default=None, repr=False)


def nested_monte_carlo(
    outer: ArrayLike,
    inner: ArrayLike,
    noise_sd: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    gradient: bool = False,
    rng: Seed = 0,
) -> Bounds:
    r"""Bounds on EIG, from predictions at two independent sets of draws from the prior.

    The upper one is the mean over $m$ of $\log p(y_m \mid \theta_m) - \log \frac1N \sum_n
    p(y_m \mid \theta_n)$. The lower one adds $\theta_m$ to the inner average, and cannot exceed
    $\log(N + 1)$. If they are far apart, neither is near the truth. See chapter 8.

    Parameters
    ----------
    outer
        Noise-free predictions of `k` readings, of shape `(M, k)`.
    inner
        The same for other draws, of shape `(N, k)`.
    noise_sd
        The standard deviation of the Gaussian noise: one number, or one for each reading.
    weights
        The effort spent on each reading. Weight $w$ divides its noise variance by $w$.
    gradient
        Whether to differentiate both estimates with respect to the weights, with the random
        numbers held fixed. At a weight of 0, the term that would be infinite is replaced by its
        expected value.

    Examples
    --------
    >>> outer, inner = np.random.default_rng(0).normal(size=(2, 4000, 1))
    >>> bounds = nested_monte_carlo(outer, inner, noise_sd=0.5, rng=0)
    >>> print(f"{bounds.lower.value:.1f} to {bounds.upper.value:.1f}; exactly {np.log(5) / 2:.2f}")
    0.8 to 0.8; exactly 0.80
    """
    outer, inner = whiten(outer, inner, noise_sd)
    effort = np.ones(outer.shape[1]) if weights is None else finite("weights", weights)
    shaped("weights", effort, outer.shape[1:], "one for each reading")
    require("weights", effort, effort >= 0, "not be negative")
    noise, root = own_generator(rng).standard_normal(outer.shape), np.sqrt(effort)
    found = one_pass(outer * root, inner * root, noise, inner if gradient else None)
    if not gradient:
        return found.bounds
    return Bounds(
        found.bounds.lower, found.bounds.upper, *_gradients(outer, inner, noise, root, found)
    )


def own_generator(rng: Seed) -> np.random.Generator:
    """A generator whose noise is independent of predictions that were drawn with the same seed."""
    return np.random.default_rng(np.random.default_rng(rng).integers(2**63))


def whiten(outer: ArrayLike, inner: ArrayLike, noise_sd: ArrayLike) -> tuple[Floats, Floats]:
    """Checked predictions, centred and in units of their noise."""
    outer, inner = finite("outer", outer), finite("inner", inner)
    if outer.ndim != 2 or len(outer) < 2 or outer.size == 0:
        raise ValueError(f"outer must have shape (M, K) with M ≥ 2, but has shape {outer.shape}")
    if inner.shape[1:] != outer.shape[1:] or len(inner) == 0:
        raise ValueError(f"inner must have shape (N, {outer.shape[1]}), not {inner.shape}")
    start = slice(min(len(outer), len(inner), 100))
    if np.array_equal(outer[start], inner[start]) and np.ptp(outer[start], axis=0).any():
        raise ValueError("outer and inner must come from different draws, or neither is a bound")
    sd, centre = IndependentNoise(noise_sd, outer.shape[1]).sd, inner.mean(axis=0)
    for each in (outer, inner):
        each -= centre
        each /= sd
    return outer, inner


class Pass(NamedTuple):
    """What one pass over all the pairs leaves. A first axis of two is for (lower, upper)."""

    bounds: Bounds
    shares: Floats  # (2, M): the part of the evidence that the inner samples supply
    means: Floats  # (M, j): the mean of `tracked` over them, weighted by likelihood
    usage: Floats  # (2, N): each inner sample's posterior weight, summed over the outer ones


def one_pass(outer: Floats, inner: Floats, noise: Floats, tracked: Floats | None = None) -> Pass:
    """Both bounds, for readings `outer + noise`, and with `tracked` what a gradient needs."""
    M, N = len(outer), len(inner)
    summed = np.empty((N, 0)) if tracked is None else tracked
    log_sums, means = np.empty(M), np.empty((M, summed.shape[1]))
    shares, usage = np.ones((2, M)), np.zeros((2, N))
    for tile in _ratio_tiles(outer + noise, inner, noise, summed):
        log_sums[tile.rows] = tile.log_sum
        if tracked is not None:
            means[tile.rows], shares[0, tile.rows] = tile.means, expit(tile.log_sum)
            usage += (shares[:, tile.rows] / tile.total).astype(tile.weights.dtype) @ tile.weights
    lower, upper = (
        Estimate(float(terms.mean()), float(terms.std(ddof=1) / np.sqrt(M)), "nested Monte Carlo")
        for terms in (np.log(N + 1) - np.logaddexp(log_sums, 0), np.log(N) - log_sums)
    )
    return Pass(Bounds(lower, upper), shares, means, usage)


def _gradients(outer: Floats, inner: Floats, noise: Floats, root: Floats, found: Pass) -> Floats:
    """With Δ = outer − inner, a log ratio is −(w Δ² + 2 √w Δ ε) / 2, summed over the readings."""
    _, shares, means, usage = found
    miss, inner_squares = outer - means, usage @ inner**2
    squares = shares @ (outer * (miss - means)) + inner_squares
    cross = shares @ (miss * noise) / np.where(root > 0, root, 1)
    expected_cross = shares @ means**2 - inner_squares  # by Stein's lemma: minus a variance
    return np.asarray((squares + np.where(root > 0, cross, expected_cross)) / (2 * len(outer)))


def _ratio_tiles(y: Floats, inner: Floats, noise: Floats, summed: Floats) -> Iterator[Tile]:
    true_misfit = np.einsum("mk,mk->m", noise, noise) / 2
    left = np.c_[y, np.ones(len(y)), true_misfit - np.einsum("mk,mk->m", y, y) / 2]
    right = np.c_[inner, -np.einsum("nk,nk->n", inner, inner) / 2, np.ones(len(inner))]
    if precision := safe_precision(left, right):
        yield from tiles(left, right, summed, precision)
        return
    # The noise is so small that expanding the square would cancel every digit.
    from scipy.spatial.distance import cdist

    summed = np.c_[summed, np.ones(len(inner))]
    for rows in row_blocks(len(y), len(inner)):
        logs = true_misfit[rows, None] - cdist(y[rows], inner, "sqeuclidean") / 2
        yield shifted_tile(rows, logs, summed)
