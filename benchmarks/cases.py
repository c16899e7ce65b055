"""What both sides of the comparison are asked to do, and how they are timed."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Timing = dict[str, Any]

PRIOR_MEAN = np.array([6.0, 8.0])
PRIOR_COV = np.diag([9.0, 25.0])
NOISE_SD = 0.375
POSITIONS = np.linspace(0.5, 100, 200)

# PyApprox's beam has one modulus, so both sides solve that one. Its sensors are at mid-height,
# where the midpoint is in a hole, so only the tip is compared.
MODULUS = 1e4
REFERENCE_TIP = np.array([-0.62855, -0.45293])  # on the underside, with 200,000 unknowns

# The quadratic on [−1, 1] has this prior sd and this noise sd. The weights add up to 1.
QUADRATIC_SD = 0.5
NESTED_SAMPLES, READINGS = 4000, (5, 50)
WEIGHT_SAMPLES, CANDIDATES = 1000, (21, 200)

HUAN_MARZOUK_SD = 0.01
HUAN_MARZOUK = {(0.2,): 3.2420, (1.0,): 3.3773, (0.2, 1.0): 3.737}


def quadratic(points: int) -> Floats:
    return np.vander(np.linspace(-1, 1, points), 3).astype(float)


def predictions(points: int, sets: int, size: int) -> Floats:
    return np.asarray(
        np.random.default_rng(0).normal(0, QUADRATIC_SD, (sets, size, 3)) @ quadratic(points).T
    )


def shared_noise(shape: tuple[int, ...]) -> Floats:
    """The noise that nested_monte_carlo draws for rng=0."""
    return np.random.default_rng(np.random.default_rng(0).integers(2**63)).standard_normal(shape)


def huan_marzouk(d: Floats, theta: Floats) -> Floats:
    return np.asarray(theta**3 * d**2 + theta * np.exp(-abs(0.2 - d)))


def timed(task: Callable[[], Any], repeats: int) -> Timing:
    """The median CPU time of `task`, and its result. The median leaves out any compilation."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = task()
        seconds.append(time.process_time() - start)
    return {"seconds": float(np.median(seconds)), "result": np.asarray(result).tolist()}


def answer(
    pairs: Callable[[Floats], Any],
    tip_sensitivity: Callable[[], Any],
    nested: Callable[[Floats, Floats, bool], Any],
    weights: Callable[[Floats], Any],
    to_a_hundredth: Callable[[Floats, float], Timing],
    repeats: int,
) -> None:
    """Read a sensitivity matrix from stdin, and write all the timings to stdout."""
    A = np.array(json.load(sys.stdin))
    found = {"pairs": timed(lambda: pairs(A), repeats), "beam": timed(tip_sensitivity, repeats)}
    for k in READINGS:
        for name, gradient in [("value", False), ("gradient", True)]:
            outer, inner = predictions(k, 2, NESTED_SAMPLES)
            task = partial(nested, outer, inner, gradient)
            found[f"{name} {k}"] = timed(task, repeats + 2)
    for k in CANDIDATES:
        found[f"weights {k}"] = timed(
            partial(weights, predictions(k, 4, WEIGHT_SAMPLES)), repeats // 3
        )
    for design, truth in HUAN_MARZOUK.items():
        found[f"design {design}"] = to_a_hundredth(np.array(design), truth)
    print(json.dumps(found))
