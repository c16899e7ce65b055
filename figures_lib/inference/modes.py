"""Climb to the peaks of many posteriors at once, and measure their curvature (chapters 3, 8)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._checks import Floats
from .likelihood import Prediction
from .model import Forward
from .prior import Prior

DIFFERENCE_STEP = 1e-6


class Modes(NamedTuple):
    z: Floats  # (n, d)
    log_density: Floats  # of the likelihood times exp(−|z|²/2)
    precision: Floats  # (n, free, free)


def with_neighbours(z: Floats, prior: Prior, free: NDArray[np.bool_]) -> Floats:
    """Each row of z, and then a small step from it along each free, continuous coordinate."""
    steps = DIFFERENCE_STEP * np.eye(prior.size)[free] * ~prior.discrete
    return np.asarray(z[:, None] + np.vstack([np.zeros(prior.size), steps]))


def linearise(forward: Forward, z: Floats, free: NDArray[np.bool_]) -> tuple[Prediction, Floats]:
    """The prediction, and a matrix J, (n, free, j), for which J Jᵀ is the Fisher information."""
    around = forward.predict(with_neighbours(z, forward.prior, free))
    here, moved = around.at(np.s_[:, :1]), around.at(np.s_[:, 1:])
    change = moved.mean - here.mean
    if np.any(forward.family.sd_varies):
        widening = np.sqrt(2) * (moved.sd - here.sd) * forward.family.sd_varies
        change = np.concatenate([change / here.sd, widening / here.sd], axis=-1)
    else:
        change /= here.sd
    return here.at(np.s_[:, 0]), change / DIFFERENCE_STEP


def precision_from(jacobian: Floats, before: Floats | None = None) -> Floats:
    """What these readings add to the precision `before`, which is the prior's by default."""
    precision = jacobian @ jacobian.mT + (np.eye(jacobian.shape[-2]) if before is None else before)
    np.einsum("...ii->...i", precision)[:] *= 1 + 1e-13  # keeps rounding from swamping the prior
    return np.asarray(precision)


def compute_score(y: Floats, prediction: Prediction, jacobian: Floats) -> Floats:
    """The gradient of the log-likelihood, from the results of `linearise`."""
    residual = (y - prediction.mean) / prediction.sd
    if jacobian.shape[-1] > residual.shape[-1]:
        residual = np.hstack([residual, (residual**2 - 1) / np.sqrt(2)])
    return np.asarray((jacobian @ residual[..., None])[..., 0])


def climb(
    forward: Forward, y: Floats, z: Floats, free: NDArray[np.bool_], steps: int, reach: float
) -> Modes:
    """Levenberg–Marquardt from each row of z, for the readings in the same row of y.

    Only the `free` coordinates move, and they stay within ±reach.
    """

    def log_density(y: Floats, z: Floats, prediction: Prediction) -> Floats:
        return forward.family.log_likelihood(y, prediction) - (z[:, free] ** 2).sum(axis=1) / 2

    z, size = z.copy(), int(free.sum())
    height, precision = np.empty(len(z)), np.empty((len(z), size, size))
    damping, active = np.zeros(len(z)), np.arange(len(z))
    for remaining in range(steps, -1, -1):
        here, readings = z[active], y[active]
        prediction, jacobian = linearise(forward, here, free)
        height[active] = log_density(readings, here, prediction)
        precision[active] = curvature = precision_from(jacobian)
        score = compute_score(readings, prediction, jacobian)
        slope = score - (here * ~forward.prior.discrete)[:, free]
        damped = curvature + damping[active, None, None] * np.eye(size)
        step = np.linalg.solve(damped, slope[..., None])[..., 0]

        promise = (step * slope).sum(axis=1)
        going = promise > 2e-3
        if remaining == 0 or not going.any():
            break
        active, step, promise = active[going], step[going], promise[going]
        trial = z[active]
        trial[:, free] += step / np.maximum(1, abs(step).max(axis=1, keepdims=True) / 2)
        trial = trial.clip(-reach, reach)
        gain = log_density(y[active], trial, forward.predict(trial)) - height[active]
        z[active[gain > 0]] = trial[gain > 0]
        # After a poor step, add as much damping as would have halved it.
        halving = promise / (step**2).sum(axis=1)
        damping[active] = np.where(
            gain > 0.05 * promise, damping[active] / 5, damping[active] + halving
        )
    return Modes(z, height, precision)


def log_masses(z: Floats, log_density: Floats, root: Floats) -> Floats:
    """Laplace's estimate of the mass of each mode in a set, and −inf for one found before.

    The modes of a set run along the second axis, and root @ rootᵀ is their precision.
    """
    apart = (z[:, None] - z[:, :, None]) @ root
    near = (apart**2).sum(axis=-1) < 0.5
    rank = np.argsort(np.argsort(-log_density, axis=1), axis=1)
    repeated = (near & (rank[:, :, None] < rank[:, None])).any(axis=1)
    return np.where(repeated, -np.inf, log_density - log_det(root))


def log_det(triangles: Floats) -> Floats:
    return np.asarray(np.log(np.einsum("...ii->...i", triangles)).sum(axis=-1))


def with_fixed_signs(axes: Floats) -> Floats:
    """The signs that LAPACK gives these rows differ between processors."""
    return np.asarray(axes * np.sign(axes @ np.sqrt(np.arange(2, axes.shape[1] + 2)))[:, None])
