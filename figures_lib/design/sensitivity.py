"""How strongly one observation depends on each parameter, cheaply enough to scan a design space.

Each parameter in turn is moved across a large part of its prior. Unlike a derivative, that also
detects a discontinuity, and a feature that is much narrower than the prior.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from .._checks import Floats, Integers
from ..inference.function import Columns
from ..inference.likelihood import Prediction
from ..inference.model import BLOCK_SIZE, Forward, Model

DRAW_COUNT = 8
QUANTILE_SHIFT = 0.382  # not a simple fraction, which a periodic parameter could ignore
ROUNDING_TOLERANCE = 1e-12  # a smaller relative change in a prediction counts as none
COUNT_VARIANCE = 0.5  # added for counts, because a certain outcome has a variance of zero


class Sensitivity:
    """Scores settings on fixed draws from the prior. A score is roughly an EIG, in nats."""

    def __init__(self, model: Model, example: Columns, rng: np.random.Generator) -> None:
        forward = Forward(model, example)
        self._model = model
        self._family = forward.family
        self._output_count = forward.size // forward.shape[0]
        self.parameter_count = forward.prior.size
        shape = (DRAW_COUNT, self.parameter_count)
        strata = rng.random(shape).argsort(axis=0)
        quantiles = (strata + rng.uniform(0.05, 0.95, shape)) / DRAW_COUNT
        shifts = QUANTILE_SHIFT * np.eye(self.parameter_count)[:, None]
        self._draws = forward.prior.from_normal(ndtri(quantiles))
        self._shifted_draws = forward.prior.from_normal(ndtri((quantiles + shifts) % 1))

    def compute_scores(self, settings: Columns, parameters: Integers) -> Floats:
        """The score of each row of `settings` for each of `parameters`, as (parameters, rows)."""
        theta = np.concatenate([self._draws[None], self._shifted_draws[parameters]])
        scores = [
            self._compare(block.at(np.s_[:1]), block.at(np.s_[1:])).mean(axis=1)
            for block in self._predict_blocks(settings, theta)
        ]
        return _round_mantissas(np.hstack(scores))

    def compute_changes(self, settings: Columns) -> Floats:
        """How much the predictions change from each row of `settings` to the next."""
        blocks = list(self._predict_blocks(settings, self._draws[:1]))
        prediction = Prediction(*np.concatenate(blocks, axis=2))
        changes = self._compare(prediction.at(np.s_[0, :-1]), prediction.at(np.s_[0, 1:]))
        return _round_mantissas(changes)

    def _predict_blocks(self, settings: Columns, theta: Floats) -> Iterator[Prediction]:
        """Predictions of shape (..., rows, outputs), for a block of rows at a time."""
        row_count = len(next(iter(settings.values())))
        values_per_row = theta.size // self.parameter_count * self._output_count
        step = 1 + BLOCK_SIZE // values_per_row
        shape = (*theta.shape[:-1], -1, self._output_count)
        for start in range(0, row_count, step):
            block = {name: column[start : start + step] for name, column in settings.items()}
            mean, sd = Forward(self._model, block).predict_at(theta, allow_infinite=True)
            yield Prediction(mean.reshape(shape), sd.reshape(shape))

    def _compare(self, first: Prediction, second: Prediction) -> Floats:
        """½ log(1 + squared difference / noise variance), or 0 where a prediction overflows."""
        with np.errstate(all="ignore"):
            squares = _compute_squared_change(first.mean, second.mean)
            if self._family.sd_varies:
                squares += _compute_squared_change(first.sd, second.sd)
            variance = first.sd**2 + second.sd**2 + COUNT_VARIANCE * self._family.counts
            scores = np.log1p((squares / variance).sum(axis=-1)) / 2
        return np.asarray(np.where(np.isfinite(scores), scores, 0))


def _compute_squared_change(first: Floats, second: Floats) -> Floats:
    change = abs(first - second)
    change *= change > ROUNDING_TOLERANCE * abs(first)
    return np.asarray(np.square(change, out=change))


def _round_mantissas(values: Floats) -> Floats:
    """Drop the last digits, which differ between processors and must not decide a comparison."""
    mantissas, exponents = np.frexp(values)
    return np.asarray(np.ldexp(mantissas.round(4), exponents))
