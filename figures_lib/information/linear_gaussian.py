"""The problem in which everything is exact: y = A θ + noise, all Gaussian (chapters 2, 4, 7).

Measure each reading in units of its noise and the parameters in units of their prior spread,
and the rows of a design become a matrix B of signal-to-noise ratios. The expected information
gain is ½ log det(I + BᵀB), whatever the data turn out to be.
"""

from collections.abc import Iterator
from copy import copy
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import null_space

from .._checks import Floats, Integers, finite, read_only, require, shaped
from ..inference.fit import describe_large_residuals, describe_prior_conflict, warn_of_misfit
from ..inference.gaussian import Gaussian, check_belief
from ..inference.noise import CorrelatedNoise, IndependentNoise
from .determinant import pivots
from .risk import Measure

# Long sweeps go through in blocks of about this many numbers, which stay in the processor's cache.
BLOCK_SIZE = 2**16
# An EIG that rounding could have moved by more than about this many nats is refused.
ROUNDING_LIMIT = 1e-4
# The joint distribution of k readings takes k² numbers.
MOST_PREDICTIONS = 10_000


class LinearGaussian:
    r"""A linear model with a Gaussian prior and Gaussian noise: $y = A\theta + \varepsilon$.

    Each row of `A` is a candidate measurement, and a design is a list of row numbers. A row may be
    listed more than once; each listing is a new reading with new noise. See chapter 2.

    Parameters
    ----------
    A
        Sensitivities, of shape `(n, p)`, for `n` candidates and `p` parameters.
    prior
        The belief about the parameters before any measurement.
    noise_sd
        The standard deviation of independent noise: one number, or one for each candidate.
    noise_cov
        In place of `noise_sd`, the covariance of the candidates' errors, of shape `(n, n)`.
        It applies within one run of the sensors. The second listing of a row belongs to a second,
        independent run, and so on.

    Attributes
    ----------
    A : numpy.ndarray
        The sensitivities, read-only.
    prior : Gaussian
        The prior.

    Examples
    --------
    >>> prior = Gaussian([0, 0], [[1, 0], [0, 1]])
    >>> problem = LinearGaussian([[1, 0], [1, 1], [0, 2]], prior, noise_sd=0.5)
    >>> problem.eig([[0, 0], [0, 1], [0, 2]]).round(3)
    array([1.099, 1.684, 2.221])
    >>> problem.posterior([0, 2], y=[1.0, 1.7])
    Gaussian(mean=[0.8, 0.8], sd=[0.447214, 0.242536])
    """

    def __init__(
        self,
        A: ArrayLike,
        prior: Gaussian,
        noise_sd: ArrayLike | None = None,
        *,
        noise_cov: ArrayLike | None = None,
    ) -> None:
        self._prior = check_belief("prior", prior)
        self._A = A = read_only(finite("A", A))
        if A.ndim != 2 or len(A) == 0 or A.shape[1] != len(prior.mean):
            raise ValueError(
                f"A must have shape (n, {len(prior.mean)}), a row for each candidate and a column "
                f"for each variable of the prior, but has shape {A.shape}"
            )
        self._noise: IndependentNoise | CorrelatedNoise
        if noise_sd is not None and noise_cov is None:
            self._noise = IndependentNoise(noise_sd, len(A))
        elif noise_cov is not None and noise_sd is None:
            self._noise = CorrelatedNoise(noise_cov, len(A))
        else:
            raise ValueError("give exactly one of noise_sd and noise_cov")
        scaled = A / self._noise.sd[:, None]
        if not (abs(scaled) * np.maximum(prior.sd, 1) < 1e140).all():
            raise ValueError(
                "A is over 1e140 times the noise, which would overflow: check the units"
            )
        self._root = root = prior._root_ordered_for(scaled)
        self._signal = scaled @ root
        self._rounding = np.finfo(float).eps * (abs(scaled) @ abs(root))

    @property
    def A(self) -> Floats:
        return read_only(self._A)

    @property
    def prior(self) -> Gaussian:
        return self._prior

    def posterior(self, rows: ArrayLike, y: ArrayLike) -> Gaussian:
        r"""The belief after reading the values `y` at the `k` candidates `rows`.

        With $A$ cut down to those rows and $\Gamma$ their noise covariance,
        $\Sigma^{-1} = \Sigma_0^{-1} + A^\top \Gamma^{-1} A$ and
        $\mu = \Sigma\,(\Sigma_0^{-1}\mu_0 + A^\top \Gamma^{-1} y)$. See chapter 2.

        Examples
        --------
        >>> problem = LinearGaussian([[1], [2]], Gaussian(0, 1), noise_sd=1)
        >>> problem.posterior([1], y=[5])
        Gaussian(mean=[2], sd=[0.447214])
        """
        rows = self._one_design(rows)
        y = shaped("y", np.atleast_1d(finite("y", y)), rows.shape, "a reading for each of rows")
        scaled = np.column_stack([self._A[rows], y]) / self._noise.sd[rows, None]
        whitened = self._noise.decorrelate(rows, scaled)
        prior = self._prior
        belief = prior._condition(whitened[:, :-1], whitened[:, -1])
        fit = np.r_[belief.mean, -1]
        strain = prior._whitener.matrix @ (belief.mean - prior.mean)
        evidence = describe_large_residuals(scaled @ fit, whitened @ fit)
        warn_of_misfit(evidence or describe_prior_conflict(strain))
        return belief

    def predict(self, rows: ArrayLike, belief: Gaussian | None = None) -> Gaussian:
        r"""New readings at `rows` follow $\mathcal{N}(A\mu, A \Sigma A^\top + \Gamma)$.

        `belief` gives $\mu$ and $\Sigma$, and is the prior unless you pass a posterior. The new
        readings have noise of their own, independent of any earlier readings. There may be
        up to 10,000 of them. See chapter 2.

        Examples
        --------
        >>> problem = LinearGaussian([[1], [2]], Gaussian(0, 1), noise_sd=1)
        >>> problem.predict([0, 1]).cov
        array([[2., 2.],
               [2., 5.]])
        """
        rows = self._one_design(rows)
        if len(rows) > MOST_PREDICTIONS:
            raise ValueError(
                f"rows has {len(rows)} entries, and at most {MOST_PREDICTIONS} readings can be "
                "predicted jointly. Predict them in parts, or without noise by belief.predict(A)"
            )
        belief = self._prior if belief is None else check_belief("belief", belief, self._A.shape[1])
        signal = belief.predict(self._A[rows])
        noise_root = self._noise.sd[rows, None] * self._noise.correlation_root(rows)
        return Gaussian._from_root(signal.mean, np.hstack([signal._root, noise_root]))

    def eig(
        self, rows: ArrayLike, weights: ArrayLike | None = None, *, target: ArrayLike | None = None
    ) -> Floats:
        r"""The expected information gain, $\tfrac12 \log\det(I + \Sigma_0 A^\top \Gamma^{-1} A)$.

        Parameters
        ----------
        rows
            Row numbers, with one design along the last axis. Shape `(..., k)` gives gains of shape
            `(...)`, in nats, so a whole sweep is one call. See chapter 4.
        weights
            The effort spent on each of `rows`, in readings: weight $w$ divides the noise variance
            by $w$. It is broadcast to the shape of `rows`, and needs independent noise.
            See chapter 7.
        target
            Count only the information about `target @ theta`, where `target` has shape `(p,)` or
            `(t, p)`. See chapter 10.

        Examples
        --------
        >>> problem = LinearGaussian([[1], [2]], Gaussian(0, 1), noise_sd=1)
        >>> np.exp(2 * problem.eig([[0], [1]]))
        array([2., 5.])
        """
        if target is not None:
            # What we learn about everything, less what we would learn if the target were known.
            rows, rest = self._row_numbers(rows), self._given(target)
            return np.maximum(self.eig(rows, weights) - rest.eig(rows, weights), 0)
        rows = self._row_numbers(rows)
        *sweep, k = rows.shape
        if weights is not None:
            weights = self._weights(weights, rows.shape)
        if rows.size == 0:
            return np.zeros(sweep)[()]
        designs = rows.reshape(-1, k)
        efforts = None if weights is None else weights.reshape(-1, k)
        width = self._signal.shape[1] + (k if isinstance(self._noise, CorrelatedNoise) else 0)
        step = max(1, BLOCK_SIZE // (k * width))
        largest_effort = k * (1 if efforts is None else efforts.max())
        fragile = self._rounding.max() * np.sqrt(largest_effort * width) > ROUNDING_LIMIT
        gains = np.empty(len(designs))
        for start in range(0, len(designs), step):
            block = slice(start, start + step)
            effort = None if efforts is None else efforts[block]
            gains[block] = self._gains(designs[block], effort, fragile)
        return cast(Floats, gains.reshape(sweep)[()])

    def deviation(
        self,
        rows: ArrayLike,
        target: ArrayLike,
        measure: str = "sd",
        *,
        weights: ArrayLike | None = None,
        level: float = 0.9,
        aversion: float = 1.0,
    ) -> Floats:
        r"""The exact `expected_deviation` of the one quantity `target @ theta`, for each design.

        With $s$ its posterior standard deviation, `"sd"` is $s$, `"avar"` is
        $s\,\varphi(\Phi^{-1}(\alpha))/(1 - \alpha)$ at the `level` $\alpha$, and `"entropic"` is
        $\lambda s^2/2$ at the `aversion` $\lambda$. See chapter 10.

        Examples
        --------
        >>> problem = LinearGaussian([[1], [2]], Gaussian(0, 1), noise_sd=1)
        >>> problem.deviation([[0], [1]], target=[1]) ** 2
        array([0.5, 0.2])
        """
        before = np.linalg.norm(self._in_prior_units(target), axis=1)
        if len(before) != 1:
            raise ValueError(f"target must be one quantity, but has {len(before)} rows")
        after = before[0] * np.exp(-self.eig(rows, weights, target=target))
        return Measure(measure, level, aversion).of_gaussian(after)

    def __repr__(self) -> str:
        return f"LinearGaussian({len(self._A)} candidates, prior={self._prior})"

    def _in_prior_units(self, target: ArrayLike) -> Floats:
        combinations = np.atleast_2d(self._prior._along_variables("target", target))
        if combinations.ndim != 2:
            raise ValueError(f"target must have one or two axes, not shape {combinations.shape}")
        return np.asarray(combinations @ self._root)

    def _given(self, target: ArrayLike) -> "LinearGaussian":
        """The problem, as far as `eig` can tell, of someone who already knows the target."""
        known = self._in_prior_units(target)
        unknown = null_space(known / np.linalg.norm(known, axis=1, keepdims=True).clip(1e-300))
        unknown = np.c_[unknown, np.zeros(len(unknown))]  # so that there is always a column
        rest = copy(self)
        rest._signal = self._signal @ unknown
        rest._rounding = np.outer(self._rounding.max(axis=1), abs(unknown).max(axis=0))
        return rest

    def _gains(self, designs: Integers, effort: Floats | None, fragile: bool) -> Floats:
        if fragile and isinstance(self._noise, IndependentNoise):
            designs, effort = _merge_repeats(designs, effort)
        signal = self._noise.decorrelate(designs, self._signal.take(designs, axis=0))
        amplitude = 1.0 if effort is None else np.sqrt(effort)[..., None]
        excess = pivots(signal if effort is None else signal * amplitude)
        if fragile:
            k, p = signal.shape[1:]
            rounding = np.linalg.norm(self._rounding[designs] * amplitude, axis=2 if k <= p else 1)
            if not (rounding.T / np.sqrt(1 + excess) <= ROUNDING_LIMIT).all():
                raise FloatingPointError(
                    "rounding would decide this EIG: the prior is over 1e11 times wider than the "
                    "noise, and some rows are almost redundant. Use a prior on the scale of the "
                    "parameters, or check the units of A and of the noise"
                )
        gains: Floats = np.log1p(excess).sum(axis=0) / 2
        return gains

    def _row_numbers(self, rows: ArrayLike) -> Integers:
        try:
            numbers = np.atleast_1d(list(rows) if isinstance(rows, Iterator | set) else rows)
        except ValueError:
            raise ValueError("rows must be rectangular: designs of one size in each call") from None
        if numbers.size == 0:
            return numbers.astype(np.intp)
        if numbers.dtype == object:  # as from a DataFrame of nullable integers
            numbers = np.array(numbers.tolist())
        if numbers.dtype.kind not in "iu":
            raise ValueError(
                f"rows must be whole numbers that index the rows of A, but has type {numbers.dtype}"
                "; np.flatnonzero turns a mask, such as x == 50, into row numbers"
            )
        count = len(self._A)
        lowest = numbers.min()
        if lowest < -count or numbers.max() >= count:
            valid = (numbers >= -count) & (numbers < count)
            require("rows", numbers, valid, f"index the {count} rows of A")
        numbers = numbers.astype(np.intp, copy=False)
        return numbers % count if lowest < 0 else numbers

    def _one_design(self, rows: ArrayLike) -> Integers:
        numbers = self._row_numbers(rows)
        if numbers.ndim != 1:
            raise ValueError(
                f"rows must be one design, of shape (k,), but has shape {numbers.shape}"
            )
        return numbers

    def _weights(self, weights: ArrayLike, shape: tuple[int, ...]) -> Floats:
        if isinstance(self._noise, CorrelatedNoise):
            raise ValueError("weights need independent noise; with noise_cov, repeat rows instead")
        effort = finite("weights", weights)
        require("weights", effort, effort >= 0, "not be negative")
        try:
            return np.broadcast_to(effort, shape)
        except ValueError:
            raise ValueError(
                f"weights must broadcast to rows, of shape {shape}, but has shape {effort.shape}"
            ) from None


def _merge_repeats(designs: Integers, effort: Floats | None) -> tuple[Integers, Floats]:
    """Give all the effort on a candidate to its first listing, so that nothing has to cancel."""
    order = np.argsort(designs, axis=1)
    designs = np.take_along_axis(designs, order, axis=1)
    effort = np.ones(designs.shape) if effort is None else np.take_along_axis(effort, order, axis=1)
    firsts = np.flatnonzero(np.diff(designs, axis=1, prepend=-1))
    merged = np.zeros(designs.size)
    merged[firsts] = np.add.reduceat(effort.ravel(), firsts)
    return designs, merged.reshape(designs.shape)
