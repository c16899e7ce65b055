"""Exponential backoff for the settings whose observations are left out (chapter 15).

One failure may be a glitch, and changes nothing. Repeated failures suspend a setting for ever more
observations, and a success resets it. Failures often cover a region, so each candidate has the
status of the nearest setting observed. The choices then bisect towards the region's boundary.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._checks import Floats
from ..inference.function import Columns
from ..inference.pooled import Setting

BACKOFF_FACTOR = 4


@dataclass
class Region:
    """Shared by neighbouring settings whose latest observations were left out."""

    failure_count: int = 0


class Backoff:
    def __init__(self, columns: Columns, candidate_count: int) -> None:
        self._columns = columns
        self._observation_count = 0
        self._regions: dict[Setting, Region | None] = {}  # None after a success
        self._deadlines: dict[Setting, int] = {}  # the observation count that ends a suspension
        # The nearest-neighbour index is built only once a failure needs it.
        self._levels: list[NDArray[np.generic]] = []
        self._positions: list[Floats] = []
        self._indexed: list[Setting] = []
        self._nearest = np.zeros(candidate_count, dtype=np.intp)
        self._distances = np.full(candidate_count, np.inf)

    def record_success(self, setting: Setting) -> None:
        self._observation_count += 1
        self._regions[setting] = None
        self._deadlines.pop(setting, None)

    def record_failure(self, setting: Setting) -> None:
        self._observation_count += 1
        region = self._find_region(setting) or Region()
        self._regions[setting] = region
        region.failure_count += 1
        if region.failure_count == 1:
            return
        # The cap keeps a burst of failures from suspending a setting for the rest of the run.
        now = self._observation_count
        duration = min(BACKOFF_FACTOR ** (region.failure_count - 1), BACKOFF_FACTOR * now)
        # The region's other settings are retried first, in case they failed by chance.
        for member, its_region in self._regions.items():
            if its_region is region:
                self._deadlines[member] = now + (duration if member == setting else duration // 2)

    def find_suspended(self) -> NDArray[np.bool_] | None:
        """A mask of the candidates not to ask for, never all of them; or None if there are none."""
        now = self._observation_count
        self._deadlines = {key: end for key, end in self._deadlines.items() if end > now}
        if not self._deadlines:
            return None
        self._update_index()
        is_suspended = np.array([setting in self._deadlines for setting in self._indexed])
        mask: NDArray[np.bool_] = is_suspended[self._nearest]
        if mask.all():  # no setting is known to work, so try those far from the failures
            return np.asarray(self._distances < self._distances.max() / 2)
        return mask

    def _find_region(self, setting: Setting) -> Region | None:
        """That of the nearest setting observed."""
        if setting in self._regions or not self._regions:
            return self._regions.get(setting)
        self._update_index()
        row = self._compute_distances(setting).argmin()
        return self._regions[self._indexed[self._nearest[row]]]

    def _update_index(self) -> None:
        for setting in list(self._regions)[len(self._indexed) :]:
            distances = self._compute_distances(setting)
            self._nearest[distances < self._distances] = len(self._indexed)
            self._distances = np.minimum(distances, self._distances)
            self._indexed.append(setting)

    def _compute_distances(self, setting: Setting) -> Floats:
        """To each candidate. Numeric columns count by rank, so their units do not matter."""
        if not self._levels:
            for column in self._columns.values():
                levels, ranks = np.unique(column, return_inverse=True)
                self._levels.append(levels)
                self._positions.append(ranks / len(levels))
        squares = np.zeros(len(self._distances))
        for value, column, levels, positions in zip(
            setting, self._columns.values(), self._levels, self._positions, strict=True
        ):
            if column.dtype.kind in "fiub":
                rank = np.interp(value, levels.astype(float), np.arange(len(levels)))
                squares += (positions - rank / len(levels)) ** 2
            else:
                squares += column != value
        return np.sqrt(squares)
