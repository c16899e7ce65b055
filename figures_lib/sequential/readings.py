"""What an experiment has been told, and the checks that a reading must pass first."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Floats, finite, positive, require
from ..inference.function import Table
from ..inference.likelihood import Family, Prediction
from ..inference.model import Forward, Model
from ..inference.pooled import Setting, forward_at
from ..inference.rows import require_independent_rows
from .candidates import Candidates

LARGEST = 1e100  # squares and their sums must not overflow
FAR = 7.0  # standard deviations, which chance reaches about once in 10¹¹ readings


class Reading(NamedTuple):
    setting: Setting
    y: Floats
    sd: Floats | None  # None if it depends on the parameters

    def misses(self, prediction: Prediction, family: Family) -> Floats:
        sd = prediction.sd if self.sd is None else self.sd
        return family.compute_residuals(self.y, Prediction(prediction.mean, sd))


class Readings:
    """`shape` is that of one reading. A log sets `keep`, which gets new readings first."""

    def __init__(self, model: Model, candidates: Candidates) -> None:
        self.model, self.candidates = model, candidates
        forward = Forward(model, candidates.columns)
        require_independent_rows(model, candidates.columns, "a sequential experiment")
        self.shape, self.are_counts = forward.shape[1:], forward.family.counts
        self.told: list[Reading] = []
        self.keep: Callable[[list[Reading]], None] | None = None

    def forward(self, settings: list[Setting]) -> Forward:
        return forward_at(self.model, settings, self.candidates.columns)

    def table(self) -> dict[str, Any]:
        names = self.candidates.columns
        table = {k: np.array([r.setting[i] for r in self.told]) for i, k in enumerate(names)}
        values = np.array([r.y for r in self.told]).reshape(-1, *self.shape)
        return table | {self.candidates.spare_name("y"): values}

    def check(
        self, table: Table, y: ArrayLike, sd: ArrayLike | None = None, name: str = "noise_sd"
    ) -> list[Reading]:
        """`name` is what the user calls `sd`."""
        settings = self.candidates.settings_in(table)
        shape = (len(settings), *self.shape)
        values = finite("y", y)
        if values.shape != shape and (values.shape != self.shape or len(settings) > 1):
            raise ValueError(
                f"y must have shape {shape}, to match the settings, not {values.shape}"
            )
        require("y", values, abs(values) < LARGEST, f"be below {LARGEST:g} in size")
        values = values.reshape(len(settings), -1)
        if self.are_counts:
            self.forward(settings).check_readings(values.reshape(shape))
        if sd is None:
            return [Reading(s, v, None) for s, v in zip(settings, values, strict=True)]
        if self.are_counts:
            raise ValueError(f"counts carry their own noise, so give no {name}")
        sds = positive(name, sd)
        require(name, sds, (sds > 1 / LARGEST) & (sds < LARGEST), "be from 1e-100 to 1e100")
        if sds.shape not in (shape, self.shape, ()):
            raise ValueError(f"{name} must be one number, or match y, but has shape {sds.shape}")
        sds = (sds + np.zeros(shape)).reshape(values.shape)
        return list(map(Reading, settings, values, sds))
