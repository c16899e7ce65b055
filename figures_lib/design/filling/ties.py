"""Choose among designs that tie on the maximin or the minimax criterion (chapter 6).

A smallest or largest distance depends on two points, so on a grid very many designs share it. They
are ranked by a tuple of integer keys, compared lexicographically, where smaller is better. Integer
sums are exact, so the ranking is the same on every processor.
"""

import numpy as np
from numpy.typing import NDArray

from ..._checks import Floats, Integers
from .pairs import POOL, UNIT
from .search import ROUNDING_TOLERANCE
from .space import Space, compute_radius, compute_separation, nearest, squared_distances

Keys = NDArray[np.int64]  # one row for each key, and one column for each candidate
Score = tuple[int, ...]

STEPS_PER_RUN = 25  # and one more for each pair of runs
MAX_STEPS = 10_000
MAX_COVERAGE_WORK = 2 * 10**6  # steps times candidates
MAX_COVERAGE_OPTIONS = 64
TABU_FRACTION = 0.75
TENURE_PER_RUN = 0.25  # times n: the most steps for which a move cannot be reversed
MIN_TENURE = 4
MAX_INFEASIBLE_STEPS = 20


class PairKeys:
    """The pairs closer than `level`, those at `level` or closer, and Σ (level / separation)⁴.

    A separation is wᵢ wⱼ d². `keys` holds what a run at each candidate in `pool` would add.
    """

    def __init__(self, space: Space, pool: Integers, level: float) -> None:
        self._points = space.points[pool]
        self._weights = space.weights[pool]
        self._level = level
        self.keys = np.zeros((3, len(pool)), dtype=np.int64)
        self.total = np.zeros(3, dtype=np.int64)
        for point, weight in zip(space.history, space.history_weights, strict=True):
            self.keys += self._compute_keys(point, weight)

    def add_run(self, index: int) -> None:
        self.total += self.keys[:, index]
        self.keys += self._compute_run_keys(index)

    def remove_run(self, index: int) -> None:
        self.keys -= self._compute_run_keys(index)
        self.total -= self.keys[:, index]

    def _compute_run_keys(self, index: int) -> Keys:
        keys = self._compute_keys(self._points[index], self._weights[index])
        keys[:, index] = 0
        return keys

    def _compute_keys(self, point: Floats, weight: float) -> Keys:
        separations = squared_distances(point[None], self._points)[0] * (weight * self._weights)
        ratios = self._level / np.maximum(separations, self._level / 2)
        energies = UNIT * np.square(np.square(ratios))
        keys = [
            ratios > 1 + ROUNDING_TOLERANCE,
            ratios >= 1 - ROUNDING_TOLERANCE,
            np.rint(energies),
        ]
        return np.array(keys, dtype=np.int64)


class CoverageKeys:
    """The candidates farther than `level` from a run, those at least that far, and Σ gap.

    A gap is the squared distance from a candidate to its nearest run.
    """

    def __init__(self, space: Space, level: float) -> None:
        self._points = space.points
        self._level = level
        self._history_gaps = nearest(space.points, space.history)[0]
        self._gaps = self._history_gaps.copy()

    def add_run(self, row: int) -> None:
        np.minimum(self._gaps, self._compute_distances(row), out=self._gaps)

    def remove_run(self, row: int, other_rows: Integers) -> None:
        affected = np.flatnonzero(self._compute_distances(row) <= self._gaps)
        gaps = nearest(self._points[affected], self._points[other_rows])[0]
        self._gaps[affected] = np.minimum(gaps, self._history_gaps[affected])

    def compute_total(self) -> Score:
        return tuple(self._compute_keys(self._gaps).tolist())

    def select_feasible(self, rows: Integers) -> Integers:
        """The indices of those of `rows` at which a run is likeliest to restore the coverage."""
        limit = self._level * (1 + ROUNDING_TOLERANCE)
        indices = np.arange(len(rows))
        uncovered = np.flatnonzero(self._gaps > limit)
        if len(uncovered) == 0:
            return indices
        # A run that covers the extreme points along each axis usually covers them all.
        points = self._points[uncovered]
        extremes = points[np.r_[points.argmin(axis=0), points.argmax(axis=0)]]
        miss_counts = (squared_distances(extremes, self._points[rows]) > limit).sum(axis=0)
        return select_minima(miss_counts[None])

    def select_best(self, rows: Integers) -> Integers:
        """The indices of those of `rows` at which a run would give the smallest keys."""
        # The two counts depend on few candidates, and usually leave no choice for the third key.
        distant = self._gaps >= self._level * (1 - 2 * ROUNDING_TOLERANCE)
        indices = select_minima(self._evaluate_additions(rows, distant)[:2])
        if len(indices) == 1:
            return indices
        return indices[select_minima(self._evaluate_additions(rows[indices], slice(None)))]

    def _evaluate_additions(self, rows: Integers, subset: NDArray[np.bool_] | slice) -> Keys:
        distances = squared_distances(self._points[rows], self._points[subset])
        return self._compute_keys(np.minimum(distances, self._gaps[subset], out=distances))

    def _compute_distances(self, row: int) -> Floats:
        return np.asarray(squared_distances(self._points[row, None], self._points)[0])

    def _compute_keys(self, gaps: Floats) -> Keys:
        ratios = gaps / self._level
        beyond = np.count_nonzero(ratios > 1 + ROUNDING_TOLERANCE, axis=-1)
        tied = np.count_nonzero(ratios >= 1 - ROUNDING_TOLERANCE, axis=-1)
        return np.array([beyond, tied, np.rint(UNIT * ratios).sum(axis=-1)], dtype=np.int64)


