"""Maximise one posterior from many starts, along thin curved ridges if need be (chapter 3).

This is Levenberg–Marquardt with a second-order correction: a straight step leaves a curved ridge,
so the part of the prediction's change that was not linear is undone before the step is judged.
`modes.climb` is the cheaper, looser search that an EIG runs for thousands of observations.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._checks import Floats, Integers
from .likelihood import Prediction, evaluate_log_likelihood
from .model import Forward
from .modes import DIFFERENCE_STEP, Modes, compute_score, linearise, precision_from, with_neighbours

MAX_ITERATIONS = 300
MAX_CORRECTIONS = 3
MAX_STEP = 2  # prior standard deviations
LATENT_LIMIT = 30  # prior standard deviations; beyond this, probabilities underflow
MIN_LOG_LIKELIHOOD = -1e100  # below this, products of derivatives may overflow
# Tolerances on the squared distance to the mode, in posterior standard deviations.
TIGHT_TOLERANCE = 1e-7
LOOSE_TOLERANCE = 2e-3
STALL_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Objective:
    """The log posterior at latent coordinates z, up to a constant.

    It is a density over z, or over the parameters themselves if `over_parameters`.
    """

    forward: Forward
    y: Floats
    over_parameters: bool = False

    def evaluate(self, z: Floats) -> tuple[Floats, Prediction]:
        prediction = self.forward.predict(z, allow_infinite=True)
        return self.evaluate_prediction(z, prediction), prediction

    def evaluate_prediction(self, z: Floats, prediction: Prediction) -> Floats:
        family = self.forward.family
        log_likelihood = evaluate_log_likelihood(family.log_likelihood, self.y, prediction)
        return log_likelihood + self._compute_log_prior(z)

    def compute_prior_gradient(self, z: Floats) -> Floats:
        prior = self.forward.prior
        if not self.over_parameters:
            return -z * ~prior.discrete
        points = with_neighbours(z, prior, np.ones(prior.size, dtype=bool))
        values = self._compute_log_prior(points.reshape(-1, prior.size)).reshape(len(z), -1)
        with np.errstate(invalid="ignore"):  # the density may be infinite at its support's edge
            gradient = (values[:, 1:] - values[:, :1]) / DIFFERENCE_STEP
        return np.where(np.isfinite(gradient), gradient, 0)

    def is_good_fit(self, theta: Floats) -> bool:
        """Whether χ² at these parameters is within four sds of its expected value."""
        count = len(self.y)
        with np.errstate(over="ignore"):
            chi_squared = (self.forward.misses_at(self.y, theta) ** 2).sum()
        return bool(chi_squared < count + 4 * np.sqrt(2 * count))

    def _compute_log_prior(self, z: Floats) -> Floats:
        prior = self.forward.prior
        if self.over_parameters:
            return prior.logpdf(prior.from_normal(z)).clip(max=-MIN_LOG_LIKELIHOOD)
        return np.asarray(-(z**2).sum(axis=1) / 2)


class LocalModel(NamedTuple):
    """The linearisation at each point, and the matrix that turns a gradient into a step."""

    z: Floats
    mean: Floats
    sd: Floats
    jacobian: Floats
    solver: Floats

    def select(self, rows: Integers | NDArray[np.bool_]) -> "LocalModel":
        return LocalModel(*(each[rows] for each in self))


def compute_log_posterior(forward: Forward, y: Floats, theta: Floats) -> Floats:
    """log p(θ) p(y | θ). The model is not run outside the prior's support."""
    density = forward.prior.logpdf(theta)
    inside = np.isfinite(density)
    density[~inside] = -np.inf
    if inside.any():
        density[inside] += forward.log_likelihood_at(y, theta[inside])
    return density


