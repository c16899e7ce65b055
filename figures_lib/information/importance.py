"""An inner loop for precise data: sample around the peaks of each posterior (chapter 8).

The peaks are found from the reading alone. Peeking at the true parameters would save time, but
would hide any other peak, and void the bounds. Nothing else here affects whether the bounds hold,
only how close together they are.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from .._checks import Floats
from ..inference.model import Forward
from ..inference.modes import climb, linearise, log_det, log_masses
from .inner import Cloud, Quantity, Rehearsal
from .points import REACH, SobolSets
from .tiles import row_blocks

BLOCK_SIZE = 2**19
CHEAPEST = 32  # with this few samples, we assume that the posterior is nearly Gaussian
# Each peak is a blend of Gaussians of these widths, so that its tails are long.
WIDTHS, WIDTH_SHARES = np.array([1.0, 1.6, 3.5, 10.0]), (0.72, 0.18, 0.07, 0.03)


class Peaks(NamedTuple):
    """For each reading, in order of importance: (m, parts, ...)."""

    centres: Floats
    roots: Floats  # root @ rootᵀ is the precision
    shares: Floats  # what they leave of 1 goes to the prior


class Importance:
    """Each reading gets `size` samples, from around the peaks reached from `starts` points.

    Coordinates that are not `free` keep their true values.
    """

    method = "importance sampling"

    def __init__(
        self,
        forward: Forward,
        free: NDArray[np.bool_],
        starts: int,
        size: int,
        quantity: Quantity | None,
        rng: np.random.Generator,
    ):
        self._forward, self._free, self._quantity, self._rng = forward, free, quantity, rng
        self._starts, self._size = starts, size
        scouts = min(512 * starts, 2**14) if free.all() else 16 * starts
        self._scouts = SobolSets(1, len(free), rng).normals(0, scouts)[0]
        self._scouted = forward.predict(self._scouts) if free.all() else None
        # In many dimensions, nearly all wide samples are wasted.
        self._widths = WIDTHS ** min(1, np.sqrt(3 / free.sum()))

    def clouds(self, rehearsal: Rehearsal, start: int) -> Iterator[tuple[Cloud, Cloud]]:
        z, y, at_truth = (each.reshape(-1, *each.shape[2:]) for each in rehearsal)
        each_row = max(self._size, self._starts * max(z.shape[1], self._starts, 16))
        step = max(1, BLOCK_SIZE // ((z.shape[1] + y.shape[1]) * each_row))
        for first in range(0, len(z), step):
            rows = slice(first, first + step)
            drawn, log_proposal, luck = self._draw(z[rows], y[rows])
            samples = self._complete(drawn, z[rows])
            fit = self._forward.family.log_likelihood(y[rows, None], self._forward.predict(samples))
            fit -= at_truth[rows, None]
            log_weights = fit - _half_square(drawn) - log_proposal
            values = self._quantity(samples) if self._quantity else None
            # Sample 0 is the truth. To judge a quantity, the two clouds must be independent.
            half = (self._size + 1) // 2
            parts = (
                (np.s_[:], np.s_[:, 1:]) if values is None else (np.s_[:, :half], np.s_[:, half:])
            )
            own, other = (
                _cloud(log_weights[part], fit[part], None if values is None else values[part])
                for part in parts
            )
            yield own._replace(mean_log_likelihood=own.mean_log_likelihood - luck), other

    def _complete(self, free_part: Floats, truth: Floats) -> Floats:
        if self._free.all():
            return free_part.clip(-REACH, REACH)
        z = np.repeat(truth[:, None], free_part.shape[1], axis=1)
        z[..., self._free] = free_part.clip(-REACH, REACH)
        return z

    def _draw(self, truth: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        """The truth and the draws, (m, 1 + size, free), and the proposal's log density at them.

        Last comes the draws' luck: the error that they would make in the mean log-likelihood if the
        peaks were Gaussian. It averages to exactly 0, so subtracting it removes only noise.
        """
        peaks, rng = self._find_peaks(truth, y), self._rng
        # Part 0 becomes a second copy of the main peak, to be bent if its ridge is curved.
        corrections = self._corrections(peaks, truth, y)
        curved = corrections >= 0
        if curved.any():
            peaks = Peaks(*(np.concatenate([each[:, :1], each], axis=1) for each in peaks))
            peaks.shares[:, :2] *= [0.7, 0.3]
        (_, parts, d), shape = peaks.centres.shape, (len(y), self._size)
        chosen = (rng.random((*shape, 1)) > peaks.shares.cumsum(axis=1)[:, None]).sum(axis=-1)
        drawn = np.concatenate([truth[:, None, self._free], rng.standard_normal((*shape, d))], 1)
        steps = drawn[:, 1:] * rng.choice(self._widths, (*shape, 1), p=WIDTH_SHARES)
        inverses = np.linalg.inv(peaks.roots)
        for part in range(parts):  # draws that fall to no peak stay as draws from the prior
            around = peaks.centres[:, part, None] + steps @ inverses[:, part]
            np.copyto(drawn[:, 1:], around, where=(chosen == part)[..., None])
        bend = np.zeros(drawn.shape)
        for number in np.unique(corrections[curved]).tolist():
            i = corrections == number
            main = peaks.centres[i, :1], peaks.roots[i, 0]
            bend[i] = self._bend(drawn[i], *main, truth[i], y[i], number)
        drawn[:, 1:] += bend[:, 1:] * (chosen == 0)[..., None]

        density = np.log(1 - peaks.shares.sum(axis=1, keepdims=True)) - _half_square(drawn)
        heights = np.log(np.maximum(peaks.shares, 1e-300)) + log_det(peaks.roots)
        gaussians, excesses = np.empty((2, parts, *density.shape))
        for part in range(parts):
            straight = drawn - bend if part == 0 else drawn
            distance = _half_square(
                (straight - peaks.centres[:, part, None]) @ peaks.roots[:, part]
            )
            expected = _half_square(peaks.centres[:, part]) + _half_square(inverses[:, part]).sum(1)
            gaussians[part] = heights[:, part, None] - distance
            excesses[part] = _half_square(straight) - distance - (expected[:, None] - d / 2)
            widest = distance / self._widths[-1] ** 2
            blend = sum(
                share / width**d * np.exp(widest - distance / width**2)
                for share, width in zip(WIDTH_SHARES, self._widths, strict=True)
            )
            density = np.logaddexp(density, heights[:, part, None] + np.log(blend) - widest)
        luck = (np.exp(gaussians - density) * excesses)[..., 1:].sum(axis=(0, 2))
        return drawn, density, luck / (peaks.shares.sum(axis=1) * (self._size + 1))

    def _corrections(self, peaks: Peaks, truth: Floats, y: Floats) -> NDArray[np.intp]:
        """How many times `_bend` must correct its first step, or −1 where the ridge is straight."""
        if self._size <= CHEAPEST:
            return np.full(len(y), -1)
        centre, root = peaks.centres[:, :1], peaks.roots[:, 0]
        probes = centre + 2 * self._rng.standard_normal((6, root.shape[-1])) @ np.linalg.inv(root)
        most = min(3, self._size // (2 * CHEAPEST) - 1)
        bends = {n: self._bend(probes, centre, root, truth, y, n) @ root for n in {0, most}}
        errors = _half_square(np.array([bends[most], bends[most] - bends[0]])).max(axis=2)
        return np.select([errors[0] <= 1, errors[1] <= 1], [-1, 0], most)

    def _bend(
        self,
        drawn: Floats,
        centre: Floats,
        root: Floats,
        truth: Floats,
        y: Floats,
        corrections: int,
    ) -> Floats:
        """How far the crest of a curved ridge lies from its tangent, beside each draw.

        The shift is across the ridge and depends only on the position along it. So it slides
        slices past one another, which preserves volume, and leaves the density easy to find.
        """
        axes, sizes, _ = np.linalg.svd(root)
        across = axes * (sizes**2 > 2 * sizes[:, :1] * sizes[:, -1:])[:, None]
        start = drawn - (drawn - centre) @ across @ across.swapaxes(1, 2)
        if not across.any():
            return np.zeros(drawn.shape)
        forward = self._forward
        here, jacobian = linearise(forward, self._complete(centre, truth)[:, 0], self._free)
        # Newton's steps across the ridge, in standard deviations, all with the peak's derivatives.
        whitened = across / sizes[:, None]
        pull = (jacobian[..., : forward.size] / here.sd[:, None]).swapaxes(1, 2) @ whitened

        def newton_step(shift: Floats) -> Floats:
            z = start + shift @ whitened.swapaxes(1, 2)
            miss = y[:, None] - forward.predict(self._complete(z, truth)).mean
            return np.asarray(miss @ pull - z @ whitened)

        at_peak = (y - here.mean)[:, None] @ pull - centre @ whitened
        shift = np.zeros(drawn.shape)
        needed, limit = newton_step(shift) - at_peak, sizes[:, None]  # one prior sd
        step = needed.clip(-limit, limit)
        # The secant rule corrects for derivatives that differ from the peak's.
        for _ in range(corrections):
            shift, before = shift + step, needed
            needed = newton_step(shift) - at_peak
            progress = np.einsum("mnd,mnd->mn", step, before - needed)
            gain = 2 * _half_square(step) / np.maximum(progress, 1e-100)
            step = (needed * gain.clip(0.1, 10)[..., None]).clip(-limit, limit)
        return np.asarray((shift + step) @ whitened.swapaxes(1, 2))

    def _find_peaks(self, truth: Floats, y: Floats) -> Peaks:
        m, starts, free = len(y), self._starts, self._free
        z = self._scouts[self._best_scouts(truth, y)]
        z[..., ~free] = truth[:, None, ~free]
        readings, steps = np.repeat(y, starts, axis=0), min(20 + 2 * starts, 80)
        modes = climb(self._forward, readings, z.reshape(m * starts, -1), free, steps, REACH)
        centres = modes.z[:, free].reshape(m, starts, -1)
        roots = np.linalg.cholesky(modes.precision).reshape(m, starts, free.sum(), free.sum())
        masses = softmax(log_masses(centres, modes.log_density.reshape(m, starts), roots), axis=1)
        masses[masses < 1e-4] = 0
        kept = np.arange(m)[:, None], np.argsort(-masses)[:, : (masses > 0).sum(axis=1).max()]
        shares = masses[kept] ** 0.7  # Laplace's estimate of a small peak may be too small
        # The less a reading narrows the prior, the more use the prior is as a proposal.
        least = 0.02 if self._size <= CHEAPEST else 0.12
        to_prior = np.clip(np.exp(-log_det(roots[kept][:, :1])), least, 0.5)
        shares *= (1 - to_prior) / shares.sum(axis=1, keepdims=True)
        return Peaks(centres[kept], roots[kept], shares)

    def _best_scouts(self, truth: Floats, y: Floats) -> NDArray[np.intp]:
        """For each reading, the point that fits best in each of `starts` groups of prior points."""
        family, starts = self._forward.family, self._starts
        if self._scouted is None:
            z = np.where(self._free, self._scouts, truth[:, None])
            fits = iter([family.log_likelihood(y[:, None], self._forward.predict(z))])
        else:
            left, right = family.factors(y, self._scouted)
            fits = (left[rows] @ right.T for rows in row_blocks(len(y), len(right)))
        best = np.concatenate([each.reshape(len(each), starts, -1).argmax(-1) for each in fits])
        return best + np.arange(starts) * (len(self._scouts) // starts)


def _half_square(vectors: Floats) -> Floats:
    return np.asarray(np.einsum("...d,...d->...", vectors, vectors) / 2)


def _cloud(log_weights: Floats, fit: Floats, values: Floats | None) -> Cloud:
    top = log_weights.max(axis=1)
    weights = np.exp(log_weights - top[:, None])
    total = weights.sum(axis=1)
    mean_fit = np.einsum("mn,mn->m", weights, fit) / total
    return Cloud(weights, top + np.log(total / weights.shape[1]), mean_fit, values)
