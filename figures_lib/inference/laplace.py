"""Laplace's method: a Gaussian fitted to the peak of the posterior (chapter 3)."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from .._checks import Floats, Seed, Untrustworthy
from .ascent import Objective, compute_log_posterior, maximise
from .fit import describe_lack_of_fit, describe_prior_conflict, warn_of_misfit
from .function import Table
from .gaussian import Gaussian
from .marginals import estimate_marginal_moments
from .model import Forward, Model
from .modes import Modes, log_masses

STARTS = (64, 1024)
STEP = 0.02  # of a posterior standard deviation, for finite differences
MAX_HALVINGS = 8  # of that step
MAX_NEWTON_STEPS = 50
CURVATURE_TOLERANCE = 0.05  # relative
# How far a marginal may be from the Gaussian: its mean, in the larger of the sds, and its sd.
MAX_SHIFT = 0.9
MAX_SD_RATIO = 2.0
ADVICE = "A Gaussian would misdescribe this posterior; use particle_posterior or grid_posterior"


def laplace_posterior(model: Model, design: Table, y: ArrayLike, *, rng: Seed = 0) -> Gaussian:
    r"""The Gaussian $\mathcal{N}(\hat\theta, H^{-1})$, in the order of `model.parameters`.

    $\hat\theta$ is the highest point of the posterior, found from many starts, and $H$ is the
    curvature of $-\log p(\theta \mid y)$ there. The result is checked against each parameter's
    marginal, traced along any ridge. It raises `Untrustworthy` if a mean is off by about one sd or
    an sd by over a factor of two, if other modes hold over 1% of the probability, or if the mode
    is at the edge of the prior. Milder skew is part of the approximation. See chapter 3.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> model = Model(lambda length: length, {"length": norm(10, 2)}, noise_sd=1)
    >>> laplace_posterior(model, {}, [13], rng=0)
    Gaussian(mean=[12.4], sd=[0.894427])
    """
    forward = Forward(model, design)
    readings, prior = forward.check_readings(y), forward.prior
    if prior.discrete.any():
        raise ValueError("Laplace's method needs continuous priors; use particle_posterior")

    objective = Objective(forward, readings)
    mode = _find_main_mode(objective, np.random.default_rng(rng))
    gaussian = _fit_gaussian(objective, mode)
    _check_marginals(objective, mode, gaussian)
    evidence = describe_lack_of_fit(forward, readings, gaussian.mean[None])
    warn_of_misfit(evidence or describe_prior_conflict(prior.strain(mode.z[0])))
    return gaussian


def _find_main_mode(objective: Objective, rng: np.random.Generator) -> Modes:
    """The mode in latent coordinates that holds nearly all the probability, as a single row."""
    forward = objective.forward
    prior = forward.prior
    for starts in STARTS:
        z = rng.standard_normal((64 * starts, prior.size))
        log_likelihood = forward.log_likelihood_at(objective.y, prior.from_normal(z))
        best = np.argsort(-log_likelihood)[: starts // 2]
        modes = maximise(objective, np.vstack([z[best], z[: starts // 2]]))
        if modes.log_density.max() == -np.inf:
            raise Untrustworthy(
                f"the likelihood is 0 at all {len(z)} draws from the prior, because the model "
                "overflows or is far from y. Check the units of y, or narrow the prior"
            )
        roots = np.linalg.cholesky(modes.precision)
        if _is_highest(objective, modes, roots):
            break
    else:
        raise Untrustworthy(f"there are too many peaks to be sure of the highest. {ADVICE}")
    shares = softmax(log_masses(modes.z[None], modes.log_density[None], roots[None])[0])
    second, main = np.argsort(shares)[-2:]
    if 1 - shares[main] > 0.01:
        first_peak, second_peak = map(prior.describe, prior.from_normal(modes.z[[main, second]]))
        raise Untrustworthy(f"there are peaks at {first_peak} and at {second_peak}. {ADVICE}")
    return Modes(*(each[[main]] for each in modes))


def _fit_gaussian(objective: Objective, latent_mode: Modes) -> Gaussian:
    """Move to the mode in the parameters' own coordinates, and measure the Hessian there."""
    prior = objective.forward.prior
    log_posterior = partial(compute_log_posterior, objective.forward, objective.y)
    # Newton's straight steps cannot follow a thin curved ridge, so they only finish the move.
    mode = maximise(replace(objective, over_parameters=True), latent_mode.z)
    steps = STEP * np.linalg.inv(np.linalg.cholesky(mode.precision[0]))
    theta = prior.from_normal(mode.z[0])
    root = (prior.from_normal(mode.z + steps) - prior.from_normal(mode.z - steps)).T / (2 * STEP)
    for _ in range(MAX_NEWTON_STEPS):
        derivatives = _differentiate(log_posterior, theta, root)
        if derivatives is None:
            raise Untrustworthy(
                f"the peak is at the prior's edge, {prior.describe(theta)}. {ADVICE}"
            )
        gradient, curvature = derivatives
        eigenvalues, directions = np.linalg.eigh(curvature)
        rescale = directions / np.sqrt(np.maximum(abs(eigenvalues), 0.01))
        root = root @ rescale
        step = rescale.T @ gradient
        if abs(step).max() < 1e-3 and abs(eigenvalues - 1).max() < CURVATURE_TOLERANCE:
            return Gaussian._from_root(theta + root @ step, root)
        trials = theta + np.outer(0.5 ** np.arange(30), root @ step)
        theta = trials[log_posterior(trials).argmax()]
    raise Untrustworthy(f"the posterior has no rounded peak near {prior.describe(theta)}. {ADVICE}")


