"""`particle_posterior` on NIST's 27 nonlinear regression sets, beside long independent chains.

Set NIST_DATASETS to a directory of their .dat files. Each prior is uniform, from half the least to
twice the greatest of the two starting values and the certified one.
"""

import os
import re
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy import arctan, cos, exp, pi, sin
from scipy.stats import ks_2samp, uniform

import figures_lib as fl
from figures_lib._checks import Floats

CHAIN_COUNT = 64
MAX_CDF_DIFFERENCE = 0.06  # for a result to count as right
Formula = Callable[[Any, Any], Any]


def predict_exponentials(x: Any, b: Any) -> Any:
    return b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x)


def predict_peaks(x: Any, b: Any) -> Any:
    peaks = b[2] * exp(-(((x - b[3]) / b[4]) ** 2)) + b[5] * exp(-(((x - b[6]) / b[7]) ** 2))
    return b[0] * exp(-b[1] * x) + peaks


def predict_cubic_ratio(x: Any, b: Any) -> Any:
    return (b[0] + x * (b[1] + x * (b[2] + x * b[3]))) / (1 + x * (b[4] + x * (b[5] + x * b[6])))


def predict_cycles(x: Any, b: Any) -> Any:
    cycles = [(12, b[1], b[2]), (b[3], b[4], b[5]), (b[6], b[7], b[8])]
    return b[0] + sum(c * cos(2 * pi * x / p) + s * sin(2 * pi * x / p) for p, c, s in cycles)


# For each family of sets: its formula, and the parameters in which that is linear.
FORMULAS: dict[str, tuple[Formula, list[int]]] = {
    "Bennett5": (lambda x, b: b[0] * (b[1] + x) ** (-1 / b[2]), [0]),
    "BoxBOD": (lambda x, b: b[0] * (1 - exp(-b[1] * x)), [0]),
    "Chwirut": (lambda x, b: exp(-b[0] * x) / (b[1] + b[2] * x), []),
    "DanWood": (lambda x, b: b[0] * x ** b[1], [0]),
    "ENSO": (predict_cycles, [0, 1, 2, 4, 5, 7, 8]),
    "Eckerle4": (lambda x, b: b[0] / b[1] * exp(-(((x - b[2]) / b[1]) ** 2) / 2), [0]),
    "Gauss": (predict_peaks, [0, 2, 5]),
    "Hahn1": (predict_cubic_ratio, [0, 1, 2, 3]),
    "Kirby2": (
        lambda x, b: (b[0] + x * (b[1] + x * b[2])) / (1 + x * (b[3] + x * b[4])),
        [0, 1, 2],
    ),
    "Lanczos": (predict_exponentials, [0, 2, 4]),
    "MGH09": (lambda x, b: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]), [0]),
    "MGH10": (lambda x, b: b[0] * exp(b[1] / (x + b[2])), [0]),
    "MGH17": (lambda x, b: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]), [0, 1, 2]),
    "Misra1a": (lambda x, b: b[0] * (1 - exp(-b[1] * x)), [0]),
    "Misra1b": (lambda x, b: b[0] * (1 - (1 + b[1] * x / 2) ** -2), [0]),
    "Misra1c": (lambda x, b: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5), [0]),
    "Misra1d": (lambda x, b: b[0] * b[1] * x / (1 + b[1] * x), [0]),
    "Nelson": (lambda x, b: b[0] - b[1] * x[0] * exp(-b[2] * x[1]), [0, 1]),
    "Rat42": (lambda x, b: b[0] / (1 + exp(b[1] - b[2] * x)), [0]),
    "Rat43": (lambda x, b: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]), [0]),
    "Roszman1": (lambda x, b: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi, []),
    "Thurber": (predict_cubic_ratio, [0, 1, 2, 3]),
}
# Permutations of the parameters that leave a formula unchanged.
SYMMETRIES = {"Gauss": [0, 1, 5, 6, 7, 2, 3, 4], "Lanczos": [0, 1, 4, 5, 2, 3]}
STEP_COUNTS = {"Bennett5": 10_000, "Lanczos": 8000, "MGH09": 100_000, "MGH17": 30_000}


@dataclass
class Dataset:
    family: str
    x: Floats
    y: Floats
    noise_sd: float
    certified: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def read(cls, path: Path) -> "Dataset":
        text = path.read_text()
        rows = re.findall(r"(?m)^ +b\d += +(\S+) +(\S+) +(\S+) +\S+\s*$", text)
        values = np.array(rows, dtype=float)
        noise_sd = float(text.partition("Residual Standard Deviation:")[2].split()[0])
        y, *x = np.loadtxt(text.rpartition("Data:")[2].splitlines()[1:], unpack=True)
        family = next(name for name in FORMULAS if path.stem.startswith(name))
        y = np.log(y) if family == "Nelson" else y
        ends = np.hstack([values / 2, values * 2])
        return cls(family, np.squeeze(x), y, noise_sd, values[:, 2], ends.min(1), ends.max(1))

    def predict(self, theta: Any) -> Floats:
        """In units of the noise."""
        return np.asarray(FORMULAS[self.family][0](self.x, theta.T[..., None]) / self.noise_sd)

    def build_model(self) -> fl.Model:
        names = [f"b{i + 1}" for i in range(len(self.certified))]
        prior = dict(zip(names, map(uniform, self.lower, self.upper - self.lower), strict=True))

        formula = FORMULAS[self.family][0]

        def function(x: Any, x2: Any = None, **parameters: Any) -> Any:
            return formula(x if x2 is None else (x, x2), [parameters[name] for name in names])

        return fl.Model(function, prior, self.noise_sd)


