"""A quick stand-in for EIG: treat the particles' predictions as if they were Gaussian (chapter 12).

A reading whose predictions have variance V, in units of the noise, then gains ½ log(1 + V). About
a target it gains that, less what it would still gain if the target were known (chapter 10). The
second term comes from what is left of the predictions after a regression on the target.

A noise sd σ that depends on the parameters counts as one more output, log σ, with noise of variance
½. That output has the same Fisher information as the observation's spread.
"""

import numpy as np

from .._checks import Floats
from ..inference.likelihood import Prediction

BENDS = 12
# A little credit for the other parameters keeps the error bar itself well determined.
CURIOSITY = 0.01
LOG_SD_NOISE = np.sqrt(0.5)
NEGLIGIBLE_SD_SIGNAL = 0.03  # of the mean's signal, and so 0.1% of its information
SD_PROBE_COUNT = 16  # particles


class Forecast:
    """Some particles' predictions, of shape (n, k), beside their values of the target, if any."""

    def __init__(self, prediction: Prediction, targets: Floats | None, include_sd: bool) -> None:
        self._mean = prediction.mean - prediction.mean[0]
        self._sd = prediction.sd
        self._has_log_sd = include_sd
        if self._has_log_sd:
            log_sd = np.log(self._sd) - np.log(self._sd[0])
            self._mean = np.stack([self._mean, log_sd], axis=-1).reshape(len(log_sd), -1)
        self._features = None if targets is None else _features(targets)
        self._straight = 0 if targets is None else 1 + targets.shape[1]

    def covariances(self, weights: Floats, width: int, noise_scale: float) -> Floats:
        """Within each group of `width` columns, in units of the noise: (1 or 2, groups, w, w).

        The first is of the predictions, and the second of what the target leaves unexplained.
        w is `width`, or twice that if each mean is followed by the log of its noise sd.
        """
        roots = np.sqrt(weights)[:, None]
        column_count = 2 * width if self._has_log_sd else width
        whole = self._mean - weights @ self._mean
        whole *= roots
        parts = [_products(whole, column_count)]
        if self._features is not None:
            features = self._features * roots
            # The ridge drops features that repeat others, as those of a discrete target do.
            gram = features.T @ features
            root = np.linalg.cholesky(gram + np.diag(1e-11 * gram.diagonal() + 1e-30))
            explained = np.linalg.solve(root, features.T @ whole)
            # A bend is believed only where it explains much more than chance would.
            squares, bends = explained**2, explained[self._straight :]
            left = parts[0].diagonal(0, 1, 2).ravel() - squares.sum(axis=0)
            bends *= (bends**2).sum(axis=0) > 3 * len(bends) * (weights @ weights) * left
            parts.append(parts[0] - _products(explained, column_count))
        noise = self._compute_noise(weights, parts[0], width, noise_scale)
        return np.asarray(np.array(parts) / (noise * noise.mT))

    def _compute_noise(
        self, weights: Floats, covariances: Floats, width: int, noise_scale: float
    ) -> Floats:
        """The noise sd of each column of `covariances`, of shape (groups, w, 1)."""
        sd = self._sd
        noise = sd[0] if sd.strides[0] == 0 else np.sqrt(weights @ sd**2)
        noise = noise_scale * noise.reshape(-1, width, 1)
        if width > 1:
            # Past this ratio of signal to noise, updates to the covariance are lost in rounding.
            variances = covariances.diagonal(0, 1, 2)[:, :: 2 if self._has_log_sd else 1]
            noise = noise * max(1, 1e-5 * (np.sqrt(variances)[..., None] / noise).max())
        if self._has_log_sd:
            noise = np.concatenate([noise, np.full_like(noise, LOG_SD_NOISE)], axis=-1)
        return np.asarray(noise.reshape(len(noise), -1, 1))


def is_sd_informative(prediction: Prediction, has_noise_parameters: bool) -> bool:
    """Whether the noise sd is worth the cost of a second column for each output."""
    if has_noise_parameters:
        return True
    # The sd is a function of the mean, and for large counts it adds next to nothing.
    mean, sd = prediction.at(np.s_[:: 1 + len(prediction.mean) // SD_PROBE_COUNT])
    sd_signal = abs(sd - sd[0]) / LOG_SD_NOISE
    return bool((sd_signal > NEGLIGIBLE_SD_SIGNAL * abs(mean - mean[0])).any())


def gain(covariances: Floats, curiosity: float = CURIOSITY) -> Floats:
    """From ½ log det(I + covariance), for each group."""
    if covariances.shape[-1] == 1:
        information = np.log1p(abs(covariances[..., 0, 0])) / 2
    else:
        information = np.linalg.slogdet(covariances + np.eye(covariances.shape[-1]))[1] / 2
    if len(information) == 1:
        return np.asarray(information[0])
    return np.asarray(np.maximum(information[0] - information[1], 0) + curiosity * information[0])


def _products(columns: Floats, width: int) -> Floats:
    if width == 1:
        return np.asarray(np.einsum("nk,nk->k", columns, columns)[:, None, None])
    groups = columns.reshape(len(columns), -1, width).transpose(1, 0, 2)
    return groups.mT @ groups


def _features(targets: Floats) -> Floats:
    """A constant, the targets, and then hinges, from which a regression can build any curve."""
    n, size = targets.shape
    centred = targets - targets.mean(axis=0)
    centred /= np.maximum(centred.std(axis=0), 1e-300)
    bends = min(BENDS, n // 16) // size
    knots = np.sort(centred, axis=0)[np.arange(1, bends + 1) * n // (bends + 1)]
    hinges = np.maximum(centred[:, None] - knots, 0).reshape(n, -1)
    return np.hstack([np.ones((n, 1)), centred, hinges])
