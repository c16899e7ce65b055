"""A belief as a cloud of weighted particles (chapter 3)."""

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Floats, Seed, count
from .edges import DRAW_COUNT
from .fit import describe_lack_of_fit, describe_prior_conflict, warn_of_misfit
from .function import Table
from .model import Forward, Model
from .sampler import Sampler
from .samples import WeightedSamples


def particle_posterior(
    model: Model, design: Table, y: ArrayLike, particles: int = 4000, *, rng: Seed = 0
) -> WeightedSamples:
    r"""The posterior after the readings `y`, as weighted particles. See chapter 3.

    They follow $p(y \mid \theta)^\beta\,p(\theta)$ as $\beta$ climbs from 0 to 1, which copes with
    skew, edges, curved ridges and separate modes. A mean is good to a few times
    `sd / sqrt(particles)`. The moves are strengthened until the particles mix, and they must cover
    every mode that a separate search finds. Otherwise it raises `Untrustworthy`. To add readings
    one at a time, use an `Experiment`.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> model = Model(lambda root: root**2, {"root": norm(0, 2)}, noise_sd=0.1)
    >>> particle_posterior(model, {}, [4]).quantile([0.25, 0.75])["root"].round(1)
    array([-2.,  2.])
    """
    forward = Forward(model, design)
    readings, prior = forward.check_readings(y), forward.prior
    size = count("particles", particles, least=20 * prior.size + 80)

    def score(theta: Floats) -> Floats:
        return forward.log_likelihood_at(readings, theta)

    run = Sampler(forward, readings, score, np.random.default_rng(rng)).sample(size)
    draws = prior.from_normal(run.draw(DRAW_COUNT, np.random.default_rng(0)))
    evidence = describe_lack_of_fit(forward, readings, draws)
    warn_of_misfit(evidence or describe_prior_conflict(prior.strain(run.find_best_particle())))
    return WeightedSamples(prior, prior.from_normal(run.z), run.log_weights, run.log_evidence)