def _differentiate(
    log_posterior: Callable[[Floats], Floats], theta: Floats, root: Floats
) -> tuple[Floats, Floats] | None:
    """The gradient and minus the Hessian along the columns of `root`, or None at an edge.

    Beside a thin curved ridge the quartic term is large. So the difference step is halved until
    that term is small, and Richardson extrapolation removes what remains.
    """
    unit = np.eye(len(theta))
    i, j = np.triu_indices(len(theta))
    stencil = np.array([a * unit[i] + b * unit[j] for a in (1, -1) for b in (1, -1)]) @ root.T
    gradients = []
    curvatures = []
    for step in STEP / 2.0 ** np.arange(MAX_HALVINGS + 1):
        heights = log_posterior((theta + step * stencil).reshape(-1, len(theta))).reshape(4, -1)
        if not np.isfinite(heights).all():
            return None
        gradients.append((heights[0] - heights[3])[i == j] / (4 * step))
        curvatures.append((heights[1] + heights[2] - heights[0] - heights[3]) / (4 * step**2))
        if len(curvatures) > 1 and abs(curvatures[-1] - curvatures[-2]).max() < CURVATURE_TOLERANCE:
            break
    curvature = np.empty(unit.shape)
    curvature[i, j] = curvature[j, i] = (4 * curvatures[-1] - curvatures[-2]) / 3
    return (4 * gradients[-1] - gradients[-2]) / 3, curvature


def _check_marginals(objective: Objective, mode: Modes, gaussian: Gaussian) -> None:
    mean, sd = estimate_marginal_moments(objective, mode)
    shift = abs(mean - gaussian.mean) / np.maximum(sd, gaussian.sd)
    sd_ratio = np.maximum(sd, gaussian.sd) / np.minimum(sd, gaussian.sd)
    excess = np.maximum(shift / MAX_SHIFT, sd_ratio / MAX_SD_RATIO)
    worst = excess.argmax()
    if excess[worst] > 1:
        raise Untrustworthy(
            f"the posterior is far from Gaussian: the curvature at its mode gives "
            f"{objective.forward.prior.labels[worst]} = {gaussian.mean[worst]:.6g} ± "
            f"{gaussian.sd[worst]:.3g}, but its marginal is about {mean[worst]:.6g} ± "
            f"{sd[worst]:.3g}. {ADVICE}"
        )


def _is_highest(objective: Objective, modes: Modes, roots: Floats) -> bool:
    """A peak that few climbs reached may have a higher rival, above all if it fits badly."""
    top = modes.log_density.argmax()
    reached = (np.linalg.norm((modes.z - modes.z[top]) @ roots[top], axis=1) < 1).sum()
    fits = objective.is_good_fit(objective.forward.prior.from_normal(modes.z[top]))
    return bool(reached >= (3 if fits else len(modes.z) // 8))
