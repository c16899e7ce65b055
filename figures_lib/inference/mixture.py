"""A proposal distribution that follows curved ridges and separate modes.

It is a mixture of Student-t components, each bent by a triangular polynomial map. A binary tree of
splits assigns the particles to components, and is pruned on particles that it was not fitted to.
"""

from itertools import combinations_with_replacement
from math import lgamma

import numpy as np
from numpy.typing import NDArray

from .._checks import Floats, Integers
from .modes import with_fixed_signs

# For each polynomial degree, how many of the widest principal coordinates its monomials use.
MONOMIAL_WIDTHS = {2: 4, 3: 2}
POINTS_PER_FEATURE = 6
REWEIGHTING_COUNT = 2
MIN_SPLIT_GAIN = 0.02  # nats for each validation point
MAX_SPLIT_AXES = 8


class Component:
    """A Student-t distribution of the residuals u that a triangular regression leaves.

    Each principal coordinate is regressed on polynomials of the wider ones, so the map from z to u
    has a constant Jacobian and is inverted one coordinate at a time.
    """

    def __init__(self, points: Floats) -> None:
        point_count, self.dimension = points.shape
        self.degrees_of_freedom = 4 + self.dimension
        self._centre, spread, axes = find_principal_axes(points)
        self._to_principal = axes.T / spread
        self._from_principal = axes * spread[:, None]
        self._monomials = list_monomials(self.dimension, point_count)
        self._linear = [i for i, monomial in enumerate(self._monomials) if len(monomial) == 1]

        features = self._build_features(points)
        weights = np.ones(point_count)
        for _ in range(1 + REWEIGHTING_COUNT):  # the t distribution's EM steps discount outliers
            gram = (features * weights) @ features.T / weights.sum()
            gram += np.diag(1e-11 * gram.diagonal() + 1e-20)  # monomials can be collinear
            self._coefficients = np.linalg.inv(np.linalg.cholesky(gram))[self._linear]
            squares = ((self._coefficients @ features) ** 2).sum(axis=0)
            weights = 1 / (self.degrees_of_freedom + squares)

        df, half_total = self.degrees_of_freedom, (self.degrees_of_freedom + self.dimension) / 2
        scales = self._coefficients[range(self.dimension), self._linear] / spread
        self._log_constant = lgamma(half_total) - lgamma(df / 2)
        self._log_constant += np.log(scales).sum() - self.dimension / 2 * np.log(df * np.pi)

    def compute_residuals(self, z: Floats) -> Floats:
        """u, of shape (d, n), for z of shape (n, d)."""
        return np.asarray(self._coefficients @ self._build_features(z))

    def invert_residuals(self, residuals: Floats) -> Floats:
        features = np.ones((len(self._monomials), residuals.shape[1]))
        for i, monomial in enumerate(self._monomials):
            if len(monomial) == 1:
                row = self._coefficients[monomial[0]]
                value = (residuals[monomial[0]] - row[:i] @ features[:i]) / row[i]
                features[i] = value.clip(-1e30, 1e30)  # powers of powers must not overflow
            elif monomial:
                features[i] = features[[self._linear[k] for k in monomial]].prod(axis=0)
        return np.asarray(self._centre + features[self._linear].T @ self._from_principal)

    def compute_log_density(self, z: Floats) -> Floats:
        residuals, df = self.compute_residuals(z), self.degrees_of_freedom
        squares = np.einsum("kn,kn->n", residuals, residuals)
        return np.asarray(self._log_constant - (df + self.dimension) / 2 * np.log1p(squares / df))

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        df = self.degrees_of_freedom
        normals = rng.standard_normal((self.dimension, count))
        return self.invert_residuals(normals * np.sqrt(df / rng.chisquare(df, count)))

    def _build_features(self, z: Floats) -> Floats:
        principal = self._to_principal.T @ (z - self._centre).T
        features = np.ones((len(self._monomials), len(z)))
        for feature, monomial in zip(features, self._monomials, strict=True):
            for index in monomial:
                feature *= principal[index]
        return features


