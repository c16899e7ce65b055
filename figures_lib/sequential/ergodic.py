"""Paths along [0, 1] that spend their time in proportion to a density (chapter 14).

Where a path spends its time, and the density, are compared through their cosine coefficients. The
cost of a plan is then a sum of squares, which damped Gauss–Newton steps minimise. Each step needs
only a system with one row for each cosine, however long the path is.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Floats, Integers, count, finite, positive_number, require

MODES, METRIC_WEIGHT = np.arange(1, 15), 5
MOST_STEPS, TOLERANCE = 200, 1e-7
# The cost has several minima. First guesses go to these quantiles of the density, in turn.
ROUTES = [(0.15, 0.5, 0.85), (0.85, 0.5, 0.15), (0.5, 0.5, 0.5)]


@dataclass(frozen=True)
class ErgodicPath:
    r"""A plan. Several densities or starts add leading axes to each attribute.

    Attributes
    ----------
    x : numpy.ndarray
        The position after each step.
    metric : float
        Its `ergodic_metric`.
    energy : float
        $\int u^2 \, dt$, where $u$ is the velocity.
    """

    x: Floats
    metric: Floats
    energy: Floats


def ergodic_metric(x: ArrayLike, density: ArrayLike) -> Floats:
    r"""How far the time spent at positions `x` is from `density`: 0 if they match.

    It is $\sum_k (c_k - \phi_k)^2 / (1 + k^2)$, where $c_k$ and $\phi_k$ are the means of
    $\sqrt2 \cos k \pi x$ along the path and under the density, for $k$ from 1 to 14. The density
    is given on evenly spaced points from 0 to 1, at any scale. See chapter 14.

    Examples
    --------
    >>> print(ergodic_metric(np.linspace(0, 1, 5001), np.ones(101)).round(6))
    0.0
    """
    path = np.atleast_1d(_positions("x", x))
    means = np.sqrt(2) * np.cos(np.pi * MODES[:, None] * path[..., None, :]).mean(axis=-1)
    metric: Floats = (means - _coefficients(_shares(density))) ** 2 @ (1 / (1 + MODES**2))
    return metric


def ergodic_path(
    density: ArrayLike,
    start: ArrayLike,
    steps: int = 101,
    dt: float = 0.025,
    *,
    energy_weight: float = 10,
) -> ErgodicPath:
    r"""A path from `start` that trades the ergodic metric against energy.

    It minimises $5\,\mathcal{E} + \frac{R}{2} \int u^2 \, dt$ from several first guesses, where $u$
    is the velocity and $R$ the `energy_weight`. Densities of shape `(..., points)` and starts of
    shape `(...)` are planned together. See chapter 14.

    Examples
    --------
    >>> near = np.exp(-((np.linspace(0, 1, 101) - 0.8) ** 2) / 0.005)
    >>> print(ergodic_path(near, start=0.5).x[50:].mean().round(1))
    0.8
    """
    steps, dt = count("steps", steps, most=100_000), positive_number("dt", dt)
    ratio = METRIC_WEIGHT / positive_number("energy_weight", energy_weight)
    shares, starts = _shares(density), _positions("start", start)
    shape = np.broadcast_shapes(shares.shape[:-1], starts.shape)
    shares = np.broadcast_to(shares, (*shape, shares.shape[-1])).reshape(-1, shares.shape[-1])
    starts = np.broadcast_to(starts, shape).reshape(-1, 1)

    guesses = np.stack([_guess(shares, starts, route, steps) for route in ROUTES])
    wanted = np.tile(_coefficients(shares), (len(ROUTES), 1))
    origins = np.tile(starts, (len(ROUTES), 1))
    scales = np.sqrt(2 * dt * ratio / (1 + MODES**2))
    moves, costs = _descend(guesses.reshape(-1, steps), origins, wanted, scales)
    # Mirror images cost the same, and rounding must not choose between them.
    costs = costs.reshape(len(ROUTES), -1)
    best = (costs <= costs.min(axis=0) * (1 + 1e-5)).argmax(axis=0)
    free = starts + moves.reshape(guesses.shape)[best, np.arange(len(starts))].cumsum(axis=1)
    x = 1 - abs(free % 2 - 1)  # the cosines cannot tell a path from its reflection in a wall
    energy = (np.diff(x, prepend=starts) ** 2).sum(axis=1) / dt
    metric = ergodic_metric(x, shares)
    return ErgodicPath(
        x.reshape(*shape, steps), metric.reshape(shape)[()], energy.reshape(shape)[()]
    )


def _descend(
    moves: Floats, starts: Floats, wanted: Floats, scales: Floats
) -> tuple[Floats, Floats]:
    """Minimise |moves|² + |scales × (coefficients − wanted)|², for each row."""

    def evaluate(moves: Floats, rows: Integers) -> tuple[Floats, Floats, Floats]:
        turn = np.exp(1j * np.pi * (starts[rows] + moves.cumsum(axis=1)))
        waves = np.broadcast_to(turn[:, None], (len(turn), len(MODES), turn.shape[1])).cumprod(
            axis=1
        )
        misses = scales * (np.sqrt(2) * waves.real.mean(axis=2) - wanted[rows])
        return misses, waves.imag, (moves**2).sum(axis=1) + (misses**2).sum(axis=1)

    active, damping = np.arange(len(moves)), np.ones(len(moves))
    misses, sines, costs = evaluate(moves, active)
    slopes = (-np.sqrt(2) * np.pi * MODES * scales / moves.shape[1])[:, None]
    for _ in range(MOST_STEPS):
        # A move shifts every later position.
        jacobian = slopes * sines[active, :, ::-1].cumsum(axis=2)[..., ::-1]
        gradient = moves[active] + (misses[active, None] @ jacobian)[:, 0]
        stiffness = 1 + damping[active, None]
        small = jacobian @ jacobian.mT + stiffness[..., None] * np.eye(len(MODES))
        along = jacobian.mT @ np.linalg.solve(small, jacobian @ gradient[..., None])
        step = (along[..., 0] - gradient) / stiffness
        trial = evaluate(moves[active] + step, active)
        promised, gained = -(gradient * step).sum(axis=1), costs[active] - trial[2]
        better = gained > 0
        kept = active[better]
        moves[kept] += step[better]
        misses[kept], sines[kept], costs[kept] = (each[better] for each in trial)
        damping[active] = np.where(
            gained > promised / 2, damping[active] / 3, 2 * damping[active] + 0.5
        )
        active = active[promised > TOLERANCE * costs[active] / stiffness[:, 0]]
        if len(active) == 0:
            break
    return moves, costs


def _guess(shares: Floats, starts: Floats, route: tuple[float, ...], steps: int) -> Floats:
    stops = (shares.cumsum(axis=1)[..., None] < np.add(route, 1e-9)).sum(axis=1)
    # The nudge tips a start that sits exactly on a balance point.
    legs = np.diff(stops / (shares.shape[1] - 1) + 1e-3, prepend=starts)
    return np.asarray(legs[:, np.arange(steps) * len(route) // steps] * len(route) / steps)


def _shares(density: ArrayLike) -> Floats:
    values = finite("density", density)
    if values.ndim == 0 or values.shape[-1] < 2:
        raise ValueError(f"density must have two or more points, but has shape {values.shape}")
    require("density", values, values >= 0, "not be negative")
    values = values + ~values.any(axis=-1, keepdims=True)  # with nothing to learn, all are alike
    values /= values.max(axis=-1, keepdims=True)
    return np.asarray(values / values.sum(axis=-1, keepdims=True))


def _coefficients(shares: Floats) -> Floats:
    weights = shares.copy()
    weights[..., [0, -1]] /= 2  # the trapezium rule
    basis = np.sqrt(2) * np.cos(np.pi * np.outer(np.linspace(0, 1, shares.shape[-1]), MODES))
    return np.asarray(weights @ basis / weights.sum(axis=-1, keepdims=True))


def _positions(name: str, value: ArrayLike) -> Floats:
    x = finite(name, value)
    require(name, x, (x >= 0) & (x <= 1), "be from 0 to 1")
    return x
