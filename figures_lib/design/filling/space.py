"""From a user's tables to points in the unit cube, with their weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._checks import Floats, Integers, finite, shaped, within
from ...inference.function import Table
from ...tables import convert_named_table

MOST_ROWS, MOST_INPUTS = 2_000_000, 200
SAME = 1e-6  # runs that differ by less than this part of every range are one run


@dataclass(frozen=True)
class Space:
    """The distinct candidates that are still open, in random order, and the runs already made."""

    rows: Integers
    points: Floats
    weights: Floats
    history: Floats
    history_weights: Floats


def squared_distances(a: Floats, b: Floats) -> Floats:
    from scipy.spatial.distance import cdist  # slow to load

    return np.asarray(cdist(a, b, "sqeuclidean"))


def nearest(points: Floats, runs: Floats) -> tuple[Floats, Integers]:
    """Each point's squared distance to its nearest run, and which run that is."""
    gaps, owners = np.full(len(points), np.inf), np.full(len(points), -1)
    step = 1 + 2**17 // max(1, len(runs))
    for start in range(0, len(points) if len(runs) else 0, step):
        block = squared_distances(points[start : start + step], runs)
        owners[start : start + step] = closest = block.argmin(axis=1)
        gaps[start : start + step] = block[np.arange(len(block)), closest]
    return gaps, owners


def compute_separation(space: Space, rows: Integers) -> float:
    """The smallest wᵢ wⱼ d² from a run at one of `rows` to another run, new or in the history."""
    points = np.vstack([space.points[rows], space.history])
    weights = np.r_[space.weights[rows], space.history_weights]
    separations = squared_distances(space.points[rows], points)
    separations *= space.weights[rows, None] * weights
    np.fill_diagonal(separations, np.inf)
    return float(separations.min())


def compute_radius(space: Space, rows: Integers) -> float:
    """The largest squared distance from a candidate to a run at `rows` or in the history."""
    runs = np.vstack([space.points[rows], space.history])
    return float(nearest(space.points, runs)[0].max())


def make_space(
    candidates: Table,
    history: Table | None,
    inputs: Sequence[str] | None,
    weights: ArrayLike | None,
    max_weight_ratio: float | None,
    ranked: bool,
    rng: np.random.Generator,
) -> Space:
    candidates = convert_named_table(candidates)
    history = convert_named_table(history)
    if getattr(candidates, "ndim", 2) == 1:  # a Series has keys, but they name its rows
        candidates = np.asarray(candidates)
        history = np.asarray(history) if getattr(history, "ndim", 2) == 1 else history
    labels: list[Any] = [getattr(each, "index", None) for each in (candidates, weights)]
    if all(hasattr(each, "equals") for each in labels) and not np.array_equal(*labels):
        raise ValueError(
            "weights has another index than candidates; reorder it, or pass its values"
        )
    names = _input_names(candidates, inputs, weights)
    points = _numbers("candidates", candidates, names)
    if not 0 < len(points) <= MOST_ROWS or not 0 < points.shape[1] <= MOST_INPUTS:
        raise ValueError(
            f"candidates must have 1 to {MOST_ROWS:,} rows and 1 to {MOST_INPUTS} inputs, but has "
            f"shape {points.shape}"
        )
    earlier = _history(history, names, points.shape[1])
    if isinstance(weights, str):
        weights = _numbers("candidates", candidates, [weights])[:, 0]
    scaled = _scale_weights(weights, max_weight_ratio, ranked, len(points))

    both = np.vstack([points, earlier]) / 2  # halved, so that no range overflows
    low, span = both.min(axis=0), np.ptp(both, axis=0)
    # Scaling would stretch rounding error, such as 0.1 + 0.2 beside 0.3, into a whole factor.
    varies = span > 1e-14 * abs(both).max(axis=0)
    both = (both - low)[:, varies] / span[varies] if varies.any() else np.zeros((len(both), 1))
    points, earlier = np.split(np.ascontiguousarray(both), [len(points)])

    by_weight = np.argsort(-scaled, kind="stable")  # of several copies, the heaviest stands for all
    cells = np.round(points[by_weight] / SAME).astype(np.int32)
    first = np.unique(cells.view(f"V{cells[0].nbytes}"), return_index=True)[1]
    rows = by_weight[first]  # sorted by their coordinates, whatever their order in the table
    earlier_weights = scaled[rows[nearest(earlier, points[rows])[1]]]
    rows = rng.permutation(rows)  # the searches settle exact ties by this order
    rows = rows[nearest(points[rows], earlier)[0] > points.shape[1] * SAME**2]
    return Space(rows, points[rows], scaled[rows], earlier, earlier_weights)


