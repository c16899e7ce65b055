"""Choose runs that fill the space of a table of candidates."""

from collections.abc import Callable, Sequence
from math import isclose

import numpy as np
from numpy.typing import ArrayLike

from ..._checks import Seed, count, positive_number
from ...inference.function import Table
from ..sensors import Design
from .cover import Minimax
from .pairs import Maximin, MaxPro
from .proof import prove_bound
from .search import ROUNDING_TOLERANCE, Criterion, search
from .space import Space, compute_radius, compute_separation, make_space
from .ties import break_ties

CRITERIA: dict[str, Callable[[Space, int, np.random.Generator], Criterion]] = {
    "maximin": Maximin,
    "minimax": Minimax,
    "maxpro": MaxPro,
}
MOST_RUNS, MOST_PAIRS = 2000, 2 * 10**9


def space_filling(
    candidates: Table,
    n: int,
    criterion: str = "maximin",
    weights: ArrayLike | None = None,
    max_weight_ratio: float | None = None,
    history: Table | None = None,
    *,
    inputs: Sequence[str] | None = None,
    ranked: bool = False,
    effort: float = 1,
    prove: float | None = None,
    rng: Seed = 0,
) -> Design:
    r"""Choose `n` different candidates, spread out from each other and from earlier runs.

    Each input is scaled to [0, 1], over the candidates and the history together. Pairs within the
    history do not count. See chapter 6.

    Among designs with the same maximin value, it seeks the fewest pairs at the smallest distance,
    and then the smallest $\sum_{i<j} d_{ij}^{-8}$. Among those with the same minimax value, it
    seeks the fewest candidates at the largest distance, then the smallest mean squared distance
    from a candidate to a run, and then well-separated runs. `rng` settles any tie that remains. The
    order of the rows has no effect on the points chosen.

    Parameters
    ----------
    candidates
        An array with a row for each possible run, a pandas or Polars DataFrame, or a dict of
        columns.
    criterion
        `"maximin"` makes the smallest distance between runs large. `"minimax"` makes the largest
        distance from a candidate to its nearest run small. `"maxpro"` spreads every projection: it
        makes $(\operatorname{mean}_{i<j} \prod_k |x_{ik} - x_{jk}|^{-2})^{1/p}$ small, for $p$
        inputs. If an input has too few unused levels for each run to have its own, $1/m$ is added
        to its differences, where $m$ is its number of levels.
    weights
        For a non-uniform maximin design: a number for each candidate, or the name of a column.
        The value is then the smallest $w_i w_j d_{ij}^2$.
    max_weight_ratio
        The weights are rescaled to run from 1 to this, so zero and negative ones will do.
    history
        Runs already made, matched by column name. They are never chosen again, may lie outside the
        candidates' range, and take the weight of the nearest candidate.
    inputs
        The columns to spread the runs over. By default, all but the weights.
    ranked
        Use the ranks of the weights, so that a few extreme ones do not flatten the rest.
    effort
        Multiplies the length of the search. 0.05 gives a good design in milliseconds.
    prove
        Seconds to spend on proving the design optimal, by integer programming, which may also
        improve it. Then `bound` equals `value`, or is the best bound reached.

    Examples
    --------
    >>> space_filling([0, 1, 2, 4, 7, 10], 3, prove=5)
    Design(rows=array([0, 3, 5]), value=0.4, bound=0.4)
    """
    if criterion not in CRITERIA:
        raise ValueError(f"criterion must be one of {list(CRITERIA)}, but it is {criterion!r}")
    if weights is not None and criterion != "maximin":
        raise ValueError(f'weights go with the criterion "maximin", not {criterion!r}')
    if prove is not None and criterion == "maxpro":
        raise ValueError('prove goes with "maximin" or "minimax"; "maxpro" has no such proof')
    n, effort = count("the number of runs", n, most=MOST_RUNS), positive_number("effort", effort)
    seconds = None if prove is None else positive_number("prove", prove)
    rng = np.random.default_rng(rng)
    space = make_space(candidates, history, inputs, weights, max_weight_ratio, ranked, rng)
    if n > len(space.points):
        raise ValueError(
            f"{n} runs were asked for, but there are only {len(space.points)} candidates to choose "
            "from, without runs already made and duplicates (to a millionth of each range)"
        )
    if (n + len(space.history)) * len(space.points) > MOST_PAIRS:
        raise ValueError(f"runs times candidates must not exceed {MOST_PAIRS:,}; use fewer")

    goal = CRITERIA[criterion](space, n, rng)
    rows, loss = search(goal, effort, rng)
    value, bound = goal.value(loss), None
    if isinstance(goal, MaxPro) and goal.shares_a_level(rows):
        raise ValueError(
            f"no {n} runs were found that all differ in every input, which maxpro needs. Use "
            "fewer runs, candidates with more levels, or maximin"
        )
    minimax = criterion == "minimax"
    if seconds is not None:
        rows, bound = prove_bound(space, rows, minimax, seconds)
    if criterion != "maxpro":
        rows = break_ties(space, rows, minimax, effort, rng)
        value = compute_radius(space, rows) if minimax else compute_separation(space, rows)
    if bound is not None and isclose(value, bound, rel_tol=2 * ROUNDING_TOLERANCE):
        bound = value  # equal distances on a grid differ by rounding
    power = 0.5 if weights is None and criterion != "maxpro" else 1
    return Design(np.sort(space.rows[rows]), value**power, bound and bound**power)