def maximise(
    objective: Objective,
    z: Floats,
    *,
    held: Floats | None = None,
    tolerance: float = TIGHT_TOLERANCE,
    iterations: int = MAX_ITERATIONS,
) -> Modes:
    """Ascend from each row of z, at right angles to the same row of `held`, if that is given.

    A start at which the model overflows is returned as it is, with a log density of −inf.
    """
    forward = objective.forward
    z = z.copy()
    identity = np.eye(z.shape[1])
    free = np.ones(z.shape[1], dtype=bool)
    log_density = objective.evaluate(z)[0]
    log_density[log_density < MIN_LOG_LIKELIHOOD] = -np.inf
    precision = np.tile(identity, (len(z), 1, 1))
    damping = np.zeros(len(z))
    active = np.flatnonzero(log_density > -np.inf)
    for remaining in range(iterations, -1, -1):
        if len(active) == 0:
            break
        prediction, jacobian = linearise(forward, z[active], free)
        precision[active] = precision_from(jacobian)
        gradient = compute_score(objective.y, prediction, jacobian)
        gradient += objective.compute_prior_gradient(z[active])
        damped = precision[active] + damping[active, None, None] * identity
        solver = invert_precision(damped, None if held is None else held[active])
        step = _multiply(solver, gradient)
        decrement = (step * gradient).sum(axis=1)

        # Only the highest modes need precision. A damped step understates the distance left.
        deficit = log_density.max() - log_density[active]
        threshold = np.minimum(
            tolerance + LOOSE_TOLERANCE * deficit, max(tolerance, LOOSE_TOLERANCE)
        )
        threshold = np.maximum(threshold / (1 + damping[active]), STALL_TOLERANCE)
        moving = decrement > threshold
        if remaining == 0 or not moving.any():
            break
        local = LocalModel(z[active], *prediction, jacobian, solver).select(moving)
        active = active[moving]
        step = step[moving]
        decrement = decrement[moving]

        scale = 1 / np.maximum(1, abs(step).max(axis=1) / MAX_STEP)
        goal = log_density[active] + 0.1 * scale * decrement
        trial, trial_density = _take_step(objective, local, scale[:, None] * step, goal)
        improved = trial_density > log_density[active]
        z[active[improved]] = trial[improved]
        log_density[active[improved]] = trial_density[improved]
        # After a poor step, add as much damping as would have halved it.
        raised = damping[active] + decrement / (scale * (step**2).sum(axis=1))
        damping[active] = np.where(trial_density > goal, damping[active] / 5, raised)
    return Modes(z, log_density, precision)


def _take_step(
    objective: Objective, local: LocalModel, step: Floats, goal: Floats
) -> tuple[Floats, Floats]:
    """The new points and their log densities. Steps that fall short of `goal` are corrected."""
    trial = (local.z + step).clip(-LATENT_LIMIT, LATENT_LIMIT)
    log_density, prediction = objective.evaluate(trial)
    rows = np.arange(len(step))
    mean = prediction.mean
    helped = log_density > MIN_LOG_LIKELIHOOD
    for _ in range(MAX_CORRECTIONS):
        is_short = helped & (log_density[rows] <= goal[rows])
        if not is_short.any():
            break
        rows = rows[is_short]
        here = local.select(rows)
        jacobian = here.jacobian[..., : mean.shape[1]]
        defect = (mean[is_short] - here.mean) / here.sd - _multiply(jacobian.mT, step[rows])
        correction = _multiply(here.solver, _multiply(jacobian, defect))
        # A second-order term that exceeds the first means nothing.
        limit = abs(step[rows]).max(axis=1, keepdims=True)
        correction /= np.maximum(1, abs(correction).max(axis=1, keepdims=True) / limit)
        corrected = (trial[rows] - correction).clip(-LATENT_LIMIT, LATENT_LIMIT)
        corrected_density, prediction = objective.evaluate(corrected)
        mean = prediction.mean
        helped = corrected_density > log_density[rows]
        trial[rows[helped]] = corrected[helped]
        log_density[rows[helped]] = corrected_density[helped]
    return trial, log_density


def invert_precision(precision: Floats, held: Floats | None) -> Floats:
    """The covariance, conditional on no displacement along `held`."""
    covariance = np.linalg.inv(precision)
    if held is None:
        return covariance
    column = _multiply(covariance, held)
    variance = (column * held).sum(axis=1)
    return np.asarray(covariance - column[:, :, None] * column[:, None] / variance[:, None, None])


def _multiply(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray((matrices @ vectors[..., None])[..., 0])
