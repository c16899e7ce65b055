"""Bayes' rule, carried out at every point of a grid (chapters 2 and 3)."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from .._checks import Floats, Untrustworthy, finite
from .ascent import Objective
from .edges import DRAW_COUNT
from .fit import describe_lack_of_fit, warn_of_misfit
from .function import Table
from .grid_checks import GridChecker
from .model import Forward, Model
from .prior import Prior
from .samples import WeightedSamples
from .tempering import resample

MOST_POINTS = 30_000_000


class Grid(WeightedSamples):
    """A posterior on a grid. It has all that `WeightedSamples` has.

    Attributes
    ----------
    axes : dict
        The values of each parameter, in the order of `model.parameters`.
    probability : numpy.ndarray
        The weights, with one axis for each of `axes`.
    """

    def __init__(self, prior: Prior, axes: dict[str, Floats], theta: Floats, log_mass: Floats):
        super().__init__(prior, theta, log_mass, logsumexp(log_mass))
        self.axes = axes
        self.probability = self.weights.reshape([len(axis) for axis in axes.values()])

    def marginal(self, name: str) -> Floats:
        """The probability of each value in `axes[name]`, whatever the other parameters are.

        See chapter 3.

        Examples
        --------
        >>> from scipy.stats import randint
        >>> die = Model(lambda face: face, {"face": randint(1, 7)}, noise_sd=0.2)
        >>> belief = grid_posterior(die, {}, [3.5], {"face": range(1, 7)})
        >>> belief.marginal("face").round(2)
        array([0. , 0. , 0.5, 0.5, 0. , 0. ])
        """
        if name not in self.axes:
            raise ValueError(f"name must be one of {list(self.axes)}, but it is {name!r}")
        others = tuple(i for i, other in enumerate(self.axes) if other != name)
        return np.asarray(self.probability.sum(axis=others))


def grid_posterior(
    model: Model, design: Table, y: ArrayLike, axes: Mapping[str, ArrayLike]
) -> Grid:
    r"""The posterior $p(\theta \mid y) \propto p(y \mid \theta)\,p(\theta)$ on a grid.

    `axes` gives increasing values for each of `model.parameters`. A grid that is too coarse for the
    posterior, or that cuts it off, raises `Untrustworthy`. So does a mode between the grid's points
    or outside its axes, found by a search from the grid and from the prior. See chapter 3.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> model = Model(lambda length: length, {"length": norm(10, 2)}, noise_sd=1)
    >>> grid_posterior(model, {}, [13], {"length": np.linspace(0, 20, 101)})
    Grid(length=12.4 ± 0.894)
    """
    forward = Forward(model, design)
    readings, prior = forward.check_readings(y), forward.prior
    if set(axes) != set(prior.labels):
        raise ValueError(f"axes must have {prior.labels}, but has {list(axes)}")
    values = {name: finite(f"axes[{name!r}]", axes[name]) for name in prior.labels}
    for (name, axis), is_discrete in zip(values.items(), prior.discrete, strict=True):
        if axis.ndim != 1 or len(axis) < 2 or (np.diff(axis) <= 0).any():
            raise ValueError(f"axes[{name!r}] must be a list of two or more increasing values")
        if is_discrete and not np.allclose(np.diff(axis), 1):
            raise ValueError(
                f"axes[{name!r}] must go up in steps of 1, because its prior is discrete"
            )
    if np.prod([float(len(axis)) for axis in values.values()]) > MOST_POINTS:
        raise ValueError(f"axes make over {MOST_POINTS:,} points; use particle_posterior")

    theta = np.stack([each.ravel() for each in np.meshgrid(*values.values(), indexing="ij")], -1)
    log_mass = prior.logpdf(theta)
    possible = log_mass > -np.inf
    if not possible.any() or not np.isfinite(log_mass[possible]).all():
        raise ValueError("axes must include points where the prior is positive, none infinite")
    log_mass[possible] += forward.log_likelihood_at(readings, theta[possible])
    if log_mass.max() == -np.inf:
        raise Untrustworthy(
            "the likelihood is 0 at every grid point, because the model overflows or is far from "
            "y. Check the axes and the units of y"
        )
    log_density = log_mass.reshape([len(axis) for axis in values.values()]).copy()
    continuous = [name for name, fixed in zip(values, prior.discrete, strict=True) if not fixed]
    for name in continuous:  # the trapezium rule
        gaps = np.diff(values[name])
        widths = (np.r_[gaps, 0] + np.r_[0, gaps]) / 2
        log_mass += np.log(widths)[
            np.searchsorted(values[name], theta[:, prior.labels.index(name)])
        ]
    grid = Grid(prior, values, theta, log_mass)
    GridChecker(
        Objective(forward, readings), list(values.values()), theta, log_density, grid
    ).check()
    draws = theta[resample(grid.weights, DRAW_COUNT, np.random.default_rng(0))]
    warn_of_misfit(describe_lack_of_fit(forward, readings, draws))
    return grid
