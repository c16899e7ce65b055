"""What an experiment is for: some of the parameters, or a function of them (chapter 10)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._checks import Floats
from ..inference.function import Function
from ..inference.likelihood import Family, Normal, Prediction
from ..inference.model import Forward
from ..inference.modes import DIFFERENCE_STEP, with_neighbours
from ..inference.prior import Prior

TargetSpec = str | Sequence[str] | Callable[..., Any]


class Target:
    """Called on standard normal coordinates (..., d), it gives its values (..., t)."""

    def __init__(self, spec: TargetSpec, prior: Prior) -> None:
        self.prior, self.columns, self._function = prior, np.zeros(prior.size, dtype=bool), None
        if callable(spec):
            self._function = Function(spec, prior, "target")
            for name in self._function.required:
                raise ValueError(f"target takes {name!r}, which is not among {list(prior.where)}")
            self._function.outputs({}, 1)
            return
        names = [spec] if isinstance(spec, str) else list(spec)
        for name in names or [""]:
            if name not in prior.where:
                raise ValueError(f"target must name some of {list(prior.where)}, not {name!r}")
            self.columns[prior.where[name]] = True
        self.prior = Prior(prior.spec, first=names)

    @property
    def is_function(self) -> bool:
        return self._function is not None

    def __call__(self, z: Floats) -> Floats:
        return self.at(self.prior.from_normal(z))

    def at(self, theta: Floats) -> Floats:
        flat = theta.reshape(-1, self.prior.size)
        values = self._function(flat, {}, 1) if self._function else flat[:, self.columns]
        return values.reshape(*theta.shape[:-1], -1)


def slopes(function: Callable[[Floats], Floats], prior: Prior, z: Floats) -> Floats:
    """The derivatives with respect to z of a function of the parameters, of shape (n, d, t)."""
    values = function(prior.from_normal(with_neighbours(z, prior, np.ones(prior.size, dtype=bool))))
    return (values[:, 1:] - values[:, :1]) / DIFFERENCE_STEP


class WithGauge(Forward):
    """The readings of `forward`, if `keep`, followed by those of an imaginary gauge on a target."""

    def __init__(self, forward: Forward, gauge: Callable[[Floats], Floats], sd: Floats, keep: bool):
        self.prior, self.runs = forward.prior, 0
        self._forward, self._gauge, self._sd, self._keep = forward, gauge, sd, keep
        self.size = len(sd) + keep * forward.size
        gauge_noise = Normal(sd_varies=False)
        self.family = _Both(forward.family, forward.size, len(sd)) if keep else gauge_noise

    def predict_at(self, theta: Floats, allow_infinite: bool = False) -> Prediction:
        self.runs += theta.size // theta.shape[-1]
        mean = self._gauge(theta)
        gauge = Prediction(mean, np.broadcast_to(self._sd, mean.shape))
        if not self._keep:
            return gauge
        pairs = zip(self._forward.predict_at(theta, allow_infinite), gauge, strict=True)
        return Prediction(*(np.concatenate(pair, axis=-1) for pair in pairs))


class _Both:
    """One family of noise for the first readings, and fixed Gaussian noise for the rest."""

    def __init__(self, family: Family, first: int, rest: int) -> None:
        self._parts = [(family, np.s_[..., :first]), (Normal(False), np.s_[..., first:])]
        self.counts = np.repeat([family.counts, False], [first, rest])
        self.sd_varies = np.repeat([family.sd_varies, False], [first, rest])

    def sample(self, prediction: Prediction, normals: Floats) -> Floats:
        return np.concatenate([f.sample(prediction.at(i), normals[i]) for f, i in self._parts], -1)

    def log_likelihood(self, y: Floats, prediction: Prediction) -> Floats:
        first, rest = (f.log_likelihood(y[i], prediction.at(i)) for f, i in self._parts)
        return first + rest

    def compute_residuals(self, y: Floats, prediction: Prediction) -> Floats:
        parts = [family.compute_residuals(y[i], prediction.at(i)) for family, i in self._parts]
        return np.concatenate(parts, axis=-1)

    def factors(self, y: Floats, prediction: Prediction) -> tuple[Floats, Floats]:
        left, right = zip(*(f.factors(y[i], prediction.at(i)) for f, i in self._parts), strict=True)
        return np.hstack(left), np.hstack(right)
