from itertools import combinations, combinations_with_replacement

import numpy as np
import pytest
from numpy.testing import assert_allclose

from figures_lib import Gaussian, LinearGaussian, optimal_weights, place_sensors
from figures_lib.design import sensors
from figures_lib.design.criteria import Criterion
from figures_lib.design.updates import Tally
from figures_lib.design.weights import Allocation


def random_problem(seed, n=9, p=3, noise_sd=0.5):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(p, 2 * p))
    return LinearGaussian(rng.normal(size=(n, p)), Gaussian(np.zeros(p), root @ root.T), noise_sd)


def target_for(criterion):
    return [1, -2, 0.5] if criterion == "c" else None


def loss(problem, rows, criterion):
    """Each criterion from its definition, through the posterior."""
    belief = problem.posterior(rows, np.zeros(len(rows)))
    if criterion == "D":
        return belief.entropy() - problem.prior.entropy()
    A = {"A": np.eye(problem.A.shape[1]), "c": target_for("c")}.get(criterion, problem.A)
    return {"I": np.mean, "G": np.max}.get(criterion, np.sum)(belief.predict(A).sd ** 2)


def signed(number, criterion):
    return -number if criterion == "D" else number


@pytest.mark.parametrize("exhaustive", [True, False])
@pytest.mark.parametrize("criterion", "DAIGc")
@pytest.mark.parametrize("seed", range(8))
def test_small_problems_against_every_design(seed, criterion, exhaustive, monkeypatch):
    if not exhaustive:
        monkeypatch.setattr(sensors, "EXHAUSTIVE_WORK", 0)
    problem, repeats, existing = random_problem(seed), bool(seed & 1), [0] * (seed & 2)
    costs = np.random.default_rng(seed).uniform(1, 3, 9) if seed & 4 else None
    free = [row for row in range(9) if repeats or row not in existing]
    listing = combinations_with_replacement if repeats else combinations
    designs = [
        list(rows)
        for size in ([4] if costs is None else range(1, 6))
        for rows in listing(free, size)
        if costs is None or costs[list(rows)].sum() <= 5.5
    ]
    least = min(loss(problem, existing + rows, criterion) for rows in designs)
    limit = {"n": 4} if costs is None else {"cost": costs, "budget": 5.5}
    options = {"criterion": criterion, "target": target_for(criterion), "history": existing}
    found = place_sensors(problem, repeats=repeats, **limit, **options)
    assert found.rows.tolist() in designs
    value = signed(found.value, criterion)
    assert value == pytest.approx(loss(problem, existing + found.rows.tolist(), criterion))
    assert value == pytest.approx(least)
    assert signed(found.bound, criterion) <= least + 1e-9
    assert found.bound == found.value or not exhaustive


@pytest.mark.parametrize("noise_sd", [1, 1e-2, 1e-7])
@pytest.mark.parametrize("criterion", "DAIG")
def test_rank_one_updates_pick_what_recomputing_would(criterion, noise_sd):
    problem, rng = random_problem(0, n=30, p=6, noise_sd=noise_sd), np.random.default_rng(1)
    tally = Tally(Criterion.checked(problem, criterion, None, (), None), [])
    for step in range(40):
        tally.add(int(rng.integers(30)))
        if step % 3 == 2:
            tally.remove(tally.rows[0])
        losses = [loss(problem, [*tally.rows, row], criterion) for row in range(30)]
        chosen = tally.best_addition(np.ones(30, dtype=bool), 1.0)
        assert losses[chosen] == pytest.approx(min(losses), rel=1e-6)


def test_a_large_search_comes_close_to_its_bound(beam):
    knots = np.linspace(0, 100, 30)
    prior = Gaussian(np.zeros(30), np.exp(-abs(knots[:, None] - knots) / 20))
    problem = LinearGaussian(beam.sensitivity(np.linspace(0, 100, 2000), knots), prior, 1e-3)
    found = place_sensors(problem, 20)
    assert found.value == pytest.approx(problem.eig(found.rows))
    assert problem.eig(np.linspace(99, 1999, 20).astype(int)) < found.value <= found.bound
    assert found.bound - found.value < 0.05


@pytest.mark.parametrize("criterion", "DA")
def test_the_bound_is_close_with_fewer_sensors_than_unknowns(criterion):
    A = np.random.default_rng(0).normal(size=(500, 60))
    problem = LinearGaussian(A, Gaussian(np.zeros(60), np.eye(60)), 1)
    found = place_sensors(problem, 10, criterion=criterion)
    assert found.bound == pytest.approx(found.value, rel=0.1)


