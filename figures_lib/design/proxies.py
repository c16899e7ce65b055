"""Two quick stand-ins for the EIG, on fixed random numbers, to steer a search (chapter 9).

Linearising is accurate when the data are precise, and sampling is accurate when they are not.
Neither is reported: the designs that they suggest are scored properly. Each scores
`design` with each of some `options` in place of one `row`, and runs the model once for the others.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from .._checks import Floats
from ..inference.function import Columns
from ..inference.model import Forward, Model
from ..inference.modes import linearise, precision_from
from ..information.points import SobolSets
from ..information.target import Target, TargetSpec, slopes
from ..information.tiles import FLOOR, relative_to_truth, safe_precision

LINEARISATIONS, SAMPLES, BINS = 128, 1024, 16


class Proxies:
    def __init__(
        self, model: Model, example: Columns, target: TargetSpec | None, rng: np.random.Generator
    ) -> None:
        forward = Forward(model, example)
        self._model, self._prior = model, forward.prior
        self._slopes = self._bins = None
        points = SobolSets(1, self._prior.size + forward.size, rng).normals(0, SAMPLES)[0]
        self._z, noise = np.split(points, [self._prior.size], axis=1)
        self._noise = noise.reshape(SAMPLES, forward.shape[0], -1)
        self._theta = self._prior.from_normal(self._z)
        if target is not None:
            aim = Target(target, self._prior)
            # Only the directions in which the target changes matter, not how fast it does.
            directions, sizes, _ = np.linalg.svd(
                slopes(aim.at, self._prior, self._z[:LINEARISATIONS]), full_matrices=False
            )
            self._slopes = directions * (sizes > 1e-6 * sizes[:, :1])[:, None]
            values = aim.at(self._theta)
            bins = [np.searchsorted(np.sort(each), each) * BINS // SAMPLES for each in values.T]
            self._bins = np.hstack([np.eye(BINS, dtype=np.float32)[each] for each in bins])

    def linearised(self, design: Columns, row: int, options: Columns) -> Floats:
        """The mean EIG of the model's tangents at draws from the prior."""
        others = np.delete(self._jacobians(design), row, axis=0)
        before = _compute_precision(others)
        return np.array(
            [self._gain(precision_from(each, before)) for each in self._jacobians(options)]
        )

    def compute_linearised_gain(self, design: Columns, row_count: int) -> float:
        """What the first `row_count` rows of `design` add to the linearised EIG of the others."""
        jacobians = self._jacobians(design)
        before = _compute_precision(jacobians[row_count:])
        return self._gain(_compute_precision(jacobians)) - self._gain(before)

    def sampled(self, design: Columns, row: int, options: Columns) -> Floats:
        """The EIG, up to a constant, if the prior were just our draws, and the target binned."""
        others = np.delete(np.arange(self._noise.shape[1]), row)
        fixed = self._table(design, others, self._noise[:, others]) if len(others) else 0
        tables = (
            fixed + self._table(options, [option], self._noise[:, row])
            for option in range(len(next(iter(options.values()))))
        )
        return np.array([_information(table, self._bins) for table in tables])

    def is_saturated(self, design: Columns) -> bool:
        """Whether the readings single out one of the draws, so that all good designs look alike."""
        table = self._table(design, np.s_[:], self._noise)
        return bool(_information(table, None) > np.log(SAMPLES) - 0.5)

    def _jacobians(self, design: Columns) -> Floats:
        """Of shape (rows, draws, parameters, j), from one call of the model."""
        forward, size = Forward(self._model, design), self._prior.size
        _, jacobian = linearise(forward, self._z[:LINEARISATIONS], np.ones(size, dtype=bool))
        by_row = jacobian.reshape(
            LINEARISATIONS, size, jacobian.shape[-1] // forward.size, forward.shape[0], -1
        )
        return np.moveaxis(by_row, 3, 0).reshape(forward.shape[0], LINEARISATIONS, size, -1)

    def _gain(self, precision: Floats) -> float:
        if self._slopes is None:
            return float(np.linalg.slogdet(precision)[1].mean() / 2)
        left = self._slopes.mT @ np.linalg.solve(precision, self._slopes)
        unused = np.eye(left.shape[-1]) - self._slopes.mT @ self._slopes
        return float(-np.linalg.slogdet(left + unused.round())[1].mean() / 2)

    def _table(self, design: Columns, rows: Any, noise: Floats) -> NDArray[np.float32]:
        """The log-likelihood of each draw's readings under every draw, relative to its own."""
        forward = Forward(self._model, {name: column[rows] for name, column in design.items()})
        prediction = forward.predict_at(self._theta)
        y = forward.family.sample(prediction, noise.reshape(SAMPLES, -1))
        left, right = forward.family.factors(y, prediction)
        left, right = relative_to_truth(left, right, right)
        precision = safe_precision(left, right) or np.float64
        return np.asarray(left.astype(precision) @ right.T.astype(precision), dtype=np.float32)


def _compute_precision(jacobians: Floats) -> Floats:
    """The posterior precision at each draw, after any number of rows, including none."""
    return precision_from(np.concatenate([*jacobians, np.empty((*jacobians.shape[1:3], 0))], -1))


def _information(table: NDArray[np.float32], bins: NDArray[Any] | None) -> float:
    weights = np.exp(table.clip(FLOOR, -FLOOR, out=table))
    totals = weights.sum(axis=1).astype(float)
    if bins is not None:
        return float(-entr(weights @ bins / totals[:, None]).sum() / SAMPLES)
    return float((np.vecdot(weights, table) / totals - np.log(totals / SAMPLES)).mean())
