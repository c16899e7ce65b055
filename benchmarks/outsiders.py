"""Three problems that are not in the book."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import wrightomega
from scipy.stats import lognorm, uniform

import figures_lib as fl

Floats = NDArray[np.float64]
TRUTH = {"amplitude": 80, "lifetime": 3, "background": 4}


def substrate(t: Floats, vmax: Floats, km: Floats) -> Floats:
    """What is left of 100 µM after `t` minutes, by Michaelis–Menten kinetics."""
    return np.asarray(km * wrightomega(np.log(100 / km) + (100 - vmax * t) / km))


enzyme = fl.Model(substrate, {"vmax": lognorm(0.4, scale=4), "km": lognorm(0.6, scale=40)}, 2)


def plate(candidates: int) -> fl.LinearGaussian:
    """Thermometers on a square plate with cold edges, heated by a field of 64 sine waves."""
    x, y = np.random.default_rng(0).random((2, candidates, 1))
    i, j = np.indices((8, 8)).reshape(2, -1) + 1
    A = np.sin(np.pi * i * x) * np.sin(np.pi * j * y) / (i**2 + j**2)
    return fl.LinearGaussian(A, fl.Gaussian(np.zeros(64), 100 * np.eye(64)), 0.1)


def counts(t: Floats, amplitude: Floats, lifetime: Floats, background: Floats) -> Floats:
    return np.asarray(background + amplitude * np.exp(-t / lifetime))


def decay(candidates: int) -> fl.Experiment:
    prior = {"amplitude": uniform(20, 180), "lifetime": lognorm(0.7, scale=3)}
    model = fl.Model(counts, prior | {"background": uniform(1, 9)}, noise="poisson")
    return fl.Experiment(model, {"t": np.linspace(0, 30, candidates)}, "lifetime")
