"""Priors, as functions of independent standard normal numbers z (chapter 3).

Every method works with z instead of the parameters. There, all priors look alike and have no
edges, so a step in any direction stays inside the prior's support.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr

from .._checks import Floats, covariance_root
from .gaussian import Gaussian

Transform = Callable[[Floats], Floats]
PriorSpec = Mapping[Any, Any]


@dataclass(frozen=True)
class Block:
    """One entry of the prior: a distribution, and where its numbers stand among all of them."""

    distribution: Any
    columns: slice
    from_normal: Transform


class Prior:
    """Parameters are held as columns, one for each number. A vector parameter has several.

    In a joint distribution, the parameters named in `first` depend only on their own columns of z.
    """

    def __init__(self, spec: PriorSpec, first: Sequence[str] = ()) -> None:
        if not isinstance(spec, Mapping) or not spec:
            raise TypeError(
                "prior must be a dict from parameter names to scipy.stats distributions"
            )
        self.spec, self._first = dict(spec), first
        self.labels: list[str] = []
        self.where: dict[str, int | slice] = {}
        self._blocks: list[Block] = []
        for key, distribution in spec.items():
            self._add(key, distribution, first)
        self.size = len(self.labels)
        self.discrete = np.zeros(self.size, dtype=bool)
        for block in self._blocks:
            self.discrete[block.columns] = hasattr(block.distribution, "pmf")
        self.support = np.repeat([[-np.inf], [np.inf]], self.size, axis=1)  # lower and upper ends
        for block in self._blocks:
            if hasattr(block.distribution, "support"):
                self.support[:, block.columns] = np.reshape(block.distribution.support(), (2, 1))
            elif hasattr(block.distribution, "alpha"):  # Dirichlet
                self.support[:, block.columns] = [[0], [1]]

    def __reduce__(self) -> tuple[Any, ...]:
        return Prior, (self.spec, self._first)  # the transforms are closures, which do not pickle

    def from_normal(self, z: Floats) -> Floats:
        """Parameters of shape (..., size), which follow the prior if z is standard normal."""
        flat = z.reshape(-1, self.size)
        theta = np.empty(flat.shape)
        for block in self._blocks:
            theta[:, block.columns] = block.from_normal(flat[:, block.columns])
        return theta.reshape(z.shape)

    def logpdf(self, theta: Floats) -> Floats:
        total = np.zeros(len(theta))
        for block in self._blocks:
            distribution, values = block.distribution, theta[:, block.columns]
            if hasattr(distribution, "alpha"):
                raise ValueError("a Dirichlet prior has no density here; use particle_posterior")
            log_density = getattr(distribution, "logpmf", None) or distribution.logpdf
            total += np.ravel(log_density(values))
        return total

    def strain(self, z: Floats) -> Floats:
        """z, or 0 towards an end of the support: it is no surprise to be near a vague prior's 0."""
        return np.asarray(z * np.isinf(np.where(z < 0, *self.support)))

    @cached_property
    def spread(self) -> Floats:
        """Half the width of each parameter's central 68% interval: an sd that ignores the tails."""
        theta = self.from_normal(np.random.default_rng(0).standard_normal((512, self.size)))
        return np.asarray(np.ptp(np.quantile(theta, ndtr([-1, 1]), axis=0), axis=0) / 2)

    def named(self, theta: Floats) -> dict[str, Floats]:
        """Split the last axis of `theta` by parameter."""
        return {name: theta[..., where] for name, where in self.where.items()}

    def describe(self, theta: Floats) -> str:
        return ", ".join(f"{k}={v:.8g}" for k, v in zip(self.labels, theta, strict=True))

    def atoms(self, most: int) -> tuple[Floats, Floats] | None:
        """Every possible value and its probability, if there are no more than `most`."""
        if not self.discrete.all():
            return None
        ends = np.array([block.distribution.support() for block in self._blocks], dtype=float)
        if np.prod(ends[:, 1] - ends[:, 0] + 1) > most:
            return None
        axes = np.meshgrid(*(np.arange(low, high + 1) for low, high in ends))
        theta = np.stack([axis.ravel() for axis in axes], axis=-1)
        probability = np.exp(self.logpdf(theta))
        # A support that is not made of whole steps has slipped between the values listed.
        complete = abs(probability.sum() - 1) < 1e-9
        return (theta[probability > 0], probability[probability > 0]) if complete else None

    def _add(self, key: Any, distribution: Any, first: Sequence[str]) -> None:
        names = [key] if isinstance(key, str) else list(key) if isinstance(key, tuple) else [key]
        for name in names:
            if not isinstance(name, str) or name in self.where or names.count(name) > 1:
                raise ValueError(f"prior must name each parameter once, as text: {name!r}")
        size = _size(key, distribution)
        start = len(self.labels)
        if isinstance(key, str) and size > 1:
            self.where[key] = slice(start, start + size)
            self.labels += [f"{key}[{i}]" for i in range(size)]
        elif size == len(names):
            self.where |= {name: start + i for i, name in enumerate(names)}
            self.labels += names
        else:
            raise ValueError(f"the prior for {key!r} has {size} variables, not {len(names)}")
        order = np.argsort([label not in first for label in self.labels[start:]], kind="stable")
        if hasattr(distribution, "ppf"):
            transform = _marginal(distribution)
        else:
            ordered = _joint(key, distribution, order.tolist())

            def transform(z: Floats) -> Floats:
                return ordered(z[:, order])[:, np.argsort(order)]

        self._blocks.append(Block(distribution, slice(start, start + size), transform))