class RankedDesign:
    """A design whose runs can move, with its keys. Runs are held as indices into `pool`.

    A score starts with the number of violations of the criterion, and then the number of ties.
    """

    def __init__(self, space: Space, rows: Integers, radius: float | None) -> None:
        # The candidates are shuffled, so the first ones are a random sample.
        self.pool = np.union1d(rows, np.arange(min(POOL, len(space.points))))
        self.indices = np.searchsorted(self.pool, rows)
        self.pairs = PairKeys(space, self.pool, compute_separation(space, rows))
        self._coverage = None if radius is None else CoverageKeys(space, radius)
        for run, index in enumerate(self.indices.tolist()):
            self._add_run(run, index)

    def compute_score(self) -> Score:
        coverage = self._coverage.compute_total() if self._coverage else ()
        return (*coverage, *self.pairs.total.tolist())

    def move_run(self, run: int, allowed: NDArray[np.bool_], rng: np.random.Generator) -> None:
        """Move `run` to the best `allowed` candidate, which may be the one that it occupies."""
        origin = self.indices[run]
        self._remove_run(run)
        free = allowed.copy()
        free[self.indices] = False
        free[origin] = allowed[origin] or not free.any()
        options = np.flatnonzero(free)
        if self._coverage:
            options = options[self._coverage.select_feasible(self.pool[options])]
            if len(options) > MAX_COVERAGE_OPTIONS:
                sample = rng.choice(options, MAX_COVERAGE_OPTIONS, replace=False)
                options = np.r_[sample, options[options == origin]]
            options = options[self._coverage.select_best(self.pool[options])]
        options = options[select_minima(self.pairs.keys.take(options, axis=1))]
        self._add_run(run, int(options[rng.integers(len(options))]))

    def restore(self, indices: Integers) -> None:
        vacated = np.flatnonzero(~np.isin(self.indices, indices))
        missing = np.setdiff1d(indices, self.indices)
        for run, index in zip(vacated.tolist(), missing.tolist(), strict=True):
            self._remove_run(run)
            self._add_run(run, index)

    def _add_run(self, run: int, index: int) -> None:
        self.indices[run] = index
        self.pairs.add_run(index)
        if self._coverage:
            self._coverage.add_run(int(self.pool[index]))

    def _remove_run(self, run: int) -> None:
        index = self.indices[run]
        self.pairs.remove_run(index)
        if self._coverage:
            self._coverage.remove_run(self.pool[index], self.pool[np.delete(self.indices, run)])


def break_ties(
    space: Space, rows: Integers, minimax: bool, effort: float, rng: np.random.Generator
) -> Integers:
    """A design whose criterion is at least as good as that of `rows`, with smaller keys."""
    max_steps = min(MAX_STEPS, MAX_COVERAGE_WORK // len(space.points)) if minimax else MAX_STEPS
    step_count = round(effort * min(STEPS_PER_RUN * len(rows) + len(rows) ** 2 // 2, max_steps))
    has_pairs = len(rows) + len(space.history) > 1
    if step_count == 0 or not has_pairs or len(rows) == len(space.points):
        return rows
    design = RankedDesign(space, rows, compute_radius(space, rows) if minimax else None)
    step_count -= _descend(design, step_count // 2, rng)
    tie_count = design.compute_score()[1]
    if tie_count > 1:
        tabu_step_count = round(TABU_FRACTION * step_count)
        _search_tabu(design, tabu_step_count, rng)
        _descend(design, step_count - tabu_step_count, rng)
    return design.pool[design.indices]


def select_minima(keys: Keys) -> Integers:
    """The indices of the columns of `keys` that are lexicographically smallest."""
    indices = np.flatnonzero(keys[0] == keys[0].min())
    for key in keys[1:]:
        values = key[indices]
        indices = indices[values == values.min()]
    return indices


def _descend(design: RankedDesign, max_steps: int, rng: np.random.Generator) -> int:
    """Move each run in turn until a whole sweep gains nothing. Return the number of steps."""
    allowed = np.ones(len(design.pool), dtype=bool)
    step_count = 0
    while step_count < max_steps:
        score = design.compute_score()
        for run in rng.permutation(len(design.indices))[: max_steps - step_count].tolist():
            design.move_run(run, allowed, rng)
            step_count += 1
        if design.compute_score() == score:
            break
    return step_count


def _search_tabu(design: RankedDesign, step_count: int, rng: np.random.Generator) -> None:
    """Move the most crowded run, even for a loss, and end at the best design visited."""
    best_indices = design.indices.copy()
    best_score = design.compute_score()
    tabu_until = np.zeros(len(design.pool), dtype=int)  # for entering or leaving each candidate
    tenure = max(MIN_TENURE, round(TENURE_PER_RUN * len(design.indices)))
    last_feasible_step = 0
    for step in range(step_count):
        movable = np.flatnonzero(tabu_until[design.indices] <= step)
        if len(movable) == 0:
            movable = np.arange(len(design.indices))
        crowded = movable[select_minima(-design.pairs.keys[:2, design.indices[movable]])]
        run = crowded[rng.integers(len(crowded))]
        tabu_until[design.indices[run]] = step + 1 + rng.integers(tenure)
        design.move_run(run, tabu_until <= step, rng)
        tabu_until[design.indices[run]] = step + 1 + rng.integers(tenure)
        score = design.compute_score()
        if score < best_score:
            best_indices = design.indices.copy()
            best_score = score
        if score[0] == 0:
            last_feasible_step = step
        elif step - last_feasible_step >= MAX_INFEASIBLE_STEPS:
            design.restore(best_indices)
            last_feasible_step = step
    design.restore(best_indices)
