"""Test whether a model fits its observations (chapters 3 and 15).

If the model is right, a draw from the posterior is distributed as the true parameters are. So the
deviance at that draw has its sampling distribution, with no allowance for fitting. It is tested for
single observations, and for sums over equal and neighbouring settings, where a small error adds up.
"""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc

from .._checks import Floats, Integers, Surprise
from .deviance import bound_deviance_tail, compute_deviance
from .edges import find_edge_effect
from .likelihood import Binomial
from .model import Forward

SIGNIFICANCE = 1e-6  # the probability that a sound model fails one test
# Only a parameter at an edge of its prior can fail that test, so it needs less protection.
EDGE_SIGNIFICANCE = 1e-3
BIN_COUNTS = (2, 8)  # along each setting
CONFIRMING_DRAWS = 5  # must all fail, so that one stray draw raises no alarm
ADVICE = (
    "Do not trust the estimates. Plot the readings with the model, and check for a glitch, a "
    "drift, wrong units, too small a noise sd or too narrow a prior"
)


def describe_lack_of_fit(
    forward: Forward, y: Floats, theta: Floats, edge_significance: float = EDGE_SIGNIFICANCE
) -> str | None:
    """The evidence against the model, if any. `theta` holds equally weighted posterior draws."""
    effect = find_edge_effect(forward, y, theta)
    if effect and (conflict := effect.describe_conflict(forward, y, edge_significance)):
        return conflict
    partitions = list(_list_partitions(forward))
    evidence = None
    for draw in theta[:: -(-len(theta) // CONFIRMING_DRAWS)]:
        evidence = _test_deviance(forward, y, draw, partitions)
        if evidence is None:
            break
    return evidence


def describe_prior_conflict(strain: Floats) -> str | None:
    """`strain` is one good fit's distance from the prior's centre, in sds along each axis."""
    if chdtrc(len(strain), strain @ strain) < SIGNIFICANCE:
        return f"its best fit lies {np.linalg.norm(strain):.1f} sd from the centre of the prior"
    return None


def describe_large_residuals(residuals: Floats, whitened: Floats) -> str | None:
    """The χ² test of Gaussian observations. `whitened` holds their independent combinations."""
    if len(whitened) and chdtrc(len(whitened), whitened @ whitened) < SIGNIFICANCE:
        return _describe_worst_row(residuals)
    return None


def state_misfit(evidence: str) -> str:
    return f"The model does not fit: {evidence}. {ADVICE}"


def warn_of_misfit(evidence: str | None) -> None:
    if evidence:
        warnings.warn(state_misfit(evidence), Surprise, stacklevel=3)


def _list_partitions(forward: Forward) -> Iterator[tuple[str, Integers]]:
    """Ways to group the rows: a description, and each row's group number."""
    row_count = forward.shape[0]
    yield "", np.arange(row_count)
    setting_numbers, binnings = np.zeros(row_count, dtype=np.intp), []
    for name, column in forward.settings.items():
        # Columns of objects need not be sortable.
        values = column.astype(str) if column.dtype == object else column
        distinct, ranks = np.unique(values, return_inverse=True)
        setting_numbers = np.unique(setting_numbers * len(distinct) + ranks, return_inverse=True)[1]
        binnings += [
            (f"over ranges of {name}", ranks * bin_count // len(distinct))
            for bin_count in BIN_COUNTS
            if bin_count < len(distinct)
        ]
    if setting_numbers.max() + 1 < row_count:
        yield "at each setting", setting_numbers
    yield from binnings


def _test_deviance(
    forward: Forward, y: Floats, theta: Floats, partitions: list[tuple[str, Integers]]
) -> str | None:
    prediction, family = forward.predict_at(theta), forward.family
    residuals = family.compute_residuals(y, prediction)
    output_count = forward.size // forward.shape[0]
    worst_p_value, evidence = SIGNIFICANCE, None
    for description, row_groups in partitions:
        groups = (row_groups[:, None] * output_count + np.arange(output_count)).ravel()
        sizes = np.bincount(groups)
        if family.counts:
            mean = np.bincount(groups, prediction.mean)
            trials = np.bincount(groups, family.trials) if isinstance(family, Binomial) else None
            deviance = compute_deviance(np.bincount(groups, y), mean, trials).sum()
            # The bound is slow, and cannot reach the significance level below this deviance.
            is_large = deviance > -2 * np.log(SIGNIFICANCE)
            p_value = bound_deviance_tail(deviance, mean, trials) if is_large else 1
        else:
            deviance = (np.bincount(groups, residuals) ** 2 / sizes).sum()
            p_value = chdtrc(len(sizes), deviance)
        if p_value < worst_p_value:
            worst_p_value, ratio = p_value, np.sqrt(deviance / len(sizes))
            evidence = (
                f"the readings' means {description} miss its fit by {ratio:.1f} times their error"
                if description
                else _describe_worst_row(residuals.reshape(forward.shape))
            )
    return evidence


def _describe_worst_row(residuals: Floats) -> str:
    sizes = abs(residuals).reshape(len(residuals), -1).max(axis=1)
    return (
        f"reading {sizes.argmax() + 1} misses its fit by {sizes.max():.1f} sd, and the root mean "
        f"square residual is {np.sqrt(np.mean(residuals**2)):.1f} sd"
    )