def _size(key: Any, distribution: Any) -> int:
    if hasattr(distribution, "ppf") and not callable(distribution):
        median = distribution.ppf(0.5)
        if np.ndim(median) > 0 or not np.isfinite(median):
            raise ValueError(
                f"the prior for {key!r} must have single, valid arguments, such as a positive scale"
                "; for a vector of parameters, use multivariate_normal"
            )
        return 1
    kind = type(distribution).__name__
    if isinstance(distribution, Gaussian) or kind == "multivariate_normal_frozen":
        return len(distribution.mean)
    if kind in ("multivariate_t_frozen", "dirichlet_frozen"):
        return len(distribution.loc if hasattr(distribution, "loc") else distribution.alpha)
    raise TypeError(
        f"the prior for {key!r} must be a frozen scipy.stats distribution, such as norm(0, 1), "
        f"multivariate_normal, multivariate_t or dirichlet, but it is a {kind}"
    )


def _marginal(distribution: Any) -> Transform:
    # The three commonest priors have formulas, which are many times faster than SciPy's ppf.
    family = getattr(getattr(distribution, "dist", None), "name", None)
    if family == "norm":
        mean, sd = distribution.mean(), distribution.std()
        return lambda z: mean + sd * z
    low, high = distribution.support()
    if family == "uniform":
        return lambda z: low + (high - low) * ndtr(z)
    if family == "lognorm":
        median, upper = distribution.ppf([0.5, ndtr(1)]) - low
        return lambda z: low + median * np.exp(np.log(upper / median) * z)
    return lambda z: _quantile(distribution, z)


def _quantile(distribution: Any, z: Floats) -> Floats:
    """Each tail is reached from its own side, because probabilities near 1 have few digits."""
    values, upper = np.empty(z.shape), z > 0
    tail = np.maximum(ndtr(-abs(z)), 1e-15 if hasattr(distribution, "pmf") else 0)
    values[upper], values[~upper] = distribution.isf(tail[upper]), distribution.ppf(tail[~upper])
    return values


def _joint(key: Any, distribution: Any, order: list[int]) -> Transform:
    """Draw the variables in `order`, each given those before it."""
    from scipy import stats  # slow to load, and a user with such a prior has it already

    size = len(order)
    if hasattr(distribution, "alpha"):
        alpha = distribution.alpha[order]
        pieces = [stats.beta(alpha[i], alpha[i + 1 :].sum()) for i in range(size - 1)]

        def break_stick(z: Floats) -> Floats:
            shares = [_quantile(piece, z[:, i]) for i, piece in enumerate(pieces)]
            taken = np.column_stack([*shares, np.ones(len(z))])
            left = np.cumprod(np.column_stack([np.ones(len(z)), 1 - taken[:, :-1]]), axis=1)
            return taken * left

        return break_stick

    is_t = hasattr(distribution, "df")
    centre = (distribution.loc if is_t else distribution.mean)[order]
    cov = (distribution.shape if is_t else distribution.cov)[np.ix_(order, order)]
    root = covariance_root(f"the covariance of {key!r}", cov, size, "to match its mean")
    if not is_t:
        return lambda z: centre + z @ root.T
    df = distribution.df
    marginals = [stats.t(df + i) for i in range(size)]

    def student(z: Floats) -> Floats:
        x = np.empty(z.shape)
        for i, marginal in enumerate(marginals):
            widening = (df + (x[:, :i] ** 2).sum(axis=1)) / (df + i)
            x[:, i] = np.sqrt(widening) * _quantile(marginal, z[:, i])
        theta: Floats = centre + x @ root.T
        return theta

    return student
