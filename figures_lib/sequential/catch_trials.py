"""Check that binomial outcomes depend on the setting at all (chapter 15).

The most informative trials have a chance near one half, where a coin imitates any model. Only
*catch trials*, at settings whose outcome the posterior is sure of, can tell the two apart. The
evidence is the Bayes factor of the model against one unknown chance that ignores the settings.
"""

import numpy as np
from scipy.special import betaln, gammaln, rel_entr

from .._checks import Floats, Integers
from ..inference.deviance import TINY
from ..inference.likelihood import Binomial
from ..inference.model import Forward
from .belief import Belief
from .candidates import Candidates
from .readings import Reading

MIN_LOG_BAYES_FACTOR = np.log(1000)  # by Ville's inequality, either side wins falsely once in 1,000
MIN_DIVERGENCE = 0.03  # nats that a trial must be expected to add, to be worth asking for
MAX_WAIT = 60  # other observations; a program that chooses its own settings may make no such trial
MAX_BATCH_TRIALS = 10
MAX_SCREENED, DRAW_COUNT = 4096, 128


class CatchTrials:
    def __init__(self, belief: Belief, candidates: Candidates) -> None:
        self._belief, self._candidates = belief, candidates
        self._log_bayes_factor = 0.0
        self._outcomes = np.ones(2)  # successes and failures, after a uniform prior
        self._is_requested = False
        self._offered_rows: set[int] = set()
        self._other_count = 0  # of observations since the request that were not catch trials

    def record(self, reading: Reading) -> None:
        """Score the forecast of `reading`. Call it before the belief is updated."""
        prediction, family = self._belief.outlook(reading.setting)
        if not isinstance(family, Binomial) or self._log_bayes_factor >= MIN_LOG_BAYES_FACTOR:
            return
        y, trials = reading.y, family.trials
        forecast = self._belief.weights @ np.exp(family.log_likelihood(y, prediction))
        log_forecast = np.log(max(forecast, TINY))
        outcomes = self._outcomes + np.array([y.sum(), (trials - y).sum()])
        log_orderings = (gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1)).sum()
        log_coin_forecast = log_orderings + betaln(*outcomes) - betaln(*self._outcomes)
        self._log_bayes_factor += log_forecast - log_coin_forecast
        self._outcomes = outcomes
        if (
            self._is_requested
            and self._candidates.rows.get(reading.setting) not in self._offered_rows
        ):
            self._other_count += 1

    def request(self) -> bool:
        """Whether catch trials are needed. If so, `select_rows` offers them from now on."""
        self._is_requested = True
        return len(self._find_rows()) > 0

    def describe_failure(self) -> str | None:
        if self._is_requested and self._log_bayes_factor < -MIN_LOG_BAYES_FACTOR:
            return "a constant chance of success predicts the outcomes over 1,000 times better"
        return None

    def select_rows(self, count: int) -> Integers:
        """Up to `count` candidates for catch trials, if some have been requested."""
        rows = self._find_rows() if self._is_requested else np.arange(0)
        self._offered_rows.update(rows.tolist())
        return np.resize(rows, min(count, MAX_BATCH_TRIALS)) if len(rows) else rows

    def _find_rows(self) -> Integers:
        """The best candidates for a sure success and a sure failure, the better first."""
        is_decided = abs(self._log_bayes_factor) >= MIN_LOG_BAYES_FACTOR
        has_outcomes = self._outcomes.sum() > 2
        if is_decided or not has_outcomes or self._other_count >= MAX_WAIT:
            return np.arange(0)
        rows = self._candidates.list_spaced_rows(MAX_SCREENED)
        chance = self._predict_chances(rows)
        coin = self._outcomes[0] / self._outcomes.sum()
        divergence = (rel_entr(chance, coin) + rel_entr(1 - chance, 1 - coin)).mean(axis=1)
        rates = (divergence >= MIN_DIVERGENCE) * divergence / self._candidates.prices()[rows]
        favours_success = chance.mean(axis=1) > coin
        selected = []
        for side_rates in (rates * favours_success, rates * ~favours_success):
            if side_rates.any():
                # Of the nearly best, the least extreme is nearest to what is being estimated.
                is_good = side_rates >= 0.95 * side_rates.max()
                selected.append(np.where(is_good, divergence, np.inf).argmin())
        return rows[sorted(selected, key=lambda index: -rates[index])]

    def _predict_chances(self, rows: Integers) -> Floats:
        """The posterior mean chance of success, of shape (rows, outputs)."""
        forward = Forward(self._belief.record.model, self._candidates.table(rows))
        assert isinstance(forward.family, Binomial)
        theta = self._belief.draw(DRAW_COUNT, np.random.default_rng(0))
        chance = forward.predict_at(theta).mean.mean(axis=0) / forward.family.trials
        return np.asarray(chance.clip(0, 1).reshape(len(rows), -1))
