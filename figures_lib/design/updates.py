"""Score every possible next sensor at once, and keep the scores as sensors come and go (chapter 5).

One reading changes the covariance by a matrix of rank one. So with n candidates and p parameters,
bringing all the scores up to date takes about n·p operations, in place of n·p².
"""

import numpy as np
from numpy.typing import NDArray

from .._checks import Floats
from .criteria import Criterion, find_ties

# Updates subtract, so each factor of ten by which the variances change costs a digit.
MOST_DRIFT = 1e7


class Tally:
    """A design in the making, with the variance that it leaves in each candidate's signal."""

    def __init__(self, goal: Criterion, rows: list[int]) -> None:
        self.goal, self.rows = goal, list(rows)
        self._rest = Tally(goal.rest, rows) if goal.rest else None
        self._recompute()

    def add(self, row: int) -> None:
        self.rows.append(row)
        if self._rest:
            self._rest.add(row)
        self._update(row, 1)

    def remove(self, row: int) -> None:
        self.rows.remove(row)
        if self._rest:
            self._rest.remove(row)
        self._update(row, -1)

    def best_addition(self, allowed: NDArray[np.bool_], costs: Floats | float) -> int:
        """The allowed candidate that lowers the loss most for its cost."""
        if self.goal.name != "G":
            variance = np.maximum(self._variance, 0)
            gains = (
                np.log1p(variance) / 2 if self.goal.name == "D" else self._benefit / (1 + variance)
            )
            if self._rest:
                gains = gains - np.log1p(np.maximum(self._rest._variance, 0)) / 2
            return int(np.where(allowed, gains / costs, -np.inf).argmax())
        # Judging by a few quantities flatters every candidate. If the winner's worst quantity is
        # among those few, it was not flattered, and is the true winner.
        quantities, signal = self.goal.quantities, self.goal.signal
        watched: list[int] = []
        worst = np.zeros(len(signal))
        next_to_watch = int(self._benefit.argmax())
        while next_to_watch not in watched:
            watched.append(next_to_watch)
            link = signal @ (self._cov @ quantities[next_to_watch])
            worst = np.maximum(worst, self._benefit[next_to_watch] - link**2 / (1 + self._variance))
            gains = self._benefit.max() - worst
            losses = np.where(allowed, -gains / costs, np.inf)
            tied = find_ties(losses, self._benefit.max() / np.min(costs))
            row = int(tied[self._variance[tied].astype(np.float32).argmax()])  # the largest EIG
            link = quantities @ (self._cov @ signal[row])
            next_to_watch = int((self._benefit - link**2 / (1 + self._variance[row])).argmax())
        return row

    def _recompute(self) -> None:
        root = self.goal.root(np.array(self.rows, dtype=np.intp))
        seen, spread = self.goal.signal @ root, self.goal.quantities @ root
        self._cov, self._variance = root @ root.T, np.einsum("np,np->n", seen, seen)
        # For a sum of variances, |TΣb|² for each candidate b. For G, each quantity's variance.
        self._benefit = np.einsum("tp,tp->t", spread, spread)
        if self.goal.name in "AIc":
            self._benefit = np.einsum("np,np->n", seen @ (spread.T @ spread), seen)
        self._drift = 1.0

    def _update(self, row: int, sign: int) -> None:
        goal = self.goal
        direction = self._cov @ goal.signal[row]
        denominator = 1 + sign * goal.signal[row] @ direction
        self._drift += max(denominator, 1 / max(denominator, 1e-100)) ** (1 + (goal.name != "D"))
        if self._drift > MOST_DRIFT or self._variance.max() > MOST_DRIFT:
            self._recompute()
            return
        link, step = goal.signal @ direction, -sign / denominator
        if goal.name != "D":
            moved = goal.quantities @ direction
            if goal.name == "G":
                self._benefit += step * moved**2
            else:
                overlap = goal.signal @ (self._cov @ (goal.quantities.T @ moved))
                self._benefit += step * link * (2 * overlap + step * link * (moved @ moved))
        self._variance += step * link**2
        self._cov += step * np.outer(direction, direction)


class Recount:
    """A `Tally` for correlated noise, under which a sensor's worth must be computed afresh."""

    def __init__(self, goal: Criterion, rows: list[int]) -> None:
        self.goal, self.rows = goal, list(rows)
        self.add, self.remove = self.rows.append, self.rows.remove

    def best_addition(self, allowed: NDArray[np.bool_], costs: Floats | float) -> int:
        free, rows = np.flatnonzero(allowed), np.array([self.rows], dtype=np.intp)
        designs = np.c_[rows.repeat(len(free), axis=0), free]
        loss = self.goal.losses(rows)[0]
        changes = (self.goal.losses(designs) - loss) / np.broadcast_to(costs, len(allowed))[free]
        return int(free[self.goal.select_best(designs, changes, loss / np.min(costs))])
