"""Each parameter's marginal mean and sd, by the nested Laplace approximation (chapter 3).

One parameter is stepped away from the mode, and at each value the others are maximised and then
integrated out as a Gaussian. The path follows a curved ridge, and the Gaussian's determinant
measures the changing width of a funnel. A Gaussian at the mode alone sees neither.
"""

import numpy as np

from .._checks import Floats
from .ascent import Objective, maximise
from .modes import Modes, with_neighbours

FIRST_STEP = 0.8  # posterior standard deviations
MAX_STEP = 1.0  # prior standard deviations
MAX_DEPTH = 7.0  # a path ends this far below its highest log density
MAX_CHANGE = 1.5  # in the log density over one step, at the top; deeper steps may change more
MIN_STEP_RATIO = 1e-3  # of the first step; a jump that persists at this step is a discontinuity
MAX_STEP_COUNT = 100
TOLERANCE = 0.05
GROUP_SIZE = 32  # parameters traced at once, which bounds the memory
SUBDIVISIONS = 8


def estimate_marginal_moments(objective: Objective, mode: Modes) -> tuple[Floats, Floats]:
    """The mean and sd of each parameter, for the basin of the single mode in `mode`."""
    prior = objective.forward.prior
    around = prior.from_normal(with_neighbours(mode.z, prior, np.ones(prior.size, dtype=bool)))[0]
    gradients = (around[1:] - around[0]).T
    # Beside the edge of its support, a parameter may change by less than its rounding error.
    gradients += np.diag(~gradients.any(axis=1))
    directions = gradients / np.linalg.norm(gradients, axis=1, keepdims=True)
    paths = []
    for start in range(0, prior.size, GROUP_SIZE):
        paths += trace_paths(objective, mode, directions[start : start + GROUP_SIZE])
    moments = np.empty((2, prior.size))
    for index, (z, log_density) in enumerate(paths):
        values = prior.from_normal(z)[:, index]
        moments[:, index] = _integrate(z @ directions[index], log_density, values)
    return moments[0], moments[1]


def trace_paths(
    objective: Objective, mode: Modes, directions: Floats
) -> list[tuple[Floats, Floats]]:
    """For each direction, points z in order along it, and the log marginal density at each."""
    held = np.vstack([directions, -directions])
    start = Modes(*(np.repeat(each, len(held), axis=0) for each in mode))
    z = start.z
    log_density, tangent, sd = _marginalise(start, held)
    highest = log_density.copy()
    step = np.minimum(FIRST_STEP * sd, MAX_STEP)
    min_step = MIN_STEP_RATIO * step
    nodes = [[(z[row].copy(), log_density[row])] for row in range(len(held))]
    active = np.arange(len(held))
    for _ in range(MAX_STEP_COUNT):
        displacement = step[active, None] * tangent[active]
        displacement /= np.maximum(1, abs(displacement).max(axis=1, keepdims=True) / MAX_STEP)
        conditional_modes = maximise(
            objective, z[active] + displacement, held=held[active], tolerance=TOLERANCE
        )
        new_density, new_tangent, _ = _marginalise(conditional_modes, held[active])
        change = abs(new_density - log_density[active])
        allowed = MAX_CHANGE + 2 * (highest[active] - log_density[active])
        accepted = (change < allowed) | (step[active] < min_step[active])

        rows = active[accepted]
        z[rows] = conditional_modes.z[accepted]
        tangent[rows] = new_tangent[accepted]
        log_density[rows] = new_density[accepted]
        highest = np.maximum(highest, log_density)
        for row in rows:
            nodes[row].append((z[row].copy(), log_density[row]))
        growth = np.where(change < allowed / 2, 1.6, 1)
        step[active] = np.minimum(step[active] * np.where(accepted, growth, 0.4), MAX_STEP)
        active = active[log_density[active] > highest[active] - MAX_DEPTH]
        if len(active) == 0:
            break

    paths = []
    for forwards, backwards in zip(nodes[: len(directions)], nodes[len(directions) :], strict=True):
        points, densities = zip(*backwards[:0:-1], *forwards, strict=True)
        paths.append((np.array(points), np.array(densities)))
    return paths


def _marginalise(modes: Modes, held: Floats) -> tuple[Floats, Floats, Floats]:
    """The log marginal density along `held`, the path's tangent, and the local sd along `held`."""
    column = np.linalg.solve(modes.precision, held[..., None])[..., 0]
    variance = (column * held).sum(axis=1)
    log_determinant = np.linalg.slogdet(modes.precision)[1] + np.log(variance)
    return modes.log_density - log_determinant / 2, column / variance[:, None], np.sqrt(variance)


def _integrate(positions: Floats, log_density: Floats, values: Floats) -> tuple[float, float]:
    """The mean and sd of `values`, with linear interpolation of the log density."""
    indices = np.arange(len(positions))
    midpoints = (np.arange(SUBDIVISIONS * indices[-1]) + 0.5) / SUBDIVISIONS
    relative = (log_density - log_density.max()).clip(min=-700)
    widths = np.repeat(abs(np.diff(positions)), SUBDIVISIONS)
    weights = widths * np.exp(np.interp(midpoints, indices, relative))
    fine_values = np.interp(midpoints, indices, values)
    mean = np.average(fine_values, weights=weights)
    variance = np.average((fine_values - mean) ** 2, weights=weights)
    return float(mean), float(np.sqrt(variance))
