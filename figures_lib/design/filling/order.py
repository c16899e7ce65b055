"""The order in which to make the runs."""

from collections.abc import Sequence

import numpy as np

from ..._checks import Floats, Integers, Seed, count
from ...inference.function import Table, as_table
from ...tables import convert_named_table
from .fill import MOST_RUNS


def run_order(runs: Table, hard_to_set: Sequence[str] = (), *, rng: Seed = None) -> Integers:
    """The positions of the rows of `runs`, in the order in which to make them. See chapter 6.

    The order is random, so that a drift cannot pass for the effect of a factor. With `hard_to_set`,
    those columns change as seldom as the search can manage, and then by as little. Runs that share
    their values stay in random order.

    Examples
    --------
    >>> oven = np.array([200, 300, 200, 300])
    >>> order = run_order({"oven": oven, "time": [1, 2, 3, 4]}, ["oven"], rng=0)
    >>> print(np.count_nonzero(np.diff(oven[order])))
    1
    """
    rng = np.random.default_rng(rng)
    runs = convert_named_table(runs)
    names = [hard_to_set] if isinstance(hard_to_set, str) else list(hard_to_set)
    if not hasattr(runs, "keys"):
        runs = dict(enumerate(np.reshape(runs, (len(runs), -1)).T))
    for name in names:
        if name not in runs:
            raise ValueError(f"hard_to_set has {name!r}, but the columns are {list(runs.keys())}")
    if not names:
        return rng.permutation(max(np.size(runs[name]) for name in list(runs.keys())))
    columns, n = as_table("runs", {name: runs[name] for name in names})
    shuffled = rng.permutation(count("the number of runs", n, most=MOST_RUNS))
    ranks = np.array([np.unique(each, return_inverse=True)[1] for each in columns.values()]).T
    groups, membership = np.unique(ranks[shuffled], axis=0, return_inverse=True)
    cost = np.zeros((len(groups), len(groups)))
    for levels in groups.T:  # all the sizes together count for less than one change
        steps = abs(levels[:, None] - levels)
        cost += (steps > 0) + steps / (levels.max() + 1) / groups.size
    tries = int(np.clip(3000 // len(groups) ** 1.5, 1, 30))
    paths = [_shorten(rng.permutation(len(groups)), cost) for _ in range(tries)]
    paths.append(_shorten(np.arange(len(groups)), cost))
    path = min(paths, key=lambda path: cost[path[:-1], path[1:]].sum().round(9))
    place = np.argsort(path[:: rng.choice([-1, 1])])
    return shuffled[np.argsort(place[membership.ravel()], kind="stable")]


def _shorten(path: Integers, cost: Floats) -> Integers:
    """Reverse stretches of the path while that helps (2-opt). A free stop joins up its ends."""
    cost, tour, improved = np.pad(cost, (0, 1)), np.r_[len(path), path, len(path)], True
    while improved:
        improved = False
        for i in range(1, len(tour) - 2):
            before, first, lasts, afters = tour[i - 1], tour[i], tour[i:-1], tour[i + 1 :]
            gain = cost[before, first] + cost[lasts, afters]
            gain -= cost[before, lasts] + cost[first, afters]
            if gain.max() > 1e-12:
                end = i + gain.round(13).argmax() + 1
                tour[i:end], improved = tour[i:end][::-1].copy(), True
    return np.asarray(tour[1:-1])
