"""Whether any candidate's observations depend on the target at all (chapter 12).

A small gain cannot tell, because it also falls towards 0 as a sound experiment converges. So the
test is made under the prior: resample the latent coordinates that the target depends on, and see
whether the distribution of any observation changes.
"""

import numpy as np
from numpy.typing import NDArray

from .._checks import Floats
from ..inference.function import Columns
from ..inference.model import BLOCK_SIZE, Forward, Model
from ..information.target import Target

MIN_SENSITIVITY = 1e-6  # noise sds; a smaller change takes over 10¹² observations to detect
# (predictions, minimum draws, maximum draws). The first pass settles nearly every sound model.
PASSES = ((2000, 2, 8), (4_000_000, 16, 2000))


def measure_sensitivity(
    model: Model, columns: Columns, target: Target | None, prior_z: Floats
) -> float:
    """The largest change found in a mean, in noise sds, or in the log of a noise sd.

    The search stops at the first change over `MIN_SENSITIVITY`.
    """
    prior = model._prior
    candidate_count = len(next(iter(columns.values())))
    resampled_z = np.where(_find_target_coordinates(model, target, prior_z), prior_z[::-1], prior_z)
    largest = 0.0
    for prediction_count, min_draws, max_draws in PASSES:
        draw_count = min(max(prediction_count // candidate_count, min_draws), max_draws)
        theta = prior.from_normal(np.stack([prior_z[:draw_count], resampled_z[:draw_count]]))
        block_rows = 1 + BLOCK_SIZE // draw_count
        for start in range(0, candidate_count, block_rows):
            block = {name: column[start : start + block_rows] for name, column in columns.items()}
            forward = Forward(model, block)
            try:
                mean, sd = forward.predict_at(theta)
            except ValueError:  # a model that fails for some parameters depends on them
                return np.inf
            largest = max(largest, (abs(mean[1] - mean[0]) / sd[0]).max())
            if forward.family.sd_varies:
                largest = max(largest, abs(np.log(sd[1] / sd[0])).max())
            if largest > MIN_SENSITIVITY:
                return largest
    return largest


def _find_target_coordinates(model: Model, target: Target | None, z: Floats) -> NDArray[np.bool_]:
    prior = model._prior
    is_used = np.ones(prior.size, dtype=bool)
    if target is None:
        return is_used
    if not target.is_function and len(prior.spec) == prior.size:  # independent parameters
        return target.columns
    values = target.at(prior.from_normal(z))
    for index in range(prior.size):
        resampled = z.copy()
        resampled[:, index] = z[::-1, index]
        try:
            is_used[index] = (target.at(prior.from_normal(resampled)) != values).any()
        except ValueError:
            continue
    return is_used
