"""Decide which draws of a simulator to run, and check what they return."""

from collections.abc import Collection, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from traceback import clear_frames

import numpy as np

from .._checks import Floats
from .fingerprint import (
    CONTENT_SUFFIX,
    NONE_DIGESTS,
    Fingerprint,
    compute_fingerprint,
    find_changes,
    mark_volatile,
    merge_snapshots,
)
from .function import Columns, differ, with_floats
from .model import Model
from .simulation_cache import SimulationCache, is_writable
from .simulation_jobs import (
    Job,
    RunResult,
    call_simulator,
    call_with_snapshots,
    run_jobs,
)

MAX_INITIAL_FAILURES = 20  # this many before any success means that every draw would fail
MAX_LISTED_ITEMS = 20
# To detect a random simulator, a run is repeated after the 8th, and after every 100th from there.
FIRST_REPEAT_POSITION = 8
REPEAT_INTERVAL = 100
SPREAD_SAMPLE_COUNT = 100
MIN_VALIDATION_RUNS = 3
MAX_VALIDATION_RUNS = 16


class SimulationRunner:
    """Checks that the cache belongs to this simulator, and fills it."""

    def __init__(
        self,
        model: Model,
        settings: Columns,
        row_count: int,
        executor: Executor | None,
        cache: SimulationCache,
        ignore_changes: Collection[str],
    ) -> None:
        self.failures: dict[int, Exception] = {}
        self._function = model._function
        self._prior = model._prior
        self._row_count = row_count
        self._executor = executor
        self._cache = cache
        self._ignore_changes = ignore_changes
        self._settings = with_floats(settings, self._probe_settings, self._function.takes_floats)

    def run_draws(self, n: int, progress: bool) -> None:
        from tqdm import tqdm

        cache = self._cache
        missing = [index for index in range(n) if index not in cache.predictions]
        if missing and cache.path is not None and not is_writable(cache.path):
            raise PermissionError(f"{cache.path} is read-only, and lacks {len(missing)} runs")
        is_new = not cache.predictions
        if not is_new:
            self._validate_cache()
        bar = tqdm(total=len(missing), disable=not (progress and missing), unit="run")
        with bar, self._track_volatile_state():

            def handle_result(index: int, outcome: RunResult | Exception) -> None:
                is_repeat = index in cache.predictions or index in self.failures
                self._record_outcome(index, outcome)
                bar.update(not is_repeat)

            # The first success runs alone, because it gives the fingerprint of the stored runs.
            while missing and not cache.predictions:
                if len(self.failures) >= MAX_INITIAL_FAILURES:
                    return
                index = missing.pop(0)
                job = self._build_job(index, self._settings, with_snapshots=True)
                run_jobs([(index, job)], self._executor, handle_result)
            if is_new and cache.predictions:
                missing = _insert_repeats(missing, [*cache.predictions, *missing])
            jobs = ((index, self._build_job(index, self._settings)) for index in missing)
            run_jobs(jobs, self._executor, handle_result)

    def summarise_failures(self, n: int, simulations: object) -> Exception:
        failures = dict(sorted(self.failures.items()))
        success_count = sum(index < n for index in self._cache.predictions)
        lines = [f"{len(failures)} draws failed, and {success_count} succeeded:"]
        for index, failure in list(failures.items())[:MAX_LISTED_ITEMS]:
            parameters = self._prior.describe(self._cache.theta[index])
            lines.append(f"  draw {index}, {parameters}: {type(failure).__name__}")
        lines.append("This exception's `failures` has them all, and `simulations` has the rest.")
        error = next(iter(failures.values()))
        error.add_note("\n".join(lines))
        vars(error).update(failures=failures, simulations=simulations)
        return error

    @contextmanager
    def _track_volatile_state(self) -> Iterator[None]:
        """Find the state that only some draws change, such as a list of failures."""
        cache = self._cache
        if cache.path is None:
            yield
            return
        before = compute_fingerprint(self._function.raw, cache.path)
        try:
            yield
        finally:
            changes = find_changes(before, compute_fingerprint(self._function.raw, cache.path))
            # A file may have been edited by another program, so that is still a change.
            names = [name for name in changes if not name.endswith(CONTENT_SUFFIX)]
            cache.set_fingerprint(mark_volatile(cache.fingerprint, names))

    def _build_job(self, index: int, settings: Columns, with_snapshots: bool = False) -> Job:
        draw = self._prior.named(self._cache.theta[index, None])
        parameters = {name: draw[name][0] for name in self._function.parameters}
        arguments = (self._function.raw, parameters | settings, self._row_count)
        if with_snapshots and (self._cache.path is not None or self._executor is not None):
            return partial(call_with_snapshots, *arguments, self._cache.path)
        return partial(call_simulator, *arguments)

    def _probe_settings(self, settings: Columns) -> RunResult:
        job = self._build_job(min(self._cache.predictions, default=0), settings)
        return self._executor.submit(job).result() if self._executor else job()

    def _record_outcome(self, index: int, outcome: RunResult | Exception) -> None:
        cache = self._cache
        try:
            result = self._check_outcome(index, outcome)
        except Exception as error:
            if self.failures:  # the frames of many failures would hold the solver's arrays
                clear_frames(error.__traceback__)
            if index not in cache.predictions:
                self.failures[index] = error
            return
        if index in cache.predictions:
            self._check_deterministic(index, result.prediction)
            return
        if result.snapshots:
            cache.set_fingerprint(self._combine_snapshots(result.snapshots))
        self.failures.pop(index, None)
        cache.add_run(index, result.prediction)

    def _check_outcome(self, index: int, outcome: RunResult | Exception) -> RunResult:
        theta = self._cache.theta[index]
        if isinstance(outcome, Exception):
            outcome.add_note(f"The simulator was at {self._prior.describe(theta)}.")
            raise outcome
        values = outcome.prediction[None]
        rule = "the model's function must be finite"
        self._function.require(rule, values, np.isfinite(values), theta[None], self._settings)
        expected_shape = next(iter(self._cache.predictions.values()), outcome.prediction).shape
        if outcome.prediction.shape != expected_shape:
            raise ValueError(
                f"the model's function returned shape {outcome.prediction.shape} at "
                f"{self._prior.describe(theta)}, but the finished runs have {expected_shape}"
            )
        return outcome

    def _check_deterministic(self, index: int, repeated: Floats) -> None:
        samples = np.array(list(islice(self._cache.predictions.values(), SPREAD_SAMPLE_COUNT)))
        if differ(repeated, self._cache.predictions[index], samples).any():
            raise ValueError(
                "the model's function gave different results in two runs at "
                f"{self._prior.describe(self._cache.theta[index])}: it is random, or shares state "
                "between runs. Return the mean prediction, and give its scatter as noise_sd; or "
                "make the random inputs parameters, with a prior"
            )

    def _validate_cache(self) -> None:
        """Repeated runs reveal what a fingerprint cannot, such as an upgraded external program."""
        cache = self._cache
        results: dict[int, RunResult] = {}

        def handle_result(index: int, outcome: RunResult | Exception) -> None:
            results[index] = self._check_outcome(index, outcome)

        jobs = [
            (index, self._build_job(index, self._settings, position < MIN_VALIDATION_RUNS))
            for position, index in enumerate(_select_validation_runs(cache.predictions))
        ]
        run_jobs(jobs, self._executor, handle_result)
        snapshots = [snapshot for result in results.values() for snapshot in result.snapshots]
        volatile_names = [name for name, digests in cache.fingerprint.items() if not digests]
        fingerprint = mark_volatile(self._combine_snapshots(snapshots), volatile_names)
        changes = find_changes(cache.fingerprint, fingerprint)
        stored = np.array(list(cache.predictions.values()))
        tolerance = 1e-6 * stored.std(axis=0) + 1e-14 * abs(stored).max()
        errors = [abs(results[index].prediction - cache.predictions[index]) for index in results]
        if (np.array(errors) > tolerance).any():
            changes.insert(0, "predictions")
        if changes := self._filter_changes(changes):
            cause = "the function has changed"
            if "predictions" in changes:
                cause = "the function now gives different predictions, or is random"
            raise cache.build_error(
                cause,
                "Choose another file. If you know that the stored runs are still valid, pass "
                f"ignore_changes={[*self._ignore_changes, *changes]}",
            )
        cache.set_fingerprint(fingerprint)

    def _combine_snapshots(self, snapshots: list[Fingerprint]) -> Fingerprint:
        """The fingerprint of what the workers ran, which must be the function that is here."""
        fingerprint = merge_snapshots(snapshots)
        if self._executor is None:
            return fingerprint
        local = compute_fingerprint(self._function.raw, self._cache.path)
        # A pool's initializer typically fills a global that is None here.
        changes = [name for name in find_changes(fingerprint, local) if local[name] != NONE_DIGESTS]
        if changes := self._filter_changes(changes):
            raise ValueError(
                "the executor's workers have another version of the simulator than this process. "
                "Workers import its module afresh, and only once: set its values in that file, "
                "and after an edit restart Python. If the difference does not affect the "
                f"predictions, pass ignore_changes={[*self._ignore_changes, *changes]}"
            )
        for name, digests in fingerprint.items():
            if digests:  # a worker that received pickled code has no source for it
                fingerprint[name] = local.get(name, {}) | digests
        return fingerprint

    def _filter_changes(self, changes: list[str]) -> list[str]:
        return [name for name in changes if name not in self._ignore_changes]


def _insert_repeats(indices: list[int], earlier_indices: list[int]) -> list[int]:
    schedule = list(indices)
    first_position = min(FIRST_REPEAT_POSITION, len(indices))
    positions = range(first_position, len(indices) + 1, REPEAT_INTERVAL)
    for position, index in zip(positions, earlier_indices, strict=False):
        schedule.insert(position, index)
    return schedule


def _select_validation_runs(predictions: dict[int, Floats]) -> list[int]:
    """About 5% of the runs, spread evenly from the lowest prediction to the highest."""
    ranked = sorted(predictions, key=lambda index: predictions[index].sum())
    run_count = min(MIN_VALIDATION_RUNS + len(ranked) // 20, MAX_VALIDATION_RUNS, len(ranked))
    return [ranked[rank] for rank in np.linspace(0, len(ranked) - 1, run_count, dtype=int)]
