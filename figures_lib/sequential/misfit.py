"""Notice when the readings keep surprising the model (chapter 15).

At growing intervals, all the readings face the tests that a posterior does. Between those, a
running sum of large residuals catches a sudden fault.
"""

import numpy as np

from ..inference.edges import DRAW_COUNT
from ..inference.fit import SIGNIFICANCE, describe_lack_of_fit, state_misfit
from .belief import Belief
from .catch_trials import CatchTrials

# A squared miss averages 1. What it has over ALLOWANCE adds up, but one glitch counts only as CAP.
ALLOWANCE, CAP, ALARM = 2.5, 14, 34
# A review reads every observation, so its interval grows to keep the total cost linear.
MIN_REVIEW_INTERVAL, REVIEW_GROWTH = 5, 0.4


class Watch:
    def __init__(self, belief: Belief, catch_trials: CatchTrials) -> None:
        self.belief, self._catch_trials = belief, catch_trials
        self.statement: str | None = None
        self._excess, self._seen, self._due, self._search_at = 0.0, 0, MIN_REVIEW_INTERVAL, 0

    def note(self, square: float | None, review: bool) -> None:
        """Take the mean squared miss of a reading, or None for one that was left out."""
        square = CAP if square is None else min(square, CAP)
        self._excess = min(max(0, self._excess + square - ALLOWANCE), 2 * ALARM)
        self._seen += 1
        if review or self._seen >= self._due or (self._excess > ALARM and not self.statement):
            self.review()

    def review(self) -> None:
        evidence = self._find_evidence()
        # The particles may be at fault, on a wrong peak, so they get a chance to find another.
        if evidence and self._seen >= self._search_at and len(self.belief.record):
            self._search_at, before = 2 * self._seen, self.belief.compute_mean_log_likelihood()
            self.belief.resample_from_prior()
            if self.belief.compute_mean_log_likelihood() > before + ALARM / 4:
                self._excess = 0
            evidence = self._find_evidence()
        self.statement = evidence and state_misfit(evidence)
        self._due = self._seen + MIN_REVIEW_INTERVAL + int(REVIEW_GROWTH * self._seen)

    def _find_evidence(self) -> str | None:
        if len(self.belief.record):
            theta = self.belief.draw(DRAW_COUNT, np.random.default_rng(0))
            forward, y = self.belief.record.expand()
            # The test is repeated many times, and `reached` discounts the prior's edges itself.
            if evidence := describe_lack_of_fit(forward, y, theta, edge_significance=SIGNIFICANCE):
                return evidence
        if self._excess > ALARM:
            return "recent readings keep falling far from its predictions"
        return self._catch_trials.describe_failure()