def complete_proposal(data: Dataset, theta: Floats, rng: np.random.Generator) -> Floats:
    """Draw the linear parameters from their conditional Gaussian, in place. Returns log weights."""
    linear, y = FORMULAS[data.family][1], data.y / data.noise_sd
    if not linear:
        return np.asarray(-((y - data.predict(theta)) ** 2).sum(axis=1) / 2)
    theta[:, linear] = 0
    basis = [data.predict(theta + unit) for unit in np.eye(theta.shape[1])[linear]]
    q, r = np.linalg.qr(np.stack(basis, axis=-1))
    projection = q.mT @ y[:, None]
    theta[:, linear] = np.linalg.solve(r, projection + rng.standard_normal(projection.shape))[
        ..., 0
    ]
    squares = ((y - (q @ projection)[..., 0]) ** 2).sum(axis=1)
    return np.asarray(-squares / 2 - np.log(abs(r.diagonal(0, 1, 2))).sum(axis=1))


def sample_reference(data: Dataset) -> Floats:
    """Metropolis chains from the certified values, which share no code with the package."""
    rng, size = np.random.default_rng(0), len(data.certified)
    nonlinear = np.setdiff1d(np.arange(size), FORMULAS[data.family][1])
    jacobian = data.predict(data.certified * (1 + 1e-30j * np.eye(size))).imag.T / 1e-30
    root = data.certified[:, None] * np.linalg.inv(np.linalg.qr(jacobian, mode="r"))
    theta, log_weight = np.tile(data.certified, (CHAIN_COUNT, 1)), np.full(CHAIN_COUNT, -np.inf)
    step_count, samples = STEP_COUNTS.get(data.family, 2500), []
    for step in range(step_count):
        if step % 5 == 4 and data.family in SYMMETRIES:
            proposal, new_weight = theta[:, SYMMETRIES[data.family]], log_weight
            log_ratio = np.full(CHAIN_COUNT, np.log(0.5))
        else:
            scale = np.exp2(rng.uniform(-2, 1.5, (CHAIN_COUNT, 1)))
            proposal = theta + scale * rng.standard_normal(theta.shape) @ root.T
            log_ratio = np.zeros(CHAIN_COUNT)
            if step % 2 and data.family == "MGH09":  # its posterior spans the prior's decades
                proposal = exp(rng.uniform(np.log(data.lower), np.log(data.upper), theta.shape))
                log_ratio = np.log(proposal / theta)[:, nonlinear].sum(axis=1)
            with np.errstate(all="ignore"):
                new_weight = complete_proposal(data, proposal, rng)
                log_ratio += new_weight - log_weight
        accepted = ((proposal > data.lower) & (proposal < data.upper)).all(axis=1)
        accepted &= np.log(rng.random(CHAIN_COUNT)) < log_ratio
        theta[accepted], log_weight[accepted] = proposal[accepted], new_weight[accepted]
        if step > step_count // 4 and step % (step_count // 500) == 0:
            samples.append(theta.copy())
    return np.vstack(samples)


def report(path: Path, reference: Floats, seed: int = 0) -> None:
    data = Dataset.read(path)
    design = dict(zip(["x", "x2"], np.atleast_2d(data.x), strict=False))
    start = time.process_time()
    try:
        with warnings.catch_warnings(record=True, action="always", category=fl.Surprise) as caught:
            posterior = fl.particle_posterior(data.build_model(), design, data.y, rng=seed)
    except fl.Untrustworthy as error:
        print(f"{path.stem:9} refused: {error}", flush=True)
        return
    seconds = time.process_time() - start
    draws = np.column_stack(list(posterior.sample(20_000, rng=0).values()))
    difference = ks_2samp(draws, reference, method="asymp").statistic.max()
    shift = abs(draws.mean(axis=0) - reference.mean(axis=0)) / reference.std(axis=0)
    ratio = draws.std(axis=0) / reference.std(axis=0)
    verdict = "right" if difference < MAX_CDF_DIFFERENCE else "WRONG"
    print(
        f"{path.stem:9} {verdict} in {seconds:4.1f} s: cdfs within {difference:.3f}, means within "
        f"{shift.max():.2f} sd, sds {ratio.min():.2f} to {ratio.max():.2f} of the chains'",
        flush=True,
    )
    if caught:
        residuals = (data.y / data.noise_sd - data.predict(data.certified[None]))[0]
        ordered = residuals[np.argsort(design["x"], kind="stable")]
        correlation = np.corrcoef(ordered[1:], ordered[:-1])[0, 1]
        print(f"  {caught[0].message}\n  Certified residuals' autocorrelation: {correlation:.2f}")


if __name__ == "__main__":
    if "NIST_DATASETS" not in os.environ:
        print("Set NIST_DATASETS to a directory of NIST's nonlinear regression files.")
    else:
        for file in sorted(Path(os.environ["NIST_DATASETS"]).glob("*.dat")):
            report(file, sample_reference(Dataset.read(file)))
