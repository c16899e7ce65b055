"""Minimise a smooth function over shares that are positive and add up to 1."""

from collections.abc import Callable

import numpy as np

from .._checks import Floats, Integers

MIN_SHORTFALL = 0.5  # runs; a smaller quota may be part of one that neighbours share


def best_shares(
    loss_and_gradient: Callable[[Floats], tuple[float, Floats]], size: int, steps: int, ftol: float
) -> Floats:
    """Writing the shares as s² / |s|² removes the constraints, and lets one reach 0 smoothly."""
    from scipy.optimize import minimize  # slow to load, so not loaded with the package

    def unconstrained(s: Floats) -> tuple[float, Floats]:
        shares = s**2 / (s @ s)
        loss, gradient = loss_and_gradient(shares)
        return loss, 2 * s / (s @ s) * (gradient - gradient @ shares)

    options = {"maxfun": steps, "maxiter": steps, "ftol": ftol, "gtol": 0, "maxcor": 20}
    s = minimize(
        unconstrained, np.full(size, size**-0.5), jac=True, method="L-BFGS-B", options=options
    ).x
    return np.asarray(s**2 / (s @ s))


def round_to_runs(weights: Floats, n: int) -> Integers:
    """Lay the weights end to end, cut them into n equal parts, and give each part's run to the
    candidate that fills most of it. A share that is split among neighbours is then not lost.
    """
    ends = weights.cumsum() / weights.sum() * n
    cuts = np.union1d(ends[ends < n], np.arange(n + 1))
    part, length = cuts[:-1].astype(int), np.diff(cuts)
    longest = np.lexsort((-length, part))[np.searchsorted(part, np.arange(n))]
    rows = np.searchsorted(ends[:-1], cuts[longest] + length[longest] / 2)
    return _restore_omitted(rows, weights / weights.sum() * n)


def _restore_omitted(rows: Integers, quotas: Floats) -> Integers:
    """Move repeated runs to candidates that have none, while that brings both nearer their quotas.

    A quota that straddles a cut can lose both parts, and the design may be singular without it.
    """
    counts = np.bincount(rows, minlength=len(quotas))
    while True:
        shortfalls = np.where(counts == 0, quotas, 0).round(9)
        excesses = np.where(counts > 1, counts - quotas, -np.inf).round(9)
        if shortfalls.max() <= MIN_SHORTFALL or shortfalls.max() + excesses.max() <= 1:
            return np.repeat(np.arange(len(quotas)), counts)
        counts[shortfalls.argmax()] += 1
        counts[excesses.argmax()] -= 1