@pytest.mark.parametrize(
    ("degree", "criterion", "points", "shares"),
    [
        (2, "D", [-1, 0, 1], [1 / 3] * 3),
        (2, "A", [-1, 0, 1], [0.25, 0.5, 0.25]),
        (3, "D", [-1, -0.44721, 0.44721, 1], [0.25] * 4),
        (3, "G", [-1, -0.44721, 0.44721, 1], [0.25] * 4),
    ],
)
def test_classical_polynomial_designs(degree, criterion, points, shares):
    x = np.linspace(-1, 1, 401)
    vague = Gaussian(np.zeros(degree + 1), 1e10 * np.eye(degree + 1))
    best = optimal_weights(LinearGaussian(np.vander(x, degree + 1), vague, 1), 1, criterion)
    slack = 0.01 if criterion == "G" else 1e-4  # G is optimised through a smooth stand-in
    assert_allclose((abs(x[:, None] - points) < 0.02).T @ best.weights, shares, atol=slack)
    assert best.certificate.max() < 1 + slack
    assert best.bound == pytest.approx(best.value, rel=2 * slack)
    assert_allclose(
        x[best.round(12)], np.repeat(points, np.multiply(shares, 12).astype(int)), atol=0.02
    )


@pytest.mark.parametrize("criterion", "DAIGc")
def test_no_random_weights_beat_the_bound(criterion):
    problem, rng = random_problem(1), np.random.default_rng(0)
    costs = rng.uniform(1, 3, 9)
    best = optimal_weights(problem, 7, criterion, target=target_for(criterion), cost=costs)

    def loss_at(weights):
        weighted = LinearGaussian(problem.A, problem.prior, 0.5 / np.sqrt(weights + 1e-30))
        return loss(weighted, range(9), criterion)

    assert best.weights @ costs == pytest.approx(7)
    assert signed(best.value, criterion) == pytest.approx(loss_at(best.weights))
    for other in rng.dirichlet(np.full(9, 0.3), 100) * 7 / costs:
        for mixed in (other, 0.98 * best.weights + 0.02 * other):
            assert loss_at(mixed) >= signed(best.bound, criterion) - 1e-10


def test_rounding_skips_dust_and_keeps_a_split_share():
    assert Allocation(np.array([0.47, 0.04, 0.2, 1.29])).round(2).tolist() == [0, 3]
    assert Allocation(np.array([0.3, 0.4, 0.3, 0, 2])).round(3).tolist() == [1, 4, 4]


