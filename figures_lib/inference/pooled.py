"""The likelihood of many readings, from a few sums for each setting (chapter 12).

Readings at one setting share a prediction, so their number, mean and scatter say all that they
can. The cost of the likelihood then grows with the number of settings used, and not of readings.
"""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from .._checks import Floats
from .function import Columns
from .likelihood import Prediction, Repeatable, evaluate_log_likelihood
from .model import BLOCK_SIZE, Forward, Model

Setting = tuple[Any, ...]


@dataclass(frozen=True)
class Sums:
    """For each output: the total weight, the weighted mean, and the weighted sum of squares."""

    weight: Floats
    mean: Floats
    scatter: Floats

    def plus(self, y: Floats, weight: Floats) -> "Sums":
        total, miss = self.weight + weight, y - self.mean
        mean = self.mean + miss * (weight / total)
        return Sums(total, mean, self.scatter + weight * miss * (y - mean))


class Pool:
    """Readings of one kind. Each has the weight 1 / sd² if its sd is `known`, or else 1."""

    def __init__(self, forward: Forward, sums: list[Sums], known: bool) -> None:
        self.forward, self.known = forward, known
        self.weight, self.mean, self.scatter = (
            np.concatenate([getattr(each, name) for each in sums])
            for name in ("weight", "mean", "scatter")
        )

    def log_likelihood(self, theta: Floats) -> Floats:
        """Up to a constant."""
        step = 1 + BLOCK_SIZE // 4 // self.forward.size
        blocks = (theta[i : i + step] for i in range(0, len(theta), step))
        predictions = (self.forward.predict_at(block, allow_infinite=True) for block in blocks)
        values = [evaluate_log_likelihood(self._log_likelihood, each) for each in predictions]
        return np.concatenate(values)

    def _log_likelihood(self, prediction: Prediction) -> Floats:
        if not self.known:
            family = cast(Repeatable, self.forward.family)
            return family.pooled(self.weight, self.mean, self.scatter, prediction)
        miss = prediction.mean - self.mean
        return np.asarray(np.square(miss, out=miss) @ (self.weight / -2))


class Record:
    """The readings used so far, and their sums for every setting."""

    def __init__(self, model: Model, like: Columns) -> None:
        self.model, self.like = model, like
        self._sums: dict[bool, dict[Setting, Sums]] = {True: {}, False: {}}
        self._readings: list[tuple[Setting, Floats, Floats | None]] = []

    def add(self, setting: Setting, y: Floats, sd: Floats | None) -> None:
        sums, weight = self._sums[sd is not None], np.ones_like(y) if sd is None else sd**-2
        earlier = sums.get(setting)
        sums[setting] = earlier.plus(y, weight) if earlier else Sums(weight, y, 0 * y)
        self._readings.append((setting, y, sd))

    def expand(self) -> tuple[Forward, Floats]:
        """The model with a row for each reading, and the readings as one flat array."""
        settings, values, sds = zip(*self._readings, strict=True)
        unknown = np.full(len(values[0]), np.nan)
        sd = np.concatenate([unknown if each is None else each for each in sds])
        design = build_design(list(settings), self.like)
        return ForwardWithSd(self.model, design, sd), np.concatenate(values)

    def pools(self) -> list[Pool]:
        return [
            Pool(self.forward(list(sums)), list(sums.values()), known)
            for known, sums in self._sums.items()
            if sums
        ]

    def forward(self, settings: list[Setting]) -> Forward:
        return forward_at(self.model, settings, self.like)

    def __len__(self) -> int:
        return len(self._readings)


class ForwardWithSd(Forward):
    """`sd` replaces the model's noise for each reading where it is not NaN."""

    def __init__(self, model: Model, design: Columns, sd: Floats) -> None:
        super().__init__(model, design)
        self._sd = sd

    def predict_at(self, theta: Floats, allow_infinite: bool = False) -> Prediction:
        mean, sd = super().predict_at(theta, allow_infinite)
        return Prediction(mean, np.where(np.isnan(self._sd), sd, self._sd))


def forward_at(model: Model, settings: list[Setting], like: Columns) -> Forward:
    return Forward(model, build_design(settings, like))


def build_design(settings: list[Setting], like: Columns) -> Columns:
    columns = {}
    for (name, usual), values in zip(like.items(), zip(*settings, strict=True), strict=True):
        column = np.array(values)
        # Whole numbers may be indices, and a log or a client can send 3.0 for 3.
        with np.errstate(invalid="ignore"):
            whole = usual.dtype.kind in "iub" and (column == column.astype(usual.dtype)).all()
        columns[name] = column.astype(usual.dtype) if whole else column
    return columns
