"""Sample a posterior from the prior by SMC, and verify the result or refuse it.

Tempering can lose a region that matters only as the exponent nears 1, however well it mixes. So a
multistart search lists the modes. A run is accepted at once if simple moves mixed it and it covers
those modes. Otherwise its particles start chains that can jump to every mode, and that must reach
equilibrium at the posterior itself. Failing that, two independent runs must agree.
"""

from collections.abc import Callable
from copy import deepcopy

import numpy as np
from scipy.special import logsumexp

from .._checks import Floats, Untrustworthy
from .coverage import ModeSearch
from .fit import describe_lack_of_fit, describe_prior_conflict
from .model import Forward
from .moves import AdaptiveMove, Chains
from .samples import effective_size
from .tempering import (
    Schedule,
    Tempered,
    bind_prior,
    require_latent_limit,
    temper_from_prior,
    treat_as_new,
)

# All of these are empirical.
MIN_EFFECTIVE_SHARE = 0.6
ROUND_COUNT, RETRY_ROUND_COUNT = 3, 5  # of mixture moves, at each stage
MIN_RETRY_PARTICLES = 4000
START_COUNT, RETRY_START_COUNT = 16, 256
NEGLIGIBLE_SHARE, MAX_MISSED_SHARE = 0.003, 0.03
MAX_FINAL_ROUNDS, FINAL_CYCLE_COUNT, MAX_FINAL_AUTOCORRELATION = 12, 4, 0.1
FINAL_DEPTH, MAX_CDF_DRIFT, MIN_IMPORTANCE_SIZE = 8, 0.05, 200
MAX_CDF_DIFFERENCE, MAX_EVIDENCE_DIFFERENCE = 0.1, 1.5  # between two runs that agree


