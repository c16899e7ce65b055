from itertools import combinations, product

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from figures_lib import space_filling

each_criterion = pytest.mark.parametrize("criterion", ["maximin", "minimax"])


def build_grid(*level_counts):
    return np.array(list(product(*map(range, level_counts))), dtype=float)


def rank_designs(points, designs, criterion, history_rows):
    """The criterion as a loss, and the number of distances that attain it, for each design."""
    scaled = points / points.max(axis=0)
    distances = cdist(scaled, scaled).round(9)
    run_count = designs.shape[1]
    runs = np.hstack([designs, np.tile(history_rows, (len(designs), 1)).astype(int)])
    if criterion == "minimax":
        losses = distances[runs].min(axis=1)
    else:
        first, second = np.triu_indices(run_count, 1, runs.shape[1])
        losses = -distances[runs[:, first], runs[:, second]]
    worst = losses.max(axis=1)
    tie_counts = (losses == worst[:, None]).sum(axis=1)
    return list(zip(worst.tolist(), tie_counts.tolist(), strict=True))


@each_criterion
@pytest.mark.parametrize("seed", range(6))
def test_ties_match_brute_force(criterion, seed):
    rng = np.random.default_rng(seed)
    points = build_grid(*[(4, 4), (3, 5), (2, 2, 4)][seed % 3])
    history_rows = rng.permutation(len(points))[: seed % 2]
    run_count = rng.integers(4, 10)
    free_rows = np.setdiff1d(range(len(points)), history_rows)
    designs = np.array(list(combinations(free_rows, run_count)))
    expected = min(rank_designs(points, designs, criterion, history_rows))
    result = space_filling(points, run_count, criterion, history=points[history_rows], rng=seed)
    assert rank_designs(points, result.rows[None], criterion, history_rows) == [expected]
    assert result.value == pytest.approx(abs(expected[0]))


@pytest.mark.slow
@each_criterion
def test_a_crowded_grid_has_few_adjacent_pairs(criterion):
    points = build_grid(11, 11)
    runs = points[space_filling(points, 70, criterion).rows]
    # A chessboard of 61 runs, and 9 more on its edges with 3 neighbours each, gives 27.
    assert (pdist(runs) == 1).sum() <= 27


@each_criterion
def test_one_hot_levels_are_balanced(criterion):
    levels = build_grid(4, 4, 4).astype(int)
    one_hot = np.eye(4)[levels].reshape(len(levels), -1)
    rows = space_filling(one_hot, 20, criterion, effort=0.3).rows
    assert one_hot[rows].sum(axis=0).tolist() == [5] * 12


def test_a_tie_counts_each_run_of_the_history():
    # Both candidates are at distance 1 from the history, but the first is from two of its runs.
    for seed in range(8):
        assert space_filling([1, 3], 1, history=[0, 2], rng=seed).rows.tolist() == [1]


@pytest.mark.parametrize("criterion", ["maximin", "minimax", "maxpro"])
@pytest.mark.parametrize("effort", [1e-9, 0.05])
def test_row_order_has_no_effect_and_the_seed_has(criterion, effort):
    points = build_grid(6, 6)
    shuffled = np.random.default_rng(0).permutation(points)

    def choose_points(table, seed):
        rows = space_filling(table, 21, criterion, effort=effort, rng=seed).rows
        return frozenset(map(tuple, table[rows]))

    designs = [choose_points(points, seed) for seed in range(3)]
    assert designs == [choose_points(shuffled, seed) for seed in range(3)]
    assert len(set(designs)) > 1
