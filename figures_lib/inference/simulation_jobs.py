"""Call a simulator, here or on an executor's workers, and collect every result."""

from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, Executor, as_completed
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._checks import Floats
from .fingerprint import Fingerprint, compute_fingerprint
from .function import Columns, stack_outputs


class RunResult(NamedTuple):
    prediction: Floats
    snapshots: list[Fingerprint]  # of the function before and after the call, if requested


Job = Callable[[], RunResult]
ResultHandler = Callable[[int, RunResult | Exception], None]


def call_simulator(function: Callable[..., Any], arguments: Columns, row_count: int) -> RunResult:
    # A solver may change its arguments in place, or reuse its output array.
    copies = {name: value.copy() for name, value in arguments.items()}
    return RunResult(np.array(stack_outputs(function(**copies), (row_count,))), [])


def call_with_snapshots(
    function: Callable[..., Any], arguments: Columns, row_count: int, cache_path: Path | None
) -> RunResult:
    """The snapshots are taken on the worker, where the function's state changes."""
    before = compute_fingerprint(function, cache_path)
    result = call_simulator(function, arguments, row_count)
    return RunResult(result.prediction, [before, compute_fingerprint(function, cache_path)])


def check_executor(executor: Executor, function: Callable[..., Any]) -> None:
    """Send `function` to a worker without calling it, to tell this failure from the function's."""
    future = executor.submit(partial(callable, function))
    try:
        future.result()
    except Exception as error:
        raise RuntimeError(
            f"the executor's workers cannot load the simulator ({type(error).__name__}). Worker "
            "processes must import it, so it cannot be a lambda, a nested function, or defined in "
            "a notebook. Define it at the top level of a .py file, import it from there, and call "
            'run_simulator under `if __name__ == "__main__":` with a new executor. Or use a '
            "ThreadPoolExecutor, or Dask's client.get_executor()"
        ) from error


def run_jobs(
    jobs: Iterable[tuple[int, Job]], executor: Executor | None, handle_result: ResultHandler
) -> None:
    """Pass each job's index and outcome to `handle_result`, in the order of completion."""
    if executor is None:
        for index, job in jobs:
            handle_result(index, _capture_outcome(job))
        return
    pending = {}
    try:
        for index, job in jobs:
            pending[executor.submit(job)] = index
        for future in as_completed(pending):
            handle_result(pending[future], _capture_outcome(future.result))
            del pending[future]
    except BrokenExecutor as error:
        raise type(error)(
            "a worker process died while running the simulator, as it does after a segmentation "
            "fault or when memory runs out. Call run_simulator again with a new executor; with "
            "`file`, it makes only the missing runs"
        ) from error
    finally:
        # After an error or Ctrl-C, the jobs that have started still finish, and are kept.
        started = [future for future in pending if not future.cancel()]
        for future in as_completed(started):
            if future.exception() is None:
                handle_result(pending[future], future.result())


def _capture_outcome(job: Job) -> RunResult | Exception:
    try:
        return job()
    except BrokenExecutor:
        raise
    except Exception as error:
        return error
