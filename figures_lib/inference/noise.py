"""Gaussian measurement noise on a set of candidate sensors.

Both kinds answer the same questions about a design. `rows` lists its candidates along the last
axis; any axes before that run over designs.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

from .._checks import Floats, Integers, covariance_root, finite, positive, shaped

SHORT_DESIGN = 100


class IndependentNoise:
    def __init__(self, noise_sd: ArrayLike, candidates: int) -> None:
        sd = finite("noise_sd", noise_sd)
        if sd.ndim > 0:
            meaning = "one for each row of A (or be one number; a covariance goes in noise_cov)"
            shaped("noise_sd", sd, (candidates,), meaning)
        self.sd = np.broadcast_to(positive("noise_sd", sd), candidates)

    def correlation_root(self, rows: Integers) -> Floats:
        return np.eye(len(rows))

    def decorrelate(self, rows: Integers, values: Floats) -> Floats:
        return values


class CorrelatedNoise:
    """Errors are correlated within one run of the sensors, and independent between runs.

    The second mention of a candidate belongs to the second run, and so on. Otherwise a repeated
    reading would repeat its error exactly, and the covariance would be singular.
    """

    def __init__(self, noise_cov: ArrayLike, candidates: int) -> None:
        root = covariance_root("noise_cov", noise_cov, candidates, "to match the rows of A")
        self.sd: Floats = np.linalg.norm(root, axis=1)
        root /= self.sd[:, None]
        self._correlation = root @ root.T

    def correlation_root(self, rows: Integers) -> Floats:
        run = _run_numbers(rows)
        same_run = run[..., :, None] == run[..., None, :]
        correlation = self._correlation[rows[..., :, None], rows[..., None, :]] * same_run
        return np.asarray(np.linalg.cholesky(correlation))

    def decorrelate(self, rows: Integers, values: Floats) -> Floats:
        """Combine `values`, of shape (..., k, m), so that their k errors are independent."""
        result = np.empty(values.shape)
        if rows.shape[-1] <= SHORT_DESIGN:
            # Forward substitution by rows is one array operation for all designs at once.
            root = self.correlation_root(rows)
            for i in range(rows.shape[-1]):
                explained = np.einsum("...j,...jm->...m", root[..., i, :i], result[..., :i, :])
                result[..., i, :] = (values[..., i, :] - explained) / root[..., i, i, None]
            return result
        # Taking a long design run by run keeps its cost linear in the number of runs.
        for design in np.ndindex(rows.shape[:-1]):
            run = _run_numbers(rows[design])
            for part in np.split(np.argsort(run, kind="stable"), np.bincount(run).cumsum()[:-1]):
                root = self.correlation_root(rows[design][part])
                result[design][part] = solve_triangular(root, values[design][part], lower=True)
        return result


def _run_numbers(rows: Integers) -> Integers:
    """How many times each entry has already appeared in its design."""
    order = np.argsort(rows, kind="stable")
    position = np.arange(rows.shape[-1])
    is_first = np.diff(np.take_along_axis(rows, order, axis=-1), prepend=-1) != 0
    first_position = np.maximum.accumulate(is_first * position, axis=-1)
    run = np.empty_like(rows)
    np.put_along_axis(run, order, position - first_position, axis=-1)
    return run
