"""Measure what a posterior owes to an edge of its prior's support (chapter 15).

A posterior that is pressed against an edge is narrow whatever the observations say. Linearising the
model over the posterior gives the fit that they would have without the edge. The model is never run
outside the support, where it may be undefined.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from .._checks import Floats, Integers
from .likelihood import Prediction
from .model import BLOCK_SIZE, Forward
from .modes import compute_score

MAX_EDGE_DISTANCE = 3  # from the posterior's median, in half-widths of its central 68%
MAX_TAIL_RATIO = 2.5  # of an sd to that half-width; outliers beyond it would rule the regression
MAX_SD_RATIO = 0.5  # to the prior's; a wider posterior reflects the whole prior, not its edge
MIN_INFORMATION = 1e-6  # below this share of the posterior precision, the likelihood is flat
MAX_NONLINEARITY = 4  # χ² of the linearisation's error; above it, extrapolation means nothing
MIN_SINGULAR_VALUE = 1e-9  # relative
LOCAL_SCALE = 1e-3  # of the posterior, for a derivative
DRAW_COUNT = 256  # that callers should pass


@dataclass(frozen=True)
class EdgeEffect:
    """A Gaussian fit without the edges that the parameters in `columns` touch.

    `coordinates` are the draws `theta`, centred and whitened, and `loadings` maps them back.
    `shift` is from the posterior mean to the free fit, and `cov` is in whitened coordinates, as is
    `prior_root`, a square root of the precision of a Gaussian as wide as the prior.
    """

    columns: Integers
    edges: Floats
    theta: Floats
    coordinates: Floats
    loadings: Floats
    prior_root: Floats
    shift: Floats
    cov: Floats

    def describe_conflict(self, forward: Forward, y: Floats, significance: float) -> str | None:
        """A score test at each edge, by one Gauss–Newton step from the draw nearest to it.

        On a curved ridge, the regression over all the draws can point beyond an edge that the
        likelihood's own maximum is inside. So it only selects the edges to test.
        """
        mean = self.theta[:, self.columns].mean(axis=0)
        outward = np.sign(self.edges - mean)
        for i in np.flatnonzero(outward * (mean + self.shift - self.edges) > 0):
            column, edge = self.columns[i], self.edges[i]
            nearest = self.theta[abs(self.theta[:, column] - edge).argmin()]
            points = nearest + LOCAL_SCALE * (self.theta - nearest)  # all inside the support
            local = _linearise(forward, points, self.coordinates)
            jacobian = local.jacobian / LOCAL_SCALE
            cov = _invert_precision(jacobian, self.prior_root)
            loading = self.loadings[:, column]
            score = compute_score(y, local.prediction, jacobian)
            free_mean = nearest[column] + loading @ cov @ score
            free_sd = np.sqrt(loading @ cov @ loading)
            if ndtr(-outward[i] * (free_mean - edge) / free_sd) < significance:
                return (
                    f"the readings put {forward.prior.labels[column]} at about {free_mean:.4g} ± "
                    f"{free_sd:.2g}, beyond the edge of its prior at {edge:g}"
                )
        return None

    def compute_extra_variance(self, values: Floats) -> Floats:
        """What removing the edges adds to the mean squared error of each column of `values`.

        `values` has a row for each draw. It is taken to be linear in the parameters at an edge.
        """
        theta = self.theta[:, self.columns]
        sd = theta.std(axis=0)
        scaled, centred = (theta - theta.mean(axis=0)) / sd, values - values.mean(axis=0)
        slopes = np.linalg.lstsq(scaled, centred, rcond=MIN_SINGULAR_VALUE)[0] / sd[:, None]
        extra_cov = self._get_free_cov() + np.outer(self.shift, self.shift)
        extra_cov -= np.cov(theta.T, ddof=0)
        return np.asarray(np.einsum("it,ij,jt->t", slopes, extra_cov, slopes).clip(0))

    def select_rows(
        self, candidates: Forward, values: Floats, costs: Floats, count: int
    ) -> Integers:
        """Greedily, the rows that most reduce the free fit's summed variance of `values`."""
        jacobian = _linearise(candidates, self.theta, self.coordinates).jacobian
        jacobian = jacobian.reshape(len(jacobian), -1, len(costs), candidates.size // len(costs))
        by_row = jacobian.transpose(2, 0, 1, 3).reshape(len(costs), len(jacobian), -1)
        slopes = self.coordinates.T @ (values - values.mean(axis=0)) / len(values)
        cov, rows = self.cov, []
        for _ in range(count):
            cross = cov @ by_row
            gain = np.linalg.solve(np.eye(by_row.shape[-1]) + by_row.mT @ cross, cross.mT)
            reductions = ((slopes.T @ cross).mT * (gain @ slopes)).sum(axis=(1, 2))
            row = int((reductions / costs).astype(np.float32).argmax())  # rounding settles no tie
            cov = cov - cross[row] @ gain[row]
            rows.append(row)
        return np.array(rows)

    def _get_free_cov(self) -> Floats:
        loadings = self.loadings[:, self.columns]
        return np.asarray(loadings.T @ self.cov @ loadings)


class Linearisation(NamedTuple):
    """`jacobian` is in noise sds. If that sd varies, it has a second set of columns for it."""

    prediction: Prediction
    jacobian: Floats
    error: float  # the mean χ² of the predictions about the regression


def find_edge_effect(forward: Forward, y: Floats, theta: Floats) -> EdgeEffect | None:
    """None if the draws `theta` are clear of every edge, or the model is far from linear there."""
    prior, sd = forward.prior, theta.std(axis=0)
    low, median, high = np.sort(theta, axis=0)[(ndtr([-1, 0, 1]) * len(theta)).astype(int)]
    half_width = (high - low) / 2
    lower, upper = prior.support
    edges = np.where(median - lower < upper - median, lower, upper)
    at_edge = ~prior.discrete & (abs(edges - median) < MAX_EDGE_DISTANCE * half_width)
    at_edge &= (sd < MAX_SD_RATIO * prior.spread) & (sd < MAX_TAIL_RATIO * half_width)
    if not at_edge.any():
        return None

    # Whitening drops the directions in which the draws cannot vary, such as a Dirichlet's sum.
    scale = np.where(np.ptp(theta, axis=0) > 0, sd, np.inf)
    left, spread, axes = np.linalg.svd((theta - theta.mean(axis=0)) / scale, full_matrices=False)
    kept = spread > MIN_SINGULAR_VALUE * spread[0]
    coordinates = left[:, kept] * np.sqrt(len(theta))
    loadings = spread[kept, None] * axes[kept] * sd / np.sqrt(len(theta))

    linear = _linearise(forward, theta, coordinates)
    information = linear.jacobian @ linear.jacobian.T
    directions = loadings / scale  # one posterior sd of each parameter, with the others following
    at_edge &= np.einsum("ij,ik,kj->j", directions, information, directions) > MIN_INFORMATION
    if not at_edge.any() or linear.error > MAX_NONLINEARITY:
        return None

    prior_root = loadings / np.maximum(prior.spread, scale)
    cov = _invert_precision(linear.jacobian, prior_root)
    # The other parameters' priors balance their share of the score, so that predicts no shift.
    columns = np.flatnonzero(at_edge)
    edge_directions = directions[:, columns]
    score = compute_score(y, linear.prediction, linear.jacobian)
    score = edge_directions @ np.linalg.lstsq(edge_directions, score)[0]
    shift = loadings[:, columns].T @ cov @ score
    return EdgeEffect(columns, edges[columns], theta, coordinates, loadings, prior_root, shift, cov)


def _invert_precision(jacobian: Floats, prior_root: Floats) -> Floats:
    precision = jacobian @ jacobian.T + prior_root @ prior_root.T
    return np.asarray(np.linalg.pinv(precision, rcond=1e-14, hermitian=True))


def _linearise(forward: Forward, theta: Floats, coordinates: Floats) -> Linearisation:
    """Regress the predictions at the draws on their whitened `coordinates`."""
    regression = np.vstack([np.ones(len(theta)), coordinates.T]) / len(theta)
    means, sds = np.zeros((2, len(regression), forward.size))  # an intercept, and then slopes
    mean_squares = np.zeros(forward.size)
    origin = forward.predict_at(theta[0]).mean  # keeps the digits of a large prediction
    block_size = 1 + BLOCK_SIZE // forward.size
    for start in range(0, len(theta), block_size):
        rows = np.s_[start : start + block_size]
        prediction = forward.predict_at(theta[rows])
        changes = prediction.mean - origin
        means += regression[:, rows] @ changes
        mean_squares += regression[0, rows] @ changes**2
        sds += regression[:, rows] @ prediction.sd
    error = ((mean_squares - (means**2).sum(axis=0)) / sds[0] ** 2).sum()
    jacobian = means[1:] / sds[0]
    if forward.family.sd_varies:
        jacobian = np.hstack([jacobian, np.sqrt(2) * sds[1:] / sds[0]])
    return Linearisation(Prediction(origin + means[0], sds[0]), jacobian, float(error))
