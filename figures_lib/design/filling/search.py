"""The one search behind every space-filling criterion (chapter 6).

A smallest or largest distance depends on two points alone, so most swaps leave it unchanged, and
a plain exchange stalls. This search sets itself a target a little better than its best design, and
counts *faults*: whatever stands between the design and the target. It makes the swap that reduces
them most. When none does, the faults that remain are made dearer, until the design gives way
somewhere else. Raising the price of stubborn faults is the idea of guided local search.
"""

from typing import NamedTuple, Protocol

import numpy as np

from ..._checks import Floats, Integers

ROUND = 200  # steps, after which the faults cost alike again
ROUNDING_TOLERANCE = 1e-9  # a gain smaller than this could be rounding


class Swaps(NamedTuple):
    """The change in cost from moving each of some runs to each of some candidates."""

    runs: Integers
    places: Integers
    change: Floats


class Criterion(Protocol):
    """It holds the design of the moment, as `rows`. Its `loss` is a logarithm, to be made small."""

    rows: Integers
    steps: int

    def loss(self) -> float: ...

    def value(self, loss: float) -> float:
        """The loss, in the criterion's own terms."""

    def aim(self, loss: float) -> None:
        """Count faults against this target from now on, at equal prices."""

    def swaps(self) -> Swaps | None:
        """Swaps that bear on a fault, or None if the target is met."""

    def swap(self, run: int, place: int) -> None: ...

    def raise_prices(self, factor: float) -> None: ...


def search(criterion: Criterion, effort: float, rng: np.random.Generator) -> tuple[Integers, float]:
    """The best rows found, and their loss."""
    best, least = criterion.rows.copy(), criterion.loss()
    steps, reach = round(effort * criterion.steps), 0.02
    while steps > 0 and np.isfinite(least):
        criterion.aim(least - reach - ROUNDING_TOLERANCE)
        swaps = None
        for rise in rng.random(min(ROUND, steps)) * rng.choice([1, 3]):
            steps -= 1
            if (swaps := criterion.swaps()) is None:
                break
            run, place = divmod(int(swaps.change.argmin()), len(swaps.places))
            if swaps.change[run, place] >= 0:
                criterion.raise_prices(1 + rise)
            if swaps.change[run, place] < np.inf:
                criterion.swap(swaps.runs[run], swaps.places[place])
        reach = min(0.05, 2 * reach + 1e-4) if swaps is None else reach / 8
        if (loss := criterion.loss()) < least - ROUNDING_TOLERANCE / 2:
            best, least = criterion.rows.copy(), loss
    return best, least
