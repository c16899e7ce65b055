"""A design among its candidates (chapter 6)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from .._checks import Floats, Integers
from ..inference.function import Table
from ..tables import convert_named_table
from .style import POSTERIOR, PRIOR, TRUTH

MOST_DRAWN, MOST_INPUTS = 5000, 6


def draw_design(
    ax: Axes,
    candidates: Table,
    rows: ArrayLike,
    history: Table | None = None,
    color: str = POSTERIOR,
) -> None:
    """Two columns of `candidates` as dots, their `rows` as discs, and `history` as squares.

    If both tables name their columns, they are matched by name. See chapter 6.

    Examples
    --------
    >>> ax = Figure().subplots()
    >>> draw_design(ax, [[0, 0], [0, 1], [1, 1]], rows=[0, 2])
    """
    candidates = convert_named_table(candidates)
    history = convert_named_table(history)
    if hasattr(candidates, "keys"):
        names = list(candidates.keys())
        candidates = np.column_stack([candidates[name] for name in names])
        if hasattr(history, "keys") and len(history) > 0:
            history = np.column_stack([history[name] for name in names])
    points = np.asarray(candidates, dtype=float)
    x, y = np.random.default_rng(0).permutation(points)[:MOST_DRAWN].T
    size = np.clip(60 / np.sqrt(len(x)), 1, 6)
    ax.scatter(x, y, size, PRIOR, alpha=0.5, lw=0, rasterized=True, label="candidate")
    on_top: dict[str, Any] = {"zorder": 3, "clip_on": False}
    if history is not None and np.size(history):
        x, y = np.asarray(history).T
        ax.scatter(x, y, 30, "white", marker="s", edgecolor=TRUTH, label="already run", **on_top)
    x, y = points[np.asarray(rows, dtype=int)].T
    ax.scatter(x, y, 45, color, edgecolor="white", label="chosen", **on_top)


def design_figure(
    candidates: Mapping[str, Floats], rows: Integers, history: Mapping[str, Floats] | None = None
) -> Figure:
    """`draw_design` for each pair of the first six columns, in a figure of its own."""
    names = list(candidates)[:MOST_INPUTS]
    side = max(1, len(names) - 1)
    figure = Figure((max(5, 2.4 * side), max(5, 2.4 * side)), layout="constrained")
    grid = figure.add_gridspec(side, side)

    def pair(table: Mapping[str, Floats], across: str, up: str | None) -> Floats:
        return np.column_stack([table[across], table[up] if up else 0 * table[across]])

    for i, up in enumerate(names[1:] or [None]):
        for j, across in enumerate(names[: i + 1]):
            ax = figure.add_subplot(grid[i, j])
            earlier = pair(history, across, up) if history else None
            draw_design(ax, pair(candidates, across, up), rows, earlier)
            # A column's name is the user's text, and must not be read as mathematics.
            ax.set_xlabel(across if i == side - 1 else "", parse_math=False)
            ax.set_ylabel((up or "") if j == 0 else "", parse_math=False)
            ax.yaxis.set_visible(up is not None)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    if len(candidates) > MOST_INPUTS:
        figure.supxlabel(f"The first {MOST_INPUTS} of {len(candidates)} inputs")
    return figure
