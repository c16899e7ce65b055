"""Gaussian beliefs (chapter 2).

A precise measurement on top of a vague prior leaves variances that differ by many orders of
magnitude, and a covariance matrix rounds the small ones away. So a belief is held as square
roots: S with cov = S Sᵀ, and its inverse W, which *whitens*: W (θ − mean) is standard normal.
Conditioning on data is then a least-squares problem, and never forms a covariance.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import qr, solve_triangular

from .._checks import Floats, Integers, Seed, count, covariance_root, finite, read_only


class Whitener(NamedTuple):
    matrix: Floats
    log_det: float


class Gaussian:
    r"""A multivariate normal distribution, $\mathcal{N}(\mu, \Sigma)$. See chapter 2.

    Parameters
    ----------
    mean
        The mean, of shape `(p,)`. A number will do when `p` is 1.
    cov
        The covariance, of shape `(p, p)`, symmetric and positive definite. Its diagonal holds
        variances, not standard deviations.

    Attributes
    ----------
    mean, cov : numpy.ndarray
        The mean and the covariance, read-only.
    sd : numpy.ndarray
        The standard deviation of each variable, of shape `(p,)`.

    Examples
    --------
    >>> Gaussian([6, 8], [[9, 0], [0, 25]])
    Gaussian(mean=[6, 8], sd=[3, 5])
    """

    def __init__(self, mean: ArrayLike, cov: ArrayLike) -> None:
        mean = np.atleast_1d(finite("mean", mean))
        if mean.ndim != 1 or mean.size == 0:
            raise ValueError(f"mean must have shape (p,) with p ≥ 1, but has shape {mean.shape}")
        self._mean = mean
        self._root = covariance_root("cov", cov, len(mean), "to match mean")

    @classmethod
    def _from_root(cls, mean: Floats, root: Floats) -> Gaussian:
        belief = cls.__new__(cls)
        belief._mean, belief._root = mean, root
        return belief

    @property
    def mean(self) -> Floats:
        return read_only(self._mean)

    @property
    def cov(self) -> Floats:
        return read_only(self._root @ self._root.T)

    @property
    def sd(self) -> Floats:
        return read_only(np.linalg.norm(self._root, axis=1))

    def sample(self, n: int, *, rng: Seed = None) -> Floats:
        r"""Draw `n` samples $\mu + \Sigma^{1/2} z$, of shape `(n, p)`. See chapter 2.

        Examples
        --------
        >>> Gaussian([6, 8], np.eye(2)).sample(1000, rng=0).mean(axis=0).round()
        array([6., 8.])
        """
        n = count("n", n, least=0)
        normals = np.random.default_rng(rng).standard_normal((n, self._root.shape[1]))
        return np.asarray(self._mean + normals @ self._root.T)

    def logpdf(self, points: ArrayLike) -> Floats:
        r"""The log density at `points`. Shape `(..., p)` gives shape `(...)`. See chapter 2.

        $-\tfrac12 (\theta - \mu)^\top \Sigma^{-1} (\theta - \mu) - \tfrac12 \log\det(2\pi\Sigma)$.

        Examples
        --------
        >>> Gaussian(0, 1).logpdf([[0], [1]]).round(2)
        array([-0.92, -1.42])
        """
        whitened = (self._along_variables("points", points) - self._mean) @ self._whitener.matrix.T
        log_density: Floats = len(self._mean) / 2 - self.entropy() - (whitened**2).sum(axis=-1) / 2
        return log_density

    def entropy(self) -> float:
        r"""The entropy in nats, $\tfrac12 \log\det(2\pi e\,\Sigma)$. See chapter 7.

        Examples
        --------
        >>> round(Gaussian(0, 1).entropy(), 3)
        1.419
        """
        return float(len(self._mean) / 2 * np.log(2 * np.pi * np.e) - self._whitener.log_det)

    def kl(self, other: Gaussian) -> float:
        r"""The divergence $\mathrm{KL}(\text{self} \,\|\, \text{other})$ in nats.

        `posterior.kl(prior)` is the information that the data gave. See chapter 7.

        Examples
        --------
        >>> round(Gaussian(2, 1).kl(Gaussian(0, 1)), 3)
        2.0
        """
        other = check_belief("other", other, len(self._mean))
        whiten = other._whitener.matrix
        spread = ((whiten @ self._root) ** 2).sum() - len(self._mean)
        shift = ((whiten @ (self._mean - other._mean)) ** 2).sum()
        shrinkage = self._whitener.log_det - other._whitener.log_det
        return max(0.0, float(shrinkage + (spread + shift) / 2))

    def predict(self, A: ArrayLike) -> Gaussian:
        r"""The distribution of $A\theta$, without noise: $\mathcal{N}(A\mu, A \Sigma A^\top)$.

        `A` has shape `(k, p)`, or `(p,)` for one quantity. With more rows than `p`, the result has
        a mean, a covariance and samples, but no density. See chapter 2.

        Examples
        --------
        >>> Gaussian([6, 8], [[9, 0], [0, 16]]).predict([1, 1])
        Gaussian(mean=[14], sd=[5])
        """
        A = np.atleast_2d(self._along_variables("A", A))
        if A.ndim != 2:
            raise ValueError(f"A must have one or two axes, but has shape {A.shape}")
        return Gaussian._from_root(A @ self._mean, A @ self._root)

    def __repr__(self) -> str:
        def show(values: Floats) -> str:
            style = "{:.6g}".format
            return np.array2string(values, separator=", ", threshold=12, formatter={"all": style})

        return f"Gaussian(mean={show(self.mean)}, sd={show(self.sd)})"

    def _condition(self, A: Floats, y: Floats) -> Gaussian:
        """The posterior given y = A θ + standard normal noise."""
        whiten = self._whitener.matrix
        q, triangle, order = _stable_qr(np.vstack([A, whiten]))
        root = np.empty_like(triangle)
        root[order] = solve_triangular(triangle, np.eye(len(order)))
        mean = self._mean
        for _ in range(2):  # the second pass restores the digits lost to a distant prior mean
            misfit = np.concatenate([y - A @ mean, whiten @ (self._mean - mean)])
            mean = mean + root @ (q.T @ misfit)
        posterior = Gaussian._from_root(mean, root)
        posterior._whitener = Whitener(triangle[:, np.argsort(order)], _log_det(triangle))
        return posterior

    @cached_property
    def _whitener(self) -> Whitener:
        size, rank = self._root.shape
        _, triangle, order = _stable_qr(self._root.T)
        if rank < size or (abs(triangle.diagonal()) <= 1e-14 * self.sd[order]).any():
            raise ValueError(
                "this Gaussian has no density, because some of its variables are fixed by the "
                "others; predict fewer quantities, or include the noise with LinearGaussian.predict"
            )
        inverse = solve_triangular(triangle, np.eye(size)).T
        return Whitener(inverse[:, np.argsort(order)], -_log_det(triangle))

    def _root_ordered_for(self, A: Floats) -> Floats:
        """A square root S whose product A S keeps the small columns of A apart from the large."""
        scale = np.linalg.norm(A, axis=0)
        scale[scale == 0] = 1
        _, triangle, order = _stable_qr(self._root.T * scale)
        root: Floats = (triangle[:, np.argsort(order)] / scale).T
        return root

    def _along_variables(self, name: str, value: ArrayLike) -> Floats:
        array = np.atleast_1d(finite(name, value))
        if array.shape[-1] != len(self._mean):
            raise ValueError(
                f"the last axis of {name} must have length {len(self._mean)}, one entry for each "
                f"variable, but {name} has shape {array.shape}; [:, None] makes a column"
            )
        return array


def check_belief(name: str, belief: object, size: int | None = None) -> Gaussian:
    if not isinstance(belief, Gaussian):
        raise TypeError(f"{name} must be a Gaussian(mean, cov), not a {type(belief).__name__}")
    if size is not None and len(belief.mean) != size:
        raise ValueError(f"{name} must have {size} variables, but has {len(belief.mean)}")
    return belief


def _stable_qr(matrix: Floats) -> tuple[Floats, Floats, Integers]:
    """matrix[:, order] = q @ triangle. Taking large rows and columns first protects small ones."""
    by_size = np.argsort(-abs(matrix).max(axis=1), kind="stable")
    q, triangle, order = qr(matrix[by_size], mode="economic", pivoting=True)
    return q[np.argsort(by_size)], triangle, order


def _log_det(triangle: Floats) -> float:
    return float(np.log(abs(triangle.diagonal())).sum())
