"""Find a posterior's modes without its particles, and check that the particles cover them."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy.special import chdtri

from .._checks import Floats
from .ascent import LOOSE_TOLERANCE, Objective, invert_precision, maximise
from .marginals import trace_paths
from .model import Forward
from .modes import Modes, log_det, log_masses
from .moves import find_reach, sum_squares
from .tempering import Tempered

DRAWS_PER_START, MAX_ITERATIONS = 16, 100
MAX_JACOBIAN_SIZE = 2**22  # entries held at once
# A mode is missed if its particles hold less than MIN_COVERAGE of the probability near it.
MIN_COVERAGE, MIN_EXPECTED_PARTICLES, DRAWS_PER_MODE = 0.5, 5, 128
MAX_ANCHORED_MODES, MIN_ANCHORED_SHARE, DRAWS_PER_ANCHOR = 64, 1e-4, 16
# A long tail is within MAX_TAIL_DEPTH nats of the top at MIN_TAIL_LENGTH times the 3% quantile's
# distance from the median. A Gaussian's length at that depth is 2.
MAX_TAIL_DEPTH, MIN_TAIL_LENGTH, MAX_TRACED_PARAMETERS = 7, 3, 32


class ModeSearch:
    """Distinct modes with their Laplace fits, from the heaviest.

    Half of the searches start at random draws from the prior, and half at the likeliest of many
    more. `evaluate(z)` is the log-likelihood of `y` under `forward`, up to a constant.
    """

    def __init__(
        self,
        forward: Forward,
        y: Floats,
        evaluate: Callable[[Floats], Floats],
        start_count: int,
        rng: np.random.Generator,
    ) -> None:
        self._evaluate, self._rng = evaluate, rng
        dimension = forward.prior.size
        draws = rng.standard_normal((DRAWS_PER_START * start_count, dimension))
        likeliest = np.argsort(-evaluate(draws))[: start_count // 2]
        starts = np.vstack([draws[likeliest], draws[: start_count // 2]])
        block_count = 1 + starts.size * forward.size // MAX_JACOBIAN_SIZE
        blocks = np.array_split(starts, min(block_count, start_count))
        self._objective = Objective(forward, y)
        modes = [_climb_block(self._objective, block) for block in blocks]

        z = np.vstack([block.z for block in modes])
        roots = np.linalg.cholesky(np.vstack([block.precision for block in modes]))
        is_valid = np.concatenate([block.log_density for block in modes]) > -np.inf
        log_density = np.where(is_valid, evaluate(z) - sum_squares(z) / 2, -np.inf)
        masses = log_masses(z[None], log_density[None], roots[None])[0]
        order = np.argsort(-masses)
        self.z, self._roots, self.log_masses = z[order], roots[order], masses[order]

    def measure_missed_share(self, run: Tempered) -> float:
        """The posterior probability near those modes that have far too few particles.

        A curved ridge leaves its Laplace ellipsoid, so where the Laplace mass suggests a deficit,
        importance sampling measures the mass that is really inside.
        """
        weights = np.exp(run.log_weights)
        radius_squared = chdtri(run.z.shape[1], 0.1)
        shares = self._compute_shares(run)
        total = 0.0
        for i in np.flatnonzero(shares > MIN_EXPECTED_PARTICLES / len(weights)).tolist():
            is_near = sum_squares((run.z - self.z[i]) @ self._roots[i]) < radius_squared
            covered_share = weights @ is_near
            if covered_share > MIN_COVERAGE * shares[i]:
                continue
            _, log_weights, squares = self._sample_near_mode(i, DRAWS_PER_MODE)
            ratios = np.exp(np.minimum(log_weights - run.log_evidence, 0))
            ratios[squares > radius_squared] = 0
            lower_bound = ratios.mean() - 2 * ratios.std() / np.sqrt(DRAWS_PER_MODE)
            if covered_share < MIN_COVERAGE * lower_bound:
                total += lower_bound - covered_share
        return total

    def sample_anchors(self, run: Tempered) -> Floats:
        """Points of high density around each mode, which keep a mixture component there."""
        shares = self._compute_shares(run)[:MAX_ANCHORED_MODES]
        mode_count = int((shares > MIN_ANCHORED_SHARE).sum())
        count = len(run.z) // 4 // max(mode_count, 2)
        anchors = [run.z[:0]]
        for i in range(mode_count):
            z, log_weights, _ = self._sample_near_mode(i, DRAWS_PER_ANCHOR * count)
            keys = log_weights + self._rng.gumbel(size=len(z))  # samples without replacement
            anchors.append(z[np.argsort(-keys)[:count]])
        with suppress(ValueError):  # a ridge may lead to where the model gives NaN
            anchors.append(self._sample_long_tails(run))
        return self._rng.permutation(np.vstack(anchors))

    def _sample_long_tails(self, run: Tempered) -> Floats:
        """Points on any ridge that runs from the main mode to far beyond most of the particles.

        Such a tail can rule an sd, while it holds too few particles to fit a component to.
        """
        dimension = run.z.shape[1]
        directions = np.eye(dimension)[~self._objective.forward.prior.discrete]
        if not 0 < len(directions) <= MAX_TRACED_PARAMETERS:
            return run.z[:0]
        mode = maximise(self._objective, self.z[:1])
        tails = []
        paths = trace_paths(self._objective, mode, directions)
        for direction, (nodes, log_density) in zip(directions, paths, strict=True):
            low, median, high = np.quantile(run.z @ direction, [0.03, 0.5, 0.97])
            for sign, bound in [(-1, low), (1, high)]:
                distance = (nodes @ direction - median) / (bound - median + sign * 1e-300)
                is_probable = log_density > log_density.max() - MAX_TAIL_DEPTH
                if distance[is_probable].max() > MIN_TAIL_LENGTH:
                    indices = np.flatnonzero(distance > 1)
                    tails.append((direction, nodes[max(indices[0] - 1, 0) : indices[-1] + 2]))
        if not tails:
            return run.z[:0]

        count = len(run.z) // 2 // len(tails)
        starts = []
        for _, nodes in tails:
            positions = self._rng.uniform(0, len(nodes) - 1, count)
            starts.append([np.interp(positions, range(len(nodes)), column) for column in nodes.T])
        held = np.repeat([direction for direction, _ in tails], count, axis=0)
        ridge = maximise(
            self._objective, np.hstack(starts).T, held=held, tolerance=0.1, iterations=20
        )
        # For a precision P = R Rᵀ and its conditional covariance C, C R ξ has covariance C.
        noise = np.linalg.cholesky(ridge.precision) @ self._rng.standard_normal((*held.shape, 1))
        return np.asarray(ridge.z + (invert_precision(ridge.precision, held) @ noise)[..., 0])

    def _compute_shares(self, run: Tempered) -> Floats:
        return np.asarray(np.exp(np.minimum(self.log_masses - run.log_evidence, 0)))

    def _sample_near_mode(self, index: int, count: int) -> tuple[Floats, Floats, Floats]:
        """Draws from a Laplace fit, their log importance weights, and their squared distances."""
        centre, root = self.z[index], self._roots[index]
        normals = self._rng.standard_normal((count, len(centre)))
        z, squares = centre + normals @ np.linalg.inv(root), sum_squares(normals)
        outside = abs(z).max(axis=1) > find_reach(centre)
        z[outside] = centre
        log_weights = self._evaluate(z) + (squares - sum_squares(z)) / 2 - log_det(root)
        log_weights[outside] = -np.inf
        return z, log_weights, squares


def _climb_block(objective: Objective, starts: Floats) -> Modes:
    """A climb may stray to where the model gives NaN. That start alone is then abandoned."""
    try:
        return maximise(objective, starts, tolerance=LOOSE_TOLERANCE, iterations=MAX_ITERATIONS)
    except ValueError:
        if len(starts) == 1:
            return Modes(starts, np.array([-np.inf]), np.eye(starts.shape[1])[None])
        halves = [_climb_block(objective, half) for half in np.array_split(starts, 2)]
        return Modes(*map(np.concatenate, zip(*halves, strict=True)))
