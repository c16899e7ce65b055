"""Prove a design optimal, or bound it, by asking an integer solver for a better one (chapter 6).

"Is there a design as good as t?" is a question about which candidates may be taken together. The
criterion can only equal one of the distances in the table, so finitely many questions settle it.
"""

from collections.abc import Iterator
from time import monotonic

import numpy as np
from numpy.typing import NDArray

from ..._checks import Floats, Integers
from .pairs import Maximin
from .search import ROUNDING_TOLERANCE
from .space import Space, compute_radius, compute_separation

MOST_CANDIDATES = 3000
Booleans = NDArray[np.bool_]


def prove_bound(
    space: Space, rows: Integers, minimax: bool, seconds: float
) -> tuple[Integers, float]:
    """The best rows now known, and a squared criterion that no design can beat."""
    deadline, n = monotonic() + seconds, len(rows)
    pairs = Maximin(space, n, np.random.default_rng(0))
    sign = -1 if minimax else 1

    def score(rows: Integers) -> float:
        return -compute_radius(space, rows) if minimax else compute_separation(space, rows)

    # The farthest-first design is within a factor of two in distance of the best, either way.
    greedy, weights = score(pairs.rows), np.r_[space.weights, space.history_weights]
    bound = greedy / 4 if minimax else 4 * greedy * (weights.max() / weights.min()) ** 2
    best = score(rows)
    if n == len(space.points) or (n == 1 and not minimax):
        bound = best
    if len(space.points) > MOST_CANDIDATES or bound == best:
        return rows, sign * max(bound, best)

    # In order of position, the greedy cliques are larger, and the proof is quicker.
    everything = np.lexsort(space.points.T[::-1])
    from_history = pairs.from_history[everything]
    apart = pairs.between(everything, everything)
    levels = np.unique(sign * np.r_[apart.ravel(), from_history])
    levels = levels[levels <= bound + ROUNDING_TOLERANCE * abs(bound)]
    # The search has usually found the best, so ask first about the very next level.
    low, first = 0, True
    while monotonic() < deadline:
        low = max(low, int(levels.searchsorted(best + ROUNDING_TOLERANCE * abs(best), "right")))
        if low >= len(levels):
            break
        index = low if first else (low + len(levels)) // 2
        until = monotonic() + (deadline - monotonic()) * (0.6 if first else 0.5)
        ask = _cover if minimax else _pack
        settled, solution = ask(apart, from_history, sign * levels[index], n, until)
        first = first and settled
        if solution is not None:
            solution = everything[solution]
            rows = np.r_[solution, np.setdiff1d(everything, solution)][:n]
            best, first = score(rows), False
        elif settled:
            levels = levels[:index]
        else:
            low = index + 1
    proved = not len(levels) or levels[-1] <= best + ROUNDING_TOLERANCE * abs(best)
    return rows, sign * (best if proved else float(levels[-1]))


def _pack(
    apart: Floats, from_history: Floats, least: float, n: int, until: float
) -> tuple[bool, Integers | None]:
    """Find n candidates that are all `least` apart: at most one from each group that clashes."""
    usable = np.flatnonzero(from_history >= least)
    while True:
        clash = apart[np.ix_(usable, usable)] < least
        needed = ~_contains_another(clash)  # the other could always take its place
        if needed.all() or monotonic() > until:
            break
        usable = usable[needed]
    if len(usable) < n:
        return True, None
    groups = []
    for group in _cliques(clash):
        groups.append(group)
        if monotonic() > until:
            return False, None
    settled, chosen = _solve(np.array(groups), (0, 1), (n, n), until)
    return settled, None if chosen is None else usable[chosen]


def _cover(
    apart: Floats, from_history: Floats, most: float, n: int, until: float
) -> tuple[bool, Integers | None]:
    """Find at most n candidates that leave no other more than `most` from a run."""
    covers, usable = apart[from_history > most] <= most, np.arange(len(apart))
    while len(covers) and monotonic() < until:
        size = covers.size
        covers = covers[~_contains_another(covers)]  # covering the other covers this one
        useful = ~_contains_another(~covers.T)  # the other covers all that this one does
        covers, usable = covers[:, useful], usable[useful]
        if covers.size == size:
            break
    settled, chosen = _solve(covers, (1, np.inf), (0, n), until)
    return settled, None if chosen is None else usable[chosen]


def _contains_another(sets: Booleans) -> Booleans:
    """Which rows hold all that some other row holds. Of equal rows, the first is spared."""
    members = sets.astype(np.float32)
    sizes = sets.sum(axis=1)
    rank = sizes * len(sets) + np.arange(len(sets))
    return np.asarray(((members @ members.T == sizes) & (rank < rank[:, None])).any(axis=1))


def _cliques(clash: Booleans) -> Iterator[Booleans]:
    """Groups in which all clash with all, until every clashing pair is in one."""
    left = clash.copy()
    for first in range(len(clash)):
        while left[first].any():
            group, options = np.zeros(len(clash), dtype=bool), clash[first].copy()
            while options.any():
                new = options & left[first]
                member = (new if new.any() else options).argmax()
                group[member], options[member] = True, False
                options &= clash[member]
            group[first] = True
            left[np.ix_(group, group)] = False
            yield group


def _solve(
    groups: Booleans, each: tuple[float, float], total: tuple[int, int], until: float
) -> tuple[bool, Integers | None]:
    """Whether the question was settled in time, and the choice if there is one."""
    from scipy.optimize import LinearConstraint, milp
    from scipy.sparse import csr_array

    ones = np.ones(groups.shape[1])
    rules = [
        LinearConstraint(csr_array(groups, dtype=float), *each),
        LinearConstraint(ones, *total),
    ]
    limit = {"time_limit": max(0.01, until - monotonic())}
    result = milp(0 * ones, integrality=ones, bounds=(0, 1), constraints=rules, options=limit)
    infeasible = 2
    if result.x is None:
        return result.status == infeasible, None
    return True, np.flatnonzero(result.x > 0.5)
