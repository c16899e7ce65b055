"""Locate informative regions that are too small for a coordinate exchange to find (chapter 9).

Points are in the unit cube. Each parameter is treated separately, so that a baseline that shows
everywhere cannot hide a narrow peak.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .._checks import Floats, Integers
from ..inference.function import Columns
from .sensitivity import DRAW_COUNT, Sensitivity

MAX_REGION_VOLUME = 1 / 32  # the exchange finds a larger fraction of the space unaided
MAX_NARROW_WIDTH = 1 / 16
NEGLIGIBLE_SCORE = 1e-8
DENSE_SCAN_EVALUATIONS = (2**20, 2**24)  # spent only on parameters that no earlier scan detected
START_COUNT = 8
MAX_RANKED_POINTS = 512
MAX_ASCENT_STEPS = 12  # for each setting
MIN_ASCENT_RATIO = 1.02
PROBE_STEPS = 0.5 ** np.arange(1, 47)
SEGMENT_COUNT = 32
SUBDIVISION_COUNT = 16
SUBDIVISION_DEPTH = 12


class Region(NamedTuple):
    """A box around a local maximum of one parameter's score."""

    centre: Floats
    half_widths: Floats
    score: float

    @property
    def is_narrow(self) -> bool:
        return bool(self.half_widths.min() < MAX_NARROW_WIDTH)

    def contains(self, point: Floats, scale: float = 1) -> bool:
        return bool((abs(point - self.centre) <= scale * self.half_widths).all())

    def dominates(self, other: "Region") -> bool:
        return self.score >= other.score and self.contains(other.centre)


def compute_threshold(scores: Floats) -> float:
    """The score above which a setting is much more informative than a typical one."""
    return float(np.median(scores) + scores.max()) / 2


def is_localised(scores: Floats) -> bool:
    return bool(np.mean(scores >= compute_threshold(scores)) < MAX_REGION_VOLUME)


class RegionSearch:
    def __init__(
        self,
        sensitivity: Sensitivity,
        build_design: Callable[[Floats], Columns],
        dimension: int,
        rng: np.random.Generator,
    ) -> None:
        self._sensitivity = sensitivity
        self._build_design = build_design
        self._dimension = dimension
        self._rng = rng

    def find_regions(self, scan_size: int) -> list[Region]:
        """The regions of every parameter that only a small part of the cube is sensitive to."""
        regions: list[Region] = []
        undetected = list(range(self._sensitivity.parameter_count))
        for points in self._generate_scans(scan_size, undetected):
            parameters = np.array(undetected)
            all_scores = self._sensitivity.compute_scores(self._build_design(points), parameters)
            for parameter, scores in zip(parameters.tolist(), all_scores, strict=True):
                maxima = self._refine_maxima(parameter, points, scores)
                if max([scores.max(), *(region.score for region in maxima)]) > NEGLIGIBLE_SCORE:
                    undetected.remove(parameter)
                    regions += maxima
            if not undetected:
                break
        return regions

    def _generate_scans(self, scan_size: int, undetected: list[int]) -> Iterator[Floats]:
        """Ever more costly sets of points. The caller shortens `undetected` between them."""
        points = np.vstack([self._sample_points(scan_size), self._sample_boundary_layers()])
        yield points
        yield np.vstack([points, self._bisect_jumps(points)])
        for evaluations in DENSE_SCAN_EVALUATIONS:
            yield self._sample_points(evaluations // (DRAW_COUNT * (1 + len(undetected))))

    def _sample_points(self, count: int) -> Floats:
        """Random points, with one in each of `count` equal intervals of the first setting."""
        points = self._rng.random((count, self._dimension))
        points[:, 0] = (np.arange(count) + points[:, 0]) / count
        return points

    def _sample_boundary_layers(self) -> Floats:
        """Points on a logarithmic scale towards each face, where a rate or a dose often acts."""
        distances = PROBE_STEPS[8::2]
        layers = []
        for axis in range(self._dimension):
            points = self._rng.random((2 * len(distances), self._dimension))
            points[:, axis] = np.r_[distances, 1 - distances]
            layers.append(points)
        return np.vstack(layers)

    def _bisect_jumps(self, points: Floats) -> Floats:
        """Points that converge on the largest changes in the prediction between `points`.

        The position of a step shows only very near it, but the step shows from any distance.
        """
        points = points[np.argsort(points[:, 0], kind="stable")]
        changes = self._sensitivity.compute_changes(self._build_design(points))
        largest = np.argsort(-changes, kind="stable")[:SEGMENT_COUNT]
        starts = points[largest]
        ends = points[largest + 1]
        segments = np.arange(len(largest))
        visited = []
        for _ in range(SUBDIVISION_DEPTH):
            lines = np.linspace(starts, ends, SUBDIVISION_COUNT + 1, axis=1).clip(0, 1)
            design = self._build_design(lines.reshape(-1, self._dimension))
            changes = np.r_[self._sensitivity.compute_changes(design), 0]
            steepest = changes.reshape(len(segments), -1)[:, :-1].argmax(axis=1)
            starts = lines[segments, steepest]
            ends = lines[segments, steepest + 1]
            visited += [starts, ends]
        return np.vstack(visited)

    def _refine_maxima(self, parameter: int, points: Floats, scores: Floats) -> list[Region]:
        """The distinct regions reached from the best of `points`, if `scores` is localised."""
        if not is_localised(scores):
            return []
        typical_score = float(np.median(scores))
        regions: list[Region] = []
        for index in _select_starts(points, scores):
            start = points[index]
            if any(region.contains(start) for region in regions):
                continue
            # Two maxima may lie on one oblique ridge, which no step along an axis can follow.
            ridges = [region.centre - start for region in regions]
            region = self._ascend(parameter, start, ridges, typical_score)
            if not any(known.dominates(region) for known in regions):
                regions = [known for known in regions if not region.dominates(known)] + [region]
            if not region.is_narrow:
                break
        return regions

    def _ascend(
        self, parameter: int, point: Floats, ridges: list[Floats], typical_score: float
    ) -> Region:
        """Pattern search along the axes and `ridges`, with steps of every scale at once."""
        steps = np.r_[0, PROBE_STEPS, -PROBE_STEPS][:, None]
        offsets = np.vstack(
            [steps * direction for direction in [*np.eye(self._dimension), *ridges]]
        )
        on_axis = np.arange(len(offsets)) < len(steps) * self._dimension
        for _ in range(MAX_ASCENT_STEPS * self._dimension):
            probes = (point + offsets).clip(0, 1)
            design = self._build_design(probes)
            scores = self._sensitivity.compute_scores(design, np.array([parameter]))[0]
            score = float(scores[0])
            inside = probes[on_axis & (scores >= (typical_score + score) / 2)]
            half_widths = 2 * abs(inside - point).max(axis=0, initial=PROBE_STEPS[-1])
            region = Region(point, half_widths, score)
            if scores.max() <= MIN_ASCENT_RATIO * score:
                break
            point = probes[scores.argmax()]
        return region


def _select_starts(points: Floats, scores: Floats) -> Integers:
    """The best point, and those farthest from a better one, which belong to other maxima."""
    from scipy.spatial.distance import cdist  # slow to load

    ranked = np.argsort(-scores, kind="stable")[:MAX_RANKED_POINTS]
    ranked = ranked[scores[ranked] > np.median(scores)]
    distances = cdist(points[ranked], points[ranked])
    is_better = np.tri(len(ranked), k=-1, dtype=bool)
    isolation = distances.min(axis=1, where=is_better, initial=np.inf)
    return np.asarray(ranked[np.argsort(-isolation, kind="stable")[:START_COUNT]])
