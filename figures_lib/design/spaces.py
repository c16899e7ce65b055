"""The settings that `optimise_design` may choose, and the moves that it tries (chapter 9)."""

from collections.abc import Mapping

import numpy as np

from .._checks import Floats, Integers, as_ranges
from ..inference.function import Columns, Table, as_table
from .regions import Region, RegionSearch, compute_threshold, is_localised
from .sensitivity import Sensitivity

GLOBAL_SWEEP_COUNT = 2  # sweeps that offer distant settings as well as near ones
RANGE_OPTION_COUNT = 16  # distant settings offered in such a sweep, for each range
CANDIDATE_OPTION_COUNT = 48
REGION_OPTION_COUNT = 8
SCAN_SIZE_PER_VARIABLE = 2048  # the scan grows with the cost of the search that follows it
MAX_SCAN_SIZE = 8192
FIRST_STEP = 0.1  # as a fraction of a range
REGION_MARGIN = 4  # within this many half-widths of a region, steps are scaled to it


class RangeSpace:
    """A point is a row of settings, each scaled to run from 0 to 1."""

    def __init__(self, ranges: Mapping[str, tuple[float, float]]) -> None:
        self._ranges = as_ranges(ranges)
        self._regions: list[Region] = []

    @property
    def has_narrow_region(self) -> bool:
        return any(region.is_narrow for region in self._regions)

    def locate_regions(self, sensitivity: Sensitivity, n: int, rng: np.random.Generator) -> None:
        """Find the small informative regions, for `options` to offer."""
        dimension = len(self._ranges)
        scan_size = min(SCAN_SIZE_PER_VARIABLE * n * dimension, MAX_SCAN_SIZE)
        search = RegionSearch(sensitivity, self.design, dimension, rng)
        self._regions = search.find_regions(scan_size)

    def design(self, points: Floats) -> Columns:
        pairs = zip(self._ranges.items(), points.T, strict=True)
        return {name: np.interp(column, (0, 1), ends) for (name, ends), column in pairs}

    def random(self, n: int, rng: np.random.Generator) -> Floats:
        return (
            rng.random((n, len(self._ranges))).argsort(axis=0) + rng.random((n, len(self._ranges)))
        ) / n

    def options(self, point: Floats, sweep: int, rng: np.random.Generator) -> Floats:
        steps = np.kron([[-1], [-0.3], [0.3], [1]], np.eye(len(point)))
        steps = steps * self._get_first_steps(point) * 0.45**sweep
        # An optimum can hug an end of the range, on a scale far finer than the steps.
        factors = np.array([[-0.4], [0.6]]) * 0.6 ** max(0, sweep - 2)
        nearer = np.minimum(point, 1 - point) * np.kron(factors, np.eye(len(point)))
        far = np.empty((0, len(point)))
        if sweep < GLOBAL_SWEEP_COUNT:
            far = self.random(RANGE_OPTION_COUNT * len(point), rng) * 1.1 - 0.05
            far = np.vstack([far, *self._sample_regions(sweep, rng)])
        if sweep == 0:
            low = 10 ** (-1 - 6 * self.random(6 * len(point), rng))
            far = np.vstack([far, np.where(np.tile(np.eye(len(point)), (6, 1)), low, point)])
        return np.unique(np.vstack([far, point + steps, point + nearer]).clip(0, 1), axis=0)

    def _get_first_steps(self, point: Floats) -> Floats:
        nearby = [each for each in self._regions if each.contains(point, REGION_MARGIN)]
        steps = [region.half_widths / 2 for region in nearby if region.is_narrow]
        return np.asarray(np.min([np.full(len(point), FIRST_STEP), *steps], axis=0))

    def _sample_regions(self, sweep: int, rng: np.random.Generator) -> list[Floats]:
        """Each region's centre in the first sweep, and random points in the narrow regions."""
        points = [region.centre for region in self._regions] if sweep == 0 else []
        narrow = [region for region in self._regions if region.is_narrow]
        for index in range(max(REGION_OPTION_COUNT, len(narrow)) if narrow else 0):
            region = narrow[index % len(narrow)]
            offset = region.half_widths * rng.uniform(-1, 1, len(self._ranges))
            points.append(region.centre + offset)
        return points


class CandidateSpace:
    """A point is a row number."""

    def __init__(self, candidates: Table) -> None:
        self._columns, self._count = as_table("candidates", candidates)
        ranks = [np.unique(column, return_inverse=True)[1] for column in self._columns.values()]
        self._places = np.array([rank / max(1, int(rank.max())) for rank in ranks]).T
        self._regions: list[Integers] = []

    @property
    def has_narrow_region(self) -> bool:
        return any(len(rows) > REGION_OPTION_COUNT for rows in self._regions)

    def locate_regions(self, sensitivity: Sensitivity, n: int, rng: np.random.Generator) -> None:
        """Find the small sets of informative rows, for `options` to offer."""
        if self._count <= CANDIDATE_OPTION_COUNT:
            return  # every row is offered anyway
        parameters = np.arange(sensitivity.parameter_count)
        self._regions = [
            np.flatnonzero(scores >= compute_threshold(scores))
            for scores in sensitivity.compute_scores(self._columns, parameters)
            if is_localised(scores)
        ]

    def design(self, points: Floats) -> Columns:
        return {name: column[points[:, 0].astype(int)] for name, column in self._columns.items()}

    def random(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.integers(self._count, size=(n, 1)).astype(float)

    def options(self, point: Floats, sweep: int, rng: np.random.Generator) -> Floats:
        by_distance = np.argsort(abs(self._places - self._places[int(point[0])]).sum(axis=1))
        ranks = np.geomspace(1, max(1, self._count // 4**sweep), 8).astype(int)
        near = by_distance[np.r_[1:5, ranks, ranks + 1].clip(0, self._count - 1)]
        is_global = sweep < GLOBAL_SWEEP_COUNT
        far = rng.permutation(self._count)[: CANDIDATE_OPTION_COUNT if is_global else 0]
        for rows in self._regions:
            # Rows of the region at first, and then neighbours on the scale of the region.
            pool = rows if is_global else by_distance[: 2 * len(rows) // 2 ** (sweep - 1)]
            far = np.r_[far, rng.permutation(pool)[:REGION_OPTION_COUNT]]
        return np.unique(np.r_[near, far])[:, None].astype(float)
