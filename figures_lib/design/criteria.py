"""The classical criteria for a linear Gaussian problem, as losses to be made small (chapter 5).

Everything is in the prior's units. A design whose whitened rows are B leaves the covariance
Σ = (I + BᵀB)⁻¹, and a criterion is −EIG (D) or the sum (A, I, c) or the largest (G) of the
variances tᵀΣt of some quantities t.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from .._checks import Floats, Integers, positive, shaped
from ..inference.noise import CorrelatedNoise, IndependentNoise
from ..information.linear_gaussian import LinearGaussian

CRITERIA = ("D", "A", "I", "G", "c")
# The largest variance has corners. This power mean of the variances is close to it, and smooth.
SOFT_MAXIMUM = 200
# With more parameters than this, directions are dropped in which a design's signal, in units of
# the noise, has less than this variance.
FEW_PARAMETERS, UNSEEN = 150, 1e-6
TIE_TOLERANCE = 1e-12  # relative to the largest variance


def find_ties(losses: Floats, scale: float) -> Integers:
    """The indices of the least of `losses`, and of those that differ from it by rounding."""
    return np.flatnonzero(losses <= losses.min() + TIE_TOLERANCE * scale)


class Tangent(NamedTuple):
    """A criterion at real-valued weights. The first three numbers differ only for G."""

    loss: float
    smooth: float  # a function to minimise in its place
    convex: float  # a convex function that is nowhere above the loss
    fall: Floats  # of that function, for each unit of weight on each candidate


@dataclass(frozen=True)
class Criterion:
    name: str
    noise: IndependentNoise | CorrelatedNoise
    signal: Floats
    quantities: Floats
    history: Integers
    costs: Floats
    gain: Callable[[Integers], Floats]
    # For the EIG about a target: the problem of someone who knows it, whose gain is taken away.
    rest: "Criterion | None" = None
    dropped: float = 0  # the most signal variance that `compressed` has left out of a design

    @classmethod
    def checked(
        cls,
        problem: LinearGaussian,
        name: str,
        target: ArrayLike | None,
        history: ArrayLike,
        cost: ArrayLike | None,
    ) -> "Criterion":
        if not isinstance(problem, LinearGaussian):
            raise TypeError(f"problem must be a LinearGaussian, not a {type(problem).__name__}")
        if name not in CRITERIA:
            raise ValueError(f"criterion must be one of {CRITERIA}, but it is {name!r}")
        if (name == "A" and target is not None) or (name == "c" and target is None):
            raise ValueError('target is needed for "c", and has no meaning for "A"')
        n, p = problem._signal.shape
        default = np.eye(p) if name == "A" else problem.A
        quantities = np.empty((0, p))
        if name != "D":
            quantities = problem._in_prior_units(default if target is None else target)
        if name == "c" and len(quantities) != 1:
            raise ValueError('target must be one quantity for "c"; "I" averages over several')
        if name == "I":  # the same sum of variances, from no more than p quantities
            quantities = quantities / np.sqrt(len(quantities))
            quantities = np.linalg.qr(quantities, mode="r") if len(quantities) > p else quantities
        costs = np.ones(n) if cost is None else positive("cost", cost)
        shaped("cost", costs, (n,), "one for each candidate")
        rows, rest = problem._one_design(history), None
        if name == "D" and target is not None:
            rest = cls.checked(problem._given(target), name, None, history, cost)
        return cls(
            name, problem._noise, problem._signal, quantities, rows, costs, problem.eig, rest
        )

    def compressed(self, readings: float) -> "Criterion":
        """Without the directions that so many readings could not see. A smooth field has many."""
        (n, p), signal = self.signal.shape, self.signal
        if p <= FEW_PARAMETERS:
            return self
        gram, unseen = signal @ signal.T if n < p else signal.T @ signal, UNSEEN / readings
        if gram.diagonal().max() > 1e13 * unseen:  # rounding would hide what is dropped
            return self
        factor, order, rank, _ = dpstrf(gram, tol=unseen, lower=True)
        span = np.tril(factor[:, :rank])[np.argsort(order)]
        basis = np.linalg.qr(signal[order[:rank] - 1].T if n < p else span)[0]
        # One more column, which no sensor sees, holds the rest of each quantity's variance.
        inside = self.quantities @ basis
        outside = np.linalg.norm(self.quantities - inside @ basis.T, axis=1)
        quantities = np.c_[inside, outside]
        return replace(
            self,
            signal=np.c_[signal @ basis, np.zeros(n)],
            quantities=np.linalg.qr(quantities, mode="r") if self.name in "AI" else quantities,
            dropped=UNSEEN,
            rest=self.rest and self.rest.compressed(readings),
        )

    def loosened(self, floor: float) -> float:
        """A floor under the loss, which still holds with the dropped directions put back."""
        return floor - self.dropped if self.name == "D" else floor * (1 - 2 * self.dropped**0.5)

    def value(self, loss: float) -> float:
        return float(-loss if self.name == "D" else loss)

    def root(self, rows: Integers, weights: ArrayLike = 1) -> Floats:
        """S, with Σ = S Sᵀ, after the existing sensors and `rows`."""
        added = self.signal[rows] * np.sqrt(np.reshape(weights, (-1, 1)))
        identity = np.eye(self.signal.shape[1])
        stack = np.vstack([added, self.signal[self.history], identity])
        return np.asarray(solve_triangular(np.linalg.qr(stack, mode="r"), identity))

    def losses(self, designs: Integers) -> Floats:
        """The exact loss of each of many designs of one size."""
        (count, k), p = designs.shape, self.signal.shape[1]
        numbers = (k + len(self.history) + p + len(self.quantities)) * p
        blocks = np.array_split(designs, 1 if self.name == "D" else 1 + count * numbers // 2**22)
        return np.concatenate([np.empty(0), *(self._losses(each) for each in blocks if len(each))])

    def select_best(self, designs: Integers, losses: Floats, scale: float) -> int:
        """The index of the least of `losses`, whose rounding error is in proportion to `scale`.

        Many designs can share a largest variance, so a tie in G goes to the larger EIG.
        """
        if self.name != "G":
            return int(losses.argmin())
        tied = find_ties(losses, scale)
        return int(tied[replace(self, name="D").losses(designs[tied]).round(9).argmin()])

    def _losses(self, designs: Integers) -> Floats:
        rows = np.hstack(
            [np.broadcast_to(self.history, (len(designs), len(self.history))), designs]
        )
        if self.name == "D":
            return self.rest.gain(rows) - self.gain(rows) if self.rest else -self.gain(rows)
        signal, quantities = self.noise.decorrelate(rows, self.signal[rows]), self.quantities
        unseen = np.zeros(1)
        if signal.shape[1] < signal.shape[2] > FEW_PARAMETERS:  # work within the span of the rows
            basis = np.linalg.qr(signal.mT)[0]
            signal, quantities = signal @ basis, quantities @ basis
            unseen = ((self.quantities - quantities @ basis.mT) ** 2).sum(axis=-1)
        p = signal.shape[2]
        stacks = np.concatenate([signal, np.broadcast_to(np.eye(p), (len(rows), p, p))], 1)
        spread = quantities @ np.linalg.inv(np.linalg.qr(stacks, mode="r"))
        variances = np.einsum("dtp,dtp->dt", spread, spread) + unseen
        return np.asarray(variances.max(axis=1) if self.name == "G" else variances.sum(axis=1))

    def relaxed(self, weights: Floats) -> "Tangent":
        used = np.flatnonzero(weights > 1e-14 * weights.max())
        root = self.root(used, weights[used])
        seen = self.signal @ root
        if self.name == "D":
            loss = float(np.log(abs(root.diagonal())).sum())
            fall = np.einsum("np,np->n", seen, seen) / 2
            if self.rest:
                known = self.rest.relaxed(weights)
                loss, fall = loss - known.loss, np.maximum(fall - known.fall, 0)
            return Tangent(loss, loss, loss, fall)
        spread = self.quantities @ root
        variances = np.einsum("tp,tp->t", spread, spread)
        emphasis = np.ones(len(spread))
        loss = smooth = variances.sum()
        if self.name == "G":
            loss, ratios = variances.max(), variances / max(variances.max(), 1e-300)
            smooth = loss * (ratios**SOFT_MAXIMUM).sum() ** (1 / SOFT_MAXIMUM)
            emphasis = ratios ** (SOFT_MAXIMUM - 1) + 1e-100
            emphasis /= emphasis.sum()
        fall = np.einsum("np,np->n", seen @ ((spread.T * emphasis) @ spread), seen)
        return Tangent(float(loss), float(smooth), float(emphasis @ variances), fall)
