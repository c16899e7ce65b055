"""Compare and optimise designs for any model (chapter 9).

Designs are compared on the same random numbers, so that most of the noise cancels from their
differences. The winner's score is flattered by whatever noise is left, so it is scored again.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from math import hypot

import numpy as np

from .._checks import Floats, Seed, Untrustworthy, count
from ..inference.function import Columns, Table, as_table
from ..inference.model import Model
from ..inference.rows import ROW_COUNT, require_independent_rows
from ..information.estimate import Estimate
from ..information.expected import expected_information_gain
from ..information.target import TargetSpec
from .proxies import Proxies
from .sensitivity import Sensitivity
from .spaces import CandidateSpace, RangeSpace

MOST_ROWS = 200
MIN_GAIN = 2e-5  # nats; a smaller difference between two proxy values could be rounding
MIN_GAIN_STDERRS = 3
SWEEPS = (0, 1, 2, 3, 4, 5)  # each takes smaller steps than the one before
# The first sweep is spent on reaching a narrow region, so the larger steps are repeated.
NARROW_SWEEPS = (0, 1, 1, 2, 2, 3, 3, 4, 5)


@dataclass(frozen=True, repr=False)
class Comparison:
    """Designs, their scores and the winner.

    Attributes
    ----------
    design : dict
        The winner.
    eig : Estimate
        Its EIG, from random numbers that had no part in the choice.
    designs : list
        All the designs that were compared.
    values, stderr : numpy.ndarray
        Their EIGs and errors, on common random numbers.
    """

    design: Columns
    eig: Estimate
    designs: list[Columns]
    values: Floats
    stderr: Floats

    def __repr__(self) -> str:
        winner = ", ".join(f"{k}={np.array2string(v, precision=4)}" for k, v in self.design.items())
        return f"Comparison(best of {len(self.designs)}: {winner}, eig={self.eig})"


def compare_designs(
    model: Model,
    designs: Sequence[Table],
    *,
    target: TargetSpec | None = None,
    tolerance: float = 0.01,
    max_evaluations: int | None = None,
    rng: Seed = 0,
) -> Comparison:
    r"""Score each of `designs` by `expected_information_gain`, and the best one again afresh.

    They share their random numbers, so that much of the error cancels from
    $\mathrm{EIG}(\xi_1) - \mathrm{EIG}(\xi_2)$. The keywords go to each score. See chapter 9.

    Examples
    --------
    >>> from scipy.stats import uniform
    >>> model = Model(lambda t, rate: np.exp(-rate * t), {"rate": uniform(0.9, 0.2)}, 0.01)
    >>> compare_designs(model, [{"t": [t]} for t in (0.1, 1, 10)], rng=0).design
    {'t': array([1])}
    """
    if hasattr(designs, "keys") or hasattr(designs, "columns"):
        raise TypeError('designs must be a list of designs, such as [{"x": [1]}, {"x": [2]}]')
    tables = [as_table("design", design)[0] for design in designs]
    if not tables:
        raise ValueError("designs must hold at least one design")
    common, fresh = np.random.default_rng(rng).integers(2**62, size=2).tolist()

    def score(design: Columns, seed: int) -> Estimate:
        return expected_information_gain(
            model,
            design,
            target=target,
            tolerance=tolerance,
            max_evaluations=max_evaluations,
            rng=seed,
        )

    scores = [score(design, common) for design in tables]
    values, errors = np.array([(each.value, each.stderr) for each in scores]).T
    winner = tables[values.argmax()]
    return Comparison(winner, score(winner, fresh), tables, values, errors)


def optimise_design(
    model: Model,
    n: int,
    *,
    candidates: Table | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    target: TargetSpec | None = None,
    history: Table | None = None,
    starts: int = 2,
    tolerance: float = 0.01,
    max_evaluations: int | None = None,
    rng: Seed = 0,
) -> Comparison:
    r"""A good design of `n` measurements, towards $\arg\max_\xi \mathrm{EIG}(\xi)$. See chapter 9.

    It first scans the settings for small regions that are sensitive to a parameter, such as a
    narrow peak or step. It then improves one measurement at a time, judged by two quick proxies for
    the EIG: that of the model linearised at draws from the prior, and a nested Monte Carlo bound.
    The results go to `compare_designs`. If it finds no informative setting, it raises
    `Untrustworthy`. The search is local, so it proves nothing about designs that it did not visit.
    It takes seconds for a model of plain NumPy, and evaluates it millions of times.

    Parameters
    ----------
    candidates
        A table of the settings on offer. A row may be chosen more than once.
    ranges
        In place of `candidates`, the lowest and the highest value of each setting.
    target
        As for `expected_information_gain`.
    history
        A table of measurements that will be made in any case. They count towards the EIG, and are
        not listed in the result.
    starts
        The number of searches.
    tolerance
        To which their results are scored. A larger one saves much time, above all with a `target`.
    max_evaluations
        The limit for each of those scores.

    Examples
    --------
    >>> from scipy.stats import uniform
    >>> model = Model(lambda t, rate: np.exp(-rate * t), {"rate": uniform(0.9, 0.2)}, 0.01)
    >>> optimise_design(model, 1, ranges={"t": (0, 10)}, rng=0).design["t"].round(1)
    array([1.])
    """
    if (candidates is None) == (ranges is None):
        raise ValueError("give exactly one of candidates and ranges")
    space = CandidateSpace(candidates) if ranges is None else RangeSpace(ranges)
    n, generator = count("n", n, most=MOST_ROWS), np.random.default_rng(rng)
    extra = {} if history is None else as_table("history", history)[0]

    def whole(points: Floats) -> Columns:
        design = space.design(points)
        if extra and set(extra) != set(design):
            raise ValueError(f"history must have the columns {list(design)}, but has {list(extra)}")
        return {k: np.concatenate([v, extra[k]]) if extra else v for k, v in design.items()}

    example = whole(space.random(n, generator))
    test_points = space.random(ROW_COUNT, np.random.default_rng(0))
    require_independent_rows(model, whole(test_points), "optimise_design")
    proxies = Proxies(model, example, target, generator)
    # On a copy, so that a scan that finds no region has no effect on the search.
    scan_rng = deepcopy(generator)
    space.locate_regions(Sensitivity(model, example, scan_rng), n, scan_rng)
    finalists: dict[bytes, Columns] = {}
    for _ in range(count("starts", starts)):
        start = space.random(n, generator)
        linear = _improve(proxies.linearised, whole, space, start, generator)
        found = [linear]
        if not proxies.is_saturated(whole(linear)):
            # Linearising cannot see a second peak, so half of the searches start afresh.
            origin = linear if len(finalists) == 0 else start
            found.append(_improve(proxies.sampled, whole, space, origin, generator))
        for points in found:
            points = points[np.lexsort(points.T[::-1])]
            finalists[points.tobytes()] = whole(points)
    compare = partial(
        compare_designs,
        model,
        target=target,
        tolerance=tolerance,
        max_evaluations=max_evaluations,
        rng=generator,
    )
    best = compare(list(finalists.values()))
    # Derivatives miss a discontinuity, so only the estimated EIG can show that there is no gain.
    if proxies.compute_linearised_gain(best.design, n) <= MIN_GAIN:
        baseline = compare([extra]).eig if extra else Estimate(0, 0)
        _require_gain(best.eig, baseline, "the parameters" if target is None else "target")
    design, *designs = ({k: v[:n] for k, v in d.items()} for d in [best.design, *best.designs])
    return replace(best, design=design, designs=designs)


def _require_gain(eig: Estimate, baseline: Estimate, subject: str) -> None:
    """Refuse a design whose EIG is indistinguishable from `baseline`, that of the history."""
    stderr = hypot(eig.stderr, baseline.stderr)
    gain = eig.value - baseline.value
    if gain <= max(MIN_GAIN, MIN_GAIN_STDERRS * stderr):
        raise Untrustworthy(
            f"the search found no setting that is informative about {subject}: the best design "
            f"adds {gain:.2g} ± {stderr:.2g} nats, so it is arbitrary. Check the function, "
            "and the units of the settings, the prior and the noise. If only a very small region "
            "is informative, restrict ranges or candidates to it. To resolve a smaller gain, "
            "reduce tolerance"
        )


def _improve(
    score: Callable[[Columns, int, Columns], Floats],
    whole: Callable[[Floats], Columns],
    space: RangeSpace | CandidateSpace,
    points: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Coordinate exchange: offer each measurement places that are far, and then ever nearer."""
    points = points.copy()
    for sweep in NARROW_SWEEPS if space.has_narrow_region else SWEEPS:
        for i in range(len(points)):
            # Repeating another measurement rescues one that is stranded where nothing changes.
            options = np.vstack([points[[i, i - 1]], space.options(points[i], sweep, rng)])
            values, best = score(whole(points), i, space.design(options)), 0
            for option, value in enumerate(values):
                # A gain at the level of rounding must not decide, or machines would disagree.
                best = option if value > values[best] + MIN_GAIN else best
            points[i] = options[best]
    return points
