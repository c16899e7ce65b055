"""Run a slow simulator once for each draw from the prior, and keep what it gives (chapter 9)."""

from collections.abc import Collection
from concurrent.futures import Executor
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from .._checks import Floats, Seed, count
from .function import Table, as_table
from .model import Model
from .simulation_cache import open_cache
from .simulation_jobs import check_executor
from .simulation_runner import SimulationRunner


@dataclass(frozen=True, repr=False)
class Simulations:
    """The runs of a simulator.

    Attributes
    ----------
    parameters : dict
        The `n` draws from the prior, as an array for each name.
    predictions : numpy.ndarray
        What the function returned: shape `(n, k)`, with a last axis for several outputs.
    """

    parameters: dict[str, Floats]
    predictions: Floats

    def __repr__(self) -> str:
        return (
            f"Simulations({list(self.parameters)}, predictions of shape {self.predictions.shape})"
        )


def run_simulator(
    model: Model,
    candidates: Table,
    n: int,
    *,
    executor: Executor | None = None,
    file: str | PathLike[str] | None = None,
    progress: bool = True,
    ignore_changes: Collection[str] = (),
    rng: Seed = None,
) -> Simulations:
    r"""Evaluate $f(x, \theta)$ for `n` draws from the prior, one draw at a time.

    Each call gets single values of the parameters, and all the candidates' settings as arrays.
    Whole-number settings arrive as floats, or as integers if the function fails on those.
    The predictions suit `nested_monte_carlo` and `optimise_weights`. They describe that whole
    table, so a subset of it is valid only if no row depends on the others. See chapter 9.

    The function must be deterministic: about 1% of the runs are repeated, and a random one is
    refused. If a draw raises an exception or gives a value that is not finite, the other draws
    still run. The first failure is then raised, with a note that lists the others. Its attribute
    `failures` maps each failed draw's index to its exception, and `simulations` holds the rest.

    Parameters
    ----------
    executor
        Any `concurrent.futures` executor, such as a process pool or Dask's
        `client.get_executor()`. Without one, the calls are made in turn.
    file
        An `.npz` file that gets each run as it finishes, so that none is lost to an error or a
        killed process. The same call later makes only the missing runs, and a larger `n` adds to
        them. The file is refused if the function's code has changed, or a value, helper function
        or file that it refers to, or the result of any of up to 16 stored runs that are repeated.
    progress
        Whether to show a progress bar.
    ignore_changes
        The names of changes, as a refusal lists them, that leave the stored runs valid.
    rng
        Without it, the draws are new on each call, except that an existing `file` keeps its own.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> model = Model(lambda t, speed: float(speed) * t, {"speed": norm(5, 1)}, noise_sd=1)
    >>> run_simulator(model, {"t": [1, 2, 3]}, 100, progress=False).predictions.shape
    (100, 3)
    """
    count("n", n)
    if isinstance(ignore_changes, str):
        raise TypeError(f"ignore_changes must be a list of names, such as [{ignore_changes!r}]")
    columns, row_count = as_table("candidates", candidates)
    for_noise = [name for name in model._noise_settings if name in columns]
    settings = model._function.check_settings(columns, for_noise)
    if executor is not None:  # before locking the file, so that forked workers inherit no lock
        check_executor(executor, model._function.raw)
    with open_cache(None if file is None else Path(file).resolve(), settings) as cache:
        cache.draw_parameters(model._prior, n, rng)
        runner = SimulationRunner(model, settings, row_count, executor, cache, ignore_changes)
        runner.run_draws(n, progress)
    finished = [index for index in range(n) if index in cache.predictions]
    predictions = np.array([cache.predictions[index] for index in finished])
    simulations = Simulations(model._prior.named(cache.theta[finished]), predictions)
    if runner.failures:
        raise runner.summarise_failures(n, simulations)
    return simulations
