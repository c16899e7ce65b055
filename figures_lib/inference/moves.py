"""Metropolis moves that decorrelate resampled particles, and a measure of how well they did."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from .._checks import Floats
from .ascent import LATENT_LIMIT
from .mixture import Mixture, find_principal_axes

MIN_LOG_LIKELIHOOD = -1e300  # stands for −inf, so that differences and products stay defined
# These are empirical.
MAX_DIAGNOSED_PARTICLES = 1500
MIN_TRAVEL, MAX_SIMPLE_MOVES = 2.5, 12
MAX_AUTOCORRELATION = 0.25
MAX_DEPTH = 5


class Chains:
    """A Metropolis chain for each row of `z`, which moves in place.

    `evaluate(z)` gives two rows: the log-likelihood of the earlier data and that of the new. The
    chains target the prior times the first likelihood times the second to the power `exponent`.
    Mixture proposals also cover `anchors`, which are fixed points where there may be no particles.
    """

    def __init__(
        self,
        z: Floats,
        log_likelihoods: Floats,
        evaluate: Callable[[Floats], Floats],
        exponent: float,
        rng: np.random.Generator,
        anchors: Floats | None = None,
    ) -> None:
        self.z, self.log_likelihoods, self.rng = z, log_likelihoods, rng
        self._evaluate, self._exponents = evaluate, np.array([1, exponent])
        self._anchors = z[:0] if anchors is None else anchors
        self._reach = find_reach(np.vstack([z, self._anchors]))
        self._step_scale = 2.38 / np.sqrt(2 * z.shape[1])  # optimal for a Gaussian target

    def move_simply(self, min_travel: float, max_moves: int) -> float:
        """Alternate Gaussian and difference moves. Returns the accepted squared step lengths.

        A draw from a Gaussian fitted to the particles crosses one mode in a step, and counts as 1.
        """
        centre, spread, axes = find_principal_axes(self.z)
        travel, use_gaussian = 0.0, True
        for move_index in range(max_moves):
            if use_gaussian and move_index % 2 == 0:
                normals = self.rng.standard_normal(self.z.shape)
                current = (self.z - centre) @ axes.T / spread
                log_ratio = (sum_squares(normals) - sum_squares(current)) / 2
                accepted, _ = self._accept(centre + (normals * spread) @ axes, log_ratio)
                acceptance_rate = accepted.mean()
                travel += acceptance_rate
                use_gaussian = bool(acceptance_rate > 0.02)
            else:
                travel += self.move_by_differences()
            if travel > min_travel and move_index > 0:
                break
        return float(travel)

    def move_by_differences(self) -> float:
        """Step along the difference of two other particles. Returns the mean squared step length.

        Two from one mode give a step of that mode's size, and two from different modes give a jump
        between them. An eighth of the particles redraw one coordinate, which can find a lost mode.
        """
        z, rng = self.z, self.rng
        count, dimension = z.shape
        kind = rng.integers(8, size=count)  # 0 redraws, 1 jumps, and the others step
        scale = np.where(kind < 2, 1, self._step_scale * np.exp2(rng.uniform(-1.5, 1, count)))
        scale *= kind > 0
        first, second = rng.integers(count, size=(2, count))
        proposal = z + scale[:, None] * (z.take(first, axis=0) - z.take(second, axis=0))
        redrawn = np.flatnonzero(kind == 0)
        entries = redrawn, rng.integers(dimension, size=len(redrawn))
        proposal[entries] = rng.standard_normal(len(redrawn))
        log_ratio = np.zeros(count)
        log_ratio[redrawn] = (proposal[entries] ** 2 - z[entries] ** 2) / 2
        accepted, _ = self._accept(proposal, log_ratio)
        if (acceptance_rate := accepted[kind > 1].mean()) < 0.1:
            self._step_scale *= max(0.25, min(0.8, 10 * acceptance_rate))
        return float(accepted @ np.minimum(scale, 1) ** 2 / count)

    def move_by_mixture(self, max_depth: int, cycle_count: int) -> Floats:
        """Move each half of the particles with a mixture fitted to the other half.

        A proposal fitted to the particles that it moves would bias them. Each cycle has two
        independent draws, which jump between modes, and a local step, which reaches the tails.
        Returns the log importance weights of those draws, whose mean weight is the evidence.
        """
        middle = len(self.z) // 2
        halves = [np.s_[:middle], np.s_[middle:]]
        log_weights = []
        for moved, fixed in [halves, halves[::-1]]:
            points = np.vstack([self.z[fixed], self._anchors[::2]])
            validation = np.vstack([self.z[moved], self._anchors[1::2]])
            mixture = Mixture(points, validation, max_depth)
            log_terms = mixture.compute_log_terms(self.z[moved])
            for _ in range(cycle_count):
                log_weights.append(self._draw_independently(mixture, log_terms, moved))
                self._step_locally(mixture, log_terms, moved)
                log_weights.append(self._draw_independently(mixture, log_terms, moved))
        return np.concatenate(log_weights)

    def rank_states(self) -> Floats:
        """Standardised ranks of each coordinate and the log-likelihood, for some of the chains."""
        rows = np.s_[:: 1 + len(self.z) // MAX_DIAGNOSED_PARTICLES]
        states = np.vstack([self.z[rows].T, self._exponents @ self.log_likelihoods[:, rows]])
        ranks = np.array([np.sort(state).searchsorted(state) for state in states], dtype=float)
        ranks -= ranks.mean(axis=1, keepdims=True)
        return np.asarray(ranks / np.maximum(ranks.std(axis=1, keepdims=True), 1))

    def measure_autocorrelation(self, earlier_ranks: Floats) -> float:
        """The largest rank correlation with an earlier `rank_states`, less its sampling error."""
        correlations = (self.rank_states() * earlier_ranks).mean(axis=1)
        return float(correlations.max() - 2 / np.sqrt(earlier_ranks.shape[1]))

    def _draw_independently(self, mixture: Mixture, log_terms: Floats, rows: slice) -> Floats:
        proposal = mixture.sample(log_terms.shape[1], self.rng)
        new_terms = mixture.compute_log_terms(proposal)
        log_density = _sum_terms(new_terms)
        log_ratio = _sum_terms(log_terms) - log_density
        accepted, log_target = self._accept(proposal, log_ratio, rows)
        np.copyto(log_terms, new_terms, where=accepted)
        return np.asarray(log_target - log_density - proposal.shape[1] / 2 * np.log(2 * np.pi))

    def _step_locally(self, mixture: Mixture, log_terms: Floats, rows: slice) -> None:
        """A random walk in the coordinates of a component chosen by its responsibility."""
        z = self.z[rows]
        labels = (log_terms + self.rng.gumbel(size=log_terms.shape)).argmax(axis=0)
        scale = 2.38 / np.sqrt(z.shape[1]) * np.exp2(self.rng.uniform(-3, 0.5, (len(z), 1)))
        proposal = mixture.shift_residuals(z, labels, scale * self.rng.standard_normal(z.shape))
        new_terms = mixture.compute_log_terms(proposal)
        log_ratio = (new_terms - log_terms)[labels, np.arange(len(z))]
        log_ratio += _sum_terms(log_terms) - _sum_terms(new_terms)
        accepted, _ = self._accept(proposal, log_ratio, rows)
        np.copyto(log_terms, new_terms, where=accepted)

    def _accept(
        self, proposal: Floats, log_ratio: Floats, rows: slice = np.s_[:]
    ) -> tuple[NDArray[np.bool_], Floats]:
        """`log_ratio` is that of the reverse proposal's density to the forward one's.

        Returns which proposals were accepted, and the log target density at all of them.
        """
        z, log_likelihoods = self.z[rows], self.log_likelihoods[:, rows]
        log_prior = -sum_squares(proposal) / 2
        if abs(proposal).max() > self._reach:
            outside = (abs(proposal) > self._reach).any(axis=1)
            proposal[outside], log_prior[outside] = z[outside], -np.inf
        proposed = self._evaluate(proposal)
        log_ratio += self._exponents @ (proposed - log_likelihoods) + log_prior + sum_squares(z) / 2
        accepted = -self.rng.standard_exponential(len(z)) < log_ratio
        np.copyto(z, proposal, where=accepted[:, None])
        np.copyto(log_likelihoods, proposed, where=accepted)
        return accepted, log_prior + self._exponents @ proposed


class AdaptiveMove:
    """Simple moves while they suffice; then mixtures, with more components until the chains mix.

    A call returns 1 if they mixed within `round_count` rounds, and less otherwise.
    """

    def __init__(self, round_count: int) -> None:
        self._round_count = round_count
        self._depth = 0  # of the mixture's tree; 0 selects the simple moves

    @property
    def is_simple(self) -> bool:
        return self._depth == 0

    def __call__(self, chains: Chains) -> float:
        initial_ranks = chains.rank_states()
        if self.is_simple:
            chains.move_simply(MIN_TRAVEL, MAX_SIMPLE_MOVES)
            if chains.measure_autocorrelation(initial_ranks) < MAX_AUTOCORRELATION:
                return 1
            self._depth = 1
        for round_index in range(self._round_count):
            chains.move_by_mixture(self._depth, cycle_count=2)
            # With many parameters no mixture fits, and a random walk needs that many more steps.
            for _ in range(1 + round_index * chains.z.shape[1] // 2):
                chains.move_by_differences()
            autocorrelation = chains.measure_autocorrelation(initial_ranks)
            if autocorrelation < MAX_AUTOCORRELATION:
                if round_index == 0 and autocorrelation < MAX_AUTOCORRELATION / 4:
                    self._depth = max(self._depth - 1, 1)
                return 1
            self._depth = min(self._depth + 1, MAX_DEPTH)
        return 1 - autocorrelation


def find_reach(z: Floats) -> float:
    """The largest |z| to propose. A sound formula may fail far beyond where the particles are."""
    return float(min(max(6, abs(z).max() + 1.5), LATENT_LIMIT))


def sum_squares(rows: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def _sum_terms(log_terms: Floats) -> Floats:
    largest = log_terms.max(axis=0)
    return np.asarray(largest + np.log(np.exp(log_terms - largest).sum(axis=0)))