class Sampler:
    """`log_likelihood(theta)` is that of `y` under `forward`, up to a constant."""

    def __init__(
        self,
        forward: Forward,
        y: Floats,
        log_likelihood: Callable[[Floats], Floats],
        rng: np.random.Generator,
    ) -> None:
        self._forward, self._prior, self._y = forward, forward.prior, y
        self._log_likelihood, self._rng = log_likelihood, rng
        self._evaluate = bind_prior(self._prior, treat_as_new(log_likelihood))

    def sample(self, size: int) -> Tempered:
        retry_size = max(size, MIN_RETRY_PARTICLES)
        move = AdaptiveMove(ROUND_COUNT)
        try:
            run = self._temper(size, move)
        except Untrustworthy:
            # The particles may have followed a false valley out of the prior.
            result = self._restart_from_modes(retry_size)
            if result is None:
                raise
            return self._pool([result], size)

        # A poor fit may be the sampler's own failure, so it widens the search too.
        is_easy = move.is_simple and self._fits(run.find_best_particle())
        modes = self._search_modes(START_COUNT if is_easy else RETRY_START_COUNT)
        if move.is_simple and modes.measure_missed_share(run) < NEGLIGIBLE_SHARE:
            return run

        result = self._refine(run, modes, retry_size)
        missed_share = min(modes.measure_missed_share(result), 1)
        if missed_share > MAX_MISSED_SHARE:
            cause = f"they miss modes with about {missed_share:.0%} of the probability"
            raise _build_refusal(cause, retry_size)
        require_latent_limit(self._prior, result.z)
        return self._pool([result], size)

    def _refine(self, run: Tempered, modes: ModeSearch, size: int) -> Tempered:
        if run.mixing < 1 and len(run.z) < size:
            run = self._temper(size, AdaptiveMove(ROUND_COUNT))
        runs = [run]
        if run.mixing < 1:
            runs.append(self._temper(size, AdaptiveMove(RETRY_ROUND_COUNT)))
        result = self._equilibrate(self._pool(runs, size), modes)
        if result is not None:
            return result
        if len(runs) == 1:
            runs.append(self._temper(size, AdaptiveMove(RETRY_ROUND_COUNT)))
        cdf_difference = measure_cdf_difference(*(each.draw(size, self._rng) for each in runs))
        evidence_difference = abs(runs[0].log_evidence - runs[1].log_evidence)
        if cdf_difference > MAX_CDF_DIFFERENCE or evidence_difference > MAX_EVIDENCE_DIFFERENCE:
            cause = (
                f"two runs differ by {cdf_difference:.2f} in a marginal cdf and by "
                f"{evidence_difference:.1f} in log_evidence"
            )
            raise _build_refusal(cause, size)
        return self._pool(runs, size)

    def _restart_from_modes(self, size: int) -> Tempered | None:
        modes = self._search_modes(RETRY_START_COUNT)
        if modes.log_masses[0] == -np.inf or not self._fits(modes.z[0]):
            return None
        z = self._rng.standard_normal((size, self._prior.size))
        result = self._equilibrate(self._build_run(z, logsumexp(modes.log_masses)), modes)
        if result is None:
            raise _build_refusal("they did not reach a mode that fits y", size)
        return result

    def _equilibrate(self, run: Tempered, modes: ModeSearch) -> Tempered | None:
        """Move the particles until two successive renewals leave their distribution unchanged.

        The evidence then comes from importance sampling, which owes nothing to the tempering.
        """
        anchors, z = modes.sample_anchors(run), self._rng.permutation(run.z)
        chains = Chains(z, self._evaluate(z), self._evaluate, 1, self._rng, anchors)
        earlier_z, earlier_ranks, stationary_count = z.copy(), chains.rank_states(), 0
        for _ in range(MAX_FINAL_ROUNDS):
            log_weights = chains.move_by_mixture(FINAL_DEPTH, FINAL_CYCLE_COUNT)
            chains.move_by_differences()
            if chains.measure_autocorrelation(earlier_ranks) > MAX_FINAL_AUTOCORRELATION:
                continue
            is_stationary = measure_cdf_difference(earlier_z, z) < MAX_CDF_DRIFT
            stationary_count = stationary_count + 1 if is_stationary else 0
            if stationary_count >= 2 and effective_size(log_weights) > MIN_IMPORTANCE_SIZE:
                return self._build_run(z, logsumexp(log_weights) - np.log(len(log_weights)))
            earlier_z, earlier_ranks = z.copy(), chains.rank_states()
        return None

    def _temper(self, size: int, move: AdaptiveMove) -> Tempered:
        schedule = Schedule(MIN_EFFECTIVE_SHARE, move)
        return temper_from_prior(self._prior, size, self._log_likelihood, schedule, self._rng)

    def _search_modes(self, start_count: int) -> ModeSearch:
        rng = deepcopy(self._rng)  # a check that passes leaves the caller's stream as it was
        return ModeSearch(self._forward, self._y, lambda z: self._evaluate(z)[1], start_count, rng)

    def _fits(self, z: Floats) -> bool:
        evidence = describe_lack_of_fit(self._forward, self._y, self._prior.from_normal(z[None]))
        return not (evidence or describe_prior_conflict(self._prior.strain(z)))

    def _pool(self, runs: list[Tempered], size: int) -> Tempered:
        """`size` equally weighted particles, shared equally among `runs`."""
        count = -(-size // len(runs))
        z = np.vstack([run.draw(count, self._rng) for run in runs])[:size]
        log_evidence = logsumexp([run.log_evidence for run in runs]) - np.log(len(runs))
        return self._build_run(z, log_evidence)

    def _build_run(self, z: Floats, log_evidence: float) -> Tempered:
        return Tempered(z, np.full(len(z), -np.log(len(z))), self._evaluate(z)[1], log_evidence, 1)


def measure_cdf_difference(first: Floats, second: Floats) -> float:
    """The largest Kolmogorov–Smirnov distance between the columns of two equal-sized samples."""
    distances = []
    for one, other in zip(np.sort(first.T), np.sort(second.T), strict=True):
        points = np.concatenate([one, other])
        distances.append(abs(one.searchsorted(points) - other.searchsorted(points)).max())
    return float(max(distances) / len(first))


def _build_refusal(cause: str, size: int) -> Untrustworthy:
    return Untrustworthy(
        f"the particles did not mix: {cause}. This is a limit of the sampler, not a fault in the "
        f"model. Try particles={4 * size}, a narrower prior, or less strongly coupled parameters"
    )
