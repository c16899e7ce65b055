"""A robot on the track [0, 1] listens for a buzzer, and chooses where to go next (chapter 14).

The problem and the ergodic strategy are those of Chen, Murphey and MacIver (eLife, 2020), and so
are the default timings, speed and diffusion. The noise, the distractor and the scale of energy are
this book's own, so the results are not meant to match theirs digit for digit.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ive

from .._checks import Floats, Seed, count, finite, positive_number, read_only, require, within
from ..information.density import Bumps
from ..sequential.ergodic import ergodic_path

PLACES = read_only(np.linspace(0, 1, 101))
STRATEGIES = ("ergodic", "infotaxis", "sweep")
WIDTH, SPACING = 0.1, 0.01
PERIOD = 20.0  # seconds for a swinging buzzer to go there and back
WANDER = 0.02 / 0.025**0.5  # an sd of 0.02 in each step of 0.025 s
FLOOR = 1e-100  # no place is ruled out for good, and no product is too small for a float
MOST_NUMBERS = 10**8


@dataclass(frozen=True)
class Search:
    r"""The record of a search. Several trials add a leading axis to everything but `time`.

    Attributes
    ----------
    time : numpy.ndarray
        The time of each reading, in seconds.
    path, source, readings : numpy.ndarray
        Where the robot was, where the buzzer was, and what the robot heard.
    estimate : numpy.ndarray
        The mean of the belief after each reading.
    error : float
        The distance from `estimate` to `source`, averaged over the whole search.
    energy : float
        $\int u^2 \, dt$, where $u$ is the robot's velocity.
    beliefs, densities : numpy.ndarray or None
        With `record=True`: the belief after each reading, and the EIG of the next reading, at each
        of `PLACES`.
    """

    time: Floats
    path: Floats
    source: Floats
    readings: Floats
    estimate: Floats
    error: Floats
    energy: Floats
    beliefs: Floats | None
    densities: Floats | None


def loudness(x: ArrayLike, theta: ArrayLike) -> Floats:
    r"""What a robot at `x` hears from `theta`: $\exp(-(x - \theta)^2 / 0.02)$. See chapter 14.

    Examples
    --------
    >>> loudness(0.5, [0.4, 0.5, 0.6]).round(3)
    array([0.607, 1.   , 0.607])
    """
    return np.exp(-0.5 * ((finite("x", x) - finite("theta", theta)) / WIDTH) ** 2)


def diffusion(sd: float) -> Floats:
    """The predict step: `belief @ diffusion(sd)` is the belief after a random move of that sd.

    The move is a random walk on `PLACES` that bounces off the ends. Unlike a sampled Gaussian, it
    has the right variance even when `sd` is smaller than their spacing. See chapter 14.

    Examples
    --------
    >>> print((diffusion(0.003)[50] @ (PLACES - 0.5) ** 2).round(8))
    9e-06
    """
    variance = (within("sd", sd, 0, 1) / SPACING) ** 2
    n = len(PLACES)
    # With its mirror image the track is a ring, round which a long jump may go several times.
    ring = ive(abs(np.arange(-10 * n, 10 * n)), variance).reshape(-1, 2 * n).sum(axis=0)
    i, j = np.ogrid[:n, :n]
    chances = ring[abs(i - j)] + ring[i + j + 1]
    return np.asarray(np.where(chances > FLOOR, chances, 0.0))


def search(
    strategy: str,
    source: ArrayLike = 0.55,
    *,
    start: ArrayLike = 0.4,
    swing: ArrayLike = 0,
    distractor: ArrayLike | None = None,
    distractor_loudness: float = 0.7,
    noise_sd: float = 0.2,
    wander: float = WANDER,
    duration: float = 50,
    dt: float = 0.025,
    steps: int = 101,
    energy_weight: float = 10,
    speed: float = 0.2,
    record: bool = False,
    rng: Seed = None,
) -> Search:
    """Simulate a robot that starts with a flat belief, and moves, reads and updates every `dt`.

    `source`, `start`, `swing` and `distractor` are each one position or distance, or a list with
    one for each trial. With the same `rng`, every strategy meets the same noise. See chapter 14.

    Parameters
    ----------
    strategy
        `"ergodic"` follows an `ergodic_path` of `steps` steps to its end, and then plans again.
        `"infotaxis"` heads for the largest information density within three steps of it (and at
        least the neighbouring places), after every reading. `"sweep"` goes from end to end,
        setting off towards the farther one, whatever it hears.
    source
        The middle of the buzzer's swing.
    swing
        The buzzer is at `source + swing * sin(2π t / 20 s)`.
    distractor
        The place of a second, fixed buzzer that the robot's model leaves out.
    distractor_loudness
        Its peak.
    noise_sd
        The standard deviation of a reading, at least 0.01: `PLACES` is too coarse for less.
    wander
        How far the robot believes that the buzzer drifts: the sd after one second.
    energy_weight
        The price of movement in an ergodic plan.
    speed
        The speed of the sweep, and the top speed of infotaxis, in track lengths per second.
    record
        Whether to keep every belief and information density.

    Examples
    --------
    >>> trials = search("ergodic", source=[0.2, 0.7], wander=0, duration=10, rng=0)
    >>> trials.estimate[:, -1].round(1)
    array([0.2, 0.7])
    """
    if not isinstance(strategy, str) or strategy not in STRATEGIES:
        raise ValueError(f"strategy must be one of {STRATEGIES}, but it is {strategy!r}")
    dt, steps = positive_number("dt", dt), count("steps", steps, most=100_000)
    noise_sd = within("noise_sd", noise_sd, 0.01, 1e6)
    stride = positive_number("speed", speed) * dt
    energy_weight = positive_number("energy_weight", energy_weight)
    peak = within("distractor_loudness", distractor_loudness, 0, 1e6)
    spread = diffusion(min(within("wander", wander, 0, dt**-0.5) * dt**0.5, 1))
    shape, (centre, origin, amplitude, other) = _trials(
        source=source, start=start, swing=swing, distractor=0 if distractor is None else distractor
    )
    room = 0.5 - abs(centre - 0.5) + 1e-12
    require("swing", amplitude, abs(amplitude) <= room, "keep the buzzer between 0 and 1")
    length = within("duration", duration, dt) / dt
    if length * len(centre) * (len(PLACES) if record else 1) > MOST_NUMBERS:
        raise ValueError("the record would be too large: use fewer trials or a shorter duration")

    time = dt * np.arange(1, round(length) + 1, dtype=np.float64)
    buzzer = centre[:, None] + amplitude[:, None] * np.sin(2 * np.pi * time / PERIOD)
    readings = np.random.default_rng(rng).normal(0, noise_sd, buzzer.shape)
    path, estimate = np.empty_like(buzzer), np.empty_like(buzzer)
    beliefs, densities = np.empty((2, *buzzer.shape, len(PLACES) if record else 0))
    bumps = Bumps(loudness(PLACES[:, None], PLACES), noise_sd)

    def density(belief: Floats) -> Floats:
        # A closed loop amplifies rounding, so the last digits must not steer the robot.
        return bumps.gains(belief @ bumps.each).round(7)

    x, belief = origin, np.full((len(origin), len(PLACES)), 1 / len(PLACES))
    for i in range(len(time)):
        if strategy == "sweep":
            along = origin + np.where(origin <= 0.5, stride, -stride) * (i + 1)
            x = 1 - abs(along % 2 - 1)
        elif strategy == "infotaxis":
            x = _climb(density(belief), x, stride)
        else:
            if i % steps == 0:
                plan = ergodic_path(density(belief), x, steps, dt, energy_weight=energy_weight)
            x = plan.x[:, i % steps].round(3)
        readings[:, i] += loudness(x, buzzer[:, i])
        if distractor is not None:
            readings[:, i] += peak * loudness(x, other)
        misfit = ((readings[:, i, None] - loudness(x[:, None], PLACES)) / noise_sd) ** 2
        posterior = belief * np.exp((misfit.min(axis=1, keepdims=True) - misfit) / 2)
        posterior = np.maximum(posterior / posterior.sum(axis=1, keepdims=True), FLOOR)
        path[:, i], estimate[:, i], belief = x, posterior @ PLACES, posterior @ spread
        if record:
            beliefs[:, i], densities[:, i] = posterior, density(belief)

    def by_trial(values: Floats) -> Floats:
        return values.reshape((*shape, *values.shape[1:]))[()]

    error = abs(estimate - buzzer).mean(axis=1)
    energy = (np.diff(path, prepend=origin[:, None]) ** 2).sum(axis=1) / dt
    return Search(
        time,
        by_trial(path),
        by_trial(buzzer),
        by_trial(readings),
        by_trial(estimate),
        by_trial(error),
        by_trial(energy),
        by_trial(beliefs) if record else None,
        by_trial(densities) if record else None,
    )


def _climb(density: Floats, x: Floats, stride: float) -> Floats:
    """One step towards the best place in view. Of equally good places, the nearest wins."""
    distance = abs(PLACES - x[:, None]).round(9)
    in_view = np.where(distance <= max(3 * stride, 1.5 * SPACING) + 1e-9, density, -1)
    best = np.where(in_view == in_view.max(axis=1, keepdims=True), distance, 2).argmin(axis=1)
    return np.clip(PLACES[best], x - stride, x + stride)


def _trials(**given: ArrayLike) -> tuple[tuple[int, ...], list[Floats]]:
    """The shape of the trials, which is `()` for a single one, and a column for each argument."""
    arrays = {name: finite(name, value) for name, value in given.items()}
    for name, values in arrays.items():
        if values.ndim > 1 or values.size == 0:
            raise ValueError(f"{name} must be a number or a list, but has shape {values.shape}")
        if name != "swing":
            require(name, values, (values >= 0) & (values <= 1), "be from 0 to 1")
    lengths = {name: len(values) for name, values in arrays.items() if values.ndim}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"lists must have one entry for each trial, but have lengths {lengths}")
    columns = np.broadcast_arrays(*arrays.values())
    return columns[0].shape, [column.ravel() for column in columns]