def _input_names(table: Table, inputs: Sequence[str] | None, weights: Any) -> list[Any] | None:
    if not hasattr(table, "keys"):
        if inputs is not None or isinstance(weights, str):
            raise ValueError("candidates must be a DataFrame or a dict, for columns to have names")
        return None
    if inputs is not None:
        names = [inputs] if isinstance(inputs, str) else list(inputs)
        if not names or len(set(names)) < len(names):
            raise ValueError(f"inputs must name one or more columns, each once, but is {names}")
        return names
    names = [key for key in list(table.keys()) if not (isinstance(weights, str) and key == weights)]
    # If every column is like that, the table is a Latin hypercube.
    ids = [name for name in names if _numbers_the_rows(np.asarray(table[name]))]
    if 0 < len(ids) < len(names):
        raise ValueError(
            f"the column {ids[0]!r} counts the rows, so it looks like an id. Name the columns to "
            f"spread the runs over, from {names}, with inputs=[...]"
        )
    return names


def _numbers_the_rows(column: Any) -> bool:
    whole = column.dtype.kind in "iu" and column.size > 4
    return whole and bool((np.diff(np.sort(column)) == 1).all())


def _numbers(role: str, table: Table, names: list[Any] | None) -> Floats:
    if names is None or not hasattr(table, "keys"):
        array = finite(role, table)
        if array.ndim not in (1, 2):
            raise ValueError(f"{role} must have a row for each run, but has shape {array.shape}")
        return array[:, None] if array.ndim == 1 else array
    columns = []
    for name in names:
        if name not in table:
            raise ValueError(f"{role} has no column {name!r}, only {list(table.keys())}")
        try:
            columns.append(np.atleast_1d(finite(f"{role}[{name!r}]", table[name])))
        except ValueError as error:
            raise ValueError(f"{error}. Mend it, or leave it out of inputs=[...]") from None
    shapes = {name: column.shape for name, column in zip(names, columns, strict=True)}
    if len(set(shapes.values())) != 1 or columns[0].ndim != 1:
        raise ValueError(f"{role} must have single columns of one length, but has {shapes}")
    return np.column_stack(columns)


def _history(history: Table | None, names: list[Any] | None, inputs: int) -> Floats:
    if history is None or len(history) == 0:
        return np.empty((0, inputs))
    if names is None and hasattr(history, "keys"):
        raise ValueError("history has named columns, so candidates must too, to match them up")
    earlier = _numbers("history", history, names)
    if inputs > 1 and not hasattr(history, "keys") and np.ndim(history) == 1:
        earlier = earlier.T  # a single run
    return shaped("history", earlier, (len(earlier), inputs), "with a column for each input")


def _scale_weights(weights: ArrayLike | None, ratio: float | None, ranked: bool, n: int) -> Floats:
    if weights is None and ratio is None and not ranked:
        return np.ones(n)
    if weights is None or ratio is None:
        raise ValueError(
            "weights and max_weight_ratio go together: the first says which candidates matter "
            "more, and the second by how much, such as 5"
        )
    most = within("max_weight_ratio", ratio, 1, 1e6)
    raw = shaped("weights", finite("weights", weights), (n,), "one for each candidate")
    if ranked:
        levels, ranks = np.unique(raw, return_inverse=True)
        apart = np.diff(levels) > 1e-14 * abs(levels[1:])  # by more than rounding
        raw = np.r_[0.0, apart.cumsum()][ranks]
    span = np.ptp(raw)
    if span <= 1e-14 * abs(raw).max():
        return np.ones(n)
    return np.asarray(1 + (most - 1) * (raw - raw.min()) / span)