@pytest.mark.parametrize("criterion", "DAG")
def test_candidates_that_see_nothing(criterion):
    blind = LinearGaussian(np.zeros((300, 2)), Gaussian([0, 0], np.eye(2)), 1)
    expected = pytest.approx(2 * (criterion == "A"))
    assert place_sensors(blind, 5, criterion=criterion).value == expected
    assert optimal_weights(blind, 5, criterion).value == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give n, or a budget"),
        ({"n": 0}, "n must be a whole number"),
        ({"n": 10, "repeats": False}, "only 9 candidates are free"),
        ({"n": 10**6}, "round optimal_weights instead"),
        ({"n": 2, "criterion": "E"}, "criterion must be one of"),
        ({"n": 2, "criterion": "c"}, "target is needed"),
        ({"n": 2, "cost": np.ones(9)}, "no meaning without a budget"),
        ({"budget": 0.5}, "no candidate costs so little"),
        ({"budget": 3, "cost": np.zeros(9)}, "cost must be positive"),
        ({"n": 2, "history": [9]}, "must index the 9 rows"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        place_sensors(random_problem(0), **arguments)


def smooth_field(n, p):
    """A rough prior, seen through a blur that hides most of its directions."""
    A = np.exp(-((np.linspace(0, 1, n)[:, None] - np.linspace(0, 1, p)) ** 2) / 0.02)
    return LinearGaussian(A, Gaussian(np.zeros(p), np.eye(p)), 0.5)


@pytest.mark.parametrize("criterion", "DAIG")
@pytest.mark.parametrize(("n", "p"), [(24, 160), (170, 155)])
def test_dropping_unseen_directions_keeps_the_design_and_the_bound(criterion, n, p, monkeypatch):
    problem = smooth_field(n, p)
    assert Criterion.checked(problem, "D", None, (), None).compressed(2).signal.shape[1] < 40
    best = place_sensors(problem, 2, criterion=criterion) if n < 30 else None
    monkeypatch.setattr(sensors, "EXHAUSTIVE_WORK", 0)
    found = place_sensors(problem, 2, criterion=criterion)
    value = signed(found.value, criterion)
    assert value == pytest.approx(loss(problem, found.rows, criterion), rel=1e-9)
    assert signed(found.bound, criterion) <= value
    assert best is None or found.value == pytest.approx(best.value, rel=1e-6)
    ideal = optimal_weights(problem, 2, criterion)
    assert signed(ideal.bound, criterion) <= value + 1e-5 * abs(value)


@pytest.mark.parametrize("exhaustive", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_information_about_a_target_at_allowed_places(seed, exhaustive, monkeypatch):
    if not exhaustive:
        monkeypatch.setattr(sensors, "EXHAUSTIVE_WORK", 0)
    problem, target = random_problem(seed, n=12, p=5), np.eye(5)[:2] + 0.3
    options = {"target": target, "history": [0], "allowed": np.arange(12) % 3 > 0}

    def gain(rows):
        after = problem.posterior([0, *rows], np.zeros(4)).predict(target)
        return problem.prior.predict(target).entropy() - after.entropy()

    designs = list(combinations_with_replacement(np.flatnonzero(options["allowed"]), 3))
    best, found = max(map(gain, designs)), place_sensors(problem, 3, **options)
    assert tuple(found.rows) in designs
    assert found.value == pytest.approx(best)
    assert found.bound >= best - 1e-9
    ideal = optimal_weights(problem, 3, **options)
    assert not ideal.weights[~options["allowed"]].any()
    assert best <= ideal.value <= ideal.bound <= ideal.value + 1e-5


@pytest.mark.parametrize("exhaustive", [True, False])
@pytest.mark.parametrize("criterion", "DAGc")
def test_correlated_noise_against_every_design(criterion, exhaustive, monkeypatch):
    if not exhaustive:
        monkeypatch.setattr(sensors, "EXHAUSTIVE_WORK", 0)
    plain, places = random_problem(1), np.arange(9)
    noise_cov = 0.8 ** abs(places[:, None] - places)
    problem = LinearGaussian(plain.A, plain.prior, noise_cov=noise_cov)
    least = min(loss(problem, rows, criterion) for rows in combinations(range(9), 4))
    found = place_sensors(problem, 4, False, criterion=criterion, target=target_for(criterion))
    assert signed(found.value, criterion) == pytest.approx(least)
    assert found.bound == (found.value if exhaustive else None)
    with pytest.raises(ValueError, match="independent noise"):
        optimal_weights(problem, 4)


@pytest.mark.parametrize("allowed", [[0, 1], [True] * 8, [False] * 9, [1] * 9])
def test_allowed_must_be_a_mask(allowed):
    with pytest.raises(ValueError, match="allowed must be True or False"):
        place_sensors(random_problem(0), 2, allowed=allowed)


def test_the_bound_allows_for_the_directions_that_were_dropped():
    A, target = np.zeros((100, 151)), np.r_[1, 3, np.zeros(149)]
    A[:, 0], A[50:, :2] = 1, [0.999, 4e-4]
    problem = LinearGaussian(A, Gaussian(np.zeros(151), np.eye(151)), 1)
    reachable = problem.deviation([99] * 5, target) ** 2
    assert place_sensors(problem, 5, criterion="c", target=target).bound <= reachable
    assert optimal_weights(problem, 5, "c", target=target).bound <= reachable + 1e-9


@pytest.mark.parametrize(
    ("parameter_count", "options"),
    [(3, {"n": 2}), (3, {"budget": 2}), (30, {"n": 10})],
    ids=["exhaustive", "budget", "exchange"],
)
@pytest.mark.parametrize("correlated", [False, True])
def test_a_tie_in_the_largest_variance_goes_to_the_larger_eig(parameter_count, options, correlated):
    # Some parameter is always left unobserved, so every design has the same largest variance.
    identity = np.eye(parameter_count)
    noise = {"noise_cov": 0.01 * identity + 0.001} if correlated else {"noise_sd": 0.1}
    problem = LinearGaussian(identity, Gaussian(np.zeros(parameter_count), identity), **noise)
    design = place_sensors(problem, criterion="G", **options)
    assert design.value == pytest.approx(1)
    assert [len(set(design.rows))] == list(options.values())


def test_rounding_keeps_a_candidate_whose_quota_straddles_a_cut():
    rows = Allocation(np.array([0.39, 0.22, 0.39])).round(4)
    assert sorted(np.bincount(rows)) == [1, 1, 2]
    assert rows.tolist().count(1) == 1
