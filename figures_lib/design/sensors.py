"""Choose whole sensors from the candidates of a linear Gaussian problem (chapter 5)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, combinations, combinations_with_replacement
from math import comb

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._checks import Floats, Integers, Seed, count, positive_number
from ..inference.noise import CorrelatedNoise
from ..information.linear_gaussian import LinearGaussian
from .criteria import TIE_TOLERANCE, Criterion
from .simplex import round_to_runs
from .updates import Recount, Tally
from .weights import allowed_rows, relax

Limit = tuple[Floats, float]  # a price for each candidate, and the most that they may add up to

MOST_SENSORS = 2000
# Rough counts of arithmetic operations, each worth a fraction of a second.
EXHAUSTIVE_WORK, RESTART_WORK, BOUND_WORK = 1e9, 1.2e9, 3e9


@dataclass(frozen=True)
class Design:
    """A choice of candidates.

    Attributes
    ----------
    rows : numpy.ndarray
        Their positions among the candidates.
    value : float
        The criterion at exactly these rows.
    bound : float or None
        A value that no design can beat. If it equals `value`, this design is proved optimal.
    """

    rows: Integers
    value: float
    bound: float | None


@dataclass(frozen=True)
class _Rules:
    most: int
    budget: float
    costs: Floats
    available: NDArray[np.bool_]
    repeats: bool

    def allowed(self, rows: list[int]) -> NDArray[np.bool_]:
        left = self.budget - self.costs[rows].sum()
        allowed = self.available & (self.costs <= left) & (len(rows) < self.most)
        allowed[rows] &= self.repeats
        return allowed


def place_sensors(
    problem: LinearGaussian,
    n: int | None = None,
    repeats: bool = True,
    *,
    criterion: str = "D",
    target: ArrayLike | None = None,
    cost: ArrayLike | None = None,
    budget: float | None = None,
    history: ArrayLike = (),
    allowed: ArrayLike | None = None,
    rng: Seed = 0,
) -> Design:
    r"""The best `n` sensors: by trying all designs if that is quick, or else by greedy exchange.

    By default it maximises the EIG, $\tfrac12 \log\det(I + \Sigma_0 A^\top \Gamma^{-1} A)$. With
    correlated noise the search is slower, and gives no `bound`. See chapter 5.

    Parameters
    ----------
    repeats
        Whether a candidate may be used more than once.
    criterion
        `"D"` maximises the EIG. The others minimise a posterior variance: `"A"` the sum over the
        parameters, `"I"` the mean and `"G"` the largest over the target's quantities, and `"c"`
        that of one quantity. A tie in `"G"` goes to the larger EIG.
    target
        The quantities that matter, as `target @ theta`. By default they are all the parameters
        for `"D"`, and `problem.A @ theta` for `"I"` and `"G"`.
    cost
        The price of each candidate.
    budget
        The most to spend. Then `n` is optional, and is a maximum.
    history
        Rows of sensors that are already in place. They are free, count towards the value, and
        are not listed in the result.
    allowed
        For each candidate, whether a new sensor may go there.

    Examples
    --------
    >>> from figures_lib import Gaussian
    >>> problem = LinearGaussian([[1, 0], [1, 1], [0, 2]], Gaussian([0, 0], np.eye(2)), 0.5)
    >>> best = place_sensors(problem, 2)
    >>> print(best.rows, round(best.value, 3), best.bound == best.value)
    [1 2] 2.244 True
    """
    goal = Criterion.checked(problem, criterion, target, history, cost)
    if budget is None and (n is None or cost is not None):
        raise ValueError("give n, or a budget; a cost has no meaning without a budget")
    rules = _checked_rules(goal, n, repeats, budget, allowed)
    rows = _try_everything(goal, rules)
    if rows is not None:
        value = goal.value(_loss(goal, rows))
        return Design(np.sort(rows), value, value)

    exact, goal = goal, goal.compressed(rules.most + len(goal.history))
    if isinstance(goal.noise, CorrelatedNoise):  # it has no fractional readings, and so no bound
        rows = _search(goal, rules, None, np.random.default_rng(rng))
        return Design(np.sort(rows), goal.value(_loss(exact, rows)), None)

    limits: list[Limit] = [(np.ones(len(goal.costs)), rules.most)] * (n is not None)
    limits += [(goal.costs, rules.budget)] * (budget is not None)
    relaxations = [
        relax(goal, prices, total, rules.available, BOUND_WORK) for prices, total in limits
    ]
    rows = _search(goal, rules, relaxations[-1], np.random.default_rng(rng))
    loss = _loss(exact, rows)
    at_design = np.bincount(rows, minlength=len(goal.costs)).astype(float)
    floors = [
        floor
        for weights in [*relaxations, at_design]
        for floor in _floors(goal, rules, weights, limits)
    ]
    floors.append(_floor_by_count(goal, rules))
    return Design(
        np.sort(rows), goal.value(loss), goal.value(min(goal.loosened(max(floors)), loss))
    )


def _checked_rules(
    goal: Criterion, n: int | None, repeats: bool, budget: float | None, allowed: ArrayLike | None
) -> _Rules:
    available = allowed_rows(allowed, len(goal.costs))
    available[goal.history] &= repeats
    # The slack lets three costs of 0.1 fit a budget of 0.3.
    spend = np.inf if budget is None else positive_number("budget", budget) * (1 + 1e-12)
    if spend < goal.costs[available].min(initial=np.inf) and available.any():
        raise ValueError(f"budget is {spend:g}, and no candidate costs so little")
    most = min(
        np.inf if n is None else count("n", n),
        spend // goal.costs.min() if budget else np.inf,
    )
    if not repeats:
        if (most if budget is None else 1) > available.sum():
            raise ValueError(f"n is {n}, but only {available.sum()} candidates are free")
        most = min(most, int(available.sum()))
    if most > MOST_SENSORS:
        raise ValueError(f"that allows over {MOST_SENSORS} sensors; round optimal_weights instead")
    return _Rules(int(most), spend, goal.costs, available, repeats)


def _loss(goal: Criterion, rows: list[int]) -> float:
    return float(goal.losses(np.array([rows], dtype=np.intp))[0])


def _try_everything(goal: Criterion, rules: _Rules) -> list[int] | None:
    free, p = np.flatnonzero(rules.available).tolist(), goal.signal.shape[1]
    sizes = range(1 if rules.budget < np.inf else rules.most, rules.most + 1)
    total = sum(comb(len(free) + (k - 1) * rules.repeats, k) for k in sizes)
    k = rules.most + len(goal.history)
    each = (
        60 * k + k * p * min(k, p)
        if goal.name == "D"
        else 2000 + p**2 * (k + p + len(goal.quantities))
    )
    if total * each > int(EXHAUSTIVE_WORK):
        return None
    best, least = [], np.inf
    for size in sizes:
        listing = (combinations_with_replacement if rules.repeats else combinations)(free, size)
        designs = np.fromiter(chain.from_iterable(listing), np.intp).reshape(-1, size)
        designs = designs[rules.costs[designs].sum(axis=1) <= rules.budget]
        losses = goal.losses(designs)
        # A tie in G goes to the design with more sensors, and then to the larger EIG.
        limit = least * (1 + TIE_TOLERANCE) if goal.name == "G" else least
        if losses.min(initial=np.inf) < limit:
            least = losses.min()
            best = designs[goal.select_best(designs, losses, least)].tolist()
    return best


def _search(
    goal: Criterion, rules: _Rules, weights: Floats | None, rng: np.random.Generator
) -> list[int]:
    """Exchange from the greedy design, from the rounded weights, and from shaken-up winners."""
    starts: list[ArrayLike] = [[]]
    if weights is not None:
        starts += [round_to_runs(weights, min(rules.most, max(1, round(weights.sum()))))]
    if goal.name == "G":  # one swap seldom lowers a maximum, so begin from smoother criteria too
        starts += [_exchange(replace(goal, name=name), rules, starts[-1])[1] for name in "DI"]
        starts += [_exchange(replace(goal, name="D"), rules, [])[1]]
    found = [_exchange(goal, rules, start) for start in starts]
    n, p = goal.signal.shape
    exchange_work = 20 * rules.most * (n * p + 30_000) * (8 if goal.name == "G" else 1)
    exchange_work *= rules.most**2 if weights is None else 1
    for _ in range(min(100, int(RESTART_WORK / exchange_work))):
        _, best = min(found)
        kept = rng.permutation(best)[: len(best) * 2 // 3]
        found.append(_exchange(goal, rules, [*rng.integers(n, size=len(best) - len(kept)), *kept]))
    return min(found)[1]


def _exchange(goal: Criterion, rules: _Rules, start: ArrayLike) -> tuple[float, list[int]]:
    """Fill the design greedily, then replace each sensor by the best one until nothing improves."""
    rows: list[int] = []
    for row in np.asarray(start, dtype=np.intp).tolist():
        rows += [row] * bool(rules.allowed(rows)[row])
    tally = (Recount if isinstance(goal.noise, CorrelatedNoise) else Tally)(goal, rows)
    best: tuple[float, list[int]] = (np.inf, [])
    while True:
        while (allowed := rules.allowed(tally.rows)).any():
            tally.add(tally.best_addition(allowed, rules.costs))
        loss = _loss(goal, tally.rows)
        if loss >= best[0] - 1e-7 * abs(loss):
            return best
        best = (loss, list(tally.rows))
        for row in best[1]:
            tally.remove(row)
            tally.add(tally.best_addition(rules.allowed(tally.rows), 1.0))


def _floors(
    goal: Criterion, rules: _Rules, weights: Floats, limits: list[Limit]
) -> Iterator[float]:
    """For each limit, the least that the tangent at `weights` can be at a design within it."""
    _, _, convex, fall = goal.relaxed(weights)
    for prices, total in limits:
        order = np.argsort(-fall * rules.available / prices)
        room = np.where(rules.available, total / prices if rules.repeats else 1, 0)[order]
        spent = np.minimum((room * prices[order]).cumsum(), total)
        floor = float(convex + fall @ weights - np.diff(spent, prepend=0) @ (fall / prices)[order])
        yield floor if goal.name == "D" else max(floor, 0)


def _floor_by_count(goal: Criterion, rules: _Rules) -> float:
    """A bound for when the sensors are fewer than the unknowns, and fractions of them flatter."""
    nothing = np.zeros(len(goal.costs))
    tangent = goal.relaxed(nothing)
    if goal.name == "D":  # together, sensors gain no more than the sum of what they gain alone
        fall = (replace(goal, rest=None).relaxed(nothing) if goal.rest else tangent).fall
        alone = np.sort(np.log1p(2 * fall[rules.available]) / 2)[::-1]
        return tangent.loss - float(
            rules.most * alone[0] if rules.repeats else alone[: rules.most].sum()
        )
    # Each sensor can remove the variance in one direction at most.
    spread = goal.quantities @ goal.root(np.array([], dtype=np.intp))
    untouched = float((np.linalg.svd(spread, compute_uv=False)[rules.most :] ** 2).sum())
    return untouched / len(spread) if goal.name == "G" else untouched
