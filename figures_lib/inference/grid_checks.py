"""Refuse a grid that does not resolve the posterior, or does not cover it (chapter 3).

The grid's own values cannot show what lies between or beyond its points. So each check evaluates
the posterior off the grid, and estimates the probability that the grid misrepresents:

- the maxima along grid lines find a ridge or a funnel's neck that passes between points;
- probes beside the grid's heavy points find an oscillation that is aliased to look smooth;
- a search for modes finds a narrow one inside a cell, and any outside the axes.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from .._checks import Floats, Integers, Untrustworthy
from .ascent import LOOSE_TOLERANCE, Objective, compute_log_posterior, maximise
from .modes import DIFFERENCE_STEP, log_masses, with_neighbours
from .prior import Prior
from .samples import WeightedSamples

MIN_SD = 0.5  # steps; the trapezium rule then misjudges a Gaussian's probability by up to 1.4%
MAX_POINT_SHARE = 0.55  # of a line's probability; a Gaussian whose sd is one step gives 0.4
MAX_EDGE_RATIO = 0.002  # of the marginal's maximum
MAX_PROBABILITY_ERROR = 0.02
MAX_VARIANCE_ERROR = 0.2  # relative
NEGLIGIBLE_LOG_SHARE = -20
PROBE_OFFSETS = np.array([0.618, 0.866])  # steps; no period of an oscillation divides both
PROBE_COUNT = 128
INSIDE_START_COUNT = 16
OUTSIDE_START_COUNT = 8
PRIOR_DRAW_RANGE = (256, 4096)
TAIL_INFLATION = 2
TAIL_LIMIT = 5  # prior standard deviations
SHARP_DROP = 1.0  # in the log density, from a local maximum to a neighbour
MAX_ITERATIONS = 30
LATENT_LIMIT = 8.0
SECTION_COUNT = 32


class Suspects(NamedTuple):
    """Points, and the log of the share of the probability that is misrepresented at each."""

    theta: Floats
    log_share: Floats


@dataclass(frozen=True)
class GridChecker:
    """`log_density` is log p(θ) p(y | θ) at `points`, with one axis for each of `axes`."""

    objective: Objective
    axes: list[Floats]
    points: Floats
    log_density: Floats
    posterior: WeightedSamples

    @property
    def prior(self) -> Prior:
        return self.objective.forward.prior

    def check(self) -> None:
        continuous = np.flatnonzero(~self.prior.discrete).tolist()
        for column in range(self.prior.size):
            if column in continuous:
                self._check_point_share(column)
            self._check_edges(column)
        heavy_points = self._sample_points()
        for column in continuous:
            self._check_resolution(column, self._find_sharp_line_maxima(column))
            self._check_resolution(column, heavy_points)
        modes = self._find_modes()
        is_inside = self._contains(modes.theta)
        inside = Suspects(modes.theta[is_inside], modes.log_share[is_inside])
        for column in continuous:
            self._check_resolution(column, inside)
        outside = Suspects(modes.theta[~is_inside], modes.log_share[~is_inside])
        if (theta := self._find_worst(outside)) is not None:
            raise Untrustworthy(
                f"the posterior has a mode outside the axes, near {self.prior.describe(theta)}. "
                "Extend the axes to include it, or use a prior that excludes it"
            )

    def _check_point_share(self, column: int) -> None:
        lines = self._split_lines(self.posterior.weights, column)
        if lines.max(axis=0).sum() > MAX_POINT_SHARE:
            self._refuse_as_coarse(column, self.axes[column][lines.sum(axis=1).argmax()])

    def _check_edges(self, column: int) -> None:
        axis = self.axes[column]
        lines = self._split_lines(self.posterior.weights, column)
        highest = lines.sum(axis=1).max()
        for end, inner in [(0, 1), (-1, -2)]:
            if lines[end].sum() <= MAX_EDGE_RATIO * highest:
                continue
            beyond = self._locate(column, np.arange(lines.shape[1]))
            overshoot = (axis[end] - axis[inner]) * (1 if self.prior.discrete[column] else 0.01)
            beyond[:, column] = axis[end] + overshoot
            if lines[end] @ (self.prior.logpdf(beyond) > -np.inf) > MAX_EDGE_RATIO * highest:
                raise Untrustworthy(
                    f"the grid cuts the posterior off at {self.prior.labels[column]}="
                    f"{axis[end]:.6g}. Extend that axis"
                )

    def _check_resolution(self, column: int, suspects: Suspects) -> None:
        if self._find_worst(suspects) is None:
            return
        if (theta := self._find_worst(self._select_narrow(column, suspects))) is not None:
            self._refuse_as_coarse(column, theta[column])

    def _find_sharp_line_maxima(self, column: int) -> Suspects:
        """Fit a parabola to each local maximum along the axis, and evaluate the narrow ones."""
        axis = self.axes[column]
        lines = self._split_lines(self.log_density, column)
        index, line = np.nonzero((lines[1:-1] > lines[:-2]) & (lines[1:-1] >= lines[2:]))
        index += 1
        left, centre, right = (lines[index + shift, line] for shift in (-1, 0, 1))
        left_step = axis[index] - axis[index - 1]
        right_step = axis[index + 1] - axis[index]
        step = (left_step + right_step) / 2
        with np.errstate(all="ignore"):  # a neighbour may have no probability
            rise = (centre - left) / left_step
            curvature = (rise + (centre - right) / right_step) / step
            vertex = axis[index] - left_step / 2 + rise / curvature
            sd = curvature**-0.5
        is_narrow = np.isfinite(curvature) & (sd < MIN_SD * step)

        theta = self._locate(column, line[is_narrow])
        theta[:, column] = vertex[is_narrow]
        log_share = np.maximum(self._evaluate(theta), centre[is_narrow])
        log_share += np.log(np.sqrt(2 * np.pi) * sd[is_narrow]) - self.posterior.log_evidence
        for other in np.flatnonzero(~self.prior.discrete).tolist():
            if other != column:
                log_share += np.log(self._get_steps(other, theta))
        return Suspects(theta, log_share)

    def _sample_points(self) -> Suspects:
        """Grid points at evenly spaced quantiles of the probability."""
        levels = (np.arange(PROBE_COUNT) + 0.5) / PROBE_COUNT
        sampled = self.posterior.weights.cumsum().searchsorted(levels)
        indices, counts = np.unique(sampled, return_counts=True)
        return Suspects(self.points[indices], np.log(counts / PROBE_COUNT))

    def _select_narrow(self, column: int, points: Suspects) -> Suspects:
        """Those where the density falls on both sides faster than a resolved Gaussian's does."""
        offsets = np.concatenate([[0], PROBE_OFFSETS, -PROBE_OFFSETS])
        probes = np.tile(points.theta, (len(offsets), 1, 1))
        probes[..., column] += offsets[:, None] * self._get_steps(column, points.theta)
        # The user has not asked for the model to be run beyond the axes.
        is_inside = self._contains(probes)
        heights = np.full(is_inside.shape, -np.inf)
        heights[is_inside] = self._evaluate(probes[is_inside])
        higher_side = np.maximum(*np.split(heights[1:], 2))
        allowed_drop = (PROBE_OFFSETS[:, None] / MIN_SD) ** 2 / 2
        is_narrow = (higher_side < heights[0] - allowed_drop).any(axis=0)
        return Suspects(points.theta[is_narrow], points.log_share[is_narrow])

    def _find_modes(self) -> Suspects:
        """The distinct modes, each with Laplace's estimate of its share of the probability."""
        inside_starts = self._find_local_maxima()
        # The model need not be defined beyond the axes. If it fails there, nothing can be known.
        with suppress(ValueError):
            return self._ascend(np.vstack([inside_starts, self._draw_outside_starts()]))
        with suppress(ValueError):
            return self._ascend(inside_starts)
        return self._ascend(inside_starts[:0])

    def _find_local_maxima(self) -> Floats:
        """The grid's local maxima that could hide the highest modes.

        If a grid point already fits the observations, only a sharp maximum can hide much.
        """
        is_maximum = self.log_density > -np.inf
        is_suspect = np.full(is_maximum.shape, not self._has_good_fit())
        for column in np.flatnonzero(~self.prior.discrete).tolist():
            with np.errstate(invalid="ignore"):  # between two points that have no probability
                rise = np.diff(np.moveaxis(self.log_density, column, 0), axis=0)
            maximum_flags = np.moveaxis(is_maximum, column, 0)
            maximum_flags[1:] &= rise > 0
            maximum_flags[:-1] &= rise <= 0
            is_steep = abs(rise) > SHARP_DROP
            suspect_flags = np.moveaxis(is_suspect, column, 0)
            suspect_flags[1:] |= is_steep
            suspect_flags[:-1] |= is_steep
        indices = np.flatnonzero(is_maximum & is_suspect)
        order = np.argsort(-self.log_density.ravel()[indices], kind="stable")
        return self.points[indices[order[:INSIDE_START_COUNT]]]

    def _has_good_fit(self) -> bool:
        return self.objective.is_good_fit(self.points[self.log_density.argmax()])

    def _draw_outside_starts(self) -> Floats:
        """Draws from the prior that lie outside the axes: the likeliest, and some others."""
        draw_count = int(np.clip(self.log_density.size // 4, *PRIOR_DRAW_RANGE))
        z = np.random.default_rng(0).standard_normal((draw_count, self.prior.size))
        # A mode far out in the prior's tail has little probability, but can dominate a variance.
        z[1::2] *= TAIL_INFLATION
        theta = self.prior.from_normal(z.clip(-TAIL_LIMIT, TAIL_LIMIT))
        theta = theta[~self._contains(theta)]
        if len(theta) <= 2 * OUTSIDE_START_COUNT:
            return theta
        log_likelihood = self.objective.forward.log_likelihood_at(self.objective.y, theta)
        best = np.argsort(-log_likelihood, kind="stable")[:OUTSIDE_START_COUNT]
        return np.vstack([theta[best], theta[:OUTSIDE_START_COUNT]])

    def _ascend(self, starts: Floats) -> Suspects:
        prior = self.prior
        if len(starts) == 0:
            return Suspects(starts, np.empty(0))
        z = _to_latent(prior, starts)
        modes = maximise(self.objective, z, tolerance=LOOSE_TOLERANCE, iterations=MAX_ITERATIONS)
        continuous = ~prior.discrete
        around = prior.from_normal(with_neighbours(modes.z, prior, continuous))
        theta = around[:, 0]
        jacobian = (around[:, 1:] - around[:, :1])[..., continuous] / DIFFERENCE_STEP
        log_density = self._evaluate(theta) + np.linalg.slogdet(jacobian)[1]
        roots = np.linalg.cholesky(modes.precision)
        # Each value of a discrete parameter has modes of its own, however near in z.
        separated = np.where(continuous, modes.z, theta)
        log_mass = log_masses(separated[None], log_density[None], roots[None])[0]
        log_share = log_mass + continuous.sum() / 2 * np.log(2 * np.pi)
        log_share -= self.posterior.log_evidence
        matters = log_share > NEGLIGIBLE_LOG_SHARE
        return Suspects(theta[matters], log_share[matters])

    def _find_worst(self, suspects: Suspects) -> Floats | None:
        """The heaviest point, if together they could change the probabilities or a variance."""
        if len(suspects.theta) == 0:
            return None
        is_wrong = logsumexp(suspects.log_share) > np.log(MAX_PROBABILITY_ERROR)
        if not is_wrong:
            mean = self.posterior.weights @ self.points
            variance_error = np.exp(suspects.log_share) @ (suspects.theta - mean) ** 2
            is_large = variance_error > MAX_VARIANCE_ERROR * self.posterior.cov.diagonal()
            is_wrong = (is_large & ~self.prior.discrete).any()
        return suspects.theta[suspects.log_share.argmax()] if is_wrong else None

    def _refuse_as_coarse(self, column: int, value: float) -> None:
        name = self.prior.labels[column]
        raise Untrustworthy(
            f"the grid is too coarse in {name!r}: the posterior is narrower than a step near "
            f"{name}={value:.6g}. Use more points or a narrower range, or particle_posterior"
        )

    def _evaluate(self, theta: Floats) -> Floats:
        if len(theta) == 0:
            return np.empty(0)
        return compute_log_posterior(self.objective.forward, self.objective.y, theta)

    def _contains(self, theta: Floats) -> NDArray[np.bool_]:
        low, high = np.transpose([axis[[0, -1]] for axis in self.axes])
        return np.asarray(((theta >= low) & (theta <= high)).all(axis=-1))

    def _get_steps(self, column: int, theta: Floats) -> Floats:
        axis = self.axes[column]
        return np.interp(theta[:, column], axis, np.gradient(axis))

    def _split_lines(self, values: Floats, column: int) -> Floats:
        """One value for each grid point, as (position along the axis, line)."""
        values = values.reshape(self.log_density.shape)
        return np.moveaxis(values, column, 0).reshape(len(self.axes[column]), -1)

    def _locate(self, column: int, lines: Integers) -> Floats:
        """The first point of each of these lines along the axis."""
        stride = int(np.prod(self.log_density.shape[column + 1 :]))
        return self.points[lines // stride * stride * len(self.axes[column]) + lines % stride]


def _to_latent(prior: Prior, theta: Floats) -> Floats:
    """Invert `prior.from_normal` by multisection.

    Each parameter increases with its own latent coordinate, and depends on no later one.
    """
    z = np.zeros(theta.shape)
    for column in range(prior.size):
        z[:, column] = -LATENT_LIMIT
        width = 2 * LATENT_LIMIT
        while width > DIFFERENCE_STEP:
            width /= SECTION_COUNT
            trials = np.repeat(z[:, None], SECTION_COUNT - 1, axis=1)
            trials[..., column] += width * np.arange(1, SECTION_COUNT)
            is_below = prior.from_normal(trials)[..., column] < theta[:, column, None]
            z[:, column] += width * is_below.sum(axis=1)
        z[:, column] += width
    return z