class Mixture:
    """At most 2**max_depth components, fitted to `points` and pruned on `validation` points."""

    def __init__(self, points: Floats, validation: Floats, max_depth: int) -> None:
        leaves = _grow_tree(points, validation, max_depth)[0]
        self.components = [component for component, _ in leaves]
        self._shares = np.array([count for _, count in leaves]) / len(points)

    def compute_log_terms(self, z: Floats) -> Floats:
        """Log of each component's share times its density, of shape (components, n)."""
        densities = [component.compute_log_density(z) for component in self.components]
        return np.asarray(np.log(self._shares)[:, None] + densities)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        counts = rng.multinomial(count, self._shares).tolist()
        parts = [c.sample(n, rng) for c, n in zip(self.components, counts, strict=True)]
        return rng.permutation(np.vstack(parts))

    def shift_residuals(self, z: Floats, labels: Integers, steps: Floats) -> Floats:
        """Add `steps` to each point's residuals under the component that `labels` gives it."""
        shifted = np.empty_like(z)
        for label, component in enumerate(self.components):
            rows = labels == label
            residuals = component.compute_residuals(z[rows]) + steps[rows].T
            shifted[rows] = component.invert_residuals(residuals)
        return shifted


def find_principal_axes(points: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean, the sd along each principal axis from the widest, and those axes as rows."""
    centre = points.mean(axis=0)
    _, spread, axes = np.linalg.svd((points - centre) / np.sqrt(len(points)), full_matrices=False)
    return centre, np.maximum(spread, 1e-15), with_fixed_signs(axes)


def list_monomials(dimension: int, point_count: int) -> list[tuple[int, ...]]:
    """Tuples of coordinate indices. Each coordinate follows all the monomials that predict it."""
    monomials: list[tuple[int, ...]] = [(), *((k,) for k in range(dimension))]
    for degree, width in MONOMIAL_WIDTHS.items():
        terms = list(combinations_with_replacement(range(min(width, dimension - 1)), degree))
        if POINTS_PER_FEATURE * (len(monomials) + len(terms)) <= point_count:
            monomials += terms
    return sorted(monomials, key=lambda monomial: (max(monomial, default=-1), len(monomial)))


def _grow_tree(
    points: Floats, validation: Floats, depth: int
) -> tuple[list[tuple[Component, int]], float]:
    """The leaves with their point counts, and the summed log density of `validation`."""
    component = Component(points)
    score = float(component.compute_log_density(validation).sum())
    split = _find_split(points, validation) if depth else None
    if split is None:
        return [(component, len(points))], score
    leaves, split_score = [], -MIN_SPLIT_GAIN * len(validation)
    for in_points, in_validation in [split, (~split[0], ~split[1])]:
        branch, branch_score = _grow_tree(points[in_points], validation[in_validation], depth - 1)
        leaves += branch
        split_score += branch_score + in_validation.sum() * np.log(in_points.mean())
    return (leaves, split_score) if split_score > score else ([(component, len(points))], score)


def _find_split(
    points: Floats, validation: Floats
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]] | None:
    """Masks of one side of the cut that most reduces the entropy of two fitted Gaussians."""
    point_count, dimension = points.shape
    min_count = 3 * dimension + 6
    if point_count < 2 * min_count:
        return None
    centre, spread, axes = find_principal_axes(points)
    to_principal = axes[:MAX_SPLIT_AXES].T / spread[:MAX_SPLIT_AXES]
    whitened = (points - centre) @ (axes.T / spread)
    projections = whitened[:, :MAX_SPLIT_AXES]

    # On each axis, the two-means cut: the one with the largest variance between the sides.
    ordered = np.sort(projections, axis=0)
    counts = np.arange(min_count, point_count - min_count + 1)
    between = ordered.cumsum(axis=0)[counts - 1] ** 2 / (counts * (point_count - counts))[:, None]
    best_counts = counts[between.argmax(axis=0)]
    columns = np.arange(len(best_counts))
    cuts = (ordered[best_counts - 1, columns] + ordered[best_counts, columns]) / 2

    masks = (projections < cuts).T
    entropies = [_compute_entropy(whitened, m) + _compute_entropy(whitened, ~m) for m in masks]
    best = int(np.argmin(entropies))
    if not min_count <= masks[best].sum() <= point_count - min_count:  # duplicates at the cut
        return None
    return masks[best], (validation - centre) @ to_principal[:, best] < cuts[best]


def _compute_entropy(points: Floats, mask: NDArray[np.bool_]) -> float:
    """One side's term in the entropy of a two-part Gaussian fit, up to a constant."""
    share = mask.mean()
    if share == 0:
        return np.inf
    deviations = points[mask] - points[mask].mean(axis=0)
    cov = deviations.T @ deviations / len(deviations) + 1e-12 * np.eye(points.shape[1])
    return float(share * (np.linalg.slogdet(cov)[1] / 2 - np.log(share)))
